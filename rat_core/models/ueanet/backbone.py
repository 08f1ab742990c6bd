"""A timm network whose stages are merged, top down, into one feature map."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rat_core.errors import InputError
from rat_core.models.ueanet.architecture import STRIDES, Architecture


class Backbone(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        self.stages: Any = _timm_stages(architecture, pretrained)
        for name, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(name, torch.tensor(self.stages.pretrained_cfg[key]).view(3, 1, 1))
        channels, sizes = architecture.channels, self.stages.feature_info.channels()
        self.laterals = nn.ModuleList(_block(size, channels, 1) for size in sizes)
        self.merges = nn.ModuleList(_block(channels, channels, 3) for _ in sizes)

    def forward(self, images: Tensor) -> Tensor:
        stages = self.stages((images - self.mean) / self.deviation)
        merged = self.merges[-1](self.laterals[-1](stages[-1]))
        for level in reversed(range(len(stages) - 1)):
            coarser = functional.interpolate(merged, scale_factor=2.0)
            merged = self.merges[level](coarser + self.laterals[level](stages[level]))
        return merged

    def up_to(self, stride: int) -> list[nn.Module]:
        """The layers from the input to the end of the last stage that has at most this stride."""
        ends = [
            stage["module"].replace(".", "_") + "_"  # timm flattens some names this way
            for stage in self.stages.feature_info.info
            if stage["reduction"] <= stride
        ]
        layers = [pair for pair in self.stages.named_modules() if list(pair[1].parameters(False))]
        inside = [
            position
            for position, (name, _) in enumerate(layers)
            if f"{name.replace('.', '_')}_".startswith(tuple(ends))
        ]
        return [module for _, module in layers[: max(inside, default=-1) + 1]]


def _timm_stages(architecture: Architecture, pretrained: bool) -> Any:
    import timm  # takes seconds, and most networks do without it

    name, (finest, coarsest) = architecture.backbone, architecture.strides
    wanted = [stride for stride in STRIDES if finest <= stride <= coarsest]
    if not timm.is_model(name):
        raise InputError(f"timm has no model called {name!r}")
    try:
        with torch.device("meta"):
            outline: Any = timm.create_model(name, features_only=True)
        strides = [stage["reduction"] for stage in outline.feature_info.info]
        if not set(wanted) <= set(strides) or getattr(outline, "output_fmt", "NCHW") != "NCHW":
            raise ValueError(f"it has no convolutional stages of strides {wanted}")
        indices = [strides.index(stride) for stride in wanted]
        return timm.create_model(name, pretrained, features_only=True, out_indices=indices)
    except Exception as error:  # from timm, or from the hub that it downloads from
        raise InputError(f"cannot use {name} as the backbone: {error}") from error


def _block(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
