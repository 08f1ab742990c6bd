"""Assembling a frame into the network's inputs."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, box_in_row, store, store_in_row
from rat_core.kernels import Record, Table, flat_view, kernel
from rat_core.tracking.calibration import row_of
from rat_core.tracking.embeddings import cosine_similarity
from rat_core.tracking.learned import history, tokens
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
from rat_core.tracking.lifecycle import was_passed_over
from rat_core.tracking.table import TIME_SLACK

LARGEST_INPUT = 60.0  # before squashing
PATIENCE = 0.1  # s for which the network is shown an unconfirmed track that is missed


@kernel
def describe_frame(
    streams: Table,
    scenes: Table,
    calibrations: Table,
    tracks: Table,
    geometry: Table,
    histories: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
    warp: np.ndarray,
    image_size: tuple[float, float],
) -> tuple[np.ndarray, ...]:
    """Bring the tracks' histories up to this frame, and describe it.

    Returns the rows of the tracks that are tokens, and then the arrays of a `Graph`.
    """
    stream, scene = streams[0], scenes[0]
    tracks = tracks[: stream.track_count]
    history.advance(stream, scene, tracks, geometry, histories, warp)
    if image_size[0] > 0:
        history.widen_extent(scene, Box(0.0, 0.0, image_size[0], image_size[1]))
    rows, extent = _active_rows(stream, tracks), as_box(scene.extent)
    boxes = np.empty((len(rows) + len(detections), 4))
    for index, detection in enumerate(detections):
        store_in_row(boxes, len(rows) + index, as_box(detection.box))
    shift = follow_shift(scene, tracks, histories, boxes[len(rows) :], warp)
    for index, row in enumerate(rows):
        store_in_row(boxes, index, kalman.estimate(histories[row].steady))

    edges, distances, candidates = gate(
        stream, rows, tracks, geometry, histories, detections, boxes[len(rows) :], shift, extent
    )
    neighbours, occlusion = find_neighbours(boxes, len(rows))

    token_rows = np.zeros(len(boxes) * TOKEN_SIZE, np.float32)
    subjects: Table = np.empty(len(boxes), SUBJECT)
    for index, token in enumerate(flat_view(token_rows, TOKEN)):
        subject, box = subjects[index], box_in_row(boxes, index)
        if index < len(rows):
            row = rows[index]
            tokens.describe_track(
                token, subject, tracks[row], geometry[row], histories[row], extent
            )
        else:
            detections[index - len(rows)].occlusion = occlusion[index]
            tokens.describe_detection(token, subject, detections[index - len(rows)])
        store(subject.box, box)
        tokens.describe_box(token, box, occlusion[index], extent)
        tokens.describe_score(
            token, subject.score, calibrations[row_of(calibrations, subject.label)]
        )
        tokens.describe_context(token.context, stream, scene, box, shift)
        if len(warp):
            tokens.describe_warp(token.context, scene, box, warp)
        if candidates[index, 0]:
            pair = candidates[index, 0] - 1
            ends = box_in_row(boxes, edges[pair, 0]), box_in_row(boxes, edges[pair, 1])
            tokens.describe_nearest(token, ends[0], ends[1], distances[pair])

    relation_rows = np.zeros(neighbours.size * RELATION_SIZE, np.float32)
    tokens.describe_relations(flat_view(relation_rows, RELATION), subjects, neighbours)

    pair_rows = np.zeros(len(edges) * PAIR_SIZE, np.float32)
    for index, fit in enumerate(flat_view(pair_rows, PAIR)):
        row, detection = rows[edges[index, 0]], detections[edges[index, 1] - len(rows)]
        past = histories[row]
        describe_pair(fit, tracks[row], geometry[row], past, detection, shift, distances[index])
        if len(embeddings):
            cosine = cosine_similarity(track_embeddings[row], embeddings[detection.row])
            describe_appearance(fit.appearance, scene, past, cosine)

    return (
        rows,
        squashed(token_rows).reshape(len(boxes), TOKEN_SIZE),
        neighbours,
        squashed(relation_rows).reshape(len(boxes), NEIGHBOURS, RELATION_SIZE),
        candidates,
        squashed(pair_rows).reshape(len(edges), PAIR_SIZE),
        edges,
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
def _active_rows(stream: Record, tracks: Table) -> np.ndarray:
    """All tracks but the unconfirmed ones that were missed for a while, mostly clutter."""
    rows, count = np.empty(len(tracks), np.int64), 0
    for row, track in enumerate(tracks):
        rows[count] = row
        is_stale = track.unseen - stream.elapsed > PATIENCE + TIME_SLACK
        count += track.id != 0 or not (is_stale and was_passed_over(stream, track))
    return rows[:count]
