"""A track's past and the scene's, as running summaries that cost the same at any age.

Three filters follow each track. The smooth one is every preset's. The agile one follows
sudden turns. The steady one remembers a slow course with the camera's shifts taken out, to
carry a track through a long occlusion.
"""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, centre, hull, size, store, warped
from rat_core.geometry.kalman import Dynamics, Noise
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.learned import trail
from rat_core.tracking.learned.gating import distance
from rat_core.tracking.lifecycle import overdue
from rat_core.tracking.table import NONE
from rat_core.tracking.votes import conflict

AGILE = Dynamics(Noise(0.05, 20.0, 12.0), Noise(0.1, 3.0, 1.0), 1.5)
STEADY = Dynamics(Noise(0.015, 0.03, 3.5), Noise(0.006, 0.003, 0.1), 0.0)

STEADY_WARINESS = 1.8  # a doubtful box sways the steady filter much less than the others
HIGH_OBJECTNESS = 0.75
SHORT_MEMORY, LONG_MEMORY, FOOT_MEMORY, TURNOVER_MEMORY = 0.7, 2.5, 0.12, 10.0  # s
SPEED_FADE = 0.8  # per hit
NEW_AGE = 1.0  # s
FIRST_INNOVATION = 0.05  # box sizes
COSINE_MEMORY = 500  # pairs


@kernel
def advance(
    stream: Record,
    scene: Record,
    tracks: Table,
    geometry: Table,
    histories: Table,
    warp: np.ndarray,
) -> None:
    """Bring the scene and the live tracks' histories to the frame's time and view."""
    if stream.frames == 1:
        _fill(scene.innovation, FIRST_INNOVATION)
        scene.hit_rate, scene.turnover = 0.9, 0.1
    else:
        scene.period += max(0.1, 1 / (stream.frames - 1)) * (stream.elapsed - scene.period)
    for row, track in enumerate(tracks):
        history = histories[row]
        if track.hits == 1 and track.missed == 0:
            _start(history, geometry[row].last, scene)  # from a box that is already warped
        elif len(warp):
            kalman.follow_camera(history.agile, warp)
            kalman.follow_camera(history.steady, warp)
            store(history.usual, warped(as_box(history.usual), warp))
            trail.follow_camera(history, warp)
            history.foot = (
                warp[1, 0] * history.agile.x.value + warp[1, 1] * history.foot + warp[1, 2]
            )
        history.unsure += stream.elapsed
        kalman.advance(history.agile, stream.elapsed, AGILE, overdue(track) > 0)
        kalman.advance(history.steady, stream.elapsed, STEADY, overdue(track) > 0)


@kernel
def record_hit(
    history: Record, track: Record, own: Record, detection: Record, certainty: float, elapsed: float
) -> None:
    """Add a match, which has the probability `certainty`, `elapsed` s after the last frame."""
    box, was_missed = as_box(detection.box), overdue(track) > 0
    trail.push(history, as_box(own.last.box), track.age - track.unseen)
    speed = distance(as_box(own.last.box), box) / track.unseen
    history.top_speed = max(speed, SPEED_FADE * history.top_speed)
    error = min(abs(box.bottom - history.foot) / size(box)[1], 0.3)
    history.foot += _rate(track.unseen, FOOT_MEMORY) * (box.bottom - history.foot)
    elapsed = elapsed if was_missed else track.unseen  # it may be detected only in some frames
    short = max(_rate(elapsed, SHORT_MEMORY), 1 / (track.hits + 1))
    long = max(_rate(elapsed, LONG_MEMORY), 1 / (track.hits + 1))
    if not was_missed:
        history.foot_error += long * (error - history.foot_error)
        _blend_error(history.innovation, kalman.estimate(history.agile), box, short)
    kalman.correct(history.agile, box, detection.noise_scale)
    kalman.correct(history.steady, box, detection.noise_scale**STEADY_WARINESS)
    usual, rate = (
        history.usual,
        long * (1 - 0.7 * detection.occlusion) * (0.1 + 0.9 * detection.objectness),
    )
    usual.left += rate * (box.left - usual.left)
    usual.top += rate * (box.top - usual.top)
    usual.right += rate * (box.right - usual.right)
    usual.bottom += rate * (box.bottom - usual.bottom)
    history.mean_score += short * (detection.normalised_score - history.mean_score)
    history.mean_objectness += long * (detection.objectness - history.mean_objectness)
    history.hit_rate += short * (1 - history.hit_rate)
    history.certainty += short * (certainty - history.certainty)
    if detection.objectness > HIGH_OBJECTNESS:
        history.sure = 0.0 if was_missed else history.sure + elapsed
        history.unsure = 0.0
    else:
        history.sure = 0.0
    history.streak = 0.0 if was_missed else history.streak + elapsed


@kernel
def record_miss(history: Record, track: Record, elapsed: float) -> None:
    if track.missed + 1 >= int(track.stride):  # its detection was due
        history.hit_rate *= 1 - max(_rate(elapsed, SHORT_MEMORY), 1 / (track.hits + 1))


@kernel
def record_scene(
    stream: Record, scene: Record, tracks: Table, histories: Table, was_hit: np.ndarray
) -> None:
    """How predictable confirmed tracks are here, and how often the detector finds them."""
    expected = hits = x = y = width = 0.0
    for row, track in enumerate(tracks):
        if track.id != 0 and track.missed + 1 == int(track.stride):
            expected += 1
            if was_hit[row]:
                hits += 1
                x += histories[row].innovation.x
                y += histories[row].innovation.y
                width += histories[row].innovation.width
    rate = max(_rate(stream.elapsed, LONG_MEMORY), 1 / stream.frames)
    if expected:
        scene.hit_rate += rate * (hits / expected - scene.hit_rate)
    if hits:
        scene.innovation.x += rate * (x / hits - scene.innovation.x)
        scene.innovation.y += rate * (y / hits - scene.innovation.y)
        scene.innovation.width += rate * (width / hits - scene.innovation.width)


@kernel
def record_turnover(stream: Record, scene: Record, tracks: Table, detections: Table) -> None:
    """How often objects are new here, and how often their class changes."""
    matches = new = flickers = 0.0
    for detection in detections:
        if detection.track != NONE and tracks[detection.track].id != 0:
            track = tracks[detection.track]
            matches += 1
            new += track.age < NEW_AGE and track.frames + track.missed + 1 < stream.frames
            flickers += conflict(track.classes.first.label, detection.label)
    if matches:
        rate = _rate(stream.elapsed, TURNOVER_MEMORY)
        scene.turnover += max(rate, 0.5 / stream.frames) * (new / matches - scene.turnover)
        scene.class_flicker += max(rate, 1 / stream.frames) * (
            flickers / matches - scene.class_flicker
        )


@kernel
def widen_extent(scene: Record, box: Box) -> None:
    is_unset = scene.extent.right == scene.extent.left
    store(scene.extent, box if is_unset else hull(as_box(scene.extent), box))


@kernel
def record_cosine(moments: Record, cosine: float) -> None:
    moments.count = min(moments.count + 1, COSINE_MEMORY)
    moments.mean += (cosine - moments.mean) / moments.count
    moments.deviation += (abs(cosine - moments.mean) - moments.deviation) / moments.count


@kernel
def _start(history: Record, detection: Record, scene: Record) -> None:
    box = as_box(detection.box)
    kalman.start(history.agile, box, AGILE)
    kalman.start(history.steady, box, STEADY)
    store(history.usual, box)
    history.foot, history.foot_error = box.bottom, scene.innovation.y
    history.innovation.x, history.innovation.y = scene.innovation.x, scene.innovation.y
    history.innovation.width, history.innovation.height = scene.innovation.width, scene.innovation.y
    history.mean_score, history.mean_objectness = detection.normalised_score, detection.objectness
    history.hit_rate, history.certainty, history.streak = 1.0, 1.0, 0.0
    history.unsure = history.sure = history.similarity = 0.0


@kernel
def _blend_error(innovation: Record, expected: Box, seen: Box, rate: float) -> None:
    (x, y), (width, height) = centre(seen), size(seen)
    (expected_x, expected_y), (expected_width, expected_height) = centre(expected), size(expected)
    innovation.x += rate * (min(abs(x - expected_x) / width, 1.0) - innovation.x)
    innovation.y += rate * (min(abs(y - expected_y) / height, 1.0) - innovation.y)
    innovation.width += rate * (min(abs(expected_width / width - 1), 1.0) - innovation.width)
    innovation.height += rate * (min(abs(expected_height / height - 1), 1.0) - innovation.height)


@kernel
def _fill(spread: Record, value: float) -> None:
    spread.x = spread.y = spread.width = spread.height = value


@kernel
def _rate(elapsed: float, memory: float) -> float:
    return elapsed / (elapsed + memory)
