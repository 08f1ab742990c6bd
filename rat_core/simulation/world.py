"""Bodies on a ground plane, and the pinhole camera that turns them into boxes.

World axes, in metres: x to the right and z ahead at a heading of zero.
"""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import Box, hull, store_in_row
from rat_core.kernels import kernel
from rat_core.simulation.sampler import Sampler

NEAREST_DEPTH = 0.4  # m


class Kind(IntEnum):
    PERSON = 0
    VEHICLE = 1
    DISTRACTOR = 2  # no object, but the detector may take it for one
    OCCLUDER = 3  # hides others, and is never detected


@dataclass
class Bodies:
    """N upright cuboids over T frames. Lengths are in metres."""

    kinds: np.ndarray  # (N,)
    sizes: np.ndarray  # (N, 3) length, width, height
    diameters: np.ndarray  # (N,) width that shows from every side, as a person's does
    positions: np.ndarray  # (T, N, 2) x, z
    headings: np.ndarray  # (T, N) radians
    shifts: np.ndarray  # (T, N, 4) how far each edge is moved, in box heights

    def __add__(self, other: "Bodies") -> "Bodies":
        per_frame = ("positions", "headings", "shifts")
        return Bodies(
            *(
                np.concatenate([getattr(self, name), getattr(other, name)], int(name in per_frame))
                for name in (each.name for each in fields(self))
            )
        )


class CameraPath(NamedTuple):
    """A pinhole camera's pose and focal length in each of T frames, and its image size."""

    positions: np.ndarray  # (T, 2) x, z
    heights: np.ndarray  # (T,)
    headings: np.ndarray  # (T,) radians, to the right
    pitches: np.ndarray  # (T,) radians, downwards
    focals: np.ndarray  # (T,) px
    width: int
    height: int


@dataclass(frozen=True)
class Scene:
    """The true boxes of N bodies in T frames, before occlusion, and how they are labelled."""

    kinds: np.ndarray  # (N,)
    boxes: np.ndarray  # (T, N, 4), not clipped
    depths: np.ndarray  # (T, N); infinite behind the camera
    warps: np.ndarray  # (T, 2, 3) from the frame before
    image_size: tuple[int, int]
    is_clipped: bool  # boxes end at the image's border
    visible_only: float  # 0: boxes span the whole object; 1: only the part in view


def still_bodies(rng: Sampler, kind: Kind, positions: np.ndarray, sizes: np.ndarray) -> Bodies:
    """Bodies that stand at (N, 2) `positions`, with (N, 3) `sizes` and random headings."""
    frames, count = len(rng.stamps), len(positions)
    return Bodies(
        np.full(count, kind),
        sizes,
        np.zeros(count),
        np.tile(positions, (frames, 1, 1)),
        np.tile(rng.uniform(0, np.pi, count), (frames, 1)),
        np.zeros((frames, count, 4)),
    )


def project_scene(
    camera: CameraPath, bodies: Bodies, is_clipped: bool, visible_only: float
) -> Scene:
    """The bodies' boxes in the camera's image. The last two arguments are `Scene`'s."""
    boxes, depths = _project(
        camera, bodies.sizes, bodies.diameters, bodies.positions, bodies.headings
    )
    heights = boxes[..., 3:] - boxes[..., 1:2]
    boxes += bodies.shifts * heights
    boxes[..., 2:] = np.maximum(boxes[..., 2:], boxes[..., :2] + 0.12 * heights)
    size = camera.width, camera.height
    return Scene(bodies.kinds, boxes, depths, _warps(camera), size, is_clipped, visible_only)


@kernel
def keep_apart(positions: np.ndarray, steps: np.ndarray, distance: float) -> np.ndarray:
    """(T, N, 2) paths on which people closer than `distance` (m) step aside, and drift back."""
    count = positions.shape[1]
    aside = np.zeros((count, 2))
    adjusted = np.empty_like(positions)
    for frame, step in enumerate(steps):
        adjusted[frame] = positions[frame] + aside
        aside *= np.exp(-step / 1.5)
        gain = min(5 * step, 0.6)
        for a in range(count):
            for b in range(a):
                dx = adjusted[frame, a, 0] - adjusted[frame, b, 0]
                dz = adjusted[frame, a, 1] - adjusted[frame, b, 1]
                if dx * dx + dz * dz < distance * distance:
                    gap = np.sqrt(dx * dx + dz * dz) + 1e-3
                    push = gain * (distance - gap) / gap
                    aside[a, 0], aside[a, 1] = aside[a, 0] + push * dx, aside[a, 1] + push * dz
                    aside[b, 0], aside[b, 1] = aside[b, 0] - push * dx, aside[b, 1] - push * dz
    return adjusted


@kernel
def _project(
    camera: CameraPath,
    sizes: np.ndarray,
    diameters: np.ndarray,
    positions: np.ndarray,
    headings: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    frames, count = headings.shape
    boxes, depths = np.empty((frames, count, 4)), np.empty((frames, count))
    for frame in range(frames):
        cos, sin = np.cos(camera.headings[frame]), np.sin(camera.headings[frame])
        tilt = np.cos(camera.pitches[frame]), np.sin(camera.pitches[frame])
        for body in range(count):
            dx = positions[frame, body, 0] - camera.positions[frame, 0]
            dz = positions[frame, body, 1] - camera.positions[frame, 1]
            right, ahead = cos * dx - sin * dz, sin * dx + cos * dz
            turn = headings[frame, body] - camera.headings[frame]
            along, across = np.cos(turn), np.sin(turn)
            box = Box(np.inf, np.inf, -np.inf, -np.inf)
            for length in (-sizes[body, 0] / 2, sizes[body, 0] / 2):
                for width in (-sizes[body, 1] / 2, sizes[body, 1] / 2):
                    x = right + length * across + width * along
                    z = ahead + length * along - width * across
                    for drop in (camera.heights[frame], camera.heights[frame] - sizes[body, 2]):
                        box = hull(box, _corner(camera, frame, tilt, x, drop, z, diameters[body]))
            store_in_row(boxes[frame], body, box)
            depths[frame, body] = np.hypot(right, ahead) if ahead > 2 * NEAREST_DEPTH else np.inf
    return boxes, depths


@kernel
def _corner(
    camera: CameraPath,
    frame: int,
    tilt: tuple[float, float],
    right: float,
    drop: float,
    ahead: float,
    diameter: float,
) -> Box:
    cos, sin = tilt
    scale = camera.focals[frame] / max(cos * ahead + sin * drop, NEAREST_DEPTH)
    x, y = camera.width / 2 + right * scale, camera.height / 2 + (cos * drop - sin * ahead) * scale
    return Box(x - diameter * scale / 2, y - diameter * scale / 8, x + diameter * scale / 2, y)


def _warps(camera: CameraPath) -> np.ndarray:
    """Rotation and zoom only, as an estimate from the distant background would give."""
    zooms = camera.focals / np.r_[camera.focals[0], camera.focals[:-1]]
    warps = np.zeros((len(zooms), 2, 3))
    warps[:, 0, 0] = warps[:, 1, 1] = zooms
    for row, angles, side in (
        (0, camera.headings, camera.width),
        (1, camera.pitches, camera.height),
    ):
        turn = np.diff(angles, prepend=angles[0])
        # Away from the centre a turn moves the image further; this is the mean over a row.
        stretch = 1 + (side / camera.focals) ** 2 / 12
        warps[:, row, 2] = (1 - zooms) * side / 2 - camera.focals * turn * stretch
    return warps
