"""Assembling a frame in metres into the network's inputs."""

import numpy as np

from rat_core.geometry.boxes import as_box, box_in_row, centre, grown, iou, size, store_in_row
from rat_core.geometry.grid import find_touching, index_boxes, keep_nearest
from rat_core.geometry.imm import VX, VY, X, Y
from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking.fusion import rules
from rat_core.tracking.fusion.camera import is_cut
from rat_core.tracking.fusion.categories import CAR, PERSON
from rat_core.tracking.fusion.gating import CANDIDATES
from rat_core.tracking.fusion.layout import (
    NEIGHBOURS,
    PAIR,
    PAIR_SIZE,
    RELATION,
    RELATION_SIZE,
    TOKEN,
    TOKEN_SIZE,
)
from rat_core.tracking.learned.graph import squashed

NEIGHBOURHOOD = 0.5  # box sizes
RANGE_UNIT, SPEED_UNIT = 30.0, 3.0  # m, m/s


@kernel
def describe_frame(
    sensors: Table,
    tracks: Table,
    objects: Table,
    views: Table,
    detections: Table,
    expectations: Table,
    fits: Table,
) -> tuple[np.ndarray, ...]:
    """The arrays of a `Graph`, whose tokens are the expectations and then the detections."""
    sensor, first, count = sensors[0], len(expectations), len(expectations) + len(detections)
    token_rows, boxes = np.zeros(count * TOKEN_SIZE, np.float32), np.empty((count, 4))
    for index, token in enumerate(token_rows.view(TOKEN)):
        if index < first:
            expected = expectations[index]
            row = expected.row
            _describe_track(token, sensor, expected, tracks[row], objects[row], views)
            store_in_row(boxes, index, as_box(expected.box))
        else:
            _describe_detection(token, sensor, detections[index - first])
            store_in_row(boxes, index, as_box(detections[index - first].box))
        token.is_camera, token.period = sensor.is_camera, 4 * sensor.period
        token.has_lidar = sensor.has_lidar
        token.best_log_score, token.sensor_hit_rate = sensor.best / 3, 4 * (sensor.hit_rate - 0.75)

    # Not every runtime takes an array without rows, and a row of zeros changes nothing.
    pair_rows = np.zeros(max(len(fits), 1) * PAIR_SIZE, np.float32)
    edges, pairs = np.zeros((max(len(fits), 1), 2), np.int32), pair_rows.view(PAIR)
    candidates, costs = (
        np.zeros((count, CANDIDATES), np.int32),
        np.full((count, CANDIDATES), np.inf),
    )
    for index, fit in enumerate(fits):
        row, detection = expectations[fit.track].row, detections[fit.detection]
        view = views[row, sensor.index]
        _describe_pair(pairs[index], fit, sensor, tracks[row], objects[row], view, detection)
        edges[index, 0], edges[index, 1] = fit.track, first + fit.detection
        for end in range(2):
            keep_nearest(
                candidates, costs, edges[index, end], index + 1, -pairs[index].match_by_rules
            )

    neighbours, relation_rows = _find_neighbours(boxes)
    return (
        squashed(token_rows).reshape(count, TOKEN_SIZE),
        neighbours,
        squashed(relation_rows).reshape(count, NEIGHBOURS, RELATION_SIZE),
        candidates,
        squashed(pair_rows).reshape(len(edges), PAIR_SIZE),
        edges,
    )


@kernel
def _describe_detection(token: Record, sensor: Record, detection: Record) -> None:
    token.relative_score, token.rank = (
        3 * (detection.relative_score - 0.5),
        2 * detection.rank - 0.5,
    )
    token.log_score = np.log(detection.log_score)
    token.crowding, token.occlusion = 2 * detection.crowding, detection.occlusion
    token.image_confidence, token.range = detection.image_confidence, detection.range / RANGE_UNIT
    token.is_cut = sensor.is_camera and is_cut(detection)
    token.is_person, token.is_vehicle = detection.category == PERSON, detection.category >= CAR


@borrowing_kernel
def _describe_track(
    token: Record, sensor: Record, expected: Record, track: Record, own: Record, views: Table
) -> None:
    past, state, now = token.past, expected.state, sensor.stamp + sensor.lag
    token.is_track, token.range = 1, expected.range / RANGE_UNIT
    token.is_person, token.is_vehicle = own.category == PERSON, own.category >= CAR
    past.is_confirmed, past.hits = track.id != 0, np.log(min(track.hits, 50)) / 2
    past.age, past.unseen, past.evidence = (
        min(track.age, 4.0) / 2,
        2 * track.unseen,
        own.evidence / 3,
    )
    past.stillness, past.in_view = own.filter.stillness, expected.in_view
    past.speed = np.hypot(state.mean[VX], state.mean[VY]) / SPEED_UNIT
    past.spread = np.log(state.covariance[X, X] + state.covariance[Y, Y]) / 3
    past.jitter = views[expected.row, sensor.index].jitter
    for other in range(views.shape[1]):
        view = views[expected.row, other]
        sight = (
            past.own if other == sensor.index else past.cameras if view.is_camera else past.lidars
        )
        if view.heard_until < now and other != sensor.index:
            continue
        if view.hit_rate > sight.hit_rate or not sight.hit_rate + sight.misses:
            sight.is_fresh = view.track.hits > 0 and view.fresh_until >= now
            sight.relative_score, sight.mean_relative_score = (
                2 * view.relative_score,
                2 * view.mean_relative_score,
            )
            sight.best_relative_score, sight.hit_rate = 2 * view.best_relative_score, view.hit_rate
            sight.misses = min(view.misses, 6.0) / 2


@kernel
def _describe_pair(
    pair: Record,
    fit: Record,
    sensor: Record,
    track: Record,
    own: Record,
    view: Record,
    detection: Record,
) -> None:
    pair.match_by_rules = rules.match_logit(sensor, track, fit) / 2
    pair.real_by_rules = rules.after_hit(own.evidence, detection) / 2
    pair.likelihood, pair.distance = fit.likelihood / 3, np.sqrt(fit.distance) / 2
    pair.iou, pair.size, pair.yaw, pair.rise = 2 * fit.iou, 4 * fit.size, 2 * fit.yaw, fit.rise
    pair.category, pair.identity, pair.appearance = (
        2 * fit.category,
        fit.identity,
        fit.appearance / 2,
    )
    pair.score_change = (
        3 * (detection.relative_score - view.mean_relative_score) * (view.track.hits > 0)
    )


@kernel
def _find_neighbours(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each token's nearest tokens, itself where there are too few, and its `RELATION`s to them."""
    grid = index_boxes(boxes)
    neighbours = np.empty((len(boxes), NEIGHBOURS), np.int32)
    gaps = np.full((len(boxes), NEIGHBOURS), np.inf)
    rows = np.zeros(neighbours.size * RELATION_SIZE, np.float32)
    relations = rows.view(RELATION)
    for token in range(len(boxes)):
        box = box_in_row(boxes, token)
        (x, y), (width, height) = centre(box), size(box)
        for slot in range(NEIGHBOURS):
            neighbours[token, slot] = token
        for position in range(find_touching(grid, grown(box, NEIGHBOURHOOD, NEIGHBOURHOOD))):
            other = grid.found[position]
            other_x, other_y = centre(box_in_row(boxes, other))
            if other != token:
                gap = np.sqrt(((other_x - x) / width) ** 2 + ((other_y - y) / height) ** 2)
                keep_nearest(neighbours, gaps, token, other, gap)
        for slot in range(NEIGHBOURS):
            relation, other = relations[token * NEIGHBOURS + slot], neighbours[token, slot]
            relation.is_absent = other == token
            if other != token:
                relation.distance, relation.iou = (
                    gaps[token, slot],
                    iou(box, box_in_row(boxes, other)),
                )
    return neighbours, rows
