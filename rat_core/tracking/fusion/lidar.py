"""The measurement model of 3D boxes, from a lidar, a radar or a stereo camera."""

import numpy as np

from rat_core.geometry import heading, imm
from rat_core.geometry.boxes import Box, box_around, iou, store, store_in_row
from rat_core.geometry.cuboids import footprint, seen_from, transformed
from rat_core.geometry.imm import BASE, HEIGHT, VX, VY, X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking.fusion import categories, motion
from rat_core.tracking.fusion.records import SECTORS
from rat_core.tracking.image.cleaning import MAX_COORDINATE

MIN_SIZE, MAX_SIZE = 0.05, 1000.0  # m; a radar's points have no size
MAX_SPEED = 1000.0  # m/s
# One sigma:
FIRST_NOISE, MIN_NOISE, MAX_NOISE = 0.15, 0.04, 1.5  # m, of a sensor's positions
NOISE_RANGE = 40.0  # m at which the variance of a position has doubled
WEAK_NOISE = 1.0  # the share by which the noise grows for the weakest boxes
SIZE_NOISE = 0.15  # as a share
YAW_NOISE, ROUND_YAW_NOISE = 0.06, 0.3  # rad, of a long object and of any other
VELOCITY_NOISE = 0.5  # m/s
BIAS, LENGTH_BIAS = 1.4, 0.033  # lasting errors: in sigmas of the noise, and of the length
UNSURE_BIAS = 0.05  # of the length, for a score of 0

BIAS_RATE = 0.3  # per hit
NOISE_RATE = 0.02  # per hit
MEDIAN_DISTANCE = 1.0  # squared Mahalanobis; a little under chi-square's, as errors have long tails
SIZE_MEMORY = 6.0  # hits
MATCH_NOISE = 0.08  # of an object's size: detectors place it anywhere on the part that they see
TAIL = 5.0  # degrees of freedom of the Student's t that judges a pair
BIRTH_DENSITY = 0.0005  # per m^2
OVERLAP_LIKELIHOOD = 6.0  # the least for a pair with an IoU of 1
GATE, OUTLIER = 5.0, 3.0  # sigmas
MAX_GATE = 25.0  # m


@borrowing_kernel
def outlines(boxes: np.ndarray, flat: np.ndarray, yaws: np.ndarray) -> None:
    """Draw (N, 7) boxes as (N, 4) `flat` ones for cleaning, with NaN for a bad row.

    The view is oblique, so that boxes on top of each other do not pass for duplicates.
    """
    for row in range(len(boxes)):
        is_usable = abs(boxes[row, 2]) < MAX_COORDINATE
        for column in range(3, 6):
            is_usable &= 0 <= boxes[row, column] <= MAX_SIZE
        length, width = max(boxes[row, 3], MIN_SIZE), max(boxes[row, 4], MIN_SIZE)
        x, y = boxes[row, 0] if is_usable else np.nan, boxes[row, 1] + boxes[row, 2] / 2
        store_in_row(flat, row, footprint(x, y, length, width, boxes[row, 6]))
        yaws[row] = boxes[row, 6]


@borrowing_kernel
def place(sensors: Table, detections: Table, boxes: np.ndarray, velocities: np.ndarray) -> None:
    """Fill in the detections' geometry, in the fixed frame. `velocities` may have no rows."""
    pose = sensors[0].pose
    for detection in detections:
        box = boxes[detection.row]
        detection.x, detection.y, z = transformed(pose, box[0], box[1], box[2])
        detection.length, detection.width = max(box[3], MIN_SIZE), max(box[4], MIN_SIZE)
        detection.height = max(box[5], MIN_SIZE)
        detection.base, detection.range = z - detection.height / 2, np.hypot(box[0], box[1])
        dx, dy = _rotated(pose, np.cos(box[6]), np.sin(box[6]), 0.0)
        detection.yaw = np.arctan2(dy, dx)
        detection.vx = detection.vy = np.nan
        if len(velocities):
            vx, vy, vz = velocities[detection.row, 0], velocities[detection.row, 1], 0.0
            if velocities.shape[1] > 2:
                vz = velocities[detection.row, 2]
            if abs(vx) + abs(vy) + abs(vz) < MAX_SPEED:
                detection.vx, detection.vy = _rotated(pose, vx, vy, vz)
        flat = footprint(detection.x, detection.y, detection.length, detection.width, detection.yaw)
        store(detection.box, flat)


@kernel
def expect(expected: Record, sensor: Record, own: Record) -> bool:
    """Complete a track's `EXPECTATION`. Any track can be matched, so it returns True."""
    mean, covariance = expected.state.mean, expected.state.covariance
    box = footprint(mean[X], mean[Y], own.length, own.width, own.heading.yaw)
    store(expected.box, box)
    noise = 2 * sensor.noise**2
    dx = min(GATE * np.sqrt(covariance[X, X] + noise), MAX_GATE)
    dy = min(GATE * np.sqrt(covariance[Y, Y] + noise), MAX_GATE)
    store(expected.region, Box(box.left - dx, box.top - dy, box.right + dx, box.bottom + dy))
    reach = sensor.reach[_sector(sensor, mean[X], mean[Y], mean[BASE])]
    expected.in_view = min(max(4 * (1 - expected.range / (reach + 1e-6)) + 0.5, 0.0), 1.0)
    return True


@kernel
def compare(fit: Record, sensor: Record, expected: Record, own: Record, detection: Record) -> None:
    """Fill in how well a detection fits a track."""
    state = expected.state
    extent = max(min(own.length, detection.length), 2.0)
    noise = _noise(sensor, detection) ** 2 + (MATCH_NOISE * extent) ** 2 / 2
    noise += ((own.length - detection.length) / 4) ** 2
    fit.distance, density = _density(state, detection, noise)
    if motion.is_ranged(own):  # the mixture has a peak for "still"
        stillness = own.filter.stillness
        density += stillness * (_density(own.filter.still, detection, noise)[1] - density) / 2
    fit.likelihood = np.log(density / BIRTH_DENSITY + 1e-30)
    cos, sin = np.cos(own.heading.yaw), np.sin(own.heading.yaw)
    dx, dy = detection.x - state.mean[X], detection.y - state.mean[Y]
    fit.iou = _parallel_iou(own, detection, cos * dx + sin * dy, cos * dy - sin * dx)
    if fit.iou > 0:  # two objects cannot be in one place, however unlikely the offset is
        fit.likelihood = max(fit.likelihood, OVERLAP_LIKELIHOOD + np.log(fit.iou))
    fit.size = fit.yaw = 0.0
    if sensor.trusts_size and own.size_weight:
        ratio = (detection.length + detection.width) / (own.length + own.width)
        fit.size = abs(np.log(ratio)) + abs(np.log(detection.height / state.mean[HEIGHT])) / 2
    if sensor.trusts_yaw and own.has_heading and motion.is_long(own):
        fit.yaw = abs(np.sin(detection.yaw - own.heading.yaw))
    rise = detection.base + detection.height / 2 - state.mean[BASE] - state.mean[HEIGHT] / 2
    fit.rise = abs(rise) / np.sqrt(state.covariance[BASE, BASE] + noise + detection.height**2 / 16)


@kernel
def start(sensor: Record, own: Record, detection: Record, measurements: Table) -> None:
    """Set up a new track's geometry."""
    own.length, own.width, height = detection.length, detection.width, detection.height
    if not sensor.trusts_size and own.category != categories.UNKNOWN:
        own.length, own.width = categories.LENGTHS[own.category], categories.WIDTHS[own.category]
        height = categories.HEIGHTS[own.category]
    own.size_weight, own.has_heading = sensor.trusts_size, sensor.trusts_yaw
    own.has_base = sensor.trusts_size
    heading.start(own.heading, detection.yaw, 2 * _yaw_noise(own) if own.has_heading else 1.0)
    own.forwards = detection.relative_score if own.has_heading else 0.0
    noise, state = _noise(sensor, detection), own.filter.moving
    base = detection.base + (detection.height - height) / 2
    motion.place(state, detection.x, detection.y, noise, base, noise)
    state.mean[HEIGHT], state.covariance[HEIGHT, HEIGHT] = height, (SIZE_NOISE * height) ** 2
    own.bias, own.length_bias, own.ranged = (
        _bias(noise, detection),
        LENGTH_BIAS * own.length,
        sensor.stamp,
    )
    motion.start(own)
    if not np.isnan(detection.vx):
        imm.measure(measurements[0], VX, detection.vx, VELOCITY_NOISE)
        imm.measure(measurements[1], VY, detection.vy, VELOCITY_NOISE)
        imm.correct(own.filter, measurements, 2, 1.0)


@kernel
def correct(
    sensor: Record, track: Record, own: Record, detection: Record, measurements: Table
) -> None:
    """Update a track's geometry with its detection."""
    if not motion.is_ranged(own):
        motion.admit_range_bias(own)
    noise, state = _noise(sensor, detection), own.filter.estimate
    dx = detection.x - state.mean[X] + sensor.lag * state.mean[VX]
    dy = detection.y - state.mean[Y] + sensor.lag * state.mean[VY]
    sigma = np.sqrt(noise**2 + (state.covariance[X, X] + state.covariance[Y, Y]) / 2)
    motion.record_innovation(own, dx / sigma, dy / sigma)
    if track.id != 0 and track.hits > 3 and sigma < 3 * noise:
        step = NOISE_RATE if dx**2 + dy**2 > MEDIAN_DISTANCE * sigma**2 else -NOISE_RATE
        sensor.noise = min(max(sensor.noise * (1 + step), MIN_NOISE), MAX_NOISE)

    height = detection.height if sensor.trusts_size else state.mean[HEIGHT]
    imm.measure(measurements[0], X, detection.x, noise)
    imm.measure(measurements[1], Y, detection.y, noise)
    base = detection.base + (detection.height - height) / 2
    own.has_base |= sensor.trusts_size
    if own.has_base and not sensor.trusts_size:  # its point may lie anywhere up the object
        rise = base - state.mean[BASE]
        beyond = np.sign(rise) * max(abs(rise) - height / 2, 0.0)
        imm.measure(measurements[2], BASE, state.mean[BASE] + beyond, noise + height)
    else:
        imm.measure(measurements[2], BASE, base, noise)
    imm.measure(measurements[3], HEIGHT, height, SIZE_NOISE * height)
    count = 4 if sensor.trusts_size else 3
    if not np.isnan(detection.vx):
        imm.measure(measurements[count], VX, detection.vx, VELOCITY_NOISE)
        imm.measure(measurements[count + 1], VY, detection.vy, VELOCITY_NOISE)
        imm.soften(measurements[count], state, OUTLIER)
        imm.soften(measurements[count + 1], state, OUTLIER)
        count += 2
    base = state.mean[BASE]
    motion.correct(own, measurements, count, sensor.lag, 1.0)
    motion.record_climb(own, state.mean[BASE] - base, sensor.stamp - own.ranged)
    own.bias += BIAS_RATE * (_bias(noise, detection) - own.bias)
    own.length_bias = LENGTH_BIAS * own.length * noise / sensor.noise
    own.ranged = max(own.ranged, sensor.stamp)

    if sensor.trusts_size:
        weight = min(detection.relative_score, 1.0) + 0.05
        own.size_weight = min(own.size_weight + weight, SIZE_MEMORY)
        own.length += (detection.length - own.length) * weight / own.size_weight
        own.width += (detection.width - own.width) * weight / own.size_weight
    if sensor.trusts_yaw:
        yaw = detection.yaw + own.heading.rate * sensor.lag
        motion.correct_heading(track, own, yaw, _yaw_noise(own), detection.relative_score, np.pi)
    else:
        motion.head_along_velocity(track, own)


@kernel
def overlap(a: Record, b: Record) -> float:
    """The IoU of two detections from above, as if they were parallel; 0 if they are stacked."""
    if (
        min(a.base + a.height, b.base + b.height) - max(a.base, b.base)
        < min(a.height, b.height) / 3
    ):
        return 0.0
    dx, dy, cos, sin = b.x - a.x, b.y - a.y, np.cos(a.yaw), np.sin(a.yaw)
    return _parallel_iou(a, b, cos * dx + sin * dy, cos * dy - sin * dx)


@kernel
def _parallel_iou(a: Record, b: Record, along: float, across: float) -> float:
    other = box_around(along, across, b.length, b.width)
    return iou(box_around(0.0, 0.0, a.length, a.width), other)


@kernel
def record_reach(sensor: Record, detection: Record) -> None:
    """Widen the sensor's field of view to a real object's detection."""
    sector = _sector(sensor, detection.x, detection.y, detection.base)
    sensor.reach[sector] = max(sensor.reach[sector], detection.range)


@kernel
def _noise(sensor: Record, detection: Record) -> float:
    weakness = 1 - min(detection.relative_score, 1.0)
    by_range = np.sqrt(1 + (min(detection.range, 200.0) / NOISE_RANGE) ** 2)
    return sensor.noise * by_range * (1 + WEAK_NOISE * weakness)


@kernel
def _bias(noise: float, detection: Record) -> float:
    return BIAS * noise + UNSURE_BIAS * (1 - detection.normalised_score) * min(
        detection.length, 5.0
    )


@kernel
def _yaw_noise(own: Record) -> float:
    return YAW_NOISE if motion.is_long(own) else ROUND_YAW_NOISE


@kernel
def _density(state: Record, detection: Record, noise: float) -> tuple[float, float]:
    """The squared Mahalanobis distance of a detection's position, and its density per m^2."""
    dx, dy = detection.x - state.mean[X], detection.y - state.mean[Y]
    xx, yy = state.covariance[X, X] + noise, state.covariance[Y, Y] + noise
    xy = state.covariance[X, Y]
    determinant = xx * yy - xy**2
    distance = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / determinant
    return distance, (1 + distance / TAIL) ** (-TAIL / 2 - 1) / (2 * np.pi * np.sqrt(determinant))


@kernel
def _sector(sensor: Record, x: float, y: float, z: float) -> int:
    ahead, left, _ = seen_from(sensor.pose, x, y, z)
    return int((np.arctan2(left, ahead) / (2 * np.pi) + 1) * SECTORS) % SECTORS


@borrowing_kernel
def _rotated(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
    )
