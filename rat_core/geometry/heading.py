"""A Kalman filter for a heading and its turn rate."""

import numpy as np

from rat_core.kernels import Record, kernel

HEADING = np.dtype(
    [(name, "f8") for name in ("yaw", "rate", "variance", "covariance", "rate_variance")]
)
FIRST_RATE = 0.15  # rad/s, one sigma
TURN_TIME = 2.0  # s in which a turn is expected to end
OUTLIER = 2.5  # sigmas
YIELD = 0.05  # of an innovation, added as noise: a heading that is often contradicted gives way


@kernel
def wrapped(angle: float, period: float) -> float:
    """The angle within half a `period` of zero."""
    return angle - period * np.floor(angle / period + 0.5)


@kernel
def start(own: Record, yaw: float, sigma: float) -> None:
    own.yaw, own.rate = wrapped(yaw, 2 * np.pi), 0.0
    own.variance, own.covariance, own.rate_variance = sigma**2, 0.0, FIRST_RATE**2


@kernel
def predict(own: Record, elapsed: float, agility: float) -> None:
    """Move on by `elapsed` s, with angular acceleration noise `agility` (rad^2/s^3)."""
    span = abs(elapsed)
    kept = TURN_TIME / (TURN_TIME + span)
    turning = elapsed * kept
    own.yaw = wrapped(own.yaw + own.rate * turning, 2 * np.pi)
    own.variance += turning * (2 * own.covariance + turning * own.rate_variance)
    own.variance += agility * span**3 / 3
    own.covariance = kept * (own.covariance + turning * own.rate_variance)
    own.rate_variance = kept**2 * own.rate_variance + agility * span
    own.rate *= kept


@kernel
def correct(own: Record, yaw: float, sigma: float, period: float) -> None:
    """Take in a yaw that is known up to a `period`: pi if it may point either way."""
    innovation = wrapped(yaw - own.yaw, period)
    variance = max(own.variance + sigma**2, (innovation / OUTLIER) ** 2)
    gain, rate_gain = own.variance / variance, own.covariance / variance
    own.yaw = wrapped(own.yaw + gain * innovation, 2 * np.pi)
    own.rate += rate_gain * innovation
    own.rate_variance -= rate_gain * own.covariance
    own.covariance *= 1 - gain
    own.variance = (1 - gain) * own.variance + (YIELD * innovation) ** 2
