"""Tracks as chains of detections, and the tracklets that the two passes do not dispute."""

from typing import NamedTuple

import numpy as np

from rat_core.kernels import Table, kernel
from rat_core.tracking.offline.records import BACKWARD, FORWARD, Recording
from rat_core.tracking.table import NONE

SURE_GAP = 0.3  # s; a step over a longer gap is decided again, even if both passes take it
# Scraps would be linked into tracks beside the true ones. They can still be recovered into gaps.
LEAST_SUPPORT = 2.0  # the summed confidence of a tracklet's detections
ONE_PASS_SHARE = 0.2  # of that, for a detection that only one pass reported


class Chains(NamedTuple):
    """Each detection's neighbours in its track, or NONE, and whether it is in a track at all."""

    before: np.ndarray
    after: np.ndarray
    used: np.ndarray

    @property
    def heads(self) -> np.ndarray:
        """Each track's first detection, in time order."""
        return np.flatnonzero(self.used & (self.before == NONE))

    @property
    def tails(self) -> np.ndarray:
        """Each track's last detection, in time order."""
        return np.flatnonzero(self.used & (self.after == NONE))

    def join(self, tails: np.ndarray, heads: np.ndarray) -> None:
        self.after[tails], self.before[heads] = heads, tails

    def numbers(self) -> np.ndarray:
        """Each detection's track, counted in the order of `heads`; NONE if it has none."""
        return _numbers(self.before, self.used)


def tracklets(recording: Recording) -> Chains:
    """Chains of the short steps that one pass takes and the other does not contradict."""
    detections = recording.detections
    before, after = np.full((2, len(detections)), NONE, np.int32)
    forward, backward = (_successors(detections["ids"][:, each].copy()) for each in range(2))
    longest = max(SURE_GAP, 1.5 * recording.period)
    _join_undisputed(detections, recording.times, forward, backward, longest, before, after)
    chains = Chains(before, after, detections["ids"].any(axis=1))
    places = chains.numbers() + 1
    shares = np.where(detections["ids"].all(axis=1), np.float32(1), np.float32(ONE_PASS_SHARE))
    support = np.bincount(places, detections["confidence"] * shares)
    chains.used[(support < LEAST_SUPPORT)[places]] = False
    return chains


@kernel
def _successors(ids: np.ndarray) -> np.ndarray:
    """(2, N): each detection's successor in one pass, and then its predecessor."""
    neighbours = np.full((2, len(ids)), NONE, np.int32)
    latest = np.full(ids.max() + 1 if len(ids) else 0, NONE)
    for row, track in enumerate(ids):
        if track and latest[track] != NONE:
            neighbours[0, latest[track]], neighbours[1, row] = row, latest[track]
        latest[track] = row
    return neighbours


@kernel
def _join_undisputed(
    detections: Table,
    times: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    longest: float,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    for direction in (FORWARD, BACKWARD):
        own, other = (forward, backward) if direction == FORWARD else (backward, forward)
        for row in range(len(detections)):
            later = own[0, row]
            if later == NONE or after[row] != NONE or before[later] != NONE:
                continue
            gap = times[detections[later].frame] - times[detections[row].frame]
            is_agreed = other[0, row] == later
            is_unopposed = other[0, row] == NONE and other[1, later] == NONE
            # Two sensors' views at one stamp: the other pass may only have failed to fuse them.
            if gap == 0 or (gap <= longest and (is_agreed or is_unopposed)):
                after[row], before[later] = later, row


@kernel
def _numbers(before: np.ndarray, used: np.ndarray) -> np.ndarray:
    numbers, count = np.full(len(before), NONE, np.int32), 0
    for row in range(len(before)):
        if used[row]:
            numbers[row] = count if before[row] == NONE else numbers[before[row]]
            count += before[row] == NONE
    return numbers
