"""What happens to the track table before and after association, for every preset.

These kernels fill in arrays that Python has made: returning one costs three times as much.
"""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import as_box, store, store_in_row, warped
from rat_core.kernels import Record, Table, borrowing_kernel, copy_record, kernel
from rat_core.tracking.cleaning import clean
from rat_core.tracking.state import NONE, TIME_SLACK
from rat_core.tracking.votes import NO_LABEL, clear, vote

VOTE_FADE = 0.97  # per hit, so that a class settled long ago can still be overturned
LOOK_RATE = 0.1  # per hit in full view


@borrowing_kernel
def begin_frame(
    scenes: Table,
    rules: Table,
    tracks: Table,
    looks: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    elapsed: float,
    warp: np.ndarray,
    detections: Table,
) -> int:
    """Expire tracks, and bring the rest to the frame's time and view. Count its detections."""
    scene = scenes[0]
    scene.frames += 1
    scene.elapsed = elapsed
    index = 0
    while index < scene.track_count:
        if _has_expired(tracks[index], rules[0], elapsed):
            scene.track_count -= 1
            copy_record(tracks[index], tracks[scene.track_count])
            for column in range(looks.shape[1]):
                looks[index, column] = looks[scene.track_count, column]
        else:
            _advance(tracks[index], elapsed)
            index += 1
    if len(warp):
        for track in tracks[: scene.track_count]:
            kalman.follow_camera(track.filter, warp)
            store(track.last.box, warped(as_box(track.last.box), warp))
    least_strength = max(rules[0].least_strength, scene.noise_floor)
    return clean(scene, boxes, scores, labels, least_strength, detections)


@borrowing_kernel
def end_frame(
    scenes: Table,
    rules: Table,
    tracks: Table,
    looks: np.ndarray,
    detections: Table,
    embeddings: np.ndarray,
) -> int:
    """Carry out the verdicts: correct, start and confirm tracks. Count the reported ones."""
    scene, reported = scenes[0], 0
    for track in tracks[: scene.track_count]:
        track.missed += 1
    for detection in detections:
        if detection.track != NONE:
            kalman.correct(tracks[detection.track].filter, as_box(detection.box), detection.doubt)
        elif detection.starts:
            detection.track = scene.track_count
            scene.track_count += 1
            _start(scene, tracks[detection.track], detection)
            for column in range(looks.shape[1]):
                looks[detection.track, column] = 0
        else:
            continue
        _record_hit(scene, rules[0], tracks[detection.track], detection)
        reported += tracks[detection.track].reported
        if len(embeddings):
            _blend_look(looks[detection.track], embeddings[detection.row], detection)
    return reported


@borrowing_kernel
def forecast(tracks: Table, rules: Table, ahead: float) -> int:
    """Move `tracks` on by `ahead` seconds. Report the confirmed ones still alive; count them."""
    reported = 0
    for track in tracks:
        track.reported = track.id != 0 and not _has_expired(track, rules[0], ahead)
        kalman.advance(track.filter, ahead, kalman.SMOOTH, track.missed > 0)
        store(track.shown, kalman.estimate(track.filter))
        track.age += ahead
        track.unseen = max(track.unseen + ahead, 0.0)
        track.missed += 1
        reported += track.reported
    return reported


@borrowing_kernel
def report(
    tracks: Table,
    ids: np.ndarray,
    boxes: np.ndarray,
    velocities: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    ages: np.ndarray,
    unseen: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill in the columns of `Tracks` from the first reported tracks, with codes for classes."""
    slot = 0
    for track in tracks:
        if slot == len(ids):
            break
        if track.reported:
            ids[slot], labels[slot] = track.id, track.classes.leader.label
            rows[slot] = NONE if track.missed else track.last.row
            store_in_row(boxes, slot, as_box(track.shown))
            velocities[slot, 0], velocities[slot, 1] = track.filter.x.rate, track.filter.y.rate
            scores[slot], ages[slot], unseen[slot] = track.last.score, track.age, track.unseen
            slot += 1


@kernel
def _has_expired(track: Record, rules: Record, ahead: float) -> bool:
    if track.id == 0 and track.missed > 0 and track.unseen > rules.patience + TIME_SLACK:
        return True
    return track.unseen + ahead > rules.max_hidden + TIME_SLACK


@kernel
def _advance(track: Record, elapsed: float) -> None:
    kalman.advance(track.filter, elapsed, kalman.SMOOTH, track.missed > 0)
    track.age += elapsed
    track.unseen += elapsed
    track.reported = False


@kernel
def _start(scene: Record, track: Record, detection: Record) -> None:
    track.serial = scene.births
    scene.births += 1
    kalman.start(track.filter, as_box(detection.box), kalman.SMOOTH)
    track.id = track.hits = 0
    track.age = 0.0
    clear(track.classes)


@kernel
def _record_hit(scene: Record, rules: Record, track: Record, detection: Record) -> None:
    track.hits += 1
    track.missed, track.unseen = 0, 0.0
    copy_record(track.last, detection)
    if detection.label != NO_LABEL:
        vote(track.classes, detection.label, 0.1 + detection.strength, VOTE_FADE)
    if track.id == 0 and detection.confirms:
        track.id = scene.next_id
        scene.next_id += 1
    track.reported = track.id != 0 and detection.reported
    filtered = kalman.estimate(track.filter)
    store(track.shown, filtered if rules.report_filtered else as_box(detection.refined))


@borrowing_kernel
def _blend_look(look: np.ndarray, embedding: np.ndarray, detection: Record) -> None:
    """A running sum of unit embeddings, in which a covered or doubtful view counts for little."""
    rate = LOOK_RATE * (0.01 + detection.belief * (1 - detection.covered) ** 2)
    for column in range(len(look)):
        look[column] += rate * (embedding[column] - look[column])
