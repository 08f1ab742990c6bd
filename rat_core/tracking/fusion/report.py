"""From the track table to `Tracks3D`."""

from dataclasses import dataclass

import numpy as np

from rat_core.geometry import heading, imm
from rat_core.geometry.imm import BASE, HEIGHT, VX, VY, X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking import lifecycle
from rat_core.tracking.fusion import motion
from rat_core.tracking.labels import Labels
from rat_core.tracking.tabular import Tabular

STILL = 0.8  # the stillness from which an object may be flagged so
WALKING_SPEED = 1.0  # m/s, which must be ruled out too, by two sigmas
# Squared sigmas from zero between which the steady model's velocity comes to be believed.
CREEP_FROM, CREEP_TO = 4.0, 8.0
CLIMB_SIGMA = 0.3  # m/s
UNKNOWN_YAW_VARIANCE = np.pi**2 / 3  # of a heading that may be any
_INTEGER = np.dtype(np.int64)
_SPARE = np.dtype([("state", imm.GAUSSIAN), ("heading", heading.HEADING)])
_ENTRIES = (X, Y, BASE, VX, VY)  # of the filter's state, in the covariances' order


@dataclass(slots=True, eq=False, repr=False)
class Tracks3D(Tabular):
    """A frame's result at its stamp, in the fixed frame, with one row per track.

    The arrays belong to the caller.
    """

    ids: np.ndarray  # (N,) integers from 1
    boxes: np.ndarray  # (N, 7) centre x, y, z, length, width, height (m), yaw (rad)
    velocities: np.ndarray  # (N, 3) m/s
    covariances: np.ndarray  # (N, 6, 6) of x, y, z and the three velocities
    turn_rates: np.ndarray  # (N,) rad/s
    yaw_variances: np.ndarray  # (N,) rad^2; over 3 if nothing has shown the heading
    still: np.ndarray  # (N,) whether it stands still; its velocity is then zero
    scores: np.ndarray  # (N,) of the latest detection, as given
    classes: np.ndarray  # (N,) by vote over the track's life; None where none was given
    ages: np.ndarray  # (N,) s since first seen
    unseen: np.ndarray  # (N,) s since any sensor saw it
    detection_indices: np.ndarray  # (N,) rows of this call's arrays; -1 if it is not among them
    confidences: np.ndarray  # (N,) from 0 to 1: how sure it is that the object is there
    accepted: bool = True  # False if the frame was dropped for its stamp


def report(
    tracks: Table, objects: Table, count: int, ahead: float, labels: Labels, spare: Table
) -> Tracks3D:
    """The `count` reported tracks, `ahead` seconds after the filters' time."""
    integers, reals, still = (
        np.empty((3, count), _INTEGER),
        np.empty((6, count)),
        np.empty(count, bool),
    )
    boxes, velocities, covariances = (
        np.empty((count, 7)),
        np.empty((count, 3)),
        np.zeros((count, 6, 6)),
    )
    _fill(tracks, objects, ahead, spare, integers, reals, still, boxes, velocities, covariances)
    return Tracks3D(
        integers[0],
        boxes,
        velocities,
        covariances,
        reals[4],
        reals[5],
        still,
        reals[0],
        labels.decode(integers[1]),
        reals[2],
        reals[3],
        integers[2],
        reals[1],
    )


def new_spare() -> Table:
    """Working memory for `report`."""
    return np.zeros(1, _SPARE)


@borrowing_kernel
def coast(streams: Table, tracks: Table, ahead: float) -> int:
    """Move copies of the tracks on by `ahead` seconds. Returns how many are reported."""
    reported = 0
    for track in tracks:
        lifecycle.coast(streams[0], track, ahead)
        reported += track.reported
    return reported


@borrowing_kernel
def _fill(
    tracks: Table,
    objects: Table,
    ahead: float,
    spare: Table,
    integers: np.ndarray,
    reals: np.ndarray,
    still: np.ndarray,
    boxes: np.ndarray,
    velocities: np.ndarray,
    covariances: np.ndarray,
) -> None:
    slot, state, facing = 0, spare[0].state, spare[0].heading
    for row, track in enumerate(tracks):
        if slot == len(boxes):
            break
        if not track.reported:
            continue
        own, mean = objects[row], state.mean
        lifecycle.report(track, slot, integers, reals)
        still[slot] = _forecast(state, facing, own, ahead)
        boxes[slot, 0], boxes[slot, 1] = mean[X], mean[Y]
        boxes[slot, 2] = mean[BASE] + mean[HEIGHT] / 2
        boxes[slot, 3], boxes[slot, 4], boxes[slot, 5] = own.length, own.width, mean[HEIGHT]
        boxes[slot, 6] = facing.yaw
        velocities[slot, 0], velocities[slot, 1] = mean[VX], mean[VY]
        velocities[slot, 2] = 0.0 if still[slot] else own.climb
        reals[4, slot] = facing.rate
        reals[5, slot] = facing.variance if own.has_heading else UNKNOWN_YAW_VARIANCE
        for i, first in enumerate(_ENTRIES):
            for j, second in enumerate(_ENTRIES):
                covariances[slot, i, j] = state.covariance[min(first, second), max(first, second)]
        covariances[slot, 2, 2] += state.covariance[HEIGHT, HEIGHT] / 4
        covariances[slot, 5, 5] = CLIMB_SIGMA**2
        slot += 1


@kernel
def _check_stillness(state: Record, steady: Record, stillness: float) -> bool:
    """Make the velocity in `state` cover what the steady model allows. True if it stands still."""
    vx, vy, covariance = steady.mean[VX], steady.mean[VY], steady.covariance
    xx, xy, yy = covariance[VX, VX], covariance[VX, VY], covariance[VY, VY]
    distance = (yy * vx**2 - 2 * xy * vx * vy + xx * vy**2) / (xx * yy - xy**2)
    creep = min(max((distance - CREEP_FROM) / (CREEP_TO - CREEP_FROM), 0.0), 1.0)
    widest = np.sqrt((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy))
    is_still = stillness > STILL and creep == 0 and np.hypot(vx, vy) + 2 * widest < WALKING_SPEED
    if is_still:
        imm.widen(state, VX, state.mean[VX], state.mean[VY])
        state.mean[VX] = state.mean[VY] = 0.0
    state.mean[VX] += stillness * creep * vx
    state.mean[VY] += stillness * creep * vy
    doubt = np.sqrt(stillness) * (1 - creep)
    imm.widen(state, VX, doubt * vx, doubt * vy)
    for row in (VX, VY):
        for column in (VX, VY):
            state.covariance[row, column] += stillness * covariance[row, column]
    return is_still


@kernel
def _forecast(state: Record, facing: Record, own: Record, ahead: float) -> bool:
    """Write its state and heading after `ahead` s, with the errors that last. True if still."""
    copy_record(state, own.filter.estimate)
    copy_record(facing, own.heading)
    is_still = _check_stillness(state, own.filter.steady, own.filter.stillness)
    if is_still:
        facing.rate = 0.0
    if ahead:
        agility = motion.agility(own) * max(1 - own.filter.stillness, imm.START_RATE)
        imm.advance(state, ahead, agility, 0.0 if is_still else motion.path_turn_rate(own))
        heading.predict(facing, ahead, motion.steering(own))
        state.mean[BASE] += 0.0 if is_still else own.climb * ahead
    imm.widen(state, X, own.range_bias[0], own.range_bias[1])
    imm.widen(state, X, own.length_bias * np.cos(facing.yaw), own.length_bias * np.sin(facing.yaw))
    imm.widen(state, X, own.bias, 0.0)
    imm.widen(state, X, 0.0, own.bias)
    state.covariance[BASE, BASE] += own.bias**2
    return is_still
