"""What the tracker returns."""

from dataclasses import dataclass

import numpy as np

from rat_core.tracking.tabular import Tabular


@dataclass(slots=True, eq=False, repr=False)
class Tracks(Tabular):
    """A frame's result, with one row per track. The arrays belong to the caller."""

    ids: np.ndarray  # (N,) integers from 1
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2
    velocities: np.ndarray  # (N, 2) of the centre, px/s
    scores: np.ndarray  # (N,) of the latest detection, as given
    classes: np.ndarray  # (N,) by vote over the track's life; None where none was given
    ages: np.ndarray  # (N,) s since first seen
    unseen: np.ndarray  # (N,) s since last seen
    detection_indices: np.ndarray  # (N,) rows of the caller's arrays; -1 for a prediction
    confidences: np.ndarray  # (N,) from 0 to 1: how sure it is that the object is there
    accepted: bool = True  # False if the frame was dropped for its stamp

    @classmethod
    def empty(cls, accepted: bool = True) -> "Tracks":
        return cls(
            ids=np.zeros(0, np.int64),
            boxes=np.zeros((0, 4)),
            velocities=np.zeros((0, 2)),
            scores=np.zeros(0),
            classes=np.zeros(0, object),
            ages=np.zeros(0),
            unseen=np.zeros(0),
            detection_indices=np.zeros(0, np.int64),
            confidences=np.zeros(0),
            accepted=accepted,
        )
