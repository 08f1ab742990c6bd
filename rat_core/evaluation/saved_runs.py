"""Scoring results files, with a job for each run and sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.evaluation.fusing import as_scored
from rat_core.evaluation.interpolation import interpolate, interpolation_note
from rat_core.evaluation.notes import saved_notes
from rat_core.evaluation.scoring import Measurement, Scores, combine, measure
from rat_core.formats.results import locate_results, read_results
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import Source
from rat_core.formats.table import BoxTable
from rat_core.jobs.runner import Job, JobRunner


@dataclass(frozen=True)
class SavedResults:
    """One sequence's results file."""

    source: Source
    path: Path
    longest_gap: float | None = None  # s; gaps up to this are interpolated on reading

    @property
    def notes(self) -> list[str]:
        """Notes that say whether the tracks were made offline or interpolated."""
        asked = [interpolation_note(self.longest_gap)] if self.longest_gap else []
        return saved_notes(self.path) + asked

    def open(self) -> tuple[Sequence, BoxTable]:
        """The sequence and its tracks."""
        sequence = self.source.open()
        tracks = read_results(self.path, sequence)
        if self.longest_gap:
            tracks = interpolate(tracks, sequence, self.longest_gap)
        return sequence, as_scored(sequence, tracks)


Runs = dict[str, list[SavedResults]]  # by the run's name


def find_runs(paths: list[Path], sources: list[Source], longest_gap: float | None = None) -> Runs:
    """Each run's results. A run is named by as much of its path as tells it from the others."""
    paths = list(dict.fromkeys(path.resolve() for path in paths))
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    runs = {}
    for path in paths:
        files = locate_results(path, sources)
        name = str(Path(*path.parts[-depth:]))
        runs[name] = [SavedResults(source, files[source.name], longest_gap) for source in sources]
    return runs


def score_runs(runner: JobRunner, runs: Runs, classes: list[str] | None) -> dict[str, Scores]:
    """Each run's scores for `classes`, or for the default ones."""
    scores = {}
    for run, measurements in map_runs(runner, runs, "Scoring", lambda _: _measure).items():
        notes = dict.fromkeys(note for saved in runs[run] for note in saved.notes)
        scores[run] = combine(measurements, classes, notes)
    return scores


def map_runs(
    runner: JobRunner, runs: Runs, title: str, function_for: Callable[[str], Callable[..., Any]]
) -> dict[str, dict[str, Any]]:
    """Call `function_for(run)` on each results file, and return the values by run and sequence."""
    jobs = [
        Job(saved.source.name, partial(function_for(run), saved), (*saved.source.files, saved.path))
        for run, files in runs.items()
        for saved in files
    ]
    outcomes = runner.run(jobs, title)
    if errors := [outcome.message for outcome in outcomes if outcome.error is not None]:
        raise InputError("\n  ".join(["no scores, as some sequences cannot be used:", *errors]))
    values = (outcome.value for outcome in outcomes)
    return {run: {each.source.name: next(values) for each in files} for run, files in runs.items()}


def _measure(saved: SavedResults) -> Measurement:
    sequence, tracks = saved.open()
    measurement = measure(sequence, tracks)
    may_be_half = not (saved.source.options.half or tracks.in_metres)
    if may_be_half and 0 < tracks.end <= sequence.length // 2:
        half = sequence.second_half()
        # Results for the second half are numbered from the start, so they would pass unnoticed.
        fitting = tracks[tracks.frames < half.length]
        if _matches(measure(half, fitting)) > 1.5 * _matches(measurement):
            raise InputError(f"{saved.path} fits the second half of {sequence.name}; pass --half")
    return measurement


def _matches(measurement: Measurement) -> int:
    return int(np.sum([fields["CLR_TP"] for fields in measurement["fields"].values()]))
