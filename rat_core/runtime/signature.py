"""A graph's inputs and outputs, and the few sizes that a GPU runs it at."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import GpuError
from rat_core.models.kinds import UEANET
from rat_core.runtime.model_file import ModelFile

# A size is the number of rows that every free dimension is padded to.
TOKEN_SIZES = (64, 128, 256, 512, 1024, 2048, 4096, 8192)
IMAGE_SIZES = (1, 2, 4, 8, 16, 32)
SIZES_OF_KIND: dict[str | None, tuple[int, ...]] = {UEANET: (1,)}  # one whole image at a time
SMALLEST_IMAGE = 16_000  # bytes in a row
LARGEST_INPUT = 32 << 20  # bytes; sizes that would pin more memory are left out


class Port(NamedTuple):
    """An input or an output. A string in its shape names a free dimension."""

    name: str
    dtype: np.dtype
    shape: tuple[int | str, ...]

    def shape_with(self, rows: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(rows[axis] if isinstance(axis, str) else axis for axis in self.shape)

    def shape_at(self, size: int) -> tuple[int, ...]:
        return tuple(size if isinstance(axis, str) else axis for axis in self.shape)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    sizes: tuple[int, ...]

    def samples(self) -> Iterator[list[np.ndarray]]:
        """Seeded random inputs, one set for each size."""
        random = np.random.default_rng(0)
        for smaller in (self.sizes[0] // 2, *self.sizes[:-1]):
            # Just too many for the smaller size, and a different number in each dimension.
            free = enumerate(free_dimensions(self.inputs))
            rows = {name: max(1, smaller + 1 - place) for place, name in free}
            fewest = min(rows.values(), default=1)
            yield [_sample(port, port.shape_with(rows), fewest, random) for port in self.inputs]


def read_signature(model: ModelFile, example: Sequence[np.ndarray] | None = None) -> Signature:
    """The model's signature. `example` inputs fix any free dimension after the first."""
    declared = model.session.get_inputs()
    examples = [None] * len(declared) if example is None else example
    inputs = tuple(_input(*each) for each in zip(declared, examples, strict=True))
    return Signature(inputs, _outputs(model, inputs), _sizes(model, inputs))


def exact_signature(model: ModelFile, inputs: Sequence[np.ndarray]) -> Signature:
    """The signature of a model that runs only on inputs of these shapes."""

    def ports(declared: Sequence[Any], arrays: Sequence[np.ndarray]) -> tuple[Port, ...]:
        pairs = zip(declared, arrays, strict=True)
        return tuple(Port(each.name, array.dtype, array.shape) for each, array in pairs)

    session = model.session
    taken = ports(session.get_inputs(), inputs)
    outputs = session.run(None, {port.name: x for port, x in zip(taken, inputs, strict=True)})
    return Signature(taken, ports(session.get_outputs(), outputs), (1,))


def fixed_length(side: Any) -> int:
    """The length that a graph declares for an axis, or 0 if it is free."""
    return max(side, 0) if isinstance(side, int) else 0


def free_dimensions(inputs: Sequence[Port]) -> dict[str, int]:
    """Each free dimension's name, with the place of an input that has it."""
    firsts = ((port.shape[0], place) for place, port in enumerate(inputs))
    return {axis: place for axis, place in firsts if isinstance(axis, str)}


def _input(declared: Any, example: np.ndarray | None) -> Port:
    row = declared.shape[1:] if example is None else example.shape[1:]
    if not declared.shape or not all(isinstance(axis, int) for axis in row):
        raise GpuError(f"the input {declared.name!r} is not rows of one shape: {declared.shape}")
    element = declared.type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtype("float32" if element == "float" else element)
    return Port(declared.name, dtype, (declared.shape[0] or declared.name, *row))


def _outputs(model: ModelFile, inputs: Sequence[Port]) -> tuple[Port, ...]:
    """Exporters name output dimensions loosely, so see which of them follow an input's."""
    free = list(free_dimensions(inputs))
    runs = []
    for fewest in (1, 2):
        rows = {name: fewest + place for place, name in enumerate(free)}
        zeros = {port.name: np.zeros(port.shape_with(rows), port.dtype) for port in inputs}
        runs.append(model.session.run(None, zeros))

    outputs = []
    for declared, first, second in zip(model.session.get_outputs(), *runs, strict=True):
        lengths = list(zip(first.shape, second.shape, strict=True))
        if any(a != b and not (b == a + 1 and 1 <= a <= len(free)) for a, b in lengths):
            raise GpuError(f"the output {declared.name!r} does not have a row for each input row")
        shape = tuple(a if a == b else free[a - 1] for a, b in lengths)
        outputs.append(Port(declared.name, first.dtype, shape))
    return tuple(outputs)


def _sizes(model: ModelFile, inputs: Sequence[Port]) -> tuple[int, ...]:
    if not free_dimensions(inputs):
        return (1,)
    row_bytes = max(math.prod(port.shape_at(1)[1:]) * port.dtype.itemsize for port in inputs)
    usual = IMAGE_SIZES if row_bytes >= SMALLEST_IMAGE else TOKEN_SIZES
    smallest, *larger = SIZES_OF_KIND.get(model.kind, usual)
    return smallest, *(size for size in larger if size * row_bytes <= LARGEST_INPUT)


def _sample(
    port: Port, shape: tuple[int, ...], fewest_rows: int, random: np.random.Generator
) -> np.ndarray:
    if port.dtype.kind == "i":  # row numbers
        return random.integers(fewest_rows, size=shape, dtype=port.dtype)
    brightest = 255 if port.dtype.kind == "u" else 1
    values = (random.random(shape, np.float32) * brightest).astype(port.dtype)
    values.reshape(-1, shape[-1] if len(shape) > 1 else 1)[:, 0] = 1  # where masks say "present"
    return values
