"""Score calibration: the scores that one sensor's detector gives to real objects of each class.

Only the detections of established tracks count, so an empty road leaves the calibration as it was
and cannot raise clutter to the top of it. Row 0 of a table holds all classes together, and a new
class starts as a copy of it.
"""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking.votes import NO_LABEL

MAX_CLASSES = 32  # with more, the one that was seen longest ago makes room
BINS, LOGIT_RANGE = 48, 6.0  # the bins are even in logit, to tell 0.98 from 0.99
MEMORY = 3000  # detections
INHERITED = 100  # detections that a new class takes over from all classes
PRIOR_SCORE, PRIOR_WEIGHT = 0.7, 3.0  # the weight is in detections
DRIFT = 0.7  # a recent mean beyond this ratio to the typical score means that scores have drifted
RECENT_TIME, DRIFT_TIME = 0.5, 0.3  # s: the recent mean's memory, and the histogram's in a drift

CALIBRATION = np.dtype(
    [
        ("label", "i8"),
        ("last_frame", "i8"),  # in which it was observed; 0 for a free row
        ("histogram", "f8", BINS),
        ("prior", "f8"),
        ("recent", "f8"),  # the mean score of the last moments
        ("frame_count", "f8"),  # of the scores observed in the current frame
        ("frame_sum", "f8"),
        # These follow from the histogram:
        ("typical", "f8"),  # the mean score
        ("count", "f8"),
        ("quantiles", "f8", BINS),
    ]
)


def new_calibrations() -> Table:
    """A table for a sensor that has seen nothing yet."""
    table = np.zeros(1 + MAX_CLASSES, CALIBRATION)
    table["label"], table["quantiles"] = NO_LABEL, 0.5
    table["prior"] = table["recent"] = table["typical"] = PRIOR_SCORE
    return table


@borrowing_kernel
def row_of(table: Table, label: int) -> int:
    """The row that judges the scores of a class."""
    for row in range(len(table)):
        if table[row].label == label:
            return row
    return 0


@kernel
def rank(calibration: Record, score: float) -> float:
    """The quantile of a normalised score among those of real objects."""
    low, share = _bin(score)
    return (1 - share) * calibration.quantiles[low] + share * calibration.quantiles[low + 1]


@borrowing_kernel
def observe(table: Table, label: int, score: float, frame: int) -> None:
    """Count the normalised score of a real object, in the frame with this number (from 1)."""
    if label != NO_LABEL:
        row = row_of(table, label) or _add_class(table, label)
        _count(table[row], score, frame)
    _count(table[0], score, frame)


@borrowing_kernel
def end_frame(table: Table, elapsed: float) -> float:
    """Take in what was observed over `elapsed` seconds. Returns the lowest typical score."""
    lowest = 1.0
    for calibration in table:
        if calibration.frame_count:
            _refresh(calibration, elapsed)
        lowest = min(lowest, calibration.typical)
    return lowest


@borrowing_kernel
def _add_class(table: Table, label: int) -> int:
    row = 1
    for other in range(2, len(table)):
        row = other if table[other].last_frame < table[row].last_frame else row
    new = table[row]
    copy_record(new, table[0])
    new.label, new.frame_count, new.frame_sum = label, 0.0, 0.0
    for slot in range(BINS):
        new.histogram[slot] *= INHERITED / max(new.count, INHERITED)
    return row


@kernel
def _count(calibration: Record, score: float, frame: int) -> None:
    low, share = _bin(score)
    calibration.histogram[low] += 1 - share
    calibration.histogram[low + 1] += share
    calibration.last_frame = frame
    calibration.frame_count += 1
    calibration.frame_sum += score


@kernel
def _refresh(own: Record, elapsed: float) -> None:
    elapsed = min(elapsed, RECENT_TIME / 2)  # one frame is never enough to show a drift
    own.recent += (own.frame_sum / own.frame_count - own.recent) * elapsed / (elapsed + RECENT_TIME)
    keep = MEMORY / (MEMORY + own.frame_count)
    if min(own.recent, own.typical) < DRIFT * max(own.recent, own.typical):
        keep = DRIFT_TIME / (DRIFT_TIME + elapsed)
        own.prior += (1 - keep) * (own.recent - own.prior)
    own.frame_count = own.frame_sum = own.count = 0.0
    weighted = own.prior * PRIOR_WEIGHT
    for slot in range(BINS):
        own.histogram[slot] *= keep
        own.quantiles[slot] = own.count + own.histogram[slot] / 2
        own.count += own.histogram[slot]
        weighted += own.histogram[slot] * _BIN_SCORES[slot]
    own.typical = weighted / (own.count + PRIOR_WEIGHT)
    for slot in range(BINS):
        own.quantiles[slot] = (own.quantiles[slot] + PRIOR_WEIGHT / 2) / (own.count + PRIOR_WEIGHT)


@kernel
def _bin(score: float) -> tuple[int, float]:
    """The bin below a score, and how far the score lies towards the next one."""
    logit = np.log((score + 1e-9) / (1 - score + 1e-9))
    position = min(max(0.5 + logit / (2 * LOGIT_RANGE), 0.0), 1.0) * (BINS - 1)
    low = min(int(position), BINS - 2)
    return low, position - low


_BIN_SCORES = 1 / (1 + np.exp(-np.linspace(-LOGIT_RANGE, LOGIT_RANGE, BINS)))
