"""Scores relative to those that this detector gives to real objects.

Only reported detections count, so an empty road leaves the calibration as it was and cannot
raise clutter to the top of it.
"""

import numpy as np

from rat_core.kernels import Record, borrowing_kernel, kernel
from rat_core.tracking.learned.records import SCORE_BINS

MEMORY = 3000  # detections
LOGIT_RANGE = 6.0  # the bins are even in logit, to tell 0.98 from 0.99
PRIOR_SCORE = 0.7
PRIOR_WEIGHT = 3.0  # detections


@kernel
def observe(scene: Record, score: float) -> None:
    position = _position(score)
    low = min(int(position), SCORE_BINS - 2)
    scene.scores[low] += low + 1 - position
    scene.scores[low + 1] += position - low


@kernel
def fade(scene: Record, observed: int) -> None:
    keep = MEMORY / (MEMORY + observed)
    for slot in range(SCORE_BINS):
        scene.scores[slot] *= keep


@kernel
def typical_score(scene: Record) -> float:
    total, weighted = PRIOR_WEIGHT, PRIOR_SCORE * PRIOR_WEIGHT
    for slot in range(SCORE_BINS):
        total += scene.scores[slot]
        weighted += scene.scores[slot] * _BIN_SCORES[slot]
    return weighted / total


@kernel
def quantiles_of(scene: Record) -> tuple[np.ndarray, float]:
    """Each bin's quantile, and how many detections stand behind them."""
    quantiles, total = np.empty(SCORE_BINS), 0.0
    for slot in range(SCORE_BINS):
        quantiles[slot] = total + scene.scores[slot] / 2
        total += scene.scores[slot]
    for slot in range(SCORE_BINS):
        quantiles[slot] = (quantiles[slot] + PRIOR_WEIGHT / 2) / (total + PRIOR_WEIGHT)
    return quantiles, total


@borrowing_kernel
def rank(quantiles: np.ndarray, score: float) -> float:
    position = _position(score)
    low = min(int(position), SCORE_BINS - 2)
    return quantiles[low] + (position - low) * (quantiles[low + 1] - quantiles[low])


@kernel
def _position(score: float) -> float:
    logit = np.log((score + 1e-9) / (1 - score + 1e-9))
    return min(max(0.5 + logit / (2 * LOGIT_RANGE), 0.0), 1.0) * (SCORE_BINS - 1)


_BIN_SCORES = 1 / (1 + np.exp(-np.linspace(-LOGIT_RANGE, LOGIT_RANGE, SCORE_BINS)))
