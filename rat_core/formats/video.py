"""Images in and out: folders of pictures, and video files."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_CODECS = {".mp4": "mp4v", ".avi": "MJPG", ".mkv": "mp4v", ".mov": "mp4v", ".webm": "VP80"}
VIDEO_SUFFIXES = tuple(_CODECS)
READABLE_VIDEO_SUFFIXES = (
    *VIDEO_SUFFIXES, ".m4v", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv", ".ogv", ".3gp",
    ".h264", ".h265", ".hevc", ".mjpeg",
)  # fmt: skip
_STAMP_ROUNDING = 1.5e-3  # s; Matroska stores whole milliseconds
_LONGEST_TAIL = 0.25  # s by which the sound, and so the stated length, may outlast the frames

_log = logging.getLogger(__name__)


def numbered_pictures(folder: Path, first: int) -> dict[int, Path]:
    """A folder's pictures by frame index, from the number that ends each name."""
    matches = (
        (re.search(r"\d+$", path.stem), path) for path in visible_files(folder, *PICTURE_SUFFIXES)
    )
    pictures = {int(match[0]): path for match, path in matches if match}
    first = min([first, *pictures])  # ffmpeg counts from 1, most scripts from 0
    return {number - first: path for number, path in pictures.items()}


def picture_reader(pictures: dict[int, Path]) -> ImageReader | None:
    """A reader of the pictures, or None if there are none."""
    return partial(read_pictures, pictures) if pictures else None


def depth_reader(pictures: dict[int, Path]) -> ImageReader | None:
    """A reader of 16-bit pictures of millimetres as depth images in metres, or None."""
    return partial(read_pictures, pictures, depth=True) if pictures else None


def selected_images(images: ImageReader | None, kept: NDArray[np.int64]) -> ImageReader | None:
    """A reader of only the frames `kept`, renumbered from 0."""
    return images and partial(_read_selected, images, kept)


def _read_selected(
    images: ImageReader, kept: NDArray[np.int64], indices: Iterable[int]
) -> Iterator[Any]:
    return images(int(kept[index]) for index in indices)


def video_reader(path: Path) -> ImageReader:
    """A reader of a video's frames. Past the last that can be read, it warns and gives None."""
    return partial(_read_video, path)


def read_pictures(
    pictures: dict[int, Path],
    indices: Iterable[int],
    depth: bool = False,
    skip_damaged: bool = False,
) -> Iterator[Any]:
    """An `ImageReader` of files. A damaged one is an error, or with `skip_damaged` a warning."""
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
        if image is None and skip_damaged:
            _log.warning("%s is not a readable image, and is left out", pictures[index])
            yield None
            continue
        if image is None:
            raise InputError(f"{pictures[index]}: not a readable image")
        if depth and image.dtype != np.uint16:
            raise InputError(f"{pictures[index]}: a depth image must be 16-bit, in millimetres")
        yield image / np.float32(1000) if depth else image


def video_stamps(path: Path, rate: float | None = None) -> NDArray[np.float64]:
    """The time of each of a video's frames in seconds, found without decoding them.

    Args:
        path: The video. If it is shorter than its header says, there is a warning.
        rate: Frames per second, to use in place of the video's own timing.
    """
    import cv2

    with _opened(path) as capture:
        own_rate, stated = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # packets, in the order of decoding
        packets = [capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 for _ in iter(capture.grab, False)]
    stamps = np.sort([stamp for stamp in packets if stamp >= 0])  # a trimmed video hides the rest
    if not len(stamps) or not own_rate > 0:
        raise InputError(f"{path} holds no frames")
    steady = np.arange(len(stamps)) / own_rate
    has_times = (np.diff(stamps) > 0).all()  # a bare stream has none
    if not has_times or np.abs(stamps - steady).max() < _STAMP_ROUNDING:
        stamps = steady
    if len(packets) < stated and (stated - 1) / own_rate - stamps[-1] > _LONGEST_TAIL:
        _log.warning("%s ends early, after %d of %d frames", path, len(stamps), stated)
    return np.arange(len(stamps)) / rate if rate else stamps


def _read_video(path: Path, indices: Iterable[int]) -> Iterator[Image | None]:
    with _opened(path) as capture:
        position, has_ended = 0, False
        for index in indices:
            while position <= index and not has_ended:  # seeking is not frame-exact everywhere
                has_ended = not capture.grab()
                position += not has_ended
                if has_ended:
                    _log.warning("%s ends early: only %d frames can be read", path, position)
            yield None if has_ended else capture.retrieve()[1]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import cv2

    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise InputError(f"{path} cannot be opened as a video; it may be damaged or unfinished")
        yield capture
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
