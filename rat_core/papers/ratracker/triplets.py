"""Each anchor's positive sample, from the boxes alone (Liu et al., 2024, section 3.3).

The result is a mask with at most one positive per row and column; all else is negative.
"""

import numpy as np

from rat_core.tracking.assignment import assign
from rat_core.tracking.table import NONE

TIE_BREAK = 1e-6  # a mark wholly inside two boxes goes to the one that it fills best


def temporal_positives(previous: np.ndarray, current: np.ndarray, threshold: float) -> np.ndarray:
    """The best matching of two frames by IoU, less the pairs that do not pass the threshold."""
    overlaps = ious(previous, current)
    return best_matching(overlaps) & (overlaps > threshold)


def spatial_positives(marks: np.ndarray, boxes: np.ndarray, threshold: float) -> np.ndarray:
    """The same for marks and boxes, by the share of each mark that lies in each box."""
    rates = _intersections(marks, boxes) / _areas(marks)[:, None]
    return best_matching(rates + TIE_BREAK * ious(marks, boxes)) & (rates > threshold)


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = _intersections(first, second)
    return shared / (_areas(first)[:, None] + _areas(second) - shared)


def best_matching(gains: np.ndarray) -> np.ndarray:
    rows, columns = (np.ascontiguousarray(each) for each in np.nonzero(gains))
    chosen = assign(rows, columns, gains[rows, columns], *gains.shape)
    chosen = chosen[chosen != NONE]
    matching = np.zeros(gains.shape, bool)
    matching[rows[chosen], columns[chosen]] = True
    return matching


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, None, :2], second[:, :2])
    sides = np.maximum(np.minimum(first[:, None, 2:], second[:, 2:]) - low, 0)
    return sides[..., 0] * sides[..., 1]


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
