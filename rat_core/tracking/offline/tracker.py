"""Offline tracking, for when the whole recording is known and only quality counts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from numbers import Real
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.kernels import Table
from rat_core.progress import progress
from rat_core.tracking.offline.appearance import Appearances
from rat_core.tracking.offline.chains import tracklets
from rat_core.tracking.offline.finishing import finish, true_tracks
from rat_core.tracking.offline.labels import LINK, OfflineTracks
from rat_core.tracking.offline.linking import link, voted_labels
from rat_core.tracking.offline.motion import measure_motion
from rat_core.tracking.offline.passes import Passes
from rat_core.tracking.offline.paths import BATCH
from rat_core.tracking.offline.records import Recording
from rat_core.tracking.offline.steady import moved, turned
from rat_core.tracking.table import NONE
from rat_core.tracking.tracker import Tracker
from rat_core.tracking.tracker3d import Tracker3D


def track_offline(
    tracker: Tracker | Tracker3D,
    frames: Iterable[Mapping[str, Any]],
    *,
    link_probability: float = 0.0,
) -> OfflineTracks:
    """Track a whole recording both ways, then link, fill and smooth its tracks.

    Args:
        tracker: One that has seen no frames. It makes the forward pass, so its counters and
            diagnosis then describe the recording.
        frames: The keywords of each call to `update`, or with a `camera` to `update_camera`.
            They are read once, so a generator will do.
        link_probability: Links that are less sure than this are not made. Raising it gives fewer
            id switches and more fragmented tracks.
    """
    if not (isinstance(link_probability, Real) and 0 <= link_probability <= 1):
        raise InputError(f"link_probability must be from 0 to 1, not {link_probability!r}")
    with closing(Passes(tracker)) as passes:
        for index, frame in enumerate(frames):
            if not (isinstance(frame, Mapping) and frame.keys() >= {"boxes", "scores", "stamp"}):
                raise InputError(f"frame {index} must be a dict with boxes, scores and a stamp")
            passes.forward(dict(frame))
        return conclude(passes, link_probability)


def conclude(passes: Passes, link_probability: float = 0.0) -> OfflineTracks:
    """Make the backward pass over the frames that `passes` has taken, and then the labels."""
    recording = passes.backward()
    first_id = passes.tracker.settings.first_id
    return label(recording, passes.embeddings(), passes.call_count, first_id, link_probability)


def label(
    recording: Recording,
    embeddings: Iterable[tuple[int, np.ndarray]],
    calls: int,
    first_id: int,
    link_probability: float = 0.0,
) -> OfflineTracks:
    """The tracks of a recording of `calls` frames, which both passes have been over."""
    chains = tracklets(recording)
    motion = measure_motion(recording, chains)
    links = link(
        recording, chains, motion, Appearances(recording, chains, embeddings), link_probability
    )
    numbers = true_tracks(recording, chains.numbers())
    del chains
    classes = np.array(recording.classes, object)[voted_labels(recording.detections, numbers)]

    parts = defaultdict(list)
    last_frames = np.flatnonzero(np.diff(recording.times, append=np.inf) > 0)  # of each step
    has_jumps = recording.offsets.any()
    count = int(np.count_nonzero(numbers != NONE)) // BATCH + 1
    for batch in progress(finish(recording, numbers, motion, links), "Smoothing", count, "batch"):
        if has_jumps:
            offsets = recording.offsets[last_frames[batch["steps"]]]
            batch["boxes"] = moved(batch["boxes"], offsets)
            batch["velocities"] = turned(batch["velocities"], offsets)
        for name, values in batch.items():
            parts[name].append(values)
    steps, tracks = (np.concatenate(parts.pop(n, [np.zeros(0, int)])) for n in ("steps", "tracks"))
    frames = recording.calls[last_frames][steps]
    order = np.argsort(frames, kind="stable")

    def column(name: str, *shape: int, kind: type = float) -> np.ndarray:
        return np.concatenate(parts.pop(name, [np.zeros((0, *shape), kind)]))[order]

    return OfflineTracks(
        frames=frames[order],
        boxes=column("boxes", 7 if recording.in_metres else 4),
        velocities=column("velocities", 3 if recording.in_metres else 2),
        scores=column("scores"),
        confidences=column("confidences"),
        detected=column("detected", kind=bool),
        ids=tracks[order].astype(np.int64) + first_id,
        classes=classes[tracks[order]],
        detection_ids=_detection_ids(recording, numbers, calls, first_id),
        links=_links_to_check(recording, numbers, links, first_id),
    )


def _detection_ids(
    recording: Recording, numbers: np.ndarray, calls: int, first_id: int
) -> list[np.ndarray]:
    """A frame that was dropped for its stamp gets an empty array."""
    ids = np.where(numbers == NONE, NONE, numbers.astype(np.int64) + first_id)
    by_call = dict(zip(recording.calls, np.split(ids, recording.starts[1:-1]), strict=False))
    return [by_call.get(call, ids[:0]) for call in range(calls)]


def _links_to_check(
    recording: Recording, numbers: np.ndarray, links: Table, first_id: int
) -> np.ndarray:
    owners = numbers[links["tail"]].astype(np.int64)
    kept = (owners != NONE) & (owners == numbers[links["head"]])
    frames = (recording.calls[recording.detections["frame"][links[e]]] for e in ("tail", "head"))
    table = np.rec.fromarrays([owners + first_id, *frames, links["probability"]], dtype=LINK)
    return np.sort(np.asarray(table[kept]), order=["probability", "before"])
