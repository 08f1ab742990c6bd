"""The parameters of the node and of bag replay: the tracker's settings, and the pipeline's."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from math import pi
from typing import Any, NamedTuple

from rat_core.errors import InputError
from rat_core.formats.config import CONFIG_FORMAT
from rat_core.runtime.names import BACKENDS
from rat_core.tracking.settings import DECLARED, PRESETS


class Option(NamedTuple):
    """The declaration of one parameter."""

    name: str
    default: Any
    help: str
    unit: str = ""
    limits: tuple[float, float] | None = None
    live: bool = True  # False: it is read when the node is configured
    read_only: bool = False  # it is read when the node starts


SETTINGS = tuple(
    Option(s.name, s.default, s.help, s.unit, (s.low, s.high) if s.type in (int, float) else None)
    for s in DECLARED
)
OPTIONS = {
    option.name: option
    for option in (
        Option("preset", "default", f"One of {', '.join(PRESETS)}.", live=False),
        Option("model", "", "A model file; empty for the preset's own.", live=False),
        Option("backend", "auto", f"One of {', '.join(BACKENDS)}.", live=False),
        *SETTINGS,
        Option("autostart", True, "Configure and activate without being told to.", live=False),
        Option(
            "config_format",
            CONFIG_FORMAT,
            "The version of the parameter file's format.",
            limits=(CONFIG_FORMAT, CONFIG_FORMAT),
        ),
        Option(
            "input.max_delay",
            0.5,
            "Once a message has waited this long, the node skips to the newest.",
            "s",
            (0.001, 3600),
        ),
        Option(
            "input.silence_timeout",
            1.0,
            "After this long without usable input, the diagnostics report an error.",
            "s",
            (0.01, 3600),
        ),
        Option(
            "letterbox.network_size",
            [0, 0],
            "The network's width and height, if boxes come in its letterboxed pixels.",
            "px",
            live=False,
        ),
        Option(
            "letterbox.image_size",
            [0, 0],
            "The width and height of the image that was letterboxed.",
            "px",
            live=False,
        ),
        Option(
            "letterbox.centred",
            True,
            "Whether the padding is on both sides, rather than right and below.",
            live=False,
        ),
        Option("camera.use_images", True, "Subscribe to `image`.", live=False),
        Option(
            "camera.max_wait",
            0.03,
            "The longest that detections wait for their image or embeddings.",
            "s",
            (0, 10),
        ),
        Option("camera.prefer_tf", False, "Take the camera's motion from TF, even with images."),
        Option("camera.rectified", False, "Whether the boxes are from the rectified image."),
        Option("camera.height", 0.0, "Above the ground; 0 takes the pose from TF.", "m", (0, 1000)),
        Option(
            "camera.pitch",
            0.0,
            "How far the camera looks down; used with camera.height.",
            "rad",
            (-pi / 2, pi / 2),
        ),
        Option(
            "ground.fixed_frame",
            "odom",
            "The frame that motion is measured in, once TF gives it. Its z must be up.",
            live=False,
        ),
        Option(
            "ground.frame",
            "",
            "The frame whose z = 0 is the ground; empty for the first that TF has of "
            "base_footprint, base_link and the fixed frame.",
            live=False,
        ),
        Option("ground.max_range", 100.0, "Boxes further off get no position.", "m", (1, 10_000)),
        Option(
            "ground.coast_after",
            0.25,
            "After this long without input, the metric outputs go on by prediction.",
            "s",
            (0.01, 3600),
        ),
        Option("prediction.horizon", 0.5, "How far ahead `predictions` looks.", "s", (0, 60)),
        Option("prediction.path_horizon", 3.0, "The length of `track_paths`.", "s", (0.1, 20)),
        Option(
            "vehicle.frame",
            "base_link",
            "The vehicle's frame, x forward, for the time to collision.",
            live=False,
        ),
        Option("vehicle.front", 3.7, "How far it reaches ahead of that frame.", "m", (0, 100)),
        Option("vehicle.rear", 1.0, "How far it reaches behind that frame.", "m", (0, 100)),
        Option("vehicle.width", 1.8, "Its width.", "m", (0, 100)),
        Option(
            "vehicle.spread",
            0.02,
            "Its margin on each side, per metre of an object's distance.",
            limits=(0, 1),
        ),
    )
}


def resolve(given: Mapping[str, Any], options: Mapping[str, Option] = OPTIONS) -> dict[str, Any]:
    """Every option's value: the one `given`, checked, or else its default."""
    for name in given.keys() - options.keys():
        # A file may hold other nodes' parameters too, so only a near miss is taken for a typo.
        for meant in get_close_matches(name.lower(), options, n=1, cutoff=0.85):
            raise InputError(f"there is no parameter {name!r}; try {meant}")
    return {name: checked(each, given.get(name, each.default)) for name, each in options.items()}


def checked(option: Option, value: Any) -> Any:
    """The value as the option's type. People write 2 for 2.0, which ROS alone would refuse."""
    kind = type(option.default)
    if kind is list and isinstance(option.default[0], str):
        if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
            return list(value)
        raise InputError(f"{option.name} must be a list of names, not {value!r}")
    if kind is list:
        is_pair = isinstance(value, Iterable) and len(value := list(value)) == 2
        if is_pair and all(type(side) in (int, float) and side >= 0 for side in value):
            return value
        raise InputError(f"{option.name} must be [width, height], not {value!r}")
    low, high = option.limits or (None, None)
    is_kind = type(value) is kind or (kind, type(value)) == (float, int)
    if is_kind and (low is None or low <= value <= high):
        return kind(value)
    noun = {bool: "true or false", int: "an integer", float: "a number", str: "text"}[kind]
    limits = f" from {low:g} to {high:g} {option.unit}".rstrip() if option.limits else ""
    raise InputError(f"{option.name} must be {noun}{limits}, not {value!r}")


def settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the values that are keywords of `Tracker.configure`."""
    return {setting.name: values[setting.name] for setting in SETTINGS}


def tracker_keywords(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords, besides the preset, of `Tracker` and `Tracker3D`."""
    return {"model": values["model"] or None, "backend": values["backend"], **settings(values)}
