"""What every detector gives for an image."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rat_core.runtime.backend import Backend

MIN_SCORE = 0.1


class Detected(NamedTuple):
    """An image's detections, highest score first."""

    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2, in the image's pixels
    scores: np.ndarray  # (N,)
    classes: np.ndarray  # (N,)
    embeddings: np.ndarray | None = None  # (N, size), of unit length

    def rows(self, kept: Any) -> "Detected":
        """Only the detections that a mask or an array of indices picks."""
        embeddings = None if self.embeddings is None else self.embeddings[kept]
        return Detected(self.boxes[kept], self.scores[kept], self.classes[kept], embeddings)


class Detector(Protocol):
    """A network that finds objects in BGR or mono images of any size."""

    @property
    def backend(self) -> Backend:
        """Where the network runs."""

    @property
    def classes(self) -> Sequence[str]:
        """The names of its classes; empty if the file does not say how many there are."""

    def detect(self, image: np.ndarray, min_score: float | None = None) -> Detected:
        """The detections that score more than `min_score`, or than the detector's usual cut."""
