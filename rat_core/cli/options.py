"""The options for data and trackers, each group with the function that reads it back."""

from __future__ import annotations

import fnmatch
import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rat_core.errors import InputError
from rat_core.formats.config import load_settings
from rat_core.formats.source import BENCHMARKS, DISTANCE, DetectorOptions, ReadOptions, Source
from rat_core.runtime.names import BACKENDS, is_gpu
from rat_core.stream.parameters import OPTIONS
from rat_core.tracking.settings import DECLARED, PRESETS, appearance_file

if TYPE_CHECKING:
    from rat_core.evaluation.running import TrackerSetup


def add_tracker_options(parser: ArgumentParser) -> None:
    """The preset, model and back end, and one option for each declared setting."""
    group = parser.add_argument_group("tracker")
    group.add_argument(
        "--preset",
        metavar="NAME",
        help=f"one of {', '.join(PRESETS)}; in metres, default, rules or learned. "
        "In the headings below, * stands for any text",
    )
    group.add_argument(
        "--model",
        type=Path,
        metavar="FILE",
        help="an ONNX model to use in place of the shipped one",
    )
    group.add_argument(
        "--backend",
        metavar="NAME",
        help=f"where the model runs: {', '.join(BACKENDS)} (default: auto)",
    )
    group.add_argument(
        "--config", type=Path, metavar="YAML", help="the node's parameters; options override them"
    )
    groups: dict[str, Any] = {}
    for setting in sorted(DECLARED, key=lambda each: set(each.presets) != set(PRESETS)):
        title = f"settings read by {_describe_presets(setting.presets)}"
        group = groups[title] = groups.get(title) or parser.add_argument_group(title)
        details = ", ".join(filter(None, [setting.unit, f"default: {setting.default}"]))
        kind: dict[str, Any] = {"type": setting.type, "metavar": setting.type.__name__.upper()}
        group.add_argument(
            f"--{setting.name.replace('_', '-')}",
            help=f"{setting.help} ({details})".replace("%", "%%"),
            **({"action": BooleanOptionalAction} if setting.type is bool else kind),
        )


def _describe_presets(presets: tuple[str, ...]) -> str:
    """The presets' names, shortened with * where every name that fits is one of them."""
    patterns, left = [], set(presets)
    families = [f"{name}*" for name in PRESETS if "-" not in name]
    for pattern in (
        "*",
        *families,
        "*ram",
        *(f"{name}-*" for name in PRESETS),
        "*-stram",
        *presets,
    ):
        names = set(fnmatch.filter(PRESETS, pattern))
        if names & left and names <= set(presets):
            patterns.append(pattern if len(names) > 1 else min(names))
            left -= names
    return "every preset" if patterns == ["*"] else ", ".join(patterns)


def given_settings(args: Namespace) -> dict[str, Any]:
    """The settings that were named on the command line."""
    values = {setting.name: getattr(args, setting.name) for setting in DECLARED}
    return {name: value for name, value in values.items() if value is not None}


def tracker_keywords(args: Namespace) -> dict[str, Any]:
    """The keywords for `Tracker`, with the models' paths made absolute for workers."""
    topic = getattr(args, "detections", None)
    keywords = load_settings(args.config, OPTIONS, topic) if args.config else {}
    keywords |= {n: getattr(args, n) for n in ("preset", "model", "backend") if getattr(args, n)}
    if keywords.get("model"):
        keywords["model"] = str(Path(keywords["model"]).resolve())
    keywords |= given_settings(args)
    if (network := appearance_file(keywords)) and network.is_file():
        keywords["appearance"] = str(network.resolve())
    return keywords


def add_cue_options(parser: ArgumentParser) -> None:
    """What the tracker gets besides boxes."""
    group = parser.add_argument_group("camera input")
    group.add_argument("--camera", action="store_true", help="give the tracker each frame's image")
    group.add_argument("--warps", action="store_true", help="give it the camera motion in gmc.txt")


def tracker_setup(args: Namespace, *, in_metres: bool = False) -> TrackerSetup:
    """The tracker and camera options, checked here so that a mistake is reported only once.

    If they name a GPU, `args.jobs` defaults to 1.
    """
    from rat_core.evaluation.running import TrackerSetup

    depth = getattr(args, "depth", False)
    offline = getattr(args, "offline", False)
    if depth and not in_metres:
        raise InputError("--depth is for tracking in metres; add --sensors camera, or --lidar")
    if args.warps and in_metres:
        raise InputError("--warps is for image boxes; in metres the camera's poses are used")
    detects = bool(getattr(args, "detector", None))
    camera = args.camera or detects
    setup = TrackerSetup(tracker_keywords(args), camera, args.warps, depth, in_metres, offline)
    setup.build()  # this also fills the kernel cache, which spares each worker compiling
    if args.jobs is None and (detects or is_gpu(setup.keywords.get("backend", "auto"))):
        args.jobs = 1  # a detector uses every core, and each worker would open a CUDA context
    return setup


def add_data_argument(parser: ArgumentParser) -> None:
    """The DATA argument."""
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="a video, pictures, a bag, CSV, a rig, MOT, KITTI or BDD100K; or a folder of them",
    )


def add_output_option(parser: ArgumentParser, metavar: str, meaning: str) -> None:
    """The required -o."""
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=meaning)


def add_data_options(parser: ArgumentParser, *, detections: bool = True) -> None:
    """How to read the data."""
    group = parser.add_argument_group("data")
    if detections:
        group.add_argument(
            "--detections",
            metavar="WHICH",
            help="a name under det/, a file (text, CSV or COCO's JSON), a folder with a file per "
            "sequence, Ultralytics' labels folder, or a bag's topic",
        )
        group.add_argument(
            "--first-frame",
            type=int,
            metavar="NUMBER",
            help="the number that those detections give the first image, if it is in doubt",
        )
        group.add_argument(
            "--min-score", type=float, metavar="SCORE", help="leave out detections under this score"
        )
        group.add_argument(
            "--label", metavar="CLASS", help="the class of detections that have none"
        )
    group.add_argument("--fps", type=float, help="frames per second, in place of the data's own")
    group.add_argument(
        "--half", action="store_true", help="only each sequence's second half: the MOT17 val split"
    )
    group.add_argument(
        "--benchmark",
        choices=BENCHMARKS,
        metavar="NAME",
        help=f"whose scoring rules apply, if the folder does not show it: {', '.join(BENCHMARKS)}",
    )


def add_detector_options(parser: ArgumentParser) -> None:
    """A detector that finds the boxes in the data's images."""
    group = parser.add_argument_group("detector, for data that has images")
    group.add_argument(
        "--detector",
        type=Path,
        metavar="FILE",
        help="an ONNX export of YOLO, YOLOX, DETR or RT-DETR, or a UEANet; implies --camera",
    )
    group.add_argument(
        "--detector-scaling",
        choices=("imagenet", "unit", "bytes"),
        help="the RGB values that it was trained on (default: its family's)",
    )
    group.add_argument("--images", metavar="TOPIC", help="needed if a bag has several cameras")


def detector_options(args: Namespace, results: str | None = None) -> dict[str, Any]:
    """The fields of `ReadOptions` for a detector. `results` names the format to be written."""
    if args.detector_scaling and not args.detector:
        raise InputError("--detector-scaling needs a --detector")
    fields: dict[str, Any] = {"images": args.images}
    if args.detector:
        path, backend = args.detector.expanduser().resolve(), tracker_keywords(args).get("backend")
        fields["detector"] = DetectorOptions(
            path, backend or "auto", args.detector_scaling, results
        )
    return fields


def kept_classes(args: Namespace) -> tuple[str, ...]:
    """The classes to keep, which commas may separate as in a launch argument."""
    return tuple(filter(None, map(str.strip, ",".join(args.classes or ()).split(","))))


def add_sensor_options(parser: ArgumentParser) -> None:
    """Which sensors of KITTI or a rig are tracked in metres."""
    group = parser.add_argument_group("sensors, for tracking in metres")
    group.add_argument(
        "--lidar", metavar="WHICH", help="KITTI's 3D detections: a name under det3d/, or a folder"
    )
    group.add_argument("--fuse", action="store_true", help="add KITTI's camera detections to those")
    group.add_argument(
        "--sensors",
        nargs="+",
        metavar="NAME",
        help="only these of a rig's sensors; 'camera' tracks KITTI's camera alone in metres",
    )
    group.add_argument("--depth", action="store_true", help="use KITTI's depth images, depth_02/")
    group.add_argument("--no-embeddings", action="store_true", help="leave a rig's embeddings out")


def add_distance_option(parser: ArgumentParser) -> None:
    """How tracks in metres are compared with the truth."""
    parser.add_argument(
        "--distance",
        type=float,
        metavar="METRES",
        help="score on the ground plane, with similarity 1 - distance / METRES "
        f"(default: {DISTANCE:g} for rigs; KITTI is scored in the image)",
    )


def read_options(args: Namespace, **needs: Any) -> ReadOptions:
    """The data options. `needs` are further fields of `ReadOptions`."""
    names = (
        "detections",
        "first_frame",
        "min_score",
        "label",
        "fps",
        "half",
        "benchmark",
        "lidar",
        "fuse",
        "distance",
    )
    given: dict[str, Any] = {name: getattr(args, name, None) for name in names}
    given.update(needs, with_warps=getattr(args, "warps", False))
    given["sensors"] = tuple(getattr(args, "sensors", None) or ()) or None
    return ReadOptions(**given, with_embeddings=not getattr(args, "no_embeddings", False))


def sources(args: Namespace, **needs: Any) -> list[Source]:
    """The sequences in DATA, to be read with `read_options(args, **needs)`."""
    from rat_core.formats.datasets import find_sources

    return find_sources(args.data, read_options(args, **needs))


def add_classes_option(parser: ArgumentParser, meaning: str | None = None) -> None:
    """Which classes are scored, or whatever else `meaning` says."""
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="CLASS",
        help=meaning or "score only these (default: all; for KITTI, those that were tracked)",
    )


def add_offline_option(parser: ArgumentParser) -> None:
    """Tracking with the whole recording in view."""
    parser.add_argument(
        "--offline",
        action="store_true",
        help="make labels: track both ways, then link, fill and smooth the tracks",
    )


def add_interpolation_option(parser: ArgumentParser) -> None:
    """Offline gap filling."""

    def seconds(text: str) -> float:
        if not 0 < float(text) < math.inf:
            raise ArgumentTypeError(f"{text} is not a positive number of seconds")
        return float(text)

    parser.add_argument(
        "--interpolate",
        type=seconds,
        metavar="SECONDS",
        help="fill gaps in tracks up to this long; this is offline, and the scores will say so",
    )


def require_suffix(path: Path, option: str, *suffixes: str) -> None:
    """Refuse an output with the wrong suffix, as it may be an input named by mistake."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{option} takes a name that ends in {' or '.join(suffixes)}, not {path}")


def whole_number(least: int) -> Callable[[str], int]:
    """An argparse type for integers from `least` up."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise ArgumentTypeError(f"{text} is less than {least}")
        return int(text)

    return integer
