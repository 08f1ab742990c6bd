"""The predict and update steps in metres, which every preset and sensor shares.

Each sensor has a `STREAM` of its own, and a `TRACK` in each of its views. The lifecycle runs on
those as it does for one camera, so the reporting rule holds whatever other sensors see.
"""

import numpy as np

from rat_core.geometry import imm, odometry
from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking import lifecycle, rule
from rat_core.tracking.assignment import assign
from rat_core.tracking.fusion import camera, lidar, motion, rules
from rat_core.tracking.fusion.categories import UNKNOWN, category_by_size
from rat_core.tracking.fusion.detections import calibrate
from rat_core.tracking.fusion.gating import MAX_MEASUREMENTS
from rat_core.tracking.fusion.jumps import take_pose
from rat_core.tracking.fusion.merging import merge_duplicates
from rat_core.tracking.fusion.monitoring import monitor
from rat_core.tracking.fusion.records import EXPECTATION
from rat_core.tracking.scores import sigmoid
from rat_core.tracking.table import NONE
from rat_core.tracking.votes import NO_LABEL, clear

FRESH_TIME, FRESH_PERIODS = 0.5, 2.5  # s, or periods, of silence after which a sensor is dead
VIEW_RATE = 0.25  # per frame, of a view's running means


@borrowing_kernel
def predict(
    streams: Table,
    objects: Table,
    jumps: Table,
    sensor_streams: Table,
    sensors: Table,
    pose: np.ndarray,
    stamp: float,
    lag: float,
    has_lidar: bool,
) -> bool:
    """Bring the filters to the tracks' time, and the sensor to its frame, `lag` s before that.

    Returns False if the pose may be a jump. It is then left for `take_odd_pose`.
    """
    stream, own_stream, sensor = streams[0], sensor_streams[0], sensors[0]
    own_stream.frames += 1
    own_stream.elapsed = stamp - sensor.stamp if sensor.motion.poses else 0.0
    sensor.period = min(own_stream.elapsed, 1.5 * sensor.period) or own_stream.elapsed
    sensor.stamp, sensor.lag, sensor.has_lidar = stamp, lag, has_lidar
    in_use = objects[: stream.track_count]
    for own in in_use[: len(in_use) if stream.elapsed else 0]:
        motion.predict(own, stream.elapsed)
    if odometry.departure(sensor.motion, pose, stamp) > 1:
        return False
    take_pose(sensors, jumps, in_use, pose, False)
    return True


@kernel
def update(
    streams: Table,
    tracks: Table,
    objects: Table,
    views: Table,
    sensor_streams: Table,
    sensors: Table,
    calibrations: Table,
    detections: Table,
    expectations: Table,
    fits: Table,
    pair_logits: np.ndarray,
    token_logits: np.ndarray,
    thresholds: Table,
) -> int:
    """Match by an associator's logits, and update the tracks. Returns how many are reported."""
    stream, own_stream, sensor, limits = streams[0], sensor_streams[0], sensors[0], thresholds[0]
    taken = _match(detections, expectations, fits, pair_logits, limits.match)
    merge_duplicates(sensor, tracks, objects, views, detections, expectations, fits, taken)
    _mark_second_boxes(tracks, detections)
    lifecycle.record_misses(stream, tracks)
    for row in range(stream.track_count):
        _age_view(views[row, sensor.index], sensor, own_stream.elapsed)

    measurements = np.empty(MAX_MEASUREMENTS, imm.MEASUREMENT)
    for token, expected in enumerate(expectations):
        track, own = tracks[expected.row], objects[expected.row]
        view = views[expected.row, sensor.index]
        if taken[token] == NONE:
            own.evidence = rules.after_miss(own.evidence, sensor, expected)
            view.hit_rate -= VIEW_RATE * expected.in_view * view.hit_rate
            view.misses += expected.in_view
            if expected.in_view:
                own.objectness = sigmoid(token_logits[token, 0])
                own.is_credible = own.objectness > limits.report
            continue
        fit = fits[taken[token]]
        detection = detections[fit.detection]
        detection.objectness = sigmoid(pair_logits[taken[token], 1])
        own.evidence = rules.after_hit(own.evidence, detection)
        if sensor.is_camera:
            camera.correct(sensor, track, own, view, detection, measurements, expected)
        else:
            lidar.correct(sensor, track, own, detection, measurements)
        _record_hit(stream, track, own, own_stream, sensor, view, detection, limits)
        view.jitter += VIEW_RATE * (min(fit.distance, 10.0) - view.jitter)

    spare = np.empty(1, EXPECTATION)
    for index, detection in enumerate(detections):
        if detection.track != NONE:
            continue
        detection.objectness = sigmoid(token_logits[len(expectations) + index, 0])
        if sensor.starts_tracks and not detection.is_second_box:
            lifecycle.start(stream, tracks, detection)
            row = detection.track
            track, own, view = tracks[row], objects[row], views[row, sensor.index]
            _age_view(view, sensor, 0.0)
            _start(sensor, own, detection, measurements, spare[0])
            _record_hit(stream, track, own, own_stream, sensor, view, detection, limits)

    calibrate(own_stream, calibrations, tracks, detections)
    monitor(sensor, tracks, objects, detections, expectations, fits, taken)
    reported = _choose_reported(stream, tracks, objects, views, sensor.stamp + sensor.lag)
    seen = 0
    for detection in detections:
        seen += detection.track != NONE and tracks[detection.track].reported
    lifecycle.end_frame(own_stream, len(detections), seen)
    return reported


@kernel
def _match(
    detections: Table, expectations: Table, fits: Table, pair_logits: np.ndarray, threshold: float
) -> np.ndarray:
    """Give detections their tracks. Returns each expectation's pair, or NONE."""
    rows, columns = np.empty(len(fits), np.int64), np.empty(len(fits), np.int64)
    gains, min_logit = np.empty(len(fits)), np.log(threshold / (1 - threshold))
    for index, fit in enumerate(fits):
        rows[index], columns[index] = fit.track, fit.detection
        gains[index] = pair_logits[index, 0] - min_logit
    taken = assign(rows, columns, gains, len(expectations), len(detections))
    for token, pair in enumerate(taken):
        if pair != NONE:
            detections[columns[pair]].track = expectations[token].row
    return taken


@borrowing_kernel
def _mark_second_boxes(tracks: Table, detections: Table) -> None:
    """Of two boxes on one object, the first has the senior track, or else the higher score."""
    for index, detection in enumerate(detections):
        if detection.twin != NONE:
            twin = _seniority(tracks, detections, detection.twin)
            detection.is_second_box = _seniority(tracks, detections, index) < twin


@borrowing_kernel
def _seniority(tracks: Table, detections: Table, index: int) -> tuple[int, float, int]:
    row = detections[index].track
    return 0 if row == NONE else 1 + (tracks[row].id != 0), detections[index].score, index


@kernel
def _age_view(view: Record, sensor: Record, elapsed: float) -> None:
    view.heard_until = sensor.stamp + sensor.lag + max(FRESH_TIME, FRESH_PERIODS * sensor.period)
    view.fresh_until, view.is_camera = -np.inf, sensor.is_camera
    if view.track.hits:
        view.history <<= np.uint64(1)
        view.track.interval = view.track.interval or elapsed
        view.track.missed += 1
        view.track.age += elapsed
        view.track.unseen += elapsed


@kernel
def _start(
    sensor: Record, own: Record, detection: Record, measurements: Table, spare: Record
) -> None:
    own.category, own.evidence = detection.category, rules.after_birth(sensor, detection)
    own.range_bias[0] = own.range_bias[1] = 0.0
    if sensor.is_camera:
        camera.start(sensor, own, detection, measurements, spare)
        return
    if own.category == UNKNOWN and sensor.trusts_size:
        own.category = category_by_size(detection.length, detection.width, detection.height)
    lidar.start(sensor, own, detection, measurements)


@kernel
def _record_hit(
    stream: Record,
    track: Record,
    own: Record,
    own_stream: Record,
    sensor: Record,
    view: Record,
    detection: Record,
    limits: Record,
) -> None:
    """Record a detection in the sensor's view, where the rule judges it, and then in the track."""
    seen = view.track
    if not seen.hits:
        seen.stride, seen.min_stride, seen.interval = 1.0, 1, sensor.period
        clear(seen.classes)
        view.mean_relative_score, view.hit_rate = detection.relative_score, 0.5
    detection.confirms = detection.reported = False
    lifecycle.record_hit(own_stream, seen, detection)
    is_sighting = rule.margin(own_stream.policy, detection) >= 1
    # Without a lidar, nothing knows better than the camera's own tracker.
    is_vouched_for = detection.image_id != 0 and not sensor.has_lidar
    view.is_guaranteed = is_sighting and (seen.id != 0 or is_vouched_for)
    view.fresh_until, view.misses = view.heard_until, 0.0
    view.history |= np.uint64(1)
    view.image_id, view.relative_score = (
        detection.image_id or view.image_id,
        detection.relative_score,
    )
    view.mean_relative_score += VIEW_RATE * (detection.relative_score - view.mean_relative_score)
    view.best_relative_score = max(view.best_relative_score, detection.relative_score)
    view.hit_rate += VIEW_RATE * (1 - view.hit_rate)

    own.objectness, own.is_credible = detection.objectness, detection.objectness > limits.report
    is_likely = detection.objectness > limits.confirm and not detection.is_second_box
    detection.confirms = view.is_guaranteed or is_likely
    label, unseen = detection.label, min(track.unseen, sensor.lag) if track.hits else sensor.lag
    if not sensor.trusts_class and track.classes.first.label != NO_LABEL:
        detection.label = NO_LABEL
    lifecycle.record_hit(stream, track, detection)
    if detection.label == track.classes.first.label and detection.category != UNKNOWN:
        own.category = detection.category
    detection.label, track.unseen, track.interval = label, unseen, seen.interval
    if track.hits == 1 and sensor.lag:
        track.age = sensor.lag
        motion.predict(own, sensor.lag)


@borrowing_kernel
def _choose_reported(
    stream: Record, tracks: Table, objects: Table, views: Table, now: float
) -> int:
    """Those with an id that some sensor saw in its latest frame."""
    count = 0
    for row in range(stream.track_count):
        is_shown = False
        for sensor in range(views.shape[1]):
            view = views[row, sensor]
            is_fresh = view.track.hits > 0 and view.fresh_until >= now
            is_shown |= is_fresh and (view.is_guaranteed or objects[row].is_credible)
        tracks[row].reported = is_shown and tracks[row].id != 0
        count += tracks[row].reported
    return count
