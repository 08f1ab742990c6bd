"""The `tensorrt` back end: one engine, with a context and a CUDA graph for each size."""

from collections.abc import Sequence
from typing import Any

import tensorrt as trt

from rat_core.errors import GpuError
from rat_core.runtime import cudart
from rat_core.runtime.capture import Start
from rat_core.runtime.engine_builder import build_engine, check_version, logger_of
from rat_core.runtime.engine_cache import cached_engine, engine_path
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.padding import Launcher, Region
from rat_core.runtime.signature import Signature


class TensorRtGpu:
    """A `padding.Gpu` that loads the model's engine from the cache, or builds it."""

    def __init__(self, model: ModelFile, signature: Signature, precision: str) -> None:
        def build() -> bytes:
            if precision == "fp32":
                return build_engine(trt, model.graph, signature)
            from rat_core.runtime.precision import to_half  # slow to import

            return build_engine(trt, to_half(model.graph), signature)

        check_version(trt)
        gpu = cudart.gpu_name()  # before TensorRT starts, as this fails cleanly without a GPU
        path = engine_path(model.graph, signature, trt.__version__, gpu, precision)
        runtime = trt.Runtime(logger_of(trt))  # the bindings keep it alive for its engines
        self._engine = cached_engine(path, build, runtime.deserialize_cuda_engine)
        self._stream = cudart.Stream()
        # Sizes never run at the same time, so they share their working memory.
        self._scratch = cudart.DeviceMemory(self._engine.device_memory_size_v2)

    def prepare(self, inputs: Sequence[Region], outputs: Sequence[Region]) -> Launcher:
        context = self._context_for(inputs)

        def compute() -> None:  # through self, which keeps the working memory alive
            if not context.execute_async_v3(int(self._stream.handle)):
                raise GpuError("TensorRT could not start the network")

        def bind(device_in: cudart.DeviceMemory, device_out: cudart.DeviceMemory) -> Start:
            self._bind(context, inputs, device_in)
            self._bind(context, outputs, device_out)
            return compute

        return cudart.launcher(self._stream, inputs, outputs, bind)

    def _context_for(self, inputs: Sequence[Region]) -> Any:
        """A new one, because changing a context's shapes spoils the graphs captured from it."""
        own_memory = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        context = self._engine.create_execution_context(own_memory)
        if context is None:
            raise GpuError("TensorRT could not make an execution context")
        for region in inputs:
            if not context.set_input_shape(region.name, region.shape):
                raise GpuError(f"the engine refuses the shape {region.shape} for {region.name!r}")
        context.set_device_memory(self._scratch.address, self._scratch.size)
        return context

    def _bind(self, context: Any, regions: Sequence[Region], memory: cudart.DeviceMemory) -> None:
        for name, dtype, shape, start, _ in regions:
            engine_dtype = trt.nptype(self._engine.get_tensor_dtype(name))
            if dtype != engine_dtype or shape != tuple(context.get_tensor_shape(name)):
                raise GpuError(f"the engine's {name!r} is not {dtype} of shape {shape}")
            if not context.set_tensor_address(name, memory.address + start):
                raise GpuError(f"the engine refuses the address of {name!r}")
