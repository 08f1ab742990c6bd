"""Class votes. Two counters are enough to find a majority among any number of labels."""

import numpy as np

from rat_core.kernels import Record, kernel

NO_LABEL = np.iinfo(np.int64).min

_COUNTER = np.dtype([("label", "i8"), ("weight", "f8")])
VOTES = np.dtype([("first", _COUNTER), ("second", _COUNTER)])


@kernel
def conflict(a: int, b: int) -> bool:
    """Whether two labels are known to differ."""
    return a != b and a != NO_LABEL and b != NO_LABEL


@kernel
def clear(votes: Record) -> None:
    """Empty a `VOTES` record."""
    votes.first.label = votes.second.label = NO_LABEL
    votes.first.weight = votes.second.weight = 0.0


@kernel
def vote(votes: Record, label: int, weight: float, fade: float) -> None:
    """Add a vote to a `VOTES` record, after multiplying the earlier ones by `fade`."""
    first, second = votes.first, votes.second
    first.weight *= fade
    second.weight *= fade
    if label == first.label:
        first.weight += weight
    elif label == second.label:
        second.weight += weight
    elif weight >= second.weight:
        second.label, second.weight = label, weight
    else:
        second.weight -= weight
    if second.weight > first.weight:
        first.label, second.label = second.label, first.label
        first.weight, second.weight = second.weight, first.weight
