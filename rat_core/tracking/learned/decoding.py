"""From the network's answer to decisions: who matches, starts, is confirmed and is reported."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, size, store
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.assignment import assign
from rat_core.tracking.embeddings import cosine_similarity
from rat_core.tracking.learned import calibration, history
from rat_core.tracking.learned.layout import PAIR_OUTPUT, TOKEN_OUTPUT
from rat_core.tracking.scores import sigmoid
from rat_core.tracking.table import NONE, TIME_SLACK

THRESHOLDS = np.dtype([(name, "f8") for name in ("match", "confirm", "report")])

LEAST_BIRTH_OBJECTNESS = 0.08
NOISE_FLOOR = 0.11  # of the typical score; weaker detections are left out
MAX_EXTRA_NOISE = 8.0
WARINESS = 1.5  # logits added to the threshold for matching a box that is surely clutter
RECLAIM_TIME = 0.2  # s
# A doubtful match is followed but not reported, so that a wrong guess shows as no switch of ids.
SURE_TO_GO_ON, SURE_TO_RESUME = 0.25, 0.75

# Guarantees that do not rest on the network. They go by a track's mean score as a share of
# the typical one. A faint track is clutter unless it is never missed for a long while, and a
# weak one must be seen for a short while; by then it is reported if it stands clear of others.
FAINT, WEAK = 0.48, 0.6
FAINT_STREAK, WEAK_STREAK = 1.5, 0.2  # s
CLEAR = 0.05  # the share that may be occlusion


@kernel
def decode(
    streams: Table,
    scenes: Table,
    tracks: Table,
    geometry: Table,
    histories: Table,
    track_embeddings: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
    edge_index: np.ndarray,
    pair_logits: np.ndarray,
    token_logits: np.ndarray,
    thresholds: Table,
) -> None:
    """Fill in the decisions, and record them in the histories."""
    stream, scene, limits = streams[0], scenes[0], thresholds[0]
    tracks = tracks[: stream.track_count]
    pairs = pair_logits.reshape(pair_logits.size).view(PAIR_OUTPUT)
    tokens = token_logits.reshape(token_logits.size).view(TOKEN_OUTPUT)
    typical = calibration.typical_score(scene)

    rows, columns = np.empty(len(edge_index), np.int64), np.empty(len(edge_index), np.int64)
    gains, least_logit = np.empty(len(edge_index)), np.log(limits.match / (1 - limits.match))
    for index in range(len(edge_index)):
        rows[index], columns[index] = edge_index[index, 0], edge_index[index, 1] - len(tracks)
        # Refusing a real object's box surely splits its track, while clutter only misleads one.
        wariness = WARINESS * (1 - sigmoid(pairs[index].real))
        gains[index] = pairs[index].match - least_logit - wariness
    chosen = assign(rows, columns, gains, len(tracks), len(detections))

    was_hit = np.empty(len(tracks), np.bool_)
    for row, track in enumerate(tracks):
        was_hit[row] = chosen[row] != NONE
        if was_hit[row]:
            pair, detection = pairs[chosen[row]], detections[columns[chosen[row]]]
            detection.track, detection.objectness = row, sigmoid(pair.real)
            detection.noise_scale = 1 + MAX_EXTRA_NOISE * (1 - detection.objectness) ** 2
            store(
                detection.refined,
                _refined(as_box(detection.box), geometry[row], histories[row], pair),
            )
            history.record_hit(
                histories[row], track, detection, sigmoid(pair.match), stream.elapsed
            )
            _judge_match(detection, track, geometry[row], histories[row], pair, limits, typical)
        else:
            history.record_miss(histories[row], track, stream.elapsed)
    for index, detection in enumerate(detections):
        if detection.track == NONE:
            detection.objectness = sigmoid(tokens[len(tracks) + index].real)
            _judge_newcomer(detection, stream, limits, typical)

    history.record_scene(stream, scene, tracks, histories, was_hit)
    _record_reports(scene, tracks, detections)
    if len(embeddings):
        _record_cosines(scene, tracks, histories, track_embeddings, detections, embeddings)
    stream.noise_floor = NOISE_FLOOR * typical


@kernel
def _judge_match(
    detection: Record,
    track: Record,
    own: Record,
    past: Record,
    pair: Record,
    limits: Record,
    typical: float,
) -> None:
    share, streak = past.mean_score / typical, past.streak + TIME_SLACK
    is_allowed = streak > (FAINT_STREAK if share < FAINT else WEAK_STREAK if share < WEAK else 0.0)
    is_steady = (
        share >= FAINT and streak > max(track.age, WEAK_STREAK) and detection.occlusion < CLEAR
    )
    # A track that may be a hidden one come back waits a little, for that one to reclaim it.
    is_new = sigmoid(pair.novel) > limits.confirm or past.sure > RECLAIM_TIME
    certainty = SURE_TO_RESUME if track.missed or not own.last.reported else SURE_TO_GO_ON
    is_sure = detection.objectness > limits.report and sigmoid(pair.match) > certainty
    detection.confirms = is_steady or (is_new and is_allowed)
    detection.reported = is_steady or is_sure


@kernel
def _judge_newcomer(detection: Record, stream: Record, limits: Record, typical: float) -> None:
    """Only a stream's first frame gives ids at first sight; later, a false alarm would take one."""
    is_faint = detection.normalised_score < FAINT * typical
    detection.starts = detection.objectness > LEAST_BIRTH_OBJECTNESS or not is_faint
    is_believed = (
        detection.objectness > limits.confirm and detection.normalised_score >= WEAK * typical
    )
    detection.confirms = detection.reported = is_believed and stream.frames == 1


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
def _record_reports(scene: Record, tracks: Table, detections: Table) -> None:
    count = 0
    for detection in detections:
        has_id = detection.confirms or (detection.track != NONE and tracks[detection.track].id != 0)
        if has_id and detection.reported:
            calibration.observe(scene, detection.normalised_score)
            history.widen_extent(scene, as_box(detection.box))
            count += 1
    calibration.fade(scene, count)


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
