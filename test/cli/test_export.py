import shutil

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.runtime.backend import absence
from rat_core.runtime.model_file import open_model, shipped_models
from rat_core.simulation.crowd import crowd

DEFAULT = shipped_models()["default"]


def test_the_default_is_written_with_its_weights(rat, tmp_path):
    assert rat("export", "-o", tmp_path / "new" / "model.onnx").code == 0
    for suffix in (".onnx", ".safetensors"):
        written = (tmp_path / "new" / "model").with_suffix(suffix)
        assert written.read_bytes() == DEFAULT.with_suffix(suffix).read_bytes()


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_is_found_by_name(rat, tmp_path, name):
    assert rat("export", "--model", name, "-o", tmp_path / "model.onnx").code == 0
    assert (tmp_path / "model.onnx").read_bytes() == shipped_models()[name].read_bytes()


def test_a_half_precision_graph_tracks_like_the_full_one(rat, tmp_path):
    pytest.importorskip("onnx")
    path = tmp_path / "half.onnx"
    assert rat("export", "--precision", "fp16", "-o", path).code == 0
    assert open_model(path).about["precision"] == "fp16"
    assert path.stat().st_size < 0.7 * DEFAULT.stat().st_size
    half, full = Tracker(model=path, backend="cpu"), Tracker(backend="cpu")
    for frame in crowd(5, 20):
        got, expected = half.update(*frame), full.update(*frame)
    assert len(got) and np.allclose(got.boxes, expected.boxes, atol=0.1)


def test_nothing_is_replaced_by_a_slip(rat, tmp_path):
    mine = tmp_path / "mine.onnx"
    mine.write_bytes(b"days of training")
    assert "--force" in rat("export", "-o", mine).err
    assert mine.read_bytes() == b"days of training"
    shutil.copy(DEFAULT, mine)
    ran = rat("export", "--model", mine, "--precision", "fp16", "-o", mine, "--force")
    assert ran.code == 2 and "the model itself" in ran.err
    assert mine.read_bytes() == DEFAULT.read_bytes()


def test_a_bad_model_or_name_writes_nothing(rat, tmp_path):
    assert "cannot read" in rat("export", "--model", "nil.onnx", "-o", tmp_path / "a.onnx").err
    assert "ends in .onnx" in rat("export", "-o", tmp_path / "a.engine").err
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not absence("tensorrt"), reason="TensorRT is installed")
def test_an_engine_needs_tensorrt(rat):
    ran = rat("export", "--engine")
    assert ran.code != 0 and "[tensorrt]" in ran.err
