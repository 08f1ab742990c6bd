"""`rat evaluate`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rat_core.cli import options, running

EXAMPLES = """
  rat evaluate MOT17/train results
  rat evaluate MOT17/train results --half --json
  rat evaluate KITTI results --classes car --csv > scores.csv
  rat evaluate MOT17/train before after --report report.html
  rat evaluate rig results --distance 2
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
        "--report", type=Path, metavar="FILE.html", help="also write an HTML report of the errors"
    )
    options.add_classes_option(parser)
    options.add_distance_option(parser)
    options.add_interpolation_option(parser)
    options.add_data_options(parser, detections=False)
    running.add_job_options(parser)


def run(args: Namespace) -> None:
    from rat_core.evaluation.reports import tables
    from rat_core.evaluation.saved_runs import find_runs, score_runs

    if args.report:
        options.require_suffix(args.report, "--report", ".html", ".htm")
        from rat_core.evaluation.reports.page import write_report  # a missing extra shows at once
    runs = find_runs(args.results, options.sources(args, with_detections=False), args.interpolate)
    with running.job_runner(args) as runner:
        scores = score_runs(runner, runs, args.classes)
        if args.csv:
            print(tables.format_csv(scores), end="")
        elif args.json:
            print(tables.format_json(scores, by_run=len(args.results) > 1))
        else:
            print("\n\n".join(f"Run: {r}\n{tables.format_table(s)}" for r, s in scores.items()))
        if args.report:
            write_report(args.report, args.data.resolve().name, runs, scores, runner)
            print(f"The report is in {args.report}", file=sys.stderr)
