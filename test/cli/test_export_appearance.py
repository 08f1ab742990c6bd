"""From a timm model's name to tracks. This downloads ResNet-18 from the Hugging Face hub."""

import cv2
import numpy as np
import pytest

pytest.importorskip("timm")

import torch

from rat_core.models.reid import Reid, ReidArchitecture
from rat_core.runtime.model_file import open_model
from rat_core.runtime.networks import load_network
from rat_core.vision.appearance.embedder import open_appearance


def test_a_pretrained_backbone_is_exported_and_tracked_with(rat, tmp_path, mot_folder, scenery):
    path = tmp_path / "looks.onnx"
    command = "export-appearance", "resnet18.a1_in1k", "-o", path, "--size", 32, 64
    assert rat(*command).code == 0
    assert "--force" in rat(*command).err

    image = scenery((96, 64))
    rows = open_appearance(path, "cpu")(image, [[x, 0, x + 32, 64] for x in (0, 32, 64)])
    crops = torch.tensor(np.array(np.hsplit(image[:, :, ::-1], 3))).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        expected = torch.nn.functional.normalize(load_network(open_model(path))(crops))
    np.testing.assert_allclose(rows, expected, atol=1e-4)

    sequence = min(folder for folder in mot_folder.iterdir() if folder.is_dir())
    (sequence / "img1").mkdir(exist_ok=True)
    cv2.imwrite(str(sequence / "img1" / "000001.jpg"), scenery((640, 480)))
    track = "track", sequence, "-o", tmp_path / "out", "--camera", "--appearance", path, "-j", 1
    assert rat(*track).code == 0
    assert "skipped" in rat(*track).out
    path.touch()  # finished work is done again with a newer network
    assert "skipped" not in rat(*track).out


def test_an_unknown_name_is_refused(rat, tmp_path):
    result = rat("export-appearance", "resnet17", "-o", tmp_path / "looks.onnx")
    assert result.code == 2 and "resnet17" in result.err and not list(tmp_path.glob("looks*"))


@pytest.mark.parametrize("backbone", ["test_efficientnet", "test_convnext", "test_vit"])
def test_other_families_give_a_row_per_crop(backbone):
    network = Reid(ReidArchitecture(backbone)).eval()
    rows = network(torch.rand(3, 3, 128, 64))
    assert rows.ndim == 2 and len(rows) == 3 and rows.std(dim=0).any()
