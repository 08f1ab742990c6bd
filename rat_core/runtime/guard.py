"""Checking a GPU against the CPU: at the start, and for errors on every frame."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from rat_core.errors import GpuError
from rat_core.runtime.padding import PaddedRunner

_log = logging.getLogger(__name__)
TOLERANCE = {"fp32": 1e-3, "fp16": 3e-2}  # of `disagreement`
Compared = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]  # what must agree, of the outputs


class Runner(Protocol):
    def run(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]: ...


def disagreement(outputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest difference, relative to its output's largest value if that is over 1."""
    worst = 0.0
    for output, truth in zip(outputs, expected, strict=True):
        if output.shape != truth.shape or not np.isfinite(output).all():
            return np.inf
        difference = np.abs(output.astype(float) - truth).max(initial=0)
        worst = np.maximum(worst, difference / np.abs(truth).max(initial=1))  # keeps a NaN
    return float(worst)


def self_check(
    gpu: Runner,
    cpu: Runner,
    samples: Iterable[tuple[int, Sequence[np.ndarray]]],
    precision: str,
    compared: Compared = list,
) -> None:
    """Raise GpuError unless the padded GPU agrees with the unpadded CPU on each size's sample."""
    for size, inputs in samples:
        difference = disagreement(compared(gpu.run(inputs)), compared(cpu.run(inputs)))
        if not difference <= TOLERANCE[precision]:
            raise GpuError(
                f"it failed its self-check: at size {size} it differs from the CPU by "
                f"{difference:.2g}, where {TOLERANCE[precision]:g} is allowed"
            )


class GuardedBackend:
    """Runs on a GPU, and on the CPU after a fault or for inputs above the largest size."""

    def __init__(self, name: str, gpu: PaddedRunner, cpu: Runner) -> None:
        self.name = name
        self.fallback: str | None = None
        self.is_captured = gpu.is_captured
        self._gpu, self._cpu = gpu, cpu

    def run(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        if self.fallback or not self._gpu.fits(inputs):
            return self._cpu.run(inputs)
        try:
            outputs: Sequence[np.ndarray] = self._gpu.run(inputs)
        except Exception as error:  # drivers and their bindings raise all sorts
            outputs = self._cpu.run(inputs)  # if the inputs are to blame, this raises too
            self._give_up(str(error))
            return outputs
        if _are_finite(outputs):
            return outputs
        outputs = self._cpu.run(inputs)
        if _are_finite(outputs):
            self._give_up("its results were not finite")
        return outputs

    def _give_up(self, cause: str) -> None:
        """Use the CPU from now on: most CUDA errors last until the process ends."""
        self.fallback = f"{self.name} failed while running: {cause}"
        self.name = "cpu"
        _log.warning("%s. The CPU takes over.", self.fallback)


def _are_finite(arrays: Sequence[np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)
