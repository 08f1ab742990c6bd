"""The jobs of a reproduction: training one model, and measuring one tracker with it."""

import time
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.formats.datasets import open_sequences
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.papers.ratracker import fitting
from rat_core.papers.ratracker.examples import recorded_examples
from rat_core.papers.ratracker.experiments import DATA_SETS, Model, Run
from rat_core.papers.ratracker.recipe import Recipe
from rat_core.runtime.model_file import open_model
from rat_core.runtime.networks import load_network
from rat_core.tracking.staged.associator import StagedAssociator
from rat_core.tracking.staged.ram import Ram
from rat_core.tracking.tracker import Tracker

Metrics = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """The jobs of one seed. Data sets are read from `data`, and models kept in `folder`."""

    data: Path
    folder: Path
    recipe: Recipe
    appearance: str = "colour"

    def paths(self, data_set: str) -> tuple[Path, ...]:
        return tuple(self.data / part for part in DATA_SETS[data_set])

    def sequences(self, data_set: str) -> list[Sequence]:
        return [each for path in self.paths(data_set) for each in _read(path)]

    def file_of(self, model: Model) -> Path:
        return self.folder / model.file_name(self.recipe.seed)

    def train(self, model: Model) -> None:
        appearance = self.appearance if model.takes_embeddings else None
        examples = recorded_examples(self.sequences(model.data), model.unsupervised, appearance)
        recipe = replace(
            self.recipe, rule=model.rule, width=model.width, iou_threshold=model.iou_threshold
        )
        fitting.train(examples, recipe, model.data, self.file_of(model))

    def track(self, run: Run, sequence: Sequence) -> BoxTable:
        associator = StagedAssociator(run.backbone, *self._rams(run))
        tracker = self._tracker(run, associator)
        return track_sequence(tracker, sequence, camera=associator.reads_embeddings)

    def scores(self, run: Run) -> Metrics:
        combined = score(
            (each, self.track(run, each)) for each in self.sequences(run.data)
        ).combined
        return {name: combined[name] for name in ("IDF1", "MOTA", "IDSW", "HOTA")}

    def costs(self, run: Run) -> Metrics:
        """Parameters, operations and CPU time per frame, of a run with one RAM or none."""
        ram, seconds, frames = self._rams(run)[0], 0.0, 0
        rows = _RowCounter(ram) if ram else None
        for sequence in self.sequences(run.data):
            tracker = self._tracker(run, StagedAssociator(run.backbone, ram))
            recorded, start = list(sequence.frames()), time.process_time()
            for frame in recorded:
                tracker.update(frame.boxes, frame.scores, frame.stamp)
            seconds, frames = seconds + time.process_time() - start, frames + len(recorded)
        parameters, operations = rows.totals() if rows else (0, 0)
        return {
            "Parameters (k)": parameters / 1e3,
            "MFLOP": operations / frames / 1e6,
            "Microseconds": 1e6 * seconds / frames,
        }

    def _rams(self, run: Run) -> list[Ram | None]:
        """For the first stage and the later ones; a stage that has none gets a weight of 0."""
        loaded = {model: Ram(self.file_of(model), "cpu") for model in run.models}
        return [loaded[run.models[0]], loaded[run.models[-1]]] if loaded else [None, None]

    def _tracker(self, run: Run, associator: StagedAssociator) -> Tracker:
        settings: dict[str, Any] = dict(run.settings)
        settings.update(appearance=self.appearance, camera_motion=False)
        settings["min_fused_affinity"] = 0.0  # so that the thresholds are the backbone's own
        for model, weight in ((run.first, "ram_weight"), (run.later, "ram_later_weight")):
            if model is None:
                settings[weight] = 0.0
        return Tracker(associator, **settings)


class _RowCounter:
    """Takes the place of a RAM's back end, and counts the rows that pass through it."""

    def __init__(self, ram: Ram) -> None:
        self._path, self._backend, ram.network = ram.path, ram.network, self
        self.name, self.fallback = self._backend.name, self._backend.fallback
        self._rows = np.zeros(4, int)

    def run(self, inputs: Any) -> list[np.ndarray]:
        self._rows += [len(each) for each in inputs]
        return list(self._backend.run(inputs))

    def totals(self) -> tuple[int, int]:
        """Parameters, and operations, which are linear in rows; meta tensors hold no data."""
        network = load_network(open_model(self._path)).to("meta")
        inputs = [
            torch.empty(rows, *sample.shape[1:], dtype=sample.dtype, device="meta")
            for rows, (_, sample) in zip(self._rows, network.sample_inputs().values(), strict=True)
        ]
        with FlopCounterMode(display=False) as counter:
            network(*inputs)
        return sum(each.numel() for each in network.parameters()), counter.get_total_flops()


@lru_cache(maxsize=len(DATA_SETS) + 2)
def _read(path: Path) -> list[Sequence]:
    return open_sequences(path, with_warps=False)
