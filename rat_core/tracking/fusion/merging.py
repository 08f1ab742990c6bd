"""Joining two tracks of one object, as when two sensors have each started their own."""

import numpy as np

from rat_core.geometry.imm import X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking.table import NONE

MERGE_LOGIT = 2.0
MAX_TOGETHER = 0.05  # s for which one sensor may have seen both


@kernel
def merge_duplicates(
    tracks: Table,
    objects: Table,
    views: Table,
    detections: Table,
    expectations: Table,
    fits: Table,
    pair_logits: np.ndarray,
    taken: np.ndarray,
) -> None:
    """Merge each track that is left without a detection into the one that took its best.

    `taken` holds each expectation's pair, or NONE.
    """
    for index, fit in enumerate(fits):
        row, detection = expectations[fit.track].row, detections[fit.detection]
        other = detection.track
        if taken[fit.track] != NONE or other == NONE or pair_logits[index, 0] < MERGE_LOGIT:
            continue
        if tracks[row].unseen < np.inf and not _were_seen_together(views, row, other):
            _absorb(tracks, objects, views, other, row)


@borrowing_kernel
def _were_seen_together(views: Table, row: int, other: int) -> bool:
    for sensor in range(views.shape[1]):
        a, b = views[row, sensor].track, views[other, sensor].track
        shared = min(a.age, b.age) - max(a.unseen, b.unseen)
        if a.hits and b.hits and (shared > MAX_TOGETHER or (shared >= 0 and a.id and b.id)):
            return True
    return False


@borrowing_kernel
def _absorb(tracks: Table, objects: Table, views: Table, row: int, other: int) -> None:
    """The older id lives on, with the surer position."""
    track, gone = tracks[row], tracks[other]
    if gone.id != 0 and (track.id == 0 or gone.id < track.id):
        track.id = gone.id
    track.age, track.hits = max(track.age, gone.age), track.hits + gone.hits
    evidence = max(objects[row].evidence, objects[other].evidence)
    if _spread(objects[other]) < _spread(objects[row]):
        copy_record(objects[row], objects[other])
    objects[row].evidence = evidence
    for sensor in range(views.shape[1]):
        view, its = views[row, sensor], views[other, sensor]
        if its.track.hits and (not view.track.hits or its.track.unseen < view.track.unseen):
            copy_record(view, its)
    gone.id, gone.unseen = 0, np.inf  # it expires with the next frame


@kernel
def _spread(own: Record) -> float:
    covariance = own.filter.estimate.covariance
    return covariance[X, X] + covariance[Y, Y] + own.range_bias[0] ** 2 + own.range_bias[1] ** 2
