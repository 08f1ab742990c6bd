"""The presets in metres: association by fixed rules, or by the network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rat_core.kernels import Table
from rat_core.runtime.backend import Backend
from rat_core.runtime.model_file import ModelFile
from rat_core.tracking.fusion import rules
from rat_core.tracking.fusion.graph import describe_frame
from rat_core.tracking.fusion.layout import LAYOUT
from rat_core.tracking.fusion.sensor import Sensor
from rat_core.tracking.learned.columns import Columns
from rat_core.tracking.learned.layout import Graph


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


class LearnedAssociator3D(Associator3D):
    """The same judgements from the RAM encoder and the fused associator.

    Args:
        network: The back end that runs the model.
        model: The model, whose input columns it is fed.
    """

    network: Backend

    def __init__(self, network: Backend, model: ModelFile) -> None:
        self.network, self._columns = network, Columns(model, LAYOUT)

    def describe(self, frame: Candidates) -> Graph:
        """The network's inputs."""
        return self._columns.select(Graph(*describe_frame(frame.sensor.record, *frame[1:])))

    def score(self, frame: Candidates) -> Sequence[np.ndarray]:
        if not len(frame.expectations) + len(frame.detections):
            return super().score(frame)  # not every runtime takes an array without rows
        return self.network.run(self.describe(frame))
