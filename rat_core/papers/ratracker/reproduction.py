"""Running the paper's experiments as jobs, and writing up their figures."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import mean, stdev

from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.jobs.runner import Job, JobRunner, Outcome, refuse_overwrite
from rat_core.papers.ratracker.clusters import cluster_indices, plot_clusters
from rat_core.papers.ratracker.experiments import CLUSTERS, COSTS, TABLES, Run, Table
from rat_core.papers.ratracker.trials import Metrics, Trial
from rat_core.tracking.settings import Settings

Results = dict[str, dict[str, list[Metrics]]]  # by table and row, then a seed each


def reproduce(
    trials: Sequence[Trial], names: Sequence[str], folder: Path, runner: JobRunner
) -> tuple[str, list[Outcome]]:
    """Write the named tables to `folder`. Return their text, and what became of every job."""
    tables, absent = _possible([TABLES[name] for name in names], trials[0])
    refuse_overwrite(folder, (trials[0].data,))
    runs = [run for table in tables for run in table.rows.values()]
    models = dict.fromkeys(model for run in runs for model in run.models)
    training = [
        Job(
            trial.file_of(model).stem,
            partial(trial.train, model),
            trial.paths(model.data) + _appearance_files(trial),
            trial.file_of(model),
        )
        for model in models
        for trial in trials
    ]
    outcomes = runner.run(training, "Training")

    results: Results = {table.title: {} for table in tables}
    jobs: dict[tuple[object, Run, Trial], Job] = {}
    places = []
    for table in tables:
        for row, run in table.rows.items():
            for trial in trials if run.models else trials[:1]:  # a backbone has no seed
                key = _measure_of(table), _canonical(run), trial
                name = f"{table.title.partition(':')[0]}, {row}, seed {trial.recipe.seed}"
                jobs.setdefault(
                    key, Job(name, partial(key[0], trial, key[1]), _inputs(trial, [run]))
                )
                places.append((results[table.title].setdefault(row, []), key))
    measured = dict(zip(jobs, runner.run(list(jobs.values()), "Measuring"), strict=True))
    for metrics, key in places:
        if measured[key].error is None:
            metrics.append(measured[key].value)
    outcomes += measured.values()

    if CLUSTERS.title in results:
        plot, inputs = folder / "tsne.png", _inputs(trials[0], list(CLUSTERS.rows.values()))
        call = partial(plot_clusters, trials[0], CLUSTERS.rows, plot)
        outcomes += runner.run([Job("t-SNE", call, inputs, plot)], "Plotting")
    text = "\n".join(_report(results, trials, absent)) + "\n"
    record = {"recipe": asdict(trials[0].recipe), "absent": absent, "tables": results}
    for name, content in (("tables.md", text), ("results.json", json.dumps(record, indent=1))):
        with atomic_path(folder / name) as scratch:
            scratch.write_text(content, encoding="utf-8")
    return text, outcomes


def _possible(tables: list[Table], trial: Trial) -> tuple[list[Table], list[str]]:
    """The tables without the rows whose data is absent, and the folders that would supply it."""

    def missing(run: Run) -> set[str]:
        needed = [run.data, *(model.data for model in run.models)]
        paths = [path for name in needed for path in trial.paths(name)]
        return {path.relative_to(trial.data).as_posix() for path in paths if not path.exists()}

    absent = sorted(
        {name for each in tables for run in each.rows.values() for name in missing(run)}
    )
    tables = [
        Table(title, {name: run for name, run in rows.items() if not missing(run)})
        for title, rows in tables
    ]
    tables = [table for table in tables if any(run.models for run in table.rows.values())]
    if not tables:
        raise InputError(f"{trial.data} must hold the folders {', '.join(absent)}")
    return tables, absent


def _measure_of(table: Table) -> Callable[[Trial, Run], Metrics]:
    return {COSTS.title: Trial.costs, CLUSTERS.title: cluster_indices}.get(
        table.title, Trial.scores
    )


def _canonical(run: Run) -> Run:
    """Without the settings that are at their defaults, so that equal runs are made once."""
    changed = tuple(each for each in run.settings if each[1] != getattr(Settings, each[0]))
    return Run(run.backbone, run.data, run.first, run.later, changed)


def _inputs(trial: Trial, runs: list[Run]) -> tuple[Path, ...]:
    models = (trial.file_of(model) for run in runs for model in run.models)
    return *trial.paths(runs[0].data), *models, *_appearance_files(trial)


def _appearance_files(trial: Trial) -> tuple[Path, ...]:
    return () if trial.appearance == "colour" else (Path(trial.appearance),)


def _report(results: Results, trials: Sequence[Trial], absent: list[str]) -> Iterator[str]:
    recipe = trials[0].recipe
    epoch = f"{recipe.batches} batches" if recipe.batches else "one pass"
    yield f"# RATracker, reproduced\n\nEach model trained for {recipe.epochs} epochs of {epoch}."
    yield f"Seeds: {len(trials)}. Figures are their mean ± standard deviation."
    if absent:
        yield f"Rows are left out for lack of {', '.join(absent)}."
    for title, rows in results.items():
        columns = next((list(seeds[0]) for seeds in rows.values() if seeds), [])
        yield f"\n## {title}\n\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}"
        for row, seeds in rows.items():
            cells = [_mean_and_deviation([metrics[name] for metrics in seeds]) for name in columns]
            yield f"| {row} | {' | '.join(cells)} |"


def _mean_and_deviation(values: list[float]) -> str:
    if not values:
        return "failed"
    digits = 0 if isinstance(values[0], int) else 2
    deviation = f" ± {stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{mean(values):.{digits}f}{deviation}"
