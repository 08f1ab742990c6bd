"""What the associator in metres learns from: the tracker's own runs over simulated rigs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from rat_core.models.associator import Architecture, Associator3DNetwork, AssociatorNetwork
from rat_core.runtime.backend import CpuBackend
from rat_core.runtime.model_file import ModelFile, open_model
from rat_core.simulation.rigs import FALSE_ALARM, SensorFrame, simulate_rig
from rat_core.tracking.fusion.associator import Associator3D, Candidates, LearnedAssociator3D
from rat_core.tracking.fusion.gating import CANDIDATES
from rat_core.tracking.fusion.layout import LAYOUT, NEIGHBOURS
from rat_core.tracking.table import NONE
from rat_core.tracking.tracker3d import Tracker3D
from rat_core.training.examples import TOKEN_TARGET, Example, compact
from rat_core.training.objective import LossWeights
from rat_core.training.recipe import Recipe, Task

PAIR_TARGET = np.dtype([(name, "f4") for name in ("match", "real", "weight")])
KEPT = 0.5  # of the frames; neighbouring ones teach much the same
FALSE_ALARM_WEIGHT = 0.4  # of a pair whose track is one: following it matters little

RECIPE = Recipe(
    rounds=3,
    clips=300,
    steps=1000,
    architecture=Architecture(24, 32, 16, 1, neighbours=NEIGHBOURS, candidates=CANDIDATES),
    loss_weights=LossWeights(real=1.0, box=0.0, temporal=0.0, spatial=0.0),
)


def simulated_examples(
    model: Path, seeds: tuple[int, ...], clips: int, guided: bool = False
) -> list[Example]:
    """With `guided` the rules steer the tracker, as an untrained network cannot."""
    recorder = _Recorder(open_model(model), np.random.default_rng(seeds), guided)
    for number in range(clips):
        recorder.run(simulate_rig([*seeds, number])[1])
    return recorder.examples


def losses(model: AssociatorNetwork, batch: Example, weights: LossWeights) -> dict[str, Tensor]:
    """The weighted terms, each a mean over the batch's tokens."""
    device = next(model.parameters()).device
    arrays = (torch.as_tensor(array, device=device) for array in batch.graph)
    pairs, tokens = model(*(each.float() if each.is_floating_point() else each for each in arrays))
    match, real, weight = _columns(batch.pair_targets, device)
    token_real, token_weight = _columns(batch.token_targets, device)

    def loss(logits: Tensor, targets: Tensor, weight: Tensor) -> Tensor:
        total = binary_cross_entropy_with_logits(logits, targets, weight, reduction="sum")
        return total / len(tokens)

    taken = torch.maximum(match, pairs[:, 0].detach().sigmoid())  # else its realness is not read
    realness = loss(pairs[:, 1], real, taken) + loss(tokens[:, 0], token_real, token_weight)
    return {"match": loss(pairs[:, 0], match, weight), "real": weights.real * realness}


TASK = Task(Associator3DNetwork, LAYOUT, simulated_examples, losses)


def _columns(targets: np.ndarray, device: torch.device) -> tuple[Tensor, ...]:
    rows = targets.view(np.float32).reshape(len(targets), targets.itemsize // 4)
    return torch.as_tensor(rows, device=device).unbind(dim=1)


class _Recorder(LearnedAssociator3D):
    """Tracks a recording, and keeps some of its frames with their right answers.

    A track's identity is that of the last detection that it took.
    """

    def __init__(self, model: ModelFile, generator: np.random.Generator, guided: bool) -> None:
        super().__init__(CpuBackend(model), model)
        self._generator, self._guided = generator, guided
        self._frame: SensorFrame | None = None
        self.examples: list[Example] = []

    def run(self, frames: Sequence[SensorFrame]) -> None:
        self._frame = None
        tracker = Tracker3D(self)
        self._identities = np.full(sum(len(frame.scores) for frame in frames) + 1, NONE)
        for frame in frames:
            self._frame = frame
            sensor, camera, stamp, pose, boxes, scores, classes, identities = frame
            if camera is None:
                tracker.update(boxes, scores, stamp, pose, sensor, classes)
            else:
                tracker.update_camera(boxes, scores, stamp, camera, pose, sensor, classes)
            taken = self._seen.detections["track"] != NONE
            serials = self._seen.tracks["serial"][self._seen.detections["track"][taken]]
            self._identities[serials] = identities[self._seen.detections["row"][taken]]

    def score(self, frame: Candidates) -> Sequence[np.ndarray]:
        self._seen = frame
        if self._frame and len(frame.fits) and self._generator.random() < KEPT:
            targets = self._answer(frame, self._frame.identities[frame.detections["row"]])
            self.examples.append(compact(Example(self.describe(frame), *targets)))
        return Associator3D.score(self, frame) if self._guided else super().score(frame)

    def _answer(self, frame: Candidates, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets of the pairs and of the tokens, given the detections' identities."""
        rows, first, second = (
            frame.expectations["row"],
            frame.fits["track"],
            frame.fits["detection"],
        )
        own, ids = self._identities[frame.tracks["serial"][rows]], frame.tracks["id"][rows]
        # Of several tracks of one object, the best claim has an id and was seen last.
        claims = np.lexsort((frame.tracks["unseen"][rows[first]], ids[first] == 0))
        claims = claims[(own[first] == seen[second])[claims]]
        claims = claims[np.unique(second[claims], return_index=True)[1]]
        is_held = np.zeros(len(seen), bool)
        is_held[second[claims]] = ids[first[claims]] != 0

        pairs = np.zeros(len(first), PAIR_TARGET)
        pairs["match"][claims] = 1
        pairs["real"] = (seen < FALSE_ALARM)[second] & ((ids[first] != 0) | ~is_held[second])
        pairs["weight"] = np.where(own[first] < FALSE_ALARM, 1, FALSE_ALARM_WEIGHT)
        # A token's answer is read only if it goes without a match.
        tokens = np.zeros(len(own) + len(seen), TOKEN_TARGET)
        tokens["real"] = np.r_[own, seen] < FALSE_ALARM
        tokens["weight"] = np.r_[frame.expectations["others"] > 0, np.ones(len(seen))]
        tokens["weight"][np.r_[first[claims], len(own) + second[claims]]] = 0
        return pairs, tokens
