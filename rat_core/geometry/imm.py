"""The filter for an object in metres: interacting multiple models (IMM), one still and one moving.

The height of the object and of its base are in the state, because a camera's error in range comes
from them and does not average out.

The still model absorbs slow motion as drift, and passes its zero velocity to the moving one. So a
third, the steady model, is never mixed with it, and shows which speeds the measurements rule out.
"""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel

X, Y, BASE, HEIGHT, VX, VY = range(6)  # m and m/s; BASE is the z of the object's underside
SIZE = 6

GAUSSIAN = np.dtype([("mean", "f8", SIZE), ("covariance", "f8", (SIZE, SIZE))])
FILTER = np.dtype(
    [
        ("still", GAUSSIAN),
        ("moving", GAUSSIAN),
        ("estimate", GAUSSIAN),  # the two together
        ("steady", GAUSSIAN),  # nearly constant velocity, since it last clearly moved
        ("stillness", "f8"),  # the probability of the still model
    ]
)
# One scalar measurement, linearised: value = gradient . state + noise.
MEASUREMENT = np.dtype([("gradient", "f8", SIZE), ("value", "f8"), ("variance", "f8")])

START_RATE, STOP_RATE = 0.015, 0.5  # per s; only a slow object can stop
START_SPEED = 0.7  # m/s, one sigma, of an object that has just set off
STILL_SPEED = 0.05  # m/s, one sigma
STEADY_AGILITY = 0.02  # m^2/s^3
CLEARLY_MOVING = 0.02  # the stillness under which the steady model is the moving one
# Random walks, in m^2/s:
DRIFT = 0.02  # of a position, with the odometry
BASE_DRIFT = 0.02
HEIGHT_DRIFT = 0.0002
GRADE = 0.1  # one sigma of the slope that a moving object climbs


@borrowing_kernel
def start(own: Record, stillness: float) -> None:
    """Set all models from `own.moving`, which the caller has filled in."""
    copy_record(own.still, own.moving)
    copy_record(own.steady, own.moving)
    _halt(own.still)
    own.stillness = stillness
    blend(own.estimate, own.moving, own.still, stillness)


@borrowing_kernel
def predict(own: Record, elapsed: float, agility: float, turn_rate: float) -> None:
    """Move on by `elapsed` s, with acceleration noise `agility` (m^2/s^3), at `turn_rate` rad/s."""
    mean, covariance = own.moving.mean, own.moving.covariance
    spread = covariance[VX, VX] + covariance[VY, VY] + START_SPEED**2
    slowness = np.exp(-(mean[VX] ** 2 + mean[VY] ** 2) / spread) * START_SPEED**2 / spread
    starts = own.stillness * min(START_RATE * elapsed, 0.5)
    stops = (1 - own.stillness) * min(STOP_RATE * elapsed, 0.5) * slowness
    own.stillness += stops - starts

    copy_record(own.estimate, own.still)
    own.estimate.covariance[VX, VX] = own.estimate.covariance[VY, VY] = START_SPEED**2
    blend(own.still, own.still, own.moving, stops / own.stillness)
    blend(own.moving, own.moving, own.estimate, starts / (1 - own.stillness))
    _halt(own.still)
    _drift(own.still, elapsed, DRIFT)
    _drift(own.moving, elapsed, DRIFT)
    _drift(own.steady, elapsed, 0.0)
    advance(own.steady, elapsed, STEADY_AGILITY, turn_rate)
    advance(own.moving, elapsed, agility, turn_rate)
    blend(own.estimate, own.moving, own.still, own.stillness)


@borrowing_kernel
def advance(state: Record, elapsed: float, agility: float, turn_rate: float) -> None:
    """Move a `GAUSSIAN` along its arc. `elapsed` may be negative."""
    mean, covariance, span = state.mean, state.covariance, abs(elapsed)
    half_turn = turn_rate * elapsed / 2
    cos, sin = np.cos(half_turn), np.sin(half_turn)
    vx, vy = cos * mean[VX] - sin * mean[VY], sin * mean[VX] + cos * mean[VY]
    mean[X] += vx * elapsed
    mean[Y] += vy * elapsed
    mean[VX], mean[VY] = cos * vx - sin * vy, sin * vx + cos * vy
    for other in range(SIZE):
        covariance[X, other] += elapsed * covariance[VX, other]
        covariance[Y, other] += elapsed * covariance[VY, other]
    for other in range(SIZE):
        covariance[other, X] += elapsed * covariance[other, VX]
        covariance[other, Y] += elapsed * covariance[other, VY]
    for axis in range(2):
        covariance[X + axis, X + axis] += agility * span**3 / 3
        covariance[X + axis, VX + axis] += agility * span * elapsed / 2
        covariance[VX + axis, X + axis] += agility * span * elapsed / 2
        covariance[VX + axis, VX + axis] += agility * span
    covariance[BASE, BASE] += GRADE**2 * (vx**2 + vy**2) * span


@borrowing_kernel
def correct(own: Record, measurements: Table, count: int, contrast: float) -> None:
    """Take in the first `count` measurements.

    The models' likelihoods are raised to the power `contrast`. Over 1, it makes up for noise that
    was set wide to cover errors that last.
    """
    still_distance, still_spread = condition(own.still, measurements, count)
    distance, spread = condition(own.moving, measurements, count)
    log_ratio = contrast * (distance - still_distance + np.log(spread / still_spread)) / 2
    odds = own.stillness / (1 - own.stillness) * np.exp(min(log_ratio, 30.0))
    own.stillness = min(max(odds / (1 + odds), 1e-6), 1 - 1e-6)
    if own.stillness < CLEARLY_MOVING:
        copy_record(own.steady, own.moving)
    else:
        condition(own.steady, measurements, count)
    blend(own.estimate, own.moving, own.still, own.stillness)


@kernel
def condition(state: Record, measurements: Table, count: int) -> tuple[float, float]:
    """The Kalman update of a `GAUSSIAN`.

    Returns the squared Mahalanobis distance, and the determinant of the innovation covariance over
    that of the noise.
    """
    mean, covariance, distance, spread = state.mean, state.covariance, 0.0, 1.0
    for index in range(count):
        measurement = measurements[index]
        gradient = measurement.gradient
        cross = (
            _dot(covariance[0], gradient),
            _dot(covariance[1], gradient),
            _dot(covariance[2], gradient),
            _dot(covariance[3], gradient),
            _dot(covariance[4], gradient),
            _dot(covariance[5], gradient),
        )
        variance = max(_dot(cross, gradient), 0.0) + measurement.variance
        innovation, weight = measurement.value - _dot(mean, gradient), 1 / variance
        for row in range(SIZE):
            mean[row] += cross[row] * weight * innovation
            for column in range(SIZE):
                covariance[row, column] -= cross[row] * cross[column] * weight
        distance += innovation**2 * weight
        spread *= variance / measurement.variance
    return distance, spread


@borrowing_kernel
def measure(measurement: Record, entry: int, value: float, sigma: float) -> None:
    """Make it a direct measurement of one entry of the state."""
    for index in range(SIZE):
        measurement.gradient[index] = index == entry
    measurement.value, measurement.variance = value, sigma**2


@borrowing_kernel
def soften(measurement: Record, state: Record, limit: float) -> None:
    """Widen an outlier's noise until it lies `limit` sigmas from the state."""
    variance, gradient = 0.0, measurement.gradient
    for row in range(SIZE):
        variance += gradient[row] * _dot(state.covariance[row], gradient)
    innovation = measurement.value - _dot(state.mean, gradient)
    measurement.variance = max(measurement.variance, (innovation / limit) ** 2 - variance)


@borrowing_kernel
def delay(measurement: Record, lag: float, agility: float) -> None:
    """Make it a measurement of the state as it was `lag` seconds ago."""
    gradient = measurement.gradient
    measurement.variance += agility * lag * (gradient[VX] ** 2 + gradient[VY] ** 2)
    measurement.variance += agility * lag**3 / 3 * (gradient[X] ** 2 + gradient[Y] ** 2)
    gradient[VX] -= lag * gradient[X]
    gradient[VY] -= lag * gradient[Y]


@borrowing_kernel
def widen(state: Record, entry: int, dx: float, dy: float) -> None:
    """Add an error of (dx, dy), one sigma, to the position (`entry` X) or the velocity (VX)."""
    state.covariance[entry, entry] += dx * dx
    state.covariance[entry, entry + 1] += dx * dy
    state.covariance[entry + 1, entry] += dx * dy
    state.covariance[entry + 1, entry + 1] += dy * dy


@borrowing_kernel
def move(state: Record, new_from_old: np.ndarray) -> None:
    """Express a `GAUSSIAN` in another frame whose z is up, given the 4 x 4 pose between them."""
    mean, covariance, pose = state.mean, state.covariance, new_from_old
    x, y, z = mean[X], mean[Y], mean[BASE]
    for axis in range(3):
        mean[axis] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]
    angle = np.arctan2(pose[1, 0], pose[0, 0])
    cos, sin = np.cos(angle), np.sin(angle)
    mean[VX], mean[VY] = cos * mean[VX] - sin * mean[VY], sin * mean[VX] + cos * mean[VY]
    for first in (X, VX):
        for other in range(SIZE):
            a, b = covariance[first, other], covariance[first + 1, other]
            covariance[first, other] = cos * a - sin * b
            covariance[first + 1, other] = sin * a + cos * b
        for other in range(SIZE):
            a, b = covariance[other, first], covariance[other, first + 1]
            covariance[other, first] = cos * a - sin * b
            covariance[other, first + 1] = sin * a + cos * b


@kernel
def blend(target: Record, first: Record, second: Record, share: float) -> None:
    """The mean and covariance of a mixture with that `share` of the second. May work in place."""
    a, b = first.mean, second.mean
    gap = (b[0] - a[0], b[1] - a[1], b[2] - a[2], b[3] - a[3], b[4] - a[4], b[5] - a[5])
    for row in range(SIZE):
        target.mean[row] = a[row] + share * gap[row]
        for column in range(SIZE):
            kept = first.covariance[row, column] + share * gap[row] * gap[column]
            mixed = (1 - share) * kept + share * second.covariance[row, column]
            target.covariance[row, column] = mixed


@borrowing_kernel
def _halt(state: Record) -> None:
    for entry in (VX, VY):
        for other in range(SIZE):
            state.covariance[entry, other] = state.covariance[other, entry] = 0.0
        state.mean[entry], state.covariance[entry, entry] = 0.0, STILL_SPEED**2


@borrowing_kernel
def _drift(state: Record, elapsed: float, drift: float) -> None:
    state.covariance[X, X] += drift * elapsed
    state.covariance[Y, Y] += drift * elapsed
    state.covariance[BASE, BASE] += BASE_DRIFT * elapsed
    state.covariance[HEIGHT, HEIGHT] += HEIGHT_DRIFT * elapsed


@borrowing_kernel
def _dot(a: np.ndarray | tuple[float, ...], b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4] + a[5] * b[5]
