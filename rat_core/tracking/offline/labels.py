"""What offline tracking returns."""

from dataclasses import dataclass

import numpy as np

from rat_core.tracking.tabular import Tabular

NOTE = "Offline: machine-made labels from the whole recording; no person has checked them."

LINK = np.dtype(
    [
        ("id", "i8"),
        ("before", "i8"),  # the frame of the last detection before the join
        ("after", "i8"),  # the frame of the first one after it
        ("probability", "f8"),  # that both are of one object
    ]
)


@dataclass(eq=False, repr=False)
class OfflineTracks(Tabular):
    """A whole recording's tracks, with a row for each track at each stamp, sorted by frame.

    Frames are counted from 0 as given. Of those that share a stamp, the last has the rows.
    """

    frames: np.ndarray  # (N,)
    ids: np.ndarray  # (N,) integers from `first_id`
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2; or (N, 7) in metres, in the fixed frame
    velocities: np.ndarray  # (N, 2) px/s, or (N, 3) m/s
    scores: np.ndarray  # (N,) of the detection; in a gap, the lower of those at its ends
    classes: np.ndarray  # (N,) one for each track; None where none was given
    confidences: np.ndarray  # (N,) from 0 to 1: how sure it is that the object is there
    detected: np.ndarray  # (N,) False for a box that was filled in
    detection_ids: list[np.ndarray]  # for each frame, each detection's track id, or -1
    links: np.ndarray  # a `LINK` for each join of two tracklets, the least sure first
    note: str = NOTE
