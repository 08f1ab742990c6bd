"""The training loop, with the paper's optimiser, schedule and defaults."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rat_core.errors import InputError
from rat_core.models.ram import Architecture, RamNetwork
from rat_core.papers.ratracker.examples import Example
from rat_core.papers.ratracker.losses import two_way_loss
from rat_core.papers.ratracker.recipe import DECAY, DECAY_EPOCHS, Recipe
from rat_core.papers.ratracker.triplets import spatial_positives, temporal_positives
from rat_core.progress import progress
from rat_core.runtime.storage import save_model
from rat_core.tracking.staged.tokens import LAYOUT, ROLES, describe, join
from rat_core.training.devices import training_device


def train(
    examples: Sequence[Example], recipe: Recipe, source: str, output: Path, device: str = "cpu"
) -> None:
    """Fit a RAM and store it, with `source` to say what it learnt from."""
    save_model(fit(examples, recipe, device), output, {"data": source, **asdict(recipe)})


def fit(examples: Sequence[Example], recipe: Recipe, device: str = "cpu") -> RamNetwork:
    """A RAM on embeddings if the examples have them, and else on boxes."""
    if not examples:
        raise InputError("there are no two frames in a row with boxes to learn from")
    embeddings = examples[0].detections.embeddings
    size = 0 if embeddings is None else embeddings.shape[1]
    per_epoch = recipe.batches or -(-len(examples) // recipe.batch_size)
    order = _shuffled(examples, np.random.default_rng(recipe.seed))
    with training_device(device) as where:
        torch.manual_seed(recipe.seed)
        network = RamNetwork(
            Architecture(recipe.rule, recipe.width, embedding_size=size), LAYOUT
        ).to(where)
        optimiser = torch.optim.AdamW(network.parameters(), recipe.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.StepLR(optimiser, DECAY_EPOCHS * per_epoch, DECAY)
        steps = recipe.epochs * per_epoch
        for _ in progress(range(steps), "Training", steps, "step"):
            optimiser.zero_grad()
            batch_loss(network, list(islice(order, recipe.batch_size)), recipe).backward()
            optimiser.step()
            schedule.step()
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise InputError("training diverged; lower the learning rate")
    return network.eval()


def batch_loss(network: RamNetwork, batch: Sequence[Example], recipe: Recipe) -> Tensor:
    """The sum of the losses of the network's rules, averaged over the batch."""
    roles, device = ROLES[recipe.rule], network.embed.weight.device
    frames = [[getattr(example, role) for role in roles] for example in batch]
    graph = join([describe(sets, len(roles)) for sets in frames])
    aligned = network(*(torch.as_tensor(array, device=device) for array in graph))
    counts = [len(each.rows) for sets in frames for each in sets]
    firsts = dict(zip(roles, np.cumsum([0, *counts[:-1]]).reshape(-1, len(roles)).T, strict=True))
    loss = aligned.new_zeros(())
    for role in roles[1:]:
        positives = [_positives(example, role, recipe) for example in batch]
        sets = firsts[role], firsts["detections"]
        loss = loss + two_way_loss(aligned, *sets, positives, recipe.temperature)
    return loss / len(batch)


def _positives(example: Example, role: str, recipe: Recipe) -> np.ndarray:
    boxes, others = example.detections.boxes, getattr(example, role).boxes
    assert boxes is not None
    if role == "marks":
        return spatial_positives(others, boxes, recipe.intersection_threshold)
    if example.is_same is not None:
        return example.is_same
    return temporal_positives(others, boxes, recipe.iou_threshold)


def _shuffled(examples: Sequence[Example], generator: np.random.Generator) -> Iterator[Example]:
    while True:
        yield from (examples[index] for index in generator.permutation(len(examples)))
