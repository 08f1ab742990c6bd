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

from rat_core.formats.messages.types import METRIC_BOX_TYPES
from rat_core.stream.camera import CameraSensor
from rat_core.stream.detections import DetectionFrame
from rat_tracker_ros.inputs.images import DEPTH, ImageSubscription
from rat_tracker_ros.inputs.queue import MAX_MESSAGES, Arrival, MessageQueue
from rat_tracker_ros.inputs.subscription import AnyQosSubscription, latched, message_class
from rat_tracker_ros.outputs.diagnostics import Diagnostics


class SensorInput:
    """Feeds a `CameraSensor`, and hands out its frames once their image has come.

    Args:
        node: The node.
        sensor: Gets the messages.
        diagnostics: Gets the arrivals and the problems.
        received: Counts the messages of each topic.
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
        self._node, self._received, self._wake = node, received, wake
        self._monitor = diagnostics.monitor_of(sensor)
        self._monitor.restart_timeouts()
        self.monitors = {self._monitor, diagnostics}  # the sensor's and the node's, if they differ
        self._clock, self._status = node.get_clock(), sensor.status
        self._deadline = node.create_timer(1.0, wake, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._deadline.cancel()

        self._images: ImageSubscription | None = None
        self._others: dict[str, AnyQosSubscription] = {}  # of a camera
        self._latched_info: Subscription | None = None
        self._uninstalled: str | None = None  # a sentence on the type that is published
        kind, self._is_camera = self._recognise()
        self._follow_camera()
        self.detections = self._subscribe(kind)

    def drain_calibration(self) -> None:
        if info := self._others.get("camera_info"):
            info.drain()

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
            frame = self.sensor.read(data, time_ns)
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
        kind, self._is_camera = self._recognise()
        self._follow_camera()
        self.drain_calibration()
        if kind != self.sensor.detections.kind:
            self.detections.close()
            self.queue.skip_all_but(0)
            self.detections = self._subscribe(kind)
        for subscription in (self.detections, *self._others.values(), self._images):
            if subscription:
                subscription.refresh()
        self.detections.wrong_type = self._uninstalled or self.detections.wrong_type
        for subscription in self._optional:
            if subscription.wrong_type:
                self._status.warn(f"type of {subscription.topic}", subscription.wrong_type)
        self._monitor.check_input(self.detections, self.sensor.options["input.silence_timeout"])
        # A calibration that was published once, before this node started, must be asked for.
        if self._others and not self.sensor.is_calibrated and self._latched_info is None:
            offers = self._node.get_publishers_info_by_topic(self.sensor.topics["camera_info"])
            if any(o.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers):
                receive = partial(self._receive, "camera_info")
                self._latched_info = self._node.create_subscription(
                    CameraInfo, self.sensor.topics["camera_info"], receive, latched(1), raw=True
                )

    def close(self) -> None:
        for subscription in (self.detections, *self._optional):
            subscription.close()
        if self._latched_info:
            self._node.destroy_subscription(self._latched_info)
        self._node.destroy_timer(self._deadline)

    @property
    def _optional(self) -> list[AnyQosSubscription]:
        return [*self._others.values(), *([self._images.subscription] if self._images else [])]

    def _recognise(self) -> tuple[str, bool]:
        """The type to read the detections as, and whether they may need a camera's topics."""
        sensor, current = self.sensor, self.sensor.detections.kind
        offers = self._node.get_publishers_info_by_topic(sensor.topics["detections"])
        offered, self._uninstalled = {offer.topic_type for offer in offers}, None
        for kind in (kind for kind in (current, *sensor.types) if kind in offered):
            try:
                message_class(kind)
            except ImportError:
                self._uninstalled = f"The input is {kind}; install and source that package"
            else:
                return kind, kind not in METRIC_BOX_TYPES or not sensor.name
        return current, True

    def _subscribe(self, kind: str) -> AnyQosSubscription:
        self.sensor.detections.expect(kind)
        return AnyQosSubscription(
            self._node,
            message_class(kind),
            self.sensor.topics["detections"],
            self._enqueue,
            depth=MAX_MESSAGES,
            on_arrival=self._wake,
            on_lost=self._on_lost,
        )

    def _follow_camera(self) -> None:
        """Open or close a camera's other topics. Each costs the executor time for every message."""
        topics = self.sensor.topics
        if not self._is_camera:
            for subscription in self._optional:
                subscription.close()
            self._images, self._others = None, {}
        elif not self._others:
            if self.sensor.options["camera.use_images"]:
                self._images = ImageSubscription(
                    self._node, self._receive, self._wake, topics["image"]
                )
            for name in topics.keys() - {"detections", "image"}:
                self._others[name] = AnyQosSubscription(
                    self._node,
                    CameraInfo if name == "camera_info" else Image,
                    topics[name],
                    partial(self._receive, name),
                    depth=DEPTH,
                    on_arrival=self._wake,
                    polled=name == "camera_info",  # it comes with every image, and rarely changes
                )

    def _receive(self, name: str, data: bytes) -> None:
        base, slash, transport = name.partition("/")
        self._received[self.sensor.topics[base] + slash + transport] += 1
        self.sensor.receive(name, data, self._clock.now().nanoseconds)

    def _enqueue(self, data: bytes) -> None:
        arrival = Arrival(data, self._clock.now().nanoseconds, time.monotonic())
        self.queue.add(arrival)
        self._received[self.sensor.topics["detections"]] += 1
        for monitor in self.monitors:
            monitor.count_arrival(arrival.monotonic)

    def _on_lost(self, count: int) -> None:
        self._status.counts["lost_in_transport"] += count
        self._status.warn("lost", "Input messages were lost on their way to this node")
