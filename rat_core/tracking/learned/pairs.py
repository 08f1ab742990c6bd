"""What the associator is shown of a track and a candidate: how well each cue explains it."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, centre, iou, moved, size
from rat_core.kernels import Record, kernel
from rat_core.tracking.learned import trail
from rat_core.tracking.learned.tokens import LONGEST_UNSEEN, class_agreement

LEAST_INNOVATION = 0.01  # box sizes
LEAST_COSINE_DEVIATION = 0.02
LEAST_CONTRAST = 0.3  # embeddings that tell objects apart no better than this are ignored
MIN_COSINES = 10  # pairs seen before their statistics mean anything


@kernel
def describe_pair(
    pair: Record,
    track: Record,
    own: Record,
    history: Record,
    detection: Record,
    shift: tuple[float, float],
    distance: float,
) -> None:
    """Fill in a `PAIR` from a track's three records and a detection."""
    box = as_box(detection.box)
    agile, steady = kalman.estimate(history.agile), kalman.estimate(history.steady)
    per_x, per_y = 2 / (size(box)[0] + size(steady)[0]), 2 / (size(box)[1] + size(steady)[1])
    _describe_fit(pair.smooth, kalman.estimate(own.filter), box, per_x, per_y)
    _describe_fit(pair.agile, agile, box, per_x, per_y)
    _describe_fit(pair.steady, steady, box, per_x, per_y)
    _describe_fit(pair.last, as_box(own.last.box), box, per_x, per_y)

    shifted = moved(agile, shift[0], shift[1])
    dx, dy, dw, dh = _difference(shifted, box, per_x, per_y)
    pair.shifted.x, pair.shifted.y, pair.shifted.iou = 10 * dx, 20 * dy, 3 * iou(shifted, box)
    innovation = history.innovation
    pair.agile_innovation.x = abs(dx) / (innovation.x + LEAST_INNOVATION) / 2
    pair.agile_innovation.y = abs(dy) / (innovation.y + LEAST_INNOVATION) / 2
    pair.agile_innovation.width = abs(dw) / (innovation.width + LEAST_INNOVATION) / 2
    pair.agile_innovation.height = abs(dh) / (innovation.height + LEAST_INNOVATION) / 2

    dx, dy, dw, dh = _difference(steady, box, per_x, per_y)
    per_centre = 1 / np.sqrt(history.steady.x.variance + kalman.MEASUREMENT_VARIANCE)
    per_size = 1 / np.sqrt(history.steady.width.variance + kalman.MEASUREMENT_VARIANCE)
    pair.steady_innovation.x, pair.steady_innovation.y = (
        abs(dx) * per_centre,
        2 * abs(dy) * per_centre,
    )
    pair.steady_innovation.width = abs(dw) * per_size / 2
    pair.steady_innovation.height = abs(dh) * per_size

    dx, dy, dw, dh = _difference(as_box(history.usual), box, per_x, per_y)
    pair.usual.width, pair.usual.height, pair.usual.bottom = 5 * dw, 10 * dh, 10 * (dy + dh / 2)
    pair.score_change = 5 * (detection.normalised_score - own.last.normalised_score)
    pair.score_over_mean = 5 * (detection.normalised_score - history.mean_score)
    pair.occlusion_change = 3 * (detection.occlusion - own.last.occlusion)
    pair.same_class = class_agreement(track.classes.first.label, detection.label)
    pair.unseen, pair.distance = 3 * np.sqrt(min(track.unseen, LONGEST_UNSEEN)), 2 * distance

    last, straight = as_box(own.last.box), trail.straight(track, own, history)
    _describe_fit(pair.straight, straight, box, per_x, per_y)
    foot = (box.bottom - history.foot - shift[1]) * per_y
    pair.foot, pair.foot_innovation = (
        24 * foot,
        abs(foot) / (history.foot_error + LEAST_INNOVATION) / 2,
    )
    # After a bounce, these two are still alike.
    dx, dy, _, _ = _difference(last, box, per_x, per_y)
    pair.travel = 3 * np.sqrt(dx * dx + dy * dy)
    dx, dy, _, _ = _difference(last, straight, per_x, per_y)
    pair.expected_travel = 3 * np.sqrt(dx * dx + dy * dy)


@kernel
def describe_appearance(appearance: Record, scene: Record, history: Record, cosine: float) -> None:
    """Set against this stream's own matches and mismatches, whatever network made them."""
    same, other = scene.same_cosine, scene.other_cosine
    if np.isnan(cosine) or min(same.count, other.count) < MIN_COSINES:
        return
    contrast = (same.mean - other.mean) / (
        same.deviation + other.deviation + LEAST_COSINE_DEVIATION
    )
    if contrast < LEAST_CONTRAST:
        return
    appearance.is_present, appearance.contrast = 1, contrast
    if history.similarity:
        appearance.over_own = (cosine - history.similarity) / (same.mean - other.mean) * 3
    appearance.over_same = (cosine - same.mean) / (same.deviation + LEAST_COSINE_DEVIATION) / 2
    appearance.over_other = (cosine - other.mean) / (other.deviation + LEAST_COSINE_DEVIATION) / 2


@kernel
def _describe_fit(fit: Record, expected: Box, box: Box, per_x: float, per_y: float) -> None:
    fit.edges.left = 8 * (box.left - expected.left) * per_x
    fit.edges.top = 16 * (box.top - expected.top) * per_y
    fit.edges.right = 8 * (box.right - expected.right) * per_x
    fit.edges.bottom = 16 * (box.bottom - expected.bottom) * per_y
    fit.iou = 4 * (iou(expected, box) - 0.5)


@kernel
def _difference(
    expected: Box, box: Box, per_x: float, per_y: float
) -> tuple[float, float, float, float]:
    (x, y), (width, height) = centre(box), size(box)
    (expected_x, expected_y), (expected_width, expected_height) = centre(expected), size(expected)
    return (
        (x - expected_x) * per_x,
        (y - expected_y) * per_y,
        (width - expected_width) * per_x,
        (height - expected_height) * per_y,
    )
