"""The bookkeeping of the `tensorrt` back end: addresses, lifetimes and calls per frame.

The engine is really built, and every CUDA call goes through the real bindings, which check its
arguments. But there is no driver, so host memory and ONNX Runtime then play the GPU's part: this
is no evidence that inference works on one. For that, see test_hardware.py.
"""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

from rat_core.runtime.backend import CpuBackend, open_backend
from rat_core.runtime.engine_cache import engine_folder
from rat_core.runtime.guard import disagreement
from rat_core.runtime.signature import read_signature


class HostContext:
    def __init__(self, cuda, model):
        self._cuda, self._cpu, self._signature = cuda, CpuBackend(model), read_signature(model)
        self.ports = {p.name: p for p in self._signature.inputs + self._signature.outputs}
        self._addresses = {}

    def set_input_shape(self, name, shape):
        self._size = shape[0]
        return True

    def get_tensor_shape(self, name):
        return self.ports[name].shape_at(self._size)

    def set_device_memory(self, address, size):
        self._scratch = address, size

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return address % 256 == 0

    def execute_async_v3(self, stream):
        self._cuda.enqueue(self._compute)
        return stream == 7

    def _compute(self):
        self._cuda.memory(*self._scratch)
        results = self._cpu.run([self._tensor(port) for port in self._signature.inputs])
        for port, result in zip(self._signature.outputs, results, strict=True):
            self._tensor(port)[:] = result

    def _tensor(self, port):
        shape = port.shape_at(self._size)
        memory = self._cuda.memory(self._addresses[port.name], np.prod(shape) * port.dtype.itemsize)
        return memory.view(port.dtype).reshape(shape)


@pytest.fixture
def cuda(rtx_as_tensorrt, host_cuda, rtx, default, monkeypatch, tmp_path):
    cuda = host_cuda
    ports, types = HostContext(cuda, default).ports, {"f": rtx.float32, "i": rtx.int32}
    engine = SimpleNamespace(
        device_memory_size_v2=1000,
        create_execution_context=lambda strategy: HostContext(cuda, default),
        get_tensor_dtype=lambda name: types[ports[name].dtype.kind],
    )
    runtime = SimpleNamespace(deserialize_cuda_engine=lambda built: engine)
    for stand_in, real in [
        (HostContext, rtx.IExecutionContext),
        (engine, rtx.ICudaEngine),
        (runtime, rtx.Runtime),
    ]:
        assert all(hasattr(real, name) for name in vars(stand_in) if name[0] != "_")
    monkeypatch.setattr(rtx, "Runtime", lambda logger: runtime)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return cuda


@pytest.mark.parametrize(
    ("can_capture", "calls"),
    [
        (True, {"cudaGraphLaunch": 1, "cudaStreamSynchronize": 1}),
        (False, {"cudaMemcpyAsync": 2, "cudaStreamSynchronize": 1}),
    ],
)
def test_a_frame_is_one_launch_and_allocates_nothing(cuda, default, frames, can_capture, calls):
    cuda.can_capture = can_capture
    gpu = open_backend("tensorrt", default)
    gc.collect()
    for inputs in frames:
        cuda.calls.clear()
        assert disagreement(gpu.run(inputs), CpuBackend(default).run(inputs)) < 1e-5
        assert cuda.calls == calls
    assert (gpu.name, gpu.is_captured) == ("tensorrt", can_capture)


def test_memory_is_freed_but_never_under_an_output(cuda, default, frames):
    outputs = open_backend("tensorrt", default).run(frames[0])
    gc.collect()
    assert len(cuda.blocks) == 1
    assert disagreement(outputs, CpuBackend(default).run(frames[0])) < 1e-5
    del outputs
    assert not cuda.blocks
    assert cuda.calls["cudaGraphExecDestroy"] == cuda.calls["cudaGraphInstantiate"] > 0


def test_an_engine_exported_ahead_is_not_built_again(cuda, default, caplog):
    from rat_core.cli.main import main

    assert main(["export", "--engine", "--precision", "fp16"]) == 0
    (engine,) = engine_folder().glob("*.engine")
    assert engine.name.endswith("-No_GPU_sm00-fp16.engine")
    assert open_backend("auto-fp16", default).name == "tensorrt-fp16"
    assert caplog.text.count("Building") == 1
