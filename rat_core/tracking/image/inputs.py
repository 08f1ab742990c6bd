"""Checking the arguments of `Tracker.update` and giving them the types that kernels take."""

from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.tracking.embeddings import NO_EMBEDDINGS
from rat_core.vision.appearance.embedder import unit_rows
from rat_core.vision.crops import checked_image

NO_WARP = np.zeros((0, 3))
NO_ANGLES = np.zeros(0)
NO_MARKS = np.zeros((0, 4))
MAX_ZOOM = 4.0  # between two frames; a warp beyond it is a failed estimate


class Cues(NamedTuple):
    """What a frame offers beside its boxes. An absent array has no rows."""

    warp: np.ndarray = NO_WARP  # (2, 3) affine, from the frame before
    embeddings: np.ndarray = NO_EMBEDDINGS  # (N, size), unit length or zero
    marks: np.ndarray = NO_MARKS  # (N, 4)
    image_size: tuple[float, float] = (0.0, 0.0)  # width, height
    image: np.ndarray | None = None  # (height, width, channels) bytes
    angles: np.ndarray = NO_ANGLES  # (N,) radians


NO_CUES = Cues()


def checked_detections(
    boxes: Any, scores: Any, limit: int, columns: tuple[str, ...] = ("x1", "y1", "x2", "y2")
) -> tuple[np.ndarray, np.ndarray]:
    """(N, columns) boxes and (N,) scores, for N up to `limit`. None for both means none."""
    if boxes is None and (scores is None or not np.size(scores)):
        boxes = scores = ()
    boxes, scores = as_floats(boxes, "boxes"), as_floats(scores, "scores")
    count = len(boxes)
    if boxes.shape != (count, len(columns)):
        if count:
            wanted = f"(N, {len(columns)}), as {', '.join(columns)}"
            raise InputError(f"boxes must have shape {wanted}, not {boxes.shape}")
        boxes = boxes.reshape(0, len(columns))
    if scores.shape != (count,):
        if scores.shape != (count, 1):
            raise InputError(f"scores must have shape ({count},), one a box, not {scores.shape}")
        scores = scores.reshape(count)
    if count > limit:
        raise InputError(f"{count} detections in one frame are more than max_detections, {limit}")
    return boxes, scores


def checked_cues(
    count: int,
    image: Any,
    image_size: Any,
    warp: Any,
    embeddings: Any,
    marks: Any,
    angles: Any = None,
) -> Cues:
    """The optional arguments of `Tracker.update`, for a frame of `count` detections."""
    if image is not None:
        image = checked_image(image)
        image_size = image.shape[1::-1] if image_size is None else image_size
    return Cues(
        NO_WARP if warp is None else checked_warp(warp),
        NO_EMBEDDINGS
        if embeddings is None or not count
        else _checked_embeddings(embeddings, count),
        NO_MARKS if marks is None or not count else _shaped(marks, "marks", (count, 4)),
        NO_CUES.image_size if image_size is None else _checked_size(image_size),
        image,
        NO_ANGLES if angles is None or not count else _shaped(angles, "angles", (count,)),
    )


def as_floats(values: Any, name: str) -> np.ndarray:
    try:
        array = np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    # A read-only array is another type to Numba, which would compile everything again.
    return array if array.flags.writeable else array.copy()


def checked_warp(warp: Any) -> np.ndarray:
    matrix = as_floats(warp, "warp")
    if matrix.shape != (2, 3):
        raise InputError(f"warp must be a 2 x 3 affine matrix, not of shape {matrix.shape}")
    (a, b, _), (c, d, _) = matrix.tolist()
    is_sane = a * d - b * c > MAX_ZOOM**-2 and max(map(abs, (a, b, c, d))) < MAX_ZOOM
    return matrix if is_sane and np.abs(matrix).max() < 1e9 else NO_WARP


def _checked_embeddings(embeddings: Any, count: int) -> np.ndarray:
    rows = as_floats(embeddings, "embeddings")
    if rows.ndim != 2 or len(rows) != count or not rows.size:
        raise InputError(f"embeddings must have shape ({count}, size), not {rows.shape}")
    return unit_rows(rows)


def _shaped(values: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = as_floats(values, name)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, a row a box, not {array.shape}")
    return array


def _checked_size(image_size: Any) -> tuple[float, float]:
    pair = as_floats(image_size, "image_size")
    if pair.shape != (2,) or not (pair.min() > 0 and pair.max() < np.inf):
        raise InputError(f"image_size must be a positive (width, height), not {image_size!r}")
    return float(pair[0]), float(pair[1])
