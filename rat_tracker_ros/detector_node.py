"""A trained UEANet as a node: `image` in, `detections` and their `embeddings` out."""

import time
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import Header, read_header, write_detections
from rat_core.formats.messages.images import decode_compressed, decode_image, write_image
from rat_core.stream.parameters import OPTIONS as TRACKER_OPTIONS
from rat_core.stream.parameters import Option
from rat_core.vision.detector import MIN_SCORE, open_detector
from rat_tracker_ros import parameters, process
from rat_tracker_ros.inputs.images import ImageSubscription, convert_colour
from rat_tracker_ros.inputs.subscription import OVERRIDABLE
from rat_tracker_ros.outputs.diagnostics import Diagnostics

SILENCE_TIMEOUT = 1.0  # seconds
DEPTH = 100
OPTIONS = {
    option.name: option
    for option in (
        Option("model", "", "A file from `rat train ueanet`.", live=False),
        TRACKER_OPTIONS["backend"],
        Option("min_score", MIN_SCORE, "Weaker detections are not published.", limits=(0, 1)),
    )
}


class DetectorNode(Node):
    """It always takes the newest image, so a slow network lowers the rate and adds no delay."""

    def __init__(self, **node_options: Any) -> None:
        super().__init__("detector", **node_options)
        self.diagnostics = Diagnostics(self, self._check)
        self._options = parameters.declare(self, OPTIONS, is_running=lambda: True)
        if not self._options["model"]:
            raise InputError("set the parameter `model` to a file from `rat train ueanet`")
        self._detector = open_detector(self._options["model"], self._options["backend"])
        # The first call loads OpenCV and compiles the message writer.
        self._detector.detect(np.zeros((1, 1, 3), np.uint8))
        write_detections(Header(0), np.ones((1, 4)), np.ones(1), ["warm"])

        self._embeddings, self._detections = (
            self.create_publisher(kind, topic, DEPTH, qos_overriding_options=OVERRIDABLE)
            for kind, topic in ((Image, "embeddings"), (Detection2DArray, "detections"))
        )
        self._newest: tuple[str, bytes] | None = None  # topic, message
        self._images = ImageSubscription(self, self._receive, self._detect)
        topic, backend = self.resolve_topic_name("image"), self._detector.backend
        self.get_logger().info(f"Detecting in {topic} on {backend.name}")

    def _receive(self, topic: str, data: bytes) -> None:
        self.diagnostics.count_arrival(time.monotonic())
        self.diagnostics.status.counts["skipped"] += self._newest is not None
        self._newest = topic, data

    def _detect(self) -> None:
        self._images.subscription.drain()
        if self._newest is None:
            return
        (topic, data), self._newest = self._newest, None
        start, status = time.monotonic(), self.diagnostics.status
        try:
            header = read_header(data)
            is_raw = topic == "image"
            picture = decode_image(data, convert_colour) if is_raw else decode_compressed(data)
            found = self._detector.detect(picture, self._options["min_score"])
        except InputError as error:
            status.counts["refused"] += 1
            status.warn("refused", f"Image refused: {error}")
            return
        if not header.stamp_ns:  # the tracker pairs the two by stamp
            header = header._replace(stamp_ns=self.get_clock().now().nanoseconds)
            status.warn("stamps", "The images have no stamps, so the time of receipt is used")
        # Embeddings go first, so that the tracker has them when the detections come.
        self._embeddings.publish(write_image(header, found.embeddings.astype("<f4"), "32FC1"))
        self._detections.publish(write_detections(header, found.boxes, found.scores, found.classes))
        self.diagnostics.count_answer(start, time.monotonic())

    def _check(self) -> tuple[str, dict[str, Any]]:
        self._images.refresh()
        self._detect()  # an image may be waiting behind this timer
        self.diagnostics.check_input(self._images.subscription, SILENCE_TIMEOUT)
        backend = self._detector.backend
        if backend.fallback:
            self.diagnostics.status.warn(
                "fallback", f"The network is on the CPU: {backend.fallback}"
            )
        return "Detecting", {"backend": backend.name, "fallback": backend.fallback or ""}


def main() -> None:
    process.run("detector_node", lambda: process.serve(DetectorNode()))


if __name__ == "__main__":
    main()
