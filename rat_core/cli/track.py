"""`rat track`."""

from argparse import ArgumentParser, Namespace

from rat_core.cli import options, running
from rat_core.errors import InputError

EXAMPLES = """
  rat track street.mp4 -o results --detector yolo.onnx --classes person car
  rat track pictures/ -o results --detector yolo.onnx --fps 10
  rat track MOT17/train -o results
  rat track MOT17/train -o results --half --preset bytetrack
  rat track KITTI -o results                          every class folder under KITTI/det
  rat track KITTI -o results --detections yolox_car   cars alone
  rat track KITTI -o results --lidar pointrcnn --fuse in metres, from lidar and camera
  rat track rig -o results --sensors lidar front      in metres, from two of a rig's sensors
  rat track drive -o labels --offline --format cvat   labels from the whole recording
  rat track detections.csv -o results --fps 15
  rat track bags/ -o results --scheduler tcp://127.0.0.1:8786
"""
_FORMATS = {
    "mot": "MOT17",
    "kitti": "KITTI",
    "bdd": "BDD100K",
    "csv": "plain",
    "cvat": "CVAT",
    "coco": "COCO",
}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    options.add_output_option(parser, "DIR", "the results folder")
    parser.add_argument("--format", choices=_FORMATS, help="results format (default: the data's)")
    options.add_offline_option(parser)
    options.add_interpolation_option(parser)
    options.add_classes_option(parser, "keep only the detections of these classes")
    options.add_detector_options(parser)
    options.add_data_options(parser)
    options.add_sensor_options(parser)
    options.add_cue_options(parser)
    running.add_job_options(parser)
    options.add_tracker_options(parser)


def run(args: Namespace) -> int:
    from rat_core.evaluation.interpolation import interpolation_note
    from rat_core.evaluation.running import tracking_jobs
    from rat_core.tracking.offline.labels import NOTE

    benchmark = _FORMATS.get(args.format, args.benchmark)
    reading = options.detector_options(args, benchmark)
    sources = options.sources(args, with_truth=False, classes=options.kept_classes(args), **reading)
    if args.output.is_file():
        raise InputError(f"{args.output} is a file; -o takes a folder")
    setup = options.tracker_setup(args, in_metres=sources[0].in_metres)
    jobs = tracking_jobs(sources, setup, args.output, benchmark, args.interpolate)
    outcomes = running.run_and_print(args, jobs, "Tracking")
    if done := sum(outcome.error is None for outcome in outcomes):
        print(f"Results for {done} of {len(outcomes)} sequences are in {args.output}")
        if args.offline:
            print(f"{NOTE} Start with review.html in each sequence's .offline folder.")
        if args.interpolate:
            print(interpolation_note(args.interpolate))
    return running.exit_code(outcomes)
