"""Running a command's jobs: the options for it, the printed outcomes and the exit code."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from rat_core.cli.exit_codes import Exit

if TYPE_CHECKING:
    from rat_core.jobs.runner import Job, JobRunner, Outcome


def add_job_options(parser: ArgumentParser) -> None:
    """Where the work runs."""
    group = parser.add_argument_group("running")
    group.add_argument(
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="local processes (default: one per core; one on a GPU)",
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on a Dask cluster that sees the same files"
    )
    group.add_argument("--force", action="store_true", help="redo work that is already finished")


def job_runner(args: Namespace) -> JobRunner:
    """The runner that the job options ask for."""
    from rat_core.jobs.runner import JobRunner

    return JobRunner(args.jobs, args.scheduler, force=args.force)


def run_and_print(args: Namespace, jobs: list[Job], title: str) -> list[Outcome]:
    """Run jobs that each return a summary line, and print those lines."""
    with job_runner(args) as runner:
        outcomes = runner.run(jobs, title)
    for outcome in outcomes:
        if outcome.error is None:
            print(outcome.value + outcome.skipped * " (skipped: done)")
    return outcomes


def exit_code(outcomes: list[Outcome]) -> Exit:
    """Print a line for each failed job, and say whether none, some or all of them failed."""
    failed = [outcome for outcome in outcomes if outcome.error is not None]
    for outcome in failed:
        print(f"rat: error: {outcome.message}", file=sys.stderr)
    if not failed:
        return Exit.DONE
    return Exit.BAD_INPUT if len(failed) == len(outcomes) else Exit.SOME_FAILED
