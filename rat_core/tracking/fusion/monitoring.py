"""What a frame's matches show about its sensor: what it can see, and whether it agrees."""

import numpy as np

from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.fusion import camera, lidar
from rat_core.tracking.learned.history import record_cosine
from rat_core.tracking.table import NONE

MEMORY = 200  # detections
STRONG = 0.6  # a relative score
# A 3D box disagrees with a track beyond this many metres, and an image box beyond this share of
# its size.
MAX_OFFSET, MAX_IMAGE_OFFSET = 0.6, 0.35


@kernel
def monitor(
    sensor: Record,
    tracks: Table,
    objects: Table,
    detections: Table,
    expectations: Table,
    fits: Table,
    taken: np.ndarray,
) -> None:
    """Call it once the tracks are updated. `taken` holds each expectation's pair, or NONE."""
    for detection in detections:
        if detection.track != NONE and tracks[detection.track].id and detection.objectness > 0.5:
            sensor.detects[objects[detection.track].category] = True
            if not sensor.is_camera:
                lidar.record_reach(sensor, detection)
    for index, fit in enumerate(fits):
        expected, detection = expectations[fit.track], detections[fit.detection]
        if not tracks[expected.row].id:
            continue
        pair = taken[fit.track]
        if pair != NONE and not np.isnan(fit.cosine):
            record_cosine(sensor.same_cosine if pair == index else sensor.other_cosine, fit.cosine)
        # A track that is left without a detection is compared with its best candidate.
        is_best = index == 0 or fits[index - 1].track != fit.track
        is_compared = pair == index or (pair == NONE and is_best and fit.category < 0.5)
        if is_compared and expected.others and detection.relative_score > STRONG:
            sensor.comparisons = min(sensor.comparisons + 1, MEMORY)
            disagrees = _disagrees(sensor, objects[expected.row], expected, detection)
            sensor.disagreement += (disagrees - sensor.disagreement) / sensor.comparisons
    for token, expected in enumerate(expectations):
        if tracks[expected.row].id and tracks[expected.row].confidence > 0.5:
            sensor.hit_rate += (
                expected.in_view * ((taken[token] != NONE) - sensor.hit_rate) / MEMORY
            )


@kernel
def _disagrees(sensor: Record, own: Record, expected: Record, detection: Record) -> bool:
    a, b = expected.box, detection.box
    dx, dy = (a.left + a.right - b.left - b.right) / 2, (a.top + a.bottom - b.top - b.bottom) / 2
    if not sensor.is_camera:
        return np.hypot(dx, dy) > MAX_OFFSET + 2 * np.hypot(own.range_bias[0], own.range_bias[1])
    if camera.is_cut(detection):
        return expected.in_view == 1
    return max(abs(dx) / (b.right - b.left), abs(dy) / (b.bottom - b.top)) > MAX_IMAGE_OFFSET
