"""A sequence that has been found but not yet read, so that a worker can read it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rat_core.errors import InputError

if TYPE_CHECKING:  # `rat --help` imports this module, and must not wait for NumPy
    from rat_core.formats.sequence import Sequence

BENCHMARKS = ("MOT15", "MOT16", "MOT17", "MOT20", "DanceTrack", "KITTI", "BDD100K", "plain")
RIG = "rig"  # the benchmark of a recording whose ground truth and results are in metres
DISTANCE = 4.0  # m


@dataclass(frozen=True)
class DetectorOptions:
    """A detector that finds a sequence's boxes in its images."""

    path: Path  # an ONNX file
    backend: str = "auto"
    scaling: str | None = None  # of the pixels, if not that of the detector's family
    results: str | None = None  # the benchmark whose format is written, if not the sequence's

    @property
    def files(self) -> tuple[Path, ...]:
        """The graph, and the files beside it that may hold its weights or its classes."""
        return self.path, Path(f"{self.path}.data"), self.path.with_suffix(".names")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a sequence, and which parts of it are needed."""

    detections: str | None = None  # a file, a folder, a name under det/, or a bag's topic
    first_frame: int | None = None  # the number that those give the first image
    detector: DetectorOptions | None = None  # in place of recorded detections
    fps: float | None = None  # Hz; replaces the data's own rate
    half: bool = False  # only the second half
    min_score: float | None = None
    classes: tuple[str, ...] = ()  # the only ones to keep
    images: str | None = None  # the topic of a bag whose frames are its images
    label: str | None = None  # the class of detections that name none
    benchmark: str | None = None
    lidar: str | None = None  # KITTI's 3D detections: a name under det3d/, a folder or a file
    fuse: bool = False  # KITTI's camera detections as well as those
    sensors: tuple[str, ...] | None = None  # the only sensors to track in metres
    distance: float | None = None  # m; score on the ground plane, with a similarity of 0 from here
    with_embeddings: bool = True
    with_detections: bool = True
    with_truth: bool = True
    with_warps: bool = True

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"--fps must be a positive number, not {self.fps}")
        if self.min_score is not None and math.isnan(self.min_score):
            raise InputError("--min-score must be a number, not nan")
        if self.distance is not None and not 0 < self.distance < math.inf:
            raise InputError(f"--distance must be a positive number, not {self.distance}")
        if self.detector and self.detections:
            raise InputError("--detector and --detections both give boxes; leave one out")
        if self.detector and not 0 <= (self.min_score or 0) <= 1:
            raise InputError(f"a detector's scores run from 0 to 1, and never to {self.min_score}")
        if self.fuse and not self.lidar:
            raise InputError("--fuse adds KITTI's camera to its lidar; name that with --lidar")

    @property
    def in_metres(self) -> bool:
        """Whether the options ask for sensors in a fixed frame."""
        return bool(self.lidar or self.sensors or self.distance)


@dataclass(frozen=True)
class Source:
    """One sequence's files, and how to read it."""

    name: str
    benchmark: str  # from the file names; reading the sequence may correct it
    files: tuple[Path, ...]  # everything that reading may touch
    reader: Callable[[ReadOptions], Sequence]
    options: ReadOptions

    @property
    def in_metres(self) -> bool:
        """Whether the sequence has sensors, and so is one for `Tracker3D`."""
        return self.benchmark == RIG or self.options.in_metres

    def open(self) -> Sequence:
        """Read the sequence."""
        options = self.options
        sequence = replace(self.reader(options), name=self.name)
        if options.benchmark:
            sequence = replace(sequence, benchmark=options.benchmark)
        if options.distance:
            sequence = replace(sequence, distance=options.distance)
        if options.detector:
            from rat_core.formats.detecting import with_detector  # loads ONNX Runtime

            sequence = with_detector(sequence, options.detector, options)
        if label := options.label:
            sequence = sequence.with_detections(lambda table: table.labelled(label))
        if options.classes and not options.detector:
            sequence = sequence.of_classes(options.classes)
        if options.min_score is not None:
            sequence = sequence.min_score(options.min_score)
        return sequence.second_half() if options.half else sequence


def visible_files(folder: Path, *suffixes: str) -> list[Path]:
    """The folder's entries in order, without hidden ones; with `suffixes`, only such files."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [
        entry
        for entry in entries
        if not entry.name.startswith(".") and (not suffixes or entry.suffix.lower() in suffixes)
    ]
