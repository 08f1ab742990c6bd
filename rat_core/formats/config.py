"""Config files: ROS 2 parameter YAML, or a flat YAML mapping of names to values."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from rat_core.errors import InputError
from rat_core.tracking.settings import DECLARED, Settings

CONFIG_FORMAT = 1
NODE_NAME = "tracker"

Parameters = dict[str, Any]  # by dotted name
Sections = dict[str, Parameters]  # by absolute node name, which may hold wildcards

_SETTINGS = tuple(setting.name for setting in DECLARED)
_KEYWORDS = ("preset", "model", "backend", *_SETTINGS)
# What ROS gives every node, and the detector node's own, which is launched with the same file.
_ALSO_ALLOWED = re.compile(
    r"use_sim_time|start_type_description_service|qos_overrides\..*|min_score"
)
# Many nodes have these, so they do not show that a section is the tracker's.
_COMMON_NAMES = {"model", "backend", "max_detections", "autostart", "camera.height"}
_OTHER_TRACKERS_NAMES = dict.fromkeys(("max_age", "max_time_lost", "track_buffer"), "max_hidden")


def read_parameters(
    path: Path | str, names: Collection[str], topic: str | None = None
) -> Parameters:
    """Read the tracker node's parameters from a file that may hold other nodes' too.

    Sections apply as in ROS: in file order, with `*` for one part of a name and `**` for any.

    Args:
        path: A ROS parameter file, or a flat YAML mapping.
        names: The node's parameters, besides the `Tracker` keywords.
        topic: The detections topic. If the file has several trackers, its namespace picks one.

    Returns:
        The values by dotted name, such as `camera.height`. Their types are not checked.

    Raises:
        InputError: A name is unknown, or the file's trackers differ and none was picked.
    """
    return _read(path, names, topic, lambda name: True)


def load_settings(
    path: Path | str, names: Collection[str] = (), topic: str | None = None
) -> Parameters:
    """Read and check the `Tracker` keywords in a file. The arguments are `read_parameters`'s."""
    given = _read(path, names, topic, lambda name: name in _KEYWORDS)
    try:
        Settings().changed(**{name: given[name] for name in _SETTINGS if name in given})
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    # ROS has no null, so its files say "no model" with an empty string.
    return {name: value for name, value in given.items() if value != ""}


def dump_settings(keywords: Mapping[str, Any]) -> str:
    """Return `Tracker` keywords as the text of a ROS parameter file for a node of any name."""
    types = {setting.name: setting.type for setting in DECLARED}
    parameters = {
        name: types.get(name, str)(value) for name, value in keywords.items() if value is not None
    }
    section = {"config_format": CONFIG_FORMAT, **parameters}
    return yaml.safe_dump({"/**": {"ros__parameters": section}}, sort_keys=False)


def require_section(path: Path | str, node: str) -> None:
    """Refuse a file that ROS would ignore for `node`, a full name such as "/front/tracker"."""
    _sections_for(node, _sections(path), path)


def _read(
    path: Path | str, names: Collection[str], topic: str | None, is_wanted: Callable[[str], bool]
) -> Parameters:
    sections, known = _sections(path), {*names, *_KEYWORDS, "config_format"}
    nodes = _tracker_nodes(sections, known)
    if topic:
        namespace = PurePosixPath("/", topic).parent
        nodes = [node for node in nodes if PurePosixPath(node).parent == namespace] or nodes
    first, *others = (
        {n: value for n, value in _merge(sections, node, known, path).items() if is_wanted(n)}
        for node in nodes
    )
    if differing := {n for other in others for n in first | other if first.get(n) != other.get(n)}:
        raise InputError(
            f"{path} gives {' and '.join(nodes)} different values of "
            f"{', '.join(sorted(differing))}; name a detections topic in one's namespace, "
            "or give a file with one tracker's section"
        )
    return first


def _sections(path: Path | str) -> Sections:
    try:
        loader = yaml.SafeLoader(Path(path).read_bytes())
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path} must hold a mapping of setting names to values")
        leaves = list(_leaves(loader, root))
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"cannot read the settings in {path}: {error}") from error
    if not any("ros__parameters" in keys for keys, _ in leaves):
        return {"/**": {".".join(keys): value for keys, value in leaves}}
    sections: Sections = {}
    for keys, value in leaves:
        if "ros__parameters" not in keys:
            raise InputError(f"{path}: {'.'.join(keys)} is not under a node's ros__parameters")
        split = keys.index("ros__parameters")
        node = "/" + ("/".join(filter(None, (key.strip("/") for key in keys[:split]))) or "**")
        section = sections.setdefault(node, {})
        if name := ".".join(keys[split + 1 :]):
            section[name] = value
    return sections


def _leaves(
    loader: yaml.SafeLoader, node: yaml.Node, keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    # Not a dict: ROS merges a key that is repeated, as `/**` is in files that were joined.
    if isinstance(node, yaml.MappingNode):
        loader.flatten_mapping(node)
        for key, child in node.value:
            yield from _leaves(loader, child, (*keys, str(key.value)))
    else:
        yield keys, loader.construct_object(node, deep=True)


def _tracker_nodes(sections: Sections, known: set[str]) -> list[str]:
    """The names of the nodes that may be the tracker. Their namespaces may hold wildcards."""
    nodes = [node for node in sections if node.endswith(f"/{NODE_NAME}")]
    nodes = nodes or [node for node in sections if _is_mostly_known(sections[node], known)]
    nodes = nodes or (list(sections) if len(sections) == 1 else [f"/{NODE_NAME}"])
    # Beside `/front/tracker`, `/**/tracker` is no further node.
    general = {a for a in nodes for b in nodes if _matches(a, b) and not _matches(b, a)}
    return [node for node in nodes if node not in general]


def _is_mostly_known(section: Parameters, known: set[str]) -> bool:
    """Whether this is the section of a tracker that was given another name."""
    names = {name for name in section if not _ALSO_ALLOWED.fullmatch(name)}
    return bool(names & known - _COMMON_NAMES) and len(names & known) >= len(names - known)


def _matches(pattern: str, node: str) -> bool:
    parts = {"*": "/(?!\\*\\*)[^/]+", "**": "(/[^/]+)*"}
    regex = "".join(parts.get(part, "/" + re.escape(part)) for part in pattern[1:].split("/"))
    return re.fullmatch(regex, node) is not None


def _sections_for(node: str, sections: Sections, path: Path | str) -> Sections:
    own = {pattern: section for pattern, section in sections.items() if _matches(pattern, node)}
    if not own:
        raise InputError(f"{path} has no section for {node}, only {', '.join(sections)}")
    return own


def _merge(sections: Sections, node: str, known: set[str], path: Path | str) -> Parameters:
    """The parameters that one node gets, with their names checked."""
    own = _sections_for(node, sections, path)
    merged = {}
    for pattern, section in own.items():
        is_shared = pattern.endswith("*") and len(own) < len(sections)
        for name, value in section.items():
            if name in known or _ALSO_ALLOWED.fullmatch(name):
                merged[name] = value
            elif meant := _likely_meant(name, known):
                raise InputError(f"{path}: there is no setting {name!r}; try {meant}")
            elif not is_shared:
                raise InputError(f"{path}: there is no setting {name!r}; see `rat track --help`")
    if (version := merged.get("config_format", CONFIG_FORMAT)) != CONFIG_FORMAT:
        raise InputError(
            f"{path} has config format {version!r}, and this release reads {CONFIG_FORMAT}"
        )
    return merged


def _likely_meant(name: str, known: set[str]) -> str | None:
    close = get_close_matches(name.lower(), known, n=1, cutoff=0.85)
    return close[0] if close else _OTHER_TRACKERS_NAMES.get(name)
