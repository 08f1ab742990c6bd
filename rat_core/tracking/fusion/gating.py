"""Finding the pairs of a track and a detection that are worth judging, and how well they fit."""

import numpy as np

from rat_core.geometry import imm
from rat_core.geometry.boxes import area, as_box, intersection, iou, store_in_row
from rat_core.geometry.grid import Grid, find_touching, index_boxes, keep_nearest
from rat_core.geometry.imm import X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking.embeddings import cosine_similarity
from rat_core.tracking.fusion import camera, lidar, motion
from rat_core.tracking.fusion.categories import mismatch
from rat_core.tracking.fusion.records import FIT
from rat_core.tracking.table import NONE
from rat_core.tracking.votes import conflict

CANDIDATES = 4  # pairs per track
MIN_LIKELIHOOD = -6.0
HANDOVER_BIAS = 1.3  # times a camera's usual error in range, when a 3D box is compared
MAX_MEASUREMENTS = 8
TWIN_IOU, TWIN_IMAGE_IOU = 0.35, 0.7
SHARED_IDENTITY = 0.3  # the weight of an id in the image, where other sensors help to tell
UNSURE_CLASS = 0.5  # the mismatch of two classes whose names say nothing
MIN_COSINES, MIN_DEVIATION = 20, 0.02
MAX_APPEARANCE = 4.0  # the most that embeddings add to a pair's log likelihood ratio


@kernel
def gate(
    sensors: Table,
    tracks: Table,
    objects: Table,
    views: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
    expectations: Table,
    fits: Table,
) -> tuple[int, int]:
    """Fill in `expectations` and `fits`, the latter in order of track. Returns how many of each."""
    sensor, boxes = sensors[0], np.empty((len(detections), 4))
    for index, detection in enumerate(detections):
        store_in_row(boxes, index, as_box(detection.box))
    grid = index_boxes(boxes)
    _find_overlaps(sensor, grid, detections)
    measurements = np.empty(MAX_MEASUREMENTS, imm.MEASUREMENT)
    scratch = np.empty(1, imm.GAUSSIAN)
    trials: Table = np.empty(len(detections), FIT)
    best, costs = np.empty((1, CANDIDATES), np.int64), np.empty((1, CANDIDATES))
    count = pairs = 0
    for row, track in enumerate(tracks):
        own, expected, view = objects[row], expectations[count], views[row, sensor.index]
        if not _expect(expected, sensor, own, views, row):
            continue
        for slot in range(CANDIDATES):
            best[0, slot], costs[0, slot] = NONE, -MIN_LIKELIHOOD
        for position in range(find_touching(grid, as_box(expected.region))):
            index = grid.found[position]
            fit, detection = trials[index], detections[index]
            if sensor.is_camera:
                camera.record_occluder(expected, detection)
                camera.compare(
                    fit, sensor, expected, own, view, detection, measurements, scratch[0]
                )
            else:
                lidar.compare(fit, sensor, expected, own, detection)
            fit.identity = 0.0
            if view.image_id and detection.image_id:
                fit.identity = 1.0 if view.image_id == detection.image_id else -1.0
                fit.identity *= SHARED_IDENTITY if expected.others else 1.0
            cost = -fit.likelihood + MIN_LIKELIHOOD * max(fit.identity, 0.0)
            if cost < -MIN_LIKELIHOOD:
                keep_nearest(best, costs, 0, index, cost)
        for slot in range(CANDIDATES):
            if best[0, slot] != NONE:
                fit, detection = fits[pairs], detections[best[0, slot]]
                copy_record(fit, trials[best[0, slot]])
                fit.track, fit.detection = count, best[0, slot]
                fit.category = _class_mismatch(sensor, track, own, view, detection)
                fit.cosine, fit.appearance = np.nan, 0.0
                if len(embeddings):
                    fit.cosine = cosine_similarity(track_embeddings[row], embeddings[detection.row])
                    fit.appearance = _appearance(sensor, fit.cosine)
                pairs += 1
        count += 1
    return count, pairs


@borrowing_kernel
def _expect(expected: Record, sensor: Record, own: Record, views: Table, row: int) -> bool:
    state, now = expected.state, sensor.stamp + sensor.lag
    copy_record(state, own.filter.estimate)
    if sensor.lag:
        imm.advance(state, -sensor.lag, motion.agility(own), motion.path_turn_rate(own))
    scale = 1.0 if sensor.is_camera else HANDOVER_BIAS
    imm.widen(state, X, scale * own.range_bias[0], scale * own.range_bias[1])
    expected.row, expected.others = row, 0
    for other in range(views.shape[1]):
        view = views[row, other]
        expected.others += other != sensor.index and view.track.hits > 0 and view.fresh_until >= now
    if expected.others:  # sensors disagree by their lasting errors
        imm.widen(state, X, own.bias, 0.0)
        imm.widen(state, X, 0.0, own.bias)
    expected.range = np.hypot(state.mean[X] - sensor.pose[0, 3], state.mean[Y] - sensor.pose[1, 3])
    if sensor.is_camera:
        may_match = camera.expect(expected, sensor, own)
    else:
        may_match = lidar.expect(expected, sensor, own)
    if not sensor.detects[own.category]:
        expected.in_view = 0.0
    return may_match


@kernel
def _find_overlaps(sensor: Record, grid: Grid, detections: Table) -> None:
    """Set each detection's crowding, its occlusion in an image, and its twin."""
    for index, detection in enumerate(detections):
        box, most = as_box(detection.box), TWIN_IMAGE_IOU if sensor.is_camera else TWIN_IOU
        for position in range(find_touching(grid, box)):
            rival = grid.found[position]
            other = detections[rival]
            if sensor.is_camera and other.box.bottom > box.bottom:
                hidden = intersection(box, as_box(other.box)) / area(box)
                detection.occlusion = max(detection.occlusion, hidden)
            if rival == index:
                continue
            overlap = iou(box, as_box(other.box))
            if not sensor.is_camera:
                overlap = min(overlap, lidar.overlap(other, detection))
            if other.score > detection.score:
                detection.crowding = max(detection.crowding, overlap)
            if overlap > most and not detection.image_id:
                detection.twin, most = rival, overlap


@kernel
def _class_mismatch(
    sensor: Record, track: Record, own: Record, view: Record, detection: Record
) -> float:
    """Names are compared by category. Other classes are compared only within a sensor."""
    if not sensor.trusts_class or detection.label == track.classes.first.label:
        return 0.0
    if detection.category and own.category:
        return mismatch(detection.category, own.category)
    is_other = view.track.hits and conflict(view.track.classes.first.label, detection.label)
    return UNSURE_CLASS if is_other else 0.0


@kernel
def _appearance(sensor: Record, cosine: float) -> float:
    """Set against this sensor's own matches and mismatches, whatever network made them."""
    same, other = sensor.same_cosine, sensor.other_cosine
    if np.isnan(cosine) or min(same.count, other.count) < MIN_COSINES or same.mean <= other.mean:
        return 0.0
    variance = (same.deviation + other.deviation + MIN_DEVIATION) ** 2 / 2
    ratio = (cosine - (same.mean + other.mean) / 2) * (same.mean - other.mean) / variance
    return MAX_APPEARANCE * np.tanh(ratio / MAX_APPEARANCE)
