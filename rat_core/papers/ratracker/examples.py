"""What a RAM learns from: pairs of consecutive frames, annotated or from a tracker."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.evaluation.running import track_sequence
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.tracking.clock import Clock
from rat_core.tracking.image.camera import CameraCues
from rat_core.tracking.image.cleaning import usable_rows
from rat_core.tracking.image.inputs import NO_MARKS, checked_cues
from rat_core.tracking.settings import Settings
from rat_core.tracking.staged.marks import marks_of
from rat_core.tracking.staged.ram import Sighting
from rat_core.tracking.staged.tokens import Objects
from rat_core.tracking.tracker import Tracker

MAX_BOXES = 1000  # per frame; the loss compares every pair


class Example(NamedTuple):
    """Two consecutive frames. The fields that hold objects are named after their roles."""

    detections: Objects
    tracks: Objects  # the frame before
    marks: Objects
    is_same: np.ndarray | None = None  # tracks by detections; None if IoU is to decide


def recorded_examples(
    sequences: Iterable[Sequence], unsupervised: bool, appearance: str | None
) -> list[Example]:
    """Every pair of consecutive frames, with ByteTrack's boxes or else the annotated ones."""
    pairs: list[Example] = []
    for each in sequences:
        table = tracked_boxes(each) if unsupervised else annotated_boxes(each)
        pairs += frame_pairs(each, table, appearance)
    return pairs


def annotated_boxes(sequence: Sequence) -> BoxTable:
    """For supervised training: the boxes that are scored. Their ids are not used."""
    if sequence.truth is None:
        raise InputError(f"{sequence.name} has no ground truth; --unsupervised needs none")
    return sequence.truth[sequence.truth.scores != 0]


def tracked_boxes(sequence: Sequence) -> BoxTable:
    """For unsupervised training: ByteTrack's output."""
    return track_sequence(Tracker("bytetrack"), sequence)


def frame_pairs(
    sequence: Sequence, table: BoxTable, appearance: str | None = None
) -> Iterator[Example]:
    """Each two frames in a row that both have boxes in `table`."""
    previous = None
    for frame in frame_objects(sequence, table[usable_rows(table.boxes)], appearance):
        if frame is not None and previous is not None:
            yield Example(frame.wholes, previous.wholes, frame.marks)
        previous = frame


def frame_objects(
    sequence: Sequence, table: BoxTable, appearance: str | None
) -> Iterator[Sighting | None]:
    """Each frame's boxes and marks, or None if it has none.

    With `appearance`, a value of that setting, they get the embeddings that a tracker would make.
    """
    if appearance and sequence.images is None:
        raise InputError(f"{sequence.name}: embeddings need images, and there are none")
    indices = range(sequence.length)
    images = sequence.images(indices) if appearance and sequence.images else repeat(None)
    camera, clock, memory = CameraCues("cpu"), Clock(), dict[str, Any]()
    camera.configure(Settings().changed(appearance=appearance or "none", camera_motion=False))
    for index, rows, image in zip(indices, table.slices(sequence.length), images, strict=False):
        boxes = table.boxes[rows]
        if len(boxes) > MAX_BOXES:
            frame = f"{sequence.name}, frame {sequence.frame_numbers[index]}"
            raise InputError(f"{frame} has {len(boxes)} boxes; training takes at most {MAX_BOXES}")
        if not len(boxes) or (appearance and image is None):
            yield None
            continue
        marks, box_embeddings, mark_embeddings = marks_of(boxes, NO_MARKS), None, None
        if appearance:
            clock.tick(index)
            cues = checked_cues(2 * len(boxes), image, None, None, None, None)
            cues = camera.complete(memory, cues, np.vstack([boxes, marks]), clock, True)
            box_embeddings, mark_embeddings = np.split(cues.embeddings, 2)
        yield Sighting(Objects(boxes, box_embeddings), Objects(marks, mark_embeddings))
