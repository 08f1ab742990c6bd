"""Building a TensorRT engine from ONNX, in the one way that works from version 10.3 to 11.

`trt` is the `tensorrt` module, or `tensorrt_rtx`, whose builder needs no GPU.
"""

import logging
from functools import cache
from types import ModuleType
from typing import Any

from rat_core.errors import GpuError
from rat_core.runtime.layer_norm import without_layer_norm
from rat_core.runtime.signature import Signature

_log = logging.getLogger(__name__)
WORKSPACE = 1 << 30  # bytes; the default is all of the GPU's memory, which a Jetson shares


@cache
def logger_of(trt: ModuleType) -> Any:
    """TensorRT's one logger. It is cached, as TensorRT keeps using the first that it gets."""

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        """The stock one prints to standard output, in the middle of a command's JSON."""

        def log(self, severity: Any, message: str) -> None:
            is_error = int(severity) <= int(trt.ILogger.ERROR)
            _log.log(logging.ERROR if is_error else logging.DEBUG, "TensorRT: %s", message)

    return Logger()


def check_version(trt: ModuleType) -> None:
    """Raise GpuError if TensorRT lacks strongly typed networks, or 10.x's memory interface."""
    is_typed = hasattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED")
    if not (is_typed and hasattr(trt.ICudaEngine, "device_memory_size_v2")):
        raise GpuError(
            f"TensorRT {trt.__version__} is too old: 10.3 or later is needed, which on a Jetson "
            "comes with JetPack 6.1. Upgrade it, or choose the back end cpu"
        )


def build_engine(trt: ModuleType, graph: bytes, signature: Signature) -> bytes:
    """A serialised engine that computes in the graph's types, as version 11 has no FP16 flag."""
    builder = trt.Builder(logger_of(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger_of(trt))
    if not parser.parse(without_layer_norm(graph)):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise GpuError(f"TensorRT cannot read the graph: {causes}")

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # on by default, it multiplies with 10-bit mantissas
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE)
    profile = builder.create_optimization_profile()
    sizes = signature.sizes
    least, usual, most = sizes[0], sizes[(len(sizes) - 1) // 2], sizes[-1]
    for port in signature.inputs:
        profile.set_shape(port.name, *(port.shape_at(size) for size in (least, usual, most)))
    config.add_optimization_profile(profile)

    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise GpuError("TensorRT could not build an engine; its reasons are in the log")
    return bytes(engine)
