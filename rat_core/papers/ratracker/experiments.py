"""The paper's tables, as the models to train and the trackers to run. This imports nothing slow.

Within a group of rows, only the RAM differs: no threshold is changed for it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rat_core.papers.ratracker.recipe import LATER_IOU_THRESHOLD, Recipe
from rat_core.tracking.settings import RAM_RULES

# Paths in the data folder. No model is scored on a sequence that it learnt from.
DATA_SETS = {
    "MOT17-train": ("MOT17-train",),
    "MOT17-val": ("MOT17-val",),
    "MOT20": ("MOT20",),
    "BDD100K": ("BDD100K",),
    "MOT15-train": ("MOT15/PETS09-S2L1", "MOT15/TUD-Campus"),
    "MOT15-val": ("MOT15/ETH-Sunnyday", "MOT15/TUD-Stadtmitte"),
}
WIDTHS = (64, 128, 256, 512, 1024)
SPATIAL_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
SINGLE_STAGE_WEIGHT = 0.3


@dataclass(frozen=True)
class Model:
    """A RAM to be trained."""

    rule: str = "stram"
    width: int = Recipe.width
    iou_threshold: float = Recipe.iou_threshold
    unsupervised: bool = False
    takes_embeddings: bool = False

    @property
    def data(self) -> str:
        return "MOT15-train" if self.takes_embeddings else "MOT17-train"

    def file_name(self, seed: int) -> str:
        kind = "-unsupervised" * self.unsupervised + "-embeddings" * self.takes_embeddings
        return f"{self.rule}{kind}-width{self.width}-iou{self.iou_threshold}-seed{seed}.onnx"


@dataclass(frozen=True)
class Run:
    """A tracker on a data set. A stage without a model has no RAM."""

    backbone: str
    data: str = "MOT17-val"
    first: Model | None = None
    later: Model | None = None
    settings: tuple[tuple[str, Any], ...] = ()

    @property
    def models(self) -> list[Model]:
        return [model for model in (self.first, self.later) if model]

    def using(self, **settings: Any) -> "Run":
        return replace(self, settings=(*self.settings, *settings.items()))


class Table(NamedTuple):
    title: str
    rows: dict[str, Run]


def _with_ram(run: Run, rule: str = "stram", takes_embeddings: bool = False) -> Run:
    """In every stage, as the paper does it."""
    first, later = Model(rule), Model(rule, iou_threshold=LATER_IOU_THRESHOLD)
    if takes_embeddings:  # most of that video is at 7 Hz, where an IoU above 0.9 is rare
        first = later = replace(later, takes_embeddings=True)
    elif rule == "sram":  # it has no temporal triplets
        later = first
    if run.backbone == "iou":
        return replace(run, first=first).using(ram_weight=SINGLE_STAGE_WEIGHT)
    return replace(run, first=first, later=later)


def _each_rule(name: str, run: Run, takes_embeddings: bool = False) -> dict[str, Run]:
    inputs = " on embeddings" * takes_embeddings
    return {name: run} | {
        f"{name} + {rule.upper()}{inputs}": _with_ram(run, rule, takes_embeddings)
        for rule in RAM_RULES
    }


def _by_stage(name: str, run: Run, takes_embeddings: bool) -> dict[str, Run]:
    both = _with_ram(run, "stram", takes_embeddings)
    return {
        name: run,
        f"{name} + STRAM in stage 1": replace(both, later=None),
        f"{name} + STRAM in stage 2": replace(both, first=None),
        f"{name} + STRAM in both": both,
    }


def _by_feature(name: str, look_weight: float) -> dict[str, Run]:
    run = _BYTETRACK_ON_VIDEO.using(look_weight=look_weight)
    return {name: run, f"{name} + STRAM": _with_ram(run, "stram", look_weight > 0)}


_BYTETRACK, _BYTETRACK_ON_VIDEO = Run("bytetrack"), Run("bytetrack", "MOT15-val")
_JDE = Run("jde", "MOT15-val")
_FIRST_STAGE = replace(_BYTETRACK, first=Model())

SCORE_TABLES = {
    "1": Table(
        "Table 1: backbones, on MOT17-val",
        _each_rule("iou", Run("iou"))
        | _each_rule("bytetrack", _BYTETRACK)
        | _each_rule("ocsort", Run("ocsort")),
    ),
    "2": Table(
        "Table 2: data sets, with the iou backbone",
        _each_rule("MOT17-val", Run("iou"))
        | _each_rule("MOT20", Run("iou", "MOT20"))
        | _each_rule("BDD100K", Run("iou", "BDD100K")),
    ),
    "5": Table(
        "Table 5: the RAM's inputs, on MOT15",
        _each_rule("jde", _JDE) | _each_rule("jde", _JDE, takes_embeddings=True),
    ),
    "6": Table(
        "Table 6: association features in bytetrack, on MOT15",
        _by_feature("Boxes", 0.0) | _by_feature("Embeddings", 1.0) | _by_feature("Both", 0.5),
    ),
    "7": Table(
        "Table 7: the width of a STRAM in bytetrack's first stage, on MOT17-val",
        {str(width): replace(_BYTETRACK, first=Model(width=width)) for width in WIDTHS},
    ),
    "8": Table(
        "Table 8: stages of bytetrack; IoU on MOT17-val, embeddings on MOT15",
        _by_stage("IoU", _BYTETRACK, False)
        | _by_stage("Embeddings", _BYTETRACK_ON_VIDEO.using(look_weight=1.0), True),
    ),
    "lambda": Table(
        "Figure 4: lambda, for a STRAM in bytetrack's first stage, on MOT17-val",
        {str(share): _FIRST_STAGE.using(spatial_share=share) for share in SPATIAL_SHARES},
    ),
    "unsupervised": Table(
        "Figure 8: supervision, for a STRAM in bytetrack's first stage, on MOT17-val",
        {
            "bytetrack": _BYTETRACK,
            "Supervised": _FIRST_STAGE,
            "Unsupervised": replace(_BYTETRACK, first=Model(unsupervised=True)),
        },
    ),
}
COSTS = Table(
    "Table 4: the cost of a frame of MOT17-val, without a detector",
    {"bytetrack": _BYTETRACK}
    | {f"bytetrack + {rule.upper()}": replace(_BYTETRACK, first=Model(rule)) for rule in RAM_RULES},
)
CLUSTERS = Table(
    "Figure 7: the Davies-Bouldin index of embeddings grouped by track, on MOT15",
    {"jde": _JDE, "jde + STRAM": _with_ram(_JDE)},
)
TABLES = dict(sorted((SCORE_TABLES | {"4": COSTS, "tsne": CLUSTERS}).items()))
