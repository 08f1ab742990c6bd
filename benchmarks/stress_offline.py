"""Offline tracking of a long recording must take time and memory in proportion to its length."""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
from tables import Findings, figure
from worker import megabytes

from rat_core import Tracker, Tracker3D, track_offline
from rat_core.simulation.crowd import RATE, labelled_crowd

OBJECTS, LONGER = 50, 4
SLACK = 1.5  # times what proportion allows
LIDAR_RATE, ROAD = 10, 200.0  # Hz, m


def image_frames(count: int) -> Iterator[dict[str, Any]]:
    for index, (boxes, scores, _) in enumerate(labelled_crowd(OBJECTS, count)):
        yield {"boxes": boxes, "scores": scores, "stamp": index / RATE}


def lidar_frames(count: int) -> Iterator[dict[str, Any]]:
    """Cars that pass in ten lanes, each replaced at the road's end. One in twenty is missed."""
    noise, (lanes, places) = np.random.default_rng(0), np.divmod(np.arange(OBJECTS), 5)
    for stamp in np.arange(count) / LIDAR_RATE:
        boxes = np.tile((0, 0, 0.75, 4.2, 1.8, 1.5, 0.0), (OBJECTS, 1))
        boxes[:, 0], boxes[:, 1] = (ROAD * places / 5 + (8 + lanes) * stamp) % ROAD, 4 * lanes
        boxes = (boxes + noise.normal(0, 0.03, boxes.shape))[noise.random(OBJECTS) > 0.05]
        scores, classes = noise.uniform(0.6, 0.95, len(boxes)), ["car"] * len(boxes)
        yield {"boxes": boxes, "scores": scores, "stamp": stamp, "classes": classes}


KINDS = {"image boxes": (Tracker, image_frames), "3D boxes": (Tracker3D, lidar_frames)}


def costs(kind: str, count: int) -> np.ndarray:
    """CPU seconds and added megabytes. It needs a new process."""
    tracker, frames = KINDS[kind]
    track_offline(tracker(backend="cpu"), frames(200))
    before, started = megabytes("VmRSS"), time.process_time()
    labels = track_offline(tracker(backend="cpu"), frames(count))
    assert len(labels) > 0.9 * OBJECTS * count
    return np.array([time.process_time() - started, megabytes("VmHWM") - before])


def long_recordings(scale: float) -> Findings:
    short = max(round(15_000 * scale), 2000)
    for kind in KINDS:
        found = []
        for count in (short, LONGER * short):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                found.append(pool.submit(costs, kind, count).result())
        (seconds, size), growth = found[1], found[1] / found[0]
        assert (growth < SLACK * LONGER).all(), f"{kind}: {found}"
        outcome = f"{figure(seconds)} s of CPU and {figure(size)} MB: {growth[0]:.1f} and "
        outcome += f"{growth[1]:.1f} times those of a recording 1/{LONGER} as long"
        yield f"Offline, {LONGER * short:,} frames of {OBJECTS} {kind}", outcome
