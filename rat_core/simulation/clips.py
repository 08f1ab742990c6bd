"""Putting a scene, a frame rate and a detector together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rat_core.simulation.detector import (
    Habits,
    Proposals,
    detect,
    draw_habits,
    scores_for,
    true_boxes,
)
from rat_core.simulation.labelled import Clip, LabelledFrame
from rat_core.simulation.occlusion import Sight, look
from rat_core.simulation.people import stage, street
from rat_core.simulation.plane import plane
from rat_core.simulation.sampler import Chance, draw_stamps, sigmoid
from rat_core.simulation.traffic import drive
from rat_core.simulation.world import Kind, View

CLASS_NAMES = np.array(["person", "car", "other"], object)
CLIP_FRAMES = 330
EMBEDDING_SIZE = 12


class Genre(NamedTuple):
    scene: Callable[[Chance], View]
    share: float
    usual_rates: tuple[float, ...]  # Hz; a fifth of the clips take any from 2 to 60


GENRES = {
    "street": Genre(street, 0.38, (30, 30, 25, 15, 10, 10, 5, 5)),
    "stage": Genre(stage, 0.26, (30, 25, 20, 20, 20, 15, 10)),
    "drive": Genre(drive, 0.22, (30, 15, 10, 10, 10, 5)),
    "plane": Genre(plane, 0.14, (30, 30, 10, 5)),
}


def simulate_clip(seed: int | Sequence[int], genre: str | None = None, cues: bool = True) -> Clip:
    """Any scene before any detector. With `cues`, some clips have warps or embeddings."""
    generator = np.random.default_rng(seed)
    genre = genre or generator.choice(list(GENRES), p=[each.share for each in GENRES.values()])
    rate = generator.choice(GENRES[genre].usual_rates)
    if generator.random() < 0.2:
        rate = np.exp(generator.uniform(np.log(2), np.log(60)))
    chance = Chance(generator, draw_stamps(generator, rate, np.clip(CLIP_FRAMES / rate, 8, 18)))
    view, sight = _in_sight(GENRES[genre].scene(chance))
    proposals = detect(chance, draw_habits(chance), view, sight)
    scores = scores_for(chance, proposals.evidence)
    classes = _classes(chance, view, proposals) if chance.happens(0.35) else None
    warps = _estimated_warps(chance, view) if cues and chance.happens(0.2) else None
    embeddings = _embeddings(chance, sight, proposals) if cues and chance.happens(0.2) else None
    return _clip(chance, view, sight, proposals, scores, classes, warps, embeddings)


def simulate_drive(seed: int, seconds: float, rate: float = 20.0) -> Clip:
    """An ordinary street before a good detector, with classes by name."""
    chance = Chance(np.random.default_rng(seed), np.arange(max(int(seconds * rate), 1)) / rate)
    view, sight = _in_sight(drive(chance, busy=1))
    proposals = detect(chance, Habits(), view, sight)
    classes = CLASS_NAMES[_classes(chance, view, proposals)]
    return _clip(chance, view, sight, proposals, 0.95 * sigmoid(proposals.evidence), classes)


def _in_sight(view: View) -> tuple[View, Sight]:
    width, height = view.image_size
    kinds = view.kinds.astype(np.int64)
    return replace(view, kinds=kinds), look(
        view.boxes, view.depths, kinds, float(width), float(height)
    )


def _clip(
    chance: Chance,
    view: View,
    sight: Sight,
    proposals: Proposals,
    scores: np.ndarray,
    classes: np.ndarray | None,
    warps: np.ndarray | None = None,
    embeddings: np.ndarray | None = None,
) -> Clip:
    truth = true_boxes(view, sight)
    is_labelled = (view.kinds <= Kind.VEHICLE) & (sight.inside > 0.08)
    is_labelled &= truth[..., 3] - truth[..., 1] > 0.02 * view.image_size[1]
    is_labelled &= sight.visible > (0.03 if view.visible_only else -1)
    names = CLASS_NAMES[np.minimum(view.kinds, len(CLASS_NAMES) - 1)]
    has_image = chance.happens(chance.among(1, 1, 1, 1, chance.uniform(0.3, 0.8)), len(truth))
    frames = []
    for index, stamp in enumerate(chance.stamps.tolist()):
        kept = np.flatnonzero(proposals.is_kept[index] & np.isfinite(scores[index]))
        labelled = np.flatnonzero(is_labelled[index])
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
                warps[index]
                if warps is not None and has_image[index - 1 : index + 1].all()
                else None,
                embeddings[index, kept] if embeddings is not None and has_image[index] else None,
            )
        )
    return Clip(frames, view.image_size)


def _classes(chance: Chance, view: View, proposals: Proposals) -> np.ndarray:
    """Right as a rule, with spells of confusion when the evidence is weak."""
    columns = proposals.evidence.shape[1]
    kinds = np.resize(np.r_[view.kinds, view.kinds, 0] % 2, columns)
    urge = chance.curve(0.3, columns) + 0.5 * chance.white(columns) - 0.2 * proposals.evidence
    return np.where(urge > chance.uniform(1, 3), 2, kinds)


def _estimated_warps(chance: Chance, view: View) -> np.ndarray:
    """A real estimate explains the slow motion, and adds about as much jitter as it removes."""
    warps = view.warps.copy()
    shifts = warps[:, :, 2]
    jitter = 0.2 + chance.uniform(0, 0.7) * np.abs(np.diff(shifts, axis=0)).mean(axis=0)
    shifts *= chance.uniform(0.8, 1.15) + 0.1 * chance.curve(1.0, 2)
    shifts += np.minimum(jitter, 3) * chance.white(2)
    false_zoom = chance.among(0, 0.01, 0.05) * chance.curve(1.5, 1) * chance.steps[:, None]
    warps[:, [0, 1], [0, 1]] += false_zoom
    shifts -= false_zoom * view.image_size / 2
    warps[chance.happens(chance.among(0, 0.02), len(warps))] = np.eye(2, 3)
    return warps


def _embeddings(chance: Chance, sight: Sight, proposals: Proposals) -> np.ndarray:
    """From useless to excellent. They drift, and take on the look of whoever is in front."""
    (frames, columns), count = proposals.evidence.shape, sight.visible.shape[1]
    looks = chance.normal(size=(count, EMBEDDING_SIZE)) * chance.among(0, 0.5, 1, 1, 1, 1)
    is_twin = chance.happens(chance.uniform(0, 0.5), (count, 1))  # as dark coats are
    looks = np.where(is_twin, looks[:1] + 0.4 * looks, looks)
    looks = looks + chance.spread(0.1, 0.6) * chance.curve(
        chance.spread(2, 8), count, EMBEDDING_SIZE
    )
    rivals = np.take_along_axis(looks, sight.rivals[..., None], axis=1)
    looks += chance.uniform(0.4, 1) * (1 - sight.visible[..., None]) * (rivals - looks)
    clutter = chance.normal(size=(frames, columns - 2 * count, EMBEDDING_SIZE))
    looks = np.concatenate([looks, looks, clutter], axis=1)
    blur = chance.spread(0.1, 0.7) * (2 - sigmoid(proposals.evidence))[..., None]
    shared = chance.uniform(0, 2) * chance.normal(size=EMBEDDING_SIZE)
    return looks + blur * chance.white(columns, EMBEDDING_SIZE) + shared
