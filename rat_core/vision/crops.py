"""Callers' images in one form, and the parts of them that boxes cover."""

from typing import Any

import numpy as np

from rat_core.errors import InputError

MIN_CROP = 2.0  # px of width and of height inside the image
# What is taken from red, green and blue bytes, and what they are then divided by.
SCALINGS = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "unit": ((0, 0, 0), (255, 255, 255)),
    "bytes": ((0, 0, 0), (1, 1, 1)),
}


def checked_image(image: Any) -> np.ndarray:
    """The image as read-only bytes, (height, width, 1, 3 or 4); not a copy if it can be helped."""
    try:
        pixels = np.asarray(image)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"image must be an array of pixels: {error}") from error
    shape = pixels.shape
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise InputError(f"image must have shape (height, width[, 1, 3 or 4]), not {shape}")
    pixels = np.ascontiguousarray(_as_bytes(pixels)).reshape(*shape[:2], -1)
    pixels.flags.writeable = False  # of this view alone; to Numba all images are then one type
    return pixels


def visible_parts(boxes: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the boxes that show in the image, and those boxes cut off at its border."""
    height, width = pixels.shape[:2]
    parts = np.minimum(np.maximum(boxes, 0), (width, height, width, height))
    shows = (parts[:, 2:] - parts[:, :2] >= MIN_CROP).all(axis=1) & np.isfinite(boxes).all(axis=1)
    return np.flatnonzero(shows), parts[shows]


def rgb_crops(pixels: np.ndarray, parts: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each of `visible_parts` stretched to (width, height), as (N, height, width, 3) bytes."""
    import cv2

    to_rgb = cv2.COLOR_GRAY2RGB if pixels.shape[2] == 1 else cv2.COLOR_BGR2RGB
    crops = np.empty((len(parts), size[1], size[0], 3), np.uint8)
    for index, (left, top, right, bottom) in enumerate(np.rint(parts).astype(int).tolist()):
        crops[index] = cv2.cvtColor(cv2.resize(pixels[top:bottom, left:right], size), to_rgb)
    return crops


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "uif":
        raise InputError(f"image must hold numbers, not {pixels.dtype}")
    if pixels.dtype == np.uint16:
        return (pixels >> 8).astype(np.uint8)
    levels = np.nan_to_num(pixels)
    # Resampling overshoots, so an image that runs from 0 to 1 may pass 1 a little.
    is_fraction = pixels.dtype.kind == "f" and levels.max() < 2
    return np.clip(levels * 255 + 0.5 if is_fraction else levels, 0, 255).astype(np.uint8)
