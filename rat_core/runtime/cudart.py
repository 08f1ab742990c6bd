"""The few CUDA runtime calls that TensorRT needs around it, as objects that free themselves."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import runtime

from rat_core.errors import GpuError
from rat_core.runtime.capture import Start, captured_if_possible
from rat_core.runtime.padding import Launcher, Region


def call(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """Call a CUDA function and return its result, if any. Raise GpuError for a bad status."""
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # how cuda-bindings 12.8 reports a missing driver
        raise GpuError(f"there is no NVIDIA driver: {error}") from error
    if status == runtime.cudaError_t.cudaErrorInsufficientDriver:
        raise GpuError("there is no NVIDIA driver, or it is too old for this cuda-bindings")
    if status != runtime.cudaError_t.cudaSuccess:
        raise GpuError(f"{function.__name__} gave {status.name}")
    return results[0] if results else None


def gpu_name() -> str:
    properties = call(runtime.cudaGetDeviceProperties, call(runtime.cudaGetDevice))
    name = properties.name.partition(b"\0")[0].decode()
    return f"{name} sm{properties.major}{properties.minor}"


def pinned_zeros(size: int) -> np.ndarray:
    """Page-locked bytes, which last as long as any view of them."""
    address = call(runtime.cudaMallocHost, size)
    memory = (ctypes.c_uint8 * size).from_address(address)
    _release_with(memory, runtime.cudaFreeHost, address)
    array = np.ctypeslib.as_array(memory)
    array.fill(0)
    return array


class DeviceMemory:
    def __init__(self, size: int) -> None:
        self.size = max(size, 1)  # no bytes would have a null address
        self.address = call(runtime.cudaMalloc, self.size)  # aligned to 256 bytes
        _release_with(self, runtime.cudaFree, self.address)


class Stream:
    def __init__(self) -> None:
        self.handle = call(runtime.cudaStreamCreateWithFlags, runtime.cudaStreamNonBlocking)
        _release_with(self, runtime.cudaStreamDestroy, self.handle)

    def upload(self, source: np.ndarray, target: DeviceMemory) -> None:
        kind = runtime.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._copy(target.address, source.ctypes.data, source.nbytes, kind)

    def download(self, source: DeviceMemory, target: np.ndarray) -> None:
        kind = runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost
        self._copy(target.ctypes.data, source.address, target.nbytes, kind)

    def wait(self) -> None:
        call(runtime.cudaStreamSynchronize, self.handle)

    def _copy(self, target: int, source: int, size: int, kind: Any) -> None:
        call(runtime.cudaMemcpyAsync, target, source, size, kind, self.handle)


class CudaGraph:
    """A recording of the work that `enqueue` puts on the stream, replayed by one call."""

    def __init__(self, stream: Stream, enqueue: Callable[[], None]) -> None:
        self._stream = stream
        self._enqueue = enqueue  # it holds the memory that the recording points to
        mode = runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call(runtime.cudaStreamBeginCapture, stream.handle, mode)
        try:
            enqueue()
        finally:
            graph = call(runtime.cudaStreamEndCapture, stream.handle)
            _release_with(self, runtime.cudaGraphDestroy, graph)
        self._executable = call(runtime.cudaGraphInstantiate, graph, 0)
        _release_with(self, runtime.cudaGraphExecDestroy, self._executable)

    def enqueue(self) -> None:
        call(runtime.cudaGraphLaunch, self._executable, self._stream.handle)


def launcher(
    stream: Stream,
    inputs: Sequence[Region],
    outputs: Sequence[Region],
    bind: Callable[[DeviceMemory, DeviceMemory], Start],
) -> Launcher:
    """Pinned buffers, and one CUDA graph that copies in, runs a network and copies out.

    `bind` takes the inputs' and outputs' device memory, and returns what starts the network.
    """
    host_in, host_out = (pinned_zeros(each[-1].stop) for each in (inputs, outputs))
    device_in, device_out = (DeviceMemory(each[-1].stop) for each in (inputs, outputs))
    compute = bind(device_in, device_out)

    def enqueue() -> None:
        stream.upload(host_in, device_in)
        compute()
        stream.download(device_out, host_out)

    enqueue()  # the first run finishes setting up, which cannot be captured
    stream.wait()
    start, is_captured = captured_if_possible(enqueue, lambda work: CudaGraph(stream, work).enqueue)

    def launch() -> None:
        start()
        stream.wait()

    return Launcher(host_in, host_out, launch, is_captured)


def _release_with(owner: object, release: Callable[[Any], Any], handle: Any) -> None:
    """The status is ignored, since after a fault every call fails. An exit frees everything."""
    weakref.finalize(owner, release, handle).atexit = False
