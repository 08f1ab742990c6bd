"""Whether two tracks look like one object, by the recording's own measure of alike and unlike."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from rat_core.tracking.offline.chains import Chains
from rat_core.tracking.offline.records import Recording
from rat_core.tracking.table import NONE
from rat_core.vision.appearance.embedder import unit_rows

LEAST_TRACKLETS = 3
LEAST_SPREAD = 0.1  # of a cosine: an object changes more over a gap than within a tracklet
STRONGEST = 4.0  # log odds


class Appearances:
    """The sum of each tracklet's embeddings, given each frame's index and its (N, size) rows."""

    def __init__(
        self, recording: Recording, chains: Chains, frames: Iterable[tuple[int, np.ndarray]]
    ) -> None:
        self._heads, numbers = chains.heads, chains.numbers()
        middles = np.zeros(len(self._heads))
        middles[numbers[chains.tails]] = (self._heads[numbers[chains.tails]] + chains.tails) / 2
        halves = np.zeros((len(self._heads), 2, 0), np.float32)
        for frame, embeddings in frames:
            if not halves.shape[2]:
                halves = np.zeros((len(halves), 2, embeddings.shape[1]), np.float32)
            rows = np.arange(*recording.starts[frame : frame + 2])
            used = numbers[rows] != NONE
            own = numbers[rows[used]]
            if embeddings.shape[1] == halves.shape[2]:
                halves[own, (rows[used] > middles[own]).astype(int)] += unit_rows(embeddings)[used]
        self._sums, self._midpoint, self._slope = halves.sum(axis=1), 0.0, 0.0
        whole = halves[np.all(halves.any(axis=2), axis=1)]
        if len(whole) >= LEAST_TRACKLETS:
            alike = _cosines(whole[:, 0], whole[:, 1])
            unlike = _cosines(whole[1:, 0], whole[:-1, 1])  # neighbours in time
            high, low = np.median(alike), np.median(unlike)
            variance = (alike.var() + unlike.var()) / 2 + LEAST_SPREAD**2
            self._midpoint, self._slope = (high + low) / 2, max(high - low, 0) / variance

    def log_odds(self, numbers: np.ndarray, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """For pairs of detections, given each detection's track; 0 without embeddings."""
        if not self._slope:
            return np.zeros(len(tails))
        count = len(self._heads)
        members = csr_array((np.ones(count, np.float32), (numbers[self._heads], np.arange(count))))
        sums = members @ self._sums
        parts = np.array_split(np.arange(len(tails)), len(tails) // 4096 + 1)
        cosines = np.concatenate(
            [_cosines(sums[numbers[tails[part]]], sums[numbers[heads[part]]]) for part in parts]
        )
        known = sums.any(axis=1)
        odds = np.clip(self._slope * (cosines - self._midpoint), -STRONGEST, STRONGEST)
        return np.asarray(odds * (known[numbers[tails]] & known[numbers[heads]]))


def _cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray((unit_rows(a.astype(float)) * unit_rows(b.astype(float))).sum(axis=1))
