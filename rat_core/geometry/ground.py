"""Where image boxes touch flat ground, with the uncertainty of that position."""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.camera import Camera

# One standard deviation of each error that is new in every frame.
EDGE_NOISE = 0.03  # a box's edge, as a share of the box's size
PITCH_NOISE = np.radians(0.25)  # the vehicle rocking on its springs
FOOT_NOISE = 0.1  # metres: the lowest visible point moves about on the object
CUT_OFF_NOISE = 0.3  # share of the range, when the box runs out of the image

# One standard deviation of each error that lasts from frame to frame.
SLOPE = np.radians(0.6)  # a grade of 1 %
STEP = 0.15  # metres: the object's ground is a kerb higher or lower than the vehicle's
OFF_CENTRE = 0.25  # share of the width: the foot of the box is only somewhere on the object

BORDER = 2.0  # pixels: an edge this near the image's border was cut off by it

LEFT, TOP, RIGHT, BOTTOM = range(4)  # the columns of a box


class Footprints(NamedTuple):
    """One row per box that stands on the ground, in metres."""

    rows: np.ndarray  # (N,) indices into the boxes
    positions: np.ndarray  # (N, 3)
    noise: np.ndarray  # (N, 2, 2) covariance of x and y
    bias: np.ndarray  # (N, 2, 2) columns: the lasting error along and across the line of sight
    sizes: np.ndarray  # (N, 2) width and height

    def moved(self, pose: np.ndarray) -> "Footprints":
        """The same footprints in another frame, whose z is also up."""
        rotation = pose[:2, :2]
        return self._replace(
            positions=self.positions @ pose[:3, :3].T + pose[:3, 3],
            noise=rotation @ self.noise @ rotation.T,
            bias=rotation @ self.bias,
        )


def find_footprints(
    boxes: np.ndarray, camera: Camera, ground_from_camera: np.ndarray, max_range: float
) -> Footprints:
    """Intersect the ray through each box's foot with the plane z = 0.

    A box whose foot is above the horizon or beyond `max_range` metres is left out.

    Args:
        boxes: (N, 4) x1, y1, x2, y2, in pixels.
        camera: The calibration.
        ground_from_camera: 4 x 4 pose of the optical frame, in a frame whose z = 0 is the ground.
        max_range: In metres.
    """
    rotation = ground_from_camera[:3, :3]
    origin = ground_from_camera[:3, 3] + rotation @ camera.centre
    height = origin[2]
    foot_edge = _lowest_edge(rotation)
    rays = camera.rays(_edge_midpoints(boxes).reshape(-1, 2)).reshape(-1, 4, 3) @ rotation.T
    on_ground = -rays[:, foot_edge, 2] * np.hypot(max_range, height) > height
    rows = np.flatnonzero(on_ground & np.isfinite(rays).all(axis=(1, 2)) & (height > 0))
    foot, side, head, other_side = (rays[rows, (foot_edge + turn) % 4] for turn in range(4))

    distances = height / -foot[:, 2]
    positions = origin + distances[:, None] * foot
    ranges = distances * np.hypot(foot[:, 0], foot[:, 1])
    bearings = np.arctan2(foot[:, 1], foot[:, 0])
    along = np.column_stack([np.cos(bearings), np.sin(bearings)])
    across = along[:, ::-1] * (-1, 1)

    wide = np.linalg.norm(side - other_side, axis=1)  # radians, near enough
    tall = np.linalg.norm(head - foot, axis=1)
    metres_per_radian = distances**2 / height
    range_variance = metres_per_radian**2 * ((EDGE_NOISE * tall) ** 2 + PITCH_NOISE**2)
    range_variance += _cut_off(boxes[rows], foot_edge, camera.size) * (CUT_OFF_NOISE * ranges) ** 2
    side_variance = (distances * EDGE_NOISE * wide) ** 2
    noise = _outer(along, range_variance) + _outer(across, side_variance)

    head_slope = head[:, 2] / np.maximum(np.hypot(head[:, 0], head[:, 1]), 1e-6)
    sizes = np.column_stack([distances * wide, np.maximum(height + ranges * head_slope, 0)])
    off_centre = OFF_CENTRE * sizes[:, 0]
    range_bias = np.linalg.norm(
        [metres_per_radian * SLOPE, ranges * STEP / height, off_centre], axis=0
    )
    bias = np.stack([along * range_bias[:, None], across * off_centre[:, None]], axis=2)
    return Footprints(rows, positions, noise + FOOT_NOISE**2 * np.eye(2), bias, sizes)


def _lowest_edge(ground_from_camera: np.ndarray) -> int:
    """The edge of a box that faces the ground: cameras are also mounted sideways or upside down."""
    right, down = -ground_from_camera[2, :2]
    if max(abs(right), abs(down)) < 0.1:  # looking straight down
        return BOTTOM
    return int(np.argmax([-right, -down, right, down]))


def _edge_midpoints(boxes: np.ndarray) -> np.ndarray:
    points = np.repeat((boxes[:, None, :2] + boxes[:, None, 2:]) / 2, 4, axis=1)
    for edge in (LEFT, TOP, RIGHT, BOTTOM):
        points[:, edge, edge % 2] = boxes[:, edge]
    return points


def _cut_off(boxes: np.ndarray, edge: int, image_size: tuple[int, int]) -> np.ndarray:
    border = (0, 0, *image_size)[edge]
    return np.abs(boxes[:, edge] - border) <= BORDER


def _outer(directions: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return variances[:, None, None] * directions[:, :, None] * directions[:, None, :]
