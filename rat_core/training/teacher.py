"""The right answers to a frame's graph, given the identities of the detections.

A track's identity is a fading vote over the detections that it took. So a track that has just
been swapped is taught to go back, and one that was swapped long ago to carry on.
"""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, box_in_row, iou, size
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.table import NONE
from rat_core.tracking.votes import NO_LABEL, clear, vote
from rat_core.training.examples import PAIR_TARGET, TOKEN_TARGET

IDENTITY_MEMORY = 0.7  # s
RECLAIM_TIME = 0.5  # s for which a hidden track is taught to take its object back from a new one
FALSE_ALARM_VOTE = 0.1
TENTATIVE_WEIGHT = 0.4  # most such tracks are clutter, and following it matters little
POOR_IOU, GOOD_IOU = 0.3, 0.7


@kernel
def elect_identities(
    votes: Table, tracks: Table, identities: np.ndarray, truth_ids: np.ndarray, elapsed: float
) -> None:
    """Add the frame before, whose labels these are, to `votes`: a row per track serial."""
    for track in tracks:
        if track.missed == 0:
            identity = identities[track.row]
            if track.hits == 1:
                clear(votes[track.serial])
            if identity != NONE:
                weight = 1.0 if _find(truth_ids, identity) != NONE else FALSE_ALARM_VOTE
                vote(votes[track.serial], identity, weight, np.exp(-elapsed / IDENTITY_MEMORY))


@kernel
def answer(
    votes: Table,
    rows: np.ndarray,
    tracks: Table,
    geometry: Table,
    histories: Table,
    detections: Table,
    edge_index: np.ndarray,
    identities: np.ndarray,
    truth_ids: np.ndarray,
    truth_boxes: np.ndarray,
) -> tuple[Table, Table]:
    pairs: Table = np.zeros(len(edge_index), PAIR_TARGET)
    tokens: Table = np.zeros(len(rows) + len(detections), TOKEN_TARGET)
    truths = np.empty(len(detections), np.int64)
    for index, detection in enumerate(detections):
        truths[index] = _find(truth_ids, identities[detection.row])
        token = tokens[len(rows) + index]
        token.real, token.weight = _fit(as_box(detection.box), truth_boxes, truths[index]), 1
    held = np.full(len(rows), NO_LABEL)
    for token, row in enumerate(rows):
        if tracks[row].id != 0:
            held[token] = votes[tracks[row].serial].first.label

    owners = np.full(len(detections), NONE)
    for index, pair in enumerate(pairs):
        row, column = rows[edge_index[index, 0]], edge_index[index, 1] - len(rows)
        track = tracks[row]
        box, identity = as_box(detections[column].box), votes[track.serial].first.label
        pair.real = tokens[edge_index[index, 1]].real
        pair.weight, pair.knows_truth = 1 if track.id else TENTATIVE_WEIGHT, 1
        if track.id == 0 and _find(held, identities[detections[column].row]) == NONE:
            pair.novel = pair.real
        _store_offsets(pair.steady, kalman.estimate(histories[row].steady), box)
        _store_offsets(pair.smooth, kalman.estimate(geometry[row].filter), box)
        if truths[column] != NONE:
            _store_offsets(pair.truth, box_in_row(truth_boxes, truths[column]), box)
        if identity == identities[detections[column].row] and (
            owners[column] == NONE
            or _has_better_claim(track, tracks[rows[edge_index[owners[column], 0]]])
        ):
            owners[column] = index
    for index in owners:
        if index != NONE:
            pairs[index].match = 1
    return pairs, tokens


@kernel
def _has_better_claim(track: Record, other: Record) -> bool:
    """Of two tracks of one object: the established one, else the one seen last."""
    return (_is_new(track), track.unseen) < (_is_new(other), other.unseen)


@kernel
def _is_new(track: Record) -> bool:
    return track.id == 0 or track.age - track.unseen < RECLAIM_TIME


@kernel
def _fit(box: Box, truth_boxes: np.ndarray, row: int) -> float:
    if row == NONE:
        return 0.0
    overlap = iou(box, box_in_row(truth_boxes, row))
    return min(max((overlap - POOR_IOU) / (GOOD_IOU - POOR_IOU), 0.0), 1.0)


@kernel
def _store_offsets(offsets: np.ndarray, box: Box, origin: Box) -> None:
    sides = size(origin)
    for edge in range(4):
        offsets[edge] = (box[edge] - origin[edge]) / sides[edge % 2]


@kernel
def _find(values: np.ndarray, wanted: int) -> int:
    for index in range(len(values)):
        if values[index] == wanted:
            return index
    return NONE
