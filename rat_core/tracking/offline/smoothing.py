"""A Rauch-Tung-Striebel smoother with constant velocity, for many tracks at once.

Tracks lie one after another in the arrays, and `starts` (tracks + 1,) holds their first rows.
Variances are in units of that of a measurement of weight 1.
"""

import numpy as np

from rat_core.kernels import kernel

TIME_CONSTANTS = 0.02 * 1.5 ** np.arange(11)  # s
UNKNOWN_RATE = 100.0  # the variance of a first velocity, in 1 / (time constant)^2


def fit_time_constants(
    times: np.ndarray, values: np.ndarray, weights: np.ndarray, starts: np.ndarray, period: float
) -> np.ndarray:
    """For each column of `values`, the time constant under which the tracks are likeliest."""
    losses = []
    for constant in TIME_CONSTANTS:
        constants = np.full(values.shape[1], constant)
        losses.append(smooth(times, values, weights, starts, constants, period)[2])
    return np.asarray(TIME_CONSTANTS[np.argmin(losses, axis=0)])


@kernel
def smooth(
    times: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    constants: np.ndarray,
    period: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The smoothed values (N, K), their rates, and each column's negative log likelihood.

    Args:
        times: (N,) seconds, rising within each track.
        values: (N, K) measurements.
        weights: (N,) their inverse variances, above 0.
        starts: Where the tracks start.
        constants: (K,) the seconds over which each column is averaged.
        period: The usual seconds between measurements.
    """
    means, rates = np.empty_like(values), np.empty_like(values)
    losses, covariances = np.zeros(values.shape[1]), np.empty((len(times), 3))
    for axis in range(values.shape[1]):
        noise = period / constants[axis] ** 4
        for track in range(len(starts) - 1):
            first, end = starts[track], starts[track + 1]
            x, v, errors = values[first, axis], 0.0, 0.0
            xx, xv, vv = 1 / weights[first], 0.0, UNKNOWN_RATE / min(constants[axis], 0.1) ** 2
            for row in range(first, end):
                if row > first:
                    step = times[row] - times[row - 1]
                    xx, xv, vv = _predicted(xx, xv, vv, step, noise)
                    error, total = values[row, axis] - x - v * step, xx + 1 / weights[row]
                    x, v = x + v * step + xx / total * error, v + xv / total * error
                    xx, xv, vv = xx - xx * xx / total, xv - xx * xv / total, vv - xv * xv / total
                    if row > first + 1:
                        errors += abs(error) / np.sqrt(total)
                        losses[axis] += np.log(total) / 2
                means[row, axis], rates[row, axis] = x, v
                covariances[row, 0], covariances[row, 1], covariances[row, 2] = xx, xv, vv
            # Laplace errors, with a scale of each track's own.
            losses[axis] += max(end - first - 2, 0) * np.log(errors + 1e-9)

            for row in range(end - 2, first - 1, -1):
                step = times[row + 1] - times[row]
                xx, xv, vv = covariances[row, 0], covariances[row, 1], covariances[row, 2]
                a, b, c = _predicted(xx, xv, vv, step, noise)
                dx = means[row + 1, axis] - means[row, axis] - rates[row, axis] * step
                dv = rates[row + 1, axis] - rates[row, axis]
                gx, gv = (c * dx - b * dv) / (a * c - b * b), (a * dv - b * dx) / (a * c - b * b)
                means[row, axis] += (xx + step * xv) * gx + xv * gv
                rates[row, axis] += (xv + step * vv) * gx + vv * gv
    return means, rates, losses


@kernel
def _predicted(xx: float, xv: float, vv: float, step: float, noise: float) -> tuple:
    return (
        xx + step * (2 * xv + step * vv) + noise * step**3 / 3,
        xv + step * vv + noise * step**2 / 2,
        vv + noise * step,
    )
