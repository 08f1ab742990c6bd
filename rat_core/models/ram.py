"""RATracker's TRAM, SRAM and STRAM (Liu et al., 2024): linear layers, then one encoder layer."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rat_core.models import kinds
from rat_core.models.encoder import EncoderLayer, gather
from rat_core.models.network import Layout, Network

MASKED = -1e4  # an attention logit that leaves no weight, and that half precision can hold


@dataclass(frozen=True)
class Architecture:
    rule: str = "stram"
    width: int = 128
    heads: int = 2
    embedding_size: int = 0  # 0 for a model that takes boxes


class RamNetwork(Network):
    """Encodes boxes or embeddings so that those of one object have a high cosine."""

    kind = kinds.RAM
    outputs = ("aligned",)
    Architecture = Architecture

    def __init__(self, architecture: Any, layout: Layout) -> None:
        super().__init__(architecture, layout)
        roles = len(layout["roles"][architecture.rule])
        box_features = 4 * (layout["centre_waves"][0] + layout["size_waves"][0])
        block = (architecture.embedding_size or box_features) + 1
        self.neighbour_count = roles * layout["neighbours_per_role"]
        self.embed = nn.Linear(roles * block, architecture.width, bias=False)
        self.encoder = EncoderLayer(
            architecture.width, len(layout["relations"]), architecture.heads
        )
        # The roles' layers start out equal, so that training need not first learn to agree.
        shared = torch.randn(architecture.width, block) / (1 if architecture.embedding_size else 2)
        shared[:, -1] = 0
        self.embed.weight.data = shared.repeat(1, roles)

    def forward(
        self, tokens: Tensor, queries: Tensor, neighbours: Tensor, relations: Tensor
    ) -> Tensor:
        """The Q queries' aligned features, (Q, width), at unit length."""
        embedded = self.embed(tokens)
        is_present = relations[:, :, :1].transpose(1, 2)
        aligned = self.encoder(
            gather(embedded, queries),
            gather(embedded, neighbours),
            relations,
            scale=self.architecture.width**-0.5,
            bias=MASKED * (1 - is_present),
        )
        return nn.functional.normalize(aligned, dim=1, eps=1e-4)

    def sample_inputs(self) -> dict[str, tuple[str, Tensor]]:
        tokens, queries, neighbours = 7, 5, self.neighbour_count
        return {
            "tokens": ("N", torch.zeros(tokens, self.embed.in_features)),
            "queries": ("Q", torch.zeros(queries, dtype=torch.int32)),
            "neighbours": ("Q", torch.zeros(queries, neighbours, dtype=torch.int32)),
            "relations": ("Q", torch.zeros(queries, neighbours, len(self.layout["relations"]))),
        }
