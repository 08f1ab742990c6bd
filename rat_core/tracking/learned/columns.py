"""Feeding a stored model the input columns that it names."""

from collections.abc import Sequence

import numpy as np

from rat_core.errors import InputError
from rat_core.runtime.model_file import ModelFile
from rat_core.tracking.learned.layout import LAYOUT, Graph

_INPUTS = ("tokens", "relations", "pairs")
_OUTPUTS = ("pair_outputs", "token_outputs")


class Columns:
    """Where a model's columns lie among those that this release computes."""

    def __init__(self, model: ModelFile, computed: dict[str, list[str]] = LAYOUT) -> None:
        layout = model.about.get("layout") or {}
        if any(layout.get(part) != computed[part] for part in _OUTPUTS):
            raise InputError(f"{model.path} has other outputs than this release reads")
        self._chosen = {
            part: _indices(layout.get(part, ()), computed[part], model)
            for part in _INPUTS
            if layout.get(part) != computed[part]
        }

    def select(self, graph: Graph) -> Graph:
        """The graph with only the model's columns, in its order."""
        if not self._chosen:
            return graph
        return graph._replace(
            **{part: getattr(graph, part).take(at, axis=-1) for part, at in self._chosen.items()}
        )


def _indices(wanted: Sequence[str], known: list[str], model: ModelFile) -> np.ndarray:
    unknown = [name for name in wanted if name not in known]
    if unknown or not wanted:
        listed = ", ".join(unknown) or "it lists none"
        raise InputError(f"{model.path} reads inputs that this release does not compute: {listed}")
    return np.array([known.index(name) for name in wanted])
