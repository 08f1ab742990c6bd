"""The discriminative feature enhancer (DFE) of equations 4 and 5: attention, then an MLP."""

from math import gcd

from torch import Tensor, nn

from rat_core.models.ueanet.architecture import Architecture
from rat_core.models.ueanet.attention import ATTENTIONS
from rat_core.models.ueanet.mlps import MLPS

WINDOW = 8  # cells along each side, at most


class Enhancer(nn.Module):
    """The MLP mixes cells within windows, as over a whole map it would memorise positions."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self._side = gcd(WINDOW, *(side // architecture.strides[0] for side in architecture.size))
        self.attention = ATTENTIONS[architecture.attention](architecture.channels)
        self.mlp = MLPS[architecture.mlp](architecture.channels, (self._side, self._side))

    def forward(self, maps: Tensor) -> Tensor:
        _, channels, height, width = maps.shape
        side, rows, columns = self._side, height // self._side, width // self._side
        cells = self.attention(maps).permute(0, 2, 3, 1)
        windows = cells.reshape(-1, rows, side, columns, side, channels).transpose(2, 3)
        windows = self.mlp(windows.reshape(-1, side * side, channels))
        cells = windows.reshape(-1, rows, columns, side, side, channels).transpose(2, 3)
        return cells.reshape(-1, height, width, channels).permute(0, 3, 1, 2)
