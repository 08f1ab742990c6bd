"""Position and velocity on the ground for each track: a constant-velocity Kalman filter.

Ground that is not level moves a footprint the same way frame after frame, so averaging does not
remove that error. Such a bias is a state that is never estimated but stays in the covariance
(a Schmidt filter), which keeps the covariance from shrinking to less than the camera can know.
"""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.ground import Footprints

ACCELERATION_NOISE = 2.0  # m/s of unforeseen change in velocity after one second
FIRST_SPEED = 15.0  # m/s, one standard deviation
MOVE_ERROR = 2.0  # m, one standard deviation of a change of frame
BIAS_MEMORY = 5.0  # seconds
SIZE_SMOOTHING = 0.2  # the newest size's weight

POSITION, VELOCITY, MOTION = slice(0, 2), slice(2, 4), slice(0, 4)
BIAS = slice(4, 6)  # in standard deviations
STATES = 6
ROW = np.dtype(
    [
        ("id", np.int64),
        ("stamp", float),  # of the last footprint
        ("mean", float, STATES),
        ("covariance", float, (STATES, STATES)),
        ("z", float),
        ("size", float, 2),
    ]
)


class GroundTracks(NamedTuple):
    """One row per track with a position on the ground, in metres and seconds."""

    rows: np.ndarray  # (N,) indices into the ids that were asked for
    ids: np.ndarray  # (N,)
    positions: np.ndarray  # (N, 3)
    velocities: np.ndarray  # (N, 2)
    covariances: np.ndarray  # (N, 4, 4) of x, y, vx, vy
    sizes: np.ndarray  # (N, 2) width and height
    unseen: np.ndarray  # (N,) since the last footprint


class GroundFilter:
    """Filters footprints by track id. A track is forgotten `lifetime` seconds after its last."""

    def __init__(self, lifetime: float) -> None:
        self.lifetime = lifetime
        self._table = np.zeros(0, ROW)
        self._previous_stamp = 0.0

    def update(self, ids: np.ndarray, footprints: Footprints, stamp: float) -> None:
        """Take in one frame; `ids` has a row for each box that the footprints were found from."""
        ids = ids[footprints.rows]
        # A row goes only when two stamps in a row call it old, as one stamp may be wild.
        table = self._table[self._current(stamp) | self._current(self._previous_stamp)]
        self._previous_stamp = stamp
        _, known, seen = np.intersect1d(table["id"], ids, assume_unique=True, return_indices=True)
        fresh = _start(ids, footprints, stamp)
        measured = Footprints(*(column[seen] for column in footprints))
        fresh[seen] = _correct(_predict(table[known], stamp), measured, stamp)
        self._table = np.concatenate([np.delete(table, known), fresh])

    def predict(self, ids: np.ndarray, stamp: float) -> GroundTracks:
        """Those of `ids` that have a position, as they are at `stamp`. Changes nothing."""
        table = self._table[self._current(stamp)]
        _, known, rows = np.intersect1d(table["id"], ids, assume_unique=True, return_indices=True)
        table = _predict(table[known], stamp)
        return GroundTracks(
            rows=rows,
            ids=table["id"],
            positions=np.column_stack([table["mean"][:, POSITION], table["z"]]),
            velocities=table["mean"][:, VELOCITY],
            covariances=table["covariance"][:, MOTION, MOTION],
            sizes=table["size"],
            unseen=np.maximum(stamp - table["stamp"], 0),
        )

    def move(self, new_from_old: np.ndarray, keep_velocities: bool) -> None:
        """Carry the tracks into another frame.

        Args:
            new_from_old: 4 x 4. It is taken to be inexact, so that the next footprints correct
                the positions and not the velocities.
            keep_velocities: False if one frame moves in the other.
        """
        mean, covariance = self._table["mean"], self._table["covariance"]
        rotation = new_from_old[:2, :2]
        change = np.eye(STATES)
        change[POSITION, POSITION], change[VELOCITY, VELOCITY] = (
            rotation,
            keep_velocities * rotation,
        )
        points = np.column_stack([mean[:, POSITION], self._table["z"]])
        points = points @ new_from_old[:3, :3].T + new_from_old[:3, 3]
        mean[:] = mean @ change.T
        mean[:, POSITION], self._table["z"] = points[:, :2], points[:, 2]
        covariance[:] = change @ covariance @ change.T
        covariance[:, POSITION, POSITION] += MOVE_ERROR**2 * np.eye(2)
        if not keep_velocities:
            covariance[:, VELOCITY, VELOCITY] = FIRST_SPEED**2 * np.eye(2)

    def _current(self, stamp: float) -> np.ndarray:
        return np.abs(stamp - self._table["stamp"]) <= self.lifetime


def _start(ids: np.ndarray, footprints: Footprints, stamp: float) -> np.ndarray:
    table = np.zeros(len(ids), ROW)
    table["id"], table["stamp"], table["size"] = ids, stamp, footprints.sizes
    table["mean"][:, POSITION], table["z"] = footprints.positions[:, :2], footprints.positions[:, 2]
    effect = np.zeros((len(ids), STATES, 2))
    effect[:, POSITION], effect[:, BIAS] = -footprints.bias, np.eye(2)
    table["covariance"] = effect @ _transposed(effect)
    table["covariance"][:, POSITION, POSITION] += footprints.noise
    table["covariance"][:, VELOCITY, VELOCITY] = FIRST_SPEED**2 * np.eye(2)
    return table


def _predict(table: np.ndarray, stamp: float) -> np.ndarray:
    """Move a copy of some rows on to `stamp`, in place."""
    elapsed = np.maximum(stamp - table["stamp"], 0)
    dt, both_axes = elapsed[:, None, None], np.eye(2)
    motion = np.tile(np.eye(STATES), (len(table), 1, 1))
    motion[:, POSITION, VELOCITY] = dt * both_axes
    motion[:, BIAS, BIAS] = np.exp(-dt / BIAS_MEMORY) * both_axes
    noise, density = np.zeros_like(motion), ACCELERATION_NOISE**2 * both_axes
    noise[:, POSITION, POSITION] = density * dt**3 / 3
    noise[:, POSITION, VELOCITY] = noise[:, VELOCITY, POSITION] = density * dt**2 / 2
    noise[:, VELOCITY, VELOCITY] = density * dt
    noise[:, BIAS, BIAS] = both_axes - motion[:, BIAS, BIAS] ** 2
    table["mean"][:, POSITION] += elapsed[:, None] * table["mean"][:, VELOCITY]
    table["covariance"] = motion @ table["covariance"] @ _transposed(motion) + noise
    return table


def _correct(table: np.ndarray, footprints: Footprints, stamp: float) -> np.ndarray:
    """Give each of a copy of some rows its footprint, in place."""
    observe = np.tile(np.eye(2, STATES), (len(table), 1, 1))
    observe[:, :, BIAS] = footprints.bias
    cross = table["covariance"] @ _transposed(observe)
    gain = cross @ np.linalg.inv(observe @ cross + footprints.noise)
    gain[:, BIAS] = 0
    residual = footprints.positions[:, :2] - table["mean"][:, POSITION]
    table["mean"] += (gain @ residual[:, :, None])[:, :, 0]
    kept = np.eye(STATES) - gain @ observe  # Joseph's form holds for any gain
    table["covariance"] = kept @ table["covariance"] @ _transposed(kept)
    table["covariance"] += gain @ footprints.noise @ _transposed(gain)
    table["size"] += SIZE_SMOOTHING * (footprints.sizes - table["size"])
    table["stamp"], table["z"] = stamp, footprints.positions[:, 2]
    return table


def _transposed(matrices: np.ndarray) -> np.ndarray:
    return matrices.transpose(0, 2, 1)
