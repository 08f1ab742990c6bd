"""The default model: a RAM encoder that feeds a fused associator, as one graph."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rat_core.models import kinds
from rat_core.models.encoder import EncoderLayer, gather
from rat_core.models.network import Layout, Network

# ONNX Runtime takes longer to set up a token's two small matrix products than to work them out.
EXPORT_BLOCK = 4  # tokens that share them in the exported graph


@dataclass(frozen=True)
class Architecture:
    width: int = 32  # of a token
    pair_width: int = 64
    rival_width: int = 32
    heads: int = 2
    attention: bool = True  # False for the ablation in which each token is encoded alone
    neighbours: int = 6  # that a token attends to
    candidates: int = 4  # pairs per token


class AssociatorNetwork(Network):
    """Scores each candidate pair from its motion cues, its aligned features and its rivals.

    The pair MLP over each track's few best candidates follows UEANet (Li, 2022). `layout` lists
    the columns of the inputs (tokens, relations, pairs) and of the outputs.
    """

    kind = kinds.ASSOCIATOR
    outputs = ("pair_logits", "token_logits")
    Architecture = Architecture

    def __init__(self, architecture: Any, layout: Layout) -> None:
        super().__init__(architecture, layout)
        width, pair_width = architecture.width, architecture.pair_width
        rival_width = architecture.rival_width
        self.embed = nn.Sequential(nn.Linear(len(layout["tokens"]), width), nn.ReLU())
        self.encoder = EncoderLayer(width, len(layout["relations"]), architecture.heads)
        self.fuse = nn.Sequential(
            nn.Linear(len(layout["pairs"]) + 2 * width, pair_width),
            nn.ReLU(),
            nn.Linear(pair_width, rival_width),
            nn.ReLU(),
        )
        self.judge_pair = nn.Sequential(
            nn.Linear(3 * rival_width, 48),
            nn.ReLU(),
            nn.Linear(48, len(layout["pair_outputs"])),
        )
        self.judge_token = nn.Sequential(
            nn.Linear(width + rival_width, 16),
            nn.ReLU(),
            nn.Linear(16, len(layout["token_outputs"])),
        )

    def forward(
        self,
        tokens: Tensor,
        neighbours: Tensor,
        relations: Tensor,
        candidates: Tensor,
        pairs: Tensor,
        edge_index: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The logits of the P pairs and of the N tokens. `sample_inputs` shows the shapes."""
        embedded, count = self.embed(tokens), tokens.shape[0]
        block = EXPORT_BLOCK if torch.onnx.is_in_onnx_export() else 1
        if block > 1:
            embedded, neighbours, relations = (
                _in_whole_blocks(rows, block) for rows in (embedded, neighbours, relations)
            )
        aligned = self.align(embedded, gather(embedded, neighbours), relations, block)
        return self.associate(aligned.narrow(0, 0, count), candidates, pairs, edge_index)

    def align(
        self, embedded: Tensor, neighbours: Tensor, relations: Tensor, block: int = 1
    ) -> Tensor:
        if not self.architecture.attention:
            return self.encoder.digest(embedded)
        return self.encoder(embedded, neighbours, relations, block=block)

    def associate(
        self, aligned: Tensor, candidates: Tensor, pairs: Tensor, edge_index: Tensor
    ) -> tuple[Tensor, Tensor]:
        fused = self.fuse(torch.cat([pairs, gather(aligned, edge_index).flatten(1)], dim=1))
        # A sum, unlike a maximum, lets a pair take itself out and see only its rivals.
        absent = fused.new_zeros(1, self.architecture.rival_width)
        slots = gather(torch.cat([absent, fused]), candidates.T).reshape(candidates.shape[1], -1)
        # ONNX Runtime adds up rows ten times as fast by a matrix product as by ReduceSum.
        rivals = (slots.new_ones(1, len(slots)) @ slots).reshape(-1, fused.shape[1])
        pair_logits = self.judge_pair(
            torch.cat([fused, gather(rivals, edge_index).flatten(1)], dim=1)
        )
        return pair_logits, self.judge_token(torch.cat([aligned, rivals], dim=1))

    def sample_inputs(self) -> dict[str, tuple[str, Tensor]]:
        tokens, pairs, layout = 5, 7, self.layout
        neighbours, candidates = self.architecture.neighbours, self.architecture.candidates
        return {
            "tokens": ("N", torch.zeros(tokens, len(layout["tokens"]))),
            "neighbours": ("N", torch.zeros(tokens, neighbours, dtype=torch.int32)),
            "relations": ("N", torch.zeros(tokens, neighbours, len(layout["relations"]))),
            "candidates": ("N", torch.zeros(tokens, candidates, dtype=torch.int32)),
            "pairs": ("P", torch.zeros(pairs, len(layout["pairs"]))),
            "edge_index": ("P", torch.zeros(pairs, 2, dtype=torch.int32)),
        }


class Associator3DNetwork(AssociatorNetwork):
    """The same network, for a layout in metres."""

    kind = kinds.ASSOCIATOR_3D


def _in_whole_blocks(rows: Tensor, block: int) -> Tensor:
    """With rows of zeros added, up to a multiple of `block`."""
    count = rows.shape[0]
    spare = (count + block - 1) // block * block - count
    return nn.functional.pad(rows, (0, 0) * (rows.ndim - 1) + (0, spare))
