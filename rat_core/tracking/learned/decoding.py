"""Decoding the network's outputs into decisions: matches, new tracks, early ids and boxes."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, size, store
from rat_core.kernels import Record, Table, flat_view, kernel
from rat_core.tracking import calibration, rule
from rat_core.tracking.assignment import assign
from rat_core.tracking.embeddings import cosine_similarity
from rat_core.tracking.image.cleaning import NOISE_SHARE, alignment
from rat_core.tracking.learned import history
from rat_core.tracking.learned.layout import PAIR_OUTPUT, TOKEN_OUTPUT
from rat_core.tracking.learned.recovery import recover
from rat_core.tracking.lifecycle import overdue
from rat_core.tracking.scores import is_informative, sigmoid
from rat_core.tracking.table import NONE

THRESHOLDS = np.dtype([(name, "f8") for name in ("match", "confirm", "report")])

# Shares of a class's typical score:
FLOOR_SHARE = 0.5  # from which the reporting rule holds, even under its own floor
USUAL_SHARE = 0.6  # from which the network may confirm a track before the rule does

MIN_BIRTH_OBJECTNESS = 0.08
MAX_EXTRA_NOISE = 8.0
CLUTTER_PENALTY = 3.0  # logits added to the threshold for matching a box that is surely clutter
MAX_OVERLAP = 0.62  # IoU with a senior box, from which the network cannot confirm a track
LONG_STEP = 0.3  # s between detections, in which a near object can move beyond any gate
PROMPT_TIME = 0.2  # s: a longer gap after a first hit leaves the confirming to the rule
SURELY_REAL = 0.85  # the objectness from which a third sighting confirms, however it scores
SURE_MATCH = 0.5  # the probability from which a box under the floor may be reported
# An unconfirmed track that is detected this steadily shows how the detector scores real objects.
STEADY_TIME, STEADY_HITS, STEADY_RATE = 1.0, 15, 0.95  # s


@kernel
def decode(
    streams: Table,
    scenes: Table,
    calibrations: Table,
    tracks: Table,
    geometry: Table,
    histories: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
    rows: np.ndarray,
    edge_index: np.ndarray,
    pair_logits: np.ndarray,
    token_logits: np.ndarray,
    thresholds: Table,
) -> None:
    """Fill in the decisions, and record them in the histories. `rows` are the tokens' tracks."""
    stream, scene, limits = streams[0], scenes[0], thresholds[0]
    tracks = tracks[: stream.track_count]
    pairs, tokens = flat_view(pair_logits, PAIR_OUTPUT), flat_view(token_logits, TOKEN_OUTPUT)
    best_score = 0.0
    for detection in detections:
        typical = calibrations[calibration.row_of(calibrations, detection.label)].typical
        detection.score_floor = min(FLOOR_SHARE * typical, stream.policy.guaranteed_score)
        best_score = max(best_score, detection.normalised_score)
    chosen = _match(rows, edge_index, pairs, geometry, detections, limits.match)
    recover(stream, tracks, geometry, histories, detections)

    was_hit, is_awaited = np.zeros(len(tracks), np.bool_), np.zeros(len(detections), np.bool_)
    for detection in detections:
        if detection.track != NONE:
            was_hit[detection.track] = True
    # A box near a confirmed track that is missing may be that object's, which must not be withheld.
    for token, other in edge_index:
        track = tracks[rows[token]]
        is_missing = track.id != 0 and track.hits >= rule.SIGHTINGS and not was_hit[rows[token]]
        is_awaited[other - len(rows)] |= is_missing
    all_awaited = False
    for row, track in enumerate(tracks):
        if track.id != 0 and track.interval > LONG_STEP and not (was_hit[row] or overdue(track)):
            all_awaited |= track.missed + 1 == int(track.stride) and track.hits > 1
    for index, detection in enumerate(detections):
        row, pair, score = detection.track, chosen[index], detection.normalised_score
        is_scored = row != NONE and pair != NONE and rows[edge_index[pair, 0]] == row
        detection.objectness = sigmoid(
            pairs[pair].real if is_scored else tokens[len(rows) + index].real
        )
        detection.noise_scale = 1 + MAX_EXTRA_NOISE * (1 - detection.objectness) ** 2
        # At first sight, a one-frame false alarm would take an id.
        may_confirm = (all_awaited or is_awaited[index]) and not detection.is_second_box
        may_confirm |= stream.frames == 1
        if row == NONE:
            is_notable = score >= min(detection.score_floor, FLOOR_SHARE * best_score)
            detection.starts = is_notable or detection.objectness > MIN_BIRTH_OBJECTNESS
        else:
            track, own, past = tracks[row], geometry[row], histories[row]
            certainty = sigmoid(pairs[pair].match) if is_scored else SURE_MATCH
            history.record_hit(past, track, own, detection, certainty, stream.elapsed)
            if is_scored:
                store(detection.refined, _refined(as_box(detection.box), own, past, pairs[pair]))
                detection.reported = detection.objectness > limits.report and certainty > SURE_MATCH
                may_confirm |= not overdue(track) or track.unseen < PROMPT_TIME
        typical = calibrations[calibration.row_of(calibrations, detection.label)].typical
        is_real = detection.objectness > limits.confirm and score >= USUAL_SHARE * typical
        if row != NONE and tracks[row].run > 1 and not detection.is_leap:
            is_sighting = score >= detection.score_floor
            is_real |= is_sighting and detection.objectness > max(limits.confirm, SURELY_REAL)
        is_real &= is_informative(stream.score_scale, stream.policy.guaranteed_score)
        detection.confirms = may_confirm and is_real and detection.second_box_iou < MAX_OVERLAP
    for row, track in enumerate(tracks):
        if not was_hit[row]:
            history.record_miss(histories[row], track, stream.elapsed)

    history.record_scene(stream, scene, tracks, histories, was_hit)
    history.record_turnover(stream, scene, tracks, detections)
    _calibrate(stream, scene, calibrations, tracks, detections, best_score)
    if len(embeddings):
        _record_cosines(scene, tracks, histories, track_embeddings, detections, embeddings)


@kernel
def _match(
    rows: np.ndarray,
    edge_index: np.ndarray,
    pairs: Table,
    geometry: Table,
    detections: Table,
    threshold: float,
) -> np.ndarray:
    """Give detections the tracks that the network favours. Returns each one's pair, or NONE."""
    tokens, columns = np.empty(len(edge_index), np.int64), np.empty(len(edge_index), np.int64)
    gains, min_logit = np.empty(len(edge_index)), np.log(threshold / (1 - threshold))
    for index in range(len(edge_index)):
        tokens[index], columns[index] = edge_index[index, 0], edge_index[index, 1] - len(rows)
        # Refusing a real object's box surely fragments its track, while clutter only misleads one.
        penalty = CLUTTER_PENALTY * (1 - sigmoid(pairs[index].real))
        aligned = alignment(geometry[rows[tokens[index]]].last, detections[columns[index]])
        gains[index] = (pairs[index].match - min_logit - penalty) * (0.25 + 0.75 * aligned)
    chosen = np.full(len(detections), NONE)
    for token, pair in enumerate(assign(tokens, columns, gains, len(rows), len(detections))):
        if pair != NONE:
            chosen[columns[pair]], detections[columns[pair]].track = pair, rows[token]
    return chosen


@kernel
def _refined(box: Box, own: Record, past: Record, pair: Record) -> Box:
    steady, smooth = kalman.estimate(past.steady), kalman.estimate(own.filter)
    a, b = pair.steady_pull, pair.smooth_pull
    refined = Box(
        _pulled(box.left, steady.left, a.left, smooth.left, b.left),
        _pulled(box.top, steady.top, a.top, smooth.top, b.top),
        _pulled(box.right, steady.right, a.right, smooth.right, b.right),
        _pulled(box.bottom, steady.bottom, a.bottom, smooth.bottom, b.bottom),
    )
    (width, height), (refined_width, refined_height) = size(box), size(refined)
    return refined if refined_width > width / 2 and refined_height > height / 2 else box


@kernel
def _pulled(
    edge: float, first: float, first_logit: float, second: float, second_logit: float
) -> float:
    """A softmax over the three edges, in which the detection's has logit 0."""
    first_weight, second_weight = np.exp(min(first_logit, 20)), np.exp(min(second_logit, 20))
    pull = first_weight * (first - edge) + second_weight * (second - edge)
    return edge + pull / (1 + first_weight + second_weight)


@kernel
def _calibrate(
    stream: Record,
    scene: Record,
    calibrations: Table,
    tracks: Table,
    detections: Table,
    best_score: float,
) -> None:
    """Learn the detector's scores, and the image's extent, from the detections of real objects."""
    for detection in detections:
        is_real = detection.confirms
        if detection.track != NONE:
            track = tracks[detection.track]
            is_steady = track.age >= STEADY_TIME and track.hits >= STEADY_HITS
            is_steady &= (
                rule.detection_rate(track, 0) >= STEADY_RATE and not detection.is_second_box
            )
            is_best = detection.normalised_score >= FLOOR_SHARE * best_score
            is_real |= is_steady or (track.id != 0 and (detection.reported or is_best))
        if is_real:
            calibration.observe(
                calibrations, detection.label, detection.normalised_score, stream.frames
            )
            history.widen_extent(scene, as_box(detection.box))
    stream.noise_floor = NOISE_SHARE * calibration.end_frame(calibrations, stream.elapsed)


@kernel
def _record_cosines(
    scene: Record,
    tracks: Table,
    histories: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
) -> None:
    """The mismatch is the reported detection next to the left, a likely rival."""
    rival = NONE
    for detection in detections:
        if detection.track != NONE and detection.reported and tracks[detection.track].id != 0:
            same = cosine_similarity(track_embeddings[detection.track], embeddings[detection.row])
            if not np.isnan(same):
                history.record_cosine(scene.same_cosine, same)
                past = histories[detection.track]
                past.similarity += (0.1 if past.similarity else 1.0) * (same - past.similarity)
            other = (
                cosine_similarity(track_embeddings[detection.track], embeddings[rival])
                if rival != NONE
                else np.nan
            )
            if not np.isnan(other):
                history.record_cosine(scene.other_cosine, other)
            rival = detection.row
