"""The representation alignment module's one transformer layer (Liu et al., 2024)."""

import numpy as np
import torch
from torch import Tensor, nn


def gather(rows: Tensor, indices: Tensor) -> Tensor:
    """`rows[indices]`, in the form that is one ONNX node and has the fastest gradient."""
    return nn.functional.embedding(indices, rows)


class EncoderLayer(nn.Module):
    """Multi-head attention to each token's neighbours, then a feed-forward network.

    A neighbour is seen together with its relation to the token: where it lies and how it moves.
    The key and value projections are folded into the query and output ones, which is the same
    function for one matrix product per token in place of one per neighbour.
    """

    def __init__(self, width: int, relation_size: int, heads: int = 2) -> None:
        super().__init__()
        self.heads, self.seen_size = heads, width + relation_size
        self.query = nn.Linear(width, heads * self.seen_size)
        self.output = nn.Linear(heads * self.seen_size, width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.norm = nn.LayerNorm(width)

    def forward(
        self,
        tokens: Tensor,
        neighbours: Tensor,
        relations: Tensor,
        scale: float = 1.0,
        bias: Tensor | None = None,
        block: int = 1,
    ) -> Tensor:
        """(N, width) tokens, (N, K, width) neighbours and (N, K, relation_size) relations.

        With an (N, 1, K) `bias`, which can mask padding, the logits are `scale * logits + bias`.
        `block` tokens share each matrix product, which changes no result. It must divide N,
        and cannot go with a `bias`.
        """
        count, size = neighbours.shape[1], self.seen_size
        seen = torch.cat([neighbours, relations], dim=2).reshape(-1, block * count, size)
        queries = self.query(tokens).reshape(-1, block * self.heads, size)
        logits = self._product(queries, seen.transpose(1, 2))
        if block > 1:  # hide the other tokens' neighbours
            is_own = np.kron(np.eye(block), np.ones((self.heads, count)))
            logits = logits + logits.new_tensor(np.where(is_own, 0, -np.inf).tolist())
        attention = (logits if bias is None else scale * logits + bias).softmax(dim=2)
        attended = self._product(attention, seen).reshape(-1, self.heads * size)
        return self.digest(tokens + self.output(attended))

    def digest(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.feed_forward(tokens))

    def _product(self, a: Tensor, b: Tensor) -> Tensor:
        """`a @ b`. On a CPU, PyTorch's own product is slow for thousands of tiny matrices."""
        if self.training and a.is_cpu:
            return (a[..., None] * b[:, None]).sum(dim=2)
        return a @ b
