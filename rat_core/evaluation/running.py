"""Running a tracker over a recorded sequence."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rat_core.errors import InputError
from rat_core.evaluation.interpolation import interpolate, label_results
from rat_core.formats.results import write_results
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import Source
from rat_core.formats.table import BoxTable
from rat_core.progress import progress
from rat_core.tracking.settings import appearance_file

if TYPE_CHECKING:
    from rat_core.tracking.tracker import Tracker


class Updatable(Protocol):
    """A `Tracker`, or another tracker dressed as one."""

    def update(self, boxes: Any, scores: Any, *args: Any, **keywords: Any) -> Any: ...


@dataclass(frozen=True)
class TrackerSetup:
    """Everything that a worker needs to make a tracker and feed it."""

    keywords: dict[str, Any]
    camera: bool = False
    warps: bool = False

    @property
    def files(self) -> tuple[Path, ...]:
        """The user's models, if there are any."""
        named = self.keywords.get("model"), appearance_file(self.keywords)
        return tuple(Path(path) for path in named if path)

    def changed(self, settings: dict[str, Any]) -> "TrackerSetup":
        """With other values for some settings."""
        return replace(self, keywords=self.keywords | settings)

    def build(self) -> "Tracker":
        """A fresh tracker."""
        from rat_core.tracking.tracker import Tracker  # loads Numba, which scoring does not need

        return Tracker(**self.keywords)

    def track(self, sequence: Sequence) -> BoxTable:
        """A fresh tracker's results."""
        return track_sequence(self.build(), sequence, camera=self.camera, warps=self.warps)


def track_sequence(
    tracker: Updatable, sequence: Sequence, *, camera: bool = False, warps: bool = False
) -> BoxTable:
    """Feed every frame to the tracker, and collect what it reports."""
    indices, boxes, scores, ids, classes = [], [], [], [], []
    frames = sequence.frames(images=camera, warps=warps)
    for frame in progress(frames, sequence.name, sequence.length, "frame"):
        try:
            tracks = tracker.update(
                frame.boxes,
                frame.scores,
                stamp=frame.stamp,
                classes=frame.classes,
                image=frame.image,
                warp=frame.warp,
            )
        except InputError as error:
            number = sequence.frame_numbers[frame.index]
            raise InputError(f"{sequence.name}, frame {number}: {error}") from None
        if len(tracks.ids):
            indices.append(frame.index)
            boxes.append(tracks.boxes)
            scores.append(tracks.scores)
            ids.append(tracks.ids)
            classes.append(tracks.classes)
    table = BoxTable.from_frames(boxes, scores, ids, classes)
    return replace(table, frames=np.array(indices, np.int64)[table.frames])


def track_to_file(
    source: Source, setup: TrackerSetup, path: Path, benchmark: str, longest_gap: float | None
) -> dict[str, Any]:
    """Track one sequence, write its results in a benchmark's format, and return what happened."""
    sequence, tracker = source.open(), setup.build()
    tracks = track_sequence(tracker, sequence, camera=setup.camera, warps=setup.warps)
    if longest_gap:
        tracks = interpolate(tracks, sequence, longest_gap)
        label_results(path, longest_gap)  # first, so that a crash never leaves them unlabelled
    write_results(path, tracks, sequence, benchmark)
    if not longest_gap:
        label_results(path, None)
    return {
        "frames": sequence.length,
        "rate": sequence.rate if (np.diff(sequence.times) > 0).any() else None,
        "tracks": len(set(tracks.ids.tolist())),
        "dropped_rows": tracker.counters.dropped_rows,
        "late_frames": tracker.counters.late_frames,
    }
