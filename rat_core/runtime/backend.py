"""The one interface through which every network runs, and the choice of where it does."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np

from rat_core.errors import InputError
from rat_core.extras import install_command, is_installed
from rat_core.runtime.guard import GuardedBackend, self_check
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.names import parse_backend
from rat_core.runtime.padding import Gpu, PaddedRunner
from rat_core.runtime.signature import Signature, read_signature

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

    def __init__(self, name: str, model: ModelFile, example: Sequence[np.ndarray] | None) -> None:
        runtime, precision = parse_backend(name.replace("auto", "tensorrt"))
        model = model.with_weights() if runtime == "cuda" and model.about else model
        self._arguments = name, model, example
        signature = read_signature(model, example)
        gpu = PaddedRunner(signature, _gpu_class(runtime)(model, signature, precision))
        cpu = CpuBackend(model)
        is_half = precision == "fp16" or model.about.get("precision") == "fp16"
        self_check(gpu, cpu, signature, "fp16" if is_half else "fp32")
        super().__init__(runtime if precision == "fp32" else f"{runtime}-{precision}", gpu, cpu)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.fallback:
            return CpuBackend, (self._arguments[1], self.fallback)
        return open_backend, self._arguments


def open_backend(
    name: str, model: ModelFile, example: Sequence[np.ndarray] | None = None
) -> Backend:
    """Make a model ready to run.

    Args:
        name: One of `names.BACKENDS`. "auto" takes TensorRT if that works, and else the CPU.
        model: The network.
        example: Inputs, needed only if the graph leaves more than their first dimension free.
    """
    runtime, _ = parse_backend(name)
    if runtime == "cpu":
        return CpuBackend(model)
    if runtime == "auto":
        return _tensorrt_or_cpu(name, model, example)
    if absent := absence(runtime):
        install = install_command(_PACKAGES[runtime][0])
        raise InputError(f"the back end {name!r} cannot run: {absent}; try {install}")
    try:
        return GpuBackend(name, model, example)
    except Exception as error:  # drivers and their bindings raise all sorts
        raise InputError(f"the back end {name!r} cannot run: {error}") from error


@cache
def absence(runtime: str) -> str | None:
    """Which package this GPU runtime lacks, if any. Found without importing them."""
    for package in _PACKAGES[runtime]:
        if not is_installed(package):
            return f"the package {package} is not installed"
    return None


def _tensorrt_or_cpu(name: str, model: ModelFile, example: Sequence[np.ndarray] | None) -> Backend:
    if absent := absence("tensorrt"):
        _log.info("%s runs on the CPU: %s", model.path.name, absent)
        return CpuBackend(model)
    try:
        backend = GpuBackend(name, model, example)
    except Exception as error:
        _log.warning("%s runs on the CPU, as TensorRT cannot run it: %s", model.path.name, error)
        return CpuBackend(model, f"TensorRT cannot run: {error}")
    _log.info("%s runs on %s, which agrees with the CPU", model.path.name, backend.name)
    return backend


def _gpu_class(runtime: str) -> Callable[[ModelFile, Signature, str], Gpu]:
    """Imported only now, as each needs optional packages that are slow to load."""
    if runtime == "cuda":
        from rat_core.runtime.cuda import TorchGpu

        return TorchGpu
    from rat_core.runtime.tensorrt import TensorRtGpu

    return TensorRtGpu
