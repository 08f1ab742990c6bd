"""Simulated clips: a scene, a frame rate and a detector put together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rat_core.simulation import detector
from rat_core.simulation.detector import Proposals
from rat_core.simulation.labelled import Clip, LabelledFrame
from rat_core.simulation.occlusion import Visibility, measure_visibility
from rat_core.simulation.people import stage, street
from rat_core.simulation.plane import plane
from rat_core.simulation.sampler import Sampler, draw_stamps, sigmoid
from rat_core.simulation.traffic import drive
from rat_core.simulation.world import Kind, Scene

CLASS_NAMES = np.array(["person", "car", "other"], object)
CLIP_FRAMES, PLANE_FRAMES = 330, 150
EMBEDDING_SIZE = 12


class Scenario(NamedTuple):
    draw: Callable[[Sampler], Scene]
    share: float
    usual_rates: tuple[float, ...]  # Hz; a fifth of the clips take any from 2 to 60
    easy_detectors: float = 0.02  # the share of its detectors that find no box hard


SCENARIOS = {
    "street": Scenario(street, 0.24, (30, 30, 25, 15, 10, 10, 5, 5)),
    "stage": Scenario(stage, 0.19, (30, 25, 20, 20, 20, 15, 10)),
    "drive": Scenario(drive, 0.15, (30, 15, 10, 10, 10, 10, 5)),
    "plane": Scenario(plane, 0.42, (120, 60, 30, 30, 15, 10, 10, 5, 2, 2, 1), 0.7),
}


def simulate_clip(
    seed: int | Sequence[int], scenario: str | None = None, cues: bool = True
) -> Clip:
    """A random scene of about 300 frames, seen by a random detector.

    Args:
        seed: Fixes the whole clip.
        scenario: A key of `SCENARIOS`; None draws one.
        cues: Whether some clips also get camera-motion warps or embeddings.
    """
    generator = np.random.default_rng(seed)
    shares = [each.share for each in SCENARIOS.values()]
    scenario = scenario or generator.choice(list(SCENARIOS), p=shares)
    rate = generator.choice(SCENARIOS[scenario].usual_rates)
    if generator.random() < 0.2:
        rate = np.exp(generator.uniform(np.log(2), np.log(60)))
    seconds = np.clip(CLIP_FRAMES / rate, 8, 18)
    if scenario == "plane":  # these scenes are paced by the frame
        seconds = np.clip(PLANE_FRAMES / rate, 2, 60)
    rng = Sampler(generator, draw_stamps(generator, rate, seconds))
    scene, visibility = _with_visibility(SCENARIOS[scenario].draw(rng))
    profile = detector.draw_profile(rng, SCENARIOS[scenario].easy_detectors)
    proposals = detector.detect(rng, profile, scene, visibility)
    scores = _drifting(rng, detector.scores_for(rng, proposals.logits))
    classes = _classes(rng, scene, proposals) if rng.happens(0.5) else None
    warps = _estimated_warps(rng, scene) if cues and rng.happens(0.3) else None
    embeddings = _embeddings(rng, visibility, proposals) if cues and rng.happens(0.2) else None
    return _clip(rng, scene, visibility, proposals, scores, classes, warps, embeddings)


def simulate_drive(seed: int, seconds: float, rate: float = 20.0) -> Clip:
    """A drive along an ordinary street at `rate` Hz, with a good detector and class names."""
    rng = Sampler(np.random.default_rng(seed), np.arange(max(int(seconds * rate), 1)) / rate)
    scene, visibility = _with_visibility(drive(rng, busy=1))
    proposals = detector.detect(rng, detector.DetectorProfile(), scene, visibility)
    classes = CLASS_NAMES[_classes(rng, scene, proposals)]
    return _clip(rng, scene, visibility, proposals, 0.95 * sigmoid(proposals.logits), classes)


def _with_visibility(scene: Scene) -> tuple[Scene, Visibility]:
    kinds, (width, height) = scene.kinds.astype(np.int64), map(float, scene.image_size)
    visibility = measure_visibility(scene.boxes, scene.depths, kinds, width, height)
    return replace(scene, kinds=kinds), visibility


def _clip(
    rng: Sampler,
    scene: Scene,
    visibility: Visibility,
    proposals: Proposals,
    scores: np.ndarray,
    classes: np.ndarray | None,
    warps: np.ndarray | None = None,
    embeddings: np.ndarray | None = None,
) -> Clip:
    truth = detector.true_boxes(scene, visibility)
    is_labelled = (scene.kinds <= Kind.VEHICLE) & (visibility.inside > 0.08)
    is_labelled &= truth[..., 3] - truth[..., 1] > 0.02 * scene.image_size[1]
    is_labelled &= visibility.visible > (0.03 if scene.visible_only else -1)
    names = CLASS_NAMES[np.minimum(scene.kinds, len(CLASS_NAMES) - 1)]
    has_image = rng.happens(rng.choice(1, 1, 1, 1, rng.uniform(0.3, 0.8)), len(truth))
    frames = []
    for index, stamp in enumerate(rng.stamps.tolist()):
        kept = np.flatnonzero(proposals.is_kept[index] & np.isfinite(scores[index]))
        labelled = np.flatnonzero(is_labelled[index])
        has_both_images = has_image[index - 1 : index + 1].all()
        frames.append(
            LabelledFrame(
                stamp,
                proposals.boxes[index, kept],
                scores[index, kept],
                None if classes is None else classes[index, kept],
                proposals.identities[index, kept],
                truth[index, labelled],
                labelled,
                names[labelled],
                warps[index] if warps is not None and has_both_images else None,
                embeddings[index, kept] if embeddings is not None and has_image[index] else None,
            )
        )
    return Clip(frames, scene.image_size)


def _drifting(rng: Sampler, scores: np.ndarray) -> np.ndarray:
    """A few detectors' scores fall, as at dusk, and a few run only on every few frames."""
    if rng.happens(0.06) and not (np.abs(scores - 0.5) > 0.5).any():
        onset = (rng.stamps - rng.uniform(0, rng.stamps[-1])) / rng.log_uniform(0.02, 2)
        scores = scores * (1 - rng.uniform(0.4, 0.8) * sigmoid(onset))[:, None]
    if rng.happens(0.04) and np.median(rng.steps) < 0.11:
        scores[np.arange(len(scores)) % rng.choice(2, 3, 5) != 0] = np.nan
    return scores


def _classes(rng: Sampler, scene: Scene, proposals: Proposals) -> np.ndarray:
    """Mostly right, with spells of confusion while the logit is low."""
    columns = proposals.logits.shape[1]
    kinds = np.resize(np.r_[scene.kinds, scene.kinds, 0] % 2, columns)
    pull = rng.curve(0.3, columns) + 0.5 * rng.noise(columns) - 0.2 * proposals.logits
    return np.where(pull > rng.uniform(1, 4), 2, kinds)


def _estimated_warps(rng: Sampler, scene: Scene) -> np.ndarray:
    """Warps with jitter, bias and lapses. None of them explains the parallax of near objects."""
    warps = scene.warps.copy()
    shifts = warps[:, :, 2]
    if rng.happens(0.3):  # as from a gyroscope, or a plain distant background
        return warps
    jitter = 0.2 + rng.uniform(0, 0.7) * np.abs(np.diff(shifts, axis=0)).mean(axis=0)
    shifts *= rng.uniform(0.8, 1.15) + 0.1 * rng.curve(1.0, 2)
    shifts += np.minimum(jitter, 3) * rng.noise(2)
    false_zoom = rng.choice(0, 0.01, 0.05) * rng.curve(1.5, 1) * rng.steps[:, None]
    warps[:, [0, 1], [0, 1]] += false_zoom
    shifts -= false_zoom * scene.image_size / 2
    warps[rng.happens(rng.choice(0, 0.02), len(warps))] = np.eye(2, 3)
    return warps


def _embeddings(rng: Sampler, visibility: Visibility, proposals: Proposals) -> np.ndarray:
    """Embeddings of random quality, which drift and mix with those of an occluding neighbour."""
    (frames, columns), count = proposals.logits.shape, visibility.visible.shape[1]
    embeddings = rng.normal(size=(count, EMBEDDING_SIZE)) * rng.choice(0, 0.5, 1, 1, 1, 1)
    is_twin = rng.happens(rng.uniform(0, 0.5), (count, 1))  # as dark coats are
    embeddings = np.where(is_twin, embeddings[:1] + 0.4 * embeddings, embeddings)
    drift, period = rng.log_uniform(0.1, 0.6), rng.log_uniform(2, 8)
    embeddings = embeddings + drift * rng.curve(period, count, EMBEDDING_SIZE)
    neighbours = np.take_along_axis(embeddings, visibility.neighbours[..., None], axis=1)
    mixing = rng.uniform(0.4, 1) * (1 - visibility.visible[..., None])
    embeddings += mixing * (neighbours - embeddings)
    clutter = rng.normal(size=(frames, columns - 2 * count, EMBEDDING_SIZE))
    embeddings = np.concatenate([embeddings, embeddings, clutter], axis=1)
    blur = rng.log_uniform(0.1, 0.7) * (2 - sigmoid(proposals.logits))[..., None]
    shared = rng.uniform(0, 2) * rng.normal(size=EMBEDDING_SIZE)
    return embeddings + blur * rng.noise(columns, EMBEDDING_SIZE) + shared
