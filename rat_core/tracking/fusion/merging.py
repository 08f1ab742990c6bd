"""Joining two tracks of one object, as when two sensors have each started their own."""

import numpy as np

from rat_core.geometry.imm import X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking.fusion.rules import match_logit
from rat_core.tracking.table import NONE

MERGE_LOGIT = 2.0
MAX_TOGETHER = 0.15  # the share of its hits that the rarer track may have had beside the other
RECLAIM_TIME = 0.5  # s in which a hidden track can take over a new one


@kernel
def merge_duplicates(
    sensor: Record,
    tracks: Table,
    objects: Table,
    views: Table,
    detections: Table,
    expectations: Table,
    fits: Table,
    taken: np.ndarray,
) -> None:
    """Merge each track that is left without a detection into the one that took its best.

    `taken` holds each expectation's pair, or NONE.
    """
    for fit in fits:
        row, detection = expectations[fit.track].row, detections[fit.detection]
        other = detection.track
        if taken[fit.track] != NONE or other == NONE or tracks[row].unseen == np.inf:
            continue
        if min(tracks[row].unseen - tracks[row].interval, tracks[other].age) > RECLAIM_TIME:
            continue
        fits_well = match_logit(sensor, tracks[row], fit) > MERGE_LOGIT
        if fits_well and not _were_seen_together(views, row, other):
            _absorb(tracks, objects, views, other, row)


@borrowing_kernel
def _were_seen_together(views: Table, row: int, other: int) -> bool:
    for sensor in range(views.shape[1]):
        a, b = views[row, sensor].history, views[other, sensor].history
        if _bits(a & b) > MAX_TOGETHER * min(_bits(a), _bits(b)):
            return True
    return False


@kernel
def _bits(history: np.uint64) -> int:
    count = 0
    while history:
        history, count = history & (history - np.uint64(1)), count + 1
    return count


@borrowing_kernel
def _absorb(tracks: Table, objects: Table, views: Table, row: int, other: int) -> None:
    """The better known id lives on, with the surer position."""
    track, gone = tracks[row], tracks[other]
    if gone.id != 0 and (track.id == 0 or gone.hits > track.hits):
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
