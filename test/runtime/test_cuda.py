"""The `cuda` back end on PyTorch's CPU device: all of it but pinning, streams and CUDA graphs."""

import numpy as np
import pytest

from rat_core import InputError, Tracker
from rat_core.runtime.backend import CpuBackend, open_backend
from rat_core.runtime.padding import PaddedRunner
from rat_core.runtime.signature import read_signature

torch = pytest.importorskip("torch")
TorchGpu = pytest.importorskip("rat_core.runtime.cuda").TorchGpu
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


def assert_pytorch_matches_onnx_runtime(model, calls):
    signature = read_signature(model)
    runner = PaddedRunner(signature, TorchGpu(model, signature, "fp32", device="cpu"))
    for inputs in calls:
        for got, expected in zip(runner.run(inputs), CpuBackend(model).run(inputs), strict=True):
            np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)


def test_every_shipped_model_matches_its_graph(shipped, samples_of):
    assert_pytorch_matches_onnx_runtime(shipped, samples_of(shipped))


def test_the_default_matches_its_graph_on_tracked_frames(default, frames):
    assert_pytorch_matches_onnx_runtime(default, frames)


@without_gpu
def test_a_graph_from_elsewhere_needs_onnx_runtimes_cuda_provider(reid):
    with pytest.raises(InputError, match=r"onnxruntime-gpu|finds no CUDA GPU"):
        open_backend("cuda", *reid)


@without_gpu
def test_tracking_without_a_gpu_is_a_clear_error():
    with pytest.raises(InputError, match=r"'cuda' cannot run: PyTorch .* finds no CUDA GPU"):
        Tracker(backend="cuda")


@without_gpu
def test_training_without_a_gpu_is_a_clear_error(tmp_path, capsys):
    from rat_core.cli.main import main

    assert main(["train", "--device", "cuda", "-o", str(tmp_path / "model.onnx")]) == 2
    assert "cannot train on the device 'cuda'" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
