"""Recognising what a path holds, and opening its sequences."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rat_core.errors import InputError
from rat_core.formats import footage, rig
from rat_core.formats.bags.folder import is_bag, name_bags
from rat_core.formats.benchmarks import bdd, kitti, mot
from rat_core.formats.detections import coco, joining, yolo
from rat_core.formats.sequence import Sequence, regular_stamps
from rat_core.formats.source import RIG, ReadOptions, Source, visible_files
from rat_core.formats.text import plain

_Finder = Callable[[Path, ReadOptions], list[Source]]


def find_sources(path: Path | str, options: ReadOptions | None = None) -> list[Source]:
    """The sequences at `path`, which is one of them or a folder of them."""
    path, options = Path(os.path.abspath(path)), options or ReadOptions()
    if options.detector:
        options = replace(options, with_detections=False)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    sources = _recognise(path, options)
    if not sources and options.detector and path.is_file():
        raise InputError(f"--detector needs a video, a folder of pictures or a bag, not {path}")
    if not sources:
        inner = [entry.name for entry in visible_files(path) if _holds_sequences(entry)]
        hint = f"try one of its folders: {', '.join(inner)}"
        expected = "expected videos, pictures, bags, CSV, rigs, MOTChallenge, KITTI or BDD100K"
        raise InputError(f"no sequences in {path}; {hint if inner else expected}")
    if options.in_metres and sources[0].benchmark not in ("KITTI", RIG):
        raise InputError(f"{path} is not KITTI or a rig, so it has no sensors or boxes in metres")
    if options.benchmark and sources[0].in_metres and options.benchmark != sources[0].benchmark:
        raise InputError(f"boxes in metres are not scored by {options.benchmark}'s rules")
    name, count = Counter(source.name for source in sources).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} holds {count} sequences called {name}; rename all but one")
    if options.detector and sources[0].in_metres:
        raise InputError("--detector gives boxes in one camera's image, and cannot track in metres")
    used = options.detector.files if options.detector else ()
    return [replace(source, files=source.files + used) for source in sources]


def open_sequences(path: Path | str, **options: Any) -> list[Sequence]:
    """Read every sequence at `path`, a sequence or a folder of them in any supported format.

    The keywords are the fields of `ReadOptions`, such as `detections`, `fps` and `half`.
    """
    return [source.open() for source in find_sources(path, ReadOptions(**options))]


def _recognise(path: Path, options: ReadOptions) -> list[Source]:
    if sources := _find_images_for_detections(path, options):
        return sources
    if options.first_frame is not None:
        raise InputError("--first-frame is for a video or pictures whose --detections come apart")
    if is_bag(path):
        return _find_bags(path, options)
    if options.detector:  # only what can have images, as results may lie beside a video
        return _first_found(
            path, options, kitti.find, mot.find, rig.find, bdd.find, footage.find, _find_bags
        )
    if coco.is_coco(path):
        return coco.find(path, options)
    finders = (kitti.find, rig.find, mot.find, bdd.find, plain.find, _find_bags)
    return _first_found(path, options, *finders, footage.find, coco.find, yolo.find)


def _find_images_for_detections(path: Path, options: ReadOptions) -> list[Source]:
    """Footage with any `--detections`, or a benchmark's sequences with another tool's."""
    if not options.detections or options.in_metres or is_bag(path):
        return []
    bare = joining.without_detections(options)
    if joining.is_foreign(Path(options.detections)):
        return joining.joined(_first_found(path, bare, kitti.find, mot.find, footage.find), options)
    # Videos often lie beside files of boxes. They are the data if the boxes come from elsewhere.
    sources = footage.find(path, bare)
    if sources and _first_found(path, options, kitti.find, rig.find, mot.find, bdd.find):
        return []
    return joining.joined(sources, options)


def _first_found(path: Path, options: ReadOptions, *finders: _Finder) -> list[Source]:
    return next(filter(None, (find(path, options) for find in finders)), [])


def _holds_sequences(folder: Path) -> bool:
    try:
        return folder.is_dir() and bool(_recognise(folder, ReadOptions(with_detections=False)))
    except (InputError, OSError):
        return False


def _find_bags(path: Path, options: ReadOptions) -> list[Source]:
    return [  # a lone sqlite3 file may have its newest rows in a write-ahead log
        Source(name, "plain", (bag, Path(f"{bag}-wal")), partial(_read_bag, bag), options)
        for name, bag in name_bags(path)
    ]


def _read_bag(path: Path, options: ReadOptions) -> Sequence:
    from rat_core.formats.bags.sequence import open_bag, open_camera  # compiles the message parser

    if options.images and options.with_detections:
        raise InputError("--images chooses the camera for a --detector, or for its results")
    if options.detector or options.images:
        sequence = open_camera(path, options.images)
    else:
        sequence = open_bag(path, options.detections, with_detections=options.with_detections)
    if options.fps:
        return replace(sequence, stamps=regular_stamps(sequence.length, options.fps))
    return sequence
