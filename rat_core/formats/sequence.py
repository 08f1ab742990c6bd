"""A recorded sequence of frames, independent of its file format."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rat_core.errors import InputError
from rat_core.formats.sensors import Sensor, SensorFrame
from rat_core.formats.source import DISTANCE
from rat_core.formats.table import BoxTable
from rat_core.formats.video import Image, ImageReader, selected_images

if TYPE_CHECKING:
    from rat_core.vision.detection.detected import Detected

MAX_FRAMES = 1_000_000  # nine hours at 30 Hz; a larger frame number is a timestamp or a typo


class SequenceFrame(NamedTuple):
    """The arguments of one call to `Tracker.update`."""

    index: int  # type: ignore[assignment]
    stamp: float  # s
    boxes: NDArray[np.float64]  # (N, 4): x1, y1, x2, y2 in pixels
    scores: NDArray[np.float64]  # (N,)
    classes: NDArray[np.str_] | None  # (N,)
    image: Image | None  # (H, W, 3), BGR
    warp: NDArray[np.float64] | None  # (2, 3), from the previous frame
    embeddings: NDArray[np.float32] | None = None  # (N, size)


@dataclass(frozen=True, eq=False)
class Sequence:
    """A recording: its detections, and any ground truth, images and camera motion.

    One that is tracked in metres has `sensors`, and a frame for each stamp that any of them has.
    """

    name: str
    length: int
    stamps: NDArray[np.float64] | None = None  # s; None if the data gives no frame rate
    detections: BoxTable | None = None
    truth: BoxTable | None = None
    benchmark: str = "plain"  # whose scoring rules and results format apply
    image_size: tuple[int, int] | None = None  # width, height
    images: ImageReader | None = None
    warps: NDArray[np.float64] | None = None  # (length, 2, 3), each from the previous frame
    numbers: NDArray[np.int64] | None = None  # the frames' numbers in files; from 1 if None
    # Per frame; None means all. In a bag, detections and labels need not come at the same times.
    observed: NDArray[np.bool_] | None = None  # the detector ran on it
    labelled: NDArray[np.bool_] | None = None  # the ground truth covers it, so it is scored
    sensors: tuple[Sensor, ...] = ()
    distance: float = DISTANCE  # m; a rig's tracks this far from the truth have a similarity of 0
    detector: Callable[[Image], Detected] | None = None  # it stands in for `detections`

    @property
    def frame_numbers(self) -> NDArray[np.int64]:
        """Each frame's number in files and messages, (length,)."""
        return np.arange(1, self.length + 1) if self.numbers is None else self.numbers

    @property
    def times(self) -> NDArray[np.float64]:
        """The stamps in seconds, (length,). Raises if the data gives no frame rate."""
        if self.stamps is None and self.length:
            raise InputError(f"{self.name}: the data gives no frame rate; pass --fps")
        return np.empty(0) if self.stamps is None else self.stamps

    @property
    def rate(self) -> float:
        """The median frame rate in Hz."""
        steps = np.diff(self.times)
        if not (steps > 0).any():
            raise InputError(f"{self.name}: a frame rate needs two frames at different times")
        return round(1 / float(np.median(steps[steps > 0])), 3)

    def frames(self, *, images: bool = False, warps: bool = False) -> Iterator[SequenceFrame]:
        """Every observed frame in order, empty ones too, with its image and warp if asked for."""
        if self.detections is None and self.detector is None:
            advice = "give a --detector, or a file with --detections"
            raise InputError(f"{self.name}: no detections found; {advice}")
        if images and self.images is None:
            raise InputError(f"{self.name}: --camera needs images, and there are none")
        if warps and self.warps is None:
            raise InputError(f"{self.name}: --warps needs a gmc.txt, and there is none")
        table = self.detections or BoxTable.build()
        has_classes = bool((table.classes != "").any())
        reader = self.images if images or self.detector else None
        pictures = reader(range(self.length)) if reader else repeat(None)
        stamps = self.times.tolist()
        for index, (rows, image) in enumerate(zip(table.slices(self.length), pictures)):  # noqa: B905
            if self.observed is not None and not self.observed[index]:
                continue
            if self.detector is None:
                boxes, scores, embeddings = table.boxes[rows], table.scores[rows], None
                classes = table.classes[rows] if has_classes else None
            elif image is None:
                continue
            else:
                boxes, scores, classes, embeddings = self.detector(image)
            warp = self.warps[index] if warps and self.warps is not None else None
            shown = image if images else None
            yield SequenceFrame(
                index, stamps[index], boxes, scores, classes, shown, warp, embeddings
            )

    def sensor_frames(self, *, images: bool = False, depths: bool = False) -> Iterator[SensorFrame]:
        """Every sensor's frames in stamp order. At one stamp, 3D boxes come before cameras."""
        sensors = [sensor for sensor in self.sensors if sensor.detections is not None]
        if not sensors:
            raise InputError(f"{self.name}: no sensor has a file of detections")
        if images and not any(sensor.images for sensor in sensors):
            raise InputError(f"{self.name}: --camera needs a tracked camera that has images")
        if depths and not any(sensor.depths for sensor in sensors):
            raise InputError(f"{self.name}: --depth needs a tracked camera that has depth images")
        streams = (sensor.read(self.times, images=images, depths=depths) for sensor in sensors)
        return heapq.merge(*streams, key=lambda frame: (frame.index, frame.camera is not None))

    @property
    def detection_tables(self) -> list[BoxTable]:
        """The detections that are tracked: each sensor's, or else the sequence's own."""
        tables = [sensor.detections for sensor in self.sensors] or [self.detections]
        return [table for table in tables if table is not None]

    def with_detections(self, change: Callable[[BoxTable], BoxTable]) -> Sequence:
        """With `change` applied to its detections, and to each sensor's."""

        def changed(table: BoxTable | None) -> BoxTable | None:
            return None if table is None else change(table)

        sensors = (replace(each, detections=changed(each.detections)) for each in self.sensors)
        return replace(self, detections=changed(self.detections), sensors=tuple(sensors))

    def min_score(self, lowest: float) -> Sequence:
        """Without the detections that score under `lowest`."""
        return self.with_detections(lambda table: table[table.scores >= lowest])

    def of_classes(self, names: tuple[str, ...]) -> Sequence:
        """Only the detections of these classes, in any letter case. Some must have one."""
        wanted = [name.lower() for name in names]
        present = sorted({name for table in self.detection_tables for name in table.labels})
        if present and not set(wanted) & set(present):
            found = ", ".join(name or "unnamed" for name in present)
            raise InputError(f"{self.name} has no {' or '.join(names)}; its classes are {found}")
        return self.with_detections(lambda t: t[np.isin(np.char.lower(t.classes), wanted)])

    def every(self, step: int) -> Sequence:
        """Only the first frame and every `step`th after it."""
        return self._select(np.arange(0, self.length, step))

    def between(self, start: int, stop: int) -> Sequence:
        """The frames from index `start` up to, but not including, `stop`."""
        return self._select(np.arange(start, stop))

    def second_half(self) -> Sequence:
        """The validation half of the usual MOT17 split, renumbered from the start."""
        half = self.between(self.length // 2 + 1, self.length)
        return replace(half, numbers=self.frame_numbers[: half.length])

    def _select(self, kept: NDArray[np.int64]) -> Sequence:
        return replace(
            self,
            length=len(kept),
            stamps=None if self.stamps is None else self.stamps[kept],
            detections=None if self.detections is None else self.detections.in_frames(kept),
            truth=None if self.truth is None else self.truth.in_frames(kept),
            images=selected_images(self.images, kept),
            warps=None if self.warps is None else _chained_warps(self.warps, kept),
            numbers=self.frame_numbers[kept],
            observed=None if self.observed is None else self.observed[kept],
            labelled=None if self.labelled is None else self.labelled[kept],
            sensors=tuple(sensor.in_frames(kept) for sensor in self.sensors),
        )


def regular_stamps(length: int, rate: float | None) -> NDArray[np.float64] | None:
    """Stamps from 0 at a steady rate, or None if the rate is unknown."""
    return None if rate is None else np.arange(length) / rate


def _chained_warps(warps: NDArray[np.float64], kept: NDArray[np.int64]) -> NDArray[np.float64]:
    """The warp between each pair of kept frames: the product of those in between."""
    chained = np.tile(np.eye(3), (len(kept), 1, 1))
    for total, (previous, current) in zip(chained[1:], pairwise(kept), strict=True):
        for warp in warps[previous + 1 : current + 1]:
            total[:2] = warp @ total
    return chained[:, :2].copy()
