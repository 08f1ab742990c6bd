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

from rat_core.errors import InputError
from rat_core.formats.bags.storage import BagReader, BagWriter
from rat_core.formats.config import NODE_NAME, read_parameters
from rat_core.stream import bag as bag_stream
from rat_core.stream.fusion_parameters import NODE_NAME as FUSION_NAME
from rat_core.stream.parameters import OPTIONS
from rat_tracker_ros import process
from rat_tracker_ros.player import Player

MAKER = "replay_node"
PRIVATE_TOPICS = ("clock", "tf", "tf_static", "diagnostics")
STOP_TIMEOUT = 10.0  # seconds


def replay(args: argparse.Namespace) -> None:
    with BagReader(args.bag) as bag:
        if args.output.exists() and args.output.samefile(args.bag):
            raise InputError(f"the output would replace the input, {args.bag}")
        named = (args.detections, args.image, args.embeddings, args.camera_info)
        given = None if any(named) else bag_stream.wants_fusion([args.bag], args.config, args.fuse)
        if given is None:
            name, inputs = NODE_NAME, bag_stream.choose_inputs(bag, *(t or None for t in named))
            outputs = bag_stream.choose_outputs(inputs, args.debug_image)
            values = (
                read_parameters(args.config, OPTIONS, inputs["detections"]) if args.config else {}
            )
            values["camera.use_images"] = True
        else:
            name, (values, inputs) = FUSION_NAME, bag_stream.choose_sensors(bag, given, False)
            outputs = bag_stream.choose_fusion_outputs(values, inputs)
        copied = bag.topics.keys() - {f"/{topic}" for topic in outputs}  # not an earlier result
        if clash := set(inputs.values()) - copied:
            raise InputError(f"{clash.pop()} cannot be both the input and the output")
        namespace = f"/replay_{uuid4().hex[:8]}"
        # The player delivers each image before its detections, so there is none to wait for.
        values |= {"use_sim_time": True, "autostart": True, "camera.max_wait": 0.0}
        values["input.max_delay"] = 3600.0
        for topic in outputs:  # otherwise Zenoh drops messages under congestion
            values[f"qos_overrides.{namespace}/{topic}.publisher.history"] = "keep_all"
        tracker = _tracker(name, namespace, values)
        with BagWriter(args.output, maker=MAKER) as result, tracker as check:
            for topic in sorted(copied):
                result.add_topic(topic, bag.topics[topic], like=bag.connections.get(topic))
            for topic, time_ns, data in bag.messages(copied):
                result.write(topic, bag.topics[topic], time_ns, data)
            node = Node("player", namespace=namespace, use_global_arguments=False)
            kinds = {each: bag.topics[topic] for each, topic in inputs.items()}
            player = Player(node, name, kinds, bag_stream.BagOutputs(result, outputs), check)
            player.connect()
            for message in bag_stream.input_messages(bag, inputs):
                player.play(*message)
            node.destroy_node()
        for warning in bag.warnings:
            print(warning, file=sys.stderr)
    sent = sum(count for topic, count in player.sent.items() if topic.endswith("detections"))
    print(
        f"The live node answered {player.received[outputs[0]]:,} of {sent:,} "
        f"detections messages; recorded in {args.output}",
        file=sys.stderr,
    )


@contextmanager
def _tracker(name: str, namespace: str, values: dict[str, Any]) -> Iterator[Callable[[], None]]:
    """Run the node with these parameters. Yields a function that raises if it has stopped."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "parameters.yaml")
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
        command = [sys.executable, "-m", f"rat_tracker_ros.{name}_node", "--ros-args"]
        command += ["--params-file", str(file)]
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="replay_node", description=__doc__)
    parser.add_argument("bag", type=Path, help="the bag to play")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the new bag")
    parser.add_argument("--config", help="the tracker's parameter file")
    parser.add_argument("--detections", help="the bag's detections topic, if it has several")
    parser.add_argument("--camera_info", help="the bag's camera_info topic, if it has several")
    parser.add_argument("--image", help="the bag's image topic, to track with the camera")
    parser.add_argument("--embeddings", help="the bag's embeddings topic, to track with them")
    parser.add_argument("--fuse", action="store_true", help="play every sensor into fusion_node")
    parser.add_argument("--debug_image", action="store_true", help="record debug_image too")
    args = parser.parse_args(remove_ros_args()[1:])
    if not process.run(parser.prog, partial(replay, args)):
        sys.exit("replay_node: interrupted; nothing was recorded")


if __name__ == "__main__":
    main()
