"""From the caller's rows to a table of usable detections, in an order that ignores theirs."""

import numpy as np

from rat_core.geometry.boxes import Box, as_box, box_in_row, iou, size, store, store_in_row
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.kernels.sorting import sorted_rows
from rat_core.tracking.lifecycle import record_input
from rat_core.tracking.scores import is_informative, learn_scale, normalised
from rat_core.tracking.table import NONE
from rat_core.tracking.votes import NO_LABEL, conflict

MAX_COORDINATE = 1e9
MIN_SIZE = 1e-6  # px; a thousandth of a pixel in coordinates that run from 0 to 1
DUPLICATE_IOU = 0.92
TWO_CLASS_IOU = 0.8  # detectors suppress duplicates only within a class
NOISE_SHARE = 0.11  # of a frame's best score: the noise floor never lies higher
CROSSING_ANGLE = np.radians(30)  # rotated boxes that differ by this much are different objects


@kernel
def clean(
    streams: Table,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    angles: np.ndarray,
    detections: Table,
) -> int:
    """Drop and count bad rows, normalise scores, merge duplicates, and sort from left to right.

    `labels` and `angles` may be empty. Returns how many rows of `detections` are then in use.
    """
    stream = streams[0]
    scale, policy = stream.score_scale, stream.policy
    # Sorting by a row's whole content makes the order of the caller's rows irrelevant.
    usable, keys = np.empty(len(boxes), np.int64), np.empty((len(boxes), 6))
    count, best = 0, -np.inf
    for row in range(len(boxes)):
        if _is_usable(box_in_row(boxes, row)) and np.isfinite(scores[row]):
            usable[count], best = row, max(best, scores[row])
            store_in_row(keys, count, box_in_row(boxes, row))
            keys[count, 4], keys[count, 5] = -scores[row], labels[row] if len(labels) else NO_LABEL
            count += 1
    rows = sorted_rows(keys[:count])
    for position in range(count):
        rows[position] = usable[rows[position]]
    learn_scale(scale, scores, rows)
    best = normalised(scale, best)
    record_input(stream, len(boxes), count, best)

    # Scores that say nothing leave it to the reporting rule to tell objects from clutter.
    is_blind = policy.guaranteed_score <= 1 and not is_informative(scale, policy.guaranteed_score)
    count, min_score = 0, max(policy.min_score, min(stream.noise_floor, NOISE_SHARE * best))
    for row in rows:
        score = policy.guaranteed_score if is_blind else normalised(scale, scores[row])
        if score >= min_score:
            detection = detections[count]
            _fill(detection, box_in_row(boxes, row), scores[row], score, row)
            detection.label = labels[row] if len(labels) else NO_LABEL
            detection.angle = angles[row] if len(angles) and np.isfinite(angles[row]) else 0.0
            count += 1
    kept = _merge_duplicates(detections[:count])
    stream.merged_rows += count - kept
    return kept


@kernel
def alignment(a: Record, b: Record) -> float:
    """1 for detections with the same angle, falling to 0 as they cross."""
    if a.angle == b.angle:
        return 1.0
    return max(1 - abs(np.sin(a.angle - b.angle)) / np.sin(CROSSING_ANGLE), 0.0)


@kernel
def overlap(a: Record, b: Record) -> float:
    """The IoU of two detections, less for rotated ones that cross."""
    return iou(as_box(a.box), as_box(b.box)) * alignment(a, b)


@kernel
def boxes_of(detections: Table) -> np.ndarray:
    """The detections' boxes, as (N, 4)."""
    boxes = np.empty((len(detections), 4))
    for index, detection in enumerate(detections):
        store_in_row(boxes, index, as_box(detection.box))
    return boxes


@kernel
def usable_rows(boxes: np.ndarray) -> np.ndarray:
    """The indices of the (N, 4) boxes that are finite and have an area."""
    return np.array([row for row in range(len(boxes)) if _is_usable(box_in_row(boxes, row))])


@kernel
def _is_usable(box: Box) -> bool:
    """Every comparison with NaN is false, so these refuse it too."""
    width, height = size(box)
    return (
        width >= MIN_SIZE
        and height >= MIN_SIZE
        and min(box.left, box.top) >= -MAX_COORDINATE
        and max(box.right, box.bottom) <= MAX_COORDINATE
    )


@kernel
def _fill(detection: Record, box: Box, score: float, normalised_score: float, row: int) -> None:
    store(detection.box, box)
    store(detection.refined, box)
    detection.score, detection.normalised_score = score, normalised_score
    detection.row, detection.track = row, NONE
    detection.noise_scale, detection.objectness, detection.occlusion = 1.0, normalised_score, 0.0
    detection.score_floor, detection.second_box_iou = np.inf, 0.0
    detection.is_second_box = detection.is_leap = False
    detection.starts = detection.confirms = detection.reported = False


@borrowing_kernel
def _merge_duplicates(detections: Table) -> int:
    """Keep the best of near-identical boxes, moved to the front; return how many remain."""
    for index, detection in enumerate(detections):
        box = as_box(detection.box)
        # Sorted left edges further apart than this cannot reach the IoU.
        reach = box.left + (1 - TWO_CLASS_IOU) * size(box)[0]
        for later in range(index + 1, len(detections)):
            other = detections[later]
            if other.box.left > reach or detection.row == NONE:
                break
            limit = TWO_CLASS_IOU if conflict(detection.label, other.label) else DUPLICATE_IOU
            if other.row != NONE and overlap(detection, other) >= limit:
                weaker = detection if other.score > detection.score else other
                weaker.row = NONE
    kept = 0
    for index in range(len(detections)):
        if detections[index].row != NONE:
            if kept < index:
                copy_record(detections[kept], detections[index])
            kept += 1
    return kept
