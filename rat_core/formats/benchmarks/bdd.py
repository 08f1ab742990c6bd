"""BDD100K in Scalabel JSON: a list of frames with their labels, frames from 0, at 5 Hz."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.sequence import MAX_FRAMES, Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable, first_repeat
from rat_core.formats.text.plain import SOURCE
from rat_core.formats.text.rows import read_json
from rat_core.formats.video import numbered_pictures, picture_reader

SUFFIX = ".json"
RATE = 5.0  # Hz
IMAGE_SIZE = (1280, 720)
CLASSES = ("pedestrian", "rider", "car", "bus", "truck", "train", "motorcycle", "bicycle")
DISTRACTORS = ("other person", "trailer", "other vehicle")

_SYNONYMS = {"person": "pedestrian", "motor": "motorcycle", "bike": "bicycle"}  # the 2018 names
_IMAGE_NAME = re.compile(r"(?P<video>.+)-(?P<number>\d+)\.\w+")  # numbered from 1
_CORNERS = ("x1", "y1", "x2", "y2")


@dataclass(frozen=True)
class _Video:
    """One video's part of a file."""

    length: int
    table: BoxTable
    role: str  # truth has no scores; detections have no id that lasts beyond a frame


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The videos in a JSON file or a folder of them. Files are told apart by what they hold."""
    files = [path] if path.suffix.lower() == SUFFIX else visible_files(path, SUFFIX)
    roles = {file: videos_in(file) for file in files if path.is_file() or is_scalabel(file)}
    truth, detections = _by_video(roles, "truth"), _by_video(roles, "detections")
    if path.is_file() and roles and not truth:  # named by the user, so its ids do not matter
        detections = {name: [path] for name in roles[path]}
    if options.detections and roles:
        root = path if path.is_dir() else path.parent
        place = root / options.detections
        place = place if place.exists() else Path(options.detections).absolute()
        chosen = visible_files(place, SUFFIX) if place.is_dir() else [place]
        detections = _by_video({file: dict.fromkeys(videos_in(file), "") for file in chosen}, "")
    sources = []
    for name in sorted(truth or detections):
        found = truth.get(name, []), detections.get(name, []) if options.with_detections else []
        for role, rivals in zip(("ground truth", "detections"), found, strict=True):
            if len(rivals) > 1:
                raise InputError(
                    f"{rivals[0]} and {rivals[1]} both hold {role} for {name}; "
                    "name the labels as DATA and the detections with --detections"
                )
        labels, boxes = (next(iter(rivals), None) for rivals in found)
        folders = _image_folders((labels or boxes or path).parent, name)
        pictures = next(filter(None, (numbered_pictures(each, first=1) for each in folders)), {})
        inputs = (*found[0], *found[1], *pictures.values())
        reader = partial(_read, name, labels, boxes, pictures)
        sources.append(Source(name, "BDD100K", inputs, reader, options))
    return sources


def videos_in(path: Path) -> dict[str, str]:
    """The videos in a file, each with its role: truth, detections or results."""
    return {name: video.role for name, video in _videos(path).items()}


def read_results(path: Path, sequence: Sequence) -> BoxTable:
    """One video's tracks, from a file that may hold others too."""
    video = _videos(path).get(sequence.name)
    if video is None:
        raise InputError(f"{path}: no results for {sequence.name}")
    if video.length > sequence.length:
        last = sequence.length - 1
        raise InputError(f"{path}: frame {video.length - 1}, but {sequence.name} ends at {last}")
    return _checked_tracks(video.table, path)


def read_detections(path: Path, name: str, *, alone: bool) -> BoxTable:
    """One video's boxes. If it is read `alone`, the file's only video may have any name."""
    videos = _videos(path)
    if name not in videos and not (alone and len(videos) == 1):
        raise InputError(f"{path} has no video called {name}, only {', '.join(list(videos)[:5])}")
    return (videos.get(name) or next(iter(videos.values()))).table


def results_text(tracks: BoxTable, sequence: Sequence) -> Iterator[str]:
    """A submission: every frame, with or without labels."""
    if "" in tracks.labels:
        raise InputError(f"{sequence.name}: BDD100K needs a class for each track; pass --label")
    frames = [
        {
            "name": f"{sequence.name}-{index + 1:07d}.jpg",
            "videoName": sequence.name,
            "frameIndex": index,
            "index": index,  # the older name, which TrackEval reads
            "labels": [
                {
                    "id": str(rows.ids[row]),
                    "category": str(rows.classes[row]),
                    "score": float(rows.scores[row]),
                    "box2d": dict(zip(_CORNERS, rows.boxes[row].tolist(), strict=True)),
                    **_offline_attributes(rows, row),
                }
                for row in range(len(rows))
            ],
        }
        for index, rows in enumerate(tracks.split(sequence.length))
    ]
    yield json.dumps(frames)


def _offline_attributes(tracks: BoxTable, row: int) -> dict[str, Any]:
    if not tracks.is_offline:
        return {}
    detected, confidence = tracks.extras["detected"][row], tracks.extras["confidences"][row]
    attributes = {"detected": bool(detected), "confidence": round(float(confidence), 4)}
    return {"attributes": attributes | {"source": SOURCE}}


def is_scalabel(path: Path) -> bool:
    """Whether a JSON file in a folder is about frames, and not, say, saved scores."""
    with path.open("rb") as file:
        return re.search(rb'"(box2d|videoName|video_name)"', file.read(1 << 16)) is not None


def _by_video(roles: dict[Path, dict[str, str]], wanted: str) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path, videos in roles.items():
        for name, role in videos.items():
            if role == wanted:
                files.setdefault(name, []).append(path)
    return files


def _image_folders(folder: Path, name: str) -> list[Path]:
    # The download has labels/box_track_20/SPLIT beside images/track/SPLIT.
    download = [root / "images/track" / folder.name / name for root in folder.parents[2:3]]
    return [folder / name, folder / "images" / name, *download]


def _read(
    name: str,
    labels: Path | None,
    boxes: Path | None,
    images: dict[int, Path],
    options: ReadOptions,
) -> Sequence:
    videos = {path: _videos(path)[name] for path in (labels, boxes) if path}
    length = max((video.length for video in videos.values()), default=0)
    if labels and length > videos[labels].length:
        raise InputError(f"{boxes}: {length} frames of {name}, but {labels} has fewer")
    return Sequence(
        name=name,
        length=length,
        stamps=regular_stamps(length, options.fps or RATE),
        detections=videos[boxes].table if boxes else None,
        truth=_checked_tracks(videos[labels].table, labels) if labels else None,
        benchmark="BDD100K",
        image_size=IMAGE_SIZE,
        images=picture_reader(images),
        numbers=np.arange(length),
    )


def _checked_tracks(table: BoxTable, path: Path) -> BoxTable:
    faults: dict[str, list[Any]] = {
        "a label has no id": np.flatnonzero(table.ids < 0).tolist(),
        "a box is not finite": np.flatnonzero(~np.isfinite(table.boxes).all(axis=1)).tolist(),
        "an id appears twice": [first_repeat(table.frames, table.ids)],
    }
    for cause, rows in faults.items():
        if rows and rows[0] is not None:
            raise InputError(f"{path}, frame {table.frames[rows[0]]}: {cause}")
    return table


def _videos(path: Path) -> dict[str, _Video]:
    status = path.stat()
    return _parse(path, (status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=4)  # one file may hold every video of a split
def _parse(path: Path, version: tuple[int, int]) -> dict[str, _Video]:
    content = read_json(path, object_hook=_without_nulls)
    frames = content.get("frames") if isinstance(content, dict) else content
    if not isinstance(frames, list):
        raise InputError(f"{path}: expected a Scalabel list of frames")
    rows: dict[str, list[tuple[Any, ...]]] = {}
    lengths: dict[str, int] = {}
    for position, frame in enumerate(frames, start=1):
        try:
            name, index = _place_of(frame)
            labels = filter(_has_box, frame.get("labels") or [])
            rows.setdefault(name, []).extend((index, *_row_of(label)) for label in labels)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, entry {position}: not a Scalabel frame: {cause}") from None
        lengths[name] = max(lengths.get(name, 0), index + 1)
    return {name: _video_of(rows[name], lengths[name]) for name in rows}


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Scalabel writes null for a field that is not set. A null box2d marks a label with no box."""
    return {key: value for key, value in fields.items() if value is not None or key == "box2d"}


def _place_of(frame: dict[str, Any]) -> tuple[str, int]:
    """A frame's video and index. Raw detections give only the name of the image."""
    name = frame.get("videoName", frame.get("video_name"))
    index = frame.get("frameIndex", frame.get("index"))
    if name is None or index is None:
        match = _IMAGE_NAME.fullmatch(Path(frame.get("name", "")).name)
        if match is None:
            raise KeyError("videoName" if name is None else "frameIndex")
        name = match["video"] if name is None else name
        index = int(match["number"]) - 1 if index is None else index
    if not float(index).is_integer() or not 0 <= float(index) < MAX_FRAMES:
        raise ValueError(f"its index is {index}")
    if not (name.isprintable() and re.fullmatch(r"[^./][^/]*", name)):  # it will name a file
        raise ValueError(f"the video's name is {name!r}")
    return name, int(float(index))


def _has_box(label: dict[str, Any]) -> bool:
    """Lanes and masks are labels too; a label that names no shape at all is damaged."""
    return bool(label.get("box2d")) or not {"box2d", "box3d", "poly2d", "rle"} & set(label)


def _row_of(label: dict[str, Any]) -> tuple[Any, ...]:
    attributes = label.get("attributes") or {}
    category = str(label.get("category", "")).strip().lower()
    return (
        [float(label["box2d"][corner]) for corner in _CORNERS],
        float(label.get("score", np.nan)),
        str(label.get("id", "")),
        _SYNONYMS.get(category, category),
        bool(attributes.get("crowd", attributes.get("Crowd"))),
    )


def _video_of(rows: list[tuple[Any, ...]], length: int) -> _Video:
    if not rows:
        return _Video(length, BoxTable.build(), "truth")
    frames, boxes, scores, names, classes, crowd = map(np.array, zip(*rows, strict=True))
    distinct, ids = np.unique(names, return_inverse=True)
    if all(re.fullmatch("0|[1-9][0-9]{0,14}", name) for name in distinct):
        ids = distinct.astype(np.int64)[ids]
    ids[names == ""] = -1
    if np.isnan(scores).all():
        role, scores = "truth", ~(crowd | np.isin(classes, DISTRACTORS))
    else:
        lasting = len(np.unique(ids[ids >= 0])) < np.count_nonzero(ids >= 0)
        role = "results" if lasting else "detections"
    return _Video(length, BoxTable.build(frames, boxes, scores, ids, classes), role)
