"""How objects move: vehicles along their heading, and people in any direction.

`own` is an `OBJECT` record.
"""

import numpy as np

from rat_core.geometry import heading, imm
from rat_core.geometry.imm import BASE, SIZE, VX, VY, X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking.fusion.categories import CYCLE, PERSON, SPEEDS

FIRST_STILLNESS = 0.33
SIDEWAYS = 0.5  # of a vehicle's speed at first; without ego poses even parked ones move sideways
GUESSED_SIDEWAYS = 0.6  # the same, if its heading is only a guess
VEHICLE_AGILITY, PERSON_AGILITY = 0.3, 0.3  # m^2/s^3
THROTTLE = 0.8  # m^2/s^3: more, along a vehicle's heading
UNRANGED_THROTTLE = 6.0  # the same from cameras alone, which are slow to show a manoeuvre
MANOEUVRE_GAIN = 6.0  # by which innovations that keep their sign raise the agility
MANOEUVRE_RATE = 0.3  # per hit
VEHICLE_STEERING, PERSON_STEERING = 0.1, 1.0  # rad^2/s^3
HEADING_SPEED = 0.5  # m/s under which a velocity says nothing of the heading
SLIP = 0.05  # rad, one sigma, between the two
LONG = 1.5  # the length over the width from which a shape shows its heading
CLIMB_TIME = 1.0  # s
HANDOVER = 3.0  # times a camera's usual error in range, which has long tails
RANGE_BIAS_TIME = 2.0  # s in which a camera's error in range may build up


@borrowing_kernel
def place(state: Record, x: float, y: float, sigma: float, base: float, base_sigma: float) -> None:
    """Reset a `GAUSSIAN` to a position alone."""
    for row in range(SIZE):
        state.mean[row] = 0.0
        for column in range(SIZE):
            state.covariance[row, column] = 0.0
    state.mean[X], state.mean[Y], state.mean[BASE] = x, y, base
    state.covariance[X, X] = state.covariance[Y, Y] = sigma**2
    state.covariance[BASE, BASE] = base_sigma**2


@kernel
def start(own: Record) -> None:
    """Start the filter from the position in `own.filter.moving`, with an unknown velocity."""
    along, cos, sin = SPEEDS[own.category], np.cos(own.heading.yaw), np.sin(own.heading.yaw)
    across = along
    if own.category >= CYCLE:
        across *= SIDEWAYS if own.has_heading else GUESSED_SIDEWAYS
    imm.widen(own.filter.moving, VX, along * cos, along * sin)
    imm.widen(own.filter.moving, VX, -across * sin, across * cos)
    imm.start(own.filter, FIRST_STILLNESS)
    own.manoeuvre[0] = own.manoeuvre[1] = own.climb = 0.0


@kernel
def is_long(own: Record) -> bool:
    return own.length > LONG * own.width


@kernel
def is_ranged(own: Record) -> bool:
    """Whether its position comes from 3D boxes."""
    return own.range_bias[0] == 0 and own.range_bias[1] == 0


@kernel
def agility(own: Record) -> float:
    """The acceleration noise, in m^2/s^3."""
    usual = PERSON_AGILITY if own.category == PERSON else VEHICLE_AGILITY
    return usual * (1 + MANOEUVRE_GAIN * (own.manoeuvre[0] ** 2 + own.manoeuvre[1] ** 2) ** 2)


@kernel
def steering(own: Record) -> float:
    """The angular acceleration noise, in rad^2/s^3."""
    return PERSON_STEERING if own.category == PERSON else VEHICLE_STEERING


@kernel
def path_turn_rate(own: Record) -> float:
    """The rate at which the velocity turns, in rad/s."""
    return own.heading.rate if own.category >= CYCLE else 0.0


@kernel
def predict(own: Record, elapsed: float) -> None:
    if own.category != PERSON:
        push = np.sqrt((THROTTLE if is_ranged(own) else UNRANGED_THROTTLE) * elapsed)
        imm.widen(
            own.filter.moving, VX, push * np.cos(own.heading.yaw), push * np.sin(own.heading.yaw)
        )
    imm.predict(own.filter, elapsed, agility(own), path_turn_rate(own))
    heading.predict(own.heading, elapsed, steering(own))
    if own.climb:
        for state in (own.filter.moving, own.filter.still, own.filter.estimate, own.filter.steady):
            state.mean[BASE] += own.climb * elapsed
        own.climb *= 1 - min(elapsed / (10 * CLIMB_TIME), 1.0)


@kernel
def correct(own: Record, measurements: Table, count: int, lag: float, contrast: float) -> None:
    """Take in measurements that are `lag` seconds old."""
    for index in range(count if lag else 0):
        imm.delay(measurements[index], lag, agility(own))
    imm.correct(own.filter, measurements, count, contrast)


@kernel
def record_innovation(own: Record, dx: float, dy: float) -> None:
    """Take in a position's innovation, in sigmas."""
    own.manoeuvre[0] += MANOEUVRE_RATE * (min(max(dx, -3.0), 3.0) - own.manoeuvre[0])
    own.manoeuvre[1] += MANOEUVRE_RATE * (min(max(dy, -3.0), 3.0) - own.manoeuvre[1])


@kernel
def record_climb(own: Record, rise: float, elapsed: float) -> None:
    """Take in by how many metres the base was corrected, `elapsed` s after it last was."""
    if 0 < elapsed < CLIMB_TIME:
        own.climb += rise / (CLIMB_TIME + elapsed) / 2


@kernel
def admit_range_bias(own: Record) -> None:
    """Put a camera's lasting error into the filter, before a 3D box corrects it."""
    dx, dy = HANDOVER * own.range_bias[0], HANDOVER * own.range_bias[1]
    imm.widen(own.filter.still, X, dx, dy)
    for state in (own.filter.moving, own.filter.steady):
        imm.widen(state, X, dx, dy)
        imm.widen(state, VX, dx / RANGE_BIAS_TIME, dy / RANGE_BIAS_TIME)
    imm.blend(own.filter.estimate, own.filter.moving, own.filter.still, own.filter.stillness)
    own.range_bias[0] = own.range_bias[1] = 0.0


@kernel
def correct_heading(
    track: Record, own: Record, yaw: float, sigma: float, weight: float, period: float
) -> None:
    """Take in a measured yaw. Which end is the front is settled when the track gets its id."""
    if not own.has_heading:
        heading.start(own.heading, yaw, 2 * sigma)
        own.has_heading, own.forwards = True, 0.0
    heading.correct(own.heading, yaw, sigma, period)
    own.forwards += weight * np.sign(np.cos(yaw - own.heading.yaw))
    if track.id == 0 and own.forwards < 0:
        own.heading.yaw = heading.wrapped(own.heading.yaw + np.pi, 2 * np.pi)
        own.forwards = -own.forwards


@kernel
def head_along_velocity(track: Record, own: Record) -> None:
    """Without a measured yaw, an object that clearly moves faces the way that it goes."""
    state = own.filter.estimate
    speed = np.hypot(state.mean[VX], state.mean[VY])
    sigma = np.sqrt(state.covariance[VX, VX] + state.covariance[VY, VY])
    if speed > HEADING_SPEED + 1.5 * sigma:
        course = np.arctan2(state.mean[VY], state.mean[VX])
        period = 2 * np.pi if own.category == PERSON else np.pi  # vehicles also reverse
        correct_heading(track, own, course, SLIP + sigma / speed, 1.0, period)


@kernel
def move(own: Record, new_from_old: np.ndarray) -> None:
    """Follow a jump of the fixed frame."""
    for state in (own.filter.moving, own.filter.still, own.filter.estimate, own.filter.steady):
        imm.move(state, new_from_old)
    cos, sin = new_from_old[0, 0], new_from_old[1, 0]
    own.heading.yaw = heading.wrapped(own.heading.yaw + np.arctan2(sin, cos), 2 * np.pi)
    dx, dy = own.range_bias[0], own.range_bias[1]
    own.range_bias[0], own.range_bias[1] = cos * dx - sin * dy, sin * dx + cos * dy
