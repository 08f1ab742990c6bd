"""The default network's time per frame on each back end, copies included, and a training step's.

python benchmarks/gpu_speed.py
"""

import argparse
import sys
from collections.abc import Sequence
from statistics import median
from time import perf_counter
from timeit import repeat

import numpy as np
import torch
from tables import figure, heading, row

from rat_core import InputError, Tracker
from rat_core.cli.backend_timing import CROWDS, measure
from rat_core.errors import GpuError
from rat_core.runtime.backend import CpuBackend, open_backend
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.networks import load_network
from rat_core.runtime.padding import Launcher, PaddedRunner, Region
from rat_core.runtime.signature import read_signature
from rat_core.simulation.crowd import crowd
from rat_core.tracking.learned.associator import LearnedAssociator, open_associator_model
from rat_core.training.devices import training_device
from rat_core.training.fitting import fit
from rat_core.training.optimiser import Optimiser
from rat_core.training.recipe import IMAGE_BOXES, Recipe


class EagerPyTorch:
    """The plain way to run a network: a copy for each array, and a launch for each operator."""

    fallback = None

    def __init__(self, model: ModelFile) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._network = load_network(model).to(self._device)
        self.name = f"eager PyTorch on {self._device}"

    @torch.inference_mode()
    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        outputs = self._network(*(torch.from_numpy(each).to(self._device) for each in inputs))
        return [each.cpu().numpy() for each in outputs]


class CopiesAlone(CpuBackend):
    """TensorRT's padding, pinned buffers and CUDA graph with no engine: the least it can take."""

    def __init__(self, model: ModelFile) -> None:
        from rat_core.runtime import cudart

        super().__init__(model)
        self._cudart, self._stream = cudart, cudart.Stream()
        self._runner = PaddedRunner(read_signature(model), self)

    def prepare(self, inputs: Sequence[Region], outputs: Sequence[Region]) -> Launcher:
        return self._cudart.launcher(self._stream, inputs, outputs, lambda *_: lambda: None)

    def run(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        self._latest = inputs
        return super().run(inputs)

    def microseconds(self, objects: int, frames: int) -> float:
        tracker = Tracker(LearnedAssociator(self))
        for frame in crowd(objects, 10):
            tracker.update(*frame)
        return 1e6 * median(repeat(lambda: self._runner.run(self._latest), number=1, repeat=frames))


def time_training(model: ModelFile, steps: int) -> None:
    task, recipe = IMAGE_BOXES, Recipe()
    examples = task.examples(model.path, (0,), 3, False)
    heading("Training the default model on", "ms a step")
    for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
        with training_device(device) as where:
            network = task.network(recipe.architecture, task.layout).to(where)
            optimiser, order = Optimiser(network, recipe.learning_rate), np.random.default_rng(0)
            progress = np.linspace(0, 1, steps + 2)
            taken = fit(network, optimiser, examples, progress, recipe.loss_weights, order)
            row(device, figure(1e3 * np.median(np.diff([perf_counter() for _ in taken]))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=100, help="timed at each size")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = open_associator_model(None)
    backends = [EagerPyTorch(model)]
    for name in ("cpu", "cuda", "tensorrt", "tensorrt-fp16"):
        try:
            backends.append(open_backend(name, model))
        except InputError as error:
            print(error, file=sys.stderr)

    if torch.cuda.is_available():
        print(torch.cuda.get_device_name())
    heading("Microseconds (times eager)", *(f"{objects:,} objects" for objects in CROWDS))
    eager = None
    for backend in backends:
        times = [measure(backend, CpuBackend(model), n, args.frames).network_us for n in CROWDS]
        eager = eager or times
        cells = (f"{own:,.0f} ({plain / own:.1f})" for own, plain in zip(times, eager, strict=True))
        row(backend.fallback or backend.name, *cells)
    try:
        copies = CopiesAlone(model)
    except (GpuError, ImportError) as error:
        print(f"TensorRT's buffers cannot be timed: {error}", file=sys.stderr)
    else:
        row(
            "TensorRT's copies alone",
            *(figure(copies.microseconds(n, args.frames)) for n in CROWDS),
        )
    time_training(model, args.frames)


if __name__ == "__main__":
    main()
