"""Upright boxes in metres, and their outlines in a camera's image."""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import Box, box_around
from rat_core.kernels import Record, borrowing_kernel, kernel

NEAREST = 0.3  # m; a corner that is nearer to the image plane, or behind it, is taken to lie here
LEFT, TOP, RIGHT, BOTTOM = range(4)


class Cuboid(NamedTuple):
    x: float
    y: float
    base: float  # the z of its underside
    length: float
    width: float
    height: float
    yaw: float


# The image box around a cuboid. Image coordinates are those of an ideal lens with focal length 1.
OUTLINE = np.dtype(
    [
        ("edges", "f8", 4),
        ("gradients", "f8", (4, 4)),  # of each edge, by x, y, base and height
        ("depth", "f8"),  # of the cuboid's centre, along the optical axis
    ]
)


@kernel
def footprint(x: float, y: float, length: float, width: float, yaw: float) -> Box:
    """The axis-aligned box around a cuboid, seen from above."""
    cos, sin = abs(np.cos(yaw)), abs(np.sin(yaw))
    return box_around(x, y, cos * length + sin * width, sin * length + cos * width)


@borrowing_kernel
def transformed(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A point after a 4 x 4 pose."""
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )


@borrowing_kernel
def seen_from(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A point in the frame that has this 4 x 4 pose."""
    x, y, z = x - pose[0, 3], y - pose[1, 3], z - pose[2, 3]
    return (
        pose[0, 0] * x + pose[1, 0] * y + pose[2, 0] * z,
        pose[0, 1] * x + pose[1, 1] * y + pose[2, 1] * z,
        pose[0, 2] * x + pose[1, 2] * y + pose[2, 2] * z,
    )


@kernel
def project(outline: Record, cuboid: Cuboid, pose: np.ndarray) -> None:
    """Fill in the `OUTLINE` of a cuboid for a camera whose optical frame has this pose."""
    cos, sin, edges = np.cos(cuboid.yaw), np.sin(cuboid.yaw), outline.edges
    edges[LEFT] = edges[TOP] = np.inf
    edges[RIGHT] = edges[BOTTOM] = -np.inf
    outline.depth = seen_from(pose, cuboid.x, cuboid.y, cuboid.base + cuboid.height / 2)[2]
    for corner in range(8):
        along, across = (
            ((corner & 1) - 0.5) * cuboid.length,
            ((corner >> 1 & 1) - 0.5) * cuboid.width,
        )
        x, y = cuboid.x + cos * along - sin * across, cuboid.y + sin * along + cos * across
        is_top = corner >> 2
        point = seen_from(pose, x, y, cuboid.base + is_top * cuboid.height)
        scale = 1 / max(point[2], NEAREST)
        for edge in range(4):
            axis = edge & 1
            value = point[axis] * scale
            if value < edges[edge] if edge < RIGHT else value > edges[edge]:
                edges[edge] = value
                for by in range(3):
                    outline.gradients[edge, by] = (pose[by, axis] - value * pose[by, 2]) * scale
                outline.gradients[edge, 3] = is_top * outline.gradients[edge, 2]


@kernel
def depth_to_centre(cuboid: Cuboid, bearing: float) -> float:
    """How far a cuboid's centre lies behind its surface, for a viewer who looks along `bearing`."""
    cos, sin = abs(np.cos(cuboid.yaw - bearing)), abs(np.sin(cuboid.yaw - bearing))
    return min(cuboid.length / (cos + 1e-9), cuboid.width / (sin + 1e-9)) / 2
