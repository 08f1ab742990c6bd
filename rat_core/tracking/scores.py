"""Recognising the scale of a sensor's scores: probabilities, logits or percent."""

import numpy as np

from rat_core.kernels import Record, borrowing_kernel, kernel

PROBABILITY, LOGIT, PERCENT = range(3)
LARGEST_LOGIT = 15.0
SCORE_MEMORY = 300  # scores
STRAY_SHARE = 0.02  # of scores may break a scale's bounds without changing the scale

SCORE_SCALE = np.dtype(
    [("kind", "i8"), *((name, "f8") for name in ("seen", "outside_unit", "negative", "large"))]
)


@borrowing_kernel
def learn_scale(scale: Record, scores: np.ndarray, rows: np.ndarray) -> None:
    """Update a `SCORE_SCALE` with one frame's `scores[rows]`."""
    keep = SCORE_MEMORY / (SCORE_MEMORY + len(rows))
    scale.seen = scale.seen * keep + len(rows)
    scale.outside_unit *= keep
    scale.negative *= keep
    scale.large *= keep
    for row in rows:
        scale.outside_unit += not -0.001 <= scores[row] <= 1.001
        scale.negative += scores[row] < 0
        scale.large += scores[row] > LARGEST_LOGIT
    strays = STRAY_SHARE * scale.seen
    if scale.outside_unit <= strays:
        scale.kind = PROBABILITY
    elif scale.negative <= strays and (scale.large > strays or scale.kind == PERCENT):
        # Once in percent, a spell of low scores must not pass for high logits.
        scale.kind = PERCENT
    else:
        scale.kind = LOGIT


@kernel
def normalised(scale: Record, score: float) -> float:
    """The score on a scale from 0 to 1."""
    if scale.kind == LOGIT:
        return sigmoid(score)
    return min(max(score / 100 if scale.kind == PERCENT else score, 0.0), 1.0)


@kernel
def sigmoid(logit: float) -> float:
    return 1 / (1 + np.exp(-np.float64(logit)))
