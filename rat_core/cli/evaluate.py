"""`rat evaluate`."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rat_core.cli import options
from rat_core.cli.main import Exit
from rat_core.errors import InputError

if TYPE_CHECKING:
    from rat_core.evaluation.saved_runs import SavedResults
    from rat_core.evaluation.scoring import Scores
    from rat_core.jobs.runner import Job, JobRunner

EXAMPLES = """
  rat evaluate MOT17/train results
  rat evaluate MOT17/train results --half --json
  rat evaluate KITTI results --classes car --csv > scores.csv
  rat evaluate MOT17/train before after --report report.html
  rat evaluate drive_bag tracks_bag
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    parser.add_argument(
        "results", type=Path, nargs="+", metavar="RESULTS", help="a folder or file for each run"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON instead of a table")
    form.add_argument("--csv", action="store_true", help="print CSV instead of a table")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="also write a page of what went wrong"
    )
    options.add_classes_option(parser)
    options.add_interpolation_option(parser)
    options.add_data_options(parser, detections=False)
    options.add_job_options(parser)


def run(args: Namespace) -> int:
    from rat_core.evaluation.saved_runs import find_runs
    from rat_core.evaluation.scoring import combine
    from rat_core.formats.datasets import find_sources

    if args.report:
        options.require_suffix(args.report, "--report", ".html", ".htm")
        import rat_core.evaluation.reports.page  # noqa: F401  (a missing extra should show at once)
    sources = find_sources(args.data, options.read_options(args, with_detections=False))
    runs = find_runs(args.results, sources, args.interpolate)
    with options.job_runner(args) as runner:
        jobs = {run: [saved.scoring_job() for saved in files] for run, files in runs.items()}
        scores = {}
        for run, measurements in _values(runner, jobs, "Scoring").items():
            notes = dict.fromkeys(note for saved in runs[run] for note in saved.notes)
            scores[run] = combine(measurements, args.classes, notes)
        _print(scores, args)
        if args.report:
            _report(runner, runs, scores, args)
    return Exit.DONE


def _values(runner: JobRunner, jobs: dict[str, list[Job]], title: str) -> dict[str, dict[str, Any]]:
    """Each run's values by sequence. A score with a sequence left out would mislead."""
    outcomes = runner.run([job for run in jobs.values() for job in run], title)
    if options.exit_code(outcomes) != Exit.DONE:
        raise InputError("no figures are given unless every sequence can be used")
    values = (outcome.value for outcome in outcomes)
    return {run: {job.name: next(values) for job in its_jobs} for run, its_jobs in jobs.items()}


def _print(scores: dict[str, Scores], args: Namespace) -> None:
    from rat_core.evaluation.reports.tables import format_csv, format_table

    if args.csv:
        print(format_csv(scores), end="")
    elif args.json:
        content = {run: its_scores.to_json() for run, its_scores in scores.items()}
        print(
            json.dumps(
                {"runs": content} if len(args.results) > 1 else content.popitem()[1], indent=2
            )
        )
    else:
        print("\n\n".join(f"Run: {run}\n{format_table(each)}" for run, each in scores.items()))


def _report(
    runner: JobRunner,
    runs: dict[str, list[SavedResults]],
    scores: dict[str, Scores],
    args: Namespace,
) -> None:
    from rat_core.evaluation.reports.failures import explain
    from rat_core.evaluation.reports.page import write_report
    from rat_core.jobs.runner import Job

    jobs = {
        run: [
            Job(saved.source.name, partial(explain, saved, scores[run].classes), saved.files)
            for saved in files
        ]
        for run, files in runs.items()
    }
    write_report(args.report, args.data.resolve().name, scores, _values(runner, jobs, "Explaining"))
    print(f"The report is in {args.report}", file=sys.stderr)
