"""The rule-based associator: likelihood ratios for pairs, and fading evidence for tracks."""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, kernel

# A pair's log odds, beside its likelihood:
SIZE_COST, YAW_COST, RISE_COST, CLASS_COST = 3.0, 2.0, 0.3, 8.0
SAME_IMAGE_TRACK, OTHER_IMAGE_TRACK = 3.0, 1.0
IOU_GAIN = 3.0  # in an image, about an IoU of a half
CONFIRMED_GAIN = 1.5
UNSEEN_COST = 1.0  # per s

# A track's evidence:
NEUTRAL_RELATIVE_SCORE, MAX_RELATIVE_SCORE = 0.4, 1.2
HIT_GAIN, IMAGE_TRACK_GAIN = 4.0, 2.0
MISS_COST = 1.0
CAMERA_MISS_COST, LIDAR_MISS_COST = 3.0, 1.5  # of an object that another sensor sees
CROWDING_COST = 4.0
FADE = 0.75  # per hit
MAX_EVIDENCE = 6.0
NEW_TRACK_COST, UNRANGED_COST = 0.7, 4.0  # the second for a camera's object that no lidar has seen


@borrowing_kernel
def score(
    sensors: Table,
    tracks: Table,
    objects: Table,
    detections: Table,
    expectations: Table,
    fits: Table,
    pair_logits: np.ndarray,
    token_logits: np.ndarray,
) -> None:
    """Fill in `PAIR_OUTPUT`s, and `TOKEN_OUTPUT`s for the expectations and then the detections."""
    sensor = sensors[0]
    for index, fit in enumerate(fits):
        row, detection = expectations[fit.track].row, detections[fit.detection]
        pair_logits[index, 0] = match_logit(sensor, tracks[row], fit)
        pair_logits[index, 1] = after_hit(objects[row].evidence, detection)
    for index, expected in enumerate(expectations):
        token_logits[index, 0] = after_miss(objects[expected.row].evidence, sensor, expected)
    for index, detection in enumerate(detections):
        token_logits[len(expectations) + index, 0] = after_birth(sensor, detection)


@kernel
def match_logit(sensor: Record, track: Record, fit: Record) -> float:
    logit = fit.likelihood + fit.appearance - UNSEEN_COST * min(track.unseen - track.interval, 3.0)
    logit -= SIZE_COST * fit.size + YAW_COST * fit.yaw + CLASS_COST * fit.category
    logit -= RISE_COST * min(fit.rise, 6.0) ** 2
    logit += fit.identity * (SAME_IMAGE_TRACK if fit.identity > 0 else OTHER_IMAGE_TRACK)
    if sensor.is_camera:
        logit += IOU_GAIN * (fit.iou - 0.5)
    return logit - (0.0 if track.id else CONFIRMED_GAIN)


@kernel
def after_hit(evidence: float, detection: Record) -> float:
    gain = HIT_GAIN * (min(detection.relative_score, MAX_RELATIVE_SCORE) - NEUTRAL_RELATIVE_SCORE)
    gain -= CROWDING_COST * detection.crowding
    if detection.image_id:
        gain = max(gain, 0.0) + IMAGE_TRACK_GAIN
    return min(max(FADE * evidence + gain, -MAX_EVIDENCE), MAX_EVIDENCE)


@kernel
def after_miss(evidence: float, sensor: Record, expected: Record) -> float:
    cost = MISS_COST
    if expected.others:
        cost = CAMERA_MISS_COST if sensor.is_camera else LIDAR_MISS_COST
    return max(evidence - cost * expected.in_view, -MAX_EVIDENCE)


@kernel
def after_birth(sensor: Record, detection: Record) -> float:
    is_unranged = sensor.is_camera and sensor.has_lidar
    return after_hit(0.0, detection) - (UNRANGED_COST if is_unranged else NEW_TRACK_COST)
