"""The warp between two images, from how the corners in their background move.

A warp is a 2 x 3 affine matrix that takes a point in the earlier image to the later one.
"""

from typing import NamedTuple

import cv2
import numpy as np

from rat_core.vision.crops import visible_parts

AREA = 320 * 180  # px of a thumbnail, in which all the lengths below are
MIN_SIDE = 32
CORNERS, CORNER_SPACING, CORNER_QUALITY = 100, 12, 0.005
WINDOW, PYRAMID_LEVELS = (13, 13), 3
CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)  # steps, and their size
MARGIN = 3  # around boxes, where a window would still see the object move
CONTRAST = 45.0  # grey levels of deviation that each thumbnail is given, whatever the exposure

# A warp is rejected outside these limits.
MIN_SHARPNESS = 1.0  # grey levels: the Laplacian's deviation, before the contrast is set
MIN_SHARPNESS_RATIO = 0.4  # between the two images; less means that one is blurred
MIN_INLIERS, MIN_INLIER_SHARE = 12, 0.4  # of the corners
TOLERANCE, TOLERANCE_PER_SHIFT = 0.8, 0.1  # a wide lens moves its edges further than its centre
MAX_DEFORM = 0.25  # zoom and roll: the distance of scale * e^(i angle) from 1


class Thumbnail(NamedTuple):
    grey: np.ndarray
    objects: np.ndarray  # (N, 4) boxes, in its own pixels
    sharpness: float


def make_thumbnail(pixels: np.ndarray, boxes: np.ndarray) -> Thumbnail | None:
    """A small grey copy of a checked image and its (N, 4) boxes. None if it is blank or tiny."""
    height, width, channels = pixels.shape
    scale = min(np.sqrt(AREA / (width * height)), 1.0)
    size = round(width * scale), round(height * scale)
    if min(size) < MIN_SIDE:
        return None
    # Averaging all of a large image would take longer than everything else together.
    grey = cv2.resize(pixels, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    grey = cv2.pyrDown(grey if channels == 1 else cv2.cvtColor(grey, cv2.COLOR_BGR2GRAY))
    sharpness = cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item()
    if sharpness < MIN_SHARPNESS:
        return None
    mean, deviation = (value.item() for value in cv2.meanStdDev(grey))
    gain = CONTRAST / deviation
    grey = cv2.addWeighted(grey, gain, grey, 0, 128 - gain * mean)
    return Thumbnail(grey, visible_parts(boxes, pixels)[1] * scale, sharpness / deviation)


def estimate_warp(before: Thumbnail, after: Thumbnail) -> np.ndarray | None:
    """The shift, roll and zoom, in coordinates from 0 to 1. None if unreliable."""
    least, most = sorted([before.sharpness, after.sharpness])
    if before.grey.shape != after.grey.shape or least < MIN_SHARPNESS_RATIO * most:
        return None
    corners = _find_corners(before)
    if len(corners) < MIN_INLIERS:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before.grey,
        after.grey,
        corners,
        corners.copy(),
        winSize=WINDOW,
        maxLevel=PYRAMID_LEVELS,
        criteria=CONVERGED,
    )
    starts, ends = corners[found == 1], moved[found == 1]
    needed = max(MIN_INLIERS, MIN_INLIER_SHARE * len(corners))
    if len(starts) < needed:
        return None
    usual_shift = np.sort(ends - starts, axis=0)[len(starts) // 2]
    tolerance = TOLERANCE + TOLERANCE_PER_SHIFT * np.hypot(*usual_shift)
    # OpenCV counts from the first pixel's centre, and boxes from its corner.
    warp, inliers = cv2.estimateAffinePartial2D(
        starts + 0.5, ends + 0.5, ransacReprojThreshold=float(tolerance), maxIters=100
    )
    if warp is None or inliers.sum() < needed or np.hypot(warp[0, 0] - 1, warp[1, 0]) > MAX_DEFORM:
        return None
    height, width = after.grey.shape
    return rescaled(warp, (1 / width, 1 / height), (1 / width, 1 / height))


def rescaled(
    warp: np.ndarray, before: tuple[float, float], after: tuple[float, float]
) -> np.ndarray:
    """The same warp for coordinates that are multiplied by these factors of x and y."""
    return np.array(after)[:, None] * warp / (*before, 1)


def _find_corners(thumbnail: Thumbnail) -> np.ndarray:
    """Points (N, 1, 2) in the background. Half the size will do: flow needs no exact corner."""
    half = cv2.pyrDown(thumbnail.grey)
    mask = np.ones_like(half)
    grown = np.maximum(thumbnail.objects + np.array([-1, -1, 1, 1]) * MARGIN, 0)
    for left, top, right, bottom in np.rint(grown / 2).astype(int).tolist():
        mask[top:bottom, left:right] = 0
    corners = cv2.goodFeaturesToTrack(half, CORNERS, CORNER_QUALITY, CORNER_SPACING / 2, mask=mask)
    return np.zeros((0, 1, 2)) if corners is None else 2 * corners
