"""Running a backbone's stages: one assignment each, among the tracks and detections still free."""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking import lifecycle
from rat_core.tracking.assignment import assign
from rat_core.tracking.image import step
from rat_core.tracking.image.cleaning import clean
from rat_core.tracking.staged.backbones import HIDDEN, TENTATIVE, VISIBLE
from rat_core.tracking.staged.pairs import Pairs, overlapping_pairs
from rat_core.tracking.table import NONE, remove_expired


@borrowing_kernel
def step_by_overlap(
    streams: Table,
    tracks: Table,
    geometry: Table,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    elapsed: float,
    warp: np.ndarray,
    buffer: Table,
    stages: Table,
    birth_score: float,
) -> int:
    """The compiled step of a backbone that matches by predicted overlap alone."""
    if lifecycle.age(streams, tracks, elapsed):
        remove_expired(streams, tracks, geometry)
    step.predict(streams, tracks, geometry, warp)
    detections = buffer[: clean(streams, boxes, scores, labels, scores[:0], buffer)]
    match_by_overlap(streams, tracks, geometry, detections, stages, birth_score)
    return step.update(streams, tracks, geometry, detections)


@kernel
def match_by_overlap(
    streams: Table,
    tracks: Table,
    geometry: Table,
    detections: Table,
    stages: Table,
    birth_score: float,
) -> None:
    """`match`, among the pairs that overlap enough for some stage."""
    min_overlap = 1.0
    for stage in stages:
        min_overlap = min(min_overlap, stage.min_overlap)
    pairs = overlapping_pairs(geometry[: streams[0].track_count], detections, min_overlap)
    match(streams, tracks, detections, stages, birth_score, pairs)


@kernel
def match(
    streams: Table,
    tracks: Table,
    detections: Table,
    stages: Table,
    birth_score: float,
    pairs: Pairs,
) -> None:
    """Run the stages, and fill in the detections' decisions."""
    tracks = tracks[: streams[0].track_count]
    rows, columns, similarity = pairs
    kinds = np.empty(len(tracks), np.int64)  # 0 once matched
    for row, track in enumerate(tracks):
        kinds[row] = TENTATIVE if track.id == 0 else HIDDEN if track.missed else VISIBLE
    gains = np.empty(len(rows))
    for number, stage in enumerate(stages):
        has_pairs = False
        for pair in range(len(rows)):
            detection = detections[columns[pair]]
            is_open = _takes_part(stage, kinds[rows[pair]], detection)
            gains[pair] = _gain(stage, number, similarity[pair], detection) if is_open else 0.0
            has_pairs |= gains[pair] > 0
        if not has_pairs:
            continue
        for row, pair in enumerate(assign(rows, columns, gains, len(tracks), len(detections))):
            if pair != NONE:
                detections[columns[pair]].track, kinds[row] = row, 0
    decide_by_score(streams[0], detections, birth_score)


@borrowing_kernel
def decide_by_score(stream: Record, detections: Table, birth_score: float) -> None:
    """ByteTrack's lifecycle: a high score starts a track, and its second hit confirms it."""
    for detection in detections:
        detection.starts = detection.normalised_score >= birth_score
        detection.confirms = detection.track != NONE or stream.frames == 1
        detection.reported = True


@kernel
def _takes_part(stage: Record, kind: int, detection: Record) -> bool:
    in_range = stage.min_score <= detection.normalised_score < stage.score_below
    return (stage.tracks & kind) != 0 and in_range and detection.track == NONE


@kernel
def _gain(stage: Record, number: int, pair: Record, detection: Record) -> float:
    """By how much a pair's affinity clears the stage's threshold; 0 if it does not."""
    affinity = pair.last_overlap if stage.from_last_seen else pair.overlap
    affinity *= detection.normalised_score if stage.weigh_by_score else 1.0
    threshold = stage.min_overlap
    if pair.has_embeddings:
        affinity += stage.look_weight * (pair.appearance - affinity)
        threshold += stage.look_weight * (stage.min_similarity - threshold)
    if pair.is_aligned:
        aligned = pair.aligned_later if number else pair.aligned_first
        affinity += stage.ram_weight * (aligned - affinity)
    if affinity <= threshold:
        return 0.0
    return affinity - threshold + stage.inertia * detection.normalised_score * pair.heading
