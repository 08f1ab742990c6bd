"""How a RAM is trained. The defaults are the paper's. This imports nothing slow."""

import math
from dataclasses import dataclass

from rat_core.errors import InputError

DECAY, DECAY_EPOCHS = 0.1, 10  # the learning rate falls by this factor this often
LATER_IOU_THRESHOLD = 0.5  # the paper's, for a RAM that joins a second stage
MAX_WIDTH = 2048


@dataclass(frozen=True)
class Recipe:
    """Training options; `rat train stram --help` explains each."""

    rule: str = "stram"
    seed: int = 0
    width: int = 128
    epochs: int = 50
    batches: int | None = None  # per epoch; None for one pass over the data
    batch_size: int = 5  # pairs of frames
    learning_rate: float = 2e-3
    temperature: float = 0.1
    iou_threshold: float = 0.9
    intersection_threshold: float = 0.0

    def __post_init__(self) -> None:
        for name in ("learning_rate", "temperature"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a positive number, not {getattr(self, name)}")
        for name in ("iou_threshold", "intersection_threshold"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"{name} must be from 0 to below 1, not {getattr(self, name)}")
        if not 1 <= self.width <= MAX_WIDTH:
            raise InputError(f"width must be from 1 to {MAX_WIDTH}, not {self.width}")


SIMULATOR_RECIPE = Recipe(batches=100, temperature=0.15)  # of the shipped weights
SIMULATOR_CLIPS = 400
