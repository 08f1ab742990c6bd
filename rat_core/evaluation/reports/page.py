"""One self-contained HTML page about one or more runs."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from rat_core.evaluation.reports.failures import WORST, explain
from rat_core.evaluation.reports.tables import COLUMNS, MEANINGS, format_figure, score_rows
from rat_core.evaluation.review import HEADINGS, links_table, saved_links
from rat_core.evaluation.saved_runs import Runs, SavedResults, map_runs
from rat_core.evaluation.scoring import Scores
from rat_core.files import atomic_path
from rat_core.formats.source import RIG
from rat_core.jobs.runner import JobRunner

Explanations = Mapping[str, Mapping[str, Any]]  # by run, then sequence: the result of `explain`

_LINKS_SHOWN = 100
_LOWER_IS_BETTER = ("IDSW", "FP", "FN", "ML")
_FAILURE_TITLES = {"switch": "ID switches", "miss": "Misses", "false": "False positives"}


def write_report(
    path: Path, title: str, files: Runs, runs: Mapping[str, Scores], runner: JobRunner
) -> None:
    """Find the errors in each run's results `files`, and write them with the scores in `runs`."""
    explanations = map_runs(
        runner, files, "Finding errors", lambda run: partial(explain, classes=runs[run].classes)
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    groups = _score_groups(runs)
    page = environment.get_template("page.html").render(
        title=title,
        runs=runs,
        columns=COLUMNS,
        meanings=MEANINGS,
        lower_is_better=_LOWER_IS_BETTER,
        in_metres=next(iter(runs.values())).benchmark == RIG,
        overall=_compared({run: scores.combined for run, scores in runs.items()}),
        by_class={label: rows for (name, label), rows in groups.items() if name is None},
        by_sequence={key: rows for key, rows in groups.items() if key[0] is not None},
        curves={run: scores.curves for run, scores in runs.items()},
        failures={run: _worst_failures(sequences) for run, sequences in explanations.items()},
        links={run: _least_sure_links(saved) for run, saved in files.items()},
        timelines=_timelines(explanations),
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _score_groups(runs: Mapping[str, Scores]) -> dict[tuple[str | None, str], dict[str, Any]]:
    groups: dict[tuple[str | None, str], dict[str, Any]] = {}
    for run, scores in runs.items():
        for name, label, summary in score_rows(scores):
            groups.setdefault((name, label), {})[run] = summary
    return {key: _compared(summaries) for key, summaries in groups.items()}


def _compared(summaries: Mapping[str, Mapping[str, float]]) -> dict[str, list[tuple[str, bool]]]:
    """Each run's figures as text, and whether each is the best of differing ones."""
    cells: dict[str, list[tuple[str, bool]]] = {run: [] for run in summaries}
    for column in COLUMNS:
        values = {summary[column] for summary in summaries.values()}
        best = min(values) if column in _LOWER_IS_BETTER else max(values)
        for run, summary in summaries.items():
            is_best = len(values) > 1 and summary[column] == best
            cells[run].append((format_figure(column, summary[column]), is_best))
    return cells


def _worst_failures(sequences: Mapping[str, Any]) -> dict[str, list[Any]]:
    failures = [failure for sequence in sequences.values() for failure in sequence["failures"]]
    failures.sort(key=lambda failure: -failure["frames"])
    return {
        title: [failure for failure in failures if failure["kind"] == kind][:WORST]
        for kind, title in _FAILURE_TITLES.items()
    }


def _least_sure_links(files: list[SavedResults]) -> str:
    """An HTML table of an offline run's links; empty for any other run."""
    links = [
        link | {"sequence": saved.source.name}
        for saved in files
        for link in saved_links(saved.path, _LINKS_SHOWN)
    ]
    links.sort(key=lambda link: float(link["probability"]))
    return links_table(links[:_LINKS_SHOWN], {"sequence": "sequence", **HEADINGS}) if links else ""


def _timelines(explanations: Explanations) -> dict[str, Any]:
    """By sequence: each identity's timeline in every run, those with most switches first."""
    timelines: dict[str, Any] = {}
    for run, sequences in explanations.items():
        for name, sequence in sequences.items():
            entry = timelines.setdefault(name, {**sequence, "identities": {}, "switches": {}})
            entry["switches"][run] = sum(len(each["switches"]) for each in sequence["identities"])
            for identity in sequence["identities"]:
                entry["identities"].setdefault(identity["id"], {})[run] = identity
    for entry in timelines.values():
        entry["identities"] = sorted(
            entry["identities"].values(),
            key=lambda lines: -sum(len(line["switches"]) for line in lines.values()),
        )
    return timelines
