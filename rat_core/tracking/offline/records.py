"""A recording's detections, with what the forward and the backward pass made of each."""

from typing import Any, NamedTuple

import numpy as np

from rat_core.kernels import Record, Table, kernel

FORWARD, BACKWARD = 0, 1
X, Y, LOG_A, LOG_B = range(4)  # a and b: an image box's width and height, or length and width
Z, HEIGHT, YAW = range(3)

DETECTION = np.dtype(
    [
        ("state", "f8", 4),  # the centre and the log sizes; NaN if it has no usable box
        ("score", "f8"),  # as given
        ("upright", "f4", 3),  # the rest of a box in metres
        ("frame", "i4"),
        ("label", "i4"),  # its class, as an index into `Recording.classes`
        ("ids", "i4", 2),  # in each pass; 0 if that did not report it
        ("confidence", "f4"),  # the passes' highest
        ("weight", "f4"),  # of `state` as a measurement: an inverse variance, in any unit
    ],
    align=True,
)


class Recording(NamedTuple):
    """Detections in time order. A frame is one call to the tracker, and a step is one stamp."""

    detections: Table
    times: np.ndarray  # (frames,) s from the first, never falling
    starts: np.ndarray  # (frames + 1,) each frame's first detection
    calls: np.ndarray  # (frames,) each frame's place in the caller's order
    classes: list[Any]  # the first is None
    in_metres: bool
    offsets: np.ndarray  # (frames, 4) from the steady frame to the fixed frame; (0, 4) in images

    @property
    def steps(self) -> np.ndarray:
        """Each frame's step, (frames,)."""
        return np.cumsum(np.diff(self.times, prepend=self.times[:1]) > 0)

    @property
    def period(self) -> float:
        """The usual time between steps, in seconds."""
        gaps = np.diff(self.times)
        return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


@kernel
def extent(detection: Record) -> float:
    """The side of a square with the box's area. Distances are measured in it."""
    return np.exp((detection.state[LOG_A] + detection.state[LOG_B]) / 2)
