"""MOTChallenge 15, 16, 17 and 20, and DanceTrack: one folder per sequence, frames from 1."""

import configparser
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.sequence import MAX_FRAMES, Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text.columns import BoxFile, Layout
from rat_core.formats.text.rows import TextTable, read_text
from rat_core.formats.video import VIDEO_SUFFIXES, numbered_pictures, picture_reader, video_reader

SUFFIX = ".txt"
# In the order of their numbers in gt.txt, from 1.
CLASSES = (
    "pedestrian", "person_on_vehicle", "car", "bicycle", "motorbike", "non_mot_vehicle",
    "static_person", "distractor", "occluder", "occluder_on_ground", "occluder_full",
    "reflection", "crowd",
)  # fmt: skip
CLASS_AWARE = ("MOT16", "MOT17", "MOT20")  # these score pedestrians only
_BOX = ("frame", "id", "left", "top", "width", "height", "score")
_DETECTIONS = Layout((*_BOX, "class"), required=7)
_RESULTS = Layout(_BOX, required=6)
_TRUTH = Layout((*_BOX, "class", "visibility"), required=6)
_PARTS = ("seqinfo.ini", "gt/gt.txt", "det/det.txt")


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The sequence at `path`, or those directly under it. A file in its det/ or gt/ names it."""
    if path.is_file() and path.parent.name in ("det", "gt") and _is_sequence(path.parents[1]):
        if path.parent.name == "det":
            return find(path.parents[1], replace(options, detections=str(path)))
        if path.name == "gt.txt":
            return find(path.parents[1], options)
    folders = [path] if _is_sequence(path) else list(filter(_is_sequence, visible_files(path)))
    sources = []
    for folder in folders:
        detections = _detections_path(folder, options.detections, alone=len(folders) == 1)
        parts = ("seqinfo.ini", "gt", "det", "gmc.txt", "img1")
        others = filter(None, [detections, _video_in(folder), *_pictures_elsewhere(folder)])
        files = (*(folder / part for part in parts), *others)
        benchmark = _benchmark_named(folder.name) or "MOT17"
        sources.append(
            Source(folder.name, benchmark, files, partial(_read, folder, detections), options)
        )
    return sources


def open_detections(path: Path) -> tuple[BoxFile, NDArray[np.str_]]:
    """A det.txt, and its rows' classes."""
    file = BoxFile(path, _DETECTIONS)
    return file, _classes(file)


def read_results(path: Path, sequence: Sequence) -> BoxTable:
    """Read one sequence's tracks from MOTChallenge result rows."""
    file = BoxFile(path, _RESULTS)
    frames = file.frames(1, sequence.length)
    ids, boxes = file.identities(frames)
    return BoxTable.build(frames, boxes, file.scores(), ids)


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """The lines of a submission."""
    rows = zip(
        (tracks.frames + 1).tolist(),
        tracks.ids.tolist(),
        tracks.boxes.tolist(),
        tracks.scores.tolist(),
        strict=True,
    )
    for frame, track, (x1, y1, x2, y2), score in rows:
        box = f"{x1:.10g},{y1:.10g},{x2 - x1:.10g},{y2 - y1:.10g}"
        yield f"{frame},{track},{box},{score:.6g},-1,-1,-1\n"


def _is_sequence(folder: Path) -> bool:
    return any((folder / part).is_file() for part in _PARTS)


def _video_in(folder: Path) -> Path | None:
    return next((p for p in visible_files(folder, *VIDEO_SUFFIXES) if p.stem == "video"), None)


def _pictures_elsewhere(folder: Path) -> list[Path]:
    """The images under a custom imDir, listed singly because it may hold the results too."""
    with suppress(InputError, OSError):  # reported when the sequence is read
        name = _SequenceInfo(folder / "seqinfo.ini").text("imDir")
        if name not in ("", "img1"):
            return list(numbered_pictures(folder / name, first=1).values())
    return []


def _benchmark_named(name: str) -> str | None:
    match = re.match(r"mot(15|16|17|20)(?!\d)|dancetrack", name, re.IGNORECASE)
    return match and (f"MOT{match[1]}" if match[1] else "DanceTrack")


def _detections_path(folder: Path, wanted: str | None, *, alone: bool) -> Path | None:
    if wanted is None:
        usual = folder / "det" / "det.txt"
        return usual if usual.is_file() else None
    outside = Path(wanted).absolute()
    candidates = [
        *(folder / "det" / f"{wanted}{suffix}" for suffix in ("", ".txt")),
        folder / wanted,
        *(outside / f"{folder.name}{suffix}" for suffix in (".txt", ".csv", "/det/det.txt")),
        outside,
    ]
    found = next((path for path in candidates if path.is_file()), None)
    if found is None:
        raise InputError(
            f"{folder.name}: no detections at det/{wanted} or {wanted}/{folder.name}.txt"
        )
    if found == outside and not alone:
        raise InputError(f"{wanted} is one file, but {folder.parent} holds several sequences")
    return found


def _read(folder: Path, detections_path: Path | None, options: ReadOptions) -> Sequence:
    info = _SequenceInfo(folder / "seqinfo.ini")
    stated = info.count("seqLength")
    name = folder.name if _benchmark_named(folder.name) else info.text("name")
    benchmark = options.benchmark or _benchmark_named(name)
    detections = truth = None
    # Without seqLength, every file is needed to find the length.
    if detections_path and (options.with_detections or stated is None):
        file, classes = open_detections(detections_path)
        if options.label and len(set(classes.tolist())) == 1 and classes[0].isdecimal():
            classes = np.full(len(classes), "")  # a one-class detector's number names nothing
        detections = file.detections(file.frames(1, stated), classes)
    if (folder / "gt/gt.txt").is_file() and (options.with_truth or stated is None):
        truth, benchmark = read_truth(folder / "gt/gt.txt", stated, options.benchmark, name)
    pictures = numbered_pictures(folder / (info.text("imDir") or "img1"), first=1)
    video = _video_in(folder)
    ends = [table.end for table in (detections, truth) if table is not None]
    length = stated or max([len(pictures), *ends])
    width, height = info.count("imWidth"), info.count("imHeight")
    has_warps = options.with_warps and (folder / "gmc.txt").is_file()
    return Sequence(
        name=folder.name,
        length=length,
        stamps=regular_stamps(length, options.fps or info.number("frameRate")),
        detections=detections,
        truth=truth,
        benchmark=benchmark or "MOT15",
        image_size=(width, height) if width and height else None,
        images=picture_reader(pictures) or (video_reader(video) if video else None),
        warps=_read_warps(folder / "gmc.txt", length) if has_warps else None,
    )


def read_truth(
    path: Path, length: int | None, benchmark: str | None, name: str = ""
) -> tuple[BoxTable, str]:
    """Read a gt.txt, and return it with the benchmark whose rules score it.

    Args:
        path: The file.
        length: The sequence's number of frames, if known.
        benchmark: The rules, if known. Otherwise they follow the name and the content.
        name: The sequence's name.
    """
    file = BoxFile(path, _TRUTH)
    frames = file.frames(1, length)
    ids, boxes = file.identities(frames)
    scored, given = file.scores() != 0, _classes(file)
    known = np.isin(given, [str(number + 1) for number in range(len(CLASSES))])
    from_cvat = path.with_name("labels.txt").is_file()
    names = _cvat_names(path.with_name("labels.txt")) if from_cvat else {}
    if benchmark is None:
        benchmark = _benchmark_named(name) or "MOT17"
        # MOT16, 17 and 20 mark every box that is not a pedestrian as not scored.
        fits = known.all() and not (scored & (given != "1")).any()
        fits = fits and names.get("1", CLASSES[0]).lower() == CLASSES[0]
        is_official = re.match(r"MOT\d\d-\d\d", name, re.IGNORECASE) and not from_cvat
        if benchmark in CLASS_AWARE and not (is_official or fits):
            benchmark = "MOT15"
    if benchmark not in CLASS_AWARE:
        classes = np.array([names.get(c, c) for c in given.tolist()], str) if names else given
        if np.isin(classes, ["", "1"]).all():
            classes = np.full(len(ids), CLASSES[0])
        return BoxTable.build(frames, boxes, scored, ids, classes), benchmark
    if len(ids) and "class" not in file:
        cause = f"{benchmark}'s rules need the class in column 8; --benchmark MOT15 does without"
        raise file.text.error(0, cause)
    file.require(known, "class", f"class {{}} is not {benchmark}'s; --benchmark MOT15 ignores it")
    numbers = given.astype(int)
    classes = np.array(CLASSES[: numbers.max(initial=1)])[numbers - 1]  # the narrowest text type
    extras = {"visibility": file.numbers("visibility")} if "visibility" in file else {}
    return BoxTable.build(frames, boxes, scored, ids, classes, extras), benchmark


def _cvat_names(path: Path) -> dict[str, str]:
    """The name of each class number, from a labels.txt whose first line is class 1."""
    lines = filter(None, map(str.strip, read_text(path).split("\n")))
    return {str(number): name for number, name in enumerate(lines, start=1)}


def _classes(file: BoxFile) -> NDArray[np.str_]:
    """Column 8 as class names or numbers, unless it is -1 or the x of a world position."""
    try:
        numbers = file.numbers("class")
    except InputError:
        return np.where(file.classes() == "-1", "", file.classes())
    distinct, rows = np.unique(numbers, return_inverse=True)
    is_position = not all(number.is_integer() and number >= -1 for number in distinct.tolist())
    if distinct.max(initial=-1) >= 0 and file.text.width >= 10 and not file.header:
        with suppress(InputError):  # column 9 is then y, where a class has -1 or a visibility
            is_position |= bool((np.abs(file.text.numbers([8])) > 1).any())
    return np.array(["" if is_position or n < 0 else f"{n:.0f}" for n in distinct], np.str_)[rows]


def _read_warps(path: Path, length: int) -> NDArray[np.float64]:
    """Rows of `index a11 a12 tx a21 a22 ty`, from index 0."""
    text = TextTable(path)
    rows = text.numbers(list(range(7)))
    text.require(np.isfinite(rows).all(axis=1), 0, "warp {} is not finite")
    rows = rows[np.argsort(rows[:, 0])]
    if not np.array_equal(rows[:length, 0], np.arange(length)):
        raise InputError(f"{path}: expected one warp for each index from 0 to {length - 1}")
    return rows[:length, 1:].reshape(length, 2, 3)


class _SequenceInfo:
    """The values in a seqinfo.ini, which may be missing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines = (
            [line.strip() for line in read_text(path).split("\n")] if path.exists() else []
        )
        parser = configparser.ConfigParser(
            interpolation=None, strict=False, allow_no_value=True, inline_comment_prefixes=";#"
        )
        try:
            parser.read_file(["[Sequence]", *self._lines])
        except configparser.ParsingError as error:
            raise InputError(
                f"{path}, line {error.errors[0][0] - 1}: expected name=value"
            ) from None
        self._values = {key: value for part in parser.values() for key, value in part.items()}

    def text(self, key: str) -> str:
        return (self._values.get(key.lower()) or "").strip('"')

    def number(self, key: str) -> float | None:
        text = self.text(key)
        if not text:
            return None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 < value <= MAX_FRAMES:
            line = [line.lower().startswith(key.lower()) for line in self._lines].index(True) + 1
            cause = f"{key} is {text!r}, not a number above 0 and up to {MAX_FRAMES}"
            raise InputError(f"{self._path}, line {line}: {cause}")
        return value

    def count(self, key: str) -> int | None:
        value = self.number(key)
        return None if value is None else round(value)
