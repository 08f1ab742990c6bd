"""`rat render`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rat_core.cli import options, running
from rat_core.errors import InputError

EXAMPLES = """
  rat render street.mp4 --detector yolo.onnx -o overlay.mp4
  rat render MOT17/train/MOT17-02-FRCNN results -o overlay.mp4
  rat render KITTI results -o videos                  one video per sequence
  rat render drive_bag -o overlay.webm                tracks the bag first; .webm plays in browsers
  rat render drive_bag tracks_bag -o overlay.mp4
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    parser.add_argument(
        "results", type=Path, nargs="?", metavar="RESULTS", help="tracks (default: track the data)"
    )
    options.add_output_option(parser, "PATH", "a video file, or a folder for one per sequence")
    parser.add_argument("--sequence", metavar="NAME", help="render only this sequence")
    parser.add_argument("--no-errors", action="store_true", help="ignore the ground truth")
    options.add_classes_option(
        parser, "keep only these of a detector's; else, mark only their errors"
    )
    options.add_detector_options(parser)
    options.add_distance_option(parser)
    options.add_data_options(parser)
    options.add_sensor_options(parser)
    options.add_cue_options(parser)
    running.add_job_options(parser)
    options.add_tracker_options(parser)


def run(args: Namespace) -> int:
    from rat_core.evaluation.overlay import rendering_job
    from rat_core.formats.results import locate_results
    from rat_core.formats.video import VIDEO_SUFFIXES

    if args.results and args.detector:
        raise InputError("RESULTS are drawn as they are; leave out them or --detector")
    needs = {"with_detections": not args.results, "with_truth": not args.no_errors}
    kept = options.kept_classes(args) if args.detector else ()
    found = options.sources(args, classes=kept, **options.detector_options(args), **needs)
    sources = [source for source in found if args.sequence in (None, source.name)]
    if not sources:
        names = ", ".join(source.name for source in found)
        raise InputError(f"no sequence {args.sequence}; there are {names}")
    output = args.output.resolve()
    is_file = bool(output.suffix) and not output.is_dir()
    if is_file:
        options.require_suffix(output, "-o", *VIDEO_SUFFIXES)
    if is_file and len(sources) > 1:
        raise InputError(f"{args.data} has {len(sources)} sequences; give --sequence, or -o FOLDER")

    saved = locate_results(args.results, sources) if args.results else {}
    setup = None if saved else options.tracker_setup(args, in_metres=sources[0].in_metres)
    jobs, scored = [], None if args.detector else args.classes
    for source in sources:
        path = output if is_file else output / f"{source.name}.mp4"
        tracks = setup or saved[source.name]
        jobs.append(rendering_job(source, tracks, path, not args.no_errors, scored))
    return running.exit_code(running.run_and_print(args, jobs, "Rendering"))
