"""A bag as a `Sequence`, and the tracks in a bag as its results."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.bags import topics
from rat_core.formats.bags.boxes import UNMATCHED, Recording, match_frames, on_frames, read_topic
from rat_core.formats.bags.folder import bag_name
from rat_core.formats.bags.images import ImageTopic, image_times
from rat_core.formats.bags.info import with_info
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import COMPRESSED_IMAGE_TYPE, DETECTIONS_TYPE, IMAGE_TYPE
from rat_core.formats.messages.stamps import STAMP_TOLERANCE_NS
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import NO_ID, BoxTable
from rat_core.formats.video import Image

_TOLERANCE = STAMP_TOLERANCE_NS / 10**9
_FRAME_TOLERANCE = 0.25  # of the frame period: truth and images may be stamped by another node
_MIN_MATCHED = 0.9  # of the track messages; below this, their stamps are on another clock
_log = logging.getLogger(__name__)


def open_bag(path: Path, topic: str | None = None, *, with_detections: bool = True) -> Sequence:
    """The detections on `topic`, or on the only such topic, with their ground truth and images."""
    with _logging_warnings(path) as bag:
        choices = topics.detection_topics(bag)
        if not (with_detections or bag.topics_of(DETECTIONS_TYPE)) and topics.image_topics(bag):
            return _read_camera(bag, None)
        chosen = None
        if topic or len(choices) == 1 or (choices and with_detections):
            chosen = topics.choose_detections(bag, topic)
        return read_sequence(bag, chosen, topics.choose_truth(bag, chosen))


def open_camera(path: Path, topic: str | None = None) -> Sequence:
    """A frame for each image on `topic`, or of the only camera, with its ground truth."""
    with _logging_warnings(path) as bag:
        return _read_camera(bag, topic)


def read_bag_tracks(path: Path, sequence: Sequence, topic: str | None = None) -> BoxTable:
    """The tracks that any tracker published for `sequence`."""
    with _logging_warnings(path) as bag:
        return read_tracks(bag, topics.choose_tracks(bag, topic), sequence)


def read_sequence(bag: BagReader, detections: str | None, truth: str | None) -> Sequence:
    """A frame for each message on `detections`, and for each other one on `truth`."""
    first = detections or truth or topics.choose_tracks(bag)
    stamps, received, table = read_topic(bag, first)
    sequence = Sequence(bag_name(bag.path), len(stamps), stamps, table if detections else None)
    if truth:
        sequence = _with_truth(sequence, _read_identities(bag, truth, is_truth=True))
    if topics.image_topics(bag):
        sequence = _with_images(sequence, bag.path, first, received)
    return with_info(sequence, bag)


def _read_camera(bag: BagReader, wanted: str | None) -> Sequence:
    topic = topics.choose_camera(bag, wanted)
    stamps, received = image_times(bag, topic)
    sequence = Sequence(bag_name(bag.path), len(stamps), stamps)
    if truth := topics.choose_truth(bag, topic):
        sequence = _with_truth(sequence, _read_identities(bag, truth, is_truth=True))
    return with_info(_with_images(sequence, bag.path, topic, received), bag)


def _with_images(sequence: Sequence, path: Path, topic: str, received: np.ndarray) -> Sequence:
    """Add the images of the camera that `topic`, whose messages came at `received`, belongs to."""
    frames = np.arange(sequence.length)
    observed = frames if sequence.observed is None else frames[sequence.observed]
    times = sequence.times, np.interp(frames, observed, received)
    return replace(sequence, images=partial(_images, path, topic, *times))


def read_tracks(bag: BagReader, topic: str, sequence: Sequence) -> BoxTable:
    """A topic's tracks on the sequence's frames: by stamp, or else a message to each frame."""
    stamps, received, table = _read_identities(bag, topic, is_truth=False)
    frames = np.full(len(stamps), UNMATCHED)
    if sequence.stamps is not None:
        unstamped = (stamps == 0) & ~(sequence.stamps == 0).any()
        frames = match_frames(np.where(unstamped, received, stamps), sequence.stamps, _TOLERANCE)
    filled = np.unique(table.frames)  # an empty message may have no stamp, and needs none
    lost = int((frames[filled] == UNMATCHED).sum())
    if len(filled) - lost >= _MIN_MATCHED * min(len(filled), sequence.length):
        if lost:
            bag.warn(f"{lost:,} messages on {topic} match no frame by stamp, and were left out")
    elif len(stamps) == sequence.length:
        frames = np.arange(len(stamps))
        if sequence.stamps is not None:
            bag.warn(f"the stamps on {topic} are not the frames', so they were matched in order")
    else:
        raise InputError(
            f"{topic} in {bag.path} does not fit {sequence.name}: the stamps differ, and its "
            f"{len(stamps):,} messages cannot be matched in order to {sequence.length:,} frames"
        )
    return on_frames(table, frames)


@contextmanager
def _logging_warnings(path: Path) -> Iterator[BagReader]:
    with BagReader(path) as bag:
        try:
            yield bag
        finally:
            for warning in bag.warnings:
                _log.warning("%s: %s", bag_name(path), warning)


def _read_identities(bag: BagReader, topic: str, *, is_truth: bool) -> Recording:
    recording = read_topic(bag, topic, with_ids=True)
    table = recording.table
    if is_truth and not table.scores.any():  # its publisher did not fill the scores in
        table = replace(table, scores=np.ones(len(table)))
    unnamed = table.ids == NO_ID
    if is_truth:
        unnamed &= table.scores != 0  # a region to ignore needs no id
    if unnamed.any():
        problem = f"{unnamed.sum():,} of {len(table):,} boxes on {topic} have no id"
        if is_truth or unnamed.all():
            raise InputError(
                f"{bag.path}: {problem}, so it is not {'truth' if is_truth else 'tracks'}"
            )
        bag.warn(f"{problem}, and were left out")
    return recording._replace(table=table[~unnamed])


def _period(stamps: np.ndarray) -> float:
    steps = np.diff(stamps)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def _with_truth(sequence: Sequence, truth: Recording) -> Sequence:
    """Add the truth, and a frame for each of its messages that has no detections message."""
    stamps = sequence.times
    tolerance = max(_TOLERANCE, _FRAME_TOLERANCE * min(_period(stamps), _period(truth.stamps)))
    frames = match_frames(truth.stamps, stamps, tolerance)
    if (frames == UNMATCHED).all():
        raise InputError(
            f"{sequence.name}: the ground truth has no stamp in common with the frames; "
            f"it starts at {truth.stamps[0]:.3f} s, and they at {stamps[0]:.3f} s"
        )
    extra, extra_of_message = np.unique(truth.stamps[frames == UNMATCHED], return_inverse=True)
    places = np.searchsorted(np.maximum.accumulate(stamps), extra)
    observed = np.insert(np.ones(len(stamps), bool), places, False)
    moved, added = np.flatnonzero(observed), np.flatnonzero(~observed)
    unmatched = frames == UNMATCHED
    frames[~unmatched], frames[unmatched] = moved[frames[~unmatched]], added[extra_of_message]
    labelled = np.isin(np.arange(len(observed)), frames)
    detections = sequence.detections
    return replace(
        sequence,
        length=len(observed),
        stamps=np.insert(stamps, places, extra),
        detections=None
        if detections is None
        else replace(detections, frames=moved[detections.frames]),
        truth=on_frames(truth.table, frames),
        observed=None if observed.all() else observed,
        labelled=None if labelled.all() else labelled,
    )


def _images(
    path: Path, beside: str, stamps: np.ndarray, received: np.ndarray, indices: Iterable[int]
) -> Iterator[Image | None]:
    tolerance_ns = max(STAMP_TOLERANCE_NS, round(_FRAME_TOLERANCE * _period(stamps) * 10**9))
    with _logging_warnings(path) as bag:
        bag.warnings.clear()  # those about the bag itself were given when it was opened
        own = beside if bag.topics[beside] in (IMAGE_TYPE, COMPRESSED_IMAGE_TYPE) else None
        images = ImageTopic(bag, topics.choose_images(bag, beside, own), tolerance_ns)
        for index in indices:
            yield images.picture(round(stamps[index] * 10**9), round(received[index] * 10**9))
