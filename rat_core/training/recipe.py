"""What an associator is trained to do, and for how long."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rat_core.models.associator import Architecture, AssociatorNetwork
from rat_core.tracking.learned.layout import LAYOUT
from rat_core.training.examples import Example
from rat_core.training.fitting import Losses
from rat_core.training.objective import LossWeights, losses
from rat_core.training.rollout import simulated_examples


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    rounds: int = 24
    clips: int = 560  # per round
    steps: int = 1500  # per round
    learning_rate: float = 0.005
    architecture: Architecture = field(default_factory=Architecture)
    loss_weights: LossWeights = field(default_factory=LossWeights)


class Task(NamedTuple):
    """What an associator learns: to track image boxes, or boxes in metres."""

    network: type[AssociatorNetwork]
    layout: dict[str, list[str]]
    examples: Callable[[Path, tuple[int, ...], int, bool], list[Example]]
    losses: Losses


IMAGE_BOXES = Task(AssociatorNetwork, LAYOUT, simulated_examples, losses)
