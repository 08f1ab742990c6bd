"""Random numbers and random curves in time."""

from typing import Any

import numpy as np

from rat_core.kernels import kernel


class Sampler:
    """A seeded generator that knows the clip's T stamps (s), so curves suit any frame rate."""

    def __init__(self, generator: np.random.Generator, stamps: np.ndarray) -> None:
        self.generator, self.stamps = generator, stamps
        self.uniform, self.normal = generator.uniform, generator.normal
        self.steps = np.diff(stamps, prepend=stamps[0])

    def happens(self, probability: Any, size: Any = None) -> Any:
        return self.generator.random(size) < probability

    def log_uniform(self, low: float, high: float, size: Any = None) -> Any:
        return np.exp(self.uniform(np.log(low), np.log(high), size))

    def choice(self, *options: Any) -> Any:
        return options[self.generator.integers(len(options))]

    def curve(self, period: float, *shape: int, bursts: float = 0.0) -> np.ndarray:
        """(T, *shape) smooth noise of about unit variance that changes in `period` seconds.

        `bursts` makes it heavy-tailed: calm for the most part, with sudden swings.
        """
        count = int(np.prod(shape))
        knots = self.normal(size=(int(self.stamps[-1] / period) + 5, count))
        if bursts:
            knots *= np.exp(bursts * self.normal(size=knots.shape) - bursts**2)
        values = _spline(knots, self.stamps / period, self.uniform(size=count))
        return values.reshape(len(self.stamps), *shape)

    def noise(self, *shape: int) -> np.ndarray:
        """(T, *shape) white noise of unit variance."""
        return self.generator.standard_normal((len(self.stamps), *shape), np.float32)

    def integrate(self, rates: np.ndarray) -> np.ndarray:
        return np.cumsum(rates * self.steps.reshape(-1, *[1] * (rates.ndim - 1)), axis=0)


def draw_stamps(generator: np.random.Generator, rate: float, seconds: float) -> np.ndarray:
    """Stamps (s) at `rate` Hz. Some clips get jitter, lost frames or bursts of loss."""
    count = int(rate * seconds)
    stamps, kept = np.arange(count) / rate, np.ones(count, bool)
    if generator.random() < 0.2:
        stamps += generator.uniform(0, generator.uniform(0.1, 0.9), count) / rate
    if generator.random() < 0.15:
        kept &= generator.random(count) > generator.uniform(0.02, 0.6)
    if generator.random() < 0.12:
        for start in generator.uniform(0, seconds, int(seconds / 3)):
            kept &= (stamps < start) | (stamps > start + generator.uniform(0.1, 0.8))
    kept[0] = True
    return stamps[kept]


def sigmoid(logits: Any) -> Any:
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


@kernel
def _spline(knots: np.ndarray, times: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Each column's quadratic B-spline, scaled to keep the knots' variance on average."""
    values = np.empty((len(times), len(phases)))
    for row in range(len(times)):
        for column in range(len(phases)):
            time = times[row] + phases[column]
            knot = int(time)
            after = time - knot
            first, last = (1 - after) ** 2 / 2, after**2 / 2
            values[row, column] = 1.35 * (
                first * knots[knot, column]
                + (1 - first - last) * knots[knot + 1, column]
                + last * knots[knot + 2, column]
            )
    return values
