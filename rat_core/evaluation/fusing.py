"""Running a `Tracker3D` over a recording of several sensors."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.sensors import SensorFrame
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG
from rat_core.formats.table import BoxTable
from rat_core.progress import progress

_EXTRAS = ("velocities", "covariances", "confidences")
_LONGEST_CARRY = 0.5 + 1e-3  # s


def track_sensors(
    tracker: Any, sequence: Sequence, *, images: bool = False, depths: bool = False
) -> BoxTable:
    """Give a tracker every sensor's frames in stamp order, and return the tracks that it reports.

    Args:
        tracker: A fresh `Tracker3D`.
        sequence: A rig, or KITTI with its sensors.
        images: Whether to give the tracker the cameras' images.
        depths: Whether to give it their depth images.

    Returns:
        The tracks after the last sensor of each stamp, with boxes (N, 7) in the fixed frame. Their
        extras are `velocities`, `covariances`, `confidences`, `image_boxes` (N, 4): the box that
        a camera detected at that stamp, or NaN, and `ranged` (N,): whether a 3D box matched then.
    """
    tables = []
    frames = sequence.sensor_frames(images=images, depths=depths)
    stamps = groupby(frames, lambda frame: frame.index)
    for index, shared in progress(stamps, sequence.name, sequence.length, "frame"):
        seen: dict[int, Any] = {}
        ranged: list[int] = []
        for frame in shared:
            try:
                tracks = update(tracker, frame)
            except InputError as error:
                place = f"{sequence.name}, {frame.sensor} at {frame.stamp:.3f} s"
                raise InputError(f"{place}: {error}") from None
            if frame.camera:
                rows = zip(tracks.ids.tolist(), tracks.detection_indices.tolist(), strict=True)
                seen |= {track: frame.boxes[row] for track, row in rows if row >= 0}
            else:
                ranged += tracks.ids[tracks.detection_indices >= 0].tolist()
        extras = {name: getattr(tracks, name) for name in _EXTRAS}
        image_boxes = [seen.get(track, (np.nan,) * 4) for track in tracks.ids.tolist()]
        extras["image_boxes"] = np.reshape(image_boxes, (-1, 4))
        extras["ranged"] = np.isin(tracks.ids, ranged)
        classes = ["" if label is None else label for label in tracks.classes.tolist()]
        indices = np.full(len(classes), index)
        tables.append(
            BoxTable.build(indices, tracks.boxes, tracks.scores, tracks.ids, classes, extras)
        )
    table = BoxTable.concatenate(tables) if tables else BoxTable.build(boxes=np.empty((0, 7)))
    tracked = [sensor.frames for sensor in sequence.sensors if sensor.detections is not None]
    return carried_forward(table, sequence, np.concatenate(tracked))


def update(tracker: Any, frame: SensorFrame) -> Any:
    """Give a `Tracker3D` one sensor's frame, and return its tracks."""
    return (tracker.update_camera if frame.camera else tracker.update)(**keywords_of(frame))


def keywords_of(frame: SensorFrame) -> dict[str, Any]:
    """The frame as the keywords of `update` or `update_camera`."""
    names = (
        "boxes",
        "scores",
        "stamp",
        "pose",
        "sensor",
        "classes",
        *["camera"] * bool(frame.camera),
    )
    return {name: getattr(frame, name) for name in names} | frame.extras


def as_scored(sequence: Sequence, tracks: BoxTable) -> BoxTable:
    """Tracks in metres as they are scored: in KITTI's image, or at each of a rig's stamps."""
    if not tracks.in_metres:
        return tracks
    if sequence.benchmark != RIG:
        return kitti_sensors.in_image(tracks, sequence)
    answered = np.concatenate([tracks.frames, *(sensor.frames for sensor in sequence.sensors)])
    return carried_forward(tracks, sequence, answered)


def carried_forward(tracks: BoxTable, sequence: Sequence, answered: np.ndarray) -> BoxTable:
    """Tracks in metres, also at the stamps of other sensors and of the ground truth.

    A frame that is not among `answered` gets the tracks of the latest one that is, moved on by
    their velocities for up to half a second. Nothing later is used.
    """
    every, times = np.arange(sequence.length), sequence.times
    latest = np.maximum.accumulate(np.where(np.isin(every, answered), every, -1))
    gaps = every[(latest >= 0) & (latest < every) & (times - times[latest] <= _LONGEST_CARRY)]
    if not len(gaps):
        return tracks
    slices = tracks.slices(sequence.length)
    rows = [np.arange(slices[frame].start, slices[frame].stop) for frame in latest[gaps]]
    copies, frames = tracks[np.concatenate(rows)], gaps.repeat([len(each) for each in rows])
    elapsed = times[frames] - times[copies.frames]
    if tracks.is_offline:
        copies.extras["detected"][:] = False
    copies.boxes[:, :3] += copies.extras.get("velocities", 0.0) * elapsed[:, None]
    return BoxTable.concatenate([tracks, replace(copies, frames=frames)])
