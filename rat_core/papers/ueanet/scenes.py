"""Simulated dances, rendered as videos, for trying the training without any data."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import cv2
import numpy as np

from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.simulation.clips import simulate_clip

FRAMES = 30
RATE = 8.0  # Hz, at most
HEIGHT = 120  # px
MIN_SIDE = 6  # px; smaller objects are left out
MIN_VISIBLE = 0.5  # of an object's box; one with less is left out


def rendered_scene(seed: int) -> Sequence:
    """A short video with ground truth, in which each dancer is a box of two colours."""
    clip = simulate_clip(seed, "stage", cues=False)
    assert clip.image_size
    step = math.ceil(len(clip.frames) / clip.frames[-1].stamp / RATE)
    frames, scale = clip.frames[::step][:FRAMES], HEIGHT / clip.image_size[1]
    size = round(clip.image_size[0] * scale), HEIGHT
    truth = BoxTable.from_frames(
        [np.clip(frame.truth_boxes * scale, 0, size * 2) for frame in frames],
        ids=[frame.truth_ids for frame in frames],
    ).labelled("person")
    truth = truth[(truth.boxes[:, 2:] - truth.boxes[:, :2]).min(axis=1) >= MIN_SIDE]
    truth = truth[np.lexsort((truth.boxes[:, 3], truth.frames))]  # far ones first
    length, stamps = len(frames), np.array([frame.stamp for frame in frames])
    visible = np.concatenate([_visible(frame.boxes, size) for frame in truth.split(length)])
    truth = truth[visible > MIN_VISIBLE]
    images = partial(_render, seed, size, truth.split(length))
    return Sequence(f"scene-{seed}", length, stamps, truth=truth, image_size=size, images=images)


def _visible(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    owners, corners = np.zeros(size[::-1], np.int64), boxes.round().astype(int)
    for number, (left, top, right, bottom) in enumerate(corners, 1):
        owners[top:bottom, left:right] = number
    areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    return np.bincount(owners.ravel(), minlength=len(boxes) + 1)[1:] / areas


def _render(
    seed: int, size: tuple[int, int], frames: list[BoxTable], indices: Iterable[int]
) -> Iterator[np.ndarray]:
    patches = np.random.default_rng(seed).integers(90, 140, (6, 8, 3), np.uint8)
    background = cv2.resize(patches, size, interpolation=cv2.INTER_CUBIC)
    for index in indices:
        image, frame = background.copy(), frames[index]
        for box, identity in zip(frame.boxes.round().astype(int), frame.ids, strict=True):
            left, top, right, bottom = box.tolist()
            upper, lower = np.random.default_rng([seed, identity]).integers(0, 256, (2, 3))
            image[top:bottom, left:right] = lower
            image[top : (top + bottom) // 2, left:right] = upper
            cv2.rectangle(image, (left, top), (right - 1, bottom - 1), (0, 0, 0))
        yield image
