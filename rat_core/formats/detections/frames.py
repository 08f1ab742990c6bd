"""Which frame of a sequence a number or an image's name in a file of detections stands for."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.video import PICTURE_SUFFIXES

ELSEWHERE = -1  # the frame of an image that is not in the sequence

_NUMBERED = re.compile(r"(?P<prefix>.*?)[ ._-]*(?P<number>[0-9]{1,15})")
_GENERIC_PREFIXES = ("", "frame", "image", "img", "video")

_log = logging.getLogger(__name__)


def stem_of(image: str) -> str:
    """An image's name without its folders and its suffix, either of which it may lack."""
    path = PureWindowsPath(image)  # takes both kinds of slash
    return path.stem if path.suffix.lower() in PICTURE_SUFFIXES else path.name


def prefix_and_number(stem: str) -> tuple[str, int] | None:
    """'drive_012' gives ('drive', 12)."""
    match = _NUMBERED.fullmatch(stem)
    return (match["prefix"], int(match["number"])) if match else None


@dataclass(frozen=True)
class Frames:
    """A sequence's frames, as the detections at `path` may refer to them."""

    path: Path
    name: str  # the sequence's
    length: int
    stems: tuple[str, ...] = ()  # of its pictures, if they are known
    first: int | None = None  # the number of the first frame, if the user gave it
    is_shared: bool = False  # whether `path` is read for other sequences too

    def by_number(self, numbers: NDArray[np.int64], usual: int | None = None) -> NDArray[np.int64]:
        """The index of each frame number, in a format that counts from `usual` if that is fixed."""
        if not len(numbers):
            return numbers
        self._require_own()
        low, high = int(numbers.min()), int(numbers.max())
        own = self._picture_numbers()
        is_plain = own in (list(range(self.length)), list(range(1, self.length + 1)))
        by_picture = self.first is None and not (is_plain and usual is not None)
        if by_picture and np.isin(numbers, own).all():
            return np.searchsorted(own, numbers)

        tried = (1, 0) if self.first is None else (self.first,)
        fitting = [first for first in tried if first <= low and high < first + self.length]
        span = f"{self.path} has frames {low} to {high}, and {self.name} has {self.length} frames"
        if not fitting:
            raise InputError(f"{span}; if they do belong together, give --first-frame")
        if len(fitting) == 1:
            return numbers - fitting[0]
        if usual is None and (low > 1 or high == self.length - 1):
            raise InputError(f"{span}, so it may count from 0 or 1; say which with --first-frame")
        return numbers - (1 if usual is None else usual)

    def by_name(self, images: list[str]) -> NDArray[np.int64]:
        """The index of each distinct image, or `ELSEWHERE`.

        An image is named as its picture is, or by the sequence's name and a number, or by a number.
        """
        stems = [stem_of(image) for image in images]
        is_filed = np.array([self.name in PureWindowsPath(image).parts[:-1] for image in images])
        if is_filed.any():  # the others are another sequence's
            frames = np.full(len(images), ELSEWHERE)
            own = list(compress(stems, is_filed))
            frames[is_filed] = replace(self, is_shared=False)._by_stem(own)
        else:
            frames = self._by_stem(stems)
        if len(np.unique(frames[frames != ELSEWHERE])) < np.count_nonzero(frames != ELSEWHERE):
            twice = np.flatnonzero(frames == np.bincount(frames[frames != ELSEWHERE]).argmax())
            both = f"{images[twice[0]]!r} and {images[twice[1]]!r}"
            raise InputError(f"{self.path}: {both} would be the same frame of {self.name}")

        others = [images[row] for row in np.flatnonzero(frames == ELSEWHERE)]
        if others and not self.is_shared:
            example = self.stems[0] if self.stems else f"{self.name}_1"
            cause = f"{self.path} names {others[0]!r}, but the frames have names like {example!r}"
            if len(others) == len(images):
                raise InputError(cause)
            _log.warning("%s; %d such images are left out", cause, len(others))
        return frames

    def _by_stem(self, stems: list[str]) -> NDArray[np.int64]:
        parts = [prefix_and_number(stem) or ("?", 0) for stem in stems]
        is_generic = np.array([prefix.lower() in _GENERIC_PREFIXES for prefix, _ in parts], bool)
        pictures = {stem: index for index, stem in enumerate(self.stems)}
        frames = np.array([pictures.get(stem, ELSEWHERE) for stem in stems], np.int64)
        if (frames != ELSEWHERE).any():
            if len(pictures) < len(self.stems):
                twice = Counter(self.stems).most_common(1)[0][0]
                raise InputError(f"{self.name} has two pictures called {twice}; remove one")
            if is_generic[frames != ELSEWHERE].any():
                self._require_own()
            return frames

        numbers = np.array([number for _, number in parts], np.int64)
        is_own = np.array([prefix == self.name for prefix, _ in parts], bool)
        if is_own.any():
            # Ultralytics counts a video's frames from 1, and pads no number with zeros.
            unpadded = {f"{self.name}_{number}" for number in numbers[is_own]} <= set(stems)
            alone = replace(self, is_shared=False)
            frames[is_own] = alone.by_number(numbers[is_own], 1 if unpadded else None)
        else:
            frames[is_generic] = self.by_number(numbers[is_generic])
        return frames

    def _picture_numbers(self) -> list[int]:
        """The numbers that end the pictures' names, if all have one and they rise."""
        numbers = [parts[1] for parts in map(prefix_and_number, self.stems) if parts]
        return numbers if len(numbers) == self.length and (np.diff(numbers) > 0).all() else []

    def _require_own(self) -> None:
        if self.is_shared:
            raise InputError(
                f"{self.path} does not say which of the sequences it is for; "
                f"give a folder with a file or a folder for each, such as {self.name}"
            )
