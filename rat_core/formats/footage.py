"""Footage: a video or a folder of pictures, as a sequence that has images and no boxes."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.sequence import MAX_FRAMES, Sequence, regular_stamps
from rat_core.formats.source import ReadOptions, Source, visible_files
from rat_core.formats.video import (
    PICTURE_SUFFIXES,
    READABLE_VIDEO_SUFFIXES,
    ImageReader,
    read_pictures,
    video_reader,
    video_stamps,
)


def find(path: Path, options: ReadOptions) -> list[Source]:
    """The video or the folder of pictures at `path`, or those directly under it."""
    own = _is_video(path) or (pictures_in(path) and not any(map(_is_video, visible_files(path))))
    found = [path] if own else [p for p in visible_files(path) if _is_video(p) or pictures_in(p)]
    return [Source(_name(each), "plain", (each,), partial(_read, each), options) for each in found]


def pictures_in(folder: Path) -> list[Path]:
    """A folder's pictures, ordered by name with numbers read as numbers: 2.jpg before 10.jpg."""

    def key(path: Path) -> list[str | int]:
        parts = re.split(r"([0-9]+)", path.stem.lower())
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    return sorted(visible_files(folder, *PICTURE_SUFFIXES), key=key)


def _name(path: Path) -> str:
    return path.stem if path.is_file() else path.name


def _is_video(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in READABLE_VIDEO_SUFFIXES


def _read(path: Path, options: ReadOptions) -> Sequence:
    images: ImageReader
    stamps: np.ndarray | None
    if path.is_file():
        stamps, images = video_stamps(path, options.fps), video_reader(path)
        length = len(stamps)
    else:
        pictures = dict(enumerate(pictures_in(path)))
        images, length = partial(read_pictures, pictures, skip_damaged=True), len(pictures)
        stamps = regular_stamps(length, options.fps)
    if length > MAX_FRAMES:
        raise InputError(f"{path} has {length:,} frames; split it into parts of {MAX_FRAMES:,}")
    first = next((image for image in images(range(length)) if image is not None), None)
    if first is None:
        raise InputError(f"{path} holds no picture that can be read")
    height, width = first.shape[:2]
    return Sequence(_name(path), length, stamps, image_size=(width, height), images=images)
