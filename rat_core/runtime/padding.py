"""Running a graph at a few fixed sizes, with all inputs in one buffer and all outputs in another.

A CUDA graph freezes shapes and addresses, so each size has its own buffers, made at the start.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rat_core.runtime.signature import Port, Signature, free_dimensions

ALIGNMENT = 256  # bytes; TensorRT's rule for a tensor's address


class Region(NamedTuple):
    """The bytes of a buffer that hold one array."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    start: int
    stop: int

    def within(self, buffer: np.ndarray) -> np.ndarray:
        return buffer[self.start : self.stop].view(self.dtype).reshape(self.shape)


class Launcher(NamedTuple):
    """The buffers of one size, and the call that runs the network on them."""

    inputs: np.ndarray  # host bytes, all zero at first
    outputs: np.ndarray  # host bytes
    launch: Callable[[], None]  # copies in, computes, copies out and waits
    is_captured: bool  # as a CUDA graph


class Gpu(Protocol):
    """A network on a device, made from a `ModelFile`, its `Signature` and a precision."""

    def prepare(self, inputs: Sequence[Region], outputs: Sequence[Region]) -> Launcher: ...


def pack(ports: Sequence[Port], size: int) -> list[Region]:
    regions, start = [], 0
    for port in ports:
        shape = port.shape_at(size)
        stop = start + math.prod(shape) * port.dtype.itemsize
        regions.append(Region(port.name, port.dtype, shape, start, stop))
        start = math.ceil(stop / ALIGNMENT) * ALIGNMENT
    return regions


class PaddedRunner:
    """Pads inputs with rows of zeros to the next size, runs them, and trims the outputs."""

    def __init__(self, signature: Signature, gpu: Gpu) -> None:
        self._sizes = signature.sizes
        self._slots = [_Slot(signature, size, gpu) for size in signature.sizes]
        free = free_dimensions(signature.inputs)
        self._free = list(free.values())
        # For each axis of each output, the input whose length it has, or None if it is fixed.
        self._followed = [
            [free[axis] if isinstance(axis, str) else None for axis in port.shape]
            for port in signature.outputs
        ]

    @property
    def is_captured(self) -> bool:
        return all(slot.launcher.is_captured for slot in self._slots)

    def fits(self, inputs: Sequence[np.ndarray]) -> bool:
        return self._most_rows(inputs) <= self._sizes[-1]

    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        slot = self._slots[bisect_left(self._sizes, self._most_rows(inputs))]
        slot.fill(inputs)
        slot.launcher.launch()
        outputs = []
        for padded, axes in zip(slot.outputs, self._followed, strict=True):
            used = [slice(None if place is None else len(inputs[place])) for place in axes]
            outputs.append(np.ascontiguousarray(padded[tuple(used)]))
        return outputs

    def _most_rows(self, inputs: Sequence[np.ndarray]) -> int:
        return max([len(inputs[place]) for place in self._free], default=0)


class _Slot:
    def __init__(self, signature: Signature, size: int, gpu: Gpu) -> None:
        inputs, outputs = pack(signature.inputs, size), pack(signature.outputs, size)
        self.launcher = gpu.prepare(inputs, outputs)
        self.outputs = [region.within(self.launcher.outputs) for region in outputs]
        self._inputs = [region.within(self.launcher.inputs) for region in inputs]
        self._rows_used = [0] * len(inputs)

    def fill(self, inputs: Sequence[np.ndarray]) -> None:
        for place, (padded, array) in enumerate(zip(self._inputs, inputs, strict=True)):
            rows, stale = len(array), self._rows_used[place]
            padded[:rows] = array
            if rows < stale:
                padded[rows:stale] = 0
            self._rows_used[place] = rows
