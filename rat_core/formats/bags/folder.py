"""What a ROS 2 bag looks like on disk: a folder of storage files, or one such file alone."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from rat_core.errors import InputError

METADATA = "metadata.yaml"
MAKER_KEY = "rat_tracker_ros"  # in the metadata's custom data
STORAGES = {".mcap": "mcap", ".db3": "sqlite3"}

_STORAGE_NAME = re.compile(r"(?P<stem>.*?)(_(?P<part>\d+))?\.(mcap|db3)(\.zstd)?", re.IGNORECASE)


def is_bag(path: Path) -> bool:
    """Whether `path` is one bag, finished or not; a folder of bags is not one."""
    if not path.is_dir():
        return path.is_file() and bool(_STORAGE_NAME.fullmatch(path.name))
    if read_metadata(path):
        return True
    # Without metadata, only the recorder's naming tells the parts of one bag from several bags.
    parts = _numbered_parts(path)
    if not parts or any(child.is_dir() for child in path.iterdir()):
        return False
    return len(parts) == 1 or {stem for stem, _, _ in parts} == {path.resolve().name}


def require_bag(path: Path) -> None:
    """Raise unless `path` is one bag."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not is_bag(path):
        hint = "; convert it with rosbags-convert" if path.suffix == ".bag" else ""
        raise InputError(f"{path} is not a ROS 2 bag (.mcap or .db3, or their folder){hint}")


def find_bags(path: Path) -> list[Path]:
    """The bag at `path`, or every bag under it."""
    try:
        if is_bag(path):
            return [path]
        children = sorted(path.iterdir()) if path.is_dir() else []
    except PermissionError:  # it may be a bag, so it must fail as one, and not stop the others
        return [] if path.name == "lost+found" else [path]
    return [bag for child in children if not child.name.startswith(".") for bag in find_bags(child)]


def name_bags(path: Path, skip: Callable[[Path], bool] | None = None) -> list[tuple[str, Path]]:
    """The bag at `path`, or those under it but for any to `skip`, with their results' names."""
    bags = [bag for bag in find_bags(path) if bag == path or not (skip and skip(bag))]
    names = [bag_name(bag) for bag in bags]
    if len(set(names)) < len(names):  # as in robot1/monday and robot2/monday
        names = ["_".join((*bag.relative_to(path).parent.parts, bag_name(bag))) for bag in bags]
    return list(zip(names, bags, strict=True))


def read_metadata(bag: Path) -> dict[str, Any]:
    """The content of a bag's metadata file; empty if that is missing or was cut off."""
    try:
        content = yaml.safe_load((bag / METADATA).read_bytes())["rosbag2_bagfile_information"]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return {}
    return content if isinstance(content, dict) else {}


def maker_of(bag: Path) -> str | None:
    """Which of this package's commands wrote the bag, if one did."""
    custom = read_metadata(bag).get("custom_data")
    return custom.get(MAKER_KEY) if isinstance(custom, dict) else None


def bag_name(bag: Path) -> str:
    """What a bag is called in results."""
    return bag.name if bag.is_dir() else Path(bag.name.removesuffix(".zstd")).stem


def storage_files(bag: Path) -> list[Path]:
    """A bag's storage files in recording order, including listed ones that are missing."""
    if not bag.is_dir():
        return [bag]
    names = read_metadata(bag).get("relative_file_paths")
    listed = [bag / Path(str(name)).name for name in names] if isinstance(names, list) else []
    parts = _numbered_parts(bag)
    stems = {stem for stem, _, file in parts if file in listed}
    # Metadata that was cut off may list only the first parts.
    files = [file for stem, _, file in parts if stem in stems or not stems]
    files = list(dict.fromkeys(listed + files)) if stems else files
    # A recorder that died while compressing leaves the whole file beside the start of its copy.
    return [file for file in files if file.with_suffix("") not in files]


def _numbered_parts(folder: Path) -> list[tuple[str, int, Path]]:
    return sorted(
        (name["stem"], int(name["part"] or 0), file)
        for file in folder.iterdir()
        if (name := _STORAGE_NAME.fullmatch(file.name))
        and file.is_file()
        and not file.name.startswith(".")
    )
