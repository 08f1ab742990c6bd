"""Which boxes the CLEAR scores count as misses, false alarms and switches.

TrackEval gives only the totals, so its matching is repeated here.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from rat_core.evaluation.metrics import EPSILON, Overlaps
from rat_core.evaluation.rules import overlaps_by_class, scored_classes
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

UNMATCHED = -1
_MIN_IOU = 0.5 - EPSILON
_CONTINUITY = 1000  # keeping the previous frame's pair outweighs any overlap


@dataclass(frozen=True, eq=False)
class Matching:
    """How each row of the ground truth and of the tracks was matched."""

    truth: BoxTable
    tracks: BoxTable
    scored: NDArray[np.bool_]  # per truth row
    partner: NDArray[np.int64]  # per truth row: its row in the tracks, or UNMATCHED
    switched: NDArray[np.bool_]  # per truth row: its track is not the one that it last had
    false: NDArray[np.bool_]  # per track row

    @property
    def missed(self) -> NDArray[np.bool_]:
        """Per truth row: it is scored and has no track."""
        return np.asarray(self.scored & (self.partner == UNMATCHED))


def match(sequence: Sequence, tracks: BoxTable, classes: list[str]) -> Matching:
    """Match the tracks of the given classes to the ground truth."""
    is_only = len(scored_classes(sequence.benchmark)) == 1  # and then it may go by another name
    by_class = overlaps_by_class(sequence, tracks)
    scored = (each for name, each in by_class if is_only or name in classes)
    return match_overlaps(sequence, tracks, scored)


def match_overlaps(sequence: Sequence, tracks: BoxTable, classes: Iterable[Overlaps]) -> Matching:
    """Match tracks to the ground truth, given the overlaps of each class."""
    truth = BoxTable.build() if sequence.truth is None else sequence.truth
    matching = Matching(
        truth,
        tracks,
        scored=np.zeros(len(truth), bool),
        partner=np.full(len(truth), UNMATCHED),
        switched=np.zeros(len(truth), bool),
        false=np.zeros(len(tracks), bool),
    )
    for overlaps in classes:
        _match_class(overlaps, matching)
    matching.false[matching.partner[matching.partner != UNMATCHED]] = False
    return matching


def _match_class(overlaps: Overlaps, matching: Matching) -> None:
    true_rows, track_rows = overlaps.rows
    matching.scored[true_rows] = matching.false[track_rows] = True
    last_track = np.full(len(overlaps.true_sizes), UNMATCHED)
    current_track = last_track.copy()
    for frame, (in_truth, in_tracks) in enumerate(overlaps.frames):
        iou = overlaps[frame]
        if not iou.size:
            continue
        true_ids, track_ids = overlaps.true_ids[in_truth], overlaps.track_ids[in_tracks]
        continued = current_track[true_ids, None] == track_ids
        gain = np.where(iou >= _MIN_IOU, _CONTINUITY * continued + iou, 0)
        pairs = np.array(linear_sum_assignment(-gain))
        true, found = pairs[:, gain[pairs[0], pairs[1]] > 0]
        rows, before = true_rows[in_truth][true], last_track[true_ids[true]]
        matching.switched[rows] = (before != UNMATCHED) & (before != track_ids[found])
        matching.partner[rows] = track_rows[in_tracks][found]
        current_track[:] = UNMATCHED
        current_track[true_ids[true]] = last_track[true_ids[true]] = track_ids[found]
