"""A trained UEANet as a node: `image` in, `detections` and their `embeddings` out."""

import time
from typing import Any

import numpy as np
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import Header, read_header, write_detections
from rat_core.vision.detector import MIN_SCORE, open_detector
from rat_tracker_ros import parameters, process
from rat_tracker_ros.camera_feed import follow_images
from rat_tracker_ros.health import Findings, Health
from rat_tracker_ros.images import from_matrix, to_bgr
from rat_tracker_ros.metric_messages import header_message
from rat_tracker_ros.parameters import Option
from rat_tracker_ros.subscription import OVERRIDABLE

DEPTH = 100
OPTIONS = {
    option.name: option
    for option in (
        Option("model", "", "A file from `rat train ueanet`.", live=False),
        parameters.OPTIONS["backend"],
        Option("min_score", MIN_SCORE, "Weaker detections are not published.", limits=(0, 1)),
    )
}


class DetectorNode(Node):
    """It always takes the newest image, so a slow network lowers the rate and adds no delay."""

    def __init__(self, **node_options: Any) -> None:
        super().__init__("detector", **node_options)
        self.health = Health(self, self._check_up)
        self._options = parameters.declare(self, OPTIONS)
        if not self._options["model"]:
            raise InputError("set the parameter `model` to a file from `rat train ueanet`")
        self._detector = open_detector(self._options["model"], self._options["backend"])
        # The first call loads OpenCV and compiles the message writer.
        self._detector.detect(np.zeros((1, 1, 3), np.uint8))
        write_detections(Header(0), np.ones((1, 4)), np.ones(1), ["warm"])

        self.add_on_set_parameters_callback(self._on_parameters)
        self._embeddings, self._detections = (
            self.create_publisher(kind, topic, DEPTH, qos_overriding_options=OVERRIDABLE)
            for kind, topic in ((Image, "embeddings"), (Detection2DArray, "detections"))
        )
        self._images = follow_images(self, None, self._on_image)
        topic, backend = self.resolve_topic_name("image"), self._detector.backend
        self.get_logger().info(f"Detecting in {topic} on {backend.name}")

    def _on_image(self) -> None:
        if not (waiting := self._images.take_all()):
            return
        start, health = time.monotonic(), self.health
        health.counts.update(received=len(waiting), skipped=len(waiting) - 1)
        health.arrivals.extend([start] * len(waiting))
        try:
            picture = to_bgr(waiting[-1], self._images.subscription.message_type)
            found = self._detector.detect(picture, self._options["min_score"])
        except Exception as error:  # cv_bridge and OpenCV raise a bit of everything
            health.counts["refused"] += 1
            health.warn("refused", f"Image refused: {type(error).__name__}: {error}")
            return
        header = read_header(waiting[-1])
        if not header.stamp_ns:  # the tracker pairs the two by stamp
            header = header._replace(stamp_ns=self.get_clock().now().nanoseconds)
            health.warn("receipt", "The images have no stamps, so the time of receipt is used")
        # Embeddings go first, so that the tracker has them when the detections come.
        self._embeddings.publish(from_matrix(found.embeddings, header_message(header)))
        self._detections.publish(write_detections(header, found.boxes, found.scores, found.classes))
        health.latencies.append(time.monotonic() - start)
        health.clear("silence")

    def _on_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            values = parameters.changed(changes, self._options, "is read only at start", OPTIONS)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._options.update(values)
        return SetParametersResult(successful=True)

    def _check_up(self) -> Findings:
        self._images = follow_images(self, self._images, self._on_image)
        self._images.subscription.refresh()
        self._on_image()  # one may be waiting behind this timer
        if not self._images.alive:
            topic = self.resolve_topic_name("image")
            self.health.warn("silence", f"The input is silent: nothing is coming on {topic}")
        backend = self._detector.backend
        if backend.fallback:
            self.health.warn("fallback", f"The network is on the CPU: {backend.fallback}")
        return "Detecting", {"backend": backend.name, "fallback": backend.fallback or ""}


def main() -> None:
    process.run("detector_node", lambda: process.serve(DetectorNode()))


if __name__ == "__main__":
    main()
