"""How tracks start, are confirmed, are reported and expire, for every preset and geometry.

A `stream` is a `STREAM` record, a `track` a `TRACK` record, and a `detection` any record with the
`DETECTION_COLUMNS`.
"""

import numpy as np

from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking.table import NONE, TIME_SLACK
from rat_core.tracking.votes import NO_LABEL, clear, vote

VOTE_FADE = 0.97  # per hit, so that a class settled long ago can still be overturned


@borrowing_kernel
def age(streams: Table, tracks: Table, elapsed: float) -> bool:
    """Begin a frame, `elapsed` seconds after the last. True if any track is now marked expired."""
    stream, any_expired = streams[0], False
    stream.frames += 1
    stream.elapsed = elapsed
    for track in tracks[: stream.track_count]:
        track.expired = _has_expired(track, stream.policy, elapsed)
        track.age += elapsed
        track.unseen += elapsed
        track.reported = False
        any_expired |= track.expired
    return any_expired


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
    track.id = track.hits = 0
    track.age, track.expired = 0.0, False
    clear(track.classes)


@kernel
def record_hit(stream: Record, track: Record, detection: Record) -> None:
    """Give the track its detection, and decide whether it is confirmed and reported."""
    track.hits += 1
    track.missed, track.unseen = 0, 0.0
    track.score, track.row = detection.score, detection.row
    if detection.label != NO_LABEL:
        vote(track.classes, detection.label, 0.1 + detection.normalised_score, VOTE_FADE)
    if track.id == 0 and detection.confirms:
        track.id = stream.next_id
        stream.next_id += 1
    track.reported = track.id != 0 and detection.reported


@kernel
def coast(stream: Record, track: Record, ahead: float) -> None:
    """Move a copy of a track on by `ahead` seconds. It is reported if confirmed and still alive."""
    track.reported = track.id != 0 and not _has_expired(track, stream.policy, ahead)
    track.age += ahead
    track.unseen = max(track.unseen + ahead, 0.0)
    track.missed += 1


@borrowing_kernel
def report(
    track: Record,
    slot: int,
    ids: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    ages: np.ndarray,
    unseen: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Write the track into row `slot` of the output columns, with a code for its class."""
    ids[slot], labels[slot] = track.id, track.classes.first.label
    scores[slot], ages[slot], unseen[slot] = track.score, track.age, track.unseen
    rows[slot] = NONE if track.missed else track.row


@kernel
def _has_expired(track: Record, policy: Record, ahead: float) -> bool:
    if track.id == 0 and track.missed > 0 and track.unseen > policy.patience + TIME_SLACK:
        return True
    return track.unseen + ahead > policy.max_hidden + TIME_SLACK
