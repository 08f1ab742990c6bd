"""The association branch of equation 6: how sure each pair of embeddings is of one identity."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rat_core.models.network import Network
from rat_core.models.ueanet.mlps import MLPS
from rat_core.tracking.staged.ueanet import KIND
from rat_core.tracking.staged.ueanet_pairs import DISTANCE, LAYOUT, PRESENT, PRODUCTS, TOP_PAIRS


@dataclass(frozen=True)
class Architecture:
    mlp: str = "mixer"
    embedding_size: int = 0  # 0: it sees only distances, and so takes any network's embeddings
    channels: int = 32


class AssociationBranch(Network):
    """A detection's pairs are the tokens, so an MLP that mixes tokens weighs them up together."""

    kind = KIND
    layout = LAYOUT
    outputs = ("logits",)
    Architecture = Architecture

    def __init__(self, architecture: Any) -> None:
        super().__init__()
        self.architecture = architecture
        channels = architecture.channels
        self.embed = nn.Linear(PRODUCTS + architecture.embedding_size, channels)
        self.mlp = MLPS[architecture.mlp](channels, (1, TOP_PAIRS))
        self.judge = nn.Sequential(nn.ReLU(), nn.Linear(channels, 1))

    def forward(self, pairs: Tensor) -> Tensor:
        """(N, TOP_PAIRS, features) in; a logit for each pair out."""
        present, distance = pairs[..., PRESENT, None], pairs[..., DISTANCE, None]
        log_distance = distance.clamp(1e-2, 1e2).log() * present
        tokens = self.embed(torch.cat([present, log_distance, pairs[..., PRODUCTS:]], dim=2))
        return self.judge(self.mlp(tokens)).squeeze(2)

    def sample_inputs(self) -> dict[str, tuple[str, Tensor]]:
        return {"pairs": ("N", torch.zeros(5, TOP_PAIRS, self.embed.in_features))}
