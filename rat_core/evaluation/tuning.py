"""Searching settings with Optuna on some sequences, and checking the best trial on the others."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import optuna

from rat_core.errors import InputError
from rat_core.evaluation.running import TrackerSetup
from rat_core.evaluation.scoring import Measurement, combine, measure
from rat_core.files import atomic_path
from rat_core.formats.config import dump_settings
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import ReadOptions, Source
from rat_core.jobs.runner import Job, JobRunner, Outcome
from rat_core.progress import progress
from rat_core.tracking.settings import DECLARED, Setting

# Trials asked for at a time. It does not depend on the workers, so that neither does the result,
# and a rerun asks for the same trials again and finds them finished.
_BATCH = 4


@dataclass(frozen=True)
class Comparison:
    """The starting settings against the best trial, on one group of sequences."""

    sequences: list[str]
    start: float
    tuned: float


@dataclass(frozen=True)
class Tuning:
    """The result of a search."""

    metric: str
    settings: dict[str, Any]  # the best trial's
    searched: Comparison
    held_out: Comparison

    @property
    def improved(self) -> bool:
        """Whether the gain carried over to sequences that the search never saw."""
        return self.held_out.tuned > self.held_out.start

    def summary(self) -> list[str]:
        """The scores before and after, as lines of text."""
        lines = [  # as JSON, a sequence's name cannot break out of a YAML comment
            f"{title} {json.dumps(g.sequences)}: {self.metric} {g.start:.2f} -> {g.tuned:.2f}"
            for title, g in {"Searched on": self.searched, "Held out": self.held_out}.items()
        ]
        if not self.improved:
            lines.append("No gain on the held-out sequences, so the starting settings are kept.")
        return lines

    def write(self, path: Path, start: dict[str, Any]) -> None:
        """Write a parameter file of the `Tracker` keywords `start`, tuned if that helped."""
        comments = "".join(f"# {line}\n" for line in self.summary())
        with atomic_path(path) as scratch:
            text = comments + dump_settings(start | self.settings if self.improved else start)
            scratch.write_text(text, encoding="utf-8")


def searchable(preset: str, fixed: Collection[str] = ()) -> list[Setting]:
    """The settings worth searching for a preset."""
    family = preset if any(preset in s.presets for s in DECLARED) else preset.partition("-")[0]
    return [s for s in DECLARED if s.search and family in s.presets and s.name not in fixed]


def split(
    sources: list[Source], held_out: Collection[str] = ()
) -> tuple[list[Source], list[Source]]:
    """The sequences to search on and those to hold out: by default, every third."""
    names = [source.name for source in sources]
    if unknown := sorted(set(held_out) - set(names)):
        raise InputError(f"--hold-out: no usable sequence {unknown[0]}; there are {names}")
    if len(sources) == 1 and not held_out:
        return [_part(sources[0], "first two thirds", 0, 2)], [
            _part(sources[0], "last third", 2, 3)
        ]
    apart = set(held_out or names[1::3])
    if len(apart) == len(names):
        raise InputError("--hold-out leaves no sequence to search on")
    return [s for s in sources if s.name not in apart], [s for s in sources if s.name in apart]


@dataclass(frozen=True)
class Tuner:
    """Scores settings, one job per trial and sequence."""

    runner: JobRunner
    setup: TrackerSetup
    metric: str = "HOTA"
    classes: list[str] | None = None

    def check(self, sources: list[Source]) -> list[Outcome]:
        """Try each sequence with the starting settings, to find those that cannot be used."""
        return self.runner.run([_job(source, self.setup) for source in sources], "Checking")

    def search(
        self,
        space: list[Setting],
        searched: list[Source],
        held_out: list[Source],
        trials: int,
        seed: int = 0,
    ) -> Tuning:
        """Run the trials on `searched`; only the start and the best trial ever see `held_out`."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        distributions = {setting.name: _distribution(setting) for setting in space}
        batches = range(0, trials, _BATCH)
        for done in progress(batches, "Searching", len(batches), "batch"):
            batch = [study.ask(distributions) for _ in range(min(_BATCH, trials - done))]
            figures = self._figures([_rounded(trial.params) for trial in batch], searched)
            for trial, figure in zip(batch, figures, strict=True):
                study.tell(trial, figure)
        best = _rounded(study.best_params)
        (start,) = self._figures([{}], searched)
        return Tuning(
            self.metric,
            best,
            Comparison([source.name for source in searched], start, study.best_value),
            Comparison([source.name for source in held_out], *self._figures([{}, best], held_out)),
        )

    def _figures(self, candidates: list[dict[str, Any]], sources: list[Source]) -> list[float]:
        jobs = [_job(s, self.setup.changed(settings)) for settings in candidates for s in sources]
        outcomes = self.runner.run(jobs, "Trials")
        for outcome in outcomes:
            if outcome.error is not None:
                raise InputError(f"{outcome.name}: {outcome.error} (a rerun continues from here)")
        figures = []
        for first in range(0, len(jobs), len(sources)):
            measurements = {o.name: o.value for o in outcomes[first : first + len(sources)]}
            figures.append(combine(measurements, self.classes).combined[self.metric])
        return figures


def _job(source: Source, setup: TrackerSetup) -> Job:
    return Job(source.name, partial(_track_and_measure, source, setup), source.files + setup.files)


def _track_and_measure(source: Source, setup: TrackerSetup) -> Measurement:
    sequence = source.open()
    if not sequence.truth:
        raise InputError(f"{sequence.name} has no ground truth to tune against")
    measurement = measure(sequence, setup.track(sequence))
    # The detections decide which classes count, so that no trial gains by dropping a hard one.
    labels = {label for table in sequence.detection_tables for label in table.labels}
    return measurement | {"tracked": sorted(labels)}


def _part(source: Source, title: str, first_third: int, end_third: int) -> Source:
    reader = partial(_read_part, source, first_third, end_third)
    return replace(source, name=f"{source.name} ({title})", reader=reader, options=ReadOptions())


def _read_part(source: Source, first_third: int, end_third: int, _: ReadOptions) -> Sequence:
    sequence = source.open()
    return sequence.between(sequence.length * first_third // 3, sequence.length * end_third // 3)


def _distribution(setting: Setting) -> optuna.distributions.BaseDistribution:
    low, high = setting.search or (setting.low, setting.high)
    if setting.type is int:
        return optuna.distributions.IntDistribution(int(low), int(high))
    return optuna.distributions.FloatDistribution(low, high)


def _rounded(settings: dict[str, Any]) -> dict[str, Any]:
    """Short numbers read better in a config file, so they are what is scored."""
    return {name: type(value)(float(f"{value:.3g}")) for name, value in settings.items()}
