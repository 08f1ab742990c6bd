"""Which detections each track may take, and how alike the two are."""

from typing import NamedTuple

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, box_in_row, centre, grown, hull, iou, size
from rat_core.geometry.grid import find_touching, index_boxes, keep_nearest
from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking.embeddings import cosine_similarity
from rat_core.tracking.image.cleaning import alignment, boxes_of
from rat_core.tracking.table import NONE

MAX_CANDIDATES = 8  # per track; bounds the work when boxes pile up on one spot
REACH = 1.0  # box widths beside a box, and half as many heights above and below it
REACH_PER_ROOT_SECOND = 2.0  # more for an unseen track

# JDE's gate on the squared Mahalanobis distance, and that distance's weight beside embeddings.
GATE, MOTION_WEIGHT = 9.49, 0.02
SIDEWAYS_SLACK = 2.5  # JDE measures sideways noise in heights, and a person is this many widths

SIMILARITY = np.dtype(
    [
        ("overlap", "f8"),  # IoU with the predicted box
        ("last_overlap", "f8"),  # IoU with the last detection
        ("heading", "f8"),  # from 0, straight back, to 1, straight on
        ("appearance", "f8"),  # the embeddings' cosine, less a charge for distance
        ("aligned_first", "f8"),  # the RAM's similarity, for the first stage
        ("aligned_later", "f8"),
        ("has_embeddings", "?"),
        ("is_aligned", "?"),
    ],
    align=True,
)


class Pairs(NamedTuple):
    rows: np.ndarray  # of the tracks, sorted
    columns: np.ndarray  # of the detections
    similarity: Table


@kernel
def overlapping_pairs(geometry: Table, detections: Table, min_overlap: float) -> Pairs:
    """All that a backbone needs if it goes by predicted overlap alone."""
    grid = index_boxes(boxes_of(detections))
    rows = np.empty(len(geometry) * MAX_CANDIDATES, np.int64)
    columns, similarity = np.empty_like(rows), np.empty(len(rows), SIMILARITY)
    count = 0
    for row, track in enumerate(geometry):
        expected = kalman.estimate(track.filter)
        slot, end, least = count, count + MAX_CANDIDATES, min_overlap
        for position in range(find_touching(grid, expected)):
            column = grid.found[position]
            overlap = _overlap(expected, track, detections[column])
            if overlap > least:
                rows[slot], columns[slot] = row, column
                _begin(similarity[slot], overlap)
                slot = count = min(count + 1, end)
                if count == end:  # from now on, a pair replaces the weakest
                    slot = _weakest(similarity, end - MAX_CANDIDATES, end)
                    least = similarity[slot].overlap
    return Pairs(rows[:count], columns[:count], similarity[:count])


@borrowing_kernel
def _weakest(similarity: Table, start: int, end: int) -> int:
    weakest = start
    for pair in range(start + 1, end):
        if similarity[pair].overlap <= similarity[weakest].overlap:
            weakest = pair
    return weakest


@kernel
def nearby_pairs(
    tracks: Table,
    geometry: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
) -> Pairs:
    """The live `tracks`' pairs, which need not overlap, compared by overlap and embeddings."""
    grid = index_boxes(boxes_of(detections))
    nearest = np.full((len(tracks), MAX_CANDIDATES), NONE)
    gaps = np.full(nearest.shape, np.inf)
    for row, track in enumerate(tracks):
        expected, last = kalman.estimate(geometry[row].filter), as_box(geometry[row].last.box)
        reach = REACH + REACH_PER_ROOT_SECOND * np.sqrt(min(track.unseen, 1.0))
        for position in range(find_touching(grid, hull(grown(expected, reach, reach / 2), last))):
            box = box_in_row(grid.boxes, grid.found[position])
            gap = min(_gap(expected, box), _gap(last, box))
            keep_nearest(nearest, gaps, row, grid.found[position], gap)

    rows = np.empty(nearest.size, np.int64)
    columns, similarity = np.empty_like(rows), np.empty(len(rows), SIMILARITY)
    count = 0
    for row, track in enumerate(geometry[: len(tracks)]):
        for slot in range(MAX_CANDIDATES):
            if nearest[row, slot] != NONE:
                rows[count], columns[count] = row, nearest[row, slot]
                pair, detection = similarity[count], detections[nearest[row, slot]]
                box = as_box(detection.box)
                _begin(pair, _overlap(kalman.estimate(track.filter), track, detection))
                pair.last_overlap = iou(as_box(track.last.box), box)
                if len(embeddings):
                    _compare_embeddings(
                        pair, track_embeddings[row], embeddings[detection.row], track.filter, box
                    )
                count += 1
    return Pairs(rows[:count], columns[:count], similarity[:count])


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
def _overlap(expected: Box, track: Record, detection: Record) -> float:
    """IoU. Of two rotated boxes in one place, the one at the track's angle is preferred."""
    return iou(expected, as_box(detection.box)) * (0.75 + 0.25 * alignment(track.last, detection))


@kernel
def _begin(pair: Record, overlap: float) -> None:
    pair.overlap, pair.heading = overlap, 0.0
    pair.has_embeddings = pair.is_aligned = False


@kernel
def _gap(box: Box, other: Box) -> float:
    """The squared distance between like edges, in sizes of the first box."""
    width, height = size(box)
    across = (box.left - other.left) ** 2 + (box.right - other.right) ** 2
    down = (box.top - other.top) ** 2 + (box.bottom - other.bottom) ** 2
    return across / width**2 + down / height**2


@kernel
def _compare_embeddings(
    pair: Record, mean: np.ndarray, embedding: np.ndarray, state: Record, box: Box
) -> None:
    cosine = cosine_similarity(mean, embedding)
    pair.has_embeddings = not np.isnan(cosine)
    if pair.has_embeddings:
        distance = _mahalanobis(state, box)
        fused = (1 - MOTION_WEIGHT) * cosine + MOTION_WEIGHT * (1 - distance)
        pair.appearance = max(fused, 0.0) if distance <= GATE else 0.0


@kernel
def _mahalanobis(state: Record, box: Box) -> float:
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
