"""An ONNX detector as a node: `image` in; `detections`, and a UEANet's `embeddings`, out."""

import time
from functools import partial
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
from rat_core.vision.detection.ueanet import UeanetDetector
from rat_core.vision.detector import chosen_classes, of_classes, open_detector
from rat_tracker_ros import parameters, process
from rat_tracker_ros.inputs.images import ImageSubscription, convert_colour
from rat_tracker_ros.inputs.subscription import OVERRIDABLE
from rat_tracker_ros.outputs.diagnostics import Diagnostics

SILENCE_TIMEOUT = 1.0  # seconds
DEPTH = 100
OPTIONS = {
    option.name: option
    for option in (
        Option(
            "model", "", "An ONNX export of YOLO, YOLOX, DETR or RT-DETR, or a UEANet.", live=False
        ),
        Option("classes", "", "The only ones to publish, as in person,car.", live=False),
        Option("scaling", "", "imagenet, unit or bytes; empty for its family's.", live=False),
        TRACKER_OPTIONS["backend"],
        Option(
            "min_score", -1.0, "The cut on scores; -1 for the detector's usual one.", limits=(-1, 1)
        ),
    )
}


class DetectorNode(Node):
    """It always takes the newest image, so a slow network lowers the rate and adds no delay."""

    def __init__(self, **node_options: Any) -> None:
        super().__init__("detector", **node_options)
        self.diagnostics = Diagnostics(self, self._check)
        self._options = parameters.declare(self, OPTIONS, is_running=lambda: True)
        if not self._options["model"]:
            raise InputError("set the parameter `model` to a detector's ONNX file")
        model, backend, scaling = (self._options[name] for name in ("model", "backend", "scaling"))
        self._detector = open_detector(model, backend, scaling or None)
        wanted = filter(None, map(str.strip, self._options["classes"].split(",")))
        self._classes = {name: name for name in chosen_classes(self._detector, wanted)}
        # The first call compiles the message writer.
        write_detections(Header(0), np.ones((1, 4)), np.ones(1), ["warm"])

        advertise = partial(self.create_publisher, qos_overriding_options=OVERRIDABLE)
        if isinstance(self._detector, UeanetDetector):  # a silent topic would make the tracker wait
            self._embeddings = advertise(Image, "embeddings", DEPTH)
        self._detections = advertise(Detection2DArray, "detections", DEPTH)
        self._newest: tuple[str, bytes] | None = None  # topic, message
        self._images = ImageSubscription(self, self._receive, self._detect)
        self.get_logger().info(
            f"Detecting in {self.resolve_topic_name('image')} with {self._detector}"
        )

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
            cut = self._options["min_score"]
            found = self._detector.detect(picture, None if cut < 0 else cut)
        except InputError as error:
            status.counts["refused"] += 1
            status.warn("refused", f"Image refused: {error}")
            return
        if not header.stamp_ns:  # the tracker pairs the two by stamp
            header = header._replace(stamp_ns=self.get_clock().now().nanoseconds)
            status.warn("stamps", "The images have no stamps, so the time of receipt is used")
        found = of_classes(found, self._classes) if self._classes else found
        if found.embeddings is not None:  # first, so that the tracker has them with the detections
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
