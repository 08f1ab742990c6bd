"""What each part of the default model is worth.

    python benchmarks/ablation.py $RAT_DATA [--steps N] [--seeds N] [--clips N]

Every variant is trained from scratch on the same rollouts of the shipped model, once per seed.
The matching loss is on other simulated clips.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from cases import CASES
from tables import heading, row
from torch import Tensor

from rat_core import Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.models.associator import Architecture, AssociatorNetwork
from rat_core.models.encoder import gather
from rat_core.runtime.storage import save_model
from rat_core.tracking.learned.associator import DEFAULT_MODEL
from rat_core.tracking.learned.layout import LAYOUT
from rat_core.training.default_model import Recipe
from rat_core.training.devices import training_device
from rat_core.training.examples import Example, join
from rat_core.training.fitting import fit
from rat_core.training.objective import LossWeights, losses
from rat_core.training.optimiser import Optimiser
from rat_core.training.rollout import simulated_examples

ALPHA = 0.2  # the paper's weight of the aligned term
LEARNING_SEED, HELD_OUT_SEED = 1_000_001, 1_000_002  # far from any that the shipped model saw


class WeightedSum(AssociatorNetwork):
    """Matches by the paper's equation 1. Births, reports and boxes are still learned."""

    def associate(
        self, aligned: Tensor, candidates: Tensor, pairs: Tensor, edge_index: Tensor
    ) -> tuple[Tensor, Tensor]:
        pair_logits, token_logits = super().associate(aligned, candidates, pairs, edge_index)
        squashed = pairs[:, LAYOUT["pairs"].index("smooth.iou")]
        iou = 0.5 + squashed * (squashed.abs() + (squashed**2 + 4).sqrt()) / 8
        units = gather(torch.nn.functional.normalize(aligned.detach(), dim=1), edge_index)
        affinity = (1 - ALPHA) * iou + ALPHA * (units[:, 0] * units[:, 1]).sum(dim=1).clamp(min=0)
        # With the default threshold, a real object's box is accepted from an affinity of 0.23.
        return torch.cat([10 * (affinity[:, None] - 0.4), pair_logits[:, 1:]], dim=1), token_logits


class Variant(NamedTuple):
    network: type[AssociatorNetwork] = AssociatorNetwork
    architecture: Architecture = Architecture()
    weights: LossWeights = LossWeights()


VARIANTS = {
    "The whole model": Variant(),
    "No attention in the encoder": Variant(architecture=Architecture(attention=False)),
    "No temporal loss": Variant(weights=LossWeights(temporal=0)),
    "No spatial loss": Variant(weights=LossWeights(spatial=0)),
    "Weighted sum for the associator": Variant(WeightedSum),
}


def train(variant: Variant, seed: int, examples: list[Example], steps: int) -> AssociatorNetwork:
    torch.manual_seed(seed)
    model, order = variant.network(variant.architecture, LAYOUT), np.random.default_rng(seed)
    optimiser = Optimiser(model, Recipe().learning_rate)
    for _ in fit(model, optimiser, examples, np.arange(steps) / steps, variant.weights, order):
        pass
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--clips", type=int, default=4000)
    args = parser.parse_args()

    cases = [case.open(args.data) for case in CASES.values()]
    examples = simulated_examples(DEFAULT_MODEL, (LEARNING_SEED,), args.clips)
    held_out = join(simulated_examples(DEFAULT_MODEL, (HELD_OUT_SEED,), 100))
    heading("Variant", "Matching loss", "Mean HOTA", "Each seed", "Switches")
    with training_device("cpu"), TemporaryDirectory() as folder:
        for name, variant in VARIANTS.items():
            runs, path = [], Path(folder, "model.onnx")
            for seed in range(args.seeds):
                model = train(variant, seed, examples, args.steps)
                save_model(model, path, {})
                with torch.no_grad():
                    loss = losses(model, held_out, LossWeights())["match"].item()
                scores = [
                    score((s, track_sequence(Tracker(model=path), s)) for s in case).combined
                    for case in cases
                ]
                hota = np.mean([each["HOTA"] for each in scores])
                runs.append((loss, hota, sum(each["IDSW"] for each in scores)))
            loss, hota, switches = np.mean(runs, axis=0)
            each_seed = ", ".join(f"{run[1]:.1f}" for run in runs)
            row(name, f"{loss:.4f}", f"{hota:.1f}", each_seed, f"{switches:,.0f}")


if __name__ == "__main__":
    main()
