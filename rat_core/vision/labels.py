"""Labels on an image that neither cover each other nor leave it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rat_core.vision.colours import Colour

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_PADDING = 2  # px
_LONGEST = 80  # characters
_ROWS_TRIED = 4  # down each side of a box; a fixed number keeps the cost linear in labels


class Label(NamedTuple):
    """Dark text on a patch of colour."""

    text: str
    patch: tuple[int, int, int, int]  # x1, y1, x2, y2; the last two are just outside it
    colour: Colour


class Labels:
    """Places one image's labels in the order that they are added, then draws them over all else.

    A label that finds no free place at its box is left out.

    Args:
        image: BGR.
        scale: Of the font; 0 suits the image's size.
    """

    def __init__(self, image: NDArray[np.uint8], scale: float = 0.0) -> None:
        self._image, self._scale = image, scale or max(0.4, len(image) / 1600)
        (_, rise), self._descent = cv2.getTextSize("0", _FONT, self._scale, 1)
        self._height = rise + self._descent + _PADDING
        self._taken = np.zeros(image.shape[:2], bool)
        self._placed: list[tuple[Label, str]] = []

    def add(self, text: str, box: Sequence[int], colour: Colour, detail: str = "") -> None:
        """Label a box (x1, y1, x2, y2), or a point given twice.

        The `detail` follows the text if there is room for it once all labels have their places.
        """
        text = _drawable(text)
        for patch in self._patches(self._width(text), *box):
            if self._take(*patch):
                self._placed.append((Label(text, patch, colour), detail))
                return

    def caption(self, text: str, *, at_bottom: bool = False) -> None:
        """Put a white label in a left corner. If it is too long, its end is kept."""
        text = _drawable(text[-_LONGEST:])
        while text and self._width(text) > self._image.shape[1]:
            text = text[1:]
        self.add(text, (0, len(self._image) if at_bottom else 0) * 2, _WHITE)

    def draw(self) -> list[Label]:
        """Draw the labels, and return them."""
        labels = [self._with_detail(label, detail) for label, detail in self._placed]
        origin = _PADDING, self._height - self._descent
        for text, (left, top, right, bottom), colour in labels:
            patch = self._image[top:bottom, left:right]
            cv2.rectangle(patch, (0, 0), (right - left, bottom - top), colour, -1)
            cv2.putText(patch, text, origin, _FONT, self._scale, _BLACK, 1, cv2.LINE_AA)
        return labels

    def _patches(
        self, width: int, left: int, top: int, right: int, bottom: int
    ) -> Iterator[tuple[int, int, int, int]]:
        """Places that touch the box, the best first: above it, down inside it, and below it."""
        height = self._height
        last_x, last_y = self._image.shape[1] - width, len(self._image) - height
        if last_x < 0 or last_y < 0:
            return
        inside = range(max(top, 0), min(bottom, last_y), height)[:_ROWS_TRIED]
        for x in (left, right - width):
            x = min(max(x, 0), last_x)
            for y in (top - height, *inside, bottom):
                y = min(max(y, 0), last_y)
                yield x, y, x + width, y + height

    def _with_detail(self, label: Label, detail: str) -> Label:
        if not detail:
            return label
        text, (left, top, right, bottom) = _drawable(label.text + detail), label.patch
        end = min(left + self._width(text), self._image.shape[1])
        start = end - self._width(text)  # at the image's right edge, it grows to the left
        if start < 0 or self._taken[top:bottom, start:left].any():
            return label
        if not self._take(right, top, end, bottom):
            return label
        self._taken[top:bottom, start:left] = True
        return Label(text, (start, top, end, bottom), label.colour)

    def _take(self, left: int, top: int, right: int, bottom: int) -> bool:
        """Mark an area as taken, unless a part of it already is."""
        area = self._taken[top:bottom, left:right]
        if np.count_nonzero(area):
            return False
        area[:] = True
        return True

    def _width(self, text: str) -> int:
        return cv2.getTextSize(text, _FONT, self._scale, 1)[0][0] + 2 * _PADDING


def _drawable(text: str) -> str:
    """The font has only ASCII."""
    return text[:_LONGEST].encode("ascii", "replace").decode().replace("\0", "?")
