"""Timing the default tracker on a back end, and comparing that back end with the CPU."""

from collections import deque
from collections.abc import Sequence
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np

from rat_core.runtime.backend import Backend
from rat_core.runtime.guard import disagreement
from rat_core.simulation.crowd import crowd
from rat_core.tracking.learned.associator import LearnedAssociator
from rat_core.tracking.tracker import Tracker

CROWDS = (20, 200, 1000)  # objects
FRAMES = 100
WARM_UP = 10  # frames that are not timed
COMPARED = 5  # the last frames


class Measurement(NamedTuple):
    """A back end's time per frame, in microseconds, on a simulated crowd of one size."""

    objects: int
    network_us: float  # median, with padding and copies
    frame_us: float  # median of the whole `Tracker.update`
    disagreement: float  # with the CPU


def measure(backend: Backend, cpu: Backend, objects: int, frames: int = FRAMES) -> Measurement:
    """Track a simulated crowd with the default tracker, and time it.

    Args:
        backend: Runs the network that is timed.
        cpu: Runs the same network, for the outputs to be compared with.
        objects: The size of the crowd.
        frames: How many frames are timed, after the warm-up.
    """
    timed = _TimedBackend(backend)
    tracker = Tracker(LearnedAssociator(timed))
    timed.seconds.clear()
    seconds = []
    for boxes, scores, stamp in crowd(objects, WARM_UP + frames):
        start = perf_counter()
        tracker.update(boxes, scores, stamp)
        seconds.append(perf_counter() - start)
    worst = max(disagreement(backend.run(each), cpu.run(each)) for each in timed.inputs)
    network, frame = (1e6 * median(each[WARM_UP:]) for each in (timed.seconds, seconds))
    return Measurement(objects, network, frame, worst)


class _TimedBackend:
    """Wraps a back end, and keeps each run's duration and the latest inputs."""

    def __init__(self, backend: Backend) -> None:
        self.name, self.fallback, self._backend = backend.name, backend.fallback, backend
        self.seconds: list[float] = []
        self.inputs: deque[Sequence[np.ndarray]] = deque(maxlen=COMPARED)

    def run(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        start = perf_counter()
        outputs = self._backend.run(inputs)
        self.seconds.append(perf_counter() - start)
        self.inputs.append(inputs)
        return outputs
