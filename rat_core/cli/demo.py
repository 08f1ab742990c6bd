"""`rat demo`."""

import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rat_core.errors import InputError

EXAMPLES = """
  rat demo
  rat demo -o demo --seed 8 --seconds 60
  rat demo --ros      the same drive through the live node, over DDS
"""
SEED = 21  # a drive with both cars and people
LONGEST_DRIVE = 120  # s


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default="demo", metavar="DIR", help="folder (default: demo)"
    )
    parser.add_argument("--seed", type=int, default=SEED, help=f"which drive (default: {SEED})")
    parser.add_argument("--seconds", type=float, default=20, help="its length (default: 20)")
    parser.add_argument("--ros", action="store_true", help="track with the live node; needs ROS 2")


def run(args: Namespace) -> None:
    from rat_core.evaluation.bag_metres import on_sequence, read_frames
    from rat_core.evaluation.demo_video import draw_demo
    from rat_core.evaluation.replay import Replay, replay_bag
    from rat_core.evaluation.reports.tables import format_table
    from rat_core.evaluation.running import TrackerSetup
    from rat_core.evaluation.scoring import score
    from rat_core.formats.bags.convert import write_bag
    from rat_core.formats.bags.storage import BagReader
    from rat_core.formats.video import write_video
    from rat_core.progress import progress
    from rat_core.simulation.demo import demo_drive

    if args.seed < 0 or not 1 <= args.seconds <= LONGEST_DRIVE:
        raise InputError(f"--seed must be at least 0, and --seconds from 1 to {LONGEST_DRIVE}")
    drive, video = args.output / "drive", args.output / "drive.mp4"
    tracked = args.output / ("tracks_live" if args.ros else "tracks")
    if video.exists() and not drive.exists():
        raise InputError(f"{video} exists; remove it or choose another folder")

    sequence, _ = simulated = demo_drive(args.seed, args.seconds)
    write_bag(sequence, drive, maker="demo")
    print(f"Simulated a {args.seconds:g} s drive with a lidar and two cameras: {drive}", flush=True)
    if args.ros:
        _replay_live(drive, tracked)
        print(f"Tracked it with the live fusion node, over DDS: {tracked}")
    else:
        replay_bag(drive, tracked, Replay(TrackerSetup({}), truth=None, fuse=True))
        print(f"Tracked it offline, without ROS: {tracked}")

    with BagReader(tracked) as bag:
        tracks = on_sequence(read_frames(bag, "/tracks_3d"), sequence)
    print(f"\n{format_table(score([(sequence, tracks)]))}\n", flush=True)
    pictures = progress(draw_demo(simulated, tracks), "Drawing", sequence.length, "frame")
    write_video(video, pictures, sequence.rate)
    print(f"Drew the tracks in both cameras' views and from above: {video}")


def _replay_live(drive: Path, tracked: Path) -> None:
    """Replay through the live node, in another process because rat_core imports no ROS."""
    command = [sys.executable, "-m", "rat_tracker_ros.replay_node", str(drive), "-o", str(tracked)]
    with subprocess.Popen(command) as player:
        try:
            player.wait()
        finally:
            player.terminate()  # `run` would kill it outright, and its tracker would live on
    if player.returncode:
        raise InputError("the live replay failed; is ROS 2 sourced? Without --ros, none is needed")
