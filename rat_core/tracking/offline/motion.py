"""How well the motion at the two ends of a gap fits together.

What counts as a good fit is measured on the recording's own tracklets, so one setting serves
dancers, pedestrians and cars.
"""

from typing import NamedTuple

import numpy as np

from rat_core.kernels import Table, kernel
from rat_core.tracking.offline.chains import Chains
from rat_core.tracking.offline.records import LOG_A, LOG_B, Recording, X, Y, extent
from rat_core.tracking.table import NONE

GAPS = np.array([0.03, 0.1, 0.3, 1.0, 3.0, 10.0])  # s, at which spreads are measured
SAMPLES, PRIOR_SAMPLES = 400, 20
WINDOW = 0.1, 0.7  # s: an end's motion is fitted over half the gap, within these limits
SIZE_WINDOW = 1.5  # s
SPEED_ERROR = 0.15  # of the distance travelled

# What is compared across a gap. Distances are in box extents.
COMPARISON = np.dtype(
    [
        ("gap", "f8"),  # s
        ("shift", "f8", 2),  # from the earlier end to the later
        ("travel", "f8", 2),  # the same, as the mean of their velocities predicts it
        ("turn", "f8", 2),  # the change in velocity, times the gap
        ("growth", "f8", 2),  # the change in log size
        ("lasting_growth", "f8", 2),  # the same, between means over SIZE_WINDOW
        ("support", "f8", 2),  # from 0 to 1: how well each end's velocity is known
        ("votes", "f8", 2),  # whether each pass gave both ends one id
    ],
    align=True,
)
TERMS = ("shift", "turn", "growth", "lasting_growth")


class MotionModel(NamedTuple):
    """For each of `GAPS`, how one object's two ends usually differ."""

    persistence: np.ndarray  # (gaps,) the share of the predicted travel that happens
    spreads: np.ndarray  # (gaps, terms, 2) median absolute values

    @property
    def steadiness(self) -> float:
        """From 0 to 1: how far objects keep their velocities for a second."""
        return float(np.interp(1.0, GAPS, self.persistence))

    def spread(self, gaps: np.ndarray, term: int = 0) -> np.ndarray:
        """(N, 2), for gaps in seconds."""
        logs, places = np.log(self.spreads[:, term]), np.log(np.maximum(gaps, GAPS[0]))
        return np.exp(np.column_stack([np.interp(places, np.log(GAPS), each) for each in logs.T]))

    def misfits(self, pairs: Table) -> np.ndarray:
        """(N, terms + 1): each term's negative log likelihood, and then the shift's log spread."""
        gaps, columns = pairs["gap"], []
        travel = pairs["travel"] * np.interp(gaps, GAPS, self.persistence)[:, None]
        for term, name in enumerate(TERMS):
            errors, spread = pairs[name], self.spread(gaps, term)
            if name in ("shift", "turn"):
                spread = np.hypot(spread, SPEED_ERROR * np.hypot(*travel.T)[:, None])
            if name == "shift":
                unknown = 1 - pairs["support"].max(axis=1, keepdims=True)
                errors, spread = errors - travel, spread * (1 + unknown)
                log_area = np.log(spread).sum(axis=1)
            columns.append(np.log1p(np.square(errors / spread).sum(axis=1) / 16))  # Student's t
        return np.column_stack([*columns, log_area])


def measure_motion(recording: Recording, chains: Chains) -> MotionModel:
    """Hide stretches of the tracklets, and see how their ends then compare."""
    rows = np.flatnonzero(chains.used & (chains.after != NONE))
    rows = rows[:: len(rows) // SAMPLES + 1].copy()
    persistence, spreads = np.ones(len(GAPS)), np.empty((len(GAPS), len(TERMS), 2))
    for index, gap in enumerate(GAPS):
        later = _later_by(recording.detections, recording.times, chains.after, rows, gap)
        pairs = compare(recording, chains, rows[later != NONE], later[later != NONE])
        ratio = gap / GAPS[index - 1]
        # With few samples, the spreads grow on from those of the gap before.
        usual = spreads[index - 1] * ratio ** np.c_[[1, 1, 0.5, 0.5]] if index else 0.02
        spreads[index], persistence[index] = usual, persistence[max(index - 1, 0)]
        if len(pairs):
            trust = len(pairs) / (len(pairs) + PRIOR_SAMPLES)
            shares = np.linspace(0, 1, 6)
            misses = np.abs(pairs["shift"] - shares[:, None, None] * pairs["travel"])
            best = int(misses.sum(axis=(1, 2)).argmin())
            found = np.median([misses[best], *(np.abs(pairs[name]) for name in TERMS[1:])], axis=1)
            spreads[index] = np.hypot(found, 0.02) ** trust * spreads[index] ** (1 - trust)
            persistence[index] += trust * (shares[best] - persistence[index])
    return MotionModel(persistence, np.maximum.accumulate(spreads))


def compare(recording: Recording, chains: Chains, tails: np.ndarray, heads: np.ndarray) -> Table:
    """A `COMPARISON` of the track up to each of `tails` with the track from each of `heads` on."""
    pairs = np.zeros(len(tails), COMPARISON)
    _compare(recording.detections, recording.times, *chains[:2], tails, heads, pairs)
    return pairs


@kernel
def _later_by(
    detections: Table, times: np.ndarray, after: np.ndarray, rows: np.ndarray, gap: float
) -> np.ndarray:
    """The detection about `gap` seconds on from each of `rows` in its track, or NONE."""
    found = np.empty_like(rows)
    for index, row in enumerate(rows):
        due, later = times[detections[row].frame] + 0.9 * gap, after[row]
        while later != NONE and times[detections[later].frame] < due:
            later = after[later]
        found[index] = later
    return found


@kernel
def _compare(
    detections: Table,
    times: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    pairs: Table,
) -> None:
    early, late = np.empty((5, 4)), np.empty((5, 4))
    for index, pair in enumerate(pairs):
        tail, head = detections[tails[index]], detections[heads[index]]
        pair.gap = times[head.frame] - times[tail.frame]
        window = min(max(pair.gap / 2, WINDOW[0]), WINDOW[1])
        _fit_end(detections, times, before, tails[index], window, early)
        _fit_end(detections, times, after, heads[index], window, late)
        unit = (extent(tail) + extent(head)) / 2
        a, b = early[3, 0] + 1e-9, late[3, 0] + 1e-9
        for axis in (X, Y):
            size = LOG_A if axis == X else LOG_B
            velocity = (a * early[1, axis] + b * late[1, axis]) / (a + b)
            pair.shift[axis] = (late[0, axis] - early[0, axis]) / unit
            pair.travel[axis] = velocity * pair.gap / unit
            pair.turn[axis] = (late[1, axis] - early[1, axis]) * min(a, b) * pair.gap / unit
            pair.growth[axis] = late[0, size] - early[0, size]
            pair.lasting_growth[axis] = late[2, size] - early[2, size]
            pair.votes[axis] = early[4, axis] != 0 and early[4, axis] == late[4, axis]
        pair.support[0], pair.support[1] = a, b


@kernel
def _fit_end(
    detections: Table,
    times: np.ndarray,
    onward: np.ndarray,
    end: int,
    window: float,
    fit: np.ndarray,
) -> None:
    """Fit a line to a track's end, with weights that fade over `window` seconds.

    The rows of `fit` (5, 4) become the state at the end, its rate, its mean over SIZE_WINDOW, the
    support, and the ids nearest to the end.
    """
    fit[:] = 0
    origin, start = detections[end].state, times[detections[end].frame]
    total = first = second = lasting = 0.0
    row, count = end, 0
    while row != NONE:
        detection = detections[row]
        time = times[detection.frame] - start
        if abs(time) > SIZE_WINDOW and count >= 3:
            break
        weight = detection.weight * max(np.exp(-abs(time) / window), 0.5**count)
        total, first, second = total + weight, first + weight * time, second + weight * time**2
        lasting += detection.weight
        for axis in range(4):
            offset = detection.state[axis] - origin[axis]
            fit[0, axis] += weight * offset
            fit[1, axis] += weight * offset * time
            fit[2, axis] += detection.weight * offset
        for direction in range(2):
            if fit[4, direction] == 0:
                fit[4, direction] = detection.ids[direction]
        row, count = onward[row], count + 1
    middle = first / total
    variance = max(second / total - middle**2, 0.0)
    for axis in range(4):
        mean = fit[0, axis] / total
        fit[1, axis] = (fit[1, axis] / total - mean * middle) / (variance + 1e-4)
        fit[0, axis] = origin[axis] + mean - fit[1, axis] * middle
        fit[2, axis] = origin[axis] + fit[2, axis] / lasting
    fit[3, 0] = variance / (variance + (window / 3) ** 2)
