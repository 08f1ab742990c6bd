"""From one camera's image tracks to tracks in metres with the same ids."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.stream.camera import CameraPose
from rat_core.stream.detections import DetectionFrame
from rat_core.stream.status import Status
from rat_core.tracking.fusion.associator import Associator3D, Candidates
from rat_core.tracking.fusion.report import Tracks3D
from rat_core.tracking.tracker3d import Tracker3D
from rat_core.tracking.tracks import Tracks

CERTAIN = 20.0  # log odds
SPARE_IDS = 1000  # ids of tracks that have ended are forgotten this many at a time
IMAGE_COLUMNS = {"scores", "confidences", "classes"}  # of `Tracks3D`, from the image's tracks
METRIC_COLUMNS = {each.name for each in fields(Tracks3D)} - {"ids", "accepted", *IMAGE_COLUMNS}


class ImageIdentity(Associator3D):
    """Leaves it to the tracker in the image to say which detection continues which track."""

    def score(self, frame: Candidates) -> Sequence[np.ndarray]:
        pairs, tokens = super().score(frame)
        pairs[:, 0] = np.where(frame.fits["identity"] > 0, pairs[:, 0] + CERTAIN, -CERTAIN)
        return pairs, tokens


class GroundTracker:
    """Places image tracks with a `Tracker3D`, in the fixed frame once TF has given that.

    Attributes:
        frame_id: The frame of the positions; empty until the camera has had a pose.
    """

    def __init__(self, options: Mapping[str, Any], status: Status) -> None:
        self.frame_id = ""
        self._options, self._status = options, status
        self._image_ids: dict[int, int] = {}  # by the id in metres
        self._origin = np.zeros(2)  # the camera's latest x and y

    @cached_property
    def tracker(self) -> Tracker3D:
        """Built on first use, which takes a second."""
        return Tracker3D(ImageIdentity())

    def reset(self) -> None:
        if self.frame_id:
            self.tracker.reset()
        self.frame_id = ""

    def update(
        self, frame: DetectionFrame, tracks: Tracks, pose: CameraPose, positions: np.ndarray | None
    ) -> None:
        """Measure a frame's tracks. Raises `InputError` if TF has stopped.

        `positions` (N, 3) are those that the detector gives, in the optical frame.
        """
        fixed, rows = self._options["ground.fixed_frame"], tracks.detection_indices
        frame_id, target_from_camera = fixed, pose.fixed_from_camera
        if target_from_camera is None:
            if self.frame_id == fixed:
                raise InputError(f"TF has stopped giving the camera's pose in {fixed!r}")
            frame_id, target_from_camera = pose.ground_frame, pose.ground_from_camera
        if frame_id != self.frame_id:
            self.reset()
        self.frame_id, self._origin, tracker = frame_id, target_from_camera[:2, 3], self.tracker
        if tracker.settings.max_hidden != self._options["max_hidden"]:
            tracker.configure(max_hidden=self._options["max_hidden"])
        placed = tracker.update_camera(
            frame.boxes[rows],
            np.ones(len(rows)),  # whether they are real has been decided
            frame.stamp,
            pose.camera,
            target_from_camera,
            classes=tracks.classes,
            positions=None if positions is None else positions[rows],
            image_tracks=replace(tracks, detection_indices=np.arange(len(rows))),
        )
        image_ids, unplaced = tracks.ids.tolist(), len(rows)
        columns = placed.ids, placed.detection_indices, self._in_range(placed)
        for own_id, row, is_in_range in zip(*(each.tolist() for each in columns), strict=True):
            if row >= 0:
                self._image_ids[own_id] = image_ids[row]
                unplaced -= is_in_range
        self._status.counts["unplaced_boxes"] += unplaced
        self._status.count_up_to(
            "odometry_jumps", tracker.odometry_jumps, f"The pose in {fixed!r} jumped"
        )
        if len(self._image_ids) > SPARE_IDS + 4 * len(rows):
            kept = self._image_ids.keys() & tracker.predict(frame.stamp).ids.tolist()
            self._image_ids = {each: self._image_ids[each] for each in kept}

    def predict(self, alive: Tracks, stamp: float) -> Tracks3D:
        """Those of the `alive` image tracks that have a position, at `stamp` seconds."""
        placed = self.tracker.predict(stamp)
        own_ids, order = placed.ids.tolist(), placed.unseen.argsort()[::-1]
        # Of two with one image id, the newer counts.
        order = order[self._in_range(placed)[order]].tolist()
        sources = {self._image_ids.get(own_ids[row]): row for row in order}
        found = sorted(
            (each, sources[each], row)
            for row, each in enumerate(alive.ids.tolist())
            if each in sources
        )
        ids, taken, rows = np.array(found, np.int64).reshape(-1, 3).T.copy()
        columns = {name: getattr(placed, name).take(taken, 0) for name in METRIC_COLUMNS}
        columns |= {name: getattr(alive, name).take(rows) for name in IMAGE_COLUMNS}
        return Tracks3D(ids=ids, **columns)

    def _in_range(self, tracks: Tracks3D) -> np.ndarray:
        x, y = self._origin
        ranges = np.hypot(tracks.boxes[:, 0] - x, tracks.boxes[:, 1] - y)
        return ranges <= self._options["ground.max_range"]
