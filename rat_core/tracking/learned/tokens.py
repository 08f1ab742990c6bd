"""What the encoder is shown: each track and detection, and how it lies to its neighbours."""

import numpy as np

from rat_core.geometry.boxes import Box, area, as_box, centre, intersection, size, warped
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.calibration import rank
from rat_core.tracking.learned import trail
from rat_core.tracking.lifecycle import overdue
from rat_core.tracking.votes import conflict

LEAST_HEIGHT = 0.05  # of the extent; a vast canvas does not make a box a hard one
LONGEST_UNSEEN = 4.0  # s; training has no longer gaps

# The factors below bring each column's telling differences to about 1.


@kernel
def describe_box(token: Record, box: Box, occlusion: float, extent: Box) -> None:
    width, height = size(box)
    token.occlusion = 2 * occlusion
    if extent.right > extent.left:
        token.height = 4 * np.sqrt(min(max(height / size(extent)[1], LEAST_HEIGHT), 1.0))
        token.border.left = _nearness((box.left - extent.left) / width)
        token.border.top = _nearness((box.top - extent.top) / height)
        token.border.right = _nearness((extent.right - box.right) / width)
        token.border.bottom = _nearness((extent.bottom - box.bottom) / height)


@kernel
def describe_score(token: Record, score: float, calibration: Record) -> None:
    token.score = 4 * (score - 0.5)
    token.rank = 4 * (np.sqrt(rank(calibration, score)) - 0.5)
    token.relative_score = 4 * (min(score / calibration.typical, 2.0) - 0.8)
    token.context.typical_score = 4 * (calibration.typical - 0.7)
    token.context.calibration = _saturate(calibration.count, 30.0)


@kernel
def describe_nearest(token: Record, track: Box, detection: Box, distance: float) -> None:
    """The step to the nearest candidate, from which neighbours can read the local motion."""
    width, height = size(detection)
    token.nearest_distance = 2 / (1 + 4 * distance)
    token.nearest_offset.x = 5 * (centre(detection)[0] - centre(track)[0]) / width
    token.nearest_offset.y = 10 * (centre(detection)[1] - centre(track)[1]) / height


@kernel
def describe_detection(token: Record, subject: Record, detection: Record) -> None:
    token.is_detection, subject.velocity_x, subject.velocity_y = 1, 0.0, 0.0
    subject.score, subject.label = detection.normalised_score, detection.label


@kernel
def describe_track(
    token: Record, subject: Record, track: Record, own: Record, history: Record, extent: Box
) -> None:
    past, smooth = token.past, own.filter
    token.is_track, subject.velocity_x, subject.velocity_y = 1, smooth.x.rate, smooth.y.rate
    subject.score, subject.label = own.last.normalised_score, track.classes.first.label
    per_x, per_y = 1 / history.steady.width.value, 1 / history.steady.height.value
    past.is_confirmed = track.id != 0
    past.unseen, past.unseen_long = _saturate(track.unseen, 0.2), min(track.unseen, LONGEST_UNSEEN)
    past.missed, past.hits = _saturate(overdue(track), 2.0), _saturate(track.hits, 4.0)
    past.age, past.streak = _saturate(track.age, 1.5), _saturate(history.streak, 0.5)
    past.unsure, past.sure = _saturate(history.unsure, 0.5), _saturate(history.sure, 0.5)
    past.hit_rate, past.mean_score = 2 * history.hit_rate, 4 * (history.mean_score - 0.5)
    past.objectness, past.mean_objectness = 2 * own.last.objectness, 2 * history.mean_objectness
    past.certainty, past.last_occlusion = 10 * (1 - history.certainty), 2 * own.last.occlusion
    past.velocity.x, past.velocity.y = smooth.x.rate * per_x, 3 * smooth.y.rate * per_y
    past.velocity.width = 2 * smooth.width.rate * per_x
    past.velocity.height = 3 * smooth.height.rate * per_y
    past.agile_velocity.x = history.agile.x.rate * per_x
    past.agile_velocity.y = 3 * history.agile.y.rate * per_y
    past.steady_velocity.x = history.steady.x.rate * per_x
    past.steady_velocity.y = 3 * history.steady.y.rate * per_y
    past.innovation.x, past.innovation.y = 20 * history.innovation.x, 40 * history.innovation.y
    past.innovation.width = 15 * history.innovation.width
    past.innovation.height = 30 * history.innovation.height
    past.foot_error, votes, last = 40 * history.foot_error, track.classes, as_box(own.last.box)
    past.class_purity = 2 * votes.first.weight / (votes.first.weight + 4 * votes.second.weight + 3)
    gap_x = min(last.left - extent.left, extent.right - last.right) * per_x
    gap_y = min(last.top - extent.top, extent.bottom - last.bottom) * per_y
    past.last_border = _nearness(min(gap_x, gap_y))
    _describe_earlier(past.previous, last, trail.earlier(track, own, history, 0.0), 8.0)
    _describe_earlier(past.recent, last, trail.earlier(track, own, history, trail.RECENT_LAG), 4.0)
    _describe_earlier(past.older, last, trail.earlier(track, own, history, trail.OLDER_LAG), 2.0)


@kernel
def _describe_earlier(columns: Record, last: Box, earlier: tuple[Box, float], gain: float) -> None:
    (box, lag), (width, height) = earlier, size(last)
    per_x, per_y = 2 * gain / (width + size(box)[0]), 4 * gain / (height + size(box)[1])
    columns.edges.left, columns.edges.right = (
        per_x * (last.left - box.left),
        per_x * (last.right - box.right),
    )
    columns.edges.top, columns.edges.bottom = (
        per_y * (last.top - box.top),
        per_y * (last.bottom - box.bottom),
    )
    columns.lag = 2 * np.sqrt(min(lag, LONGEST_UNSEEN))


@kernel
def describe_warp(context: Record, scene: Record, box: Box, warp: np.ndarray) -> None:
    """How far the warp moves a box, and by what share such warps have been wrong."""
    (x, y), (moved_x, moved_y), (width, height) = centre(box), centre(warped(box, warp)), size(box)
    context.warp_x, context.warp_y = 8 * (moved_x - x) / width, 16 * (moved_y - y) / height
    context.has_warp, context.warp_error = 1, 3 * scene.warp_error / (scene.warp_power + 1e-4)


@kernel
def describe_context(
    context: Record, stream: Record, scene: Record, box: Box, shift: tuple[float, float]
) -> None:
    context.elapsed = 2 * _saturate(stream.elapsed, 0.1) - 1.5
    context.lateness = stream.elapsed / scene.period - 1 if scene.period > 0 else 0.0
    context.is_first_frame = stream.frames == 1
    context.shake, context.hit_rate = 20 * scene.shake, 15 * (1 - scene.hit_rate)
    context.innovation_x, context.innovation_y = 20 * scene.innovation.x, 40 * scene.innovation.y
    context.innovation_width = 15 * scene.innovation.width
    width, height = size(box)
    context.shift_x, context.shift_y = 10 * shift[0] / width, 20 * shift[1] / height
    context.turnover, context.class_flicker = (
        4 * np.sqrt(scene.turnover),
        6 * np.sqrt(scene.class_flicker),
    )


@kernel
def describe_relation(relation: Record, own: Record, other: Record) -> None:
    """`own` and `other` are `SUBJECT` records."""
    a, b = as_box(own.box), as_box(other.box)
    (a_width, a_height), (b_width, b_height) = size(a), size(b)
    per_x, per_y = 2 / (a_width + b_width), 2 / (a_height + b_height)
    relation.x = 3 * (centre(b)[0] - centre(a)[0]) * per_x
    relation.y = 6 * (centre(b)[1] - centre(a)[1]) * per_y
    relation.width = 3 * (b_width - a_width) * per_x
    relation.height = 5 * (b_height - a_height) * per_y
    relation.bottom = 10 * (b.bottom - a.bottom) * per_y
    shared = intersection(a, b)
    relation.iou = 3 * shared / (area(a) + area(b) - shared)
    relation.overlap = 2 * shared / area(a)
    relation.velocity_x = (other.velocity_x - own.velocity_x) * per_x
    relation.velocity_y = 3 * (other.velocity_y - own.velocity_y) * per_y
    relation.score = 3 * (other.score - own.score)
    relation.same_class = class_agreement(own.label, other.label)


@kernel
def describe_relations(relations: Table, subjects: Table, neighbours: np.ndarray) -> None:
    for token in range(len(neighbours)):
        for slot in range(neighbours.shape[1]):
            relation, other = relations[token * neighbours.shape[1] + slot], neighbours[token, slot]
            if other == token:
                relation.is_absent = 1
            else:
                describe_relation(relation, subjects[token], subjects[other])


@kernel
def class_agreement(a: int, b: int) -> float:
    """Only a disagreement says anything, so a stream of one class equals a stream of none."""
    return -2.0 if conflict(a, b) else 0.0


@kernel
def _nearness(gap: float) -> float:
    return 2 / (1 + 8 * gap) if gap >= 0 else 2 + min(-2 * gap, 2.0)


@kernel
def _saturate(value: float, half: float) -> float:
    return 2 * value / (value + half)
