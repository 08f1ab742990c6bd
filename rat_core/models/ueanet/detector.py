"""A CenterNet-style detection branch and an identity branch, each behind its own enhancer."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rat_core.models.kinds import UEANET, UEANET_LAYOUT
from rat_core.models.network import Layout, Network
from rat_core.models.ueanet.architecture import Architecture
from rat_core.models.ueanet.backbone import Backbone
from rat_core.models.ueanet.enhancer import Enhancer

EMPTY_LOGIT = -4.0  # nearly every cell is background, so training starts from that
USUAL_LOG_SIZE = 1.5  # cells


class Maps(NamedTuple):
    """Each (N, channels, rows, columns)."""

    heatmap: Tensor  # a logit for each class: an object's centre is in this cell
    shapes: Tensor
    embeddings: Tensor


class Ueanet(Network):
    """The detector, with its identity branch. `pretrained` downloads the backbone's weights."""

    kind = UEANET
    outputs = ("scores", "shapes", "embeddings")
    Architecture = Architecture
    calibration: Tensor  # the slope and intercept that calibrate the heatmap's logits

    def __init__(
        self, architecture: Any, layout: Layout = UEANET_LAYOUT, pretrained: bool = False
    ) -> None:
        super().__init__(architecture, layout)
        channels, classes = architecture.channels, len(architecture.classes)
        self.backbone = Backbone(architecture, pretrained)
        self.for_detection, self.for_identity = Enhancer(architecture), Enhancer(architecture)
        self.detect = _head(channels, classes + 4)
        self.identify = _head(channels, architecture.embedding_size)
        start = [EMPTY_LOGIT] * classes + [0, 0, USUAL_LOG_SIZE, USUAL_LOG_SIZE]
        self.detect.get_parameter("2.bias").data = torch.tensor(start)
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The maps that `vision.detection.ueanet` decodes."""
        heatmap, shapes, embeddings = self.maps(images)
        return self.scores(heatmap), shapes, embeddings

    def scores(self, heatmap: Tensor) -> Tensor:
        return torch.sigmoid(heatmap * self.calibration[0] + self.calibration[1])

    def maps(self, images: Tensor) -> Maps:
        shared = self.backbone(images)
        detected = self.detect(self.for_detection(shared)).float()
        embeddings = self.identify(self.for_identity(shared)).float()
        return Maps(detected[:, :-4], detected[:, -4:], embeddings)

    def sample_inputs(self) -> dict[str, tuple[str, Tensor]]:
        width, height = self.architecture.size
        return {"images": ("images", torch.zeros(2, 3, height, width))}


def _head(channels: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(), nn.Conv2d(channels, outputs, 1)
    )
