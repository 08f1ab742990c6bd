"""Marks: the part of each box that RATracker's spatial rule ties to the whole.

A mark is kept as shares of its box, so that it moves with the box.
"""

import numpy as np

from rat_core.geometry.boxes import Box, as_box, box_in_row, size, store, store_in_row
from rat_core.kernels import Table, kernel
from rat_core.tracking.table import NONE

CENTRAL_AREA = 0.6
_MARGIN = (1 - CENTRAL_AREA**0.5) / 2
CENTRAL = Box(_MARGIN, _MARGIN, 1 - _MARGIN, 1 - _MARGIN)
SMALLEST, FURTHEST = 1e-3, 10.0  # box sizes; beyond them a mark is taken to be missing


@kernel
def marks_of(boxes: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Each box's mark: its row of `given` if there is a usable one, else its central part."""
    marks = np.empty_like(boxes)
    for row in range(len(boxes)):
        box = box_in_row(boxes, row)
        store_in_row(marks, row, placed(_shares(box, given, row), box))
    return marks


@kernel
def remember_marks(marks: Table, detections: Table, given: np.ndarray) -> None:
    """Store each detection's mark in its track's row of `marks`, a table of `BOX`."""
    for detection in detections:
        if detection.track != NONE:
            store(marks[detection.track], _shares(as_box(detection.box), given, detection.row))


@kernel
def placed(shares: Box, box: Box) -> Box:
    width, height = size(box)
    return Box(
        box.left + shares.left * width,
        box.top + shares.top * height,
        box.left + shares.right * width,
        box.top + shares.bottom * height,
    )


@kernel
def _shares(box: Box, given: np.ndarray, row: int) -> Box:
    if not len(given):
        return CENTRAL
    mark, (width, height) = box_in_row(given, row), size(box)
    left, right = (mark.left - box.left) / width, (mark.right - box.left) / width
    top, bottom = (mark.top - box.top) / height, (mark.bottom - box.top) / height
    # Every comparison with NaN is false, so these refuse it too.
    has_area = right - left >= SMALLEST and bottom - top >= SMALLEST
    is_near = min(left, top) > -FURTHEST and max(right, bottom) < FURTHEST
    return Box(left, top, right, bottom) if has_area and is_near else CENTRAL
