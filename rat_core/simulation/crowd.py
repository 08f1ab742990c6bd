"""A synthetic crowd of any size, for timing."""

from collections.abc import Iterator

import numpy as np

RATE = 30.0  # Hz

Stream = list[tuple[np.ndarray, np.ndarray, float]]  # each frame's boxes, scores and stamp


def crowd(count: int, frames: int) -> Stream:
    """People who walk straight, equally crowded at any count, in no particular order.

    Boxes jitter. In each frame one person in twenty is missed, and one box in ten is weak.
    """
    seen = enumerate(labelled_crowd(count, frames))
    return [(boxes, scores, 1 + frame / RATE) for frame, (boxes, scores, _) in seen]


def labelled_crowd(count: int, frames: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each frame's (count, 4) boxes, their scores, and their true ids."""
    rng, people = np.random.default_rng(0), round(count / 0.95)
    starts = rng.uniform(0, 200 * people**0.5, (people, 2))
    speeds, sizes = rng.normal(0, 30, (people, 2)), rng.uniform(35, 65, (people, 1)) * [1, 2.4]
    for frame in range(frames):
        corners = starts + speeds * (1 + frame / RATE)
        boxes = np.hstack([corners, corners + sizes]) + rng.normal(0, 1, (people, 4))
        scores = rng.uniform(0.8, 0.95, count) * np.where(rng.random(count) < 0.1, 0.4, 1)
        seen = rng.permutation(people)[:count]
        yield boxes[seen], scores, seen + 1
