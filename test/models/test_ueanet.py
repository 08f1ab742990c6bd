"""UEANet's layers, in PyTorch and as ONNX."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("timm", reason="the train extra is not installed")

import torch

from rat_core import InputError
from rat_core.models.network import Network
from rat_core.models.ueanet.architecture import ATTENTION_NAMES, MLP_NAMES, Architecture
from rat_core.models.ueanet.association import AssociationBranch
from rat_core.models.ueanet.attention import ATTENTIONS
from rat_core.models.ueanet.detector import Ueanet
from rat_core.models.ueanet.enhancer import Enhancer
from rat_core.models.ueanet.mlps import MLPS, SHARE_SETS, RepMlp
from rat_core.runtime.model_file import cpu_session
from rat_core.runtime.storage import export_graph
from rat_core.tracking.staged.ueanet_pairs import LAYOUT

TINY = Architecture("test_resnet", size=(128, 64), strides=(8, 16), channels=16, embedding_size=8)


def scrambled(module):
    """Several layers start out as the identity, which would hide their faults."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return module


def test_the_default_is_the_papers_and_every_name_has_its_layer():
    network = Ueanet(TINY)
    layers = type(network.for_identity.attention), type(network.for_identity.mlp)
    assert [layer.__name__ for layer in layers] == ["SpatialGroupEnhance", "MlpMixer"]
    assert not set(network.for_identity.parameters()) & set(network.for_detection.parameters())
    assert set(ATTENTIONS) == set(ATTENTION_NAMES) and set(MLPS) == set(MLP_NAMES)


@pytest.mark.parametrize("mlp", MLP_NAMES)
@pytest.mark.parametrize("attention", ATTENTION_NAMES)
def test_every_enhancer_learns_and_keeps_images_apart(attention, mlp):
    enhancer = scrambled(Enhancer(replace(TINY, attention=attention, mlp=mlp)))
    maps = torch.randn(2, 16, 8, 16, requires_grad=True)
    enhanced = enhancer(maps)
    assert enhanced.shape == maps.shape
    assert torch.equal(enhanced, maps) == (attention == mlp == "none")
    enhanced[0, :, 2, 3].square().sum().backward()
    assert all(each.grad is not None for each in enhancer.parameters())
    assert not maps.grad[1].any()
    reached = int(maps.grad[0].any(dim=0).sum())
    window = 1 if mlp in ("ffn", "none") else 64
    assert reached == (window if attention == "none" else 8 * 16)


def test_repmlps_matrix_does_what_its_convolutions_would():
    layer, maps = scrambled(RepMlp(16, (4, 6))), torch.randn(5, SHARE_SETS, 4, 6)
    tokens = maps.flatten(2)[:, :, None]
    expected = (
        sum(each(maps) for each in layer.local).flatten(2)[:, :, None] + tokens @ layer.matrix
    )
    torch.testing.assert_close(tokens @ layer.folded(), expected)


class AllVariants(Network):
    """One graph of them all, as each export takes seconds."""

    outputs = ("enhanced", "logits")

    def __init__(self):
        super().__init__(None, {})
        variants = zip(ATTENTION_NAMES[1:4], MLP_NAMES[1:4], strict=True)  # the rest is trained
        self.enhancers = torch.nn.ModuleList(
            Enhancer(replace(TINY, attention=attention, mlp=mlp)) for attention, mlp in variants
        )
        self.branches = torch.nn.ModuleList(
            AssociationBranch(AssociationBranch.Architecture(mlp, 8), LAYOUT)
            for mlp in MLP_NAMES[1:]
        )

    def forward(self, maps, pairs):
        enhanced = torch.cat([each(maps) for each in self.enhancers], dim=1)
        return enhanced, torch.cat([each(pairs) for each in self.branches], dim=1)

    def sample_inputs(self):
        return {"maps": ("N", torch.zeros(2, 16, 8, 16)), "pairs": ("P", torch.zeros(5, 3, 10))}


def test_the_variants_export_with_a_free_first_dimension():
    network = scrambled(AllVariants()).eval()
    session = cpu_session(export_graph(network).SerializeToString())
    for count in (1, 3):
        maps, pairs = torch.randn(count, 16, 8, 16), torch.rand(count, 3, 10)
        outputs = session.run(None, {"maps": maps.numpy(), "pairs": pairs.numpy()})
        for output, expected in zip(outputs, network(maps, pairs), strict=True):
            np.testing.assert_allclose(output, expected.detach(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "backbone", ["resnet18", "dla34", "mobilenetv3_small_050", "test_convnext"]
)
def test_a_backbone_is_cut_and_frozen_by_stride(backbone):
    network = Ueanet(replace(TINY, backbone=backbone)).eval()
    images = torch.rand(1, 3, 64, 128)
    assert [tuple(maps.shape[1:]) for maps in network(images)] == [
        (1, 8, 16),
        (4, 8, 16),
        (8, 8, 16),
    ]
    stages = network.backbone.stages
    stages(images)[0].sum().backward()
    early = torch.nn.ModuleList(network.backbone.up_to(8)).parameters()
    assert set(early) == {each for each in stages.parameters() if each.grad is not None}
    assert network.backbone.up_to(0) == []


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"backbone": "resnet19"}, "no model called"),
        ({"backbone": "test_vit"}, "no convolutional stages"),
        ({"attention": "SE"}, "attention must be one of"),
        ({"size": (100, 64)}, "multiples of 32"),
        ({"strides": (16, 8)}, "finest first"),
        ({"channels": 20}, "multiple of 16"),
    ],
)
def test_an_impossible_network_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        Ueanet(replace(TINY, **changes))
