"""Tracks on the ground, in metres, for as long as someone listens."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from rclpy.node import Node

from rat_core import InputError, Tracker, Tracks
from rat_core.formats.messages.cdr import Header
from rat_core.geometry.ground import find_footprints
from rat_core.geometry.ground_filter import GroundFilter
from rat_core.stream.step import Frame
from rat_tracker_ros.geometry_feed import GeometryFeed, View
from rat_tracker_ros.health import Health
from rat_tracker_ros.markers import markers
from rat_tracker_ros.metric_messages import Obstacles, detections_3d, point_cloud
from rat_tracker_ros.publishers import Publishers

BUILDERS = {"tracks_3d": detections_3d, "track_points": point_cloud, "track_markers": markers}
TF_PATIENCE = 0.5  # seconds that tracks coast in the fixed frame before it is given up


class MetricOutputs:
    def __init__(
        self,
        node: Node,
        options: Mapping[str, Any],
        tracker: Tracker,
        publishers: Publishers,
        health: Health,
    ) -> None:
        self.geometry = GeometryFeed(node, options)
        self.frame_id: str | None = None  # of the output; None until the camera has been placed
        self._options, self._tracker = options, tracker
        self._publishers, self._health = publishers, health
        self._filter = GroundFilter(tracker.settings.max_hidden)
        self._fixed_from_ground: np.ndarray | None = None  # the latest, while that frame is in use
        self._tf_lost_at: float | None = None

    @property
    def heard(self) -> bool:
        return any(map(self._publishers.heard, BUILDERS))

    def update(self, frame: Frame, tracks: Tracks) -> None:
        """Place this frame's tracks on the ground, if the camera's pose is known."""
        self.geometry.follow_tf(True)
        try:
            view = self.geometry.view(frame.stamp_ns / 1e9, frame.header.frame_id)
        except InputError as error:
            self._health.warn("geometry", f"No metric output: {error}")
            return
        self._health.clear("geometry")
        if not self._choose_frame(view, frame.stamp):
            return
        footprints = find_footprints(
            tracks.boxes, view.camera, view.ground_from_camera, self._options["ground.max_range"]
        )
        if view.fixed_from_ground is not None:
            footprints = footprints.moved(view.fixed_from_ground)
        self._filter.lifetime = self._tracker.settings.max_hidden
        self._filter.update(tracks.ids, footprints, frame.stamp)

    def publish(self, stamp: float, stamp_ns: int) -> int:
        """Send every confirmed track, hidden ones too, at a tracker time. Returns how many."""
        if self.frame_id is None:
            return 0
        alive = self._tracker.predict(stamp)
        ground = self._filter.predict(alive.ids, stamp)
        header = Header(stamp_ns, self.frame_id)
        obstacles = Obstacles(header, ground, alive.scores[ground.rows], alive.classes[ground.rows])
        for topic, build in BUILDERS.items():
            if self._publishers.heard(topic):
                self._publishers.publish(topic, build(obstacles))
        return len(ground.ids)

    def _choose_frame(self, view: View, stamp: float) -> bool:
        """Filter in the fixed frame while TF gives it. False if this view cannot be used there."""
        fixed = self._options["ground.fixed_frame"]
        if view.fixed_from_ground is not None:
            if self._fixed_from_ground is None:
                self._filter.move(view.fixed_from_ground)
            self.frame_id, self._tf_lost_at = fixed, None
        elif self._fixed_from_ground is not None:
            self._health.warn("tf", f"TF has stopped giving the camera's pose in {fixed!r}")
            if self._tf_lost_at is None:
                self._tf_lost_at = stamp
            if abs(stamp - self._tf_lost_at) < TF_PATIENCE:
                return False
            self._filter.move(np.linalg.inv(self._fixed_from_ground))
        if view.fixed_from_ground is None:
            self.frame_id = view.ground_frame
        self._fixed_from_ground = view.fixed_from_ground
        return True
