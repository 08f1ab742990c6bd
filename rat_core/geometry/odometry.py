"""Telling a jump of the odometry, or one wild pose, from a sensor's own motion."""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, kernel

# A step is a jump if it departs from steady motion by more than noise and acceleration explain.
POSITION_NOISE, MAX_ACCELERATION, MAX_SPEED = 0.3, 10.0, 70.0  # m, m/s^2, m/s
ANGLE_NOISE, MAX_ANGULAR_ACCELERATION, MAX_TURN_RATE = 0.05, 10.0, 4.0  # rad, rad/s^2, rad/s
# A smaller departure, down to these, may be a jump or a manoeuvre: poses alone cannot tell.
SLIGHT_MISS, SLIGHT_ANGLE = 0.05, 0.007  # m beyond acceleration, rad

# A sensor's latest pose and its motion then, in the fixed frame.
MOTION = np.dtype(
    [
        ("poses", "i8"),  # how many it has had
        ("stamp", "f8"),
        ("pose", "f8", (4, 4)),
        ("velocity", "f8", 3),
        ("turn_rate", "f8"),  # about z
    ]
)


class LeapDetector:
    """Follows a sensor's poses, and tells when one lies over `distance` m from where it can be."""

    def __init__(self, distance: float) -> None:
        self._distance, self._motion, self._has_leapt = distance, np.zeros(1, MOTION), False

    def update(self, pose: np.ndarray, stamp: float) -> bool:
        """Take the next pose (4, 4). True if it is a leap."""
        self._has_leapt = _take(self._motion, pose, stamp, self._distance, self._has_leapt)
        return self._has_leapt


@kernel
def _take(motions: Table, pose: np.ndarray, stamp: float, distance: float, had_leapt: bool) -> bool:
    motion = motions[0]
    if stamp <= motion.stamp:
        motion.poses = 0
    if is_steady(motion, pose, stamp) or _misses(motion, pose, stamp - motion.stamp)[0] <= distance:
        follow(motion, pose, stamp)
        return False
    _place(motion, pose, stamp)
    if had_leapt:  # twice in a row: its speed may be what was wrong, so that is measured anew
        motion.poses = 1
    return True


@kernel
def follow(motion: Record, pose: np.ndarray, stamp: float) -> None:
    """Take a pose as the sensor's own motion."""
    elapsed = stamp - motion.stamp if motion.poses else np.inf
    for axis in range(3):
        motion.velocity[axis] = (pose[axis, 3] - motion.pose[axis, 3]) / elapsed
    motion.turn_rate = _turn(motion.pose, pose) / elapsed
    _place(motion, pose, stamp)


@kernel
def is_steady(motion: Record, pose: np.ndarray, stamp: float) -> bool:
    """Whether the sensor can have got to this pose by itself."""
    if not motion.poses:
        return True
    elapsed = stamp - motion.stamp
    miss, turn = _misses(motion, pose, elapsed)
    reach, swing = MAX_SPEED * elapsed, MAX_TURN_RATE * elapsed
    if motion.poses > 1:
        reach = min(reach, MAX_ACCELERATION * elapsed**2)
        swing = min(swing, MAX_ANGULAR_ACCELERATION * elapsed**2)
    return miss <= POSITION_NOISE + reach and abs(turn) <= ANGLE_NOISE + swing


@kernel
def departure(motion: Record, pose: np.ndarray, stamp: float) -> float:
    """How far a pose lies from steady motion. Over 1, it may be a jump."""
    if motion.poses < 2:
        return 0.0
    elapsed = stamp - motion.stamp
    miss, turn = _misses(motion, pose, elapsed)
    return max(miss / _slight_miss(elapsed), abs(turn) / SLIGHT_ANGLE)


@kernel
def jump(motion: Record, pose: np.ndarray, stamp: float, new_from_old: np.ndarray) -> None:
    """Take a pose as a jump of the fixed frame, and write that into `new_from_old` (4, 4)."""
    elapsed = stamp - motion.stamp
    miss, angle = _misses(motion, pose, elapsed)
    cos, sin, velocity = np.cos(angle), np.sin(angle), motion.velocity
    x, y = motion.pose[0, 3] + velocity[0] * elapsed, motion.pose[1, 3] + velocity[1] * elapsed
    z = motion.pose[2, 3] + velocity[2] * elapsed
    if miss < min(_slight_miss(elapsed), POSITION_NOISE):  # only the heading has jumped
        x, y, z = pose[0, 3], pose[1, 3], pose[2, 3]
    dx, dy = pose[0, 3] - cos * x + sin * y, pose[1, 3] - sin * x - cos * y
    _store(new_from_old, cos, sin, dx, dy, pose[2, 3] - z)
    vx, vy = velocity[0], velocity[1]
    velocity[0], velocity[1] = cos * vx - sin * vy, sin * vx + cos * vy
    _place(motion, pose, stamp)


@kernel
def invert(new_from_old: np.ndarray) -> None:
    """Turn a jump into its opposite, in place."""
    cos, sin, x, y = new_from_old[0, 0], new_from_old[1, 0], new_from_old[0, 3], new_from_old[1, 3]
    _store(new_from_old, cos, -sin, -cos * x - sin * y, sin * x - cos * y, -new_from_old[2, 3])


@borrowing_kernel
def _misses(motion: Record, pose: np.ndarray, elapsed: float) -> tuple[float, float]:
    """By how many metres and radians steady motion misses a pose."""
    miss = 0.0
    for axis in range(3):
        miss += (pose[axis, 3] - motion.pose[axis, 3] - motion.velocity[axis] * elapsed) ** 2
    return np.sqrt(miss), _turn(motion.pose, pose) - motion.turn_rate * elapsed


@borrowing_kernel
def _slight_miss(elapsed: float) -> float:
    return SLIGHT_MISS + MAX_ACCELERATION * elapsed**2


@borrowing_kernel
def _store(pose: np.ndarray, cos: float, sin: float, x: float, y: float, z: float) -> None:
    pose[0, 0], pose[0, 1], pose[0, 3] = cos, -sin, x
    pose[1, 0], pose[1, 1], pose[1, 3] = sin, cos, y
    pose[2, 2], pose[2, 3], pose[3, 3] = 1.0, z, 1.0


@borrowing_kernel
def _place(motion: Record, pose: np.ndarray, stamp: float) -> None:
    motion.poses += 1
    motion.stamp = stamp
    for row in range(4):
        for column in range(4):
            motion.pose[row, column] = pose[row, column]


@borrowing_kernel
def _turn(before: np.ndarray, after: np.ndarray) -> float:
    """The rotation about the fixed frame's z from one pose to another."""
    cos = sin = 0.0
    for column in range(3):
        cos += after[0, column] * before[0, column] + after[1, column] * before[1, column]
        sin += after[1, column] * before[0, column] - after[0, column] * before[1, column]
    return np.arctan2(sin, cos)
