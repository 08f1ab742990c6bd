"""Gradient steps on a pool of examples."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch import Tensor

from rat_core.models.associator import AssociatorNetwork
from rat_core.training import objective
from rat_core.training.examples import Example, join
from rat_core.training.objective import LossWeights
from rat_core.training.optimiser import Optimiser

BATCH_TOKENS = 2000

Losses = Callable[[AssociatorNetwork, Example, LossWeights], dict[str, Tensor]]


def fit(
    model: AssociatorNetwork,
    optimiser: Optimiser,
    examples: Sequence[Example],
    progress: Sequence[float] | np.ndarray,
    weights: LossWeights,
    generator: np.random.Generator,
    losses: Losses = objective.losses,
) -> Iterator[float]:
    """Take a step for each entry of `progress`, and yield its matching loss."""
    for done, batch in zip(progress, batches(examples, generator), strict=False):
        terms = losses(model, batch, weights)
        optimiser.step(sum(terms.values()), done)  # type: ignore[arg-type]
        yield terms["match"].item()


def batches(examples: Sequence[Example], generator: np.random.Generator) -> Iterator[Example]:
    """Without end, in a new order each time round."""
    chosen, tokens = [], 0
    while examples:
        for index in generator.permutation(len(examples)):
            chosen.append(examples[index])
            tokens += len(examples[index].token_targets)
            if tokens >= BATCH_TOKENS:
                yield join(chosen)
                chosen, tokens = [], 0
