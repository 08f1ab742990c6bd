"""KITTI tracking: one file per sequence in each folder, frames from 0, at 10 Hz."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.sequence import MAX_FRAMES, Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text.columns import BoxFile, Layout
from rat_core.formats.text.rows import read_text
from rat_core.formats.video import numbered_pictures, picture_reader

SUFFIX = ".txt"
RATE = 10.0  # Hz
# In the order of TrackEval's numbers for them, from 1. "person" is a person sitting.
CLASSES = ("car", "van", "truck", "pedestrian", "person", "cyclist", "tram", "misc", "dontcare")
MAX_OCCLUSION, MAX_TRUNCATION = 2, 0  # objects above these levels are not scored

_SYNONYMS = {"person_sitting": "person", "car_2": "car"}
_FOLDER_WORDS = {"ped": "pedestrian", "person": "pedestrian", "cyc": "cyclist"} | {
    name: name for name in ("car", "van", "truck", "pedestrian", "cyclist", "tram")
}
_BOX_3D = ("height3d", "width3d", "length3d", "x3d", "y3d", "z3d", "rotation3d")
_CORNERS = ("left", "top", "right", "bottom")
_LABELS = Layout(
    ("frame", "id", "class", "truncation", "occlusion", "alpha", *_CORNERS, *_BOX_3D, "score"),
    required=10,
)
_DETECTIONS = Layout(("frame", *_CORNERS, "score"), required=6)
_AB3DMOT = Layout(("frame", "class", *_CORNERS, "score", *_BOX_3D, "alpha"), required=15)
_AB3DMOT_CLASSES = np.array(["pedestrian", "car", "cyclist"])  # numbered from 1


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The sequences of a KITTI folder, or the one whose label file `path` is."""
    one_file = path.parent.name == "label_02" and path.is_file()
    root = path.parent.parent if one_file else path
    seqmaps = sorted(root.glob("evaluate_tracking.seqmap*"))
    if not (seqmaps or any((root / part).is_dir() for part in ("label_02", "image_02"))):
        return []
    lengths = _stated_lengths(seqmaps)
    try:
        # Without a seqmap, the detections are needed to find the lengths.
        folders = (
            _detection_folders(root, options) if options.with_detections or not lengths else {}
        )
    except InputError:
        if options.with_detections:
            raise
        folders = {}
    files = visible_files(root / "label_02", ".txt") or visible_files(root / "image_02")
    names = [path.stem] if one_file else sorted(lengths) or [file.stem for file in files]
    if len(names) > 1 and any(place.is_file() for place in folders):
        raise InputError(f"{options.detections} is one file, but {root} has several sequences")
    sources = []
    for name in names:
        detections = {
            place if place.is_file() else place / f"{name}.txt": label
            for place, label in folders.items()
        }
        # Results are named like every other file of the sequence, and must replace none of them.
        namesakes = [root / part / f"{name}.txt" for part in ("label_02", "calib", "oxts")]
        own = (*namesakes, root / "det", root / "image_02" / name, *detections, *seqmaps)
        reader = partial(_read, root, name, lengths.get(name), detections)
        sources.append(Source(name, "KITTI", own, reader, options))
    return sources


def read_results(path: Path, sequence: Sequence) -> BoxTable:
    """Read one sequence's tracks from KITTI result rows."""
    file = BoxFile(path, _LABELS)
    frames, classes = file.frames(0, sequence.length), _classes(file)
    ids, boxes = file.identities(frames, among=classes != "dontcare")
    table = BoxTable.build(frames, boxes, file.scores(), ids, classes)
    return table[table.classes != "dontcare"]


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """The lines of a submission, with the development kit's marks for unknown 3D values."""
    classes = np.char.lower(tracks.classes)
    unknown = sorted(set(classes.tolist()) - set(CLASSES))
    if unknown:
        found = f"the class {unknown[0]!r}" if unknown[0] else "no class (give one with --label)"
        raise InputError(f"{sequence.name}: tracks have {found}; KITTI's are {', '.join(CLASSES)}")
    rows = zip(
        tracks.frames, tracks.ids, classes, tracks.boxes.tolist(), tracks.scores, strict=True
    )
    for frame, track, label, (x1, y1, x2, y2), score in rows:
        yield (
            f"{frame} {track} {label.capitalize()} -1 -1 -10 {x1:.10g} {y1:.10g} {x2:.10g} "
            f"{y2:.10g} -1 -1 -1 -1000 -1000 -1000 -10 {score:.6g}\n"
        )


def _detection_folders(root: Path, options: ReadOptions) -> dict[Path, str]:
    """The folders to track, each with the class that its name gives, if any."""
    if options.detections:
        places = (base / options.detections for base in (root / "det", root, Path.cwd()))
        top = next((place for place in places if place.exists()), None)
        if top is None:
            known = ", ".join(folder.name for folder in visible_files(root / "det")) or "nothing"
            raise InputError(f"no detections at {options.detections}; {root / 'det'} holds {known}")
    else:
        top = root / "det"
    if top.is_file() or visible_files(top, ".txt"):
        return {top: options.label or _class_named(top.parent if top.is_file() else top)}
    folders = {folder: _class_named(folder) for folder in visible_files(top) if folder.is_dir()}
    labels = list(folders.values())
    if len(labels) > 1 and (len(set(labels)) < len(labels) or "" in labels):
        known = ", ".join(folder.name for folder in folders)
        raise InputError(f"{top} is not one folder per class; choose with --detections: {known}")
    return folders


def _class_named(folder: Path) -> str:
    words = (word.removesuffix("s") for word in re.findall("[a-z]+", folder.name.lower()))
    return next((_FOLDER_WORDS[word] for word in words if word in _FOLDER_WORDS), "")


def _stated_lengths(seqmaps: list[Path]) -> dict[str, int]:
    """Each sequence's length, from rows of `name empty 0 length`."""
    lengths: dict[str, int] = {}
    for path in seqmaps:
        for number, line in enumerate(read_text(path).split("\n"), start=1):
            if not (cells := line.replace(",", " ").split()):
                continue
            is_row = len(cells) == 4 and cells[0].isprintable() and cells[3].isdecimal()
            if not is_row or float(cells[3]) > MAX_FRAMES:
                raise InputError(f"{path}, line {number}: expected a row like '0000 empty 0 154'")
            name, length = Path(cells[0]).name, int(cells[3])
            if lengths.setdefault(name, length) != length:
                raise InputError(f"{path} gives {name} another length than an earlier row does")
    return lengths


def _read(
    root: Path, name: str, stated: int | None, files: dict[Path, str], options: ReadOptions
) -> Sequence:
    tables = []
    for path, label in files.items():
        if not path.is_file():
            raise InputError(f"{name}: there are no detections at {path}")
        tables.append(_read_detections(path, stated).labelled(label))
    labels = root / "label_02" / f"{name}.txt"
    wanted = labels.is_file() and (options.with_truth or stated is None)
    truth = _read_truth(labels, stated) if wanted else None
    pictures = numbered_pictures(root / "image_02" / name, first=0)
    length = stated or max([len(pictures), truth.end if truth else 0, *(t.end for t in tables)])
    return Sequence(
        name=name,
        length=length,
        stamps=regular_stamps(length, options.fps or RATE),
        detections=BoxTable.concatenate(tables) if tables else None,
        truth=truth,
        benchmark="KITTI",
        images=picture_reader(pictures),
        numbers=np.arange(length),
    )


def _read_detections(path: Path, length: int | None) -> BoxTable:
    file = BoxFile(path, _LABELS, _DETECTIONS)
    classes = file.classes()
    # A label row has a class name in its third column, where other formats have a number.
    is_label = file.layout is _LABELS and all(name[:1].isalpha() for name in set(classes.flat))
    if file.header or is_label or file.text.width <= _DETECTIONS.required:
        return file.detections(file.frames(0, length), classes)
    if file.text.width != _AB3DMOT.required:
        expected = "frame,x1,y1,x2,y2,score, a label row, AB3DMOT's 15 columns, or a header"
        raise file.text.error(0, f"expected {expected}")
    file = BoxFile(path, _AB3DMOT)
    numbers = file.whole_numbers("class")
    file.require(np.isin(numbers, [1, 2, 3]), "class", "AB3DMOT's classes are 1 to 3, not {}")
    return file.detections(file.frames(0, length), _AB3DMOT_CLASSES[numbers - 1])


def _read_truth(path: Path, length: int | None) -> BoxTable:
    file = BoxFile(path, _LABELS)
    frames, classes = file.frames(0, length), _classes(file)
    ids, boxes = file.identities(frames, among=classes != "dontcare")
    names = ["truncation", "occlusion", *(name for name in _BOX_3D if name in file)]
    extras = {name: file.numbers(name) for name in names}
    scored = (
        (np.trunc(extras["occlusion"]) <= MAX_OCCLUSION)
        & (np.trunc(extras["truncation"]) <= MAX_TRUNCATION)
        & (classes != "dontcare")
    )
    return BoxTable.build(frames, boxes, scored, ids, classes, extras)


def _classes(file: BoxFile) -> NDArray[np.str_]:
    names = (name.lower() for name in file.classes().tolist())
    classes = np.array([_SYNONYMS.get(name, name) for name in names], np.str_)
    file.require(np.isin(classes, CLASSES), "class", "'{}' is not one of KITTI's classes")
    return classes
