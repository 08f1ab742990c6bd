"""Starting a track's geometry from an image box, and correcting it with the next ones."""

import numpy as np

from rat_core.geometry import heading, imm
from rat_core.geometry.boxes import as_box, centre, size
from rat_core.geometry.cuboids import Cuboid, project, transformed
from rat_core.geometry.imm import BASE, HEIGHT, SIZE, X, Y
from rat_core.kernels import Record, Table, copy_record, kernel
from rat_core.tracking.fusion import motion
from rat_core.tracking.fusion.camera.measurements import (
    DEPTH_SHARE,
    OUTLIER,
    RANGED_TIME,
    measure,
    measure_ground,
    record_tilt,
)
from rat_core.tracking.fusion.camera.view import (
    bearing_to,
    cuboid_of,
    foot_edge,
    is_cut,
    obliquity,
    range_to,
    road_direction,
    upright_axis,
)
from rat_core.tracking.fusion.categories import (
    CAR,
    HEIGHT_SPREADS,
    HEIGHTS,
    LENGTHS,
    PERSON,
    UNKNOWN,
    WIDTHS,
)

ITERATIONS = 6  # that place a new track
PERSON_ASPECT = 1.5  # height over width, from which a box of unknown class has a person's shape
# An object whose foot is cut lies at about this share of the depth of the nearest ground in view.
NEAR_SHARE, NEAR_SPREAD = 0.74, 0.25
CHILD_SPREAD = 0.3  # of the height of a person who, as an adult, would stand below the ground

CONTRAST = 2.5  # see imm.correct
RANGED_NOISE = 8.0  # times a measurement's, for a track that has 3D boxes, which are better
GROUND_TIME = 1.5  # s for which an error of the ground lasts
STRETCH_RATE = 0.3  # per hit
MAX_STRETCH = 0.7
BIAS, RANGE_BIAS, CUT_BIAS = 0.12, 0.06, 0.14  # lasting errors: of the length, and of the range
MIN_BIAS = 0.15  # m

YAW_STEPS, YAW_RATE = 12, 0.2  # yaws that are tried for a vehicle; the share it turns per hit
ROAD_YAW = 0.8  # rad, between a vehicle and the camera's own direction
ASPECT_NOISE = 0.15  # of the log of a box's width over its height


@kernel
def start(
    sensor: Record, own: Record, detection: Record, measurements: Table, expected: Record
) -> None:
    """Set up a new track's geometry. `expected` is a spare `EXPECTATION`."""
    box, upright, state = as_box(detection.box), upright_axis(sensor), own.filter.moving
    shape = own.category
    if shape == UNKNOWN:
        shape = PERSON if size(box)[upright] > PERSON_ASPECT * size(box)[1 - upright] else CAR
    own.length, own.width, own.size_weight = LENGTHS[shape], WIDTHS[shape], 0.0
    own.has_heading, own.forwards, own.ranged = False, 0.0, -np.inf
    own.has_base = True
    heading.start(own.heading, road_direction(sensor), 1.0)
    u, v = centre(box)
    depth = detection.range / obliquity(box)
    is_near = _is_foot_cut(sensor, detection)
    if is_near:
        depth = min(depth, _depth_below_image(sensor, own, detection))
    x, y, z = transformed(sensor.pose, u * depth, v * depth, depth)
    motion.place(state, x, y, 0.0, z - HEIGHTS[shape] / 2, 0.0)
    state.mean[HEIGHT] = HEIGHTS[shape]

    spread = HEIGHT_SPREADS[own.category]
    for attempt in range(ITERATIONS):  # Gauss-Newton
        distance = range_to(sensor, state)
        copy_record(expected.state, state)
        project(expected.outline, cuboid_of(sensor, own, state), sensor.pose)
        count = measure(measurements, sensor, own, state, expected.outline, detection, 0.0, True)
        if not is_near:  # the box says enough, so the first guess is forgotten
            x, y = state.mean[X], state.mean[Y]
        sigma = NEAR_SPREAD * depth if is_near else distance / 2
        motion.place(state, x, y, sigma, state.mean[BASE], distance)
        state.mean[HEIGHT] = HEIGHTS[shape]
        state.covariance[HEIGHT, HEIGHT] = (spread * HEIGHTS[shape]) ** 2
        imm.condition(state, measurements, count)
        if not np.isnan(sensor.ground):
            measure_ground(measurements[0], sensor, expected.state)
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
    state, outline, wide = expected.state, expected.outline, 1 - upright_axis(sensor)
    is_ranged, own.has_base = sensor.stamp - own.ranged < RANGED_TIME, True
    count = measure(measurements, sensor, own, state, outline, detection, view.stretch, False)
    for index in range(count):
        measurements[index].variance *= RANGED_NOISE**2 if is_ranged else 1.0
        imm.soften(measurements[index], state, OUTLIER)
    if not (is_ranged or np.isnan(sensor.ground)):
        measure_ground(measurements[count], sensor, state)
        imm.soften(measurements[count], state, OUTLIER)
        measurements[count].variance *= max(GROUND_TIME / max(sensor.period, 0.01), 1.0)
        count += 1
        if not is_cut(detection):
            record_tilt(sensor, own, state)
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
def _depth_below_image(sensor: Record, own: Record, detection: Record) -> float:
    """The likely depth of an object whose foot is cut: less than that of the ground in view."""
    box, upright = as_box(detection.box), upright_axis(sensor)
    (u, v), foot = centre(box), box[foot_edge(sensor)]
    u, v = (u, foot) if upright else (foot, v)
    drop = -(sensor.pose[2, 0] * u + sensor.pose[2, 1] * v + sensor.pose[2, 2])
    if not (drop > 0 and sensor.pose[2, 3] > sensor.ground):
        return np.inf
    is_passing = detection.is_cut[1 - upright] or detection.is_cut[3 - upright]
    behind = 0.0 if is_passing else own.length / 2
    return NEAR_SHARE * (sensor.pose[2, 3] - sensor.ground) / drop + behind


@kernel
def _is_foot_cut(sensor: Record, detection: Record) -> bool:
    return detection.is_cut[foot_edge(sensor)] > 0


@kernel
def _fit_yaw(
    sensor: Record, own: Record, state: Record, detection: Record, outline: Record, rate: float
) -> None:
    """Turn a vehicle towards the yaw that explains its box's shape, preferring the road's."""
    if is_cut(detection):
        return
    upright = upright_axis(sensor)
    sides, road = size(as_box(detection.box)), road_direction(sensor)
    x, y, base, length, width, height, yaw = cuboid_of(sensor, own, state)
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
    bearing = bearing_to(sensor, state)
    share = CUT_BIAS if is_cut(detection) else RANGE_BIAS
    if detection.depth > 0 or not np.isnan(detection.x):
        share = DEPTH_SHARE
    along = share * range_to(sensor, state)
    own.range_bias[0], own.range_bias[1] = along * np.cos(bearing), along * np.sin(bearing)
    own.bias, own.length_bias = max(BIAS * own.length, MIN_BIAS), 0.0


@kernel
def _limit_step(sensor: Record, state: Record, before: Record, limit: float) -> None:
    """Shorten an update that has gone further than its linearisation holds."""
    step = np.hypot(state.mean[X] - before.mean[X], state.mean[Y] - before.mean[Y])
    for entry in range(SIZE if step > limit else 0):
        state.mean[entry] += (limit / step - 1) * (state.mean[entry] - before.mean[entry])
    state.mean[HEIGHT] = max(state.mean[HEIGHT], 0.05)
