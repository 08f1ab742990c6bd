"""What the associator is shown of a track and a candidate: how well each cue explains it."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, centre, iou, moved, size
from rat_core.kernels import Record, borrowing_kernel, kernel
from rat_core.tracking.learned.tokens import class_agreement

LEAST_SURPRISE = 0.01  # box sizes
LEAST_LOOK_DEVIATION = 0.02
LEAST_CONTRAST = 0.3  # embeddings that tell objects apart no better than this are ignored
MIN_LOOKS = 10  # pairs seen before their statistics mean anything


@kernel
def describe_pair(
    pair: Record, track: Record, detection: Record, shift: tuple[float, float], distance: float
) -> None:
    history, box = track.history, as_box(detection.box)
    agile, steady = kalman.estimate(history.agile), kalman.estimate(history.steady)
    per_x, per_y = 2 / (size(box)[0] + size(steady)[0]), 2 / (size(box)[1] + size(steady)[1])
    _describe_fit(pair.smooth, kalman.estimate(track.filter), box, per_x, per_y)
    _describe_fit(pair.agile, agile, box, per_x, per_y)
    _describe_fit(pair.steady, steady, box, per_x, per_y)
    _describe_fit(pair.last, as_box(track.last.box), box, per_x, per_y)

    shifted = moved(agile, shift[0], shift[1])
    dx, dy, dw, dh = _difference(shifted, box, per_x, per_y)
    pair.shifted.x, pair.shifted.y, pair.shifted.iou = 10 * dx, 20 * dy, 3 * iou(shifted, box)
    surprise = history.surprise
    pair.agile_surprise.x = abs(dx) / (surprise.x + LEAST_SURPRISE) / 2
    pair.agile_surprise.y = abs(dy) / (surprise.y + LEAST_SURPRISE) / 2
    pair.agile_surprise.width = abs(dw) / (surprise.width + LEAST_SURPRISE) / 2
    pair.agile_surprise.height = abs(dh) / (surprise.height + LEAST_SURPRISE) / 2

    dx, dy, dw, dh = _difference(steady, box, per_x, per_y)
    per_centre = 1 / np.sqrt(history.steady.x.variance + kalman.MEASUREMENT_VARIANCE)
    per_size = 1 / np.sqrt(history.steady.width.variance + kalman.MEASUREMENT_VARIANCE)
    pair.steady_surprise.x, pair.steady_surprise.y = abs(dx) * per_centre, 2 * abs(dy) * per_centre
    pair.steady_surprise.width = abs(dw) * per_size / 2
    pair.steady_surprise.height = abs(dh) * per_size

    dx, dy, dw, dh = _difference(as_box(history.usual), box, per_x, per_y)
    pair.usual.width, pair.usual.height, pair.usual.bottom = 5 * dw, 10 * dh, 10 * (dy + dh / 2)
    pair.strength_change = 5 * (detection.strength - track.last.strength)
    pair.strength_over_mean = 5 * (detection.strength - history.mean_strength)
    pair.covered_change = 3 * (detection.covered - track.last.covered)
    pair.same_class = class_agreement(track.classes.leader.label, detection.label)
    pair.unseen, pair.distance = 3 * np.sqrt(track.unseen), 2 * distance


@borrowing_kernel
def look_cosine(looks: np.ndarray, track: int, embeddings: np.ndarray, row: int) -> float:
    """NaN if either has no embedding."""
    product = look_square = embedding_square = 0.0
    for column in range(embeddings.shape[1]):
        product += looks[track, column] * embeddings[row, column]
        look_square += looks[track, column] ** 2
        embedding_square += embeddings[row, column] ** 2
    return product / np.sqrt(look_square * embedding_square)


@kernel
def describe_appearance(appearance: Record, scene: Record, track: Record, cosine: float) -> None:
    """Set against this stream's own matches and mismatches, whatever network made them."""
    same, other = scene.same_look, scene.other_look
    if np.isnan(cosine) or min(same.count, other.count) < MIN_LOOKS:
        return
    contrast = (same.mean - other.mean) / (same.deviation + other.deviation + LEAST_LOOK_DEVIATION)
    if contrast < LEAST_CONTRAST:
        return
    appearance.is_present, appearance.contrast = 1, contrast
    if track.history.likeness:
        appearance.over_own = (cosine - track.history.likeness) / (same.mean - other.mean) * 3
    appearance.over_same = (cosine - same.mean) / (same.deviation + LEAST_LOOK_DEVIATION) / 2
    appearance.over_other = (cosine - other.mean) / (other.deviation + LEAST_LOOK_DEVIATION) / 2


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
