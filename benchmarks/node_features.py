"""What each optional input and output costs in the live node, at a usual size and ten times that.

    python benchmarks/node_features.py

The figure is the CPU time of the node's whole process, DDS included, for a frame at 30 Hz.
"""

import time
from array import array
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from cases import messages_of
from node_probe import TRACKER_NODE, NodeProbe, start_ros
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from tables import growth
from worker import in_turns

from rat_core.formats.messages.cdr import read_header
from rat_core.simulation.crowd import RATE, crowd
from rat_tracker_ros.outputs.publishers import OUTPUTS

BOXES, FRAMES, SETTLING, REPEATS = 30, 45, 15, 3
SIZE = (1280, 720)
MOUNTING = ("camera.height:=10.0", "camera.pitch:=0.7", "camera_motion:=false")


class Use(NamedTuple):
    parameters: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    has_images: bool = False


USES = {
    "`tracks` alone": Use(),
    "`preset: bytetrack`": Use(("preset:=bytetrack",)),
    "With `image`": Use(has_images=True),
    **{f"With `{topic}`": Use(MOUNTING, (topic,)) for topic in OUTPUTS if topic != "tracks"},
}


def cpu_per_frame(use: Use, count: int) -> float:
    """In milliseconds. The crowd is scaled to fill the image."""
    stream = crowd(count, SETTLING + FRAMES)
    scale = np.tile(SIZE / stream[0][0].max(), 2)
    messages = messages_of([(scale * boxes, scores, stamp) for boxes, scores, stamp in stream])
    width, height = SIZE
    info = CameraInfo(width=width, height=height, d=[-0.1, 0.01, 0.0, 0.0, 0.0])
    info.k = np.array([width, 0, width / 2, 0, width, height / 2, 0, 0, 1])
    texture = np.random.default_rng(0).integers(0, 255, (72, 128, 3), np.uint8)
    image = Image(width=width, height=height, encoding="bgr8", step=3 * width)
    image.data = array("B", cv2.resize(texture, SIZE).tobytes())

    settings = [word for parameter in use.parameters for word in ("-p", parameter)]
    probe = NodeProbe([*TRACKER_NODE, "--ros-args", *settings, "--"])
    infos = probe.node.create_publisher(CameraInfo, "camera_info", 1)
    images = probe.node.create_publisher(Image, "image", 10)
    received: list[bytes] = []
    for topic in use.outputs:
        probe.node.create_subscription(OUTPUTS[topic][0], topic, received.append, 10, raw=True)
    with probe:
        for number, message in enumerate(messages):
            if number == SETTLING:
                before = probe.cpu_seconds()
            since = time.perf_counter()
            if use.outputs:
                infos.publish(info)
            if use.has_images:
                image.header.stamp = Time(nanoseconds=read_header(message).stamp_ns).to_msg()
                images.publish(image)
            received.clear()
            probe.ask(message)
            if use.outputs and number >= SETTLING:
                probe.wait(lambda: received)
            probe.listen_until(since + 1 / RATE)
        return 1000 * (probe.cpu_seconds() - before) / FRAMES


def main() -> None:
    start_ros()
    counts = BOXES, 10 * BOXES
    costs = [
        in_turns({name: partial(cpu_per_frame, use, count) for name, use in USES.items()}, REPEATS)
        for count in counts
    ]
    growth(["The node's CPU ms a frame", *(f"{count} boxes" for count in counts)], *costs)


if __name__ == "__main__":
    main()
