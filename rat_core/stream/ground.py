"""From one camera's image tracks to tracks in metres. Only this knows of the ground filter."""

from collections.abc import Mapping
from typing import Any

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import Header
from rat_core.formats.messages.obstacles import Obstacles
from rat_core.geometry.ground import find_footprints
from rat_core.geometry.ground_filter import GroundFilter
from rat_core.geometry.poses import JumpDetector
from rat_core.stream.camera import CameraPose
from rat_core.stream.status import Status
from rat_core.tracking.tracks import Tracks

ROUNDING = 0.001  # seconds


class GroundTracker:
    """Filters each track's position on the ground, in the fixed frame once TF has given it.

    Attributes:
        frame_id: The frame of the positions; empty until the camera has had a pose.
    """

    def __init__(self, options: Mapping[str, Any], status: Status) -> None:
        self.frame_id = ""
        self._options, self._status = options, status
        self._filter, self._jumps = GroundFilter(options["max_hidden"]), JumpDetector()

    def update(self, tracks: Tracks, pose: CameraPose, stamp: float) -> None:
        """Measure the tracks seen at `stamp` seconds. Raises `InputError` if TF has stopped."""
        fixed, fixed_from_ground = self._options["ground.fixed_frame"], pose.fixed_from_ground
        if fixed_from_ground is None and self.frame_id == fixed:
            raise InputError(f"TF has stopped giving the camera's pose in {fixed!r}")
        footprints = find_footprints(
            tracks.boxes, pose.camera, pose.ground_from_camera, self._options["ground.max_range"]
        )
        self._status.counts["unplaced_boxes"] += len(tracks) - len(footprints.rows)
        if fixed_from_ground is not None:
            if self.frame_id != fixed:
                self._filter.move(fixed_from_ground, keep_velocities=False)
            if (jump := self._jumps.update(fixed_from_ground, stamp)) is not None:
                self._status.warn("jump", f"The vehicle's pose in {fixed!r} jumped")
                self._filter.move(jump, keep_velocities=True)
            footprints = footprints.moved(fixed_from_ground)
        self.frame_id = pose.ground_frame if fixed_from_ground is None else fixed
        self._filter.update(tracks.ids, footprints, stamp)

    def predict(self, alive: Tracks, stamp: float, stamp_ns: int) -> Obstacles:
        """Those of the `alive` tracks that have a position, at a tracker time and its ROS time."""
        # The tracker keeps tracks for longer than `max_hidden` when the detector is slow.
        self._filter.lifetime = alive.unseen.max(initial=self._options["max_hidden"]) + ROUNDING
        ground = self._filter.predict(alive.ids, stamp)
        return Obstacles(
            Header(stamp_ns, self.frame_id),
            ground.ids,
            ground.positions,
            ground.sizes[:, (0, 0, 1)],  # depth cannot be seen, so it is given the width
            ground.velocities,
            ground.covariances,
            ground.unseen,
            alive.scores[ground.rows],
            alive.confidences[ground.rows],
            alive.classes[ground.rows],
        )
