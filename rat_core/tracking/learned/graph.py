"""Assembling a frame into the network's inputs."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, box_in_row, store, store_in_row
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.learned import calibration, history, tokens
from rat_core.tracking.learned.gating import find_neighbours, gate
from rat_core.tracking.learned.layout import (
    NEIGHBOURS,
    PAIR,
    PAIR_SIZE,
    RELATION,
    RELATION_SIZE,
    SUBJECT,
    TOKEN,
    TOKEN_SIZE,
)
from rat_core.tracking.learned.pairs import describe_appearance, describe_pair, look_cosine
from rat_core.tracking.learned.shift import follow_shift

LARGEST_INPUT = 60.0  # before squashing


@kernel
def describe_frame(
    scenes: Table,
    tracks: Table,
    looks: np.ndarray,
    detections: Table,
    warp: np.ndarray,
    embeddings: np.ndarray,
    image_size: tuple[float, float],
) -> tuple[np.ndarray, ...]:
    """Bring the tracks' histories up to this frame, and return the arrays of a `Graph`."""
    scene = scenes[0]
    tracks = tracks[: scene.track_count]
    history.advance(scene, tracks, warp)
    if image_size[0] > 0:
        history.widen_extent(scene, Box(0.0, 0.0, image_size[0], image_size[1]))
    boxes = np.empty((len(tracks) + len(detections), 4))
    for index, detection in enumerate(detections):
        store_in_row(boxes, len(tracks) + index, as_box(detection.box))
    shift = follow_shift(scene, tracks, boxes[len(tracks) :])
    for row, track in enumerate(tracks):
        store_in_row(boxes, row, kalman.estimate(track.history.steady))

    ends, distances, candidates = gate(tracks, boxes[len(tracks) :], shift)
    neighbours, covered = find_neighbours(boxes, len(tracks))
    for index, detection in enumerate(detections):
        detection.covered = covered[len(tracks) + index]

    token_rows = _describe_tokens(scene, tracks, detections, boxes, covered, shift)
    for token, record in enumerate(token_rows.view(TOKEN)):
        nearest = candidates[token, 0] - 1
        if nearest >= 0:
            track_box, box = (
                box_in_row(boxes, ends[nearest, 0]),
                box_in_row(boxes, ends[nearest, 1]),
            )
            tokens.describe_nearest(record, track_box, box, distances[nearest])

    relation_rows = np.zeros(neighbours.size * RELATION_SIZE, np.float32)
    subjects = _subjects(tracks, detections, boxes)
    tokens.describe_relations(relation_rows.view(RELATION), subjects, neighbours)

    pair_rows = np.zeros(len(ends) * PAIR_SIZE, np.float32)
    for index, pair in enumerate(pair_rows.view(PAIR)):
        row, detection = ends[index, 0], detections[ends[index, 1] - len(tracks)]
        describe_pair(pair, tracks[row], detection, shift, distances[index])
        if len(embeddings):
            cosine = look_cosine(looks, row, embeddings, detection.row)
            describe_appearance(pair.appearance, scene, tracks[row], cosine)

    return (
        squashed(token_rows).reshape(len(boxes), TOKEN_SIZE),
        neighbours,
        squashed(relation_rows).reshape(len(boxes), NEIGHBOURS, RELATION_SIZE),
        candidates,
        squashed(pair_rows).reshape(len(ends), PAIR_SIZE),
        ends,
    )


@kernel
def squashed(values: np.ndarray) -> np.ndarray:
    """In place: linear near zero and a square root beyond, so outliers stay in range."""
    limit, one = np.float32(LARGEST_INPUT), np.float32(1)
    for index in range(len(values)):
        value = values[index]
        value = value if value < limit else limit  # in this form NaN is replaced too
        value = value if value > -limit else -limit
        values[index] = value / np.sqrt(one + abs(value))
    return values


@kernel
def _describe_tokens(
    scene: Record,
    tracks: Table,
    detections: Table,
    boxes: np.ndarray,
    covered: np.ndarray,
    shift: tuple[float, float],
) -> np.ndarray:
    quantiles, calibrated = calibration.quantiles_of(scene)
    typical = calibration.typical_strength(scene)
    rows = np.zeros(len(boxes) * TOKEN_SIZE, np.float32)
    for index, token in enumerate(rows.view(TOKEN)):
        if index < len(tracks):
            token.is_track, strength = 1, tracks[index].last.strength
            tokens.describe_past(token.past, tracks[index])
        else:
            token.is_detection, strength = 1, detections[index - len(tracks)].strength
        box = box_in_row(boxes, index)
        tokens.describe_box(token, box, covered[index], as_box(scene.extent))
        tokens.describe_strength(token, strength, quantiles, typical)
        tokens.describe_context(token.context, scene, typical, calibrated)
        tokens.describe_shift(token.context, box, shift)
    return rows


@kernel
def _subjects(tracks: Table, detections: Table, boxes: np.ndarray) -> Table:
    subjects: Table = np.empty(len(boxes), SUBJECT)
    for index, subject in enumerate(subjects):
        store(subject.box, box_in_row(boxes, index))
        if index < len(tracks):
            track = tracks[index]
            subject.velocity_x, subject.velocity_y = track.filter.x.rate, track.filter.y.rate
            subject.strength, subject.label = track.last.strength, track.classes.leader.label
        else:
            detection = detections[index - len(tracks)]
            subject.velocity_x = subject.velocity_y = 0.0
            subject.strength, subject.label = detection.strength, detection.label
    return subjects
