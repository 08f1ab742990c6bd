"""The interface that a preset in metres implements, and the rule-based preset."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rat_core.kernels import Table
from rat_core.runtime.backend import Backend
from rat_core.tracking.fusion import rules
from rat_core.tracking.fusion.sensor import Sensor


class Candidates(NamedTuple):
    """One sensor's frame beside the tracks, in the dtypes of `records`."""

    sensor: Sensor
    tracks: Table
    objects: Table
    views: Table
    detections: Table
    expectations: Table  # of the tracks that the sensor might see
    fits: Table


class Associator3D:
    """Judges which detection continues which track, and which tracks are real, by fixed rules.

    Attributes:
        network: The back end that runs a subclass's network.
    """

    network: Backend | None = None

    def score(self, frame: Candidates) -> Sequence[np.ndarray]:
        """`PAIR_OUTPUT`s of the fits, and `TOKEN_OUTPUT`s of the expectations and detections."""
        sensor, tracks, objects, _, detections, expectations, fits = frame
        pairs = np.empty((len(fits), 2), np.float32)
        tokens = np.empty((len(expectations) + len(detections), 1), np.float32)
        rules.score(sensor.record, tracks, objects, detections, expectations, fits, pairs, tokens)
        return pairs, tokens
