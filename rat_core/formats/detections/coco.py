"""COCO results: a JSON list of boxes with their images' ids, as detectors' toolkits save them."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.detections.frames import ELSEWHERE, Frames, prefix_and_number, stem_of
from rat_core.formats.sequence import MAX_FRAMES, Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text.plain import first_number
from rat_core.formats.text.rows import read_json

SUFFIX = ".json"


@dataclass(frozen=True)
class _Results:
    """A file's content. The table's frames are indices into the images."""

    images: list[Any]  # all numbers, or all names
    table: BoxTable

    @property
    def has_names(self) -> bool:
        return any(isinstance(image, str) for image in self.images)

    def in_frames(self, frames: NDArray[np.int64]) -> BoxTable:
        """The table, given each image's frame."""
        table = replace(self.table, frames=frames[self.table.frames])
        return BoxTable.concatenate([table[table.frames != ELSEWHERE]])  # which sorts it


def is_coco(path: Path) -> bool:
    """Whether a file starts as COCO's results or annotations do."""
    if path.suffix.lower() != SUFFIX or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return b'"box2d"' not in start and bool(re.search(rb'"(image_id|file_name)"', start))


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The COCO file at `path`, or those directly under it, as sequences without images."""
    files = list(filter(is_coco, [path, *visible_files(path)]))
    if files and options.detections:
        raise InputError(f"{path} is read as detections already; leave out --detections")
    return [Source(file.stem, "plain", (file,), partial(_read, file), options) for file in files]


def read_detections(frames: Frames) -> BoxTable:
    """The detections in the file at `frames.path`."""
    results = _parse(frames.path)
    if results.has_names:
        return results.in_frames(frames.by_name(results.images))
    return results.in_frames(frames.by_number(np.array(results.images, np.int64)))


def _read(path: Path, options: ReadOptions) -> Sequence:
    """Without the images, a number that is skipped is a frame with no detections."""
    results = _parse(path)
    numbers = np.array(_numbers_in(results.images, path) if results.has_names else results.images)
    first = first_number(int(min(numbers, default=1)))
    length = int(max(numbers, default=0)) + 1 - first
    if length > MAX_FRAMES or (numbers < 0).any():
        raise InputError(f"{path}: its images are not numbered as frames; {_give_images(path)}")
    return Sequence(
        path.stem,
        length,
        regular_stamps(length, options.fps),
        results.in_frames(numbers.astype(np.int64) - first),
        numbers=np.arange(first, first + length),
    )


def _numbers_in(images: list[str], path: Path) -> list[int]:
    parts = list(filter(None, (prefix_and_number(stem_of(image)) for image in images)))
    numbers = [number for _, number in parts]
    if len(set(numbers)) < len(images) or len({prefix for prefix, _ in parts}) > 1:
        cause = f"its images, such as {images[-1]!r}, are not one numbered series"
        raise InputError(f"{path}: {cause}; {_give_images(path)}")
    return numbers


def _give_images(path: Path) -> str:
    return f"give their folder as DATA, with --detections {path.name}"


def _parse(path: Path) -> _Results:
    content = read_json(path)
    entries = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(entries, list):
        raise InputError(f"{path}: expected COCO's list of image_id, category_id, bbox and score")
    tables = content if isinstance(content, dict) else {}
    rows, place = [], "images or categories"
    try:
        files = {each["id"]: each.get("file_name") for each in tables.get("images") or []}
        names = {each["id"]: each.get("name") for each in tables.get("categories") or []}
        images = {_image(name or number): None for number, name in files.items()}
        for position, entry in enumerate(entries, start=1):
            place = f"entry {position}"
            image = entry.get("file_name") or files.get(entry["image_id"]) or entry["image_id"]
            rows.append((_image(image), *_box_score_and_class(entry, names)))
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}, {place}: not as in COCO: {cause}") from None

    own, boxes, scores, classes = zip(*rows, strict=True) if rows else ((), (), (), ())
    if 0 < scores.count(None) < len(scores):
        raise InputError(f"{path}, entry {scores.index(None) + 1}: it has no score, as others do")
    indices = {image: index for index, image in enumerate(images | dict.fromkeys(own))}
    frames = [indices[image] for image in own]
    table = BoxTable.build(frames, boxes, None if None in scores else scores, classes=classes)
    results = _Results(list(indices), table)
    return replace(results, images=list(map(str, indices))) if results.has_names else results


def _image(name: Any) -> str | int:
    if isinstance(name, str):
        return name
    if not isinstance(name, int | float) or name % 1 or abs(name) > 2**53:
        raise ValueError(f"the image_id is {name!r}")
    return int(name)


def _box_score_and_class(entry: dict[str, Any], names: dict[Any, Any]) -> tuple[Any, ...]:
    box, score, category = entry["bbox"], entry.get("score"), entry.get("category_id")
    if not isinstance(box, list) or len(box) != 4:
        raise ValueError(f"the bbox is {str(box)[:60]}, not [left, top, width, height]")
    if score is None and "confidence" in entry:
        raise ValueError("its 'confidence' must be called 'score'")
    left, top, width, height = map(float, box)
    label = entry.get("category_name") or names.get(category) or category
    return (
        (left, top, left + width, top + height),
        None if score is None else float(score),
        "" if label is None else str(label).removesuffix(".0"),
    )
