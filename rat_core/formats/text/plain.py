"""Plain CSV with a header: one file per sequence, timed by frame numbers or by stamps."""

import csv
import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.sequence import Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text.columns import BoxFile
from rat_core.formats.text.rows import TextTable

SUFFIX = ".csv"
SOURCE = "offline machine-made"  # in a column of offline results
_SUFFIXES = (".csv", ".tsv")
_TRUTH_MARK = ".gt"  # drive.gt.csv is the ground truth of drive.csv
_LONGEST_STEP = 5.0  # s; frames usually further apart than this are timed in some other unit
_STAMP_TOLERANCE = 1e-3  # s
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The CSV file at `path`, or those directly under it."""
    alone = path.is_file() and path.suffix.lower() in (*_SUFFIXES, ".txt")
    files = [path] if alone else visible_files(path, *_SUFFIXES)
    if files and options.detections:
        raise InputError(f"{path} is read as detections already; leave out --detections")
    sources = []
    for name, suffix in sorted({(f.stem.removesuffix(_TRUTH_MARK), f.suffix) for f in files}):
        pair = files[0].with_name(name + suffix), files[0].with_name(name + _TRUTH_MARK + suffix)
        sources.append(Source(name, "plain", pair, partial(_read, *pair), options))
    return sources


def has_header(path: Path) -> bool:
    """Whether there is anything above the numbers. A benchmark's text may be named .csv too."""
    return bool(TextTable(path).preamble)


def is_results(path: Path) -> bool:
    """Whether the file begins as those of `results_text` do."""
    with path.open("rb") as file:
        return file.readline(100).startswith(b"frame,stamp,id,x1,y1,x2,y2,score,class")


def read_results(path: Path, sequence: Sequence) -> BoxTable:
    """Read one sequence's tracks from CSV."""
    file = BoxFile(path)
    if "stamp" in file and "frame" not in file:
        frames = frames_at(file, sequence.times)
    else:
        frames = file.frames(int(min(sequence.frame_numbers, default=0)), sequence.length)
    ids, boxes = file.identities(frames)
    return BoxTable.build(frames, boxes, file.scores(), ids, classes_of(file))


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """The tracks, each row with its frame's number and time."""
    return table_text(tracks, partial(_columns, sequence))


def _columns(sequence: Sequence, tracks: BoxTable) -> dict[str, NDArray[Any]]:
    columns = {
        "frame": sequence.frame_numbers[tracks.frames],
        "stamp": sequence.times[tracks.frames],
        "id": tracks.ids,
        **dict(zip(("x1", "y1", "x2", "y2"), tracks.boxes.T, strict=True)),
    }
    return columns | {"score": tracks.scores, "class": tracks.classes} | offline_columns(tracks)


def offline_columns(tracks: BoxTable) -> dict[str, NDArray[Any]]:
    """The columns that offline tracks have beyond the usual ones."""
    if not tracks.is_offline:
        return {}
    return {
        "confidence": tracks.extras["confidences"].astype(float).round(4),
        "detected": tracks.extras["detected"].astype(int),
        "source": np.full(len(tracks), SOURCE),
    }


def table_text(tracks: BoxTable, columns: Callable[[BoxTable], dict[str, Any]]) -> Iterator[str]:
    """A header and the tracks' rows, given what makes the columns of a part of them."""
    yield csv_text(columns(tracks[:0]))
    yield from (csv_text(columns(rows), header=False) for rows in tracks.chunks())


def csv_text(columns: dict[str, NDArray[Any]], *, header: bool = True) -> str:
    """Columns (N,) under their headings, with the one named "class" escaped."""
    cells = {heading: column.tolist() for heading, column in columns.items()}
    escaped = {label: as_text(" ".join(label.splitlines())) for label in set(cells["class"])}
    cells["class"] = [escaped[label] for label in cells["class"]]
    text, rows = io.StringIO(), zip(*cells.values(), strict=True)
    csv.writer(text, lineterminator="\n").writerows([*[cells] * header, *rows])
    return text.getvalue()


def classes_of(file: BoxFile) -> list[str]:
    """The classes in a file that `csv_text` may have written."""
    return [_unescaped(label) for label in file.classes().tolist()]


def as_text(cell: str) -> str:
    """Escape a cell, so that no spreadsheet runs it as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell == as_text(cell[1:]) != cell[1:] else cell


def _read(detections_path: Path, truth_path: Path, options: ReadOptions) -> Sequence:
    files = {path: BoxFile(path) for path in (detections_path, truth_path) if path.is_file()}
    filled = [file.all_rows for file in files.values() if len(file.all_rows.text)]
    if all("frame" in file for file in filled):
        first = min((int(file.whole_numbers("frame").min()) for file in filled), default=1)
        first = first_number(first)
        frames = {file: file.frames(first) for file in files.values()}
        length = max((int(file.frames(first).max()) + 1 for file in filled), default=0)
        timed = next((file for file in filled if "stamp" in file), None)
        if options.fps or timed is None:
            stamps = regular_stamps(length, options.fps)
        else:
            stamps = _stamps_of_frames(timed, timed.frames(first), length)
    else:
        for file in filled:
            if "stamp" not in file:
                raise file.text.error(0, "the header must name a 'frame' or a 'stamp' column")
        first, stamps = 1, distinct_stamps(filled)
        frames = {file: frames_at(file, stamps) for file in files.values()}
        length = len(stamps)
    if stamps is not None and not options.fps:
        check_unit(stamps, detections_path)

    detections = truth = None
    if detections_path in files:
        file = files[detections_path]
        detections = file.detections(frames[file], file.classes())
    if truth_path in files:
        file = files[truth_path]
        ids, boxes = file.identities(frames[file])
        truth = BoxTable.build(frames[file], boxes, file.scores() != 0, ids, file.classes())
    numbers = np.arange(first, first + length)
    return Sequence(detections_path.stem, length, stamps, detections, truth, numbers=numbers)


def first_number(lowest: int) -> int:
    """The first frame's number, in a file that counts from 0 or 1, or is cut from a recording."""
    return lowest if lowest > 1000 else min(max(lowest, 0), 1)


def distinct_stamps(files: list[BoxFile]) -> NDArray[np.float64]:
    """The files' stamps in order. Those within a millisecond of an earlier one count as it."""
    distinct: list[float] = []
    for stamp in np.unique(np.concatenate([file.stamps() for file in files])).tolist():
        if not distinct or stamp - distinct[-1] > _STAMP_TOLERANCE:
            distinct.append(stamp)
    return np.array(distinct)


def nearest_frames(times: NDArray[np.float64], stamps: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each time, the index of the stamp within a millisecond of it, or -1."""
    order = np.argsort(stamps)
    candidates = np.append(stamps[order], np.inf)
    nearest = np.searchsorted(candidates, times - _STAMP_TOLERANCE)
    close = np.abs(candidates[nearest] - times) <= _STAMP_TOLERANCE
    return np.where(close, np.append(order, -1)[nearest], -1)


def frames_at(file: BoxFile, stamps: NDArray[np.float64]) -> NDArray[np.int64]:
    """The frame that each row's time belongs to."""
    frames = nearest_frames(file.stamps(), stamps)
    file.require(frames >= 0, "stamp", "the sequence has no frame at the time {}")
    return frames


def _stamps_of_frames(file: BoxFile, frames: NDArray[np.int64], length: int) -> NDArray[np.float64]:
    """The time of every frame. One with no rows is timed from its neighbours."""
    times = file.stamps()
    seen, first_rows, inverse = np.unique(frames, return_index=True, return_inverse=True)
    same = np.abs(times - times[first_rows][inverse]) <= _STAMP_TOLERANCE
    file.require(same, "stamp", "the time {} differs from that of an earlier row of its frame")
    known, every = times[first_rows], np.arange(length)
    step = np.median(np.diff(known) / np.diff(seen)) if len(seen) > 1 else 1.0
    beyond = every - np.clip(every, seen[0], seen[-1])
    return np.asarray(np.interp(every, seen, known) + beyond * step)


def check_unit(stamps: NDArray[np.float64], path: Path) -> None:
    """Raise if the stamps are too far apart to be seconds."""
    step = float(np.median(np.diff(stamps))) if len(stamps) > 1 else 0.0
    if step > _LONGEST_STEP:
        raise InputError(
            f"{path}: frames are {step:g} s apart; if the times are not seconds, "
            "head the column stamp_ms, stamp_us or stamp_ns"
        )
