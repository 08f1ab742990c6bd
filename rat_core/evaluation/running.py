"""Running a tracker over a recorded sequence."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import rat_core
from rat_core.errors import InputError
from rat_core.evaluation.fusing import track_sensors
from rat_core.evaluation.interpolation import interpolate, interpolation_note
from rat_core.evaluation.notes import save_notes
from rat_core.evaluation.offline import Labels, label_sequence
from rat_core.evaluation.review import remove_review, review_folder, write_review
from rat_core.files import atomic_path
from rat_core.formats.results import LABELLING, results_name, write_results
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG, Source
from rat_core.formats.table import BoxTable
from rat_core.jobs.runner import Job, refuse_overwrite
from rat_core.progress import progress
from rat_core.tracking.offline.labels import NOTE
from rat_core.tracking.settings import appearance_file

_BDD_IDS_PER_VIDEO = 10_000  # its submissions must not use an id in two videos


class Updatable(Protocol):
    """Any tracker with the `update` method of `Tracker`."""

    def update(self, boxes: Any, scores: Any, *args: Any, **keywords: Any) -> Any: ...


@dataclass(frozen=True)
class TrackerSetup:
    """The keywords of a tracker, and whether it is given images, camera warps and depth images."""

    keywords: dict[str, Any]
    camera: bool = False
    warps: bool = False
    depth: bool = False
    in_metres: bool = False  # a `Tracker3D`, not a `Tracker`
    offline: bool = False  # whether the whole recording is used

    @property
    def files(self) -> tuple[Path, ...]:
        """The user's models, if there are any."""
        named = self.keywords.get("model"), appearance_file(self.keywords)
        return tuple(Path(path) for path in named if path)

    def changed(self, settings: dict[str, Any]) -> "TrackerSetup":
        """With other values for some settings."""
        return replace(self, keywords=self.keywords | settings)

    def build(self) -> Any:
        """A fresh tracker. The first one loads Numba, which scoring does not need."""
        return (rat_core.Tracker3D if self.in_metres else rat_core.Tracker)(**self.keywords)

    def track(self, sequence: Sequence, tracker: Any = None) -> BoxTable:
        """The results of `tracker`, or of a fresh one."""
        tracker = self.build() if tracker is None else tracker
        if self.offline:
            return self.label(sequence, tracker).tracks
        if self.in_metres:
            return track_sensors(tracker, sequence, images=self.camera, depths=self.depth)
        return track_sequence(tracker, sequence, camera=self.camera, warps=self.warps)

    def label(self, sequence: Sequence, tracker: Any) -> Labels:
        """The results of a fresh `tracker` offline, with their links."""
        cues = {"images": self.camera, "warps": self.warps, "depths": self.depth}
        return label_sequence(tracker, sequence, **cues)


def track_sequence(
    tracker: Updatable, sequence: Sequence, *, camera: bool = False, warps: bool = False
) -> BoxTable:
    """Run a tracker over a sequence, and return the tracks that it reports.

    Args:
        tracker: A fresh `Tracker`.
        sequence: Detections with their stamps.
        camera: Whether to give the tracker each frame's image.
        warps: Whether to give it each frame's camera motion.
    """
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
                **({} if frame.embeddings is None else {"embeddings": frame.embeddings}),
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


def tracking_jobs(
    sources: list[Source],
    setup: TrackerSetup,
    folder: Path,
    benchmark: str | None = None,
    longest_gap: float | None = None,
) -> list[Job]:
    """A job for each sequence, which writes its results file and returns a summary line.

    Args:
        sources: The sequences.
        setup: The tracker.
        folder: Where the results go.
        benchmark: Whose results format to write; by default each sequence's own.
        longest_gap: Gaps in tracks up to this many seconds are interpolated.
    """
    jobs = []
    for position, source in enumerate(sources):
        form = benchmark or source.benchmark
        projected = LABELLING if source.benchmark == "KITTI" else ()
        if source.in_metres and form not in (source.benchmark, RIG, "plain", *projected):
            raise InputError(f"{form}'s results cannot hold {source.name}'s tracks in metres")
        path = folder.resolve() / results_name(source.name, form)
        refuse_overwrite(review_folder(path), source.files)
        offset = position * _BDD_IDS_PER_VIDEO if form == "BDD100K" else 0
        own = setup.changed({"first_id": setup.keywords.get("first_id", 1) + offset})
        call = partial(_track_to_file, source, own, path, form, longest_gap)
        jobs.append(Job(source.name, call, source.files + setup.files, path))
    return jobs


def _track_to_file(
    source: Source, setup: TrackerSetup, path: Path, benchmark: str, longest_gap: float | None
) -> str:
    sequence, tracker = source.open(), setup.build()
    if setup.offline:
        tracks, links = setup.label(sequence, tracker)
    else:
        tracks, links = setup.track(sequence, tracker), None
    notes = [NOTE] * setup.offline
    if longest_gap:
        tracks = interpolate(tracks, sequence, longest_gap)
        notes.append(interpolation_note(longest_gap))
    with atomic_path(path) as scratch:  # they appear last, so that they never lack their notes
        write_results(scratch, tracks, sequence, benchmark)
        if links is not None:
            write_review(path, Labels(tracks, links), sequence, boxes=path.suffix == ".txt")
        if notes:
            save_notes(path, notes)
    save_notes(path, notes)
    if benchmark == "COCO":  # readers want the pictures' folder, even if it is empty
        path.parent.with_name("images").mkdir(exist_ok=True)
    if links is None:
        remove_review(path)
    details = {
        "{:g} Hz": sequence.rate if (np.diff(sequence.times) > 0).any() else 0,
        "{} links to check": 0 if links is None else len(links),
        "{} bad rows dropped": tracker.counters.dropped_rows,
        "{} late frames dropped": tracker.counters.late_frames,
    }
    summary = f"{source.name}: {sequence.length} frames, {len(np.unique(tracks.ids))} tracks"
    summary += "".join(f", {text.format(value)}" for text, value in details.items() if value)
    has_boxes = any(sequence.detection_tables) or (sequence.detector and len(tracks))
    diagnosis = tracker.diagnosis or (None if has_boxes else "there are no detections")
    return f"{summary}; {diagnosis}" if diagnosis else summary
