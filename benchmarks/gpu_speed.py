"""The default network's time per frame, copies included, on each back end and in eager PyTorch.

python benchmarks/gpu_speed.py
"""

import argparse
import sys
from collections.abc import Sequence

import numpy as np
import torch

from rat_core import InputError
from rat_core.cli.backend_timing import CROWDS, measure
from rat_core.runtime.backend import CpuBackend, open_backend
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.storage import load_network
from rat_core.tracking.learned.associator import open_associator_model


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

    print("| Microseconds (times eager) |", " | ".join(f"{n:,} objects" for n in CROWDS), "|")
    print("|---" * (len(CROWDS) + 1) + "|")
    eager = None
    for backend in backends:
        times = [measure(backend, CpuBackend(model), n, args.frames).network_us for n in CROWDS]
        eager = eager or times
        cells = (f"{own:,.0f} ({plain / own:.1f})" for own, plain in zip(times, eager, strict=True))
        print(f"| {backend.fallback or backend.name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
