"""One sensor's subscriptions, and the queue of its detections."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray

from rat_core.stream.camera import CameraSensor
from rat_core.stream.detections import DetectionFrame
from rat_tracker_ros.inputs.images import DEPTH, ImageSubscription
from rat_tracker_ros.inputs.queue import MAX_MESSAGES, Arrival, MessageQueue
from rat_tracker_ros.inputs.subscription import AnyQosSubscription, latched
from rat_tracker_ros.outputs.diagnostics import Diagnostics


class SensorInput:
    """Feeds a `CameraSensor`, and hands out its frames once their image has come.

    Args:
        node: The node.
        sensor: Gets the messages.
        diagnostics: Gets the arrivals and the problems.
        received: Counts the messages of each input.
        wake: Called when a frame may have become ready.
    """

    def __init__(
        self,
        node: Node,
        sensor: CameraSensor,
        diagnostics: Diagnostics,
        received: Counter[str],
        wake: Callable[[], None],
    ) -> None:
        self.sensor, self.queue = sensor, MessageQueue()
        self.held: tuple[DetectionFrame, float] | None = None  # its image is on its way
        self._node, self._diagnostics, self._received = node, diagnostics, received
        self._clock, self._status = node.get_clock(), diagnostics.status
        self._deadline = node.create_timer(1.0, wake, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._deadline.cancel()

        self._images = None
        if sensor.options["camera.use_images"]:
            self._images = ImageSubscription(node, self._receive, wake)
        embeddings, info = (partial(self._receive, name) for name in ("embeddings", "camera_info"))
        self._embeddings = AnyQosSubscription(
            node, Image, "embeddings", embeddings, depth=DEPTH, on_arrival=wake
        )
        self.info = AnyQosSubscription(node, CameraInfo, "camera_info", info, depth=DEPTH)
        self._latched_info: Subscription | None = None
        self.detections = AnyQosSubscription(
            node,
            Detection2DArray,
            "detections",
            self._enqueue,
            depth=MAX_MESSAGES,
            on_arrival=wake,
            on_lost=self._on_lost,
        )

    def next_frame(self) -> tuple[DetectionFrame, float] | None:
        """The next frame that is ready, and the monotonic time at which it arrived.

        Raises:
            InputError: The next message was refused.
        """
        options = self.sensor.options
        if self.held:
            (frame, arrived), self.held = self.held, None
            self._deadline.cancel()
        elif self.queue:
            data, time_ns, arrived = self.queue.take(time.monotonic() - options["input.max_delay"])
            if self.queue.skipped:
                self._status.counts["skipped"] += self.queue.skipped
                self.queue.skipped = 0
                self._status.warn("skipped", "Overloaded: skipping to the newest input")
            frame = self.sensor.detections.read(data, time_ns)
        else:
            return None
        if self.sensor.expects_more(frame):
            for subscription in self._optional:
                subscription.drain()
            patience = arrived + options["camera.max_wait"] - time.monotonic()
            if patience > 0 and self.sensor.expects_more(frame):
                self.held = frame, arrived
                self._deadline.timer_period_ns = max(round(patience * 1e9), 1)
                self._deadline.reset()
                return None
        return frame, arrived

    def refresh(self) -> None:
        """Follow the publishers that have come and gone, and report on the input."""
        for subscription in (self.detections, self._embeddings, self.info, self._images):
            if subscription:
                subscription.refresh()
        for subscription in self._optional:
            if subscription.wrong_type:
                self._status.warn(f"type of {subscription.topic}", subscription.wrong_type)
        self._diagnostics.check_input(self.detections, self.sensor.options["input.silence_timeout"])
        # A calibration that was published once, before this node started, must be asked for.
        if not self.sensor.is_calibrated and self._latched_info is None:
            offers = self._node.get_publishers_info_by_topic(self.info.topic)
            if any(o.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers):
                receive = partial(self._receive, "camera_info")
                self._latched_info = self._node.create_subscription(
                    CameraInfo, self.info.topic, receive, latched(1), raw=True
                )

    def close(self) -> None:
        for subscription in (self.detections, *self._optional):
            subscription.close()
        if self._latched_info:
            self._node.destroy_subscription(self._latched_info)
        self._node.destroy_timer(self._deadline)

    @property
    def _optional(self) -> list[AnyQosSubscription]:
        return [self._embeddings, self.info, *([self._images.subscription] if self._images else [])]

    def _receive(self, topic: str, data: bytes) -> None:
        self._received[topic] += 1
        self.sensor.receive(topic, data, self._clock.now().nanoseconds)

    def _enqueue(self, data: bytes) -> None:
        arrival = Arrival(data, self._clock.now().nanoseconds, time.monotonic())
        self.queue.add(arrival)
        self._received["detections"] += 1
        self._diagnostics.count_arrival(arrival.monotonic)

    def _on_lost(self, count: int) -> None:
        self._status.counts["lost_in_transport"] += count
        self._status.warn("lost", "Input messages were lost on their way to this node")
