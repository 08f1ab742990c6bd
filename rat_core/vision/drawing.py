"""Drawing tracks on BGR images, in place."""

from array import array
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rat_core.vision.colours import Colour, colour_of
from rat_core.vision.labels import Labels

Image = NDArray[np.uint8]

_FAR = 2**15  # px; OpenCV's integer coordinates overflow on huge boxes


def blank_canvas(size: tuple[int, int]) -> Image:
    """A dark image of the given width and height."""
    return np.full((size[1], size[0], 3), 32, np.uint8)


def draw_boxes(
    image: Image, boxes: ArrayLike, colour: Colour, label: str = "", labels: Labels | None = None
) -> None:
    """Draw boxes (N, 4) as x1, y1, x2, y2, and add the `label` at each one's foot to `labels`."""
    for _, (left, top, right, bottom) in _in_view(image, boxes):
        cv2.rectangle(image, (left, top), (right, bottom), colour, _line_width(image))
        if labels:
            labels.add(label, (left, bottom, right, bottom), colour)


def draw_tracks(
    image: Image,
    ids: ArrayLike,
    boxes: ArrayLike,
    classes: Sequence[Any] | NDArray | None = None,
    labels: Labels | None = None,
) -> None:
    """Draw boxes (N, 4) in their tracks' colours, with ids (N,) and any classes (N,).

    Given `labels`, the ids are added to them, for the caller to draw.
    """
    numbers, own_labels = np.asarray(ids).tolist(), labels or Labels(image)
    shown = sorted(_in_view(image, boxes), key=lambda each: numbers[each[0]])
    for row, box in shown:  # the oldest first, so that labels keep their places between frames
        colour, name = colour_of(numbers[row]), None if classes is None else classes[row]
        cv2.rectangle(image, box[:2], box[2:], colour, _line_width(image))
        own_labels.add(str(numbers[row]), box, colour, "" if name in (None, "") else f" {name}")
    if not labels:
        own_labels.draw()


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
