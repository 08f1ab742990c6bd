"""Boxes with no ground beneath them: seen from a drone, on a conveyor, or thrown."""

import numpy as np

from rat_core.simulation.sampler import Chance
from rat_core.simulation.world import Kind, View

IMAGE_SIZE = (1280, 720)


def plane(chance: Chance) -> View:
    count = int(chance.spread(1, 70))
    side = chance.spread(20, 130) / max(1, count / 15) ** 0.5
    aspect = chance.spread(0.35, 2.0) * chance.spread(0.8, 1.25, count) ** chance.among(0, 1)
    sides = side * np.exp(chance.normal(0, chance.among(0, 0.1, 0.4), (count, 1)))
    sizes = sides * np.sqrt(np.c_[aspect, 1 / aspect])
    growth = chance.among(0, 0.05, 0.25) * chance.curve(3.0, count, 1)
    sizes = sizes * np.exp(growth + chance.among(0, 0, 0.08) * chance.curve(0.5, count, 2))

    speed = (
        side
        * chance.among(chance.spread(0.3, 10), chance.uniform(1, 12) / count**0.5)
        * chance.happens(chance.among(0.5, 1, 1), (count, 1))
    )
    shared = chance.among(0, 0, 0.7, 1)
    velocities = shared * chance.normal(size=2) + (1 - shared) * chance.normal(size=(count, 2))
    swerve = chance.among(0, 0.2, 0.7) * chance.curve(chance.spread(0.5, 3), count, 2)
    paths = chance.integrate(speed * (velocities + swerve) * [1, chance.among(0, 0.3, 1, 1)] / 1.3)
    frames = chance.generator.integers(len(chance.stamps), size=count)
    pan = chance.happens(0.3) * side * chance.spread(0.2, 3) * chance.curve(1.5, 2, bursts=0.6)
    paths += pan[:, None]
    centres = paths - paths[frames, np.arange(count)] + chance.uniform(0, IMAGE_SIZE, (count, 2))

    if chance.happens(0.25):  # in rows, as on a tray or in a car park
        columns = int(np.sqrt(count)) + chance.among(1, 4)
        slots = np.c_[np.arange(count) % columns, np.arange(count) // columns]
        drift = paths[:, :1] - paths[len(paths) // 2, 0]
        centres = 0.3 * drift + side + slots * sizes.mean(axis=(0, 1)) * chance.uniform(1.1, 3, 2)

    depths = np.tile(chance.uniform(1, 2, count), (len(chance.stamps), 1))
    if chance.happens(0.5):  # some appear and vanish in mid-image
        away = np.abs(chance.stamps[:, None] - chance.stamps[frames])
        depths[away > chance.spread(0.5, 15, count)] = np.inf
    warps = np.tile(np.eye(2, 3), (len(pan), 1, 1))
    warps[1:, :, 2] = np.diff(pan, axis=0)
    kinds = np.where(
        chance.happens(0.08, count), Kind.DECOY, chance.generator.integers(2, size=count)
    )
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    return View(kinds, boxes, depths, warps, IMAGE_SIZE, chance.happens(0.6), chance.among(0, 0.5))
