"""A detector drawn at random: how sure, how precise, and which mistakes it makes.

Every body has a hidden evidence, a logit that falls as it is hidden, cut off or small. The
score, the box's error and the chance of a miss all follow from it.
"""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import box_in_row, iou
from rat_core.kernels import kernel
from rat_core.simulation.occlusion import Sight
from rat_core.simulation.sampler import Chance, sigmoid
from rat_core.simulation.world import Kind, View
from rat_core.tracking.state import NONE

CLUTTER_SLOTS = 6


class Habits(NamedTuple):
    """The defaults are those of a well-trained detector."""

    skill: float = 3.5  # the evidence for an object in plain view
    unrest: float = 1.0  # of the evidence
    sloppiness: float = 0.8  # of the edges
    jitter: float = 0.4  # the part of that which is new in every frame
    guessing: float = 0.8  # how far off a weak box may be
    ghosts: float = -5.0  # the mean evidence for a second box on a body
    clutter: float = -5.0  # and for a box on nothing
    merging: float = 0.0  # how readily two neighbours come out as one box
    cut: float = 0.1  # the least probability given out
    lapses: float = 0.0  # the chance of missing anything at all
    suppression: float = 0.7  # the IoU above which only the stronger box is kept


FLAWLESS = Habits(sloppiness=0, ghosts=-30, clutter=-30, suppression=0.9)


def draw_habits(chance: Chance) -> Habits:
    lapses = chance.among(0, 0, 0.002, chance.spread(0.01, 0.2))
    if chance.happens(0.07):
        return FLAWLESS._replace(lapses=lapses)
    return Habits(
        skill=chance.uniform(2, 4.2),
        unrest=chance.spread(0.6, 1.5),
        sloppiness=chance.spread(0.45, 1.5) * (1.8 if chance.happens(0.15) else 1),
        jitter=chance.spread(0.25, 0.75),
        guessing=chance.uniform(0.4, 1.2),
        ghosts=chance.uniform(-5.6, -3.3),
        clutter=chance.uniform(-6.5, -2.5),
        merging=chance.among(0, 0, 0, chance.uniform(0.2, 0.75)),
        cut=chance.among(0.08, 0.1, 0.1, 0.1, 0.3, 0.5),
        lapses=lapses,
        suppression=chance.among(0.7, 0.7, 0.7, 0.8, chance.uniform(0.4, 0.7)),
    )


class Proposals(NamedTuple):
    """(T, M, ...) arrays: a column per body, then one per body's ghost, then clutter."""

    boxes: np.ndarray
    evidence: np.ndarray
    identities: np.ndarray
    is_kept: np.ndarray


def true_boxes(view: View, sight: Sight) -> np.ndarray:
    return clipped(view, view.boxes + view.visible_only * (sight.visible_boxes - view.boxes))


def clipped(view: View, boxes: np.ndarray) -> np.ndarray:
    return np.clip(boxes, 0, view.image_size * 2) if view.is_clipped else boxes


def detect(chance: Chance, habits: Habits, view: View, sight: Sight) -> Proposals:
    truth, count = true_boxes(view, sight), len(view.kinds)
    evidence = _evidence(chance, habits, view, sight, truth)
    ghost_boxes, ghost_evidence = _ghosts(chance, habits, sight, truth, evidence)
    clutter_boxes, clutter_evidence = _clutter(chance, habits, view, truth, sight)
    boxes = np.concatenate([truth, ghost_boxes], axis=1)
    evidence = np.concatenate([evidence, ghost_evidence], axis=1)
    if habits.sloppiness:
        boxes[:, :count] = _misread(chance, view, sight, truth, evidence[:, :count])
        _merge(chance, habits, sight, boxes[:, :count], evidence[:, :count])
        boxes = _noisy(chance, habits, boxes, evidence)

    boxes = clipped(view, np.concatenate([boxes, clutter_boxes], axis=1))
    evidence = np.concatenate([evidence, clutter_evidence], axis=1)
    is_kept = (sigmoid(evidence) > habits.cut) & ~chance.happens(habits.lapses, evidence.shape)
    is_kept &= (boxes[..., 2:] - boxes[..., :2]).min(axis=-1) > 2
    _suppress(boxes, evidence, is_kept, habits.suppression)

    identities = np.tile(np.r_[: 2 * count, [NONE] * CLUTTER_SLOTS], (len(boxes), 1))
    _promote_ghosts(identities, boxes, truth, is_kept)
    return Proposals(boxes, evidence, identities, is_kept)


def scores_for(chance: Chance, evidence: np.ndarray) -> np.ndarray:
    """The same evidence, as one of many detectors would put it."""
    style = chance.among(
        *["usual"] * 9, "weak", "weak", "scaled", "sure", "sure", "logit", "constant", "blind"
    )
    if style == "usual":
        return chance.uniform(0.92, 0.98) * sigmoid(evidence)
    if style == "weak":
        return chance.uniform(0.3, 0.95) * sigmoid(
            chance.uniform(0.6, 1) * evidence - chance.uniform(0, 1.5)
        )
    if style == "scaled":
        return chance.uniform(0.25, 0.7) * sigmoid(evidence)
    if style == "sure":
        return sigmoid(chance.uniform(1.3, 2.2) * evidence + chance.uniform(0, 1))
    if style == "logit":
        return chance.uniform(0.4, 1.2) * evidence - chance.uniform(0, 0.7)
    if style == "constant":
        return np.where(evidence > chance.uniform(-0.5, 0.8), chance.among(1.0, 1.0, 0.9), np.nan)
    scores = chance.uniform(0.45, 1, evidence.shape if chance.happens(0.5) else evidence.shape[1])
    return np.where(evidence > 0, scores, np.nan)


def _evidence(
    chance: Chance, habits: Habits, view: View, sight: Sight, truth: np.ndarray
) -> np.ndarray:
    count = len(view.kinds)
    heights = np.maximum(truth[..., 3] - truth[..., 1], 1)
    smallest = max(chance.spread(0.025, 0.08) * view.image_size[1], chance.spread(18, 45))
    smallest = smallest * np.where(view.kinds == Kind.VEHICLE, 0.7, 1)
    hidden = 1 - sight.visible
    trouble = chance.uniform(2.2, 7.5) * hidden ** chance.uniform(1.3, 3.5)
    trouble += chance.uniform(0, 4) * (hidden > 0.97)
    trouble += chance.uniform(1, 2.5) * np.logaddexp(0, 3 * np.log(smallest / heights)) / 1.5
    trouble += chance.uniform(2.5, 7) * (1 - sight.inside) ** 3
    trouble += chance.happens(0.05, count) * chance.uniform(1, 2.5, count)  # an odd-looking one
    decoy_trouble = habits.skill + chance.normal(1.2, 1.1, count)
    trouble = np.where(view.kinds == Kind.DECOY, decoy_trouble + 0.3 * trouble, trouble)
    unrest = habits.unrest * (0.3 + 0.2 * np.minimum(trouble, 4))
    evidence = habits.skill - trouble + unrest * _wobble(chance, count)
    evidence += chance.normal(0, 0.3, count)
    return np.where((sight.inside > 0.08) & (view.kinds != Kind.SCENERY), evidence, -30)


def _misread(
    chance: Chance, view: View, sight: Sight, truth: np.ndarray, evidence: np.ndarray
) -> np.ndarray:
    """Drawn to the visible part, or towards a neighbour."""
    count = len(view.kinds)
    shrink = np.clip(chance.uniform(-0.2, 0.35) + 0.25 * chance.curve(0.5, count, 1), 0, 0.9)
    boxes = truth + shrink * (clipped(view, sight.visible_boxes) - truth)
    gaps = np.take_along_axis(truth, sight.rivals[..., None], axis=1) - truth
    closeness = np.exp(-((gaps / _sides(truth)) ** 2).sum(axis=-1, keepdims=True))
    doubt = np.minimum(sigmoid(-evidence), 0.6)[..., None]
    urge = chance.uniform(-0.3, 0.1) + 0.6 * doubt + 0.25 * chance.curve(0.25, count, 4)
    return boxes + np.clip(urge, 0, 1) * closeness * gaps


def _merge(
    chance: Chance, habits: Habits, sight: Sight, boxes: np.ndarray, evidence: np.ndarray
) -> None:
    """In place: for a spell, the stronger of two neighbours spans both and the weaker is lost."""
    bodies = np.arange(boxes.shape[1])
    rivals = np.take_along_axis(boxes, sight.rivals[..., None], axis=1)
    closeness = np.exp(-(((rivals - boxes) / _sides(boxes)) ** 2).sum(axis=-1))
    moods = chance.curve(0.7, len(bodies))
    mood = np.take_along_axis(moods, np.minimum(sight.rivals, bodies), axis=1)
    is_merged = (closeness * (1 + 0.3 * mood) > 1 - habits.merging) & (sight.rivals != bodies)
    is_merged &= habits.merging > 0
    is_weaker = evidence < np.take_along_axis(evidence, sight.rivals, axis=1)
    hulls = np.where(
        [True, True, False, False], np.minimum(boxes, rivals), np.maximum(boxes, rivals)
    )
    boxes += (is_merged * sigmoid(0.5 + 1.5 * chance.curve(0.3, len(bodies))))[..., None] * (
        hulls - boxes
    )
    evidence -= 6 * (is_merged & is_weaker)


def _noisy(chance: Chance, habits: Habits, boxes: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Errors linger, and a weak box may be a guess that stays well off its object."""
    count, sides, doubt = boxes.shape[1], _sides(boxes), sigmoid(-evidence)[..., None]
    noise = habits.jitter * chance.white(count, 4) + 0.55 * chance.curve(0.15, count, 4, bursts=0.4)
    noise += 0.5 * chance.curve(1.0, count, 4)
    scale = (
        np.sqrt(sides[..., :1] * sides[..., 1:2]) * (0.014 + 0.1 * np.minimum(doubt, 0.55)) + 0.3
    )
    errors = np.clip(habits.sloppiness * scale * noise, -0.25 * sides, 0.25 * sides)
    guess = chance.curve(1.2, count, 1) * [0.55, 0, 0.55, 0]
    guess += np.clip(chance.curve(1.2, count, 4) * [0.15, 0.1, 0.15, 0.22], -0.22, 0.22)
    return boxes + errors + habits.guessing * doubt**1.5 * guess * sides


def _ghosts(
    chance: Chance, habits: Habits, sight: Sight, truth: np.ndarray, evidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A second, weaker box that stays with a body: beside it, or on a part. Crowds breed them."""
    count = truth.shape[1]
    shift = chance.normal(0, 0.3, (count, 1)) + 0.25 * chance.curve(1.5, count, 1)
    reshape = chance.normal([0.03, 0.02, -0.03, -0.08], [0.1, 0.04, 0.1, 0.14], (count, 4))
    boxes = truth + _sides(truth) * (shift * [1, 0, 1, 0] + np.clip(reshape, -0.4, 0.25))
    is_crowded = sight.rivals != np.arange(count)
    strength = habits.ghosts + 1.3 * is_crowded + 1.2 * _wobble(chance, count)
    strength += chance.normal(0, 0.9, count) + 0.15 * np.clip(habits.skill - evidence, 0, 4)
    return boxes, np.minimum(strength, evidence + 1)


def _wobble(chance: Chance, count: int) -> np.ndarray:
    quick = 0.45 * chance.white(count) + 0.6 * chance.curve(0.2, count)
    return quick + 0.65 * chance.curve(1.2, count)


def _sides(boxes: np.ndarray) -> np.ndarray:
    """The width or height that goes with each edge."""
    return np.tile(np.maximum(boxes[..., 2:] - boxes[..., :2], 1), 2)


def _clutter(
    chance: Chance, habits: Habits, view: View, truth: np.ndarray, sight: Sight
) -> tuple[np.ndarray, np.ndarray]:
    shape = len(truth), CLUTTER_SLOTS
    sides = np.r_[(truth[..., 2:] - truth[..., :2])[sight.inside > 0.9], [[50, 100]]]
    sides = sides[chance.generator.integers(len(sides), size=shape)]
    sides *= chance.spread(0.6, 1.4, (*shape, 2))
    centres = chance.uniform([0, 0.25], [1, 0.85], (*shape, 2)) * view.image_size
    evidence = habits.clutter + chance.uniform(0.7, 1.5) * chance.white(CLUTTER_SLOTS)
    return np.concatenate([centres - sides / 2, centres + sides / 2], axis=-1), evidence


@kernel
def _suppress(boxes: np.ndarray, evidence: np.ndarray, is_kept: np.ndarray, limit: float) -> None:
    """Non-maximum suppression."""
    for frame in range(len(boxes)):
        kept: np.ndarray = np.flatnonzero(is_kept[frame])
        kept = kept[np.argsort(-evidence[frame][kept])]
        for position, column in enumerate(kept):
            box = box_in_row(boxes[frame], column)
            for stronger in kept[:position]:
                if (
                    is_kept[frame, stronger]
                    and iou(box, box_in_row(boxes[frame], stronger)) > limit
                ):
                    is_kept[frame, column] = False
                    break


@kernel
def _promote_ghosts(
    identities: np.ndarray, boxes: np.ndarray, truth: np.ndarray, is_kept: np.ndarray
) -> None:
    """A ghost that fits its body counts as that body where the proper box is missing."""
    frames, count, _ = truth.shape
    for frame in range(frames):
        for body in range(count):
            ghost = count + body
            fit = iou(box_in_row(boxes[frame], ghost), box_in_row(truth[frame], body))
            if is_kept[frame, ghost] and not is_kept[frame, body] and fit > 0.4:
                identities[frame, ghost] = body
