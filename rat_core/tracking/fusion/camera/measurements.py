"""The measurement model: what an image box, a depth and the ground say of a track's state."""

import numpy as np

from rat_core.geometry import imm
from rat_core.geometry.boxes import Box, as_box, size
from rat_core.geometry.cuboids import depth_to_centre
from rat_core.geometry.imm import BASE, HEIGHT, VX, VY, X, Y
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.fusion.camera.view import (
    MIN_RANGE,
    bearing_to,
    cuboid_of,
    foot_edge,
    is_cut,
    is_round,
    obliquity,
    upright_axis,
)
from rat_core.tracking.fusion.categories import HEIGHT_SPREADS, HEIGHTS

# One sigma. Of an image box, as shares of its size:
CENTRE_NOISE, TALL_NOISE, WIDE_NOISE, EDGE_NOISE = 0.04, 0.04, 0.7, 0.2
CUT_NOISE = 5.0  # times as much for a box that is cut
FOOT_NOISE = 0.12  # of such a box's lowest edge
ROUND_WIDE_NOISE, ROUND_CUT_NOISE = 0.25, 1.0  # the same two for a person
PIXEL_NOISE = 1.0  # px
SHAKE = 0.002  # rad, of the camera's pose
STEP, SLOPE = 0.1, 0.0045  # m and per m: the object's ground against the camera's
TILT, TILT_TIME = 0.004, 0.5  # per m, and s: the part of that error which all objects share
DEPTH_NOISE, DEPTH_SHARE = 0.15, 0.015  # m, and of the range

RANGED_TIME = 0.8  # s after a 3D box
OUTLIER = 3.0  # sigmas


@kernel
def measure(
    measurements: Table,
    sensor: Record,
    own: Record,
    state: Record,
    outline: Record,
    detection: Record,
    stretch: float,
    with_width: bool,
) -> int:
    """Write what a detection measures, linearised at `state`. Returns how many there are."""
    box, cut, upright = as_box(detection.box), detection.is_cut, upright_axis(sensor)
    scale, wide_noise = 1.0, ROUND_WIDE_NOISE if is_round(own) else WIDE_NOISE
    if is_cut(detection):
        scale = ROUND_CUT_NOISE if is_round(own) else CUT_NOISE
    floor, count = PIXEL_NOISE * sensor.pixel, 0
    for axis in range(2):
        low, high, extent = axis, axis + 2, scale * size(box)[axis]
        if not (cut[low] or cut[high] or (axis == upright and scale > 1)):
            sigma = np.hypot(CENTRE_NOISE * extent, floor + SHAKE)
            _measure_edges(measurements[count], state, outline, box, axis, 0.5, 0.5, sigma)
            count += 1
            if axis == upright or with_width or cut[upright] or cut[upright + 2]:
                sigma = np.hypot((TALL_NOISE if axis == upright else wide_noise) * extent, floor)
                _measure_edges(measurements[count], state, outline, box, axis, -1.0, 1.0, sigma)
                if axis != upright:
                    measurements[count].value -= size(box)[axis] * (1 - np.exp(-stretch))
                count += 1
            continue
        for side in range(2):
            edge, share = axis + 2 * side, EDGE_NOISE
            if axis == upright:
                share = FOOT_NOISE if edge == foot_edge(sensor) else TALL_NOISE * scale
            falls_short = (outline.edges[edge] < box[edge]) == side
            if falls_short or not cut[edge]:
                sigma = np.hypot(share * size(box)[axis], floor + SHAKE)
                _measure_edges(
                    measurements[count], state, outline, box, axis, 1.0 - side, 1.0 * side, sigma
                )
                count += 1

    sigma = DEPTH_NOISE + DEPTH_SHARE * detection.range
    if not np.isnan(detection.x):
        imm.measure(measurements[count], X, detection.x, sigma)
        imm.measure(measurements[count + 1], Y, detection.y, sigma)
        return count + 2
    if detection.depth > 0:
        behind = depth_to_centre(cuboid_of(sensor, own, state), bearing_to(sensor, state))
        innovation = detection.depth + behind / obliquity(box) - outline.depth
        measurement = measurements[count]
        imm.measure(measurement, VX, innovation, np.hypot(sigma, behind / 4))
        measurement.gradient[VX] = 0.0
        for axis in range(3):
            measurement.gradient[axis] = sensor.pose[axis, 2]
            measurement.value += sensor.pose[axis, 2] * state.mean[axis]
        return count + 1
    return count


@kernel
def _measure_edges(
    measurement: Record,
    state: Record,
    outline: Record,
    box: Box,
    axis: int,
    low: float,
    high: float,
    sigma: float,
) -> None:
    """A weighted sum of the two edges along one of the image's axes."""
    value = low * (box[axis] - outline.edges[axis])
    value += high * (box[axis + 2] - outline.edges[axis + 2])
    for entry in range(4):
        slope = low * outline.gradients[axis, entry] + high * outline.gradients[axis + 2, entry]
        measurement.gradient[entry] = slope
        value += slope * state.mean[entry]
    measurement.gradient[VX] = measurement.gradient[VY] = 0.0
    measurement.value, measurement.variance = value, sigma**2


@kernel
def measure_ground(measurement: Record, sensor: Record, state: Record) -> None:
    dx, dy = state.mean[X] - sensor.pose[0, 3], state.mean[Y] - sensor.pose[1, 3]
    ground = sensor.ground + sensor.slope[0] * dx + sensor.slope[1] * dy
    distance = np.hypot(dx, dy)
    ground += distance * sensor.tilt_sum / (sensor.tilt_weight + TILT**-2)
    imm.measure(measurement, BASE, ground, np.hypot(STEP, SLOPE * distance))


@kernel
def record_tilt(sensor: Record, own: Record, state: Record) -> None:
    """Take in where the ground would be if this object had its class's usual height."""
    scale, pose = HEIGHTS[own.category] / state.mean[HEIGHT], sensor.pose
    dx, dy = scale * (state.mean[X] - pose[0, 3]), scale * (state.mean[Y] - pose[1, 3])
    drop, distance = scale * (pose[2, 3] - state.mean[BASE]), np.hypot(dx, dy) + MIN_RANGE
    rise = pose[2, 3] - drop - sensor.ground - sensor.slope[0] * dx - sensor.slope[1] * dy
    variance = ((HEIGHT_SPREADS[own.category] * drop) ** 2 + STEP**2) / distance**2 + SLOPE**2
    if (rise / distance) ** 2 < OUTLIER**2 * (variance + TILT**2):
        weight = min(sensor.period / TILT_TIME, 1.0) / variance
        sensor.tilt_sum += weight * rise / distance
        sensor.tilt_weight += weight
