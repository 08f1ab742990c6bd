"""Recognising the scale of a sensor's scores: probabilities, logits or percent."""

import numpy as np

from rat_core.kernels import Record, borrowing_kernel, kernel

PROBABILITY, LOGIT, PERCENT = range(3)
LARGEST_LOGIT = 15.0
SCORE_MEMORY = 300  # scores
STRAY_SHARE = 0.02  # of scores may break a scale's bounds without changing the scale
MIN_STRAYS = 1.5  # and so may a single one among several

SCORE_SCALE = np.dtype(
    [
        ("kind", "i8"),
        # Fading counts of scores: under 0, from 0 to 1, up to LARGEST_LOGIT, and beyond.
        *((name, "f8") for name in ("negative", "unit", "middle", "large")),
        ("first", "f8"),
        ("varies", "?"),  # some score has differed from the first
    ],
    align=True,
)


@borrowing_kernel
def learn_scale(scale: Record, scores: np.ndarray, rows: np.ndarray) -> None:
    """Update a `SCORE_SCALE` with one frame's `scores[rows]`."""
    if len(rows) and scale.negative + scale.unit + scale.middle + scale.large == 0:
        scale.first = scores[rows[0]]
    keep = SCORE_MEMORY / (SCORE_MEMORY + len(rows))
    negative, unit = scale.negative * keep, scale.unit * keep
    middle, large = scale.middle * keep, scale.large * keep
    for row in rows:
        negative += scores[row] < -0.001
        unit += -0.001 <= scores[row] <= 1.001
        middle += 1.001 < scores[row] <= LARGEST_LOGIT
        large += scores[row] > LARGEST_LOGIT
        scale.varies |= scores[row] != scale.first
    scale.negative, scale.unit, scale.middle, scale.large = negative, unit, middle, large

    seen = negative + unit + middle + large
    strays = max(STRAY_SHARE * seen, min(MIN_STRAYS, seen / 4))
    # Percent reach under 1 only through 1 to 15. Without those, two scales are mixed, and reading
    # them as probabilities hides neither.
    has_gap = unit > strays + 4 * middle
    if negative + middle + large <= strays or (has_gap and negative + middle <= strays):
        scale.kind = PROBABILITY
    elif negative <= strays and (large > min(strays, 2 * MIN_STRAYS) or scale.kind == PERCENT):
        scale.kind = PERCENT  # once it is, a spell of low scores must not pass for high logits
    else:
        scale.kind = LOGIT


@kernel
def is_informative(scale: Record, floor: float) -> bool:
    """False if all scores are equal and under `floor`, or could be low percent or high logits."""
    if scale.kind == LOGIT and scale.negative + scale.unit + scale.large == 0:
        return False
    return scale.varies or normalised(scale, scale.first) >= floor


@kernel
def normalised(scale: Record, score: float) -> float:
    """The score on a scale from 0 to 1."""
    if scale.kind == LOGIT:
        return sigmoid(score)
    return min(max(score / 100 if scale.kind == PERCENT else score, 0.0), 1.0)


@kernel
def sigmoid(logit: float) -> float:
    return 1 / (1 + np.exp(-np.float64(logit)))
