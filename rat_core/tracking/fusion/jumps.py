"""Carrying the tracks along when the fixed frame jumps, so that the jump makes no velocity.

Each sensor's poses show a jump in turn, and the first moves the tracks. If the next sensor's poses
go on steadily, then only the first sensor's jumped, and the tracks are moved back.

A small jump looks like the start of a turn, so a pose that departs from steady motion is tried both
ways, and the frame's detections can overrule what the poses alone suggest.
"""

from collections.abc import Callable

import numpy as np

from rat_core.geometry import odometry
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking.fusion import motion

OVERRULE = 1.0  # the log likelihood ratio by which detections overrule the poses
RIGID_TOLERANCE = 0.01
MAX_COORDINATE = 1e9  # m
SLOPE_DISTANCE, MAX_SLOPE = 5.0, 0.3  # m over which the road's slope is averaged, and its limit


@borrowing_kernel
def is_rigid(pose: np.ndarray) -> bool:
    """Whether a 4 x 4 matrix is a rotation and a translation. NaN fails every comparison."""
    is_valid, determinant = abs(pose[3, 3] - 1) < RIGID_TOLERANCE, 0.0
    for i in range(3):
        is_valid &= abs(pose[i, 3]) < MAX_COORDINATE and abs(pose[3, i]) < RIGID_TOLERANCE
        j, k = (i + 1) % 3, (i + 2) % 3
        determinant += pose[0, i] * (pose[1, j] * pose[2, k] - pose[1, k] * pose[2, j])
        for j in range(3):
            product = pose[0, i] * pose[0, j] + pose[1, i] * pose[1, j] + pose[2, i] * pose[2, j]
            is_valid &= abs(product - (i == j)) < RIGID_TOLERANCE
    return is_valid and determinant > 0


def take_odd_pose(
    sensors: Table, jumps: Table, objects: Table, pose: np.ndarray, pair_up: Callable[[], Table]
) -> None:
    """Take a pose as a jump or as motion. `pair_up` gives the frame's `FIT`s as things stand."""
    tables = [table.view(np.uint8) for table in (sensors, jumps, objects)]
    saved, support = [table.copy() for table in tables], []
    for is_overruled in (False, True):
        take_pose(sensors, jumps, objects, pose, is_overruled)
        fits = pair_up()
        best = np.zeros(fits["detection"].max(initial=0) + 1)
        np.maximum.at(best, fits["detection"], fits["likelihood"])
        support.append(best.sum())
        for table, before in zip(tables, saved, strict=True):
            table[:] = before
    take_pose(sensors, jumps, objects, pose, bool(support[1] > support[0] + OVERRULE))


@kernel
def take_pose(
    sensors: Table, jumps: Table, objects: Table, pose: np.ndarray, is_overruled: bool
) -> None:
    """Set the sensor's `pose` for the frame in hand. `jumps` has the one `JUMP` row."""
    sensor, latest = sensors[0], jumps[0]
    stamp, is_news = sensor.stamp, sensor.jumps_seen < latest.count and latest.witnesses > 0
    is_before, had_jumped, sensor.has_jumped = False, sensor.has_jumped, False
    departure = odometry.departure(sensor.motion, pose, stamp)
    is_back = had_jumped and odometry.is_steady(sensor.before_jump, pose, stamp)
    is_steady = odometry.is_steady(sensor.motion, pose, stamp)
    if is_steady:  # but a slight departure is a jump if one is expected
        is_back &= odometry.departure(sensor.before_jump, pose, stamp) < departure / 2
        is_steady = departure <= 1 or not (is_back or (is_news and stamp >= latest.stamp))
    if is_steady != is_overruled:
        is_before = is_news and stamp < latest.stamp
        if is_news and not is_before and sensor.motion.poses and latest.witnesses == 1:
            _undo(latest, objects)
        odometry.follow(sensor.motion, pose, stamp)
        _record_slope(sensor)
    elif is_back:  # one wild pose
        if latest.witnesses:
            _undo(latest, objects)
        copy_record(sensor.motion, sensor.before_jump)
        odometry.follow(sensor.motion, pose, stamp)
    else:
        copy_record(sensor.before_jump, sensor.motion)
        odometry.jump(sensor.motion, pose, stamp, sensor.pose if is_news else latest.new_from_old)
        if had_jumped:  # twice in a row: its speed is what was wrong, so that is measured anew
            sensor.motion.poses = 1
        sensor.has_jumped, latest.witnesses = True, latest.witnesses + 1 if is_news else 1
        if not is_news:
            latest.count, latest.stamp = latest.count + 1, stamp
            _move(latest, objects)

    if not is_before:
        sensor.jumps_seen = latest.count
    for row in range(4):
        for column in range(4):
            moved = 0.0
            for inner in range(4):
                moved += latest.new_from_old[row, inner] * pose[inner, column]
            sensor.pose[row, column] = moved if is_before else pose[row, column]


@borrowing_kernel
def _undo(latest: Record, objects: Table) -> None:
    odometry.invert(latest.new_from_old)
    _move(latest, objects)
    latest.witnesses = 0


@kernel
def _move(latest: Record, objects: Table) -> None:
    for own in objects:
        motion.move(own, latest.new_from_old)


@kernel
def _record_slope(sensor: Record) -> None:
    """The road ahead is taken to rise as the road behind did."""
    vx, vy, vz = sensor.motion.velocity[0], sensor.motion.velocity[1], sensor.motion.velocity[2]
    speed = np.hypot(vx, vy)
    if speed > 1 and abs(vz) < MAX_SLOPE * speed:
        rate = min(speed * sensor.period / SLOPE_DISTANCE, 1.0)
        sensor.slope[0] += rate * (vz * vx / speed**2 - sensor.slope[0])
        sensor.slope[1] += rate * (vz * vy / speed**2 - sensor.slope[1])
