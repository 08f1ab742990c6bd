"""Everything that runs on a GPU: `make test-gpu`.

These tests need only NumPy, Numba, ONNX Runtime, PyTorch, cuda-bindings and pytest. One that needs
more is skipped without it, and a back end that is there must work. RAT_GPU=required makes a missing
GPU a failure. RAT_GPU=stand-in puts the CPU in its place, which checks the tests and not the GPU.
"""

import gc
import os
from importlib import import_module

import numpy as np
import pytest

from rat_core import Tracker, Tracker3D
from rat_core.extras import is_installed
from rat_core.runtime.backend import CpuBackend, absence, open_backend
from rat_core.runtime.guard import TOLERANCE, disagreement
from rat_core.runtime.model_file import open_model, shipped_models
from rat_core.runtime.names import parse_backend
from rat_core.runtime.padding import PaddedRunner
from rat_core.runtime.signature import TOKEN_SIZES, Port, Signature, read_signature
from rat_core.simulation.crowd import crowd

STAND_IN = os.environ.get("RAT_GPU") == "stand-in"
DEVICE = "cpu" if STAND_IN else "cuda"


def why_not(part):
    """Why the back end `cuda` or `tensorrt`, or `cudart` under it, cannot run; None if it can."""
    if part == "cudart" and not is_installed("cuda.bindings"):
        return "the package cuda.bindings is not installed"
    if part != "cudart" and (absent := absence(part)):
        return absent
    if STAND_IN:
        return "nothing stands in for it" if part == "tensorrt" else None
    if part == "cuda":
        return None if import_module("torch").cuda.is_available() else "PyTorch finds no GPU"
    try:
        import_module("rat_core.runtime.cudart").gpu_name()
    except RuntimeError as error:
        return str(error)
    return None


def need(part):
    if reason := why_not(part):
        pytest.skip(f"{part} on a GPU: {reason}")


@pytest.fixture(autouse=True)
def pytorch_device(monkeypatch):
    if STAND_IN:
        gpu = pytest.importorskip("rat_core.runtime.cuda").TorchGpu
        monkeypatch.setattr(gpu.__init__, "__defaults__", (DEVICE,))


@pytest.fixture(params=["tensorrt", "tensorrt-fp16", "cuda"])
def name(request):
    need(parse_backend(request.param)[0])
    return request.param


@pytest.fixture
def cudart(request):
    need("cudart")
    if STAND_IN:
        request.getfixturevalue("host_cuda")
    return import_module("rat_core.runtime.cudart")


@pytest.mark.skipif(os.environ.get("RAT_GPU") != "required", reason="no GPU is required")
@pytest.mark.parametrize(("part", "package"), [("cuda", "torch"), ("cudart", "cuda.bindings")])
def test_each_package_that_is_here_finds_the_gpu(part, package):
    assert is_installed("torch") or is_installed("cuda.bindings")
    assert why_not(part) is None or not is_installed(package), why_not(part)


def test_every_shipped_graph_passes_its_self_check_and_is_captured(name, shipped):
    gpu = open_backend(name, shipped)
    assert (gpu.name, gpu.is_captured) == (name, not STAND_IN)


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


def test_tracks_in_metres_are_those_of_the_cpu(name):
    gpu, cpu = (Tracker3D("learned", backend=each) for each in (name, "cpu"))
    for frame in range(20):
        boxes = [[10 + frame, 8 * lane, 1, 4, 2, 2, 0] for lane in range(5)]
        tracks, expected = (each.update(boxes, [0.9] * 5, frame / 10) for each in (gpu, cpu))
    assert tracks.ids.tolist() == expected.ids.tolist() != []
    assert (gpu.backend, gpu.fallback) == (name, None)


class Echo:
    """TensorRT's buffers and graphs, with a copy on the device in place of its engine."""

    def __init__(self, cudart, during=lambda: None):
        self._cudart, self._stream, self._during = cudart, cudart.Stream(), during
        ports = (
            Port("rows", np.dtype("f4"), ("N", 5)),
            Port("pairs", np.dtype("i4"), ("P", 2)),
        )
        self.runner = PaddedRunner(Signature(ports, ports, TOKEN_SIZES), self)

    def prepare(self, inputs, outputs):
        call, cuda, stream = self._cudart.call, self._cudart.runtime, self._stream

        def bind(source, target):
            assert source.address % 256 == target.address % 256 == 0

            def compute():
                self._during()
                kind = cuda.cudaMemcpyKind.cudaMemcpyDeviceToDevice
                addresses = target.address, source.address
                call(cuda.cudaMemcpyAsync, *addresses, source.size, kind, stream.handle)

            return compute

        return self._cudart.launcher(stream, inputs, outputs, bind)

    def check(self):
        random = np.random.default_rng(0)
        for rows, pairs in random.integers(0, 2 ** random.integers(1, 14, (100, 1)), (100, 2)):
            sent = random.random((rows, 5), np.float32), random.integers(9, size=(pairs, 2))
            for got, expected in zip(self.runner.run(sent), sent, strict=True):
                np.testing.assert_array_equal(got, expected)


def test_pinned_buffers_and_graphs_carry_each_frame_at_every_size(cudart):
    first, second = Echo(cudart), Echo(cudart)
    assert first.runner.is_captured and second.runner.is_captured
    first.check()
    del first
    gc.collect()
    second.check()


def test_a_network_that_cannot_be_captured_runs_without_a_graph(cudart, caplog):
    if STAND_IN:
        cudart.runtime.can_capture = False
    echo = Echo(cudart, during=lambda: cudart.DeviceMemory(8))  # a capture forbids allocating
    assert not echo.runner.is_captured and "without a CUDA graph" in caplog.text
    echo.check()


def test_no_garbage_is_collected_during_a_capture(cudart):
    collecting = []
    Echo(cudart, during=lambda: collecting.append(gc.isenabled()))
    assert collecting == [True, False] * len(TOKEN_SIZES) and gc.isenabled()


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


def test_an_engine_is_reused_and_one_that_tensorrt_refuses_is_rebuilt(
    default, caplog, monkeypatch, tmp_path
):
    need("tensorrt")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    from rat_core.runtime import cudart
    from rat_core.runtime.engine_cache import cached_engine, engine_path

    version, gpu = import_module("tensorrt").__version__, cudart.gpu_name()
    path = engine_path(default.graph, read_signature(default), version, gpu, "fp32")
    cached_engine(path, lambda: bytes(1000), len)
    caplog.clear()
    for _ in range(2):
        assert open_backend("tensorrt", default).name == "tensorrt"
        assert caplog.text.count("Building") == 1


@pytest.mark.parametrize("model", ["default", "metres"])
def test_gradient_steps_follow_those_on_the_cpu(model):
    need("cuda")
    import torch

    from rat_core.training import metres_model, recipe
    from rat_core.training.devices import training_device
    from rat_core.training.fitting import fit
    from rat_core.training.optimiser import Optimiser

    task, plan = recipe.IMAGE_BOXES, recipe.Recipe()
    if model == "metres":
        task, plan = metres_model.TASK, metres_model.RECIPE
    examples, curves = task.examples(shipped_models()[model], (0,), 3, False), []
    for device in ("cpu", DEVICE):
        with training_device(device) as where:
            torch.manual_seed(0)
            network = task.network(plan.architecture, task.layout).to(where)
            optimiser, order = Optimiser(network, plan.learning_rate), np.random.default_rng(0)
            steps = np.linspace(0, 1, 60), plan.loss_weights, order, task.losses
            curves.append(list(fit(network, optimiser, examples, *steps)))
    cpu, gpu = np.array(curves)
    assert gpu[:3] == pytest.approx(cpu[:3], rel=0.02)  # Muon rounds to 16 bits, so they drift
    assert gpu[-10:].mean() == pytest.approx(cpu[-10:].mean(), rel=0.2)
    assert gpu[-10:].mean() < 0.9 * gpu[0]


@pytest.mark.parametrize(
    "command",
    [
        "--rounds 2 --clips 5 --steps 10",
        "stram --clips 2 --epochs 1 --batches 3",
        "ueanet --simulate 4 --epochs 2 --backbone test_resnet --no-pretrained --size 160 96",
    ],
    ids=["default", "stram", "ueanet"],
)
def test_a_model_trained_on_the_gpu_runs_there(command, tmp_path):
    need("cuda")
    for package in ("cv2", "onnxscript", "rosbags", "safetensors", "timm"):
        pytest.importorskip(package, reason="`rat train` needs the package and its train extra")
    from rat_core.cli.main import main

    model = tmp_path / "model.onnx"
    assert main(["train", *command.split(), "--device", DEVICE, "-o", str(model)]) == 0
    assert open_backend("cuda", open_model(model)).name == "cuda"


@pytest.mark.parametrize("layout", ["yolov8", "yolo-nms", "yolox", "detr", "rt-detr-official"])
def test_an_exported_detector_finds_its_box(name, layout, red_finder, red_patch):
    from onnxruntime import get_available_providers

    from rat_core.vision.detector import open_detector

    if name == "cuda" and "CUDAExecutionProvider" not in get_available_providers():
        pytest.skip("onnxruntime-gpu is not installed")
    detector, box = open_detector(red_finder(layout), name), [120, 60, 220, 200]
    np.testing.assert_allclose(detector.detect(red_patch(box)).boxes, [box], atol=4)
    assert detector.backend.name == name
