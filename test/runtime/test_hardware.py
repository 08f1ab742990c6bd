"""The GPU back ends on a real GPU: `make test-gpu`.

Only a missing package or GPU skips these tests. A back end that is there must work.
"""

import gc
import os
from importlib import import_module

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.cli.main import main
from rat_core.runtime.backend import CpuBackend, absence, open_backend
from rat_core.runtime.guard import TOLERANCE, disagreement
from rat_core.runtime.model_file import open_model
from rat_core.runtime.names import parse_backend
from rat_core.runtime.signature import read_signature
from rat_core.simulation.crowd import crowd


def why_not(runtime):
    if absent := absence(runtime):
        return absent
    if runtime == "cuda":
        return None if import_module("torch").cuda.is_available() else "PyTorch finds no GPU"
    try:
        import_module("rat_core.runtime.cudart").gpu_name()
    except RuntimeError as error:
        return str(error)
    return None


def need(runtime):
    if reason := why_not(runtime):
        pytest.skip(f"{runtime} on a GPU: {reason}")


@pytest.fixture(params=["tensorrt", "tensorrt-fp16", "cuda"])
def name(request):
    need(parse_backend(request.param)[0])
    return request.param


@pytest.mark.skipif(not os.environ.get("RAT_EXPECT_GPU"), reason="only `make test-gpu` expects one")
def test_there_is_a_gpu_to_test():
    reasons = [why_not("tensorrt"), why_not("cuda")]
    assert None in reasons, reasons


def test_every_shipped_graph_passes_its_self_check_and_is_captured(name, shipped):
    gpu = open_backend(name, shipped)
    assert gpu.name == name and gpu.is_captured


def test_tracked_frames_agree_with_the_cpu(name, default, frames):
    gpu, limit = open_backend(name, default), TOLERANCE["fp16"] if "fp16" in name else 1e-4
    gc.collect()
    for inputs in frames:
        assert disagreement(gpu.run(inputs), CpuBackend(default).run(inputs)) < limit
    assert gpu.fallback is None


@pytest.mark.parametrize("objects", [20, 200, 5000], ids=["20", "200", "above the largest size"])
def test_two_trackers_on_one_gpu_report_what_the_cpu_does(name, objects):
    *trackers, cpu = Tracker(backend=name), Tracker(backend=name), Tracker(backend="cpu")
    same = total = 0
    for frame in crowd(objects, 20):
        expected = set(cpu.update(*frame).detection_indices)
        for tracker in trackers:
            reported = set(tracker.update(*frame).detection_indices)
            same, total = same + len(reported & expected), total + len(reported | expected)
    assert same > 0.98 * total  # rounding may turn a near-tie
    assert [tracker.backend for tracker in trackers] == [name, name]


def test_auto_chooses_tensorrt():
    need("tensorrt")
    tracker = Tracker()
    assert (tracker.backend, tracker.fallback) == ("tensorrt", None)


def test_a_users_image_network_runs_on_tensorrt(reid):
    need("tensorrt")
    model, example = reid
    gpu = open_backend("tensorrt", model, example)
    crops = [np.random.default_rng(0).random((7, 3, 64, 32), np.float32)]
    assert disagreement(gpu.run(crops), CpuBackend(model).run(crops)) < 1e-4
    assert gpu.fallback is None


def test_an_engine_is_reused_and_one_that_tensorrt_refuses_is_rebuilt(default, caplog):
    need("tensorrt")
    from rat_core.runtime import cudart
    from rat_core.runtime.engine_cache import cached_engine, engine_path

    version, gpu = import_module("tensorrt").__version__, cudart.gpu_name()
    path = engine_path(default.graph, read_signature(default), version, gpu, "fp32")
    path.unlink(missing_ok=True)
    cached_engine(path, lambda: bytes(1000), len)
    caplog.clear()
    for _ in range(2):
        assert open_backend("tensorrt", default).name == "tensorrt"
        assert caplog.text.count("Building") == 1


def test_training_on_the_gpu(tmp_path):
    need("cuda")
    model = tmp_path / "model.onnx"
    sizes = ["--rounds", "2", "--clips", "5", "--steps", "10"]
    assert main(["train", "--device", "cuda", *sizes, "-o", str(model)]) == 0
    assert open_backend("cuda", open_model(model)).name == "cuda"
