"""Labelled frames in any order. Their pictures wait in a scratch file, so memory stays small."""

import hashlib
import os
from collections.abc import Iterable
from typing import IO, NamedTuple

import cv2
import numpy as np

from rat_core.errors import InputError
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

DETAIL = 2  # times the network's input size at which pictures are kept, for zooming in


class Shot(NamedTuple):
    """One frame. Boxes are in the pixels of its stored picture."""

    video: int
    stamp: float
    boxes: np.ndarray
    classes: np.ndarray  # positions in `Footage.classes`
    ids: np.ndarray  # unique within a video
    ignored: np.ndarray  # boxes around what is neither object nor background
    offset: int  # of its JPEG in the scratch file
    length: int


class Footage:
    """`shots` are in order of video and time. `videos` holds the range of each one's shots."""

    def __init__(
        self,
        sequences: list[Sequence],
        size: tuple[int, int],
        classes: Iterable[str],
        scratch: IO[bytes],
    ) -> None:
        self.classes = _chosen_classes(sequences, [name.lower() for name in classes])
        self.shots: list[Shot] = []
        self.videos: list[range] = []
        self._size, self._scratch, self._hash = size, scratch, hashlib.sha256()
        for sequence in sequences:
            start = len(self.shots)
            self._add(sequence)
            if len(self.shots) == start:
                raise InputError(f"{sequence.name}: no frame has both an image and ground truth")
            self.videos.append(range(start, len(self.shots)))
        scratch.flush()

    @property
    def digest(self) -> str:
        """Changes with the pictures, the stamps and the labels."""
        return self._hash.hexdigest()

    def picture(self, shot: Shot) -> np.ndarray:
        """Several threads may call this at once."""
        data = os.pread(self._scratch.fileno(), shot.length, shot.offset)
        return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))

    def _add(self, sequence: Sequence) -> None:
        assert sequence.images and sequence.truth is not None
        stamps, truths = sequence.times.tolist(), sequence.truth.split(sequence.length)
        for index, image in enumerate(sequence.images(range(sequence.length))):
            if image is not None and (sequence.labelled is None or sequence.labelled[index]):
                self.shots.append(self._shot(stamps[index], image, truths[index]))

    def _shot(self, stamp: float, image: np.ndarray, truth: BoxTable) -> Shot:
        scale = min(1, DETAIL * min(np.divide(self._size, image.shape[1::-1])))
        if scale < 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
        offset = self._scratch.tell()
        self._scratch.write(data)
        boxes, names = truth.boxes * scale, np.char.lower(truth.classes)
        is_box = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        kept = is_box & (truth.scores != 0) & np.isin(names, self.classes)
        classes, ignored = np.searchsorted(self.classes, names[kept]), is_box & (truth.scores == 0)
        labels = boxes[kept], classes, truth.ids[kept], boxes[ignored]
        self._hash.update(data + np.float64(stamp).tobytes())
        self._hash.update(b"".join(column.tobytes() for column in labels))
        return Shot(len(self.videos), stamp, *labels, offset, len(data))


def _chosen_classes(sequences: list[Sequence], wanted: list[str]) -> tuple[str, ...]:
    found: set[str] = set()
    for sequence in sequences:
        if sequence.images is None or sequence.truth is None:
            missing = "images" if sequence.images is None else "ground truth"
            raise InputError(f"{sequence.name}: training UEANet needs {missing}, and it has none")
        found.update(sequence.truth[sequence.truth.scores != 0].labels)
    if not found:
        raise InputError("the ground truth has no boxes to learn from")
    if unknown := set(wanted) - found:
        raise InputError(
            f"the ground truth has no class {min(unknown)!r}; it has {', '.join(sorted(found))}"
        )
    return tuple(sorted(set(wanted) or found))
