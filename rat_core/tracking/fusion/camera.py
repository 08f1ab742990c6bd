"""The measurement model of image boxes: each is the outline of a cuboid that stands on the ground.

Range follows from the class's height and the ground contact together, or from a depth. An edge
that the image's border has cut says only that the object reaches at least that far.
"""

import numpy as np

from rat_core.geometry import heading, imm
from rat_core.geometry.boxes import Box, as_box, box_in_row, centre, intersection, iou, size, store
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

BORDER, BORDER_SHARE = 2.5, 0.015  # px, and of the box: an edge this near the border was cut by it
MIN_RANGE, MAX_RANGE = 0.5, 300.0  # m
MIN_PIXELS = 20.0  # the height under which a detector is not expected to find an object
BODY_DEPTH = 0.4  # of a person's width: the outline of a body is not that of its cuboid

# One sigma. Of an image box, as shares of its size:
CENTRE_NOISE, TALL_NOISE, WIDE_NOISE, EDGE_NOISE = 0.04, 0.04, 0.3, 0.08
CUT_NOISE = 2.0  # times as much for a box that is cut
PIXEL_NOISE = 1.0  # px
SHAKE = 0.002  # rad, of the camera's pose
MATCH_NOISE = 1.5  # times as much when a pair is judged, as a detector's errors have long tails
RANGED_NOISE = 8.0  # times as much for a track that has 3D boxes, which are better
STEP, SLOPE = 0.1, 0.012  # m and per m: the object's ground against the camera's
GROUND_TIME = 3.0  # s for which that error lasts
DEPTH_NOISE, DEPTH_SHARE = 0.15, 0.015  # m, and of the range
BIAS, RANGE_BIAS, CUT_BIAS = 0.12, 0.03, 0.12  # lasting errors: of the length, and of the range
ROAD_YAW = 0.5  # rad, between a vehicle and the camera's own direction

INDEPENDENCE = 0.5
OUTLIER = 3.0  # sigmas
RANGED_TIME = 0.35  # s after a 3D box
STRETCH_RATE = 0.3  # per hit
BIRTH_LIKELIHOOD = 9.0  # the log likelihood ratio of a perfect fit to a perfectly known track
TAIL = 5.0  # degrees of freedom of the Student's t that judges a pair
GATE = 3.0  # sigmas
YAW_STEPS = 12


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
        shape = PERSON if size(box)[upright] > 1.5 * size(box)[1 - upright] else CAR
    own.length, own.width, own.size_weight = LENGTHS[shape], WIDTHS[shape], 0.0
    own.has_heading, own.forwards, own.ranged = False, 0.0, -np.inf
    heading.start(own.heading, _road_direction(sensor), 1.0)
    u, v = centre(box)
    depth = detection.range / _obliquity(box)
    x, y, z = transformed(sensor.pose, u * depth, v * depth, depth)
    motion.place(state, x, y, 0.0, z - HEIGHTS[shape] / 2, 0.0)
    state.mean[HEIGHT] = HEIGHTS[shape]

    for attempt in range(5):  # Gauss-Newton
        distance = _range(sensor, state)
        copy_record(expected.state, state)
        project(expected.outline, _cuboid(sensor, own, state), sensor.pose)
        count = _measure(measurements, sensor, own, state, expected.outline, detection, 0.0, True)
        motion.place(state, state.mean[X], state.mean[Y], distance / 2, state.mean[BASE], distance)
        state.mean[HEIGHT] = HEIGHTS[shape]
        state.covariance[HEIGHT, HEIGHT] = (HEIGHT_SPREADS[own.category] * HEIGHTS[shape]) ** 2
        imm.condition(state, measurements, count)
        if not np.isnan(sensor.ground):
            _measure_ground(measurements[0], sensor, expected.state)
            imm.soften(measurements[0], state, OUTLIER)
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
    is_ranged = sensor.stamp - own.ranged < RANGED_TIME
    count = _measure(measurements, sensor, own, state, outline, detection, view.stretch, False)
    for index in range(count):
        measurements[index].variance *= RANGED_NOISE**2 if is_ranged else 1.0
        imm.soften(measurements[index], state, OUTLIER)
    if not (is_ranged or np.isnan(sensor.ground)):
        _measure_ground(measurements[count], sensor, state)
        imm.soften(measurements[count], state, OUTLIER)
        measurements[count].variance *= max(GROUND_TIME / max(sensor.period, 0.01), 1.0)
        count += 1
    copy_record(state, own.filter.estimate)
    motion.correct(own, measurements, count, sensor.lag, INDEPENDENCE)
    for each in (own.filter.moving, own.filter.still, own.filter.estimate):
        _limit_step(sensor, each, state, max(expected.range / 2, 2.0))
    if not (detection.is_cut[wide] or detection.is_cut[wide + 2]):
        ratio = size(as_box(detection.box))[wide] / (outline.edges[wide + 2] - outline.edges[wide])
        view.stretch += STRETCH_RATE * (min(max(np.log(ratio), -0.7), 0.7) - view.stretch)
    if not is_ranged:
        own.manoeuvre[0] = own.manoeuvre[1] = own.climb = 0.0
        _record_bias(sensor, own, own.filter.estimate, detection)
        motion.head_along_velocity(track, own)
        if not own.has_heading and own.length > 1.5 * own.width and not sensor.lag:
            _fit_yaw(sensor, own, own.filter.estimate, detection, outline, 0.2)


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
    box, is_cut, upright = as_box(detection.box), detection.is_cut, _upright_axis(sensor)
    scale = CUT_NOISE if is_cut[0] or is_cut[1] or is_cut[2] or is_cut[3] else 1.0
    floor, count = PIXEL_NOISE * sensor.pixel, 0
    for axis in range(2):
        low, high, extent = axis, axis + 2, scale * size(box)[axis]
        if not (is_cut[low] or is_cut[high]):
            sigma = np.hypot(CENTRE_NOISE * extent, floor + SHAKE)
            _measure_edges(measurements[count], state, outline, box, axis, 0.5, 0.5, sigma)
            count += 1
            if axis == upright or with_width or is_cut[upright] or is_cut[upright + 2]:
                sigma = np.hypot((TALL_NOISE if axis == upright else WIDE_NOISE) * extent, floor)
                _measure_edges(measurements[count], state, outline, box, axis, -1.0, 1.0, sigma)
                if axis != upright:
                    measurements[count].value -= size(box)[axis] * (1 - np.exp(-stretch))
                count += 1
            continue
        sigma = np.hypot((TALL_NOISE if axis == upright else EDGE_NOISE) * extent, floor + SHAKE)
        if not is_cut[low] or outline.edges[low] > box[low]:
            _measure_edges(measurements[count], state, outline, box, axis, 1.0, 0.0, sigma)
            count += 1
        if not is_cut[high] or outline.edges[high] < box[high]:
            _measure_edges(measurements[count], state, outline, box, axis, 0.0, 1.0, sigma)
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
    imm.measure(measurement, BASE, ground, np.hypot(STEP, SLOPE * np.hypot(dx, dy)))


@kernel
def _fit_yaw(
    sensor: Record, own: Record, state: Record, detection: Record, outline: Record, rate: float
) -> None:
    """Turn a vehicle towards the yaw that explains its box's shape, preferring the road's."""
    is_cut, upright = detection.is_cut, _upright_axis(sensor)
    if is_cut[0] or is_cut[1] or is_cut[2] or is_cut[3]:
        return
    sides, road = size(as_box(detection.box)), _road_direction(sensor)
    x, y, base, length, width, height, yaw = _cuboid(sensor, own, state)
    best, best_cost = yaw, np.inf
    for step in range(YAW_STEPS):
        angle = road + step * np.pi / YAW_STEPS
        project(outline, Cuboid(x, y, base, length, width, height, angle), sensor.pose)
        edges = outline.edges
        aspect = (edges[3 - upright] - edges[1 - upright]) / (edges[upright + 2] - edges[upright])
        cost = (np.log(aspect * sides[upright] / sides[1 - upright]) / 0.15) ** 2
        cost += (np.sin(angle - road) ** 2 + np.sin(angle - yaw) ** 2) / ROAD_YAW**2
        if cost < best_cost:
            best, best_cost = angle, cost
    own.heading.yaw = heading.wrapped(yaw + rate * heading.wrapped(best - yaw, np.pi), 2 * np.pi)


@kernel
def _record_bias(sensor: Record, own: Record, state: Record, detection: Record) -> None:
    upright, bearing = _upright_axis(sensor), _bearing(sensor, state)
    share = CUT_BIAS if detection.is_cut[upright] or detection.is_cut[upright + 2] else RANGE_BIAS
    if detection.depth > 0 or not np.isnan(detection.x):
        share = DEPTH_SHARE
    along = share * _range(sensor, state)
    own.range_bias[0], own.range_bias[1] = along * np.cos(bearing), along * np.sin(bearing)
    own.bias = BIAS * own.length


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
    if own.category == PERSON or (own.category == UNKNOWN and length < 1.5 * width):
        length, yaw = BODY_DEPTH * width, _bearing(sensor, state)
    return Cuboid(mean[X], mean[Y], mean[BASE], length, width, mean[HEIGHT], yaw)


@kernel
def _cut_like(box: Box, detection: Record) -> Box:
    is_cut, other = detection.is_cut, detection.box
    return Box(
        max(box.left, other.left) if is_cut[0] else box.left,
        max(box.top, other.top) if is_cut[1] else box.top,
        min(box.right, other.right) if is_cut[2] else box.right,
        min(box.bottom, other.bottom) if is_cut[3] else box.bottom,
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
