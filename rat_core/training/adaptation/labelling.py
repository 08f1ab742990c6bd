"""A user's sequence as a clip to learn from."""

from collections.abc import Callable

import numpy as np

from rat_core.formats.sequence import Sequence, SequenceFrame
from rat_core.formats.table import BoxTable
from rat_core.geometry.boxes import box_in_row, iou
from rat_core.kernels import kernel
from rat_core.simulation.labelled import Clip, LabelledFrame
from rat_core.tracking.assignment import assign
from rat_core.tracking.clock import Clock, Tick
from rat_core.tracking.offline.tracker import track_offline
from rat_core.tracking.table import NONE
from rat_core.tracking.tracker import Tracker

LEAST_IOU = 0.35  # at which a detection is taken for an object's
SURE_LINK = 0.8  # a wrong link teaches a wrong match, while a missing one teaches nothing


def has_truth(sequence: Sequence) -> bool:
    """Labels on some frames only are too few to follow identities by."""
    is_whole = sequence.labelled is None or sequence.labelled.mean() > 0.9
    return sequence.truth is not None and len(sequence.truth) > 0 and bool(is_whole)


def label(sequence: Sequence, new_tracker: Callable[[], Tracker]) -> Clip:
    """By the ground truth if there is one, else by offline tracking."""
    frames = _in_order(sequence)
    if sequence.truth is not None and has_truth(sequence):
        truths = sequence.truth[sequence.truth.ids >= 0].split(sequence.length)
        is_labelled = np.ones(sequence.length) if sequence.labelled is None else sequence.labelled
        return Clip(
            [_by_truth(each, truths[each.index]) for each in frames if is_labelled[each.index]]
        )
    identities = _pseudo_identities(frames, new_tracker())
    return Clip(
        [
            _labelled(frame, ids, frame.boxes[ids != NONE], ids[ids != NONE])
            for frame, ids in zip(frames, identities, strict=True)
        ],
        is_pseudo=True,
    )


def _pseudo_identities(frames: list[SequenceFrame], tracker: Tracker) -> list[np.ndarray]:
    """Each frame's detections' identities; -1 where there is none to be sure of."""
    names = ("boxes", "scores", "stamp", "classes")
    calls = ({name: getattr(frame, name) for name in names} for frame in frames)
    return track_offline(tracker, calls, link_probability=SURE_LINK).detection_ids


def _in_order(sequence: Sequence) -> list[SequenceFrame]:
    """Without late frames, and up to the point where a looping bag starts again."""
    clock, frames = Clock(), list[SequenceFrame]()
    for frame in sequence.frames():
        tick = clock.tick(frame.stamp)
        if tick is Tick.RESTART:
            break
        if tick is Tick.RETURN:
            frames.pop()
        if tick is not Tick.LATE:
            frames.append(frame)
    return frames


def _by_truth(frame: SequenceFrame, truth: BoxTable) -> LabelledFrame:
    boxes, truth_boxes = np.array(frame.boxes, order="C"), np.array(truth.boxes, order="C")
    preference = np.argsort(np.argsort(frame.scores)) / max(len(boxes), 1)
    rows = _best_truths(boxes, preference, truth_boxes)
    return _labelled(frame, np.r_[truth.ids, NONE][rows], truth_boxes, truth.ids.copy())


def _labelled(
    frame: SequenceFrame, identities: np.ndarray, truth_boxes: np.ndarray, truth_ids: np.ndarray
) -> LabelledFrame:
    given = frame.stamp, frame.boxes, frame.scores, frame.classes
    return LabelledFrame(*given, identities, truth_boxes, truth_ids)


@kernel
def _best_truths(boxes: np.ndarray, preference: np.ndarray, truth_boxes: np.ndarray) -> np.ndarray:
    """Each detection's row of the truth, or NONE. Of two that fit, the stronger is preferred."""
    pairs = [
        (row, column)
        for row in range(len(boxes))
        for column in range(len(truth_boxes))
        if iou(box_in_row(boxes, row), box_in_row(truth_boxes, column)) > LEAST_IOU
    ]
    rows, columns = np.empty(len(pairs), np.int64), np.empty(len(pairs), np.int64)
    gains = np.empty(len(pairs))
    for index, (row, column) in enumerate(pairs):
        rows[index], columns[index] = row, column
        gains[index] = iou(box_in_row(boxes, row), box_in_row(truth_boxes, column))
        gains[index] *= 1 + preference[row]
    chosen = assign(rows, columns, gains, len(boxes), len(truth_boxes))
    for row, pair in enumerate(chosen):
        chosen[row] = NONE if pair == NONE else columns[pair]
    return chosen
