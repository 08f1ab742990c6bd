"""A table of boxes by frame, for detections, ground truth and results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

NO_ID = -1
CHUNK = 20_000  # rows that are turned into text at a time


@dataclass(frozen=True, eq=False)
class BoxTable:
    """One row per box, sorted by frame. In ground truth, a score of 0 means "not scored"."""

    frames: NDArray[np.int64]  # index into the sequence, from 0
    boxes: NDArray[np.float64]  # (N, 4): x1, y1, x2, y2 in pixels; or (N, 7) in metres
    scores: NDArray[np.float64]
    ids: NDArray[np.int64]
    classes: NDArray[np.str_]  # "" is unknown
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # each (N, ...)

    @classmethod
    def build(
        cls,
        frames: ArrayLike = (),
        boxes: ArrayLike = (),
        scores: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        extras: Mapping[str, NDArray[Any]] | None = None,
    ) -> BoxTable:
        """A table from frames (N,) in any order, boxes (N, 4 or 7), and columns (N,) or scalars."""
        frames, boxes = np.asarray(frames, np.int64), np.asarray(boxes, np.float64)

        def column(values: Any, default: Any, dtype: type) -> NDArray[Any]:
            given: NDArray[Any] = np.asarray(default if values is None else values, dtype)
            return np.broadcast_to(given, np.shape(frames))

        table = cls(
            frames,
            boxes.reshape(len(frames), 7 if boxes.shape[-1] == 7 else 4),
            column(scores, 1.0, np.float64),
            column(ids, NO_ID, np.int64),
            column(classes, "", np.str_),
            extras or {},
        )
        return table[np.argsort(frames, kind="stable")]

    @classmethod
    def from_frames(
        cls,
        boxes: Iterable[ArrayLike],
        scores: Iterable[ArrayLike] | None = None,
        ids: Iterable[ArrayLike] | None = None,
        classes: Iterable[ArrayLike] | None = None,
    ) -> BoxTable:
        """A table from one array per frame: boxes (N, 4) as x1, y1, x2, y2, and the others (N,)."""
        parts = [np.asarray(part, np.float64).reshape(-1, 4) for part in boxes]
        if not parts:
            return cls.build()

        def joined(arrays: Iterable[ArrayLike] | None, dtype: type) -> NDArray[Any] | None:
            if arrays is None:
                return None
            return np.concatenate([np.asarray(array, dtype) for array in arrays])

        labels = joined(classes, object)
        if labels is not None:
            labels[np.equal(labels, np.array(None))] = ""
        frames = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return cls.build(
            frames, np.concatenate(parts), joined(scores, float), joined(ids, np.int64), labels
        )

    @classmethod
    def concatenate(cls, tables: list[BoxTable]) -> BoxTable:
        """The rows of all the tables, with the extras that they share."""
        names = ("frames", "boxes", "scores", "ids", "classes")
        columns: list[Any] = [np.concatenate([getattr(t, name) for t in tables]) for name in names]
        shared = [name for name in tables[0].extras if all(name in t.extras for t in tables)]
        columns.append({name: np.concatenate([t.extras[name] for t in tables]) for name in shared})
        return cls.build(*columns)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | NDArray[Any]) -> BoxTable:
        return BoxTable(
            self.frames[rows],
            self.boxes[rows],
            self.scores[rows],
            self.ids[rows],
            self.classes[rows],
            {name: column[rows] for name, column in self.extras.items()},
        )

    @property
    def in_metres(self) -> bool:
        """Whether the boxes are 3D: centre x, y, z, length, width, height and yaw."""
        return bool(self.boxes.shape[1] == 7)

    @property
    def is_offline(self) -> bool:
        """Whether these are offline tracks, with the extras `detected` and `confidences`."""
        return "detected" in self.extras

    @property
    def end(self) -> int:
        """The number of frames up to and including the last box."""
        return int(self.frames[-1]) + 1 if len(self) else 0

    @property
    def labels(self) -> list[str]:
        """The classes that occur, in lower case."""
        return sorted({name.lower() for name in np.unique(self.classes).tolist()})

    def slices(self, length: int, rows: slice | NDArray[Any] = slice(None)) -> list[slice]:
        """The part of `rows`, by default all, that is in each of the first `length` frames."""
        edges = np.searchsorted(self.frames[rows], np.arange(length + 1)).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def split(self, length: int) -> list[BoxTable]:
        """One table for each of the first `length` frames."""
        return [self[rows] for rows in self.slices(length)]

    def chunks(self) -> Iterator[BoxTable]:
        """The rows in parts that are small enough to hold as Python objects."""
        return (self[start : start + CHUNK] for start in range(0, len(self), CHUNK))

    def in_frames(self, kept: NDArray[np.int64]) -> BoxTable:
        """Only the frames `kept` (ascending), renumbered from 0."""
        table = self[np.isin(self.frames, kept)]
        return replace(table, frames=np.searchsorted(kept, table.frames))

    def labelled(self, label: str) -> BoxTable:
        """With `label` as the class of the rows that have none."""
        return replace(self, classes=np.where(self.classes == "", label, self.classes))


def first_repeat(frames: NDArray[np.int64], ids: NDArray[np.int64]) -> int | None:
    """The first row whose id was already used in its frame, if there is one."""
    order = np.lexsort((ids, frames))
    repeats = order[1:][(np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0)]
    return int(repeats.min()) if len(repeats) else None
