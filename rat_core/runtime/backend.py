"""The one interface through which every network runs, and the choice of where it does."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np

from rat_core.errors import InputError
from rat_core.extras import install_command, is_installed
from rat_core.runtime.guard import Compared, GuardedBackend, self_check
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.names import parse_backend
from rat_core.runtime.onnx_cuda import OnnxGpu
from rat_core.runtime.padding import Gpu, PaddedRunner
from rat_core.runtime.signature import Signature, exact_signature, read_signature

_log = logging.getLogger(__name__)
_PACKAGES = {
    "tensorrt": ("tensorrt", "cuda.bindings", "onnx"),
    "cuda": ("torch",),
}


class Backend(Protocol):
    """A network that is ready to run. It can be copied and pickled.

    Each input's first dimension is free, and rows of zeros added to it change no result.
    """

    @property
    def name(self) -> str:
        """Where the network runs now. A GPU fault changes it to "cpu"."""

    @property
    def fallback(self) -> str | None:
        """What went wrong with the GPU, if anything did. Having none is not a fault."""

    def run(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """The graph's outputs, valid until the next call."""


class CpuBackend:
    """ONNX Runtime on the CPU. `fallback` is the GPU fault that led here, if there was one."""

    name = "cpu"

    def __init__(self, model: ModelFile, fallback: str | None = None) -> None:
        self._model, self.fallback = model, fallback
        self._inputs = [each.name for each in model.session.get_inputs()]
        self._outputs = [each.name for each in model.session.get_outputs()]

    def run(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return self._model.session.run(self._outputs, dict(zip(self._inputs, inputs, strict=False)))


class GpuBackend(GuardedBackend):
    """A network on a GPU, checked against the CPU. Arguments are those of `open_backend`.

    GPU memory cannot be copied, so a copy opens the back end again by the name that was asked for.
    """

    def __init__(
        self,
        name: str,
        model: ModelFile,
        example: Sequence[np.ndarray] | None,
        compared: Compared | None = None,
    ) -> None:
        runtime, precision = parse_backend(name.replace("auto", "tensorrt"))
        model = model.with_weights() if runtime == "cuda" and model.about else model
        self._arguments = name, model, example, compared
        if example and compared:
            signature, samples = exact_signature(model, example), iter([example])
        else:
            signature = read_signature(model, example)
            samples = signature.samples()
        gpu = PaddedRunner(signature, _gpu_class(runtime, model)(model, signature, precision))
        cpu = CpuBackend(model)
        is_half = precision == "fp16" or model.about.get("precision") == "fp16"
        is_half |= any(port.dtype == np.float16 for port in signature.inputs)
        sized = zip(signature.sizes, samples, strict=True)
        self_check(gpu, cpu, sized, "fp16" if is_half else "fp32", compared or list)
        super().__init__(runtime if precision == "fp32" else f"{runtime}-{precision}", gpu, cpu)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.fallback:
            return CpuBackend, (self._arguments[1], self.fallback)
        return open_backend, self._arguments


def open_backend(
    name: str,
    model: ModelFile,
    example: Sequence[np.ndarray] | None = None,
    compared: Compared | None = None,
) -> Backend:
    """Make a model ready to run.

    Args:
        name: One of `names.BACKENDS`. "auto" takes TensorRT if that works, and else the CPU.
        model: The network.
        example: Inputs, needed only if the graph leaves more than their first dimension free.
        compared: For a graph that runs on the example's shapes alone: picks what a GPU must
            agree with the CPU on, of the example's outputs.
    """
    runtime = require_runtime(name, model)
    if runtime == "cpu":
        return CpuBackend(model)
    if runtime == "auto":
        return _tensorrt_or_cpu(name, model, example, compared)
    try:
        return GpuBackend(name, model, example, compared)
    except Exception as error:  # drivers and their bindings raise all sorts
        raise InputError(f"the back end {name!r} cannot run: {error}") from error


def require_runtime(name: str, model: ModelFile) -> str:
    """A back end's runtime. Raises InputError if a package that it needs for `model` is absent."""
    runtime, _ = parse_backend(name)
    needs_packages = runtime == "tensorrt" or (runtime == "cuda" and model.about)
    if needs_packages and (absent := absence(runtime)):
        install = install_command(_PACKAGES[runtime][0])
        raise InputError(f"the back end {name!r} cannot run: {absent}; try {install}")
    return runtime


@cache
def absence(runtime: str) -> str | None:
    """Which package this GPU runtime lacks, if any. Found without importing them."""
    for package in _PACKAGES[runtime]:
        if not is_installed(package):
            return f"the package {package} is not installed"
    return None


def _tensorrt_or_cpu(
    name: str, model: ModelFile, example: Sequence[np.ndarray] | None, compared: Compared | None
) -> Backend:
    if absent := absence("tensorrt"):
        _log.info("%s runs on the CPU: %s", model.path.name, absent)
        return CpuBackend(model)
    try:
        backend = GpuBackend(name, model, example, compared)
    except Exception as error:
        _log.warning("%s runs on the CPU, as TensorRT cannot run it: %s", model.path.name, error)
        return CpuBackend(model, f"TensorRT cannot run: {error}")
    _log.info("%s runs on %s, which agrees with the CPU", model.path.name, backend.name)
    return backend


def _gpu_class(runtime: str, model: ModelFile) -> Callable[[ModelFile, Signature, str], Gpu]:
    """Imported only now, as each needs optional packages that are slow to load."""
    if runtime == "cuda" and not model.about:
        return OnnxGpu
    if runtime == "cuda":
        from rat_core.runtime.cuda import TorchGpu

        return TorchGpu
    from rat_core.runtime.tensorrt import TensorRtGpu

    return TensorRtGpu
