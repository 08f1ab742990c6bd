"""How tracks start, are confirmed, are reported and expire, for every preset and geometry.

A `stream` is a `STREAM` record, a `track` a `TRACK` record, and a `detection` any record with the
`DETECTION_COLUMNS`.
"""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking import rule
from rat_core.tracking.table import NONE, TIME_SLACK
from rat_core.tracking.votes import NO_LABEL, clear, vote

VOTE_FADE = 0.97  # per hit, so that a class settled long ago can still be overturned
CONFIDENCE_RATE = 0.3  # per hit
CONFIDENCE_HALF_LIFE = 1.0  # s, while a track is hidden
# An unconfirmed track waits for its next detection for this long, or for this many intervals.
WAIT, WAIT_INTERVALS = 1.05, 5.5  # s
SLOW_INTERVAL = 0.8  # s; `max_hidden` grows in proportion for an object that is detected less often


@borrowing_kernel
def age(streams: Table, tracks: Table, elapsed: float) -> bool:
    """Begin a frame, `elapsed` seconds after the last. True if any track is now marked expired."""
    stream, any_expired = streams[0], False
    stream.frames += 1
    stream.elapsed = elapsed
    for track in tracks[: stream.track_count]:
        track.interval = track.interval or elapsed  # the first frame had no period to go by
        track.expired = _has_expired(track, stream.policy, elapsed)
        track.age += elapsed
        track.unseen += elapsed
        track.reported = False
        any_expired |= track.expired
    return any_expired


@kernel
def record_input(stream: Record, rows: int, usable_rows: int, best_score: float) -> None:
    """Count a frame's rows, so that `diagnose` can tell why they give no tracks."""
    spell = stream.unreported
    stream.dropped_rows += rows - usable_rows
    spell.frames += rows > 0
    spell.seconds += stream.elapsed * (spell.frames > 0)
    spell.rows += usable_rows
    spell.best_score = max(spell.best_score, best_score)


@kernel
def end_frame(stream: Record, detections: int, reported: int) -> None:
    """End a frame, given how many detections it had and how many tracks it reports."""
    spell = stream.unreported
    stream.empty_frames = 0 if detections else stream.empty_frames + 1
    if reported:
        spell.frames = spell.rows = 0
        spell.seconds = spell.best_score = 0.0


@kernel
def overdue(track: Record) -> int:
    """The frames in which the track was missed although its next detection was due."""
    return max(track.missed + 1 - int(track.stride), 0)


@kernel
def was_passed_over(stream: Record, track: Record) -> bool:
    """Whether the detector has given other boxes, but not this track's, since that was due."""
    return overdue(track) > stream.empty_frames


@borrowing_kernel
def record_misses(stream: Record, tracks: Table) -> None:
    """Count a miss for every track. `record_hit` then takes it back."""
    for track in tracks[: stream.track_count]:
        track.missed += 1


@borrowing_kernel
def start(stream: Record, tracks: Table, detection: Record) -> None:
    """Give the detection a new, unconfirmed track in the table's next row."""
    detection.track = stream.track_count
    track = tracks[detection.track]
    track.serial = stream.births
    stream.track_count += 1
    stream.births += 1
    track.id = track.hits = track.missed = track.frames = track.run = 0
    track.age, track.unseen, track.expired = 0.0, 0.0, False
    track.stride, track.min_stride, track.interval = 1.0, 1, stream.elapsed
    track.confidence = detection.objectness
    clear(track.classes)


@kernel
def record_hit(stream: Record, track: Record, detection: Record) -> None:
    """Give the track its detection, and decide whether it is confirmed and reported."""
    margin = rule.margin(stream.policy, detection)
    if track.id == 0:
        rule.extend_run(track, detection, margin)
    _record_cadence(track)
    track.hits += 1
    track.missed, track.unseen = 0, 0.0
    track.score, track.row = detection.score, detection.row
    track.confidence += CONFIDENCE_RATE * (detection.objectness - track.confidence)
    if detection.label != NO_LABEL:
        vote(track.classes, detection.label, 0.1 + detection.normalised_score, VOTE_FADE)
    if track.id == 0 and (detection.confirms or rule.must_confirm(track, detection)):
        track.id = stream.next_id
        stream.next_id += 1
    track.reported = track.id != 0 and (detection.reported or margin >= 1)


@kernel
def coast(stream: Record, track: Record, ahead: float) -> None:
    """Move a copy of a track on by `ahead` seconds. It is reported if confirmed and still alive."""
    track.reported = track.id != 0 and not _has_expired(track, stream.policy, ahead)
    track.age += ahead
    track.unseen = max(track.unseen + ahead, 0.0)
    track.missed += 1


@borrowing_kernel
def report(track: Record, slot: int, integers: np.ndarray, reals: np.ndarray) -> None:
    """Write a track into column `slot` of two arrays.

    The rows of `integers` are id, label and detection row, and those of `reals` are score,
    confidence, age and time unseen.
    """
    confidence, hidden = track.confidence, track.unseen - track.interval
    if hidden > 0:
        confidence *= 0.5 ** (hidden / CONFIDENCE_HALF_LIFE)
    integers[0, slot], integers[1, slot] = track.id, track.classes.first.label
    integers[2, slot] = NONE if track.missed else track.row
    reals[0, slot], reals[1, slot] = track.score, confidence
    reals[2, slot], reals[3, slot] = track.age, track.unseen


@kernel
def _record_cadence(track: Record) -> None:
    """The shortest recent gap counts, so that an occlusion does not pass for a slow detector."""
    track.frames += track.missed
    if track.hits == 1:
        track.stride, track.min_stride, track.interval = track.missed, track.missed, track.unseen
    elif track.hits > 1:
        track.stride = min(track.missed, track.stride + 0.25)
        track.min_stride = min(track.missed, track.min_stride)
        track.interval = min(track.unseen, 1.25 * track.interval)


@kernel
def _has_expired(track: Record, policy: Record, ahead: float) -> bool:
    limit = max(policy.max_hidden * max(track.interval / SLOW_INTERVAL, 1), 1.5 * track.interval)
    if not policy.waits:
        if track.id == 0 and track.missed:
            return True
    elif track.id == 0:
        limit = max(WAIT, WAIT_INTERVALS * track.interval if track.hits == 1 else limit)
    elif (
        track.hits == 1
    ):  # confirmed at first sight, before anything is known of the detector's rate
        limit = max(limit, WAIT_INTERVALS * track.interval)
    return track.unseen + ahead > limit + TIME_SLACK
