"""From a sensor's cleaned rows to `DETECTION`s, and what they teach about its scores."""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking import calibration
from rat_core.tracking.fusion.categories import UNKNOWN
from rat_core.tracking.image.cleaning import NOISE_SHARE
from rat_core.tracking.rule import GUARANTEED_SCORE
from rat_core.tracking.table import NONE

MAX_LOG_SCORE = calibration.LOGIT_RANGE
BEST_TIME = 30.0  # s in which the best log score fades
# Until a class has shown its own, its typical log score is taken to be this share of the best.
PRIOR_SHARE, PRIOR_WEIGHT = 0.7, 20.0  # the weight is in detections
MIN_TYPICAL = 0.35  # of the best, so that a class with nothing but clutter does not raise it
USUAL_SHARE = (
    0.5  # of a frame's best log score, from which a confirmed track's box is calibrated on
)
# Some 3D detectors give real objects 0.999, and bushes 0.9 for seconds on end. For one that often
# scores over SATURATED, the reporting rule has a higher floor.
SATURATED, SATURATED_SHARE, SATURATION_MEMORY = 0.993, 0.03, 5000.0  # the memory is in scores
OVERCONFIDENT_FLOOR = 0.97

_BIN_SURETIES = np.logaddexp(0, np.linspace(-MAX_LOG_SCORE, MAX_LOG_SCORE, calibration.BINS))


@borrowing_kernel
def describe(
    streams: Table,
    sensors: Table,
    calibrations: Table,
    cleaned: Table,
    categories: np.ndarray,
    detections: Table,
) -> None:
    """Fill in all but the geometry, from as many rows of image `DETECTION`s.

    `categories` has an entry for each of the caller's rows, or none.
    """
    sensor = sensors[0]
    sensor.best *= 1 - min(sensor.period / BEST_TIME, 0.1)
    for index, detection in enumerate(detections):
        row = cleaned[index]
        detection.score, detection.normalised_score = row.score, row.normalised_score
        detection.label, detection.row, detection.track = row.label, row.row, NONE
        detection.category = categories[row.row] if len(categories) else UNKNOWN
        detection.log_score = min(-np.log1p(1e-9 - row.normalised_score) + 1e-6, MAX_LOG_SCORE)
        detection.score_floor, detection.crowding, detection.occlusion = np.inf, 0.0, 0.0
        detection.image_id, detection.image_confidence, detection.twin = 0, 0.0, NONE
        detection.is_second_box = detection.is_leap = False
        sensor.best = max(sensor.best, detection.log_score)
        sensor.scores = min(sensor.scores + 1, SATURATION_MEMORY)
        is_saturated = SATURATED < row.normalised_score < 1
        sensor.saturation += (is_saturated - sensor.saturation) / sensor.scores
    streams[0].policy.guaranteed_score = _floor(sensor)
    for detection in detections:
        own = calibrations[calibration.row_of(calibrations, detection.label)]
        detection.relative_score = detection.log_score / _typical_log_score(own, sensor.best)
        detection.rank = calibration.rank(own, detection.normalised_score)


@borrowing_kernel
def calibrate(stream: Record, calibrations: Table, tracks: Table, detections: Table) -> None:
    """Learn a sensor's scores from its detections of real objects. `stream` is the sensor's."""
    best = 0.0
    for detection in detections:
        best = max(best, detection.log_score)
    for detection in detections:
        is_likely = detection.objectness > 0.5 or detection.log_score >= USUAL_SHARE * best
        if detection.track != NONE and tracks[detection.track].id != 0 and is_likely:
            score = detection.normalised_score
            calibration.observe(calibrations, detection.label, score, stream.frames)
    stream.noise_floor = NOISE_SHARE * calibration.end_frame(calibrations, stream.elapsed)


@kernel
def _floor(sensor: Record) -> float:
    if not np.isnan(sensor.floor):
        return sensor.floor
    is_overconfident = sensor.saturation > SATURATED_SHARE and not sensor.is_camera
    return OVERCONFIDENT_FLOOR if is_overconfident else GUARANTEED_SCORE


@kernel
def _typical_log_score(own: Record, best: float) -> float:
    total = PRIOR_WEIGHT * PRIOR_SHARE * best
    for slot in range(calibration.BINS):
        total += own.histogram[slot] * _BIN_SURETIES[slot]
    return max(total / (own.count + PRIOR_WEIGHT), MIN_TYPICAL * best)
