"""The published trackers, each as a few stages in which some tracks meet some detections."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rat_core.kernels import Table
from rat_core.tracking.settings import Settings

TENTATIVE, VISIBLE, HIDDEN = 1, 2, 4  # kinds of track, as bits
CONFIRMED, ANY = VISIBLE | HIDDEN, TENTATIVE | VISIBLE | HIDDEN

# The authors' own values.
SECOND_STAGE_IOU = 0.5
TENTATIVE_IOU = 0.3
INERTIA = 0.2


class Stage(NamedTuple):
    tracks: int
    min_score: float
    min_overlap: float
    score_below: float = np.inf
    look_weight: float = 0.0  # of embeddings against overlap, in pairs that have both
    min_similarity: float = 0.0
    inertia: float = 0.0  # the reward for keeping a track's direction
    ram_weight: float = 0.0
    weigh_by_score: bool = False
    from_last_seen: bool = False  # overlap with the last detection, not with the prediction


STAGE = np.dtype(list(Stage.__annotations__.items()), align=True)


def bytetrack(settings: Settings) -> list[Stage]:
    """Zhang et al., 2022: strong detections first, then weak ones for the tracks left over."""
    high, low, weight = settings.high_score, settings.low_score, settings.look_weight
    return [
        Stage(
            CONFIRMED,
            high,
            settings.min_affinity,
            look_weight=weight,
            weigh_by_score=True,
        ),
        Stage(VISIBLE, low, SECOND_STAGE_IOU, score_below=high, look_weight=weight),
        Stage(TENTATIVE, high, TENTATIVE_IOU, weigh_by_score=True),
    ]


def ocsort(settings: Settings) -> list[Stage]:
    """Cao et al., 2023: overlap and direction, then overlap with where a track was last seen."""
    return [
        Stage(ANY, settings.high_score, settings.min_iou, inertia=INERTIA),
        Stage(ANY, settings.high_score, settings.min_iou, from_last_seen=True),
    ]


def jde(settings: Settings) -> list[Stage]:
    """Wang et al., 2020, as in FairMOT and CSTrack: embeddings first, then overlap."""
    return [
        Stage(CONFIRMED, settings.high_score, settings.min_iou, look_weight=1.0),
        Stage(VISIBLE, settings.high_score, SECOND_STAGE_IOU),
        Stage(TENTATIVE, settings.high_score, TENTATIVE_IOU),
    ]


def iou(settings: Settings) -> list[Stage]:
    """The one stage of TransTrack (Sun et al., 2020) and of RATracker's baseline."""
    return [Stage(ANY, settings.high_score, settings.min_iou)]


BACKBONES: dict[str, Callable[[Settings], list[Stage]]] = {
    each.__name__: each for each in (bytetrack, ocsort, jde, iou)
}


def stages_of(backbone: str, settings: Settings, has_ram: bool) -> Table:
    stages = np.array(BACKBONES[backbone](settings), STAGE)
    stages["min_similarity"] = settings.min_similarity
    if has_ram:
        stages["ram_weight"] = settings.ram_later_weight
        stages["ram_weight"][0] = settings.ram_weight
        floors = settings.min_fused_affinity * (stages["ram_weight"] > 0)
        stages["min_overlap"] = np.maximum(stages["min_overlap"], floors)
    return stages
