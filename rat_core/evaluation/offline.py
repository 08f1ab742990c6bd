"""Offline tracking of a recorded sequence."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import rat_core
from rat_core.errors import InputError
from rat_core.evaluation.fusing import carried_forward, keywords_of
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.progress import progress
from rat_core.tracking.offline.labels import OfflineTracks


class Labels(NamedTuple):
    """A sequence's offline tracks, and their links, with frames as indices into the sequence."""

    tracks: BoxTable  # its extras include `detected` and `confidences`
    links: np.ndarray


def label_sequence(
    tracker: Any,
    sequence: Sequence,
    *,
    images: bool = False,
    warps: bool = False,
    depths: bool = False,
) -> Labels:
    """Track a sequence offline.

    Args:
        tracker: A fresh `Tracker`, or for a sequence with sensors a `Tracker3D`.
        sequence: Detections with their stamps.
        images: Whether to give the tracker the images.
        warps: Whether to give a `Tracker` the camera motion.
        depths: Whether to give a `Tracker3D` the depth images.
    """
    in_metres = isinstance(tracker, rat_core.Tracker3D)
    source: Iterable[Any]
    if in_metres:
        source = sequence.sensor_frames(images=images, depths=depths)
        total = sum(len(each.frames) for each in sequence.sensors if each.detections is not None)
    else:
        source, total = sequence.frames(images=images, warps=warps), sequence.length
    indices: list[int] = []
    cameras: list[np.ndarray | None] = []  # each frame's image boxes, if it is a camera's
    tracking = ""  # the frame in hand, for an error's message

    def frames() -> Iterator[dict[str, Any]]:
        nonlocal tracking
        frame: Any
        for frame in progress(source, sequence.name, total, "frame"):
            indices.append(frame.index)
            if in_metres:
                cameras.append(frame.boxes if frame.camera else None)
                tracking = f"{frame.sensor} at {frame.stamp:.3f} s"
                yield keywords_of(frame)
            else:
                tracking = f"frame {sequence.frame_numbers[frame.index]}"
                yield {name: value for name, value in frame._asdict().items() if name != "index"}
            tracking = ""

    try:
        found = rat_core.track_offline(tracker, frames())
    except InputError as error:
        raise InputError(f"{sequence.name}, {tracking}: {error}") if tracking else error from None
    places = np.array(indices, np.int64)
    for end in ("before", "after"):
        found.links[end] = places[found.links[end]]
    table = as_table(found, places, cameras)
    return Labels(carried_forward(table, sequence, places) if in_metres else table, found.links)


def as_table(found: OfflineTracks, places: np.ndarray, cameras: list[Any]) -> BoxTable:
    """Offline tracks as a table, whose extras in metres are those of `track_sensors`.

    Args:
        found: The tracks.
        places: The table's frame for each frame that the tracker was given.
        cameras: In metres, the image boxes of each of those frames, or None if it had 3D boxes.
    """
    extras = {"detected": found.detected, "confidences": found.confidences}
    _, firsts, owners = np.unique(found.ids, return_index=True, return_inverse=True)
    names = np.array(["" if name is None else name for name in found.classes[firsts]], np.str_)
    frames = places[found.frames]
    if found.boxes.shape[1] == 7:
        extras["velocities"] = found.velocities
        if any(boxes is not None for boxes in cameras):
            extras |= _camera_views(found, frames, places, cameras)
    table = BoxTable(frames, found.boxes, found.scores, found.ids, names[owners], extras)
    return table[np.argsort(frames, kind="stable")] if (np.diff(frames) < 0).any() else table


def _camera_views(
    found: OfflineTracks, frames: np.ndarray, places: np.ndarray, cameras: list[Any]
) -> dict[str, np.ndarray]:
    image_boxes, ranged = np.full((len(found), 4), np.nan), np.zeros(len(found), bool)
    order = np.argsort(frames, kind="stable")
    edges = np.searchsorted(frames[order], [places, places + 1]).T
    for (first, end), boxes, ids in zip(edges, cameras, found.detection_ids, strict=True):
        rows = order[first:end]
        _, own, detections = np.intersect1d(found.ids[rows], ids, return_indices=True)
        if boxes is None:
            ranged[rows[own]] = True
        else:
            image_boxes[rows[own]] = boxes[detections]
    return {"image_boxes": image_boxes, "ranged": ranged}
