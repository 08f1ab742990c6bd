"""Association by the RAM encoder and the fused associator."""

from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType

import numpy as np

from rat_core.kernels import Table
from rat_core.models.kinds import ASSOCIATOR
from rat_core.runtime.backend import Backend
from rat_core.runtime.model_file import SHIPPED, ModelFile, open_model
from rat_core.tracking.associator import Associator
from rat_core.tracking.calibration import new_calibrations
from rat_core.tracking.embeddings import EMBEDDINGS, GALLERY, embeddings_of
from rat_core.tracking.image.inputs import Cues
from rat_core.tracking.learned.columns import Columns
from rat_core.tracking.learned.decoding import THRESHOLDS, decode
from rat_core.tracking.learned.gallery import Gallery
from rat_core.tracking.learned.graph import describe_frame
from rat_core.tracking.learned.layout import Graph
from rat_core.tracking.learned.records import HISTORY, SCENE
from rat_core.tracking.rule import GUARANTEED_SCORE
from rat_core.tracking.settings import Settings
from rat_core.tracking.table import Policy, TrackTable

DEFAULT_MODEL = SHIPPED / "default.onnx"


def open_associator_model(path: Path | str | None) -> ModelFile:
    """A model from `rat train` or `rat adapt`; None is the shipped one."""
    return open_model(DEFAULT_MODEL if path is None else path, [ASSOCIATOR])


class LearnedAssociator(Associator):
    """The default preset: a network scores the pairs of tracks and detections.

    Args:
        network: The back end that runs the model.
        model: The model, whose input columns it is fed; None for the shipped one.
    """

    tables = MappingProxyType({"histories": HISTORY})
    network: Backend

    def __init__(self, network: Backend, model: ModelFile | None = None) -> None:
        self.network, self._columns = network, Columns(model or open_associator_model(None))

    def configure(self, settings: Settings) -> Policy:
        limits = settings.match_probability, settings.confirm_probability
        self._thresholds = np.array([(*limits, settings.report_probability)], THRESHOLDS)
        self._max_recall = settings.max_recall
        return Policy(settings.max_hidden, guaranteed_score=GUARANTEED_SCORE)

    def predict(self, table: TrackTable, now: float, cues: Cues) -> None:
        memory = table.memory
        if "scene" not in memory:
            memory["scene"], memory["calibrations"] = np.zeros(1, SCENE), new_calibrations()
        if EMBEDDINGS in table.aligned:
            gallery = memory.get(GALLERY) or memory.setdefault(GALLERY, Gallery())
            gallery.predict(table, now, cues, self._max_recall)

    def associate(self, table: TrackTable, detections: Table, cues: Cues) -> None:
        state = (
            *(table.stream, table.memory["scene"], table.memory["calibrations"]),
            *(table.tracks, table.geometry, table.aligned["histories"], embeddings_of(table)),
            *(detections, cues.embeddings),
        )
        rows, *inputs = describe_frame(*state, cues.warp, cues.image_size)
        graph = self._columns.select(Graph(*inputs))
        pair_logits, token_logits = self.score(graph, table, rows, detections)
        decode(*state, rows, graph.edge_index, pair_logits, token_logits, self._thresholds)

    def update(self, table: TrackTable, detections: Table, cues: Cues) -> None:
        if len(cues.embeddings):
            table.memory[GALLERY].restore(table, table.memory["scene"][0])

    def score(
        self, graph: Graph, table: TrackTable, rows: np.ndarray, detections: Table
    ) -> Sequence[np.ndarray]:
        """The logits of the pairs and of the tokens. Training overrides this to record them."""
        if len(graph.pairs):
            return self.network.run(graph)
        # Not every runtime takes an array without rows, and a row of zeros changes nothing.
        return self.network.run(
            [
                array if len(array) else np.zeros((1, *array.shape[1:]), array.dtype)
                for array in graph
            ]
        )
