"""How often a tracker leaves out an object that it has reported and the detector still sees."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment

from rat_core.evaluation.metrics import box_ious
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

MIN_SCORE, MIN_IOU = 0.6, 0.5


def unreported_share(runs: Iterable[tuple[Sequence, BoxTable]]) -> float:
    """The percentage of true, confident detections that have no track box.

    A detection is true if it matches a ground-truth box, and counts once some earlier detection of
    that object has had a track box. Matches are one to one, from an IoU of 0.5.
    """
    counted = unreported = 0
    for sequence, tracks in runs:
        labels, found = sequence.truth, sequence.detections
        assert labels is not None and found is not None
        truth = labels[(labels.scores != 0) & (labels.ids >= 0)]
        confident = found[found.scores > MIN_SCORE]
        reported_before: set[int] = set()
        tables = (table.split(sequence.length) for table in (confident, truth, tracks))
        for detections, objects, output in zip(*tables, strict=True):
            has_track = _matches(detections.boxes, output.boxes)
            for row, true_row in _matches(detections.boxes, objects.boxes).items():
                if objects.ids[true_row] in reported_before:
                    counted, unreported = counted + 1, unreported + (row not in has_track)
                elif row in has_track:
                    reported_before.add(objects.ids[true_row])
    return 100 * unreported / max(counted, 1)


def _matches(boxes: np.ndarray, others: np.ndarray) -> dict[int, int]:
    ious = box_ious(boxes, others)
    rows, columns = linear_sum_assignment(np.where(ious >= MIN_IOU, ious, 0), maximize=True)
    return {a: b for a, b in zip(rows, columns, strict=True) if ious[a, b] >= MIN_IOU}
