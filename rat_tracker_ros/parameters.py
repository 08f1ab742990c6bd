"""The node's parameters: the tracker's settings, and those that only a live node has."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from math import pi
from typing import Any, NamedTuple

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from rat_core.errors import InputError
from rat_core.formats.config import CONFIG_FORMAT
from rat_core.runtime.names import BACKENDS
from rat_core.tracking.settings import DECLARED, PRESETS


class Option(NamedTuple):
    name: str
    default: Any
    help: str
    unit: str = ""
    limits: tuple[float, float] | None = None
    live: bool = True  # False: it is read when the node is configured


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
            "After this long without input, the diagnostics say that it is silent.",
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
            "The frame that motion is measured in, while TF gives it. Its z must be up.",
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
    )
}


def declare(node: Node, options: Mapping[str, Option] = OPTIONS) -> dict[str, Any]:
    """Declare every parameter, and return the values that the node was started with."""
    given = node._parameter_overrides  # the only way to see them before they are declared
    for name in given.keys() - options.keys():
        # A file may hold other nodes' parameters too, so only a near miss is taken for a typo.
        for meant in get_close_matches(name.lower(), options, n=1, cutoff=0.85):
            raise InputError(f"there is no parameter {name!r}; try {meant}")
    values = {}
    for name, option in options.items():
        values[name] = checked(option, given[name].value if name in given else option.default)
        node.declare_parameter(name, values[name], _descriptor(option), ignore_override=True)
    return values


def changed(
    changes: Iterable[Parameter],
    current: Mapping[str, Any],
    locked: str | None,
    options: Mapping[str, Option] = OPTIONS,
) -> dict[str, Any]:
    """The new values. `locked` says why those that are not live cannot change now, if so."""
    values = {}
    for change in changes:
        if option := options.get(change.name):
            values[option.name] = value = checked(option, change.value)
            if locked and not option.live and value != current[option.name]:
                raise InputError(f"{option.name} {locked}")
    return values


def checked(option: Option, value: Any) -> Any:
    """The value as the option's type. People write 2 for 2.0, which ROS alone would refuse."""
    kind = type(option.default)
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
    return {setting.name: values[setting.name] for setting in SETTINGS}


def _descriptor(option: Option) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=option.help + (f" Unit: {option.unit}." if option.unit else ""),
        additional_constraints="" if option.live else "Changes only while unconfigured.",
        dynamic_typing=True,  # `checked` has the last word on types
    )
    if option.limits and isinstance(option.default, float):
        low, high = map(float, option.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif option.limits:
        low, high = map(int, option.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor
