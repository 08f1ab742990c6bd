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

AGILE = Dynamics(Noise(0.05, 20.0, 12.0), Noise(0.1, 3.0, 1.0), 1.5)
STEADY = Dynamics(Noise(0.015, 0.03, 3.5), Noise(0.006, 0.003, 0.1), 0.0)

STEADY_WARINESS = 1.8  # a doubtful box sways the steady filter much less than the others
BELIEVED = 0.75
SHORT_MEMORY, LONG_MEMORY = 0.7, 2.5  # s
FIRST_SURPRISE = 0.05  # box sizes
LOOK_MEMORY = 500  # pairs


@kernel
def advance(scene: Record, tracks: Table, warp: np.ndarray) -> None:
    if scene.frames == 1:
        _fill(scene.surprise, FIRST_SURPRISE)
        scene.hit_rate = 0.9
    else:
        scene.period += max(0.1, 1 / (scene.frames - 1)) * (scene.elapsed - scene.period)
    for track in tracks:
        history = track.history
        if track.hits == 1 and track.missed == 0:
            _start(history, track.last, scene)  # from a box that is already warped
        elif len(warp):
            kalman.follow_camera(history.agile, warp)
            kalman.follow_camera(history.steady, warp)
            store(history.usual, warped(as_box(history.usual), warp))
        history.unsure += scene.elapsed
        kalman.advance(history.agile, scene.elapsed, AGILE, track.missed > 0)
        kalman.advance(history.steady, scene.elapsed, STEADY, track.missed > 0)


@kernel
def record_hit(scene: Record, track: Record, detection: Record, certainty: float) -> None:
    history, box = track.history, as_box(detection.box)
    short = max(_rate(scene.elapsed, SHORT_MEMORY), 1 / (track.hits + 1))
    long = max(_rate(scene.elapsed, LONG_MEMORY), 1 / (track.hits + 1))
    if track.missed == 0:
        _blend_error(history.surprise, kalman.estimate(history.agile), box, short)
    kalman.correct(history.agile, box, detection.doubt)
    kalman.correct(history.steady, box, detection.doubt**STEADY_WARINESS)
    usual, rate = (
        history.usual,
        long * (1 - 0.7 * detection.covered) * (0.1 + 0.9 * detection.belief),
    )
    usual.left += rate * (box.left - usual.left)
    usual.top += rate * (box.top - usual.top)
    usual.right += rate * (box.right - usual.right)
    usual.bottom += rate * (box.bottom - usual.bottom)
    history.mean_strength += short * (detection.strength - history.mean_strength)
    history.mean_belief += long * (detection.belief - history.mean_belief)
    history.hit_rate += short * (1 - history.hit_rate)
    history.certainty += short * (certainty - history.certainty)
    if detection.belief > BELIEVED:
        history.believed = history.believed + scene.elapsed if track.missed == 0 else 0.0
        history.unsure = 0.0
    else:
        history.believed = 0.0
    history.streak = 0.0 if track.missed else history.streak + scene.elapsed


@kernel
def record_miss(scene: Record, track: Record) -> None:
    track.history.hit_rate *= 1 - max(_rate(scene.elapsed, SHORT_MEMORY), 1 / (track.hits + 1))


@kernel
def record_scene(scene: Record, tracks: Table, was_hit: np.ndarray) -> None:
    """How predictable confirmed tracks are here, and how often the detector finds them."""
    expected = hits = x = y = width = 0.0
    for row, track in enumerate(tracks):
        if track.id != 0 and track.missed == 0:
            expected += 1
            if was_hit[row]:
                hits += 1
                x += track.history.surprise.x
                y += track.history.surprise.y
                width += track.history.surprise.width
    rate = max(_rate(scene.elapsed, LONG_MEMORY), 1 / scene.frames)
    if expected:
        scene.hit_rate += rate * (hits / expected - scene.hit_rate)
    if hits:
        scene.surprise.x += rate * (x / hits - scene.surprise.x)
        scene.surprise.y += rate * (y / hits - scene.surprise.y)
        scene.surprise.width += rate * (width / hits - scene.surprise.width)


@kernel
def widen_extent(scene: Record, box: Box) -> None:
    is_unset = scene.extent.right == scene.extent.left
    store(scene.extent, box if is_unset else hull(as_box(scene.extent), box))


@kernel
def record_look(moments: Record, cosine: float) -> None:
    moments.count = min(moments.count + 1, LOOK_MEMORY)
    moments.mean += (cosine - moments.mean) / moments.count
    moments.deviation += (abs(cosine - moments.mean) - moments.deviation) / moments.count


@kernel
def _start(history: Record, detection: Record, scene: Record) -> None:
    box = as_box(detection.box)
    kalman.start(history.agile, box, AGILE)
    kalman.start(history.steady, box, STEADY)
    store(history.usual, box)
    history.surprise.x, history.surprise.y = scene.surprise.x, scene.surprise.y
    history.surprise.width, history.surprise.height = scene.surprise.width, scene.surprise.y
    history.mean_strength, history.mean_belief = detection.strength, detection.belief
    history.hit_rate, history.certainty, history.streak = 1.0, 1.0, 0.0
    history.unsure = history.believed = history.likeness = 0.0


@kernel
def _blend_error(surprise: Record, expected: Box, seen: Box, rate: float) -> None:
    (x, y), (width, height) = centre(seen), size(seen)
    (expected_x, expected_y), (expected_width, expected_height) = centre(expected), size(expected)
    surprise.x += rate * (min(abs(x - expected_x) / width, 1.0) - surprise.x)
    surprise.y += rate * (min(abs(y - expected_y) / height, 1.0) - surprise.y)
    surprise.width += rate * (min(abs(expected_width / width - 1), 1.0) - surprise.width)
    surprise.height += rate * (min(abs(expected_height / height - 1), 1.0) - surprise.height)


@kernel
def _fill(spread: Record, value: float) -> None:
    spread.x = spread.y = spread.width = spread.height = value


@kernel
def _rate(elapsed: float, memory: float) -> float:
    return elapsed / (elapsed + memory)
