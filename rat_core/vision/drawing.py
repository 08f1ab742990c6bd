"""Drawing tracks on BGR images, in place."""

from array import array
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rat_core.vision.colours import Colour, colour_of

Image = NDArray[np.uint8]

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FAR = 2**15  # px; OpenCV's integer coordinates overflow on huge boxes


def blank_canvas(size: tuple[int, int]) -> Image:
    """A dark image of the given width and height."""
    return np.full((size[1], size[0], 3), 32, np.uint8)


def draw_label(
    image: Image, text: str, corner: tuple[int, int], colour: Colour, scale: float = 0.0
) -> None:
    """Dark text on a patch of colour at `label_box`. A `scale` of 0 suits the image's size."""
    scale = scale or max(0.4, image.shape[0] / 1600)
    text = text.encode("ascii", "replace").decode().replace("\0", "?")[:80]  # the font is ASCII
    left, top, right, bottom = label_box(image, text, corner, scale)
    baseline = bottom - cv2.getTextSize(text, _FONT, scale, 1)[1]
    cv2.rectangle(image, (left, top), (right, bottom), colour, -1)
    cv2.putText(image, text, (left + 2, baseline), _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA)


def label_box(
    image: Image, text: str, corner: tuple[int, int], scale: float
) -> tuple[int, int, int, int]:
    """The x1, y1, x2, y2 of a label whose bottom left is at `corner`, moved into the image."""
    (width, height), descent = cv2.getTextSize(text, _FONT, scale, 1)
    left = max(0, min(corner[0], image.shape[1] - width - 4))
    bottom = min(max(corner[1], height + descent + 2), image.shape[0])
    return left, bottom - height - descent - 2, left + width + 4, bottom


def draw_boxes(image: Image, boxes: ArrayLike, colour: Colour, label: str = "") -> None:
    """Draw boxes (N, 4) as x1, y1, x2, y2, each with the label inside its bottom edge."""
    for _, (left, top, right, bottom) in _in_view(image, boxes):
        cv2.rectangle(image, (left, top), (right, bottom), colour, _line_width(image))
        if label:
            draw_label(image, label, (left, bottom), colour)


def draw_tracks(
    image: Image, ids: ArrayLike, boxes: ArrayLike, classes: Sequence[Any] | NDArray | None = None
) -> None:
    """Draw boxes (N, 4) in their tracks' colours, with ids (N,) and any classes (N,)."""
    shown, numbers = _in_view(image, boxes), np.asarray(ids).tolist()
    for row, (left, top, right, bottom) in shown:
        colour = colour_of(numbers[row])
        cv2.rectangle(image, (left, top), (right, bottom), colour, _line_width(image))
        if classes is not None and classes[row] not in (None, ""):
            draw_label(image, f"{numbers[row]} {classes[row]}", (left, top), colour)
    for row, (left, top, _, _) in shown:  # last, so that no class name hides a neighbour's id
        draw_label(image, str(numbers[row]), (left, top), colour_of(numbers[row]))


class Trails:
    """The recent path of each track's foot point."""

    def __init__(self, seconds: float = 1.0) -> None:
        self._seconds = seconds
        self._paths: dict[int, tuple[deque[float], array[int]]] = {}  # stamps; x and y in turn

    def draw(self, image: Image, ids: Iterable[int], boxes: ArrayLike, stamp: float) -> None:
        """Extend the paths by this frame's tracks, and draw those tracks' paths."""
        self._paths = {
            track_id: (stamps, points)
            for track_id, (stamps, points) in self._paths.items()
            if 0 <= stamp - stamps[-1] <= self._seconds
        }
        for track_id, (left, _, right, bottom) in zip(ids, pixels_of(boxes).tolist(), strict=True):
            stamps, points = self._paths.setdefault(int(track_id), (deque(), array("i")))
            stamps.append(stamp)
            points.extend([(left + right) // 2, bottom])
            while stamp - stamps[0] > self._seconds:
                del stamps[0], points[:2]
            path = np.array(points).reshape(-1, 2)
            cv2.polylines(image, [path], False, colour_of(int(track_id)), _line_width(image))


def _in_view(image: Image, boxes: ArrayLike) -> list[tuple[int, list[int]]]:
    """The row and the corners of each box that shows."""
    corners = pixels_of(boxes).reshape(-1, 4)
    shows = ((corners[:, 2:] >= 0) & (corners[:, :2] < image.shape[1::-1])).all(axis=1)
    return list(zip(np.flatnonzero(shows).tolist(), corners[shows].tolist(), strict=True))


def pixels_of(coordinates: ArrayLike) -> NDArray[np.int32]:
    """Coordinates as integers that OpenCV can draw."""
    finite = np.nan_to_num(np.asarray(coordinates, np.float64))
    return np.asarray(np.clip(finite, -_FAR, _FAR).round(), np.int32)


def _line_width(image: Image) -> int:
    return max(2, round(image.shape[0] / 400))
