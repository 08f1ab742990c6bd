"""`rat track`."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from rat_core.cli import options

EXAMPLES = """
  rat track MOT17/train -o results
  rat track MOT17/train -o results --half --preset bytetrack
  rat track KITTI -o results                          every class folder under KITTI/det
  rat track KITTI -o results --detections yolox_car   cars alone
  rat track detections.csv -o results --fps 15
  rat track bags/ -o results --scheduler tcp://127.0.0.1:8786
"""
_FORMATS = {"mot": "MOT17", "kitti": "KITTI", "bdd": "BDD100K", "csv": "plain"}
_BDD_IDS_PER_VIDEO = 10_000  # its submissions must not use an id in two videos


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="gets a file per sequence"
    )
    parser.add_argument("--format", choices=_FORMATS, help="of the results (default: the data's)")
    options.add_interpolation_option(parser)
    options.add_data_options(parser)
    options.add_cue_options(parser)
    options.add_job_options(parser)
    options.add_tracker_options(parser)


def run(args: Namespace) -> int:
    from rat_core.errors import InputError
    from rat_core.evaluation.interpolation import interpolation_note
    from rat_core.evaluation.running import track_to_file
    from rat_core.formats.datasets import find_sources
    from rat_core.formats.results import results_name
    from rat_core.jobs.runner import Job

    sources = find_sources(args.data, options.read_options(args, with_truth=False))
    if args.output.is_file():
        raise InputError(f"{args.output} is a file; -o takes a folder")
    setup = options.tracker_setup(args)
    jobs = []
    for position, source in enumerate(sources):
        benchmark = _FORMATS.get(args.format) or args.benchmark or source.benchmark
        path = args.output.resolve() / results_name(source.name, benchmark)
        first_id = setup.keywords.get("first_id", 1)
        first_id += position * _BDD_IDS_PER_VIDEO if benchmark == "BDD100K" else 0
        its_setup = setup.changed({"first_id": first_id})
        call = partial(track_to_file, source, its_setup, path, benchmark, args.interpolate)
        jobs.append(Job(source.name, call, source.files + setup.files, path))
    with options.job_runner(args) as runner:
        outcomes = runner.run(jobs, "Tracking")

    done = [outcome for outcome in outcomes if outcome.error is None]
    for outcome in done:
        print(f"{outcome.name}: {_describe(outcome.value)}" + outcome.skipped * " (skipped: done)")
    if done:
        print(f"Results for {len(done)} of {len(outcomes)} sequences are in {args.output}")
        if args.interpolate:
            print(interpolation_note(args.interpolate))
    return options.exit_code(outcomes)


def _describe(summary: dict[str, Any]) -> str:
    parts = {
        "tracks": "{} tracks",
        "rate": "{:g} Hz",
        "dropped_rows": "{} bad rows dropped",
        "late_frames": "{} late frames dropped",
    }
    told = [
        text.format(summary[key]) for key, text in parts.items() if summary[key] or key == "tracks"
    ]
    return ", ".join([f"{summary['frames']} frames", *told])
