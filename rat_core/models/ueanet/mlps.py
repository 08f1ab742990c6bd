"""The MLP variants, which the feature enhancer and the association branch share.

Each maps (N, tokens, channels) to the same shape. The tokens fill a grid, row by row: a window
of a feature map, or one detection's candidates.
"""

from math import prod

import torch
from torch import Tensor, nn

Grid = tuple[int, int]  # rows, columns
EXPANSION = 2  # of a perceptron's hidden layer
SHARE_SETS = 4  # RepMLP's channels share this many token-mixing matrices


class FeedForward(nn.Module):
    """The Transformer's (Vaswani et al., 2017): each token on its own."""

    def __init__(self, channels: int, grid: Grid) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(channels), _perceptron(channels))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.layers(tokens)


class MlpMixer(nn.Module):
    """Tolstikhin et al., 2021: a perceptron across tokens, then one across channels."""

    def __init__(self, channels: int, grid: Grid) -> None:
        super().__init__()
        self.norm, self.across_tokens = nn.LayerNorm(channels), _perceptron(prod(grid))
        self.across_channels = FeedForward(channels, grid)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.across_tokens(self.norm(tokens).transpose(1, 2)).transpose(1, 2)
        return self.across_channels(tokens + mixed)


class ResMlp(nn.Module):
    """Touvron et al., 2021: linear across tokens, with affine maps in place of normalisation."""

    def __init__(self, channels: int, grid: Grid) -> None:
        super().__init__()
        self.before_tokens, self.after_tokens = _Affine(channels, 1.0), _Affine(channels, 0.1)
        self.across_tokens = nn.Linear(prod(grid), prod(grid))
        self.across_channels = nn.Sequential(
            _Affine(channels, 1.0), _perceptron(channels), _Affine(channels, 0.1)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.across_tokens(self.before_tokens(tokens).transpose(1, 2)).transpose(1, 2)
        tokens = tokens + self.after_tokens(mixed)
        return tokens + self.across_channels(tokens)


class RepMlp(nn.Module):
    """Ding et al., 2021: a matrix across tokens, trained with convolutions beside it.

    The convolutions are folded into the matrix, which gives the same result in one product.
    """

    def __init__(self, channels: int, grid: Grid) -> None:
        super().__init__()
        self._grid, count = grid, prod(grid)
        self.norm = nn.LayerNorm(channels)
        self.matrix = nn.Parameter(torch.zeros(SHARE_SETS, count, count))
        self.local = nn.ModuleList(
            nn.Conv2d(SHARE_SETS, SHARE_SETS, side, 1, side // 2, groups=SHARE_SETS, bias=False)
            for side in (1, 3)
        )
        self.gate = nn.Sequential(_perceptron(channels), nn.Sigmoid())
        self.across_channels = FeedForward(channels, grid)

    def forward(self, tokens: Tensor) -> Tensor:
        normal = self.norm(tokens)
        sets = normal.unflatten(2, (SHARE_SETS, -1)).permute(0, 2, 3, 1)
        mixed = (sets @ self.folded()).flatten(1, 2).transpose(1, 2)
        return self.across_channels(tokens + mixed * self.gate(normal.mean(dim=1, keepdim=True)))

    def folded(self) -> Tensor:
        """(sets, from token, to token). A convolution's matrix is its impulse responses."""
        impulses = torch.eye(prod(self._grid), device=self.matrix.device)
        impulses = impulses.view(-1, 1, *self._grid).expand(-1, SHARE_SETS, -1, -1)
        responses = torch.stack([convolution(impulses) for convolution in self.local]).sum(dim=0)
        return self.matrix + responses.flatten(2).transpose(0, 1)


class _Affine(nn.Module):
    def __init__(self, channels: int, scale: float) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((channels,), scale))
        self.shift = nn.Parameter(torch.zeros(channels))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.scale + self.shift


def _perceptron(size: int) -> nn.Module:
    hidden = EXPANSION * size
    return nn.Sequential(nn.Linear(size, hidden), nn.GELU(), nn.Linear(hidden, size))


MLPS = {
    "none": nn.Identity,
    "ffn": FeedForward,
    "resmlp": ResMlp,
    "repmlp": RepMlp,
    "mixer": MlpMixer,
}
