"""Tracks with a row for every step from their first to their last, and the gaps bridged."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rat_core.geometry.boxes import Box, box_around, iou
from rat_core.kernels import Table, kernel
from rat_core.tracking.assignment import assign
from rat_core.tracking.offline.records import LOG_A, LOG_B, Recording, X, Y
from rat_core.tracking.table import NONE

BATCH = 100_000  # detections; whole tracks are worked on in batches, to bound the memory
FILLED_WEIGHT = 0.05  # of a point on the straight line across a gap, which stops overshoot
RECOVERY_IOU = 0.5
RECOVERED_WEIGHT = 0.3


@dataclass(eq=False)
class Paths:
    """Whole tracks, one after another. Every array but `starts` has a row for each step."""

    starts: np.ndarray  # (tracks + 1,)
    tracks: np.ndarray
    steps: np.ndarray
    times: np.ndarray  # s
    states: np.ndarray  # (N, 4) measured; in a gap, on the straight line
    weights: np.ndarray  # about 1 for a usual detection
    earlier: np.ndarray  # the track's best detection in this step, or else in the latest before
    later: np.ndarray  # the same, or else in the next step that has one

    @property
    def detected(self) -> np.ndarray:
        return np.asarray(self.earlier == self.later)


def batches(recording: Recording, numbers: np.ndarray) -> Iterator[Paths]:
    """The paths of all tracks, given each detection's track or NONE."""
    rows = np.argsort(numbers, kind="stable").astype(np.int32)[np.count_nonzero(numbers == NONE) :]
    owners, steps = numbers[rows], recording.steps
    step_times = np.unique(recording.times)
    cuts = np.unique(np.searchsorted(owners, owners[::BATCH]))
    for part in np.split(rows, cuts[1:]) if len(rows) else ():
        yield _paths(recording.detections[part], part, numbers[part], steps, step_times)


def _paths(
    found: Table, rows: np.ndarray, owners: np.ndarray, steps: np.ndarray, step_times: np.ndarray
) -> Paths:
    # Several sensors may see a track in one step.
    keys = owners.astype(np.int64) * len(step_times) + steps[found["frame"]]
    groups = np.flatnonzero(np.diff(keys, prepend=-1))
    weights = found["weight"].astype(float)
    best = rows[np.lexsort((-weights, keys))[groups]]
    totals = np.add.reduceat(weights, groups)
    states = np.add.reduceat(found["state"] * weights[:, None], groups) / totals[:, None]
    owners, own_steps = np.divmod(keys[groups], len(step_times))
    _, firsts, ranks = np.unique(owners, return_index=True, return_inverse=True)
    totals /= (np.bincount(ranks, totals) / np.bincount(ranks))[ranks]

    spans = np.r_[np.where(np.diff(owners), 1, np.diff(own_steps)), 1]
    places = np.cumsum(spans) - spans
    earlier = np.arange(len(spans)).repeat(spans)
    offsets = np.arange(len(earlier)) - places[earlier]
    later, all_steps = earlier + (offsets > 0), own_steps[earlier] + offsets
    times, start, end = (step_times[each] for each in (all_steps, *own_steps[[earlier, later]]))
    shares = np.divide(times - start, end - start, out=np.zeros(len(times)), where=offsets > 0)
    return Paths(
        np.r_[places[firsts], len(earlier)],
        owners[earlier],
        all_steps,
        times,
        states[earlier] + shares[:, None] * (states[later] - states[earlier]),
        np.where(offsets > 0, FILLED_WEIGHT, totals[earlier]),
        best[earlier],
        best[later],
    )


def recover(recording: Recording, paths: Paths, states: np.ndarray, numbers: np.ndarray) -> None:
    """Give tracks the unused detections that lie on the `states` (N, 4) in their gaps."""
    detections, gaps = recording.detections, np.flatnonzero(~paths.detected)
    edges = recording.starts[np.searchsorted(recording.steps, paths.steps[gaps] + [[0], [1]])]
    labels = detections["label"][paths.earlier[gaps]]
    found = _overlaps(
        detections, numbers, states[gaps], labels, edges[0], edges[1], recording.in_metres
    )
    rows, columns, gains = np.reshape(found, (-1, 3)).T.copy()
    free, columns = np.unique(columns.astype(np.int64), return_inverse=True)
    chosen = assign(rows.astype(np.int64), columns, gains, len(gaps), len(free))
    gaps, taken = gaps[chosen != NONE], free[columns[chosen[chosen != NONE]]]
    numbers[taken] = paths.tracks[gaps]
    for name, share in (("weight", RECOVERED_WEIGHT), ("confidence", 0.7)):
        ends = detections[name][paths.earlier[gaps]], detections[name][paths.later[gaps]]
        detections[name][taken] = share * np.minimum(*ends)


@kernel
def _overlaps(
    detections: Table,
    numbers: np.ndarray,
    states: np.ndarray,
    labels: np.ndarray,
    firsts: np.ndarray,
    ends: np.ndarray,
    in_metres: bool,
) -> np.ndarray:
    """A flat list of (state, detection, IoU)."""
    found = []
    for index in range(len(states)):
        box = _outline(states[index], in_metres)
        for row in range(firsts[index], ends[index]):
            if numbers[row] == NONE and detections[row].label == labels[index]:
                overlap = iou(box, _outline(detections[row].state, in_metres))
                if overlap > RECOVERY_IOU:
                    found.extend([float(index), float(row), overlap])
    return np.array(found)


@kernel
def _outline(state: np.ndarray, in_metres: bool) -> Box:
    """In metres, a square that is the same at any heading, with room for the box's error."""
    a, b = np.exp(state[LOG_A]), np.exp(state[LOG_B])
    if in_metres:
        a = b = 1 + np.sqrt(a * b)
    return box_around(state[X], state[Y], a, b)
