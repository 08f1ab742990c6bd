"""Boxes in metres along a track: one size, a consistent heading, and one pose if it is parked."""

import numpy as np

from rat_core.kernels import Table
from rat_core.tracking.offline.records import HEIGHT, LOG_A, LOG_B, YAW, Z
from rat_core.tracking.offline.smoothing import smooth

PARKED_RADIUS = 0.12  # box extents within which nine tenths of a parked object's path lies
PARKED_SPEED = 0.25  # m/s, which it stays under from its first position to its last
MOVING_SPEED = 1.5  # m/s, from which the direction of travel shows which end is the front
TIME_CONSTANT = 0.15  # s, for the height above the ground and the heading


def rigid_boxes(
    times: np.ndarray,
    states: np.ndarray,
    rates: np.ndarray,
    weights: np.ndarray,
    sources: Table,
    period: float,
) -> tuple[np.ndarray, np.ndarray]:
    """One track's boxes (N, 7) and velocities (N, 3).

    Args:
        times: (N,) seconds.
        states: (N, 4) smoothed, with their `rates`.
        rates: (N, 4) per second.
        weights: (N,) of the measurements.
        sources: (N,) the detection at each step, or the latest before it.
        period: The usual seconds between steps.
    """
    upright = sources["upright"].astype(float)
    length, width = np.exp([_median(states[:, axis], weights) for axis in (LOG_A, LOG_B)])
    yaws = _headings(upright[:, YAW], rates[:, :2], weights)
    measured, whole = np.column_stack([upright[:, Z], yaws]), np.array([0, len(times)])
    rest, climb, _ = smooth(times, measured, weights, whole, np.full(2, TIME_CONSTANT), period)
    poses, velocities = np.hstack([states[:, :2], rest]), np.hstack([rates[:, :2], climb[:, :1]])

    middle = np.array([_median(column, weights) for column in poses.T])
    strays = np.hypot(*(poses[:, :2] - middle[:2]).T)
    is_confined = _median(strays, weights, 0.9) < PARKED_RADIUS * np.sqrt(length * width)
    travel = np.hypot(*(poses[-1, :2] - poses[0, :2]))
    if is_confined and travel <= PARKED_SPEED * (times[-1] - times[0]) and strays.max() < width:
        poses[:], velocities[:] = middle, 0
    sizes = np.tile([length, width, _median(upright[:, HEIGHT], weights)], (len(times), 1))
    yaws = (poses[:, 3] + np.pi) % (2 * np.pi) - np.pi
    return np.column_stack([poses[:, :3], sizes, yaws]), velocities


def _headings(yaws: np.ndarray, velocities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Yaws without half-turn flips, facing the way that most of them and the travel do."""
    steady = np.unwrap(yaws, period=np.pi)
    ahead = velocities[:, 0] * np.cos(steady) + velocities[:, 1] * np.sin(steady)
    votes = np.cos(yaws - steady) + 2 * np.sign(ahead) * (np.abs(ahead) > MOVING_SPEED)
    return np.asarray(steady + np.pi * (votes @ weights < 0))


def _median(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])
