"""The warp that a camera's turn causes, from its calibration and with no pixels at all."""

import numpy as np

from rat_core.geometry.camera import Camera

MAX_TURN = np.radians(30)  # between two frames; more is a jump in the odometry
MAX_BOXES = 50
GRID_WEIGHT = 0.1  # against a box's 1
_GRID = np.array([(x, y) for x in (0.2, 0.5, 0.8) for y in (0.2, 0.5, 0.8)])


def rotation_warp(
    camera: Camera, after_from_before: np.ndarray, boxes: np.ndarray
) -> np.ndarray | None:
    """The 2 x 3 warp for a 3 x 3 rotation between optical frames. None if it is too large.

    A turn moves the edges of a wide view further than its centre, which no affine warp can do.
    So the warp is fitted where it matters: at the `boxes` of the later frame.
    """
    if not np.trace(after_from_before) > 1 + 2 * np.cos(MAX_TURN):
        return None
    size = camera.size if all(camera.size) else 2 * camera.matrix[:2, 2]
    centres = boxes[:, :2] / 2 + boxes[:, 2:] / 2
    centres = centres[((centres >= 0) & (centres <= size)).all(axis=1)]
    after = np.vstack([_GRID * size, centres[:: len(centres) // MAX_BOXES + 1]])
    before = camera.pixels(camera.rays(after) @ after_from_before)
    weights = np.where(np.arange(len(after)) < len(_GRID), GRID_WEIGHT, 1.0)[:, None]
    known = np.isfinite(before).all(axis=1)
    points = np.hstack([before, np.ones((len(before), 1))])
    warp, _, rank, _ = np.linalg.lstsq((weights * points)[known], (weights * after)[known], None)
    return warp.T if rank == 3 else None
