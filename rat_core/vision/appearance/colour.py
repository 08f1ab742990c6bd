"""The built-in appearance descriptor: colour histograms of a box.

There is one for each of a few horizontal stripes, so it tolerates turning and changes of
pose. Rows are square roots of shares, so their cosine is the Bhattacharyya coefficient. A fixed
grid of pixels is read from each box, so the cost depends on neither the box's size nor the image's.
"""

import numpy as np

from rat_core.kernels import kernel

STRIPES, BRIGHTNESS_BINS, TINT_BINS = 3, 8, 5
SIZE = STRIPES * BRIGHTNESS_BINS * TINT_BINS**2
ROWS, COLUMNS = 30, 12  # of pixels read
SPREAD = 0.18  # box widths: pixels count for less towards the sides, where the background is
DARK = 16.0  # grey levels; keeps the noise in black from passing for a tint
HALF_TINT = 0.2  # of the brightness; most things are nearly grey, so bins are finest there

_ACROSS = 0.1 + 0.8 * (np.arange(COLUMNS) + 0.5) / COLUMNS
_WEIGHTS = np.exp(-0.5 * ((_ACROSS - 0.5) / SPREAD) ** 2)


@kernel
def colour_histograms(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A unit row for each box. The boxes must lie inside the image."""
    step = 1 if pixels.shape[2] >= 3 else 0  # a mono image is its own blue, green and red
    counts = np.zeros((len(boxes), STRIPES, BRIGHTNESS_BINS, TINT_BINS, TINT_BINS), np.float32)
    for index, (left, top, right, bottom) in enumerate(boxes):
        for row in range(ROWS):
            y = top + (bottom - top) * (row + 0.5) / ROWS
            stripe = counts[index, row * STRIPES // ROWS]
            for column in range(COLUMNS):
                pixel = pixels[int(y), int(left + (right - left) * _ACROSS[column])]
                blue, green, red = 1.0 * pixel[0], 1.0 * pixel[step], 1.0 * pixel[2 * step]
                _count(stripe, blue, green, red, _WEIGHTS[column])
    histograms = counts.reshape(len(boxes), SIZE)
    for histogram in histograms:
        scale = np.float32(1 / histogram.sum())
        for slot in range(SIZE):
            histogram[slot] = np.sqrt(histogram[slot] * scale)
    return histograms


@kernel
def _count(stripe: np.ndarray, blue: float, green: float, red: float, weight: float) -> None:
    """Share the pixel among the eight bins around it, so that no bin's edge makes a jump."""
    grey = (blue + green + red) / 3
    level, above = _between(np.sqrt(grey / 255), BRIGHTNESS_BINS)
    redness, redder = _between(_tint(red - green, grey), TINT_BINS)
    yellowness, yellower = _between(_tint((red + green) / 2 - blue, grey), TINT_BINS)
    for i in range(2):
        for j in range(2):
            share = weight * (above if i else 1 - above) * (redder if j else 1 - redder)
            stripe[level + i, redness + j, yellowness] += share * (1 - yellower)
            stripe[level + i, redness + j, yellowness + 1] += share * yellower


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
