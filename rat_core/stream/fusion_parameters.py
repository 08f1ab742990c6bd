"""The parameters of the fusion node, which has a group of them for each sensor that it is given."""

import re
from collections.abc import Mapping
from pathlib import Path
from posixpath import dirname, join
from typing import Any

from rat_core.errors import InputError
from rat_core.formats import config
from rat_core.stream.parameters import OPTIONS, Option, checked, resolve
from rat_core.tracking.fusion.presets import PRESETS

NODE_NAME = "fusion"
MAX_SENSORS = 32
SENSORS = Option(
    "sensors", ["detections_3d"], "Each sensor's name, by default also its topic.", read_only=True
)
INPUTS = {
    "detections": "Its topic; empty for its name.",
    **{
        name: f"A camera's {name} topic; empty for that name beside its detections."
        for name in ("camera_info", "image", "embeddings", "depth")
    },
}
TRUST = {
    "starts_tracks": "If false, it only continues tracks that other sensors have started.",
    "trusts_size": "If false, its 3D boxes give only a position, as a radar's do.",
    "trusts_class": "If false, its classes count only for a track that has none.",
    "trusts_yaw": "If false, the heading comes from other sensors or from the velocity.",
}
# The camera node's parameters that each sensor has for itself.
CAMERA_OPTIONS = {
    **{name: f"camera.{name}" for name in ("use_images", "rectified", "height")},
    **{name: name for name in OPTIONS if name.startswith("letterbox.")},
}
_CAMERA_NODE_ONLY = ("camera.prefer_tf", "camera.pitch", "ground.max_range", "prediction.horizon")
_OWN = (
    Option("preset", "default", f"One of {', '.join(PRESETS)}.", live=False),
    SENSORS,
    Option(
        "output.rate",
        0.0,
        "Publish at this rate, predicted to the present; 0 answers each input.",
        "Hz",
        (0, 1000),
        live=False,
    ),
    Option("output.autoware", False, "Publish Autoware's `tracked_objects`.", live=False),
)
_TOPIC = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def fusion_options(given: Mapping[str, Any]) -> dict[str, Option]:
    """Every parameter's declaration, for the `sensors` among the `given` values."""
    left_out = {*CAMERA_OPTIONS.values(), *_CAMERA_NODE_ONLY}
    options = {name: option for name, option in OPTIONS.items() if name not in left_out}
    options |= {option.name: option for option in _OWN}
    names = checked(SENSORS, given.get("sensors", SENSORS.default))
    if not 0 < len({name.lstrip("/") for name in names}) == len(names) <= MAX_SENSORS:
        raise InputError(f"sensors must be 1 to {MAX_SENSORS} different names, not {names}")
    for name in names:
        if not _TOPIC.fullmatch(name):
            raise InputError(f"a sensor's name must be written like a topic's, not as {name!r}")
        own = [
            *(Option(key, "", text) for key, text in INPUTS.items()),
            *(Option(key, True, text) for key, text in TRUST.items()),
            *(OPTIONS[theirs]._replace(name=key) for key, theirs in CAMERA_OPTIONS.items()),
        ]
        for option in own:
            full_name = f"sensor.{name}.{option.name}"
            options[full_name] = option._replace(name=full_name, live=False)
    for name in sorted(given.keys() - options.keys()):
        if name.startswith("sensor."):
            keys = ", ".join([*INPUTS, *TRUST, *CAMERA_OPTIONS])
            raise InputError(f"there is no {name!r}: the sensors are {names}, and each has {keys}")
    return options


def resolve_fusion(given: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter's value: the one `given`, checked, or else its default."""
    return resolve(given, fusion_options(given))


def sensor_topics(options: Mapping[str, Any], name: str) -> dict[str, str]:
    """The topic of each of a sensor's `INPUTS`."""
    detections = options[f"sensor.{name}.detections"] or name
    topics = {k: options[f"sensor.{name}.{k}"] or join(dirname(detections), k) for k in INPUTS}
    return topics | {"detections": detections}


def overlay_topic(sensor: str) -> str:
    return f"track_overlay/{sensor.lstrip('/')}"


def read_fusion_parameters(path: Path | str, *, required: bool) -> dict[str, Any] | None:
    """A file's values for the fusion node; None if it lists no `sensors` and is not `required`."""
    sections = config._sections(path)
    owners = [node for node in sections if node.endswith(f"/{NODE_NAME}")]
    others = [node for node in sections if "sensors" in sections[node]]
    owners += [node for node in others if node.endswith("*") or len(sections) == 1]
    if not (owners or required):
        return None
    node = owners[0] if owners else f"/{NODE_NAME}"
    own = config._sections_for(node, sections, path).values()
    given = {name: value for section in own for name, value in section.items()}
    options = fusion_options(given)
    merged = config._merge(sections, node, {*options, *OPTIONS}, path)  # the file may serve both
    return {name: value for name, value in merged.items() if name in options}
