"""Geometry of axis-aligned boxes. Functions take a `Box` or a `BOX` record alike."""

from typing import NamedTuple

import numpy as np

from rat_core.kernels import Record, borrowing_kernel, kernel


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


BOX = np.dtype([(edge, "f8") for edge in Box._fields])


@kernel
def as_box(record: Record) -> Box:
    return Box(record.left, record.top, record.right, record.bottom)


@borrowing_kernel
def box_in_row(rows: np.ndarray, index: int) -> Box:
    return Box(rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3])


@kernel
def store(record: Record, box: Box) -> None:
    record.left, record.top, record.right, record.bottom = box


@borrowing_kernel
def store_in_row(rows: np.ndarray, index: int, box: Box) -> None:
    rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3] = box


@kernel
def box_around(x: float, y: float, width: float, height: float) -> Box:
    return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)


@kernel
def centre(box: Box) -> tuple[float, float]:
    return (box.left + box.right) / 2, (box.top + box.bottom) / 2


@kernel
def size(box: Box) -> tuple[float, float]:
    return box.right - box.left, box.bottom - box.top


@kernel
def area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)


@kernel
def moved(box: Box, dx: float, dy: float) -> Box:
    return Box(box.left + dx, box.top + dy, box.right + dx, box.bottom + dy)


@kernel
def grown(box: Box, widths: float, heights: float) -> Box:
    """Each side pushed outwards by that share of the box's own size."""
    width, height = size(box)
    dx, dy = widths * width, heights * height
    return Box(box.left - dx, box.top - dy, box.right + dx, box.bottom + dy)


@kernel
def hull(a: Box, b: Box) -> Box:
    return Box(
        min(a.left, b.left), min(a.top, b.top), max(a.right, b.right), max(a.bottom, b.bottom)
    )


@kernel
def intersection(a: Box, b: Box) -> float:
    width = min(a.right, b.right) - max(a.left, b.left)
    height = min(a.bottom, b.bottom) - max(a.top, b.top)
    return max(width, 0.0) * max(height, 0.0)


@kernel
def iou(a: Box, b: Box) -> float:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared)


@kernel
def warped(box: Box, warp: np.ndarray) -> Box:
    """The box after a 2 x 3 affine warp. It stays upright, so rotation does not inflate it."""
    x, y = centre(box)
    width, height = size(box)
    return box_around(
        warp[0, 0] * x + warp[0, 1] * y + warp[0, 2],
        warp[1, 0] * x + warp[1, 1] * y + warp[1, 2],
        width * zoom(warp),
        height * zoom(warp),
    )


@kernel
def zoom(warp: np.ndarray) -> float:
    return np.sqrt(abs(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0]))
