"""`rat tune`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from rat_core.cli import options, running
from rat_core.cli.exit_codes import Exit
from rat_core.errors import InputError

EXAMPLES = """
  rat tune MOT17/train -o tuned.yaml
  rat tune bags/ -o tuned.yaml --hold-out rainy_night --trials 100
  rat tune KITTI -o tuned.yaml --max-hidden 1.0       a setting that is given is not searched
  rat track MOT17/test -o results --config tuned.yaml
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    options.add_output_option(parser, "FILE.yaml", "parameters for the node and for --config")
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
        help="what to maximise (default: HOTA)",
    )
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: 0)")
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    options.add_classes_option(parser)
    options.add_distance_option(parser)
    options.add_data_options(parser)
    options.add_sensor_options(parser)
    options.add_cue_options(parser)
    running.add_job_options(parser)
    options.add_tracker_options(parser)


def run(args: Namespace) -> int:
    from rat_core.evaluation.tuning import Tuner, searchable, split
    from rat_core.jobs.runner import refuse_overwrite

    options.require_suffix(args.output, "-o", ".yaml", ".yml")
    if args.trials < 1 or not 0 <= args.seed < 2**32:
        raise InputError("--trials must be at least 1, and --seed from 0 to 2^32 - 1")
    sources = options.sources(args)
    inputs = [*filter(None, [args.config]), *(file for source in sources for file in source.files)]
    refuse_overwrite(args.output, tuple(inputs))
    split(sources, args.hold_out)  # refuses a misspelt name before any work is done
    setup = options.tracker_setup(args, in_metres=sources[0].in_metres)
    # Every preset in metres reads the default's settings.
    preset = "default" if setup.in_metres else setup.keywords.get("preset", "default")
    space = searchable(preset, options.given_settings(args))
    if not space:
        raise InputError("every setting that could be searched was given a value")

    with running.job_runner(args) as runner:
        tuner = Tuner(runner, setup, args.metric, args.classes)
        checks = tuner.check(sources)
        code = running.exit_code(checks)
        if code == Exit.BAD_INPUT:
            return code
        usable = [source for source, check in zip(sources, checks, strict=True) if not check.error]
        tuning = tuner.search(space, *split(usable, args.hold_out), args.trials, args.seed)

    tuning.write(args.output, {setting.name: setting.default for setting in space} | setup.keywords)
    if args.json:
        print(json.dumps({**asdict(tuning), "improved": tuning.improved}, indent=2))
    else:
        print(*tuning.summary(), f"Wrote {args.output}", sep="\n")
    return code
