"""Play a bag through a live tracker node, losing no message, and record the result.

The tracker runs in its own process. It gets only its inputs, and in a namespace of its own, so
the bag's commands, TF and time reach nothing else that is running.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import yaml
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from rat_core.errors import InputError
from rat_core.formats.bags.storage import BagReader, BagWriter
from rat_core.formats.bags.topics import choose_detections, choose_images
from rat_core.formats.bags.types import IMAGE_TYPE
from rat_core.progress import progress
from rat_tracker_ros import process
from rat_tracker_ros.player import Player
from rat_tracker_ros.publishers import OUTPUTS

MAKER = "replay_node"
PRIVATE_TOPICS = ("clock", "tf", "tf_static", "diagnostics")
STOP_TIMEOUT = 10.0  # seconds


def replay(args: argparse.Namespace) -> None:
    with BagReader(args.bag) as bag:
        if args.output.exists() and args.output.samefile(args.bag):
            raise InputError(f"the output would replace the input, {args.bag}")
        routes = _routes(bag, args)
        inputs = dict(routes.values())
        outputs = ["tracks", "tracks_3d", "track_points"] if "camera_info" in inputs else ["tracks"]
        copied = bag.topics.keys() - {f"/{topic}" for topic in outputs}  # not an earlier result
        if clash := routes.keys() - copied:
            raise InputError(f"{clash.pop()} cannot be both the input and the output")
        namespace = f"/replay_{uuid4().hex[:8]}"
        with (
            BagWriter(args.output, maker=MAKER) as result,
            _tracker(namespace, args.config) as check,
        ):
            for topic in sorted(copied):
                result.add_topic(topic, bag.topics[topic], like=bag.connections.get(topic))
            types = {topic: _type_name(OUTPUTS[topic][0]) for topic in outputs}
            for topic, kind in types.items():
                result.add_topic(f"/{topic}", kind)

            def record(topic: str, time_ns: int, data: bytes) -> None:
                result.write(f"/{topic}", types[topic], time_ns, data)

            node = Node("player", namespace=namespace, use_global_arguments=False)
            player = Player(node, inputs, outputs, record, check)
            player.connect()
            total = sum(bag.counts[topic] for topic in copied)
            for topic, time_ns, data in progress(bag.messages(copied), "Playing", total, "message"):
                result.write(topic, bag.topics[topic], time_ns, data)
                if topic in routes:
                    player.play(routes[topic][0], time_ns, data)
            player.settle()
            node.destroy_node()
        for warning in bag.warnings:
            print(warning, file=sys.stderr)
    print(
        f"The live node answered {player.received['tracks']:,} of {player.sent:,} detections "
        f"messages; recorded in {args.output}",
        file=sys.stderr,
    )


def _routes(bag: BagReader, args: argparse.Namespace) -> dict[str, tuple[str, type]]:
    """For each of the bag's topics that is played: the tracker's input, and its type."""
    detections = choose_detections(bag, args.detections or None)
    routes: dict[str, tuple[str, type]] = {detections: ("detections", Detection2DArray)}
    if args.image:
        images = choose_images(bag, detections, args.image)
        routes[images] = "image", Image if bag.topics[images] == IMAGE_TYPE else CompressedImage
    if args.embeddings:
        routes[bag.find_topic(IMAGE_TYPE, args.embeddings)] = "embeddings", Image
    if args.camera_info or bag.topics_of(_type_name(CameraInfo)):
        info = bag.find_topic(_type_name(CameraInfo), args.camera_info or None)
        routes[info] = "camera_info", CameraInfo
        routes |= {t: (t[1:], TFMessage) for t in ("/tf", "/tf_static") if t in bag.topics}
    return routes


@contextmanager
def _tracker(namespace: str, config: str) -> Iterator[Callable[[], None]]:
    """Run the node. Yields a function that raises if it has stopped."""
    with TemporaryDirectory() as folder:
        # A file that names its node would not apply to one in this namespace.
        values = _parameters(Path(config)) if config else {}
        values |= {"use_sim_time": True, "autostart": True}
        file = Path(folder, "parameters.yaml")
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
        command = [sys.executable, "-m", "rat_tracker_ros.tracker_node", "--ros-args"]
        command += ["--params-file", str(file), "-p", "camera.use_images:=true"]
        for rule in (f"__ns:={namespace}", *(f"/{topic}:={topic}" for topic in PRIVATE_TOPICS)):
            command += ["-r", rule]
        tracker = subprocess.Popen(command)

        def check() -> None:
            if tracker.poll() is not None:
                raise InputError(f"the tracker node stopped with exit code {tracker.returncode}")

        try:
            yield check
        finally:
            tracker.terminate()
            try:
                tracker.wait(STOP_TIMEOUT)
            finally:
                tracker.kill()


def _parameters(config: Path) -> dict[str, Any]:
    try:
        section = yaml.safe_load(config.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"cannot read {config}: {error}") from error
    while isinstance(section, dict) and len(section) == 1:
        ((key, section),) = section.items()
        if key == "ros__parameters" and isinstance(section, dict):
            return section
    raise InputError(f"{config} must hold the ros__parameters of exactly one node")


def _type_name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="replay_node", description=__doc__)
    parser.add_argument("bag", type=Path, help="the bag to play")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the new bag")
    parser.add_argument("--config", help="the tracker's parameter file")
    parser.add_argument("--detections", help="the bag's detections topic, if it has several")
    parser.add_argument("--camera_info", help="the bag's camera_info topic, if it has several")
    parser.add_argument("--image", help="the bag's image topic, to track with the camera")
    parser.add_argument("--embeddings", help="the bag's embeddings topic, to track with them")
    args = parser.parse_args(remove_ros_args()[1:])
    if not process.run(parser.prog, partial(replay, args)):
        sys.exit("replay_node: interrupted; nothing was recorded")


if __name__ == "__main__":
    main()
