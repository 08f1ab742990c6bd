"""Boxes with no ground beneath them: seen from a drone, in a car park, on a conveyor, or thrown."""

import numpy as np

from rat_core.simulation.sampler import Sampler, sigmoid
from rat_core.simulation.world import Kind, Scene

IMAGE_SIZE = (1280, 720)
MAX_BODIES = 150

Motion = tuple[np.ndarray, np.ndarray]  # (T, N, 2) centres and (N, 2) sizes, px


def plane(rng: Sampler) -> Scene:
    """Boxes that move in the image plane: freely, in rows, in lanes, or bouncing."""
    centres, sizes = rng.choice(
        _free, _free, _free, _rows, _rows, _lanes, _lanes, _lanes, _bouncing
    )(rng)
    frames, count = centres.shape[:2]
    side = np.sqrt(sizes.prod(axis=1)).mean()
    growth = rng.choice(0, 0, 0, 0.05, 0.25) * rng.curve(3.0, count, 1)
    sizes = sizes * np.exp(growth + rng.choice(0, 0, 0, 0.08) * rng.curve(0.5, count, 2))
    pan = rng.happens(0.3) * side * rng.log_uniform(0.2, 3) * rng.curve(1.5, 2, bursts=0.6)
    pan += rng.happens(0.15) * side * rng.log_uniform(0.01, 0.15) * rng.noise(2)
    centres = centres + pan[:, None]

    depths = np.tile(rng.uniform(1, 2, count), (frames, 1))
    if rng.happens(0.35):  # some appear and vanish in mid-image
        away = np.abs(rng.stamps[:, None] - rng.uniform(0, rng.stamps[-1], count))
        depths[away > rng.log_uniform(0.5, 15, count) + 2 * rng.steps.mean()] = np.inf
    warps = np.tile(np.eye(2, 3), (frames, 1, 1))
    warps[1:, :, 2] = np.diff(pan, axis=0)
    kinds = rng.happens(rng.choice(0, 0.5, 0.5), count).astype(int)
    kinds[rng.happens(rng.choice(0, 0.08), count)] = Kind.DISTRACTOR
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    return Scene(kinds, boxes, depths, warps, IMAGE_SIZE, rng.happens(0.7), rng.choice(0, 0, 0.5))


def _sizes(rng: Sampler, side: float, count: int) -> np.ndarray:
    aspect = rng.log_uniform(0.35, 2.5) * rng.log_uniform(0.7, 1.4, count) ** rng.choice(0, 0, 1)
    sides = side * np.exp(rng.normal(0, rng.choice(0, 0, 0.1, 0.4), (count, 1)))
    return sides * np.sqrt(np.c_[aspect, 1 / aspect])


def _speed(rng: Sampler, top: float) -> float:
    """In box sizes per second: up to `top` sizes a frame."""
    period = np.median(rng.steps)
    return rng.choice(min(rng.log_uniform(0.2, 8), top / period), rng.uniform(0.05, top) / period)


def _free(rng: Sampler) -> Motion:
    count = int(rng.log_uniform(1, 60))
    side = rng.log_uniform(15, 170) / max(1, count / 15) ** 0.5
    speed = side * _speed(rng, 2.5 / count**0.4) * rng.happens(rng.choice(0.5, 1, 1), (count, 1))
    # Fast objects soon leave, so more of them pass by.
    copies = int(np.clip(speed.max() * rng.stamps[-1] / IMAGE_SIZE[0], 1, MAX_BODIES // count))
    count, speed, shared = copies * count, np.tile(speed, (copies, 1)), rng.choice(0, 0, 0, 0.7, 1)
    velocities = shared * rng.normal(size=2) + (1 - shared) * rng.normal(size=(count, 2))
    swerve = rng.choice(0, 0, 0.2, 0.7) * rng.curve(rng.log_uniform(0.5, 3), count, 2)
    paths = rng.integrate(speed * (velocities + swerve) * [1, rng.choice(0, 0.3, 1, 1)] / 1.3)
    frames = rng.generator.integers(len(rng.stamps), size=count)
    passes = rng.uniform(0, IMAGE_SIZE, (count, 2))
    return paths - paths[frames, np.arange(count)] + passes, _sizes(rng, side, count)


def _rows(rng: Sampler) -> Motion:
    columns, rows = int(rng.log_uniform(3, 13)), rng.choice(1, 1, 2, 3, 5)
    sizes = _sizes(rng, rng.uniform(0.3, 1) * min(1100 / columns, 500 / rows), columns * rows)
    pitch = sizes.mean(axis=0) * (1 + rng.log_uniform(0.02, 1.5, 2))
    slots = np.stack(np.meshgrid(range(columns), range(rows)), -1).reshape(-1, 2) * pitch
    drift = rng.choice(0, 0, _speed(rng, 0.3)) * pitch * rng.normal(0, [0.7, 0.2])
    path = (rng.stamps - rng.stamps[-1] / 2)[:, None, None] * drift
    return path + slots - slots.mean(axis=0) + np.divide(IMAGE_SIZE, 2), sizes


def _lanes(rng: Sampler) -> Motion:
    """Conveyors and queues, which enter and leave at the borders. Some lanes run both ways."""
    axis, lanes, side = rng.choice(0, 0, 1), rng.choice(1, 1, 1, 2, 3), rng.log_uniform(35, 170)
    sizes, length = _sizes(rng, side, MAX_BODIES), IMAGE_SIZE[axis]
    along, across = sizes.mean(axis=0)[[axis, 1 - axis]]
    pitch = along * (1 + rng.choice(rng.log_uniform(0.05, 1), rng.log_uniform(0.5, 15)))
    is_two_way = pitch > 5 * along and rng.happens(0.7)
    gaps = pitch * (1 + rng.choice(0, 0, 0.1, 1) * rng.generator.exponential(size=MAX_BODIES))
    stops = sigmoid(rng.choice(20, 20, 0) + 6 * rng.curve(rng.log_uniform(1, 4), lanes))
    speed = along * _speed(rng, min(0.45 * pitch / along, 1.2))
    travel = rng.integrate(speed * stops * rng.uniform(0.8, 1, lanes))
    lane, start = np.arange(MAX_BODIES) % lanes, rng.choice(length, length, 0)
    positions = start + travel[:, lane] - np.cumsum(gaps.reshape(-1, lanes), axis=0).ravel()
    is_reversed = rng.happens(0.5, MAX_BODIES) if is_two_way else rng.happens(0.5, lanes)[lane]
    offsets = (lane - (lanes - 1) / 2) * across * rng.uniform(1.05, 2)
    offsets += IMAGE_SIZE[1 - axis] / 2 + rng.choice(0, 0.1) * across * rng.normal(size=MAX_BODIES)
    centres = np.empty((*positions.shape, 2))
    centres[..., axis] = np.where(is_reversed, length - positions, positions)
    centres[..., 1 - axis] = offsets
    comes = (positions[-1] > -along) | (np.arange(MAX_BODIES) == 0)
    return centres[:, comes], sizes[comes]


def _bouncing(rng: Sampler) -> Motion:
    count, side = int(rng.log_uniform(1, 14)), rng.log_uniform(10, 120)
    sizes = _sizes(rng, side, count)
    room = np.maximum(rng.choice(1, 1, rng.uniform(0.3, 1)) * np.array(IMAGE_SIZE) - sizes, side)
    velocities = (
        side * _speed(rng, min(3.5, 100 / side) / count**0.5) * rng.normal(0, 0.7, (count, 2))
    )
    phases = rng.uniform(0, 2, (count, 2)) + rng.stamps[:, None, None] * velocities / room
    shares = np.abs(phases % 2 - 1)
    if rng.happens(0.3):  # under gravity
        shares[..., 1] **= 2
    return sizes / 2 + shares * room, sizes
