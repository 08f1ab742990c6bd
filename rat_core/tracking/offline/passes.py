"""Running a tracker forwards over a recording, and a copy of it backwards."""

import pickle
from collections.abc import Iterator
from copy import deepcopy
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.geometry.cuboids import transformed
from rat_core.kernels import Record, Table, kernel
from rat_core.progress import progress
from rat_core.tracking.clock import Clock
from rat_core.tracking.image.camera import CameraCues
from rat_core.tracking.image.inputs import as_floats, checked_cues, checked_warp
from rat_core.tracking.offline.records import (
    BACKWARD,
    DETECTION,
    FORWARD,
    HEIGHT,
    LOG_A,
    LOG_B,
    YAW,
    Recording,
    X,
    Y,
    Z,
)
from rat_core.tracking.offline.steady import Frame, SteadyFrame
from rat_core.tracking.settings import Settings
from rat_core.tracking.tracker import Tracker
from rat_core.tracking.tracker3d import Tracker3D

RESTART_GAP = 1000.0  # s put between the parts of a recording whose clock starts again
UNREPORTED_WEIGHT = 1e-3
_SAME_FRAME = np.eye(4)
_NOT_STORED = ("image", "image_tracks")


class Passes:
    """Takes frames as its tracker would, and then runs the backward pass over them.

    The frames wait in a temporary file, as embeddings and depth images would fill the memory.
    """

    def __init__(self, tracker: Tracker | Tracker3D) -> None:
        if not isinstance(tracker, Tracker | Tracker3D):
            raise InputError(f"tracker must be a Tracker or a Tracker3D, not {tracker!r}")
        if tracker.counters.frames:
            raise InputError("offline tracking needs a tracker that has seen no frames")
        self.tracker, self.call_count = tracker, 0
        self._backward, self._in_metres = deepcopy(tracker), isinstance(tracker, Tracker3D)
        self._steady = SteadyFrame(tracker) if isinstance(tracker, Tracker3D) else None
        self._offsets = bytearray()
        self._id_offset = tracker.settings.first_id - 1
        self._file = TemporaryFile()  # noqa: SIM115
        self._rows = bytearray()
        self._frames: list[tuple[float, int, int, int]] = []  # time, call, file offset, rows
        self._codes: dict[Any, int] = {None: 0}
        self._restarts, self._origin, self._latest = 0, 0.0, -np.inf
        self._images: _ImageCues | None = None
        self._has_embeddings, self._is_restarting = False, True

    def forward(self, frame: Frame) -> Any:
        """Track a frame, keep it for the backward pass, and return the online tracks."""
        tracks = _update(self.tracker, frame)
        self.call_count += 1
        if not tracks.accepted:
            return tracks
        if frame.get("image") is not None and not self._in_metres:
            self._images = self._images or _ImageCues(self.tracker.settings)
            frame = self._images.added_to(frame)
        boxes = tracks.boxes
        if self._steady:
            frame, boxes, offset = self._steady.follow(frame, boxes)
            self._offsets += offset.data
        rows = self._as_rows(frame)
        self._note(rows, tracks, boxes, FORWARD)
        self._rows += rows.data
        time = self._time(float(frame["stamp"]))
        self._frames.append((time, self.call_count - 1, self._file.tell(), len(rows)))
        kept = {k: v for k, v in frame.items() if v is not None and k not in _NOT_STORED}
        self._has_embeddings |= "embeddings" in kept
        pickle.dump(kept, self._file, pickle.HIGHEST_PROTOCOL)
        return tracks

    def configure_sensor(self, sensor: str, **trust: Any) -> None:
        """As `Tracker3D.configure_sensor`, for both passes."""
        for tracker in (self.tracker, self._backward):
            assert isinstance(tracker, Tracker3D)
            tracker.configure_sensor(sensor, **trust)

    def restart(self) -> None:
        """Reset the tracker. No track will run from the frames so far into those that follow."""
        self.tracker.reset()
        self._is_restarting = True

    def backward(self) -> Recording:
        """Track the frames from the last to the first."""
        recording, warp = self._in_time_order(), None
        detections, starts = recording.detections, recording.starts
        count = len(recording.times)
        for index in progress(range(count)[::-1], "Tracking backwards", count, "frame"):
            frame = self._load(index) | {"stamp": -recording.times[index]}
            later_warp, warp = warp, frame.pop("warp", None)
            if later_warp is not None and len(later_warp := checked_warp(later_warp)):
                frame["warp"] = np.linalg.inv(np.vstack([later_warp, (0, 0, 1)]))[:2]
            if "velocities" in frame:
                frame["velocities"] = -as_floats(frame["velocities"], "velocities")
            try:
                tracks = _update(self._backward, frame)
            except InputError:  # the model takes only embeddings that it made from an image
                tracks = _update(self._backward, frame | {"embeddings": None})
            self._note(
                detections[starts[index] : starts[index + 1]], tracks, tracks.boxes, BACKWARD
            )
        return recording

    def embeddings(self) -> Iterator[tuple[int, np.ndarray]]:
        """After the backward pass, each frame that has embeddings, and those (N, size)."""
        for index in range(len(self._frames) * self._has_embeddings):
            frame = self._load(index)
            if "embeddings" in frame and self._frames[index][3]:
                yield index, as_floats(frame["embeddings"], "embeddings")

    def close(self) -> None:
        """Delete the frames."""
        self._file.close()
        self._rows = bytearray()

    def _time(self, stamp: float) -> float:
        """Seconds on a clock that does not start again when the stamps do."""
        if stamp - self._origin < self._latest:
            before, self._restarts = self._restarts, self.tracker.counters.clock_restarts
            self._is_restarting |= self._restarts > before
        if self._is_restarting:
            self._origin = stamp - (self._latest + RESTART_GAP if self._frames else 0)
            self._is_restarting = False
        self._latest = max(self._latest, stamp - self._origin)
        return stamp - self._origin

    def _as_rows(self, frame: Frame) -> Table:
        scores = () if frame["scores"] is None else frame["scores"]
        rows = np.zeros(np.size(scores), DETECTION)
        if not len(rows):
            return rows
        boxes = as_floats(frame["boxes"], "boxes")
        if frame.get("camera") is not None:  # only the tracker can place it
            boxes = np.full((len(rows), 7), np.nan)
        pose = _SAME_FRAME if frame.get("pose") is None else as_floats(frame["pose"], "pose")
        _describe(rows, boxes.copy(), as_floats(scores, "scores").ravel(), pose)
        if frame.get("classes") is not None:
            names, codes = np.asarray(frame["classes"], object).tolist(), self._codes
            rows["label"] = [
                codes.setdefault(name, len(codes)) if name == name and name != "" else 0
                for name in names
            ]
        return rows

    def _note(self, rows: Table, tracks: Any, boxes: np.ndarray, direction: int) -> None:
        weights = tracks.confidences**2
        if self._in_metres:
            weights = 1 / (tracks.covariances[:, X, X] + tracks.covariances[:, Y, Y])
        columns = tracks.ids - self._id_offset, boxes, tracks.confidences, weights
        _add_reports(rows, direction, tracks.detection_indices, *columns)

    def _in_time_order(self) -> Recording:
        detections = np.frombuffer(self._rows, DETECTION)
        times, calls, _, counts = np.reshape(self._frames, (-1, 4)).T
        order, counts = np.argsort(times, kind="stable"), counts.astype(np.int64)
        if (np.diff(order) < 0).any():
            parts = np.split(detections, np.cumsum(counts)[:-1])
            detections, self._rows = np.concatenate([parts[i] for i in order]), bytearray()
            self._frames = [self._frames[i] for i in order]
        detections["frame"] = np.arange(len(order), dtype=np.int32).repeat(counts[order])
        starts, calls = np.r_[0, np.cumsum(counts[order])], calls[order].astype(np.int64)
        offsets = np.frombuffer(self._offsets).reshape(-1, 4)[order if self._in_metres else []]
        classes = [*self._codes]
        return Recording(detections, times[order], starts, calls, classes, self._in_metres, offsets)

    def _load(self, index: int) -> Frame:
        self._file.seek(self._frames[index][2])
        frame: Frame = pickle.load(self._file)
        return frame


class _ImageCues:
    """Warps and embeddings from the images, which are too large to keep for the backward pass."""

    def __init__(self, settings: Settings) -> None:
        self._cues, self._clock = CameraCues("auto"), Clock()
        self._cues.configure(settings)
        self._memory: dict[str, Any] = {}

    def added_to(self, frame: Frame) -> Frame:
        boxes = as_floats(() if frame["boxes"] is None else frame["boxes"], "boxes").reshape(-1, 4)
        given = (frame.get(name) for name in ("image", "image_size", "warp", "embeddings", "marks"))
        self._clock.tick(float(frame["stamp"]))
        cues = checked_cues(len(boxes), *given)
        cues = self._cues.complete(self._memory, cues, boxes, self._clock, wants_embeddings=True)
        found: Frame = {
            "warp": cues.warp,
            "embeddings": cues.embeddings,
            "image_size": cues.image_size,
        }
        return frame | {name: cue for name, cue in found.items() if len(cue)}


def _update(tracker: Any, frame: Frame) -> Any:
    return (tracker.update_camera if "camera" in frame else tracker.update)(**frame)


@kernel
def _describe(rows: Table, boxes: np.ndarray, scores: np.ndarray, pose: np.ndarray) -> None:
    """Fill in the rows from the detections as given. `boxes` in metres are moved by the pose."""
    for index, row in enumerate(rows):
        box = boxes[index]
        if len(box) == 7:
            x, y, _ = transformed(pose, np.cos(box[6]), np.sin(box[6]), 0.0)
            box[6] = np.arctan2(y - pose[1, 3], x - pose[0, 3])
            box[0], box[1], box[2] = transformed(pose, box[0], box[1], box[2])
        _blend(row, box, 1.0)
        row.score, row.weight = scores[index], UNREPORTED_WEIGHT
        if not np.isfinite(row.state.sum() + row.upright.sum() + row.score):
            row.state[:] = np.nan


@kernel
def _add_reports(
    rows: Table,
    direction: int,
    indices: np.ndarray,
    ids: np.ndarray,
    boxes: np.ndarray,
    confidences: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Give detections their ids, and the weighted mean of the boxes reported for them."""
    for track, index in enumerate(indices):
        if index < 0:
            continue
        row, weight = rows[index], max(weights[track], UNREPORTED_WEIGHT)
        if row.ids[FORWARD] == 0:
            row.state[:], row.upright[:], row.weight = 0, 0, 0
        _blend(row, boxes[track], weight / (weight + row.weight))
        row.ids[direction], row.weight = ids[track], max(row.weight, weight)
        row.confidence = max(row.confidence, confidences[track])


@kernel
def _blend(row: Record, box: np.ndarray, share: float) -> None:
    """Move a detection by `share` of the way to an image box or a box in metres."""
    if len(box) == 4:
        x, y, a, b = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]
    else:
        x, y, a, b = box[0], box[1], box[3], box[4]
        turn = box[6] - row.upright[YAW]
        if share < 1:  # the passes may disagree on which end is the front
            turn = (turn + np.pi / 2) % np.pi - np.pi / 2
        row.upright[Z] += share * (box[2] - row.upright[Z])
        row.upright[HEIGHT] += share * (box[5] - row.upright[HEIGHT])
        row.upright[YAW] += share * turn
    for axis, value in ((X, x), (Y, y), (LOG_A, np.log(a)), (LOG_B, np.log(b))):
        row.state[axis] += share * (value - row.state[axis])
