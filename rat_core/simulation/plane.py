"""Boxes with no ground beneath them: seen from a drone, on a conveyor, or thrown."""

import numpy as np

from rat_core.simulation.sampler import Sampler
from rat_core.simulation.world import Kind, Scene

IMAGE_SIZE = (1280, 720)


def plane(rng: Sampler) -> Scene:
    """Boxes that move freely in the image plane."""
    count = int(rng.log_uniform(1, 70))
    side = rng.log_uniform(20, 130) / max(1, count / 15) ** 0.5
    aspect = rng.log_uniform(0.35, 2.0) * rng.log_uniform(0.8, 1.25, count) ** rng.choice(0, 1)
    sides = side * np.exp(rng.normal(0, rng.choice(0, 0.1, 0.4), (count, 1)))
    sizes = sides * np.sqrt(np.c_[aspect, 1 / aspect])
    growth = rng.choice(0, 0.05, 0.25) * rng.curve(3.0, count, 1)
    sizes = sizes * np.exp(growth + rng.choice(0, 0, 0.08) * rng.curve(0.5, count, 2))

    speed = (
        side
        * rng.choice(rng.log_uniform(0.3, 10), rng.uniform(1, 12) / count**0.5)
        * rng.happens(rng.choice(0.5, 1, 1), (count, 1))
    )
    shared = rng.choice(0, 0, 0.7, 1)
    velocities = shared * rng.normal(size=2) + (1 - shared) * rng.normal(size=(count, 2))
    swerve = rng.choice(0, 0.2, 0.7) * rng.curve(rng.log_uniform(0.5, 3), count, 2)
    paths = rng.integrate(speed * (velocities + swerve) * [1, rng.choice(0, 0.3, 1, 1)] / 1.3)
    frames = rng.generator.integers(len(rng.stamps), size=count)
    pan = rng.happens(0.3) * side * rng.log_uniform(0.2, 3) * rng.curve(1.5, 2, bursts=0.6)
    paths += pan[:, None]
    centres = paths - paths[frames, np.arange(count)] + rng.uniform(0, IMAGE_SIZE, (count, 2))

    if rng.happens(0.25):  # in rows, as on a tray or in a car park
        columns = int(np.sqrt(count)) + rng.choice(1, 4)
        slots = np.c_[np.arange(count) % columns, np.arange(count) // columns]
        drift = paths[:, :1] - paths[len(paths) // 2, 0]
        centres = 0.3 * drift + side + slots * sizes.mean(axis=(0, 1)) * rng.uniform(1.1, 3, 2)

    depths = np.tile(rng.uniform(1, 2, count), (len(rng.stamps), 1))
    if rng.happens(0.5):  # some appear and vanish in mid-image
        away = np.abs(rng.stamps[:, None] - rng.stamps[frames])
        depths[away > rng.log_uniform(0.5, 15, count)] = np.inf
    warps = np.tile(np.eye(2, 3), (len(pan), 1, 1))
    warps[1:, :, 2] = np.diff(pan, axis=0)
    kinds = np.where(
        rng.happens(0.08, count), Kind.DISTRACTOR, rng.generator.integers(2, size=count)
    )
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    return Scene(kinds, boxes, depths, warps, IMAGE_SIZE, rng.happens(0.6), rng.choice(0, 0.5))
