"""How a UEANet is trained. This needs no PyTorch, so that `--help` can show the defaults."""

import math
from dataclasses import dataclass, field

from rat_core.errors import InputError
from rat_core.models.ueanet.architecture import Architecture

IDENTITIES = ("pseudo", "true")


@dataclass(frozen=True)
class Recipe:
    """Training options. The defaults are the paper's, where it gives them."""

    architecture: Architecture = field(default_factory=Architecture)
    classes: tuple[str, ...] = ()  # all that are labelled, if none
    identities: str = "pseudo"
    epochs: int = 30
    batch_size: int = 24  # frames, over all processes
    learning_rate: float = 1e-4  # of the backbone
    pretrained: bool = True
    freeze: int = 0  # backbone stages up to this stride keep their weights
    bfloat16: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.identities not in IDENTITIES:
            raise InputError(f"identities must be pseudo or true, not {self.identities!r}")
        if self.batch_size < 2 or self.batch_size % 2:
            raise InputError(f"frames come in pairs, so the batch size cannot be {self.batch_size}")
        if not 0 < self.learning_rate < math.inf:
            raise InputError(f"the learning rate must be positive, not {self.learning_rate}")
        if self.freeze and not self.pretrained:
            raise InputError("a backbone that starts from random weights cannot be frozen")
