"""An appearance network: a timm backbone's middle stage, pooled over horizontal stripes.

A classifier's last stage discards what tells people apart. Earlier ones keep colour and texture.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rat_core.errors import InputError
from rat_core.models.kinds import APPEARANCE, APPEARANCE_LAYOUT
from rat_core.models.network import Layout, Network

STRIPES = 4
TRANSFORMER_DEPTH = 0.4  # the share of the blocks that is kept, where all have one stride


@dataclass(frozen=True)
class ReidArchitecture:
    backbone: str  # a timm model's name
    size: tuple[int, int] = (64, 128)  # of a crop: width, height
    stride: int = 8  # px: the coarsest feature map that may be used


class Reid(Network):
    """Turns (N, 3, height, width) crops into embeddings. `pretrained` downloads timm's weights."""

    kind = APPEARANCE
    outputs = ("embeddings",)
    Architecture = ReidArchitecture
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        architecture: ReidArchitecture,
        layout: Layout = APPEARANCE_LAYOUT,
        pretrained: bool = False,
    ) -> None:
        super().__init__(architecture, layout)
        self.backbone = _cut_backbone(architecture, pretrained)
        config = self.backbone.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"]).reshape(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(config["std"]).reshape(-1, 1, 1))

    def forward(self, crops: Tensor) -> Tensor:
        (maps,) = self.backbone((crops - self.mean) / self.deviation)
        if getattr(self.backbone, "output_fmt", "NCHW") == "NHWC":
            maps = maps.permute(0, 3, 1, 2)
        stripes = [stripe.mean(dim=(2, 3)) for stripe in maps.chunk(STRIPES, dim=2)]
        return torch.cat(stripes, dim=1)

    def sample_inputs(self) -> dict[str, tuple[str, Tensor]]:
        width, height = self.architecture.size
        return {"crops": ("crops", torch.rand(2, 3, height, width))}


def _cut_backbone(architecture: ReidArchitecture, pretrained: bool) -> Any:
    import timm  # takes seconds, and most networks do without it

    name, (width, height) = architecture.backbone, architecture.size
    try:
        with torch.device("meta"):
            whole: Any = timm.create_model(name)
        strides = [stage["reduction"] for stage in whole.feature_info]
        fine_enough = sum(stride <= architecture.stride for stride in strides)
        is_flat = len(set(strides)) == 1
        stage = int(TRANSFORMER_DEPTH * len(strides)) if is_flat else max(fine_enough - 1, 0)
        sized: dict[str, Any] = (
            {"img_size": (height, width)} if whole.pretrained_cfg.get("fixed_input_size") else {}
        )
        return timm.create_model(name, pretrained, features_only=True, out_indices=[stage], **sized)
    except Exception as error:  # timm and the hub's client raise a bit of everything
        raise InputError(f"cannot make the timm model {name!r}: {error}") from error
