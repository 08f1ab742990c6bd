"""Annotated frames with random access. Their images are JPEGs in a scratch file, to save memory."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np

from rat_core.errors import InputError
from rat_core.formats.datasets import open_sequences
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.papers.ueanet.scenes import rendered_scene

DETAIL = 2  # times the network's input size at which images are kept, for zooming in


class AnnotatedFrame(NamedTuple):
    """One frame. Boxes are in the pixels of its stored image."""

    video: int
    stamp: float
    boxes: np.ndarray
    classes: np.ndarray  # positions in `FrameDataset.classes`
    ids: np.ndarray  # unique within a video
    ignored: np.ndarray  # boxes around what is neither object nor background
    offset: int  # of its JPEG in the scratch file
    length: int


class FrameDataset:
    """The annotated `frames` of several videos, in order, and the range of each in `videos`.

    Args:
        size: The network's input width and height (px).
        classes: Those to learn; all, if empty.
        scratch: An empty file, open for reading and writing.
    """

    def __init__(
        self,
        sequences: list[Sequence],
        size: tuple[int, int],
        classes: Iterable[str],
        scratch: IO[bytes],
    ) -> None:
        self.classes = _chosen_classes(sequences, [name.lower() for name in classes])
        self.frames: list[AnnotatedFrame] = []
        self.videos: list[range] = []
        self._size, self._scratch, self._hash = size, scratch, hashlib.sha256()
        for sequence in sequences:
            start = len(self.frames)
            self._add(sequence)
            if len(self.frames) == start:
                raise InputError(f"{sequence.name}: no frame has both an image and ground truth")
            self.videos.append(range(start, len(self.frames)))
        scratch.flush()

    @property
    def digest(self) -> str:
        """A hash of the images, stamps and labels."""
        return self._hash.hexdigest()

    def image(self, frame: AnnotatedFrame) -> np.ndarray:
        """The frame's BGR image. Several threads may call this at once."""
        data = os.pread(self._scratch.fileno(), frame.length, frame.offset)
        return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))

    def _add(self, sequence: Sequence) -> None:
        assert sequence.images and sequence.truth is not None
        stamps, truths = sequence.times.tolist(), sequence.truth.split(sequence.length)
        for index, image in enumerate(sequence.images(range(sequence.length))):
            if image is not None and (sequence.labelled is None or sequence.labelled[index]):
                self.frames.append(self._store(stamps[index], image, truths[index]))

    def _store(self, stamp: float, image: np.ndarray, truth: BoxTable) -> AnnotatedFrame:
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
        return AnnotatedFrame(len(self.videos), stamp, *labels, offset, len(data))


def training_videos(
    paths: list[Path], simulated: int, share: float, fps: float | None
) -> list[Sequence]:
    """The first `share` (0 to 1) of each video in `paths`, and of `simulated` rendered scenes."""
    reading = {"fps": fps, "with_detections": False, "with_warps": False}
    videos = [each for path in paths for each in open_sequences(path, **reading)]
    videos += [rendered_scene(seed) for seed in range(simulated)]
    return [each.between(0, int(each.length * share)) for each in videos]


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
