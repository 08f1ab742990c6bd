"""TrackEval's metrics, in memory that grows with the number of boxes.

Its HOTA and IDF1 hold matrices of every true id against every track id, which take gigabytes for
a long recording. These subclasses count only the pairs that overlap, and give the same figures.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_matrix, hstack, identity
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial.distance import cdist
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

from rat_core.formats.table import BoxTable

EPSILON = np.finfo(float).eps
Fields = dict[str, Any]  # a metric's results, under TrackEval's names
Rows = NDArray[np.int64]
RowPair = tuple[Rows, Rows]  # of the ground truth and of the tracks


def box_ious(first: NDArray[np.float64], second: NDArray[np.float64]) -> Any:
    """TrackEval's IoU of boxes (N, 4) and (M, 4), as (N, M)."""
    return MotChallenge2DBox._calculate_box_ious(first, second, "x0y0x1y1")


def ground_similarities(
    first: NDArray[np.float64], second: NDArray[np.float64], distance: float
) -> Any:
    """For 3D boxes (N, 7) and (M, 7): 1 at the same place on the ground, 0 from `distance` m."""
    return np.maximum(1 - cdist(first[:, :2], second[:, :2]) / distance, 0)


class Overlaps:
    """The pairs of a true box and a track box that overlap. `overlaps[frame]` is its IoU matrix.

    Args:
        truth, tracks: The boxes.
        rows: The rows of each that are scored, in ascending order.
        length: The number of frames.
        similarity: What takes the place of IoU, if anything does.
    """

    def __init__(
        self,
        truth: BoxTable,
        tracks: BoxTable,
        rows: RowPair,
        length: int,
        similarity: Callable[..., Any] = box_ious,
    ) -> None:
        self.rows, sides = rows, list(zip((truth, tracks), rows, strict=True))
        self.frames = list(zip(*(table.slices(length, kept) for table, kept in sides), strict=True))
        # Each scored box's id, renumbered from 0, and each id's number of boxes.
        self.true_ids, self.track_ids = (
            np.unique(table.ids[kept], return_inverse=True)[1] for table, kept in sides
        )
        self.true_sizes, self.track_sizes = np.bincount(self.true_ids), np.bincount(self.track_ids)
        pairs, ious = [np.empty((2, 0), np.int32)], [np.empty(0)]
        for true, found in self.frames:
            iou = similarity(truth.boxes[rows[0][true]], tracks.boxes[rows[1][found]])
            pairs.append(np.add(iou.nonzero(), [[true.start], [found.start]], dtype=np.int32))
            ious.append(iou[iou != 0])
        self.true_boxes, self.track_boxes = np.hstack(pairs)
        self.ious = np.concatenate(ious)
        self._starts = np.cumsum([len(each) for each in ious]).tolist()

    def __getitem__(self, frame: int) -> NDArray[Any]:
        return self.matrix(frame, self.ious)

    def matrix(self, frame: int, values: NDArray[Any]) -> NDArray[Any]:
        """A value for each pair (P,) as one frame's matrix of true boxes by track boxes."""
        (true, found), pairs = self.frames[frame], slice(*self._starts[frame : frame + 2])
        matrix = np.zeros((true.stop - true.start, found.stop - found.start), values.dtype)
        places = self.true_boxes[pairs] - true.start, self.track_boxes[pairs] - found.start
        matrix[places] = values[pairs]
        return matrix

    def id_pairs(self) -> tuple[Rows, Rows, Rows]:
        """The distinct pairs' true ids (K,) and track ids (K,), and each box pair's index (P,)."""
        count = max(len(self.track_sizes), 1)
        keys = self.true_ids[self.true_boxes] * count + self.track_ids[self.track_boxes]
        distinct = np.unique(keys)
        return distinct // count, distinct % count, np.searchsorted(distinct, keys)


class _Hota(HOTA):  # type: ignore[misc]
    def score(self, overlaps: Overlaps) -> Fields:
        true, found, pair = overlaps.id_pairs()
        sizes, ious = (overlaps.true_sizes[true], overlaps.track_sizes[found]), overlaps.ious
        union = sum(np.bincount(r, ious)[r] for r in (overlaps.track_boxes, overlaps.true_boxes))
        shared = np.bincount(pair, ious / (union - ious) * (union - ious > EPSILON))
        gains = (shared / (sum(sizes) - shared))[pair] * ious
        matched = np.zeros(len(ious) + 1, bool)  # from 1, as 0 stands for boxes that do not overlap
        numbers = np.arange(1, len(matched))
        for frame in range(len(overlaps.frames)):
            chosen = linear_sum_assignment(-overlaps.matrix(frame, gains))
            matched[overlaps.matrix(frame, numbers)[chosen]] = True

        columns = []
        for threshold in self.array_labels:
            hits = matched[1:] & (ious >= threshold - EPSILON)
            counts, total = np.bincount(pair[hits], minlength=len(true)), int(hits.sum())
            divisors = (sum(sizes) - counts, *sizes)
            columns.append(
                [total, len(overlaps.true_ids) - total, len(overlaps.track_ids) - total]
                + [np.sum(counts**2 / divisor) / max(total, 1) for divisor in divisors]
                + [ious[hits].mean() if total else 1.0]
            )
        names = ("HOTA_TP", "HOTA_FN", "HOTA_FP", "AssA", "AssRe", "AssPr", "LocA")
        return dict(
            self._compute_final_fields(dict(zip(names, np.transpose(columns), strict=True)))
        )


class _Clear(CLEAR):  # type: ignore[misc]
    def score(self, overlaps: Overlaps) -> Fields:
        data = {
            "num_timesteps": len(overlaps.frames),
            "num_gt_ids": len(overlaps.true_sizes),
            "num_gt_dets": len(overlaps.true_ids),
            "num_tracker_dets": len(overlaps.track_ids),
            "gt_ids": [overlaps.true_ids[true] for true, _ in overlaps.frames],
            "tracker_ids": [overlaps.track_ids[found] for _, found in overlaps.frames],
            "similarity_scores": overlaps,
        }
        return dict(self.eval_sequence(data))


class _Identity(Identity):  # type: ignore[misc]
    def score(self, overlaps: Overlaps) -> Fields:
        true, found, pair = overlaps.id_pairs()
        counts = np.bincount(pair[overlaps.ious >= self.threshold], minlength=len(true))
        shape = len(overlaps.true_sizes), len(overlaps.track_sizes)
        total = 0
        if counts.any():
            # A spare column lets each true id go unmatched. The solver takes no weight of 0.
            overlapping = coo_matrix((counts + 1, (true, found)), shape)
            weights = hstack([overlapping, identity(shape[0])], format="csr")
            chosen = min_weight_full_bipartite_matching(weights, maximize=True)
            total = int(weights[chosen].sum()) - shape[0]
        missed, false = len(overlaps.true_ids) - total, len(overlaps.track_ids) - total
        return dict(self._compute_final_fields({"IDTP": total, "IDFN": missed, "IDFP": false}))


METRICS = (_Hota(), _Clear({"PRINT_CONFIG": False}), _Identity({"PRINT_CONFIG": False}))
