"""The attention variants of the feature enhancer. Each maps (N, C, H, W) to the same shape."""

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS = 8
HEADS = 2
KEY_POOL = 4  # cells along each side that share one key


class SelfAttention(nn.Module):
    """Vaswani et al., 2017. Keys are pooled, as a full-size map has 40,000 cells."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.attend = nn.MultiheadAttention(channels, HEADS, batch_first=True)

    def forward(self, maps: Tensor) -> Tensor:
        queries, keys = self._tokens(maps), self._tokens(functional.avg_pool2d(maps, KEY_POOL))
        attended, _ = self.attend(queries, keys, keys, need_weights=False)
        return maps + attended.transpose(1, 2).unflatten(2, maps.shape[2:])

    def _tokens(self, maps: Tensor) -> Tensor:
        return self.norm(maps.flatten(2).transpose(1, 2))


class SpatialGroupEnhance(nn.Module):
    """Li et al., 2019: a group of channels is let through where it is like its own average."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(GROUPS))
        self.shift = nn.Parameter(torch.ones(GROUPS))

    def forward(self, maps: Tensor) -> Tensor:
        groups = maps.permute(0, 2, 3, 1).unflatten(3, (GROUPS, -1))
        similarity = (groups * groups.mean(dim=(1, 2), keepdim=True)).sum(dim=4)
        gate = torch.sigmoid(_standardised(similarity, (1, 2)) * self.scale + self.shift)
        return (groups * gate[..., None].to(maps.dtype)).flatten(3).permute(0, 3, 1, 2)


class ShuffleAttention(nn.Module):
    """Zhang and Yang, 2021: half of each group is gated by channel, half by place."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        shape = 2, channels // (2 * GROUPS), 1, 1  # the channel gate's, then the place gate's
        self.scale, self.shift = nn.Parameter(torch.zeros(shape)), nn.Parameter(torch.ones(shape))

    def forward(self, maps: Tensor) -> Tensor:
        first, second = maps.unflatten(1, (GROUPS, 2, -1)).unbind(2)
        by_channel = first.mean(dim=(3, 4), keepdim=True) * self.scale[0] + self.shift[0]
        by_position = _standardised(second, (3, 4)) * self.scale[1] + self.shift[1]
        gated = torch.cat([first * by_channel.sigmoid(), second * by_position.sigmoid()], dim=2)
        return gated.flatten(1, 2).unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)


class PolarisedSelfAttention(nn.Module):
    """Liu et al., 2021, in its sequential layout: a gate by channel, then a gate by place."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.channel_query, self.channel_value = nn.Linear(channels, 1), nn.Linear(channels, half)
        self.channel_gate = nn.Sequential(nn.Linear(half, channels), nn.LayerNorm(channels))
        self.place_query, self.place_value = nn.Linear(channels, half), nn.Linear(channels, half)

    def forward(self, maps: Tensor) -> Tensor:
        cells = maps.flatten(2).transpose(1, 2)
        over_cells = self.channel_query(cells).softmax(dim=1).transpose(1, 2)
        cells = cells * self.channel_gate(over_cells @ self.channel_value(cells)).sigmoid()
        over_channels = self.place_query(cells.mean(dim=1)).softmax(dim=1)[..., None]
        cells = cells * (self.place_value(cells) @ over_channels).sigmoid()
        return cells.transpose(1, 2).unflatten(2, maps.shape[2:])


def _standardised(values: Tensor, dimensions: tuple[int, int]) -> Tensor:
    centred = values - values.mean(dim=dimensions, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(dim=dimensions, keepdim=True) + 1e-5)


ATTENTIONS = {
    "none": nn.Identity,
    "self": SelfAttention,
    "sge": SpatialGroupEnhance,
    "shuffle": ShuffleAttention,
    "polarised": PolarisedSelfAttention,
}
