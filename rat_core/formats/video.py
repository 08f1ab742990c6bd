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
_MOST_FAILURES = 1000  # in a row; OpenCV fails alike on a damaged frame and at the end
_COUNTED = (".avi", ".mp4", ".mov", ".m4v")  # other headers give a duration, sound included
_LONGEST_TAIL = 0.25  # s by which that may outlast the frames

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
    """A reader of a video's frames. For those that cannot be decoded, it warns and gives None."""
    return partial(_read_video, path, None)


def first_image(images: ImageReader | None, length: int) -> Image | None:
    """The first image that any of `length` frames has."""
    found = images(range(length)) if images else ()
    return next((image for image in found if image is not None), None)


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


def open_video(path: Path, rate: float | None = None) -> tuple[NDArray[np.float64], ImageReader]:
    """The time of each of a video's frames in seconds, and a reader as from `video_reader`.

    Args:
        path: The video. If it is shorter than its header says, there is a warning.
        rate: Frames per second, to use in place of the video's own timing.
    """
    stamps, stated = _scan(path)
    if stated:
        _log.warning(
            "%s ends early or is damaged: it has %d of %d frames", path, len(stamps), stated
        )
    times = np.arange(len(stamps)) / rate if rate else stamps
    return times, partial(_read_video, path, stamps)


def _scan(path: Path) -> tuple[NDArray[np.float64], int]:
    """The frames' times, found without decoding; and the header's count if some are missing."""
    import cv2

    with _opened(path) as capture:
        rate, stated = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # packets, in the order of decoding
        packets = list(_grabs(capture))
    stamps = np.sort([stamp for stamp, _ in packets if stamp >= 0])  # a trim hides the others
    if not len(stamps) or not rate > 0:
        raise InputError(f"{path} holds no frames")
    steady = np.arange(len(stamps)) / rate
    lost = sum(failures for _, failures in packets)
    if lost and round(stamps[-1] * rate) + 1 == len(stamps) + lost:  # keep the frames' numbers
        stamps = steady = np.arange(len(stamps) + lost) / rate
    has_times = (np.diff(stamps) > 0).all()  # a bare stream has none
    if not has_times or np.abs(stamps - steady).max() < _STAMP_ROUNDING:
        stamps = steady
    allowed = 0.5 / rate if path.suffix.lower() in _COUNTED else _LONGEST_TAIL
    is_short = len(packets) < stated and (stated - 1) / rate - stamps[-1] > allowed
    return stamps, int(stated) * (is_short or 0 < lost <= stated - len(stamps))


def _read_video(
    path: Path, stamps: NDArray[np.float64] | None, indices: Iterable[int]
) -> Iterator[Image | None]:
    stamps = _scan(path)[0] if stamps is None else stamps
    with _opened(path) as capture:
        positions, position, has_warned = _decode(capture, stamps), -1.0, False
        for index in indices:
            while position < index:  # seeking is not frame-exact in every container
                position = next(positions, np.inf)
            if position != index and not has_warned:
                cause = "ends early, at" if position == np.inf else "is damaged from"
                _log.warning("%s %s frame %d; it is used where it can be", path, cause, index + 1)
                has_warned = True
            yield capture.retrieve()[1] if position == index else None


def _decode(capture: Any, stamps: NDArray[np.float64]) -> Iterator[int]:
    """Decode frame after frame, and give each one's index. Its time shows if any were lost."""
    position, start = -1, None
    for stamp, _ in _grabs(capture):
        start = stamp - stamps[0] if start is None else start
        by_time = int(np.searchsorted(stamps, stamp - start - _STAMP_ROUNDING))
        position = max(position + 1, by_time)
        yield position


def _grabs(capture: Any) -> Iterator[tuple[float, int]]:
    """Step through a video. Gives each frame's time, and how many damaged ones came before it."""
    import cv2

    while (
        failures := next((n for n in range(_MOST_FAILURES) if capture.grab()), None)
    ) is not None:
        yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, failures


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
