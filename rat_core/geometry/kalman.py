"""A continuous-time, constant-velocity Kalman filter on a box's centre and size.

Each of x, y, width and height is a filter of its own on (value, rate). Over `dt` seconds

    F = | 1  dt |      Q = drift | dt  0 | + acceleration | dt^3/3  dt^2/2 |
        | 0   1 |                |  0  0 |                | dt^2/2  dt     |

Values are in the caller's pixels and variances in box sizes squared. The gain depends only on
ratios of variances, so the filter behaves the same at any pixel scale.
"""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import Box, box_around, centre, size, warped, zoom
from rat_core.kernels import Record, kernel

AXIS = np.dtype(
    [(name, "f8") for name in ("value", "rate", "variance", "covariance", "rate_variance")]
)
FILTER = np.dtype([(name, AXIS) for name in ("x", "y", "width", "height")])

MEASUREMENT_VARIANCE = 0.05**2  # sizes^2, for a good detection
MIN_SHRINKAGE = 0.5  # the least share of its size that a box keeps in one prediction
HIDDEN_GROWTH_TIME = 0.3  # s over which an unseen box stops growing or shrinking


class Noise(NamedTuple):
    drift: float  # sizes^2 / s
    acceleration: float  # sizes^2 / s^3
    first_rate: float  # (sizes / s)^2: how little is known of a new track's rate


class Dynamics(NamedTuple):
    centre: Noise
    size: Noise
    damping: float  # 1 / s at which the velocity is forgotten


# ByteTrack's noise per frame, at 30 Hz, restated per second.
SMOOTH = Dynamics(Noise(0.075, 1.05, 3.5), Noise(0.075, 1.05, 3.5), 0.0)


@kernel
def start(state: Record, box: Box, dynamics: Dynamics) -> None:
    """Initialise a `FILTER` record at a box, with no velocity."""
    x, y = centre(box)
    width, height = size(box)
    _start_axis(state.x, x, dynamics.centre)
    _start_axis(state.y, y, dynamics.centre)
    _start_axis(state.width, width, dynamics.size)
    _start_axis(state.height, height, dynamics.size)


@kernel
def advance(state: Record, dt: float, dynamics: Dynamics, hidden: bool) -> None:
    """Predict `dt` seconds ahead. A `hidden` box soon stops changing size."""
    keep = 1 / (1 + dynamics.damping * dt)
    keep_growth = keep / (1 + dt / HIDDEN_GROWTH_TIME) if hidden else keep
    width, height = state.width.value, state.height.value
    _advance_axis(state.x, dt, dynamics.centre, keep)
    _advance_axis(state.y, dt, dynamics.centre, keep)
    _advance_axis(state.width, dt, dynamics.size, keep_growth)
    _advance_axis(state.height, dt, dynamics.size, keep_growth)
    state.width.value = max(state.width.value, MIN_SHRINKAGE * width, _resolution(state.x))
    state.height.value = max(state.height.value, MIN_SHRINKAGE * height, _resolution(state.y))


@kernel
def correct(state: Record, box: Box, noise_scale: float) -> None:
    """Update with a measured box. `noise_scale` multiplies the measurement variance."""
    x, y = centre(box)
    width, height = size(box)
    variance = MEASUREMENT_VARIANCE * noise_scale
    _correct_axis(state.x, x, variance)
    _correct_axis(state.y, y, variance)
    _correct_axis(state.width, width, variance)
    _correct_axis(state.height, height, variance)


@kernel
def follow_camera(state: Record, warp: np.ndarray) -> None:
    """Move the state by a 2 x 3 affine warp."""
    box = warped(estimate(state), warp)
    state.x.value, state.y.value = centre(box)
    state.width.value, state.height.value = size(box)
    vx, vy = state.x.rate, state.y.rate
    state.x.rate = warp[0, 0] * vx + warp[0, 1] * vy
    state.y.rate = warp[1, 0] * vx + warp[1, 1] * vy
    state.width.rate *= zoom(warp)
    state.height.rate *= zoom(warp)


@kernel
def estimate(state: Record) -> Box:
    return box_around(state.x.value, state.y.value, state.width.value, state.height.value)


@kernel
def _start_axis(axis: Record, value: float, noise: Noise) -> None:
    axis.value, axis.rate = value, 0.0
    axis.variance, axis.covariance = 4 * MEASUREMENT_VARIANCE, 0.0
    axis.rate_variance = noise.first_rate


@kernel
def _advance_axis(axis: Record, dt: float, noise: Noise, keep: float) -> None:
    """`keep` is the share of the rate that survives this step."""
    axis.rate *= keep
    axis.covariance *= keep
    axis.rate_variance *= keep * keep
    axis.value += axis.rate * dt
    axis.variance += dt * (
        2 * axis.covariance + noise.drift + dt * (axis.rate_variance + dt * noise.acceleration / 3)
    )
    axis.covariance += dt * (axis.rate_variance + dt * noise.acceleration / 2)
    axis.rate_variance += dt * noise.acceleration


@kernel
def _correct_axis(axis: Record, measured: float, variance: float) -> None:
    precision = 1 / (axis.variance + variance)
    gain, rate_gain = axis.variance * precision, axis.covariance * precision
    residual = measured - axis.value
    axis.value += gain * residual
    axis.rate += rate_gain * residual
    axis.rate_variance -= rate_gain * axis.covariance
    axis.variance *= 1 - gain
    axis.covariance *= 1 - gain


@kernel
def _resolution(axis: Record) -> float:
    """The smallest size whose edges still differ as floats around this centre."""
    return 1e-12 * (1 + abs(axis.value))
