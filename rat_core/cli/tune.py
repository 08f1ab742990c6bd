"""`rat tune`."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rat_core.cli import options
from rat_core.cli.main import Exit
from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.formats.config import dump_settings

if TYPE_CHECKING:
    from rat_core.evaluation.tuning import Tuning

EXAMPLES = """
  rat tune MOT17/train -o tuned.yaml
  rat tune bags/ -o tuned.yaml --hold-out rainy_night --trials 100
  rat tune KITTI -o tuned.yaml --max-hidden 1.0       a setting that is given is not searched
  rat track MOT17/test -o results --config tuned.yaml
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE.yaml",
        help="parameters for the node and for --config",
    )
    parser.add_argument("--trials", type=int, default=40, help="settings to try (default: 40)")
    parser.add_argument(
        "--hold-out",
        nargs="+",
        default=[],
        metavar="NAME",
        help="sequences to check on, never searched (default: every third; of one, its last third)",
    )
    parser.add_argument(
        "--metric",
        choices=["HOTA", "DetA", "AssA", "MOTA", "IDF1"],
        default="HOTA",
        help="what to raise (default: HOTA)",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the search (default: 0)")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    options.add_classes_option(parser)
    options.add_data_options(parser)
    options.add_cue_options(parser)
    options.add_job_options(parser)
    options.add_tracker_options(parser)


def run(args: Namespace) -> int:
    from rat_core.evaluation.tuning import Tuner, searchable, split
    from rat_core.formats.datasets import find_sources
    from rat_core.jobs.runner import refuse_overwrite

    options.require_suffix(args.output, "-o", ".yaml", ".yml")
    if args.trials < 1 or not 0 <= args.seed < 2**32:
        raise InputError("--trials must be at least 1, and --seed from 0 to 2^32 - 1")
    sources = find_sources(args.data, options.read_options(args))
    inputs = [*filter(None, [args.config]), *(file for source in sources for file in source.files)]
    refuse_overwrite(args.output, tuple(inputs))
    split(sources, args.hold_out)  # refuses a misspelt name before any work is done
    setup = options.tracker_setup(args)
    space = searchable(setup.keywords.get("preset", "default"), options.given_settings(args))
    if not space:
        raise InputError("every setting that could be searched was given a value")

    with options.job_runner(args) as runner:
        tuner = Tuner(runner, setup, args.metric, args.classes)
        checks = tuner.check(sources)
        code = options.exit_code(checks)
        if code == Exit.BAD_INPUT:
            return code
        usable = [source for source, check in zip(sources, checks, strict=True) if not check.error]
        tuning = tuner.search(space, *split(usable, args.hold_out), args.trials, args.seed)

    start = {setting.name: setting.default for setting in space} | setup.keywords
    written = start | tuning.settings if tuning.improved else start
    lines = _summary(tuning, args.metric)
    with atomic_path(args.output) as scratch:
        comments = "".join(f"# {line}\n" for line in lines)
        scratch.write_text(comments + dump_settings(written), encoding="utf-8")
    outcome = {"metric": args.metric, **asdict(tuning), "improved": tuning.improved}
    print(
        json.dumps(outcome, indent=2) if args.json else "\n".join([*lines, f"Wrote {args.output}"])
    )
    return code


def _summary(tuning: Tuning, metric: str) -> list[str]:
    groups = {"Searched on": tuning.searched, "Held apart": tuning.held_out}
    lines = [
        # As JSON, no sequence's name can break out of the YAML comment that this becomes.
        f"{title} {json.dumps(group.sequences)}: {metric} {group.start:.2f} -> {group.tuned:.2f}"
        for title, group in groups.items()
    ]
    if not tuning.improved:
        lines.append("No gain on what was held apart, so the starting settings are kept.")
    return lines
