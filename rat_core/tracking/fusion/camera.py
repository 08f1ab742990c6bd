"""The measurement model of image boxes: each is the outline of a cuboid that stands on the ground.

Range follows from the class's height and the ground contact together, or from a depth. An edge
that the image's border has cut says only that the object reaches at least that far.
"""

import numpy as np

from rat_core.geometry import heading, imm
from rat_core.geometry.boxes import (
    Box,
    area,
    as_box,
    box_in_row,
    centre,
    intersection,
    iou,
    size,
    store,
)
from rat_core.geometry.cuboids import Cuboid, depth_to_centre, project, transformed
from rat_core.geometry.imm import BASE, HEIGHT, SIZE, VX, VY, X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking.fusion import motion
from rat_core.tracking.fusion.categories import (
    CAR,
    HEIGHT_SPREADS,
    HEIGHTS,
    LENGTHS,
    PERSON,
    UNKNOWN,
    WIDTHS,
)

BORDER, BORDER_SHARE = 3.0, 0.035  # px, and of the box: an edge this near the border was cut by it
MIN_RANGE, MAX_RANGE = 0.5, 300.0  # m
MIN_PIXELS = 20.0  # the height under which a detector is not expected to find an object
# Objects do not fill the corners of their cuboids.
BODY_DEPTH = 0.4  # of a person's width
ROUNDED_LENGTH, ROUNDED_WIDTH = 0.78, 0.88

# One sigma. Of an image box, as shares of its size:
CENTRE_NOISE, TALL_NOISE, WIDE_NOISE, EDGE_NOISE = 0.04, 0.04, 0.7, 0.2
CUT_NOISE = 5.0  # times as much for a box that is cut
FOOT_NOISE = 0.12  # of such a box's lowest edge
ROUND_WIDE_NOISE, ROUND_CUT_NOISE = 0.25, 1.0  # the same two for a person
PIXEL_NOISE = 1.0  # px
SHAKE = 0.002  # rad, of the camera's pose
MATCH_NOISE = 1.5  # times as much when a pair is judged, as a detector's errors have long tails
RANGED_NOISE = 8.0  # times as much for a track that has 3D boxes, which are better
STEP, SLOPE = 0.1, 0.0045  # m and per m: the object's ground against the camera's
TILT, TILT_TIME = 0.004, 0.5  # per m, and s: the part of that error which all objects share
GROUND_TIME = 1.5  # s for which that error lasts
DEPTH_NOISE, DEPTH_SHARE = 0.15, 0.015  # m, and of the range
BIAS, RANGE_BIAS, CUT_BIAS = 0.12, 0.06, 0.14  # lasting errors: of the length, and of the range
MIN_BIAS = 0.15  # m
# An object whose foot is cut lies at about this share of the depth of the nearest ground in view.
NEAR_SHARE, NEAR_SPREAD = 0.74, 0.25
CHILD_SPREAD = 0.3  # of the height of a person who, as an adult, would stand below the ground
ROAD_YAW = 0.8  # rad, between a vehicle and the camera's own direction

CONTRAST = 2.5  # see imm.correct
OUTLIER = 3.0  # sigmas
RANGED_TIME = 0.8  # s after a 3D box
STRETCH_RATE = 0.3  # per hit
BIRTH_LIKELIHOOD = 7.0  # the log likelihood ratio of a perfect fit to a perfectly known track
OVERLAP_LIKELIHOOD, OVERLAP_GAIN = 0.5, 15.0  # at an IoU of a half, and per unit of IoU
TAIL = 5.0  # degrees of freedom of the Student's t that judges a pair
GATE = 3.0  # sigmas
YAW_STEPS, YAW_RATE = 12, 0.2  # yaws that are tried for a vehicle; the share it turns per hit
ASPECT_NOISE = 0.15  # of the log of a box's width over its height
ITERATIONS = 6  # that place a new track
MAX_STRETCH = 0.7
PERSON_ASPECT = (
    1.5  # a box of unknown class that is this much taller than wide has a person's shape
)
NEARER = 0.8  # of a track's range, under which a detection is surely another object's


@borrowing_kernel
def place(
    sensors: Table,
    detections: Table,
    pixels: np.ndarray,
    boxes: np.ndarray,
    depths: np.ndarray,
    positions: np.ndarray,
    image_size: tuple[int, int],
    border: tuple[float, float, float, float],
    focal_length: float,
    ground: float,
) -> None:
    """Fill in the detections' geometry from their boxes in `pixels` and for an ideal lens.

    `depths` (N,) and `positions` (N, 3), in the image's axes, may have no rows.
    """
    sensor = sensors[0]
    sensor.pixel, sensor.ground = 1 / focal_length, ground
    store(sensor.image, Box(*border))
    kept = 1 - min(sensor.period / TILT_TIME, 1.0)
    sensor.tilt_sum, sensor.tilt_weight = kept * sensor.tilt_sum, kept * sensor.tilt_weight
    for detection in detections:
        raw, box = box_in_row(pixels, detection.row), box_in_row(boxes, detection.row)
        store(detection.box, box)
        for edge in range(4):
            limit = image_size[edge & 1]
            gap = raw[edge] if edge < 2 else limit - raw[edge]
            # A box that reaches well beyond the border is the detector's guess at the whole object.
            is_near = abs(gap) <= BORDER + BORDER_SHARE * size(raw)[edge & 1]
            detection.is_cut[edge] = is_near and (limit > 0 or edge < 2)
        detection.depth = depths[detection.row] if len(depths) else np.nan
        detection.x = detection.y = np.nan
        tall = size(box)[_upright_axis(sensor)]
        detection.range = HEIGHTS[detection.category] / tall * _obliquity(box)
        if len(positions):
            x, y = positions[detection.row, 0], positions[detection.row, 1]
            z = positions[detection.row, 2]
            if z > 0 and abs(x) + abs(y) + z < 10 * MAX_RANGE:
                detection.x, detection.y, _ = transformed(sensor.pose, x, y, z)
                detection.range = z * _obliquity(box)
        if detection.depth > 0:
            detection.range = detection.depth * _obliquity(box)
        detection.range = min(max(detection.range, MIN_RANGE), MAX_RANGE)


@kernel
def identify(
    detections: Table, count: int, rows: np.ndarray, ids: np.ndarray, confidences: np.ndarray
) -> None:
    """Give the detections of a frame of `count` rows the ids of their tracks in the image."""
    slots = np.full(count, -1)
    for slot, row in enumerate(rows):
        if row >= 0:
            slots[row] = slot
    for detection in detections:
        slot = slots[detection.row]
        if slot >= 0:
            detection.image_id, detection.image_confidence = ids[slot], confidences[slot]


@kernel
def expect(expected: Record, sensor: Record, own: Record) -> bool:
    """Complete a track's `EXPECTATION`. False if it cannot be in the image."""
    outline, image, covariance = expected.outline, as_box(sensor.image), expected.state.covariance
    project(outline, _cuboid(sensor, own, expected.state), sensor.pose)
    if outline.depth < -own.length / 4:
        return False
    box = Box(outline.edges[0], outline.edges[1], outline.edges[2], outline.edges[3])
    store(expected.box, box)
    sigma = np.sqrt(covariance[X, X] + covariance[Y, Y]) / max(outline.depth, MIN_RANGE)
    dx = min(GATE * sigma, 2 * max(size(box)) + 0.1)
    region = Box(box.left - dx, box.top - dx / 4, box.right + dx, box.bottom + dx / 4)
    store(expected.region, region)
    width, height = size(box)
    is_large = min(max(height / sensor.pixel / MIN_PIXELS - 1, 0.0), 1.0)
    expected.in_view = is_large * intersection(box, image) / (width * height)
    return intersection(region, image) > 0


@kernel
def record_occluder(expected: Record, detection: Record) -> None:
    """A track is in view only as far as a nearer detection leaves it uncovered."""
    if detection.range < NEARER * expected.range:
        box = as_box(expected.box)
        expected.in_view *= 1 - intersection(box, as_box(detection.box)) / area(box)


@kernel
def compare(
    fit: Record,
    sensor: Record,
    expected: Record,
    own: Record,
    view: Record,
    detection: Record,
    measurements: Table,
    scratch: Record,
) -> None:
    """Fill in how well a detection fits a track. `scratch` is a spare `GAUSSIAN`."""
    state, outline = expected.state, expected.outline
    count = _measure(measurements, sensor, own, state, outline, detection, view.stretch, True)
    for index in range(count):
        measurements[index].variance *= MATCH_NOISE**2
    copy_record(scratch, state)
    fit.distance, spread = imm.condition(scratch, measurements, count)
    fit.likelihood = BIRTH_LIKELIHOOD - np.log(spread) / 2
    fit.likelihood -= (TAIL + 4) / 2 * np.log(1 + fit.distance / TAIL)
    box = as_box(detection.box)
    shown = _cut_like(as_box(expected.box), detection)
    fit.iou = iou(shown, box) if min(size(shown)) > 0 else 0.0
    if sensor.stamp - own.ranged < RANGED_TIME:  # then even a rough overlap is no accident
        fit.likelihood = max(fit.likelihood, OVERLAP_LIKELIHOOD + OVERLAP_GAIN * (fit.iou - 0.5))
    upright = _upright_axis(sensor)
    fit.size = min(abs(np.log(max(size(shown)[upright], 1e-9) / size(box)[upright])), 2.0)
    fit.yaw = fit.rise = 0.0


@kernel
def start(
    sensor: Record, own: Record, detection: Record, measurements: Table, expected: Record
) -> None:
    """Set up a new track's geometry. `expected` is a spare `EXPECTATION`."""
    box, upright, state = as_box(detection.box), _upright_axis(sensor), own.filter.moving
    shape = own.category
    if shape == UNKNOWN:
        shape = PERSON if size(box)[upright] > PERSON_ASPECT * size(box)[1 - upright] else CAR
    own.length, own.width, own.size_weight = LENGTHS[shape], WIDTHS[shape], 0.0
    own.has_heading, own.forwards, own.ranged = False, 0.0, -np.inf
    own.has_base = True
    heading.start(own.heading, _road_direction(sensor), 1.0)
    u, v = centre(box)
    depth = detection.range / _obliquity(box)
    is_near = _is_foot_cut(sensor, detection)
    if is_near:
        depth = min(depth, _depth_below_image(sensor, own, detection))
    x, y, z = transformed(sensor.pose, u * depth, v * depth, depth)
    motion.place(state, x, y, 0.0, z - HEIGHTS[shape] / 2, 0.0)
    state.mean[HEIGHT] = HEIGHTS[shape]

    spread = HEIGHT_SPREADS[own.category]
    for attempt in range(ITERATIONS):  # Gauss-Newton
        distance = _range(sensor, state)
        copy_record(expected.state, state)
        project(expected.outline, _cuboid(sensor, own, state), sensor.pose)
        count = _measure(measurements, sensor, own, state, expected.outline, detection, 0.0, True)
        if not is_near:  # the box says enough, so the first guess is forgotten
            x, y = state.mean[X], state.mean[Y]
        sigma = NEAR_SPREAD * depth if is_near else distance / 2
        motion.place(state, x, y, sigma, state.mean[BASE], distance)
        state.mean[HEIGHT] = HEIGHTS[shape]
        state.covariance[HEIGHT, HEIGHT] = (spread * HEIGHTS[shape]) ** 2
        imm.condition(state, measurements, count)
        if not np.isnan(sensor.ground):
            _measure_ground(measurements[0], sensor, expected.state)
            ground, variance = measurements[0].value, measurements[0].variance
            imm.soften(measurements[0], state, OUTLIER)
            is_sunk = measurements[0].variance > variance and state.mean[BASE] < ground
            if is_sunk and attempt > 1 and own.category == PERSON:
                spread = CHILD_SPREAD
            imm.condition(state, measurements, 1)
        _limit_step(sensor, state, expected.state, distance / 2)
        if own.category == UNKNOWN:
            scale = state.mean[HEIGHT] / HEIGHTS[shape]
            own.length, own.width = scale * LENGTHS[shape], scale * WIDTHS[shape]
        if attempt == 2 and shape != PERSON:
            _fit_yaw(sensor, own, state, detection, expected.outline, 1.0)
    _record_bias(sensor, own, state, detection)
    motion.start(own)


@kernel
def correct(
    sensor: Record,
    track: Record,
    own: Record,
    view: Record,
    detection: Record,
    measurements: Table,
    expected: Record,
) -> None:
    """Update a track's geometry with its detection."""
    state, outline, wide = expected.state, expected.outline, 1 - _upright_axis(sensor)
    is_ranged, own.has_base = sensor.stamp - own.ranged < RANGED_TIME, True
    count = _measure(measurements, sensor, own, state, outline, detection, view.stretch, False)
    for index in range(count):
        measurements[index].variance *= RANGED_NOISE**2 if is_ranged else 1.0
        imm.soften(measurements[index], state, OUTLIER)
    if not (is_ranged or np.isnan(sensor.ground)):
        _measure_ground(measurements[count], sensor, state)
        imm.soften(measurements[count], state, OUTLIER)
        measurements[count].variance *= max(GROUND_TIME / max(sensor.period, 0.01), 1.0)
        count += 1
        if not is_cut(detection):
            _record_tilt(sensor, own, state)
    copy_record(state, own.filter.estimate)
    motion.correct(own, measurements, count, sensor.lag, CONTRAST)
    for each in (own.filter.moving, own.filter.still, own.filter.estimate, own.filter.steady):
        _limit_step(sensor, each, state, max(expected.range / 2, 2.0))
    if not (detection.is_cut[wide] or detection.is_cut[wide + 2]):
        ratio = size(as_box(detection.box))[wide] / (outline.edges[wide + 2] - outline.edges[wide])
        stretch = min(max(np.log(ratio), -MAX_STRETCH), MAX_STRETCH)
        view.stretch += STRETCH_RATE * (stretch - view.stretch)
    if not is_ranged:
        own.manoeuvre[0], own.manoeuvre[1], own.climb = 0.0, 0.0, 0.0
        _record_bias(sensor, own, own.filter.estimate, detection)
        motion.head_along_velocity(track, own)
        if not own.has_heading and motion.is_long(own) and not sensor.lag:
            _fit_yaw(sensor, own, own.filter.estimate, detection, outline, YAW_RATE)


@kernel
def _measure(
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
    box, cut, upright = as_box(detection.box), detection.is_cut, _upright_axis(sensor)
    scale, wide_noise = 1.0, ROUND_WIDE_NOISE if _is_round(own) else WIDE_NOISE
    if is_cut(detection):
        scale = ROUND_CUT_NOISE if _is_round(own) else CUT_NOISE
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
                share = FOOT_NOISE if edge == _foot_edge(sensor) else TALL_NOISE * scale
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
        behind = depth_to_centre(_cuboid(sensor, own, state), _bearing(sensor, state))
        innovation = detection.depth + behind / _obliquity(box) - outline.depth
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
def _measure_ground(measurement: Record, sensor: Record, state: Record) -> None:
    dx, dy = state.mean[X] - sensor.pose[0, 3], state.mean[Y] - sensor.pose[1, 3]
    ground = sensor.ground + sensor.slope[0] * dx + sensor.slope[1] * dy
    distance = np.hypot(dx, dy)
    ground += distance * sensor.tilt_sum / (sensor.tilt_weight + TILT**-2)
    imm.measure(measurement, BASE, ground, np.hypot(STEP, SLOPE * distance))


@kernel
def _record_tilt(sensor: Record, own: Record, state: Record) -> None:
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


@kernel
def _depth_below_image(sensor: Record, own: Record, detection: Record) -> float:
    """The likely depth of an object whose foot is cut: less than that of the ground in view."""
    box, upright = as_box(detection.box), _upright_axis(sensor)
    (u, v), foot = centre(box), box[_foot_edge(sensor)]
    u, v = (u, foot) if upright else (foot, v)
    drop = -(sensor.pose[2, 0] * u + sensor.pose[2, 1] * v + sensor.pose[2, 2])
    if not (drop > 0 and sensor.pose[2, 3] > sensor.ground):
        return np.inf
    is_passing = detection.is_cut[1 - upright] or detection.is_cut[3 - upright]
    behind = 0.0 if is_passing else own.length / 2
    return NEAR_SHARE * (sensor.pose[2, 3] - sensor.ground) / drop + behind


@kernel
def _fit_yaw(
    sensor: Record, own: Record, state: Record, detection: Record, outline: Record, rate: float
) -> None:
    """Turn a vehicle towards the yaw that explains its box's shape, preferring the road's."""
    if is_cut(detection):
        return
    upright = _upright_axis(sensor)
    sides, road = size(as_box(detection.box)), _road_direction(sensor)
    x, y, base, length, width, height, yaw = _cuboid(sensor, own, state)
    best, best_cost = yaw, np.inf
    for step in range(YAW_STEPS):
        angle = road + step * np.pi / YAW_STEPS
        project(outline, Cuboid(x, y, base, length, width, height, angle), sensor.pose)
        edges = outline.edges
        aspect = (edges[3 - upright] - edges[1 - upright]) / (edges[upright + 2] - edges[upright])
        cost = (np.log(aspect * sides[upright] / sides[1 - upright]) / ASPECT_NOISE) ** 2
        cost += (np.sin(angle - road) ** 2 + np.sin(angle - yaw) ** 2) / ROAD_YAW**2
        if cost < best_cost:
            best, best_cost = angle, cost
    own.heading.yaw = heading.wrapped(yaw + rate * heading.wrapped(best - yaw, np.pi), 2 * np.pi)


@kernel
def _record_bias(sensor: Record, own: Record, state: Record, detection: Record) -> None:
    bearing = _bearing(sensor, state)
    share = CUT_BIAS if is_cut(detection) else RANGE_BIAS
    if detection.depth > 0 or not np.isnan(detection.x):
        share = DEPTH_SHARE
    along = share * _range(sensor, state)
    own.range_bias[0], own.range_bias[1] = along * np.cos(bearing), along * np.sin(bearing)
    own.bias, own.length_bias = max(BIAS * own.length, MIN_BIAS), 0.0


@kernel
def _limit_step(sensor: Record, state: Record, before: Record, limit: float) -> None:
    """Shorten an update that has gone further than its linearisation holds."""
    step = np.hypot(state.mean[X] - before.mean[X], state.mean[Y] - before.mean[Y])
    for entry in range(SIZE if step > limit else 0):
        state.mean[entry] += (limit / step - 1) * (state.mean[entry] - before.mean[entry])
    state.mean[HEIGHT] = max(state.mean[HEIGHT], 0.05)


@kernel
def _cuboid(sensor: Record, own: Record, state: Record) -> Cuboid:
    mean = state.mean
    length, width, yaw = own.length, own.width, own.heading.yaw
    if _is_round(own):
        length, yaw = BODY_DEPTH * width, _bearing(sensor, state)
    else:
        length, width = ROUNDED_LENGTH * length, ROUNDED_WIDTH * width
    return Cuboid(mean[X], mean[Y], mean[BASE], length, width, mean[HEIGHT], yaw)


@kernel
def is_cut(detection: Record) -> bool:
    """Whether the image's border has cut any of its edges."""
    return detection.is_cut[0] + detection.is_cut[1] + detection.is_cut[2] + detection.is_cut[3] > 0


@kernel
def _foot_edge(sensor: Record) -> int:
    upright = _upright_axis(sensor)
    return upright + 2 * (sensor.pose[2, upright] < 0)


@kernel
def _is_foot_cut(sensor: Record, detection: Record) -> bool:
    return detection.is_cut[_foot_edge(sensor)] > 0


@kernel
def _is_round(own: Record) -> bool:
    """Whether it looks much the same from all sides."""
    return own.category == PERSON or (own.category == UNKNOWN and not motion.is_long(own))


@kernel
def _cut_like(box: Box, detection: Record) -> Box:
    cut, other = detection.is_cut, detection.box
    return Box(
        max(box.left, other.left) if cut[0] else box.left,
        max(box.top, other.top) if cut[1] else box.top,
        min(box.right, other.right) if cut[2] else box.right,
        min(box.bottom, other.bottom) if cut[3] else box.bottom,
    )


@kernel
def _road_direction(sensor: Record) -> float:
    vx, vy = sensor.motion.velocity[0], sensor.motion.velocity[1]
    if np.hypot(vx, vy) > 1:
        return np.arctan2(vy, vx)
    return np.arctan2(sensor.pose[1, 2], sensor.pose[0, 2])


@kernel
def _upright_axis(sensor: Record) -> int:
    """The image's axis along which objects stand: cameras are also mounted sideways."""
    return 0 if abs(sensor.pose[2, 0]) > abs(sensor.pose[2, 1]) + 0.1 else 1


@kernel
def _obliquity(box: Box) -> float:
    """Range over depth, at a box's centre."""
    u, v = centre(box)
    return np.sqrt(1 + u**2 + v**2)


@kernel
def _bearing(sensor: Record, state: Record) -> float:
    return np.arctan2(state.mean[Y] - sensor.pose[1, 3], state.mean[X] - sensor.pose[0, 3])


@kernel
def _range(sensor: Record, state: Record) -> float:
    dx, dy = state.mean[X] - sensor.pose[0, 3], state.mean[Y] - sensor.pose[1, 3]
    return max(np.sqrt(dx**2 + dy**2 + (state.mean[BASE] - sensor.pose[2, 3]) ** 2), MIN_RANGE)
