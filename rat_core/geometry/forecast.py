"""Where boxes in metres will be, and when they would touch the vehicle."""

from typing import NamedTuple

import numpy as np

PATH_STEP = 0.5  # s, at most
TURN_TIME = 2.0  # s in which a turn eases off
ACCELERATION_NOISE = 1.5  # m/s of unforeseen change in velocity after one second
LONG_BOX = 1.5  # length over width, from which an object goes where it points


class Vehicle(NamedTuple):
    """The footprint of what carries the sensors, in the tracks' frame."""

    centre: np.ndarray  # (2,) m
    size: tuple[float, float]  # length, width
    yaw: float
    velocity: np.ndarray  # (2,) m/s
    spread: float = 0.0  # m that it is taken to be wider on each side, per m of distance


class Paths(NamedTuple):
    """N objects at T times."""

    times: np.ndarray  # (T,) s from now
    places: np.ndarray  # (N, T, 3) x, y, yaw
    covariances: np.ndarray  # (N, T, 2, 2) of x and y


def predicted_paths(
    boxes: np.ndarray,
    velocities: np.ndarray,
    turn_rates: np.ndarray,
    covariances: np.ndarray,
    horizon: float,
) -> Paths:
    """Paths at a steady speed for `horizon` seconds. The arrays are those of `Tracks3D`."""
    steps = max(int(np.ceil(horizon / PATH_STEP)), 1)
    step = horizon / steps
    times = step * np.arange(1, steps + 1)
    rates = (turn_rates * (boxes[:, 3] > LONG_BOX * boxes[:, 4]))[:, None]
    midway, turned = (
        rates * TURN_TIME * -np.expm1(-t / TURN_TIME) for t in (times - step / 2, times)
    )
    moves = step * (velocities[:, :1] + 1j * velocities[:, 1:2]) * np.exp(1j * midway)
    travel = moves.cumsum(axis=1)
    places = boxes[:, None, (0, 1, 6)] + np.dstack([travel.real, travel.imag, turned])

    motion = np.eye(2, 6) + times[:, None, None] * np.eye(2, 6, 3)
    noise = ACCELERATION_NOISE**2 * times[:, None, None] ** 3 / 3 * np.eye(2)
    return Paths(times, places, motion @ covariances[:, None] @ motion.transpose(0, 2, 1) + noise)


def times_to_collision(
    boxes: np.ndarray, velocities: np.ndarray, vehicle: Vehicle | None
) -> np.ndarray:
    """The seconds (N,) until each box's footprint touches the vehicle's, if both keep going.

    It is 0 if they touch now, infinite if they never will, and NaN without a vehicle.

    Args:
        boxes: (N, 7) centre, length, width, height and yaw.
        velocities: (N, 2) or (N, 3) m/s.
        vehicle: In the same frame.
    """
    if vehicle is None:
        return np.full(len(boxes), np.nan)
    # Two rectangles touch while they overlap along each of their four axes.
    yaws = np.column_stack([boxes[:, 6], np.full(len(boxes), vehicle.yaw)])
    angles = yaws.repeat(2, axis=1) + np.array([0, np.pi / 2, 0, np.pi / 2])
    axes = np.dstack([np.cos(angles), np.sin(angles)])
    sides = np.column_stack([boxes[:, 3:5], np.tile(vehicle.size, (len(boxes), 1))])
    sides[:, 3] += 2 * vehicle.spread * np.hypot(*(boxes[:, :2] - vehicle.centre).T)
    reach = (abs(axes @ axes.transpose(0, 2, 1)) @ sides[:, :, None])[:, :, 0] / 2
    offset = (axes @ (boxes[:, :2] - vehicle.centre)[:, :, None])[:, :, 0]
    speed = (axes @ (velocities[:, :2] - vehicle.velocity)[:, :, None])[:, :, 0]
    speed[speed == 0] = 1e-12
    ends = (-offset - reach) / speed, (-offset + reach) / speed
    first, last = np.minimum(*ends).max(axis=1, initial=0), np.maximum(*ends).min(axis=1)
    return np.where((first <= last) & (first < 1e6), first, np.inf)
