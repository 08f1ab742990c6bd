"""Every setting, declared once. ROS parameters, command options, YAML and tuning follow it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

from rat_core.errors import InputError

LEARNED = ("default",)
BACKBONES = ("bytetrack", "ocsort", "jde", "iou")
RAM_RULES = ("tram", "sram", "stram")


def _named(backbones: Sequence[str], rules: Sequence[str] = ("", *RAM_RULES)) -> tuple[str, ...]:
    return tuple(f"{backbone}-{rule}".rstrip("-") for backbone in backbones for rule in rules)


STAGED = _named(BACKBONES)
UEANET = ("ueanet",)
PRESETS = LEARNED + STAGED + UEANET


_STRICTER = "Raising it gives fewer wrong matches and more broken tracks."


class Setting(NamedTuple):
    """The declaration of one setting."""

    name: str
    type: type
    default: Any
    unit: str
    low: float
    high: float
    help: str
    presets: tuple[str, ...]  # the preset families that read it
    search: tuple[float, float] | None  # the range worth tuning over
    choices: tuple[str, ...]  # of a text; empty if it may be any


def _declare(
    default: float | str,
    help: str,
    *,
    unit: str = "",
    low: float = 0.0,
    high: float = 1.0,
    presets: tuple[str, ...] = LEARNED + STAGED + UEANET,
    search: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
) -> Any:
    about = Setting("", type(default), default, unit, low, high, help, presets, search, choices)
    return field(default=default, metadata={"about": about})


def _checked(setting: Setting, value: Any) -> Any:
    """The value as the setting's type."""
    if setting.type is bool:
        is_valid, wanted = isinstance(value, bool), "true or false"
    elif setting.type is str:
        is_valid = value in setting.choices if setting.choices else isinstance(value, str | Path)
        wanted = f"one of {', '.join(setting.choices)}" if setting.choices else "text"
    else:
        kind, noun = (Integral, "an integer") if setting.type is int else (Real, "a number")
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        is_valid = is_number and setting.low <= value <= setting.high
        wanted = f"{noun} from {setting.low} to {setting.high}"
    if not is_valid:
        raise InputError(f"{setting.name} must be {wanted}, not {value!r}")
    return setting.type(value)


@dataclass(frozen=True)
class Settings:
    """A tracker's settings. Each field declares its default, help, unit, range and readers."""

    max_hidden: float = _declare(
        2.0,
        "How long an unseen track keeps its id. Raising it bridges longer occlusions, "
        "and keeps predicting objects that have left. It grows for a detector under 1.25 Hz.",
        unit="s",
        high=60.0,
        search=(0.5, 4.0),
    )
    max_recall: float = _declare(
        8.0,
        "With embeddings, how long after it was last seen an object can get its id back by its "
        "appearance. Raising it risks giving the id to a look-alike.",
        unit="s",
        high=600.0,
        presets=LEARNED,
    )
    max_detections: int = _declare(
        10_000, "Frames with more detections are refused.", low=1, high=100_000
    )
    first_id: int = _declare(
        1, "The lowest id given out. Space it apart to keep cameras' ids apart.", low=1, high=2**53
    )
    camera_motion: bool = _declare(
        True, "Work out how the camera moves, and move the tracks with it, unless given a warp."
    )
    appearance: str = _declare(
        "colour", "What makes embeddings from an image: colour, none, or an ONNX network's file."
    )
    appearance_scaling: str = _declare(
        "imagenet",
        "How your own network wants its RGB crops: imagenet (less ImageNet's mean, over its "
        "deviation), unit (0 to 1) or bytes (0 to 255).",
        choices=("imagenet", "unit", "bytes"),
    )
    match_probability: float = _declare(
        0.15,
        "The network matches a track and a detection only above this probability. " + _STRICTER,
        low=0.001,
        high=0.999,
        presets=LEARNED,
        search=(0.05, 0.6),
    )
    confirm_probability: float = _declare(
        0.55,
        "A new track that is this likely to be real gets its id before the reporting rule gives "
        "it one. Raising it gives fewer false tracks and later true ones.",
        presets=LEARNED,
        search=(0.3, 0.95),
    )
    report_probability: float = _declare(
        0.35,
        "A box that scores too low for the reporting rule is still reported if it is this likely "
        "to be real. Raising it gives fewer false boxes and more gaps.",
        presets=LEARNED,
        search=(0.1, 0.7),
    )
    association_confidence: float = _declare(
        0.4,
        "The network matches a pair by appearance only above this confidence. " + _STRICTER,
        presets=UEANET,
        search=(0.1, 0.8),
    )
    rescue_overlap: float = _declare(
        0.5,
        "Boxes that appearance did not match are matched above this overlap. "
        "At 1, embeddings alone decide, as in the paper.",
        presets=UEANET,
        search=(0.1, 0.8),
    )
    high_score: float = _declare(
        0.6,
        "Detections from this score up are strong, and are matched first.",
        presets=STAGED,
        search=(0.2, 0.8),
    )
    low_score: float = _declare(
        0.1,
        "Weaker detections are ignored. Raising it loses half-hidden objects.",
        presets=_named(["bytetrack"]) + UEANET,
        search=(0.01, 0.3),
    )
    birth_score: float = _declare(
        0.7,
        "The lowest score that starts a track. Raising it gives fewer false and fewer true tracks.",
        presets=STAGED + UEANET,
        search=(0.3, 0.9),
    )
    min_affinity: float = _declare(
        0.1,
        "The lowest IoU times score at which a strong detection matches. " + _STRICTER,
        presets=_named(["bytetrack"]),
        search=(0.05, 0.5),
    )
    min_iou: float = _declare(
        0.3,
        "The lowest IoU at which a strong detection matches. " + _STRICTER,
        presets=_named(["ocsort", "jde", "iou"]),
        search=(0.05, 0.5),
    )
    look_weight: float = _declare(
        0.0,
        "How much appearance counts against IoU in a match.",
        presets=_named(["bytetrack"]),
    )
    min_similarity: float = _declare(
        0.6,
        "The lowest cosine at which embeddings match. " + _STRICTER,
        presets=_named(["bytetrack", "jde"]),
    )
    ram_weight: float = _declare(
        0.2,
        "How much the RAM counts in the first round of matching (RATracker's alpha); 0 for none.",
        presets=_named(BACKBONES, RAM_RULES),
        search=(0.0, 0.6),
    )
    ram_later_weight: float = _declare(
        0.3,
        "How much the RAM counts in the later rounds of matching; 0 for none.",
        presets=_named(["bytetrack", "ocsort", "jde"], RAM_RULES),
        search=(0.0, 0.6),
    )
    min_fused_affinity: float = _declare(
        0.2,
        "The lowest blend of IoU and the RAM's cosine that matches. If it is under ram_weight, "
        "boxes can match without overlapping.",
        presets=_named(BACKBONES, RAM_RULES),
        search=(0.1, 0.5),
    )
    spatial_share: float = _declare(
        0.5,
        "SRAM's share of STRAM's cosine; the rest is TRAM's (RATracker's lambda).",
        presets=_named(BACKBONES, ["stram"]),
        search=(0.0, 1.0),
    )

    def __post_init__(self) -> None:
        for setting in DECLARED:
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))

    def changed(self, **changes: Any) -> "Settings":
        """A copy with these values. An unknown name or a bad value raises `InputError`."""
        known = [setting.name for setting in DECLARED]
        for name in changes:
            if name not in known:
                choices = get_close_matches(name, known) or known
                raise InputError(f"there is no setting {name!r}; try {', '.join(choices)}")
        return replace(self, **changes)


DECLARED: tuple[Setting, ...] = tuple(
    each.metadata["about"]._replace(name=each.name) for each in fields(Settings)
)


def appearance_file(keywords: Mapping[str, Any]) -> Path | None:
    """The network that `Tracker` keywords name as their appearance, if they name one."""
    source = keywords.get("appearance", "none")
    return None if source in ("colour", "none") else Path(source)
