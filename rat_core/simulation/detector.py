"""A simulated detector: its scores, box errors, misses and false positives.

Each body has a logit that falls when it is occluded, truncated or small. Its score, its box's
error and the probability of a miss all follow from that.
"""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import box_in_row, iou
from rat_core.kernels import kernel
from rat_core.simulation.occlusion import Visibility
from rat_core.simulation.sampler import Sampler, sigmoid
from rat_core.simulation.world import Kind, Scene
from rat_core.tracking.table import NONE

CLUTTER_SLOTS = 6
# How often each way of turning logits into scores is drawn.
SCORE_STYLES = {"usual": 9, "weak": 2, "scaled": 1, "sharp": 2, "logit": 1, "flat": 1, "random": 1}


class DetectorProfile(NamedTuple):
    """A simulated detector's parameters. The defaults are those of a well-trained one."""

    base_logit: float = 3.5  # of an object in plain view
    logit_noise: float = 1.0  # scales the fluctuation of logits
    box_noise: float = 0.8  # scales the error of edges
    jitter: float = 0.4  # the part of that which is new in every frame
    weak_box_error: float = 0.8  # how far off a weak box may be
    duplicate_logit: float = -5.0  # the mean for a second box on a body
    clutter_logit: float = -5.0  # the mean for a box on nothing
    merge_rate: float = 0.0  # how readily two neighbours come out as one box
    min_score: float = 0.1  # the lowest probability that is output
    miss_rate: float = 0.0  # the probability of dropping any box
    nms_iou: float = 0.7  # the IoU above which only the stronger box is kept
    difficulty: float = 1.0  # scales how much occlusion, truncation and small size lower a logit


PERFECT = DetectorProfile(box_noise=0, duplicate_logit=-30, clutter_logit=-30, nms_iou=0.9)


def draw_profile(rng: Sampler, easy_share: float = 0.0) -> DetectorProfile:
    """A random detector. `easy_share` of them see everything alike, and miss at random."""
    if rng.happens(easy_share):
        return PERFECT._replace(
            box_noise=rng.choice(0, rng.log_uniform(0.3, 2.5)),
            jitter=rng.uniform(0.5, 1.5),
            miss_rate=max(rng.uniform(-0.2, 0.45), 0),
            nms_iou=1.0,
            difficulty=0.0,
        )
    miss_rate = rng.choice(0, 0, 0.002, rng.log_uniform(0.01, 0.3))
    if rng.happens(0.07):
        return PERFECT._replace(miss_rate=miss_rate)
    return DetectorProfile(
        base_logit=rng.uniform(2, 4.2),
        logit_noise=rng.log_uniform(0.6, 1.5),
        box_noise=rng.log_uniform(0.45, 1.5) * (1.8 if rng.happens(0.15) else 1),
        jitter=rng.log_uniform(0.25, 0.75),
        weak_box_error=rng.uniform(0.4, 1.2),
        duplicate_logit=rng.uniform(-5.6, -3.3),
        clutter_logit=rng.uniform(-6.5, -2.5),
        merge_rate=rng.choice(0, 0, 0, rng.uniform(0.2, 0.75)),
        min_score=rng.choice(0.08, 0.1, 0.1, 0.1, 0.3, 0.5),
        miss_rate=miss_rate,
        nms_iou=rng.choice(0.7, 0.7, 0.7, 0.8, rng.uniform(0.4, 0.7)),
    )


class Proposals(NamedTuple):
    """Boxes before thresholding, as (T, M, ...) arrays: the bodies, their duplicates, clutter."""

    boxes: np.ndarray
    logits: np.ndarray
    identities: np.ndarray
    is_kept: np.ndarray


def true_boxes(scene: Scene, visibility: Visibility) -> np.ndarray:
    """The (T, N, 4) boxes as they would be labelled."""
    shrink = scene.visible_only * (visibility.visible_boxes - scene.boxes)
    return clipped(scene, scene.boxes + shrink)


def clipped(scene: Scene, boxes: np.ndarray) -> np.ndarray:
    return np.clip(boxes, 0, scene.image_size * 2) if scene.is_clipped else boxes


def detect(
    rng: Sampler, profile: DetectorProfile, scene: Scene, visibility: Visibility
) -> Proposals:
    """Run a detector on every frame of a scene."""
    truth, count = true_boxes(scene, visibility), len(scene.kinds)
    logits = _logits(rng, profile, scene, visibility, truth)
    duplicate_boxes, duplicate_logits = _duplicates(rng, profile, visibility, truth, logits)
    clutter_boxes, clutter_logits = _clutter(rng, profile, scene, truth, visibility)
    boxes = np.concatenate([truth, duplicate_boxes], axis=1)
    logits = np.concatenate([logits, duplicate_logits], axis=1)
    if profile.box_noise:
        if profile.difficulty:
            boxes[:, :count] = _biased(rng, scene, visibility, truth, logits[:, :count])
        _merge(rng, profile.merge_rate, visibility, boxes[:, :count], logits[:, :count])
        boxes = _noisy(rng, profile, boxes, logits)

    boxes = clipped(scene, np.concatenate([boxes, clutter_boxes], axis=1))
    logits = np.concatenate([logits, clutter_logits], axis=1)
    is_kept = (sigmoid(logits) > profile.min_score) & ~rng.happens(profile.miss_rate, logits.shape)
    is_kept &= (boxes[..., 2:] - boxes[..., :2]).min(axis=-1) > 2
    _suppress(boxes, logits, is_kept, profile.nms_iou)

    identities = np.tile(np.r_[: 2 * count, [NONE] * CLUTTER_SLOTS], (len(boxes), 1))
    _promote_duplicates(identities, boxes, truth, is_kept)
    return Proposals(boxes, logits, identities, is_kept)


def scores_for(rng: Sampler, logits: np.ndarray) -> np.ndarray:
    """Scores for the logits, in a randomly chosen calibration. NaN drops a box."""
    style = rng.choice(*np.repeat(list(SCORE_STYLES), list(SCORE_STYLES.values())))
    if style == "usual":
        return rng.uniform(0.92, 0.98) * sigmoid(logits)
    if style == "weak":
        return rng.uniform(0.3, 0.95) * sigmoid(rng.uniform(0.6, 1) * logits - rng.uniform(0, 1.5))
    if style == "scaled":
        return rng.uniform(0.25, 0.7) * sigmoid(logits)
    if style == "sharp":
        return sigmoid(rng.uniform(1.3, 2.2) * logits + rng.uniform(0, 1))
    if style == "logit":
        return rng.uniform(0.4, 1.2) * logits - rng.uniform(0, 0.7)
    if style == "flat":
        return np.where(logits > rng.uniform(-0.5, 0.8), rng.choice(1.0, 1.0, 0.9), np.nan)
    scores = rng.uniform(0.45, 1, logits.shape if rng.happens(0.5) else logits.shape[1])
    return np.where(logits > 0, scores, np.nan)


def _logits(
    rng: Sampler, profile: DetectorProfile, scene: Scene, visibility: Visibility, truth: np.ndarray
) -> np.ndarray:
    count = len(scene.kinds)
    heights = np.maximum(truth[..., 3] - truth[..., 1], 1)
    smallest = max(rng.log_uniform(0.025, 0.08) * scene.image_size[1], rng.log_uniform(18, 45))
    smallest = smallest * np.where(scene.kinds == Kind.VEHICLE, 0.7, 1)
    hidden = 1 - visibility.visible
    penalty = rng.uniform(2.2, 7.5) * hidden ** rng.uniform(1.3, 3.5)
    penalty += rng.uniform(0, 4) * (hidden > 0.97)
    penalty += rng.uniform(1, 2.5) * np.logaddexp(0, 3 * np.log(smallest / heights)) / 1.5
    penalty += rng.uniform(2.5, 7) * (1 - visibility.inside) ** 3
    penalty += rng.happens(0.05, count) * rng.uniform(1, 2.5, count)  # an odd-looking one
    penalty *= profile.difficulty
    distractor_penalty = profile.base_logit + rng.normal(1.2, 1.1, count)
    penalty = np.where(scene.kinds == Kind.DISTRACTOR, distractor_penalty + 0.3 * penalty, penalty)
    logit_noise = profile.logit_noise * (0.3 + 0.2 * np.minimum(penalty, 4))
    logits = profile.base_logit - penalty + logit_noise * _fluctuation(rng, count)
    logits += rng.normal(0, 0.3, count)
    return np.where((visibility.inside > 0.08) & (scene.kinds != Kind.OCCLUDER), logits, -30)


def _biased(
    rng: Sampler, scene: Scene, visibility: Visibility, truth: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Boxes pulled towards their visible part, or towards a neighbour."""
    count = len(scene.kinds)
    shrink = np.clip(rng.uniform(-0.2, 0.35) + 0.25 * rng.curve(0.5, count, 1), 0, 0.9)
    boxes = truth + shrink * (clipped(scene, visibility.visible_boxes) - truth)
    gaps = np.take_along_axis(truth, visibility.neighbours[..., None], axis=1) - truth
    closeness = np.exp(-((gaps / _sides(truth)) ** 2).sum(axis=-1, keepdims=True))
    uncertainty = np.minimum(sigmoid(-logits), 0.6)[..., None]
    pull = rng.uniform(-0.3, 0.1) + 0.6 * uncertainty + 0.25 * rng.curve(0.25, count, 4)
    return boxes + np.clip(pull, 0, 1) * closeness * gaps


def _merge(
    rng: Sampler, rate: float, visibility: Visibility, boxes: np.ndarray, logits: np.ndarray
) -> None:
    """In place: at times, the stronger of two neighbours spans both and the weaker is lost."""
    bodies = np.arange(boxes.shape[1])
    neighbours = np.take_along_axis(boxes, visibility.neighbours[..., None], axis=1)
    closeness = np.exp(-(((neighbours - boxes) / _sides(boxes)) ** 2).sum(axis=-1))
    drifts = rng.curve(0.7, len(bodies))
    drift = np.take_along_axis(drifts, np.minimum(visibility.neighbours, bodies), axis=1)
    is_merged = (closeness * (1 + 0.3 * drift) > 1 - rate) & (visibility.neighbours != bodies)
    is_merged &= rate > 0
    is_weaker = logits < np.take_along_axis(logits, visibility.neighbours, axis=1)
    low, high = np.minimum(boxes, neighbours), np.maximum(boxes, neighbours)
    hulls = np.dstack([low[..., :2], high[..., 2:]])
    shares = is_merged * sigmoid(0.5 + 1.5 * rng.curve(0.3, len(bodies)))
    boxes += shares[..., None] * (hulls - boxes)
    logits -= 6 * (is_merged & is_weaker)


def _noisy(
    rng: Sampler, profile: DetectorProfile, boxes: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Boxes with errors that are correlated in time, and larger for weak boxes."""
    count, sides, uncertainty = boxes.shape[1], _sides(boxes), sigmoid(-logits)[..., None]
    noise = profile.jitter * rng.noise(count, 4) + 0.55 * rng.curve(0.15, count, 4, bursts=0.4)
    noise += 0.5 * rng.curve(1.0, count, 4)
    size = np.sqrt(sides[..., :1] * sides[..., 1:2])
    scale = size * (0.014 + 0.1 * np.minimum(uncertainty, 0.55)) + 0.3
    errors = np.clip(profile.box_noise * scale * noise, -0.25 * sides, 0.25 * sides)
    bias = rng.curve(1.2, count, 1) * [0.55, 0, 0.55, 0]
    bias += np.clip(rng.curve(1.2, count, 4) * [0.15, 0.1, 0.15, 0.22], -0.22, 0.22)
    return boxes + errors + profile.weak_box_error * uncertainty**1.5 * bias * sides


def _duplicates(
    rng: Sampler,
    profile: DetectorProfile,
    visibility: Visibility,
    truth: np.ndarray,
    logits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A second, weaker box on each body or beside it, and its logit, which is higher in crowds."""
    count = truth.shape[1]
    shift = rng.normal(0, 0.3, (count, 1)) + 0.25 * rng.curve(1.5, count, 1)
    reshape = rng.normal([0.03, 0.02, -0.03, -0.08], [0.1, 0.04, 0.1, 0.14], (count, 4))
    boxes = truth + _sides(truth) * (shift * [1, 0, 1, 0] + np.clip(reshape, -0.4, 0.25))
    is_crowded = visibility.neighbours != np.arange(count)
    own = profile.duplicate_logit + 1.3 * is_crowded + 1.2 * _fluctuation(rng, count)
    own += rng.normal(0, 0.9, count) + 0.15 * np.clip(profile.base_logit - logits, 0, 4)
    return boxes, np.minimum(own, logits + 1)


def _fluctuation(rng: Sampler, count: int) -> np.ndarray:
    quick = 0.45 * rng.noise(count) + 0.6 * rng.curve(0.2, count)
    return quick + 0.65 * rng.curve(1.2, count)


def _sides(boxes: np.ndarray) -> np.ndarray:
    """The width or height that goes with each edge."""
    return np.tile(np.maximum(boxes[..., 2:] - boxes[..., :2], 1), 2)


def _clutter(
    rng: Sampler, profile: DetectorProfile, scene: Scene, truth: np.ndarray, visibility: Visibility
) -> tuple[np.ndarray, np.ndarray]:
    shape = len(truth), CLUTTER_SLOTS
    sides = np.r_[(truth[..., 2:] - truth[..., :2])[visibility.inside > 0.9], [[50, 100]]]
    sides = sides[rng.generator.integers(len(sides), size=shape)]
    sides *= rng.log_uniform(0.6, 1.4, (*shape, 2))
    centres = rng.uniform([0, 0.25], [1, 0.85], (*shape, 2)) * scene.image_size
    logits = profile.clutter_logit + rng.uniform(0.7, 1.5) * rng.noise(CLUTTER_SLOTS)
    return np.concatenate([centres - sides / 2, centres + sides / 2], axis=-1), logits


@kernel
def _suppress(boxes: np.ndarray, logits: np.ndarray, is_kept: np.ndarray, limit: float) -> None:
    """Non-maximum suppression."""
    for frame in range(len(boxes)):
        kept: np.ndarray = np.flatnonzero(is_kept[frame])
        kept = kept[np.argsort(-logits[frame][kept])]
        for position, column in enumerate(kept):
            box = box_in_row(boxes[frame], column)
            for stronger in kept[:position]:
                other = box_in_row(boxes[frame], stronger)
                if is_kept[frame, stronger] and iou(box, other) > limit:
                    is_kept[frame, column] = False
                    break


@kernel
def _promote_duplicates(
    identities: np.ndarray, boxes: np.ndarray, truth: np.ndarray, is_kept: np.ndarray
) -> None:
    """Give a duplicate its body's identity where it fits and the body's own box is missing."""
    frames, count, _ = truth.shape
    for frame in range(frames):
        for body in range(count):
            duplicate = count + body
            fit = iou(box_in_row(boxes[frame], duplicate), box_in_row(truth[frame], body))
            if is_kept[frame, duplicate] and not is_kept[frame, body] and fit > 0.4:
                identities[frame, duplicate] = body
