"""`rat convert`."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from rat_core.cli import options, running
from rat_core.formats.bags.folder import STORAGES

EXAMPLES = """
  rat convert MOT17/train/MOT17-02-FRCNN street_bag
  rat convert KITTI/label_02/0001.txt drive.mcap --detections yolox_car
  rat convert KITTI/label_02/0001.txt drive --lidar pointrcnn --fuse    with TF and camera_info
  rat convert MOT17/train bags --no-images --storage sqlite3    a bag for each sequence
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    parser.add_argument(
        "bag", type=Path, metavar="BAG", help="the new bag, or a folder for several sequences' bags"
    )
    parser.add_argument(
        "--storage",
        choices=STORAGES.values(),
        default="mcap",
        help="Humble plays sqlite3 without a plug-in (default: mcap)",
    )
    parser.add_argument("--no-images", action="store_true", help="leave the images out")
    options.add_data_options(parser)
    options.add_sensor_options(parser)
    options.add_distance_option(parser)
    running.add_job_options(parser)


def run(args: Namespace) -> int:
    from rat_core.formats.bags.convert import convert
    from rat_core.jobs.runner import Job

    sources = options.sources(args)
    jobs = []
    for source in sources:
        path = (args.bag / source.name if len(sources) > 1 else args.bag).resolve()
        call = partial(
            convert, source, path, args.storage, images=not args.no_images, depths=args.depth
        )
        jobs.append(Job(source.name, call, source.files, path))
    return running.exit_code(running.run_and_print(args, jobs, "Converting"))
