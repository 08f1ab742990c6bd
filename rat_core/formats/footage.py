"""Footage: a video or a folder of pictures, as a sequence that has images and no detections."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.sequence import MAX_FRAMES, Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.text import plain
from rat_core.formats.video import (
    PICTURE_SUFFIXES,
    READABLE_VIDEO_SUFFIXES,
    ImageReader,
    first_image,
    open_video,
    read_pictures,
)

_BOX_SUFFIXES = (".csv", ".txt", ".json", ".xml")


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The video or the folder of pictures at `path`, or those directly under it."""
    entries, pictures = visible_files(path), pictures_in(path)
    found = [path] if _is_video(path) else list(filter(_is_video, entries))
    if len(pictures) > len(found):  # fewer are the videos' thumbnails
        found.append(path)
    else:
        found += filter(pictures_in, entries)
    return [
        Source(_name(each), "plain", _files(each), partial(_read, each), options) for each in found
    ]


def pictures_in(folder: Path) -> list[Path]:
    """A folder's pictures, ordered by name with numbers read as numbers: 2.jpg before 10.jpg."""

    def key(path: Path) -> list[str | int]:
        parts = re.split(r"([0-9]+)", path.stem.lower())
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    return sorted(visible_files(folder, *PICTURE_SUFFIXES), key=key)


def _name(path: Path) -> str:
    return path.stem if path.is_file() else path.name


def _truth_file(path: Path) -> Path:
    return path.with_name(f"{_name(path)}.gt{plain.SUFFIX}")


def _files(path: Path) -> tuple[Path, ...]:
    """With the user's files of the same name, so that results beside it replace none of them."""
    namesakes = [path.with_name(_name(path) + suffix) for suffix in _BOX_SUFFIXES]
    own = [each for each in namesakes if each.is_file() and not plain.is_results(each)]
    return path, _truth_file(path), *own


def _is_video(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in READABLE_VIDEO_SUFFIXES


def _read(path: Path, options: ReadOptions) -> Sequence:
    images: ImageReader
    stamps: np.ndarray | None
    if path.is_file():
        stamps, images = open_video(path, options.fps)
        length = len(stamps)
    else:
        pictures = dict(enumerate(pictures_in(path)))
        images, length = partial(read_pictures, pictures, skip_damaged=True), len(pictures)
        stamps = regular_stamps(length, options.fps)
    if length > MAX_FRAMES:
        raise InputError(f"{path} has {length:,} frames; split it into parts of {MAX_FRAMES:,}")
    first = first_image(images, length)
    if first is None:
        raise InputError(f"{path} holds no picture that can be read")
    height, width = first.shape[:2]
    sequence = Sequence(_name(path), length, stamps, image_size=(width, height), images=images)
    if options.with_truth and _truth_file(path).is_file():
        return replace(sequence, truth=plain.read_results(_truth_file(path), sequence))
    return sequence
