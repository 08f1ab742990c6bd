"""The association branch of equation 6: whether a pair of embeddings is of one identity."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rat_core.models.kinds import UEANET_BRANCH
from rat_core.models.network import Layout, Network
from rat_core.models.ueanet.mlps import MLPS


@dataclass(frozen=True)
class Architecture:
    mlp: str = "mixer"
    embedding_size: int = 0  # 0: it sees only distances, and so takes any network's embeddings
    channels: int = 32


class AssociationBranch(Network):
    """Scores each detection's best pairs together: they are the tokens of its MLP."""

    kind = UEANET_BRANCH
    outputs = ("logits",)
    Architecture = Architecture

    def __init__(self, architecture: Any, layout: Layout) -> None:
        super().__init__(architecture, layout)
        channels = architecture.channels
        self.embed = nn.Linear(
            layout["features"].index("products") + architecture.embedding_size, channels
        )
        self.mlp = MLPS[architecture.mlp](channels, (1, layout["pairs"]))
        self.judge = nn.Sequential(nn.ReLU(), nn.Linear(channels, 1))

    def forward(self, pairs: Tensor) -> Tensor:
        """A logit for each of (detections, pairs, features)."""
        present, distance, products = pairs[..., :1], pairs[..., 1:2], pairs[..., 2:]
        log_distance = distance.clamp(1e-2, 1e2).log() * present
        tokens = self.embed(torch.cat([present, log_distance, products], dim=2))
        return self.judge(self.mlp(tokens)).squeeze(2)

    def sample_inputs(self) -> dict[str, tuple[str, Tensor]]:
        return {"pairs": ("N", torch.zeros(5, self.layout["pairs"], self.embed.in_features))}
