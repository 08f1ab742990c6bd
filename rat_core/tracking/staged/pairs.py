"""Which detections each track may take, and how alike the two are."""

from typing import NamedTuple

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, box_in_row, centre, grown, hull, iou, size
from rat_core.geometry.grid import find_touching, index_boxes, keep_nearest
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.cleaning import boxes_of
from rat_core.tracking.staged.observations import heading_agreement
from rat_core.tracking.state import NONE

MAX_CANDIDATES = 8  # per track; bounds the work when boxes pile up on one spot
REACH = 1.0  # box widths beside a box, and half as many heights above and below it
REACH_PER_ROOT_SECOND = 2.0  # more for an unseen track

# JDE's gate on the squared Mahalanobis distance, and that distance's weight beside embeddings.
GATE, MOTION_WEIGHT = 9.49, 0.02
SIDEWAYS_SLACK = 2.5  # JDE measures sideways noise in heights, and a person is this many widths

LIKENESS = np.dtype(
    [
        ("overlap", "f8"),  # IoU with the predicted box
        ("last_overlap", "f8"),  # IoU with the last detection
        ("heading", "f8"),  # from 0, straight back, to 1, straight on
        ("look", "f8"),  # the embeddings' cosine, less a charge for distance
        ("aligned_first", "f8"),  # the RAM's similarity, for the first stage
        ("aligned_later", "f8"),
        ("has_look", "?"),
        ("is_aligned", "?"),
    ],
    align=True,
)


class Pairs(NamedTuple):
    rows: np.ndarray  # of the tracks, sorted
    columns: np.ndarray  # of the detections
    likeness: Table


@kernel
def overlapping_pairs(tracks: Table, detections: Table, least_overlap: float) -> Pairs:
    """All that a backbone needs if it goes by predicted overlap alone."""
    grid = index_boxes(boxes_of(detections))
    nearest = np.empty((1, MAX_CANDIDATES), np.int64)
    distances = np.empty((1, MAX_CANDIDATES))
    rows = np.empty(len(tracks) * MAX_CANDIDATES, np.int64)
    columns, likeness = np.empty_like(rows), np.empty(len(rows), LIKENESS)
    count = 0
    for row, track in enumerate(tracks):
        expected = kalman.estimate(track.filter)
        for slot in range(MAX_CANDIDATES):
            distances[0, slot] = -least_overlap
        for position in range(find_touching(grid, expected)):
            column = grid.found[position]
            overlap = iou(expected, as_box(detections[column].box))
            keep_nearest(nearest, distances, 0, column, -overlap)
        for slot in range(MAX_CANDIDATES):
            if distances[0, slot] == -least_overlap:
                break
            rows[count], columns[count] = row, nearest[0, slot]
            _begin(likeness[count], -distances[0, slot])
            count += 1
    return Pairs(rows[:count], columns[:count], likeness[:count])


@kernel
def nearby_pairs(
    tracks: Table, looks: np.ndarray, detections: Table, embeddings: np.ndarray, with_headings: bool
) -> Pairs:
    """Pairs that need not overlap, compared in every way but the RAM's."""
    grid = index_boxes(boxes_of(detections))
    nearest = np.full((len(tracks), MAX_CANDIDATES), NONE)
    gaps = np.full(nearest.shape, np.inf)
    for row, track in enumerate(tracks):
        expected, last = kalman.estimate(track.filter), as_box(track.last.box)
        reach = REACH + REACH_PER_ROOT_SECOND * np.sqrt(min(track.unseen, 1.0))
        for position in range(find_touching(grid, hull(grown(expected, reach, reach / 2), last))):
            box = box_in_row(grid.boxes, grid.found[position])
            gap = min(_gap(expected, box), _gap(last, box))
            keep_nearest(nearest, gaps, row, grid.found[position], gap)

    rows = np.empty(nearest.size, np.int64)
    columns, likeness = np.empty_like(rows), np.empty(len(rows), LIKENESS)
    count = 0
    for row, track in enumerate(tracks):
        for slot in range(MAX_CANDIDATES):
            if nearest[row, slot] != NONE:
                rows[count], columns[count] = row, nearest[row, slot]
                pair, detection = likeness[count], detections[nearest[row, slot]]
                box = as_box(detection.box)
                _begin(pair, iou(kalman.estimate(track.filter), box))
                pair.last_overlap = iou(as_box(track.last.box), box)
                pair.heading = heading_agreement(track, box) if with_headings else 0.0
                if len(embeddings):
                    _compare_looks(pair, looks[row], embeddings[detection.row], track.filter, box)
                count += 1
    return Pairs(rows[:count], columns[:count], likeness[:count])


@kernel
def nearest_boxes(boxes: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """For each box, the rows of the `count` nearest of `others` within reach; then NONE."""
    grid = index_boxes(others)
    nearest = np.full((len(boxes), count), NONE)
    gaps = np.full(nearest.shape, np.inf)
    for row in range(len(boxes)):
        box = box_in_row(boxes, row)
        for position in range(find_touching(grid, grown(box, REACH, REACH / 2))):
            other = grid.found[position]
            keep_nearest(nearest, gaps, row, other, _gap(box, box_in_row(others, other)))
    return nearest


@kernel
def _begin(pair: Record, overlap: float) -> None:
    pair.overlap, pair.heading = overlap, 0.0
    pair.has_look = pair.is_aligned = False


@kernel
def _gap(box: Box, other: Box) -> float:
    """The squared distance between like edges, in sizes of the first box."""
    width, height = size(box)
    across = (box.left - other.left) ** 2 + (box.right - other.right) ** 2
    down = (box.top - other.top) ** 2 + (box.bottom - other.bottom) ** 2
    return across / width**2 + down / height**2


@kernel
def _compare_looks(
    pair: Record, look: np.ndarray, embedding: np.ndarray, state: Record, box: Box
) -> None:
    product = look_square = embedding_square = 0.0
    for index in range(len(look)):
        product += look[index] * embedding[index]
        look_square += look[index] * look[index]
        embedding_square += embedding[index] * embedding[index]
    pair.has_look = look_square > 0 and embedding_square > 0
    if pair.has_look:
        cosine, surprise = product / np.sqrt(look_square), _surprise(state, box)
        look_and_motion = (1 - MOTION_WEIGHT) * cosine + MOTION_WEIGHT * (1 - surprise)
        pair.look = max(look_and_motion, 0.0) if surprise <= GATE else 0.0


@kernel
def _surprise(state: Record, box: Box) -> float:
    """The squared Mahalanobis distance of a box from the prediction."""
    (x, y), (width, height) = centre(box), size(box)
    across, down = SIDEWAYS_SLACK * state.width.value, state.height.value
    return (
        _deviation(state.x, x, across)
        + _deviation(state.y, y, down)
        + _deviation(state.width, width, across)
        + _deviation(state.height, height, down)
    )


@kernel
def _deviation(axis: Record, measured: float, unit: float) -> float:
    return ((measured - axis.value) / unit) ** 2 / (axis.variance + kalman.MEASUREMENT_VARIANCE)
