"""The interface that a preset implements: matching detections to tracks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from rat_core.kernels import Table
from rat_core.runtime.backend import Backend
from rat_core.tracking.image.inputs import Cues
from rat_core.tracking.settings import Settings
from rat_core.tracking.table import Policy, TrackTable


class OwnEmbeddings(NamedTuple):
    """The embeddings that a network was trained on."""

    appearance: str  # what makes them from an image, as the setting of that name would say it
    size: int  # 0: any


ANY_EMBEDDINGS = OwnEmbeddings("colour", 0)


class Associator(ABC):
    """Decides which detection continues which track. Its state is kept in the `TrackTable`.

    Attributes:
        tables: The dtypes of the aligned tables that it needs, by name.
        network: The back end that runs its network, if it has one.
        reads_embeddings: Whether it is worth making embeddings from images.
        own_embeddings: The embeddings that it needs.
        has_compiled_step: Whether `compiled_step` can stand in for the other calls.
    """

    tables: Mapping[str, np.dtype] = MappingProxyType({})
    network: Backend | None = None
    reads_embeddings = True
    own_embeddings = ANY_EMBEDDINGS
    has_compiled_step = False

    @abstractmethod
    def configure(self, settings: Settings) -> Policy:
        """Adopt the settings, and return the policy by which tracks are kept."""

    def predict(self, table: TrackTable, now: float, cues: Cues) -> None:  # noqa: B027
        """Begin the frame at `now` seconds, while the tracks that it expires are still there."""

    @abstractmethod
    def associate(self, table: TrackTable, detections: Table, cues: Cues) -> None:
        """Fill in the decision columns of `detections`, a table of `DETECTION` rows."""

    def update(self, table: TrackTable, detections: Table, cues: Cues) -> None:  # noqa: B027
        """End the frame, once the detections that start tracks have their rows too."""

    def compiled_step(
        self,
        table: TrackTable,
        boxes: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        elapsed: float,
        warp: np.ndarray,
        buffer: Table,
    ) -> int:
        """Predict, associate and update in one kernel call, as each call costs a microsecond.

        It is used only while the table has no aligned tables. Returns how many tracks are reported.
        """
        raise NotImplementedError
