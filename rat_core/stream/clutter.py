"""Whether a sensor's frame shows a clear road.

Any detection rules that out, tracked or not. The one exception is the clutter of a detector whose
threshold is very low: a few faint boxes that do not stay in one place.
"""

import numpy as np

from rat_core.stream.detections import DetectionFrame

FAINT = 0.1  # a probability
FAINT_LOGIT = np.log(FAINT / (1 - FAINT))
MAX_FAINT_BOXES = 100  # in one frame
MEMORY_NS = 10**9  # for which a box is compared with later ones


class ClutterCheck:
    """Follows one sensor's frames."""

    def __init__(self) -> None:
        self._best_score = 0.0  # of the latest frame that had more than faint boxes
        self._previous: DetectionFrame | None = None  # the latest that had any

    def sees_something(self, frame: DetectionFrame) -> bool:
        """Take the next frame. True if it has a detection that is not clutter."""
        if not len(frame.scores):
            return False
        previous, self._previous, best = self._previous, frame, frame.scores.max()
        if best >= FAINT:
            self._best_score = best
            return True
        if len(frame.scores) > MAX_FAINT_BOXES or not self._are_faint(frame.scores).all():
            return True
        centres, sizes = _footprints(frame)
        if not (np.isfinite(frame.boxes).all() and (sizes > 0).all()):
            return True
        if previous is None or abs(frame.stamp_ns - previous.stamp_ns) > MEMORY_NS:
            return False
        return bool((abs(centres - _footprints(previous)[0][:, None]) < sizes).all(axis=2).any())

    def _are_faint(self, scores: np.ndarray) -> np.ndarray:
        """A score near 0 is faint only beside better probabilities: as a logit, it is a half."""
        limit = min(FAINT, self._best_score / 2) if self._best_score <= 1 else 0.0
        return ((scores > 0) & (scores < limit)) | (scores < FAINT_LOGIT)


def _footprints(frame: DetectionFrame) -> tuple[np.ndarray, np.ndarray]:
    """The boxes' centres, and their sizes along the same axes."""
    boxes = frame.boxes
    if frame.in_metres:
        return boxes[:, :2], boxes[:, 3:6].max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        return boxes[:, :2] / 2 + boxes[:, 2:] / 2, boxes[:, 2:] - boxes[:, :2]
