"""The reporting rule: an object that the detector keeps seeing is never hidden.

A track is confirmed by its third sighting or 0.3 s after its first, whichever is later, and is then
reported with every sighting. A sighting is a detection with a normalised score of
`policy.guaranteed_score` or more. An associator can lower that floor, confirm sooner and report
more. The exceptions, in `must_confirm`, are a second box and clutter. They go by scores and by
where the frame's boxes lie.
"""

from rat_core.kernels import Record, kernel
from rat_core.tracking.table import TIME_SLACK

GUARANTEED_SCORE = 0.25
SIGHTINGS, DELAY = 3, 0.3  # s
CHANCE_SIGHTINGS = 6  # for boxes so far apart that unrelated ones may line up; twice if patchy
SHORT_GAP = 0.35  # s
# Clutter: detected in under this share of its frames, barely over the floor, and only briefly.
FLICKER_RATE, FLICKER_MARGIN, FLICKER_SIGHTINGS = 0.9, 1.3, 7


@kernel
def margin(policy: Record, detection: Record) -> float:
    """The detection's score as a multiple of the floor. It is a sighting from 1 up."""
    return (detection.normalised_score + 1e-6) / min(policy.guaranteed_score, detection.score_floor)


@kernel
def must_confirm(track: Record, detection: Record) -> bool:
    """Whether the rule gives an id to this track, which has just taken this detection."""
    is_due = track.run >= SIGHTINGS and track.run_time + track.interval > DELAY + TIME_SLACK
    is_marginal = track.run_margin < FLICKER_MARGIN and track.run < FLICKER_SIGHTINGS
    is_patchy = detection_rate(track, int(track.min_stride == 1)) < FLICKER_RATE
    may_be_chance = track.run_leaps and track.run < CHANCE_SIGHTINGS * (1 + is_patchy)
    is_clutter = (is_marginal and is_patchy) or may_be_chance
    return is_due and not is_clutter and not detection.is_second_box


@kernel
def extend_run(track: Record, detection: Record, margin: float) -> None:
    """Count a hit into the track's run of sightings, before its other columns record that hit.

    A run ends at a weaker detection or a second box, or when half of the expected detections are
    missing; a quarter if it is barely over the floor.
    """
    stride = track.missed if track.hits == 1 else int(track.stride)
    is_marginal = max(margin, track.run_margin) < FLICKER_MARGIN
    is_far_back = is_marginal or track.run_time > SHORT_GAP
    if is_far_back and 2.5 * track.missed < stride:  # the earlier hits were another's
        track.run, track.run_time, track.run_misses = min(track.run, 1), 0.0, 0
    track.run_misses += max(round(track.missed / max(stride, 1)) - 1, 0)
    track.run_time += track.unseen
    allowed = 1 + track.run / 3 if is_marginal else 2 + track.run
    if margin < 1 or detection.is_second_box or track.run == 0 or track.run_misses > allowed:
        track.run = track.run_misses = 0
        track.run_time = track.run_margin = 0.0
    track.run_leaps = track.run > 0 and (track.run_leaps or detection.is_leap)
    track.run += margin >= 1
    track.run_margin = max(track.run_margin, margin)


@kernel
def detection_rate(track: Record, forgiven: int) -> float:
    """The share of its expected detections that a track has had, with some misses `forgiven`."""
    return (track.hits + forgiven) / (1 + track.frames / track.min_stride)
