"""Models to run, frames to run them on, and what stands in for a GPU where there is none.

`make test-gpu` loads this without test/conftest.py, so it may import no more than that command has.
"""

import ctypes
import importlib
import sys
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.runtime import backend
from rat_core.runtime.model_file import open_graph, open_model, shipped_models
from rat_core.runtime.padding import Launcher
from rat_core.runtime.signature import read_signature
from rat_core.simulation.crowd import crowd
from rat_core.tracking.learned.associator import LearnedAssociator


@pytest.fixture(scope="session", params=shipped_models())
def shipped(request):
    return open_model(shipped_models()[request.param])


@pytest.fixture(scope="session")
def default():
    return open_model(shipped_models()["default"])


@pytest.fixture(scope="session")
def frames(default):
    """The network's inputs as the tracker makes them, for crowds that grow and shrink."""
    seen = []

    class Recorder(backend.CpuBackend):
        def run(self, inputs):
            seen.append(inputs)
            return super().run(inputs)

    for objects in (3, 100, 30, 70, 1):
        tracker = Tracker(LearnedAssociator(Recorder(default)))
        for frame in crowd(objects, 4):
            tracker.update(*frame)
    return seen


@pytest.fixture
def graph_from(tmp_path):
    """A model without metadata, as a user's own is, from ONNX's text format."""
    parser = pytest.importorskip("onnx.parser")

    def make(text):
        graph = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> graph {text}')
        (tmp_path / "own.onnx").write_bytes(graph.SerializeToString())
        return open_graph(tmp_path / "own.onnx")

    return make


@pytest.fixture
def reid(graph_from):
    """An image network that leaves its batch, height and width free, and an input for it."""
    model = graph_from("""(float[?, 3, H, W] crops) => (float[?, ?] looks)
        <float[2, 3, 1, 1] kernel = {1, -2, 3, 0.5, 0.1, -1}> {
            maps = Conv(crops, kernel)
            pooled = GlobalAveragePool(maps)
            looks = Flatten(pooled)
        }""")
    return model, [np.ones((1, 3, 64, 32), np.float32)]


@pytest.fixture
def host_gpu(monkeypatch):
    """ONNX Runtime on the padded buffers, in TensorRT's place. It shows nothing about a GPU."""

    class HostGpu:
        launches = 0

        def __init__(self, model, signature=None, precision="fp32"):
            self._cpu = backend.CpuBackend(model)

        def prepare(self, inputs, outputs):
            host_in, host_out = (np.zeros(each[-1].stop, np.uint8) for each in (inputs, outputs))

            def launch():
                HostGpu.launches += 1
                results = self._cpu.run([region.within(host_in) for region in inputs])
                for region, result in zip(outputs, results, strict=True):
                    region.within(host_out)[:] = HostGpu.spoil(result)

            return Launcher(host_in, host_out, launch, False)

        @staticmethod
        def spoil(result):
            return result

    monkeypatch.setattr(backend, "absence", lambda runtime: None)
    monkeypatch.setattr(backend, "_gpu_class", lambda *_: HostGpu)
    return HostGpu


@pytest.fixture
def samples_of():
    """Random inputs for a model's three smallest sizes."""
    return lambda model: list(read_signature(model).samples())[:3]


@pytest.fixture(scope="session")
def rtx():
    return pytest.importorskip("tensorrt_rtx")


@pytest.fixture(scope="session")
def gpu_name():
    """None if CUDA finds no GPU."""
    pytest.importorskip("cuda.bindings")
    from rat_core.runtime import cudart

    try:
        return cudart.gpu_name()
    except RuntimeError:
        return None


@pytest.fixture
def rtx_as_tensorrt(rtx, gpu_name, monkeypatch):
    """A machine with TensorRT and CUDA's bindings, both real, but no GPU."""
    if gpu_name:
        pytest.skip("this is about a machine without a GPU")
    monkeypatch.setitem(sys.modules, "tensorrt", rtx)
    monkeypatch.delitem(sys.modules, "rat_core.runtime.tensorrt", raising=False)
    backend.absence.cache_clear()
    yield importlib.import_module("rat_core.runtime.tensorrt")
    del sys.modules["rat_core.runtime.tensorrt"]
    backend.absence.cache_clear()


class HostCuda:
    """`cuda.bindings.runtime`, where work is done only when a stream is waited for."""

    def __init__(self, real):
        self.real, self.calls = real, Counter()
        self.blocks, self.graphs = {}, {}
        self.queue, self.capture, self.can_capture = [], None, True

    def __getattr__(self, name):
        real = getattr(self.real, name)
        if isinstance(real, type) or not callable(real):
            return real

        def function(*arguments):
            with suppress(RuntimeError):  # how release 12.8 reports a missing driver
                real(*arguments)
            self.calls[name] += 1
            if name == "cudaStreamEndCapture" and not self.can_capture:
                self.capture = None
                return self.real.cudaError_t.cudaErrorStreamCaptureInvalidated, None
            effect = vars(HostCuda).get("_" + name.removeprefix("cuda"), lambda *_: None)
            return self.real.cudaError_t.cudaSuccess, effect(self, *arguments)

        function.__name__ = name
        return function

    def memory(self, address, size):
        """Fails unless these bytes lie within one live allocation."""
        start = max(start for start in self.blocks if start <= address)
        assert address + size <= start + len(self.blocks[start])
        return self.blocks[start][address - start :][:size]

    def enqueue(self, work):
        (self.queue if self.capture is None else self.capture).append(work)

    def _Malloc(self, size):
        block = np.full(size + 256, 0xFF, np.uint8)
        block = block[-block.ctypes.data % 256 :][:size]
        self.blocks[block.ctypes.data] = block
        return block.ctypes.data

    def _Free(self, address):
        del self.blocks[address]

    _MallocHost, _FreeHost = _Malloc, _Free

    def _MemcpyAsync(self, target, source, size, kind, stream):
        self.enqueue(lambda: np.copyto(self.memory(target, size), self.memory(source, size)))

    def _StreamSynchronize(self, stream):
        while self.queue:
            self.queue.pop(0)()

    def _StreamBeginCapture(self, stream, mode):
        self.capture = []

    def _StreamEndCapture(self, stream):
        self.graphs[number := len(self.graphs) + 1], self.capture = self.capture, None
        return self.real.cudaGraph_t(number)

    def _GraphInstantiate(self, graph, flags):
        return self.real.cudaGraphExec_t(int(graph))

    def _GraphLaunch(self, graph, stream):
        self.queue += self.graphs[int(graph)]

    def _StreamCreateWithFlags(self, flags):
        return self.real.cudaStream_t(7)

    def _GetDevice(self):
        return 0

    def _GetDeviceProperties(self, device):
        properties = self.real.cudaDeviceProp()
        ctypes.memmove(properties.getPtr(), b"No GPU", 6)
        return properties


@pytest.fixture
def host_cuda(monkeypatch):
    """Host memory in the GPU's place. The real bindings still check each call's arguments."""
    pytest.importorskip("cuda.bindings")
    from rat_core.runtime import cudart

    monkeypatch.setattr(cudart, "runtime", HostCuda(cudart.runtime))
    return cudart.runtime
