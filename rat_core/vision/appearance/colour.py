"""The built-in appearance descriptor: colour histograms of a box.

There is one for each of a few horizontal stripes, so it tolerates turning and changes of
pose. Rows are square roots of shares, so their cosine is the Bhattacharyya coefficient. A fixed
grid of pixels is read from each box, so the cost depends on neither the box's size nor the image's.
"""

import numpy as np

from rat_core.kernels import borrowing_kernel, kernel

STRIPES, BRIGHTNESS_BINS, TINT_BINS = 3, 8, 5
SIZE = STRIPES * BRIGHTNESS_BINS * TINT_BINS**2
ROWS, COLUMNS = 30, 12  # of pixels read
SPREAD = 0.18  # box widths: pixels count for less towards the sides, where the background is
DARK = 16.0  # grey levels; keeps the noise in black from passing for a tint
HALF_TINT = 0.2  # of the brightness; most things are nearly grey, so bins are finest there

_ACROSS = 0.1 + 0.8 * (np.arange(COLUMNS) + 0.5) / COLUMNS
_WEIGHTS = np.exp(-0.5 * ((_ACROSS - 0.5) / SPREAD) ** 2)


def colour_histograms(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A unit row for each box. The boxes must lie inside the image."""
    histograms = np.zeros((len(boxes), SIZE), np.float32)
    _count(pixels, boxes, histograms, np.empty((3, ROWS * COLUMNS)))
    histograms /= histograms.sum(axis=1, keepdims=True)
    return np.sqrt(histograms, out=histograms)


@borrowing_kernel
def _count(pixels: np.ndarray, boxes: np.ndarray, counts: np.ndarray, spare: np.ndarray) -> None:
    """In three passes over a box's pixels, so that the arithmetic is done on several at once."""
    step = 1 if pixels.shape[2] >= 3 else 0  # a mono image is its own blue, green and red
    for index in range(len(boxes)):
        left, top, right, bottom = (
            boxes[index, 0],
            boxes[index, 1],
            boxes[index, 2],
            boxes[index, 3],
        )
        for row in range(ROWS):
            y = int(top + (bottom - top) * (row + 0.5) / ROWS)
            for column in range(COLUMNS):
                x = int(left + (right - left) * _ACROSS[column])
                for channel in range(3):
                    spare[channel, row * COLUMNS + column] = pixels[y, x, channel * step]
        for at in range(ROWS * COLUMNS):
            blue, green, red = spare[0, at], spare[1, at], spare[2, at]
            grey = (blue + green + red) / 3
            spare[0, at] = np.sqrt(grey / 255)
            spare[1, at] = _tint(red - green, grey)
            spare[2, at] = _tint((red + green) / 2 - blue, grey)
        for row in range(ROWS):
            for column in range(COLUMNS):
                at, stripe = row * COLUMNS + column, row * STRIPES // ROWS
                colour = spare[0, at], spare[1, at], spare[2, at]
                _share(counts, index, stripe, colour, _WEIGHTS[column])


@borrowing_kernel
def _share(
    counts: np.ndarray, index: int, stripe: int, colour: tuple[float, float, float], weight: float
) -> None:
    """Share a pixel among the eight bins around it, so that no bin's edge makes a jump."""
    level, above = _between(colour[0], BRIGHTNESS_BINS)
    redness, redder = _between(colour[1], TINT_BINS)
    yellowness, yellower = _between(colour[2], TINT_BINS)
    for i in range(2):
        for j in range(2):
            share = weight * (above if i else 1 - above) * (redder if j else 1 - redder)
            plane = stripe * BRIGHTNESS_BINS + level + i
            slot = (plane * TINT_BINS + redness + j) * TINT_BINS + yellowness
            counts[index, slot] += share * (1 - yellower)
            counts[index, slot + 1] += share * yellower


@kernel
def _tint(difference: float, grey: float) -> float:
    """From 0 to 1, and 0.5 for grey. Relative to the brightness, so shade changes it little."""
    return 0.5 + 0.5 * difference / (abs(difference) + HALF_TINT * (grey + DARK))


@kernel
def _between(value: float, bins: int) -> tuple[int, float]:
    """The bin at or below a value from 0 to 1, and how far the value is towards the next."""
    position = value * (bins - 1)
    below = min(int(position), bins - 2)
    return below, position - below
