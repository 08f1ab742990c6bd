"""Reading the distance of each box's object from a depth image."""

from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.kernels import kernel

SAMPLES = 24  # along each side of a box
# The part of a box that is mostly its object, in shares of its size:
LEFT, RIGHT, TOP, BOTTOM = 0.25, 0.75, 0.2, 0.75
MIN_POINTS = 3


def box_depths(depth: Any, boxes: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """The median depth in metres in the middle of each box; NaN where it is unknown.

    Args:
        depth: (height, width), aligned with the image but of any resolution. As in ROS, integers
            are millimetres and floats are metres, and 0 or NaN is unknown.
        boxes: (N, 4) x1, y1, x2, y2 in the image.
        image_size: Its width and height; zeros if they are the depth image's.
    """
    values = np.asarray(depth)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[:, :, 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "iuf":
        kind = f"{values.dtype} of shape {values.shape}"
        raise InputError(f"depth must be a (height, width) array of numbers, not {kind}")
    height, width = values.shape
    scale = width / (image_size[0] or width), height / (image_size[1] or height)
    shares = np.linspace((LEFT, TOP), (RIGHT, BOTTOM), SAMPLES)
    with np.errstate(all="ignore"):
        corners = np.nan_to_num(boxes).reshape(-1, 2, 2) * scale
        points = corners[:, :1] + shares * (corners[:, 1:] - corners[:, :1])
        points = np.nan_to_num(points).clip(0, (width - 1, height - 1)).astype(np.int64)
    samples = values[points[:, :, None, 1], points[:, None, :, 0]].astype(np.float64)
    unit = 1.0 if values.dtype.kind == "f" else 0.001
    return unit * _medians(np.sort(samples.reshape(len(boxes), SAMPLES**2), axis=1))


@kernel
def _medians(rows: np.ndarray) -> np.ndarray:
    """Of the finite, positive values in each sorted row."""
    medians = np.full(len(rows), np.nan)
    for row in range(len(rows)):
        unknown = known = 0
        for value in rows[row]:
            unknown += value <= 0
            known += 0 < value < np.inf
        if known >= MIN_POINTS:
            medians[row] = rows[row, unknown + known // 2]
    return medians
