"""Where boxes in metres will be, and when they would touch the vehicle."""

import math
from typing import NamedTuple

import numpy as np

from rat_core.kernels import borrowing_kernel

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
    times, shape = horizon / steps * np.arange(1, steps + 1), (len(boxes), steps)
    paths = Paths(times, np.empty((*shape, 3)), np.empty((*shape, 2, 2)))
    _follow_paths(boxes, velocities, turn_rates, covariances, *paths)
    return paths


@borrowing_kernel
def _follow_paths(
    boxes: np.ndarray,
    velocities: np.ndarray,
    turn_rates: np.ndarray,
    covariances: np.ndarray,
    times: np.ndarray,
    places: np.ndarray,
    spreads: np.ndarray,
) -> None:
    step = times[0]
    for row in range(len(boxes)):
        x, y, vx, vy = boxes[row, 0], boxes[row, 1], velocities[row, 0], velocities[row, 1]
        whole_turn = turn_rates[row] * TURN_TIME * (boxes[row, 3] > LONG_BOX * boxes[row, 4])
        for index in range(len(times)):
            t = times[index]
            midway = whole_turn * (1 - math.exp((step / 2 - t) / TURN_TIME))
            x += step * (vx * math.cos(midway) - vy * math.sin(midway))
            y += step * (vx * math.sin(midway) + vy * math.cos(midway))
            places[row, index, 0], places[row, index, 1] = x, y
            places[row, index, 2] = boxes[row, 6] + whole_turn * (1 - math.exp(-t / TURN_TIME))
            for i in range(2):
                for j in range(2):
                    spreads[row, index, i, j] = (
                        covariances[row, i, j]
                        + t * (covariances[row, i, 3 + j] + covariances[row, 3 + i, j])
                        + t * t * covariances[row, 3 + i, 3 + j]
                        + (i == j) * ACCELERATION_NOISE**2 * t * t * t / 3
                    )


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
    times = np.full(len(boxes), np.nan)
    if vehicle is not None:
        own = np.array([*vehicle.centre, *vehicle.size, vehicle.yaw, *vehicle.velocity], float)
        _find_contacts(boxes, velocities, own, float(vehicle.spread), times)
    return times


@borrowing_kernel
def _find_contacts(
    boxes: np.ndarray, velocities: np.ndarray, own: np.ndarray, spread: float, times: np.ndarray
) -> None:
    """Two rectangles touch while they overlap along each of their four axes."""
    x, y, length, width, yaw, own_vx, own_vy = own
    for row in range(len(boxes)):
        dx, dy, heading = boxes[row, 0] - x, boxes[row, 1] - y, boxes[row, 6]
        vx, vy = velocities[row, 0] - own_vx, velocities[row, 1] - own_vy
        first, last, wide = 0.0, 1e6, width + 2 * spread * math.hypot(dx, dy)
        for axis in (heading, heading + math.pi / 2, yaw, yaw + math.pi / 2):
            reach = _half_extent(boxes[row, 3], boxes[row, 4], heading - axis)
            reach += _half_extent(length, wide, yaw - axis)
            cos, sin = math.cos(axis), math.sin(axis)
            offset, speed = cos * dx + sin * dy, (cos * vx + sin * vy) or 1e-12
            ends = (-offset - reach) / speed, (-offset + reach) / speed
            first, last = max(first, min(ends[0], ends[1])), min(last, max(ends[0], ends[1]))
        times[row] = first if first <= last else math.inf


@borrowing_kernel
def _half_extent(length: float, width: float, angle: float) -> float:
    """Of a rectangle, along an axis at this angle to its length."""
    return (length * abs(math.cos(angle)) + width * abs(math.sin(angle))) / 2
