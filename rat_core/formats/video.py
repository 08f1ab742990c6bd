"""Images in and out: folders of pictures, and video files."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.formats.source import visible_files

Image = NDArray[np.uint8]
# Takes ascending frame indices; gives an image, or None, for each. Colour images are BGR.
ImageReader = Callable[[Iterable[int]], Iterator[Any]]

_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
_CODECS = {".mp4": "mp4v", ".avi": "MJPG", ".mkv": "mp4v", ".mov": "mp4v", ".webm": "VP80"}
VIDEO_SUFFIXES = tuple(_CODECS)


def numbered_pictures(folder: Path, first: int) -> dict[int, Path]:
    """A folder's pictures by frame index, from the number that ends each name."""
    matches = (
        (re.search(r"\d+$", path.stem), path) for path in visible_files(folder, *_PICTURE_SUFFIXES)
    )
    pictures = {int(match[0]): path for match, path in matches if match}
    first = min([first, *pictures])  # ffmpeg counts from 1, most scripts from 0
    return {number - first: path for number, path in pictures.items()}


def picture_reader(pictures: dict[int, Path]) -> ImageReader | None:
    """A reader of the pictures, or None if there are none."""
    return partial(_read_pictures, pictures) if pictures else None


def depth_reader(pictures: dict[int, Path]) -> ImageReader | None:
    """A reader of 16-bit pictures of millimetres as depth images in metres, or None."""
    return partial(_read_pictures, pictures, depth=True) if pictures else None


def selected_images(images: ImageReader | None, kept: NDArray[np.int64]) -> ImageReader | None:
    """A reader of only the frames `kept`, renumbered from 0."""
    return images and partial(_read_selected, images, kept)


def _read_selected(
    images: ImageReader, kept: NDArray[np.int64], indices: Iterable[int]
) -> Iterator[Any]:
    return images(int(kept[index]) for index in indices)


def video_reader(path: Path) -> ImageReader:
    """A reader of a video's frames."""
    return partial(_read_video, path)


def _read_pictures(
    pictures: dict[int, Path], indices: Iterable[int], depth: bool = False
) -> Iterator[Any]:
    import cv2

    for index in indices:
        if index not in pictures:
            yield None
            continue
        data = np.fromfile(pictures[index], np.uint8)
        image = (
            cv2.imdecode(data, cv2.IMREAD_ANYDEPTH if depth else cv2.IMREAD_COLOR)
            if len(data)
            else None
        )
        if image is None:
            raise InputError(f"{pictures[index]}: not a readable image")
        if depth and image.dtype != np.uint16:
            raise InputError(f"{pictures[index]}: a depth image must be 16-bit, in millimetres")
        yield image / np.float32(1000) if depth else image


def _read_video(path: Path, indices: Iterable[int]) -> Iterator[Image | None]:
    import cv2

    capture = cv2.VideoCapture(str(path))
    try:
        position = 0
        for index in indices:
            while position <= index:  # seeking is not frame-exact in every container
                if not capture.grab():
                    raise InputError(f"{path}: only {position} frames can be read; more are needed")
                position += 1
            yield np.asarray(capture.retrieve()[1], np.uint8)
    finally:
        capture.release()


def write_video(path: Path, images: Iterable[Image], rate: float) -> None:
    """Write BGR images (H, W, 3) as a video of `rate` Hz, at the size of the first."""
    import cv2

    codec = _CODECS.get(path.suffix.lower())
    if codec is None:
        raise InputError(f"{path}: a video's name must end in one of {', '.join(_CODECS)}")
    images = iter(images)
    first = next(images, None)
    if first is None:
        raise InputError(f"{path}: there are no frames to write")
    height, width = first.shape[:2]
    with atomic_path(path) as scratch:
        fourcc = cv2.VideoWriter.fourcc(*codec)
        writer = cv2.VideoWriter(str(scratch), fourcc, rate, (width, height))
        if not writer.isOpened():
            raise InputError(f"{path}: OpenCV cannot write {width} x {height} {codec} at {rate} Hz")
        count = 0
        try:
            for image in chain([first], images):
                same_size = image.shape[:2] == (height, width)
                writer.write(image if same_size else cv2.resize(image, (width, height)))
                count += 1
        finally:
            writer.release()
        # OpenCV's writer raises no errors, so a full disk shows only as a short file.
        if cv2.VideoCapture(str(scratch)).get(cv2.CAP_PROP_FRAME_COUNT) < count - 1:
            raise InputError(f"{path}: the video came out incomplete; is the disk full?")
