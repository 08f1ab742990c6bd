"""Joining tracklets into tracks, by assignments over the whole recording."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from rat_core.kernels import Table, kernel
from rat_core.tracking.assignment import assign
from rat_core.tracking.fusion.categories import category_of, mismatch
from rat_core.tracking.offline.appearance import Appearances
from rat_core.tracking.offline.chains import Chains
from rat_core.tracking.offline.motion import MotionModel, compare
from rat_core.tracking.offline.records import Recording, X, Y, extent
from rat_core.tracking.table import NONE

# Each round's longest gap in seconds, and the share that a link needs in it. Sure, short
# links come first, as they give the later rounds longer ends to judge by.
ROUNDS = ((0.5, 0.9), (2.0, 0.8), (6.0, 0.6), (6.0, 0.0))
CANDIDATES = 12  # for each track's end
REACH, REACH_PER_SECOND = 2.0, 12.0  # box extents
CLASS_PENALTY = 4.0  # log odds
LIFETIME_WEIGHT, LENGTH_WEIGHT = 1.0, 0.7  # log odds for each e-fold, in `_lifetime_log_odds`
BATCH = 100_000  # pairs
# A link's share is of the odds of all choices at its ends. Over long gaps that overstates how sure
# it is, so its probability has the odds divided by (gap / USUAL_GAP) ** GAP_DOUBT.
LINK = np.dtype([("tail", "i8"), ("head", "i8"), ("share", "f8"), ("probability", "f8")])
USUAL_GAP, GAP_DOUBT = 0.5, 1.5

# The log odds of a link are linear in `features`.
WEIGHTS = {
    "bias": -0.6,
    "shift": -1.3,
    "turn": -1.8,
    "growth": -0.9,
    "lasting_growth": -1.3,
    "log_area": -0.7,
    "gap": -0.2,
    "passes": 2.5,
}


def link(
    recording: Recording,
    chains: Chains,
    motion: MotionModel,
    appearances: Appearances,
    least: float = 0.0,
) -> Table:
    """Join the chains in place, where the probability is `least` or more; return the `LINK`s."""
    links = []
    for longest, needed in ROUNDS:
        tails, heads = candidates(recording, chains, max(longest, 2.5 * recording.period))
        numbers, weights = chains.numbers(), np.array(list(WEIGHTS.values()))
        logits = appearances.log_odds(numbers, tails, heads)
        logits -= CLASS_PENALTY * _class_conflicts(recording, numbers, tails, heads)
        logits += _lifetime_log_odds(recording, numbers, tails, heads)
        for start in range(0, len(tails), BATCH):
            part = slice(start, start + BATCH)
            logits[part] += features(recording, chains, motion, tails[part], heads[part]) @ weights
        rows, columns, count = *_ranks(tails, heads), len(tails)
        chosen = assign(rows, columns, logits.astype(float), rows.max(initial=-1) + 1, count)
        chosen = chosen[chosen != NONE]
        ends, odds = (tails[chosen], heads[chosen]), _against_rivals(rows, columns, logits, chosen)
        start_times, end_times = recording.times[recording.detections["frame"][np.array(ends)]]
        doubt = GAP_DOUBT * np.log((end_times - start_times) / USUAL_GAP + 0.1)
        taken = np.asarray(np.rec.fromarrays([*ends, expit(odds), expit(odds - doubt)], dtype=LINK))
        links.append(taken := taken[(taken["share"] >= needed) & (taken["probability"] >= least)])
        chains.join(taken["tail"], taken["head"])
    return np.concatenate(links)


def candidates(recording: Recording, chains: Chains, longest: float) -> tuple[np.ndarray, ...]:
    """Pairs of a track's last detection and the first of a later one nearby, sorted by the last."""
    tails, heads = chains.tails, chains.heads
    nearest = _nearest_heads(recording.detections, recording.times, tails, heads, longest)
    return tails[np.nonzero(nearest != NONE)[0]], nearest[nearest != NONE]


def features(
    recording: Recording, chains: Chains, motion: MotionModel, tails: np.ndarray, heads: np.ndarray
) -> np.ndarray:
    """(N, len(WEIGHTS)) for pairs of ends."""
    pairs = compare(recording, chains, tails, heads)
    votes = pairs["votes"].sum(axis=1)
    return np.column_stack([np.ones(len(pairs)), motion.misfits(pairs), pairs["gap"], votes])


def voted_labels(detections: Table, numbers: np.ndarray) -> np.ndarray:
    """Each track's class by the confidence of its detections; 0 if none has one."""
    rows = np.flatnonzero((numbers != NONE) & (detections["label"] > 0))
    count = numbers.max(initial=NONE) + 1
    if not len(rows):
        return np.zeros(count, np.int64)
    labels = detections["label"][rows]
    votes = detections["confidence"][rows] + np.float32(0.01), (numbers[rows], labels)
    return np.ravel(csr_array(votes, shape=(count, labels.max() + 1)).argmax(axis=1))


def _lifetime_log_odds(
    recording: Recording, numbers: np.ndarray, tails: np.ndarray, heads: np.ndarray
) -> np.ndarray:
    """Where tracks last long, an end is more likely to be a break than an object leaving."""
    seconds = np.bincount(numbers + 1)[1:] * recording.period
    if not len(tails):
        return np.zeros(0)
    usual = np.exp(np.average(np.log(seconds), weights=seconds))
    shorter = np.minimum(seconds[numbers[tails]], seconds[numbers[heads]])
    return np.asarray(
        LIFETIME_WEIGHT * np.log(min(usual, 60) / 5)
        + LENGTH_WEIGHT * np.log(np.minimum(shorter, 3))
    )


def _class_conflicts(
    recording: Recording, numbers: np.ndarray, tails: np.ndarray, heads: np.ndarray
) -> np.ndarray:
    """From 0 for tracks of one class, to 1 for classes that detectors do not confuse."""
    labels = voted_labels(recording.detections, numbers)
    first, second = labels[numbers[tails]], labels[numbers[heads]]
    conflicts = np.zeros(len(tails))
    for pair in np.flatnonzero((first != second) & (first > 0) & (second > 0)):
        kinds = (category_of(recording.classes[each[pair]]) for each in (first, second))
        conflicts[pair] = mismatch(*kinds) or 0.5
    return conflicts


def _ranks(*arrays: np.ndarray) -> list[np.ndarray]:
    return [np.unique(each, return_inverse=True)[1] for each in arrays]


def _against_rivals(
    rows: np.ndarray, columns: np.ndarray, logits: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Each chosen pair's log odds against no link, and against its rivals at either end."""
    odds = np.exp(logits)
    at_ends = (np.bincount(ends, odds)[ends[chosen]] for ends in (rows, columns))
    rivals = np.maximum(sum(at_ends) - 2 * odds[chosen], 0)
    return np.asarray(logits[chosen] - np.log1p(rivals / 2))


@kernel
def _nearest_heads(
    detections: Table, times: np.ndarray, tails: np.ndarray, heads: np.ndarray, longest: float
) -> np.ndarray:
    nearest, costs = np.full((len(tails), CANDIDATES), NONE), np.empty(CANDIDATES)
    first = 0
    for index, row in enumerate(tails):
        tail, costs[:] = detections[row], np.inf
        unit, worst = extent(tail), 0
        while first < len(heads) and detections[heads[first]].frame <= tail.frame:
            first += 1
        for other in heads[first:]:
            head = detections[other]
            gap = times[head.frame] - times[tail.frame]
            if gap > longest:
                break
            distance = np.hypot(head.state[X] - tail.state[X], head.state[Y] - tail.state[Y]) / unit
            is_voted = (tail.ids[0] != 0 and tail.ids[0] == head.ids[0]) or (
                tail.ids[1] != 0 and tail.ids[1] == head.ids[1]
            )
            cost = 0.0 if is_voted else distance + gap
            if cost < costs[worst] and (is_voted or distance < REACH + REACH_PER_SECOND * gap):
                costs[worst], nearest[index, worst] = cost, other
                worst = int(costs.argmax())
    return nearest
