"""Association by the RAM encoder and the fused associator."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rat_core.kernels import Table
from rat_core.models.kinds import ASSOCIATOR
from rat_core.runtime.backend import Backend, open_backend
from rat_core.runtime.model_file import SHIPPED, ModelFile, open_model
from rat_core.tracking.associator import Associator
from rat_core.tracking.inputs import Cues
from rat_core.tracking.learned.graph import describe_frame
from rat_core.tracking.learned.layout import LAYOUT, Graph
from rat_core.tracking.learned.verdicts import THRESHOLDS, conclude
from rat_core.tracking.settings import Settings
from rat_core.tracking.state import RULES, State

DEFAULT_MODEL = SHIPPED / "default.onnx"
PATIENCE = 0.1  # s


def open_associator_model(path: Path | str | None) -> ModelFile:
    model = open_model(DEFAULT_MODEL if path is None else path, [ASSOCIATOR])
    model.check_layout(LAYOUT)
    return model


def open_network(path: Path | str | None, backend: str) -> Backend:
    return open_backend(backend, open_associator_model(path))


class LearnedAssociator(Associator):
    network: Backend

    def __init__(self, network: Backend) -> None:
        self.network = network

    def configure(self, settings: Settings) -> Table:
        limits = settings.match_probability, settings.confirm_probability
        self._thresholds = np.array([(*limits, settings.report_probability)], THRESHOLDS)
        return np.array([(settings.max_hidden, PATIENCE, 0.0, False)], RULES)

    def decide(self, state: State, detections: Table, cues: Cues) -> None:
        tables = state.scene, state.tracks, state.looks, detections
        graph = Graph(*describe_frame(*tables, cues.warp, cues.embeddings, cues.image_size))
        pair_logits, token_logits = self.score(graph, state, detections)
        conclude(*tables, cues.embeddings, graph.ends, pair_logits, token_logits, self._thresholds)

    def score(self, graph: Graph, state: State, detections: Table) -> Sequence[np.ndarray]:
        """Training overrides this to record what the network is asked."""
        if len(graph.pairs):
            return self.network.run(graph)
        # Not every runtime takes an array without rows, and a row of zeros changes nothing.
        return self.network.run(
            [
                array if len(array) else np.zeros((1, *array.shape[1:]), array.dtype)
                for array in graph
            ]
        )
