"""Assembling a frame into the network's inputs."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, box_in_row, store, store_in_row
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.embeddings import cosine_similarity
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
from rat_core.tracking.learned.pairs import describe_appearance, describe_pair
from rat_core.tracking.learned.shift import follow_shift

LARGEST_INPUT = 60.0  # before squashing


@kernel
def describe_frame(
    streams: Table,
    scenes: Table,
    tracks: Table,
    geometry: Table,
    histories: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
    warp: np.ndarray,
    image_size: tuple[float, float],
) -> tuple[np.ndarray, ...]:
    """Bring the tracks' histories up to this frame, and return the arrays of a `Graph`."""
    stream, scene = streams[0], scenes[0]
    tracks = tracks[: stream.track_count]
    history.advance(stream, scene, tracks, geometry, histories, warp)
    if image_size[0] > 0:
        history.widen_extent(scene, Box(0.0, 0.0, image_size[0], image_size[1]))
    boxes = np.empty((len(tracks) + len(detections), 4))
    for index, detection in enumerate(detections):
        store_in_row(boxes, len(tracks) + index, as_box(detection.box))
    shift = follow_shift(scene, tracks, histories, boxes[len(tracks) :])
    for row in range(len(tracks)):
        store_in_row(boxes, row, kalman.estimate(histories[row].steady))

    edge_index, distances, candidates = gate(
        tracks, geometry, histories, boxes[len(tracks) :], shift
    )
    neighbours, occlusion = find_neighbours(boxes, len(tracks))
    for index, detection in enumerate(detections):
        detection.occlusion = occlusion[len(tracks) + index]

    token_rows = _describe_tokens(
        stream, scene, tracks, geometry, histories, detections, boxes, occlusion, shift
    )
    for token, record in enumerate(token_rows.view(TOKEN)):
        nearest = candidates[token, 0] - 1
        if nearest >= 0:
            track_box, box = (
                box_in_row(boxes, edge_index[nearest, 0]),
                box_in_row(boxes, edge_index[nearest, 1]),
            )
            tokens.describe_nearest(record, track_box, box, distances[nearest])

    relation_rows = np.zeros(neighbours.size * RELATION_SIZE, np.float32)
    subjects = _subjects(tracks, geometry, detections, boxes)
    tokens.describe_relations(relation_rows.view(RELATION), subjects, neighbours)

    pair_rows = np.zeros(len(edge_index) * PAIR_SIZE, np.float32)
    for index, pair in enumerate(pair_rows.view(PAIR)):
        row, detection = edge_index[index, 0], detections[edge_index[index, 1] - len(tracks)]
        describe_pair(
            pair, tracks[row], geometry[row], histories[row], detection, shift, distances[index]
        )
        if len(embeddings):
            cosine = cosine_similarity(track_embeddings[row], embeddings[detection.row])
            describe_appearance(pair.appearance, scene, histories[row], cosine)

    return (
        squashed(token_rows).reshape(len(boxes), TOKEN_SIZE),
        neighbours,
        squashed(relation_rows).reshape(len(boxes), NEIGHBOURS, RELATION_SIZE),
        candidates,
        squashed(pair_rows).reshape(len(edge_index), PAIR_SIZE),
        edge_index,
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
    stream: Record,
    scene: Record,
    tracks: Table,
    geometry: Table,
    histories: Table,
    detections: Table,
    boxes: np.ndarray,
    occlusion: np.ndarray,
    shift: tuple[float, float],
) -> np.ndarray:
    quantiles, calibrated = calibration.quantiles_of(scene)
    typical = calibration.typical_score(scene)
    rows = np.zeros(len(boxes) * TOKEN_SIZE, np.float32)
    for index, token in enumerate(rows.view(TOKEN)):
        if index < len(tracks):
            token.is_track, score = 1, geometry[index].last.normalised_score
            tokens.describe_past(token.past, tracks[index], geometry[index], histories[index])
        else:
            token.is_detection, score = 1, detections[index - len(tracks)].normalised_score
        box = box_in_row(boxes, index)
        tokens.describe_box(token, box, occlusion[index], as_box(scene.extent))
        tokens.describe_score(token, score, quantiles, typical)
        tokens.describe_context(token.context, stream, scene, typical, calibrated)
        tokens.describe_shift(token.context, box, shift)
    return rows


@kernel
def _subjects(tracks: Table, geometry: Table, detections: Table, boxes: np.ndarray) -> Table:
    subjects: Table = np.empty(len(boxes), SUBJECT)
    for index, subject in enumerate(subjects):
        store(subject.box, box_in_row(boxes, index))
        if index < len(tracks):
            track, own = tracks[index], geometry[index]
            subject.velocity_x, subject.velocity_y = own.filter.x.rate, own.filter.y.rate
            subject.normalised_score, subject.label = (
                own.last.normalised_score,
                track.classes.first.label,
            )
        else:
            detection = detections[index - len(tracks)]
            subject.velocity_x = subject.velocity_y = 0.0
            subject.normalised_score, subject.label = detection.normalised_score, detection.label
    return subjects
