"""From linked chains to labels: false tracks dropped, gaps filled and boxes smoothed."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rat_core.kernels import Table
from rat_core.tracking.offline.motion import MotionModel
from rat_core.tracking.offline.paths import Paths, batches, recover
from rat_core.tracking.offline.records import LOG_A, LOG_B, Recording
from rat_core.tracking.offline.rigid import rigid_boxes
from rat_core.tracking.offline.smoothing import fit_time_constants, smooth
from rat_core.tracking.table import NONE

LEAST_SEEN = 0.2  # s of detections, each counted by its confidence
LEAST_CONFIDENCE = 0.5  # a track's mean
FILL_SPREAD = 0.3  # box extents of expected error, at which a filled box's confidence falls to 1/e
FILL_CONFIDENCE = 0.3  # under this, a gap is left open
LEAST_AGREED = 0.5  # the share of a track's detections that both passes reported
# A detector's errors last some frames, and pass for motion. So objects that hold their course are
# smoothed for longer than is likeliest, and erratic ones for less: by these factors.
SMOOTHING = (0.5, 3.0)
SHAKE_ROUNDS, SHAKE_PRIOR = 2, 2.0  # the prior is a weight of boxes that show no shake


def true_tracks(recording: Recording, numbers: np.ndarray) -> np.ndarray:
    """Each detection's track, renumbered without those that are too brief or too doubtful."""
    counts = np.bincount(numbers + 1)[1:]
    totals = np.bincount(numbers + 1, recording.detections["confidence"])[1:]
    needed = min(LEAST_SEEN, np.ptp(recording.times) / 4 if len(numbers) else 0)
    is_true = (totals * recording.period >= needed) & (totals >= LEAST_CONFIDENCE * counts)
    agreed = np.bincount(numbers + 1, recording.detections["ids"].all(axis=1))[1:]
    is_true &= agreed >= LEAST_AGREED * counts
    return np.r_[np.where(is_true, np.cumsum(is_true) - 1, NONE), NONE].astype(np.int32)[numbers]


class Smoother:
    """Smooths a recording's paths, as much as their noise calls for.

    What moves all of a frame's image boxes at once is the camera's shake. That is kept in the
    boxes, and added to those that fill gaps.
    """

    def __init__(self, recording: Recording, numbers: np.ndarray, steadiness: float) -> None:
        self._period, self._constants = recording.period, np.ones(4)
        self._shake = np.zeros((len(recording.times), 4))
        for sample in batches(recording, numbers):
            seen = np.flatnonzero(sample.detected)[:20_000]
            starts = np.unique(np.searchsorted(seen, sample.starts))
            columns = sample.times[seen], sample.states[seen], sample.weights[seen]
            self._constants = fit_time_constants(*columns, starts, self._period)
            erratic, steady = (1, 1) if recording.in_metres else SMOOTHING
            self._constants *= erratic * (steady / erratic) ** (steadiness**2)
            break
        for _ in range(0 if recording.in_metres else SHAKE_ROUNDS):
            self._measure_shake(batches(recording, numbers))

    def __call__(self, paths: Paths) -> tuple[np.ndarray, np.ndarray]:
        """The smoothed states (N, 4), and their rates."""
        shake = self._shake[paths.steps]
        steady = paths.states - shake * paths.detected[:, None]
        columns = paths.times, steady, paths.weights, paths.starts
        states, rates, _ = smooth(*columns, self._constants, self._period)
        return states + shake, rates

    def _measure_shake(self, all_paths: Iterator[Paths]) -> None:
        count = len(self._shake)
        sums, totals = np.zeros((2, count)), np.full(count, SHAKE_PRIOR)
        for paths in all_paths:
            weights, errors = paths.weights * paths.detected, paths.states - self(paths)[0]
            # A large box's error in pixels is large too.
            areas = np.exp(paths.states[:, LOG_A] + paths.states[:, LOG_B])
            weights *= np.minimum(np.median(areas) / areas, 1)
            totals += np.bincount(paths.steps, weights, count)
            sums += [np.bincount(paths.steps, weights * errors[:, axis], count) for axis in (0, 1)]
        self._shake[:, :2] += (sums / totals).T


def finish(
    recording: Recording, numbers: np.ndarray, motion: MotionModel, links: Table
) -> Iterator[dict[str, np.ndarray]]:
    """Columns of boxes, a batch of tracks at a time. Recovered detections join `numbers`."""
    smoother, links = Smoother(recording, numbers, motion.steadiness), np.sort(links, order="head")
    for paths in batches(recording, numbers):
        recover(recording, paths, smoother(paths)[0], numbers)
    for paths in batches(recording, numbers):
        states, rates = smoother(paths)
        earlier, later = recording.detections[paths.earlier], recording.detections[paths.later]
        if recording.in_metres:
            times, weights = paths.times, paths.weights
            parts = [
                rigid_boxes(
                    times[a:b],
                    states[a:b],
                    rates[a:b],
                    weights[a:b],
                    earlier[a:b],
                    recording.period,
                )
                for a, b in pairwise(paths.starts)
            ]
            boxes, velocities = map(np.concatenate, zip(*parts, strict=True))
        else:
            halves = np.exp(states[:, 2:]) / 2
            boxes = np.hstack([states[:, :2] - halves, states[:, :2] + halves])
            velocities = rates[:, :2]

        start, end = recording.times[earlier["frame"]], recording.times[later["frame"]]
        depths = np.minimum(paths.times - start, end - paths.times)
        spreads = np.hypot(*motion.spread(2 * depths).T) * ~paths.detected
        confidences = np.minimum(earlier["confidence"], later["confidence"])
        confidences *= np.exp(-spreads / FILL_SPREAD) * _link_shares(paths, links)
        kept = paths.detected | (confidences >= FILL_CONFIDENCE)
        yield {
            "steps": paths.steps[kept].astype(np.int32),
            "tracks": paths.tracks[kept].astype(np.int32),
            "boxes": boxes[kept],
            "velocities": velocities[kept].astype(np.float32),
            "scores": np.minimum(earlier["score"], later["score"])[kept],
            "confidences": confidences[kept],
            "detected": paths.detected[kept],
        }


def _link_shares(paths: Paths, links: Table) -> np.ndarray:
    """For a row in a gap, the share of the link over it; else 1."""
    heads, shares = np.r_[links["head"], NONE], np.r_[links["share"], 1]
    places = np.searchsorted(links["head"], paths.later)
    return np.where((heads[places] == paths.later) & ~paths.detected, shares[places], 1)
