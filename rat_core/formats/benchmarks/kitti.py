"""KITTI tracking: one file per sequence in each folder, frames from 0, at 10 Hz."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.benchmarks.kitti_sensors import BOX_3D, CAMERA, LIDAR
from rat_core.formats.boxes3d import wrapped
from rat_core.formats.sensors import choose_sensors
from rat_core.formats.sequence import MAX_FRAMES, Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text.columns import BoxFile, Layout
from rat_core.formats.text.rows import TextTable, read_text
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
_CORNERS = ("left", "top", "right", "bottom")
_LABELS = Layout(
    ("frame", "id", "class", "truncation", "occlusion", "alpha", *_CORNERS, *BOX_3D, "score"),
    required=10,
)
_DETECTIONS = Layout(("frame", *_CORNERS, "score"), required=6)
_AB3DMOT = Layout(("frame", "class", *_CORNERS, "score", *BOX_3D, "alpha"), required=15)
_AB3DMOT_CLASSES = np.array(["pedestrian", "car", "cyclist"])  # numbered from 1
_UNKNOWN_3D = (-1, -1, -1, -1000, -1000, -1000, -10, -10)  # the box, then alpha

Files = dict[Path, str]  # of detections, each with the class that its folder's name gives


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The sequences of a KITTI folder, or the one whose label file `path` is."""
    one_file = path.parent.name == "label_02" and path.is_file()
    root = path.parent.parent if one_file else path
    seqmaps = sorted(root.glob("evaluate_tracking.seqmap*"))
    if not (seqmaps or any((root / part).is_dir() for part in ("label_02", "image_02", "oxts"))):
        return []
    lengths = _stated_lengths(seqmaps)
    try:
        # Without a seqmap, the detections are needed to find the lengths.
        folders = _sensor_folders(root, options) if options.with_detections or not lengths else {}
    except InputError:
        if options.with_detections:
            raise
        folders = {}
    files = visible_files(root / "label_02", ".txt") or visible_files(root / "image_02")
    files = files or visible_files(root / "oxts", ".txt")
    names = [path.stem] if one_file else sorted(lengths) or [file.stem for file in files]
    single = [place for places in folders.values() for place in places if place.is_file()]
    if len(names) > 1 and single:
        raise InputError(f"{single[0]} is one file, but {root} has several sequences")
    sources = []
    for name in names:
        detections = {
            sensor: {p if p.is_file() else p / f"{name}.txt": label for p, label in places.items()}
            for sensor, places in folders.items()
        }
        # Results are named like every other file of the sequence, and must replace none of them.
        namesakes = [root / part / f"{name}.txt" for part in ("label_02", "calib", "oxts")]
        pictures = [root / part / name for part in ("image_02", "depth_02")]
        tracked = [file for each in detections.values() for file in each]
        own = (*namesakes, root / "det", root / "det3d", *pictures, *tracked, *seqmaps)
        reader = partial(_read, root, name, lengths.get(name), detections)
        sources.append(Source(name, "KITTI", own, reader, options))
    return sources


def read_results(path: Path, sequence: Sequence) -> BoxTable:
    """Read one sequence's tracks from KITTI result rows."""
    file = BoxFile(path, _LABELS)
    frames, classes = file.frames(0, sequence.length), _classes(file)
    ids, boxes = file.identities(frames, among=classes != "dontcare")
    table = BoxTable.build(frames, boxes, file.scores(), ids, classes, _boxes_3d(file))
    return table[table.classes != "dontcare"]


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """The lines of a submission, with the development kit's marks for unknown 3D values."""
    classes = np.char.lower(tracks.classes)
    unknown = sorted(set(classes.tolist()) - set(CLASSES))
    if unknown:
        found = f"the class {unknown[0]!r}" if unknown[0] else "no class (give one with --label)"
        raise InputError(f"{sequence.name}: tracks have {found}; KITTI's are {', '.join(CLASSES)}")
    solids = np.broadcast_to(np.array(_UNKNOWN_3D, float), (len(tracks), len(_UNKNOWN_3D)))
    if kitti_sensors.has_3d_box(tracks).any():
        *_, x, _, z, rotation = columns = [tracks.extras[name] for name in BOX_3D]
        solids = np.column_stack([*columns, wrapped(rotation - np.arctan2(x, z))]).round(4)
    boxes = np.hstack([tracks.boxes, solids]).tolist()
    rows = zip(tracks.frames, tracks.ids, classes, boxes, tracks.scores, strict=True)
    for frame, track, label, (*box, alpha), score in rows:
        numbers = " ".join(f"{value:.10g}" for value in (alpha, *box))
        yield f"{frame} {track} {label.capitalize()} -1 -1 {numbers} {score:.6g}\n"


def _sensor_folders(root: Path, options: ReadOptions) -> dict[str, Files]:
    """The folders of detections for each sensor that is tracked."""
    available = [LIDAR, CAMERA] if options.lidar else [CAMERA]
    asked = options.sensors or ((LIDAR,) if options.lidar and not options.fuse else None)
    if asked and LIDAR in asked and not options.lidar:
        raise InputError(f"name the lidar's detections under {root / 'det3d'} with --lidar")
    chosen = choose_sensors(available, asked, root.name)
    if options.detections and CAMERA not in chosen:
        raise InputError("--detections names the camera's detections; add --fuse to track them")
    places = {LIDAR: (root / "det3d", options.lidar), CAMERA: (root / "det", options.detections)}
    folders = {sensor: _detection_folders(*places[sensor], options.label) for sensor in chosen}
    if (options.lidar or options.sensors) and (empty := [s for s in chosen if not folders[s]]):
        raise InputError(f"the {empty[0]} has no detections under {places[empty[0]][0]}")
    return folders


def _detection_folders(parent: Path, which: str | None, label: str | None) -> Files:
    """The folders to track, each with the class that its name gives, if any."""
    places = (base / which for base in (parent, parent.parent, Path.cwd())) if which else ()
    top = next((place for place in places if place.exists()), None) if which else parent
    if top is None:
        known = ", ".join(folder.name for folder in visible_files(parent)) or "nothing"
        raise InputError(f"no detections at {which}; {parent} holds {known}")
    if top.is_file() or visible_files(top, ".txt"):
        return {top: label or _class_named(top.parent if top.is_file() else top)}
    folders = {folder: _class_named(folder) for folder in visible_files(top) if folder.is_dir()}
    labels = list(folders.values())
    if len(labels) > 1 and (len(set(labels)) < len(labels) or "" in labels):
        known = ", ".join(folder.name for folder in folders)
        option = "--detections" if parent.name == "det" else "--lidar"
        raise InputError(f"{top} is not one folder per class; choose with {option}: {known}")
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
    root: Path, name: str, stated: int | None, files: dict[str, Files], options: ReadOptions
) -> Sequence:
    tables = {
        sensor: _read_sensor(name, own, stated, sensor == LIDAR)
        for sensor, own in files.items()
        if own
    }
    labels = root / "label_02" / f"{name}.txt"
    wanted = labels.is_file() and (options.with_truth or stated is None)
    truth = _read_truth(labels, stated) if wanted else None
    pictures = numbered_pictures(root / "image_02" / name, first=0)
    ends = [len(pictures), truth.end if truth else 0, *(table.end for table in tables.values())]
    if not stated and (oxts := root / "oxts" / f"{name}.txt").is_file():
        ends.append(len(TextTable(oxts)))
    length = stated or max(ends)
    sequence = Sequence(
        name=name,
        length=length,
        stamps=regular_stamps(length, options.fps or RATE),
        detections=tables.get(CAMERA),
        truth=truth,
        benchmark="KITTI",
        images=picture_reader(pictures),
        numbers=np.arange(length),
    )
    if not options.in_metres:
        return sequence
    # Sensors must agree on a class's name, and label rows capitalise it.
    tables = {sensor: replace(t, classes=np.char.lower(t.classes)) for sensor, t in tables.items()}
    sensors = kitti_sensors.read_sensors(root, sequence)
    sensors = tuple(replace(sensor, detections=tables.get(sensor.name)) for sensor in sensors)
    sequence = replace(sequence, sensors=sensors)
    return kitti_sensors.as_rig(sequence) if options.distance else sequence


def _read_sensor(name: str, files: Files, length: int | None, in_metres: bool) -> BoxTable:
    tables = []
    for path, label in files.items():
        if not path.is_file():
            raise InputError(f"{name}: there are no detections at {path}")
        file, classes = open_detections(path)
        if in_metres and len(file.text) and "rotation3d" not in file:
            raise file.text.error(0, "expected 3D boxes, in label rows or AB3DMOT's 15 columns")
        extras = {name: file.numbers(name) for name in BOX_3D if in_metres}
        table = file.detections(file.frames(0, length), classes, extras).labelled(label)
        if in_metres and len(table) and not kitti_sensors.has_3d_box(table).any():
            raise InputError(f"{path}: no row has a 3D box")
        tables.append(kitti_sensors.in_lidar_frame(table) if in_metres else table)
    return BoxTable.concatenate(tables)


def open_detections(path: Path) -> tuple[BoxFile, NDArray[np.str_]]:
    """A file in any of the layouts in use, and its rows' classes."""
    file = BoxFile(path, _LABELS, _DETECTIONS)
    classes = file.classes()
    # A label row has a class name in its third column, where other formats have a number.
    is_label = file.layout is _LABELS and all(name[:1].isalpha() for name in set(classes.flat))
    if file.header or is_label or file.text.width <= _DETECTIONS.required:
        return file, classes
    if file.text.width != _AB3DMOT.required:
        expected = "frame,x1,y1,x2,y2,score, a label row, AB3DMOT's 15 columns, or a header"
        raise file.text.error(0, f"expected {expected}")
    file = BoxFile(path, _AB3DMOT)
    numbers = file.whole_numbers("class")
    file.require(np.isin(numbers, [1, 2, 3]), "class", "AB3DMOT's classes are 1 to 3, not {}")
    return file, _AB3DMOT_CLASSES[numbers - 1]


def _read_truth(path: Path, length: int | None) -> BoxTable:
    file = BoxFile(path, _LABELS)
    frames, classes = file.frames(0, length), _classes(file)
    ids, boxes = file.identities(frames, among=classes != "dontcare")
    extras = {name: file.numbers(name) for name in ("truncation", "occlusion")} | _boxes_3d(file)
    scored = (
        (np.trunc(extras["occlusion"]) <= MAX_OCCLUSION)
        & (np.trunc(extras["truncation"]) <= MAX_TRUNCATION)
        & (classes != "dontcare")
    )
    return BoxTable.build(frames, boxes, scored, ids, classes, extras)


def _boxes_3d(file: BoxFile) -> dict[str, NDArray[np.float64]]:
    return {name: file.numbers(name) for name in BOX_3D if name in file}


def _classes(file: BoxFile) -> NDArray[np.str_]:
    names = (name.lower() for name in file.classes().tolist())
    classes = np.array([_SYNONYMS.get(name, name) for name in names], np.str_)
    file.require(np.isin(classes, CLASSES), "class", "'{}' is not one of KITTI's classes")
    return classes
