"""Message in to message out over DDS, beside a plain typed rclpy node around pyxtrackers.

    python benchmarks/node_latency.py .venv-peers

Each node runs in its own process. The probe sends and receives serialised bytes, so its own
share is the same for all. Delays are in milliseconds. Also measured: start-up, memory, idle CPU.
"""

import argparse
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import rclpy
from contenders import PYX_SETTINGS
from node_probe import TRACKER_NODE, NodeProbe, start_ros
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from tables import figure, heading, row
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose
from worker import in_turns, megabytes

IDLE = 2.0  # seconds
PRESETS, PEER = ("default", "bytetrack"), "Typed rclpy + pyxtrackers"
DELAYS = ("p50", "p99", "Back to back, p50", "Back to back, p99")
FIGURES = (*DELAYS, "First frame", "Idle CPU (%)", "Ready (s)", "Memory (MB)")


def peer_node() -> Node:
    """The node that one would write in an afternoon."""
    from pyxtrackers import BYTETracker

    node, tracker = Node("peer"), BYTETracker(**PYX_SETTINGS)
    publisher = node.create_publisher(Detection2DArray, "tracks", 10)

    def track(message: Detection2DArray) -> None:
        rows = []
        for detection in message.detections:
            box, score = detection.bbox, detection.results[0].hypothesis.score
            x, y, dx, dy = (
                box.center.position.x,
                box.center.position.y,
                box.size_x / 2,
                box.size_y / 2,
            )
            rows.append((x - dx, y - dy, x + dx, y + dy, score))
        answer = Detection2DArray(header=message.header)
        for x1, y1, x2, y2, track_id in tracker.update(np.array(rows)).tolist():
            out = Detection2D(header=message.header, id=str(int(track_id)))
            out.results = [ObjectHypothesisWithPose()]
            out.bbox.center.position.x, out.bbox.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            out.bbox.size_x, out.bbox.size_y = x2 - x1, y2 - y1
            answer.detections.append(out)
        publisher.publish(answer)

    node.create_subscription(Detection2DArray, "detections", track, 10)
    return node


def echo_node() -> Node:
    """What DDS and rclpy cost before any work is done."""
    node = Node("echo")
    publisher = node.create_publisher(Detection2DArray, "tracks", 10)
    node.create_subscription(Detection2DArray, "detections", publisher.publish, 10, raw=True)
    return node


def measure(command: list[str], messages: list[bytes], rate: float) -> list[float]:
    """The `FIGURES`, from the first half of the messages at that rate and the rest back to back."""

    def delay(message: bytes, period: float) -> float:
        since = time.perf_counter()
        came, _ = probe.ask(message)
        time.sleep(max(since + period - time.perf_counter(), 0))
        return 1000 * (came - since)

    half = len(messages) // 2
    with NodeProbe(command) as probe:
        paced = [delay(message, 1 / rate) for message in messages[:half]]
        hurried = [delay(message, 0) for message in messages[half:]]
        busy = probe.cpu_seconds()
        time.sleep(IDLE)
        return [
            *np.percentile([paced, hurried], [50, 99], axis=1).T.flat,
            paced[0],
            100 * (probe.cpu_seconds() - busy) / IDLE,
            probe.ready,
            megabytes("VmHWM", probe.process.pid),
        ]


def compare(counts: list[int], frames: int, repeats: int, peers: Path) -> None:
    from cases import messages_of  # here, so that the peer's node does not load Numba

    from rat_core.simulation.crowd import RATE, crowd

    (packages,) = peers.glob("lib/*/site-packages")
    nodes = {
        **{f"`{name}`": [*TRACKER_NODE, "--ros-args", "-p", f"preset:={name}"] for name in PRESETS},
        PEER: [sys.executable, __file__, str(packages), "--node", "peer"],
        "Echo": [sys.executable, __file__, str(packages), "--node", "echo"],
    }
    jobs = {
        (count, name): partial(measure, command, messages_of(crowd(count, 2 * frames)), RATE)
        for count in counts
        for name, command in nodes.items()
    }
    results = in_turns(jobs, repeats)
    heading("Boxes", "Node", *FIGURES)
    for key, figures in results.items():
        row(*key, *map(figure, figures))
    heading("Boxes", "Times faster than the peer", *DELAYS)
    for (count, name), figures in results.items():
        if name != PEER:
            row(count, name, *map(figure, (results[count, PEER] / figures)[: len(DELAYS)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peers", type=Path, help="the peers' virtual environment")
    parser.add_argument("--boxes", type=int, nargs="+", default=[30, 200])
    parser.add_argument("--frames", type=int, default=300, help="at each pace")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--node", choices=["peer", "echo"], help=argparse.SUPPRESS)
    args = parser.parse_args(remove_ros_args()[1:])
    start_ros()
    if args.node:
        sys.path.append(str(args.peers))  # last, as only pyxtrackers is to come from there
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(peer_node() if args.node == "peer" else echo_node())
    else:
        compare(args.boxes, args.frames, args.repeats, args.peers)


if __name__ == "__main__":
    main()
