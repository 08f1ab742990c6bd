"""Recorded 3D boxes in another frame, and in a camera's image.

A box is centre x, y, z, length, width, height and yaw, in a frame whose z points up.
"""

from __future__ import annotations

from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rat_core.geometry.camera import Camera

Floats = NDArray[Any]

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
EDGES = np.array([pair for pair in combinations(range(8), 2) if pair[0] ^ pair[1] in (1, 2, 4)])
_NEAREST = 0.1  # m; what is closer to the image plane, or behind it, is cut off


def wrapped(angles: Any) -> Floats:
    """Angles in radians, brought into -pi to pi."""
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)


def moved_points(points: Floats, poses: Floats) -> Floats:
    """Points (N, K, 3), each row taken through its pose (N, 4, 4)."""
    return np.asarray(points @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3])


def moved_boxes(boxes: Floats, poses: Floats) -> Floats:
    """Boxes (N, 7), each taken through its pose (N, 4, 4). They stay upright."""
    yaws = boxes[:, 6, None]
    forward = poses[:, :2, 0] * np.cos(yaws) + poses[:, :2, 1] * np.sin(yaws)
    centres = moved_points(boxes[:, None, :3], poses)[:, 0]
    return np.column_stack([centres, boxes[:, 3:6], np.arctan2(forward[:, 1], forward[:, 0])])


def corners(boxes: Floats) -> Floats:
    """The corners (N, 8, 3) of boxes (N, 7). `EDGES` lists the pairs that are joined."""
    along, across, up = np.moveaxis(_CORNERS * boxes[:, None, 3:6], 2, 0)
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    turned = np.dstack([cos * along - sin * across, sin * along + cos * across, up])
    return np.asarray(turned + boxes[:, None, :3])


def projected_boxes(boxes: Floats, optical_from_boxes: Floats, camera: Camera) -> Floats:
    """The image boxes (N, 4) around 3D boxes (N, 7), clipped; NaN for those out of view.

    Args:
        boxes: In any upright frame.
        optical_from_boxes: (N, 4, 4), from that frame to the camera's optical frame.
        camera: The camera, whose image size must be known.
    """
    ends = moved_points(corners(boxes), optical_from_boxes)[:, EDGES]  # (N, 12, 2, 3)
    others = ends[:, :, ::-1]
    depths, other_depths = ends[..., 2:], others[..., 2:]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(
            other_depths > _NEAREST, (_NEAREST - depths) / (other_depths - depths), np.nan
        )
        ends = np.where(depths >= _NEAREST, ends, ends + share * (others - ends))
    pixels = camera.pixels(ends.reshape(-1, 3)).reshape(len(boxes), 2 * len(EDGES), 2)
    around = np.hstack([np.fmin.reduce(pixels, axis=1), np.fmax.reduce(pixels, axis=1)])
    return clipped_boxes(around, camera)


def clipped_boxes(boxes: Floats, camera: Camera) -> Floats:
    """Image boxes (N, 4) cut to the camera's image; NaN for those outside it."""
    clipped = np.clip(boxes, 0, np.tile(camera.size, 2) - 1)
    return np.where((clipped[:, 2:] > clipped[:, :2]).all(axis=1, keepdims=True), clipped, np.nan)
