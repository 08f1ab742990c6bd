"""How objects lie in a camera's view."""

import numpy as np

from rat_core.geometry.boxes import Box, centre
from rat_core.geometry.cuboids import Cuboid
from rat_core.geometry.imm import BASE, HEIGHT, X, Y
from rat_core.kernels import Record, kernel
from rat_core.tracking.fusion import motion
from rat_core.tracking.fusion.categories import PERSON, UNKNOWN

MIN_RANGE, MAX_RANGE = 0.5, 300.0  # m
# Objects do not fill the corners of their cuboids.
BODY_DEPTH = 0.4  # of a person's width
ROUNDED_LENGTH, ROUNDED_WIDTH = 0.78, 0.88


@kernel
def cuboid_of(sensor: Record, own: Record, state: Record) -> Cuboid:
    mean = state.mean
    length, width, yaw = own.length, own.width, own.heading.yaw
    if is_round(own):
        length, yaw = BODY_DEPTH * width, bearing_to(sensor, state)
    else:
        length, width = ROUNDED_LENGTH * length, ROUNDED_WIDTH * width
    return Cuboid(mean[X], mean[Y], mean[BASE], length, width, mean[HEIGHT], yaw)


@kernel
def is_round(own: Record) -> bool:
    """Whether it looks much the same from all sides."""
    return own.category == PERSON or (own.category == UNKNOWN and not motion.is_long(own))


@kernel
def is_cut(detection: Record) -> bool:
    """Whether the image's border has cut any of its edges."""
    return detection.is_cut[0] + detection.is_cut[1] + detection.is_cut[2] + detection.is_cut[3] > 0


@kernel
def foot_edge(sensor: Record) -> int:
    upright = upright_axis(sensor)
    return upright + 2 * (sensor.pose[2, upright] < 0)


@kernel
def upright_axis(sensor: Record) -> int:
    """The image's axis along which objects stand: cameras are also mounted sideways."""
    return 0 if abs(sensor.pose[2, 0]) > abs(sensor.pose[2, 1]) + 0.1 else 1


@kernel
def obliquity(box: Box) -> float:
    """Range over depth, at a box's centre."""
    u, v = centre(box)
    return np.sqrt(1 + u**2 + v**2)


@kernel
def bearing_to(sensor: Record, state: Record) -> float:
    return np.arctan2(state.mean[Y] - sensor.pose[1, 3], state.mean[X] - sensor.pose[0, 3])


@kernel
def range_to(sensor: Record, state: Record) -> float:
    dx, dy = state.mean[X] - sensor.pose[0, 3], state.mean[Y] - sensor.pose[1, 3]
    return max(np.sqrt(dx**2 + dy**2 + (state.mean[BASE] - sensor.pose[2, 3]) ** 2), MIN_RANGE)


@kernel
def road_direction(sensor: Record) -> float:
    vx, vy = sensor.motion.velocity[0], sensor.motion.velocity[1]
    if np.hypot(vx, vy) > 1:
        return np.arctan2(vy, vx)
    return np.arctan2(sensor.pose[1, 2], sensor.pose[0, 2])
