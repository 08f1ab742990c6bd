"""Feeding messages to a live tracker in step with it, so that none is lost."""

import json
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import HistoryPolicy, QoSProfile
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger

from rat_core.stream.bag import BagOutputs, output_type
from rat_tracker_ros.inputs.subscription import latched, message_class

LOSSLESS = QoSProfile(history=HistoryPolicy.KEEP_ALL)  # Zenoh drops under any other history
WINDOW = 10  # messages in flight on one topic: the least that the tracker's subscriptions hold
POLL = 0.05  # seconds
ASK_AGAIN_AFTER = 1.0  # seconds: the first answer of a new service can get lost
PATIENCE = 600.0  # seconds: a first start compiles kernels, and may build a TensorRT engine


class Player:
    """Publishes a tracker's inputs and the time, and records its outputs.

    Args:
        node: A node in the tracker's namespace.
        name: The tracker's name.
        inputs: The type of each input that will be played.
        outputs: Records the outputs.
        check_tracker: Called while waiting; it raises if the tracker has died.
    """

    def __init__(
        self,
        node: Node,
        name: str,
        inputs: Mapping[str, str],
        outputs: BagOutputs,
        check_tracker: Callable[[], None],
    ) -> None:
        self.sent: Counter[str] = Counter()
        self.received: Counter[str] = Counter()
        self._outputs, self._check_tracker = outputs, check_tracker
        self._progress: dict[str, Any] = {}  # the tracker's latest answer
        self._clock = node.create_publisher(Clock, "clock", 1)
        self._client: Any = node.create_client(Trigger, f"{name}/progress")
        self._publishers: dict[str, Any] = {
            topic: node.create_publisher(
                message_class(kind), topic, latched(100) if topic == "tf_static" else LOSSLESS
            )
            for topic, kind in inputs.items()
        }
        for topic in outputs.topics:
            record = partial(self._record, topic)
            kind = message_class(output_type(topic))
            node.create_subscription(kind, topic, record, LOSSLESS, raw=True)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def connect(self) -> None:
        """Wait until the tracker and the player have found each other."""
        publishers = [self._clock, *self._publishers.values()]
        self._wait(self._client.service_is_ready)
        self._wait(lambda: all(publisher.get_subscription_count() for publisher in publishers))
        self._wait(
            lambda: self._ask() and {*self._outputs.topics} <= {*self._progress["subscribed"]}
        )

    def play(self, topic: str, time_ns: int, data: bytes) -> None:
        """Publish one message, and record what the tracker publishes up to its time."""
        while (due_ns := self._progress["coast_due_ns"]) is not None and due_ns <= time_ns:
            self._settle(due_ns)
        if topic.endswith("detections"):
            self._settle(time_ns)
        elif self.sent[topic] - self._progress["received"].get(topic, 0) >= WINDOW:
            self._settle()
        self._publishers[topic].publish(data)
        self.sent[topic] += 1
        if topic.endswith("detections"):
            self._settle()

    def _settle(self, time_ns: int | None = None) -> None:
        """Set the clock, and wait until every input is dealt with and every output recorded."""
        if time_ns is not None:
            self._outputs.time_ns = time_ns

        def is_settled() -> bool:
            if time_ns is not None:
                self._clock.publish(Clock(clock=Time(nanoseconds=time_ns).to_msg()))
            progress = self._ask()
            return (
                bool(progress)
                and time_ns in (None, progress["clock_ns"])
                and not progress["waiting"]
                and self.sent <= Counter(progress["received"])
                and all(
                    self.received[t] >= progress["published"].get(t, 0)
                    for t in self._outputs.topics
                )
            )

        self._wait(is_settled, poll=0.001)

    def _record(self, topic: str, data: bytes) -> None:
        self.received[topic] += 1
        self._outputs.publish(topic, lambda: data)

    def _ask(self) -> dict[str, Any]:
        answer = self._client.call_async(Trigger.Request())
        deadline = time.monotonic() + ASK_AGAIN_AFTER
        self._wait(lambda: answer.done() or time.monotonic() > deadline)
        progress = json.loads(answer.result().message or "{}") if answer.done() else {}
        self._progress = progress or self._progress
        return progress

    def _wait(self, done: Callable[[], object], poll: float = POLL) -> None:
        deadline = time.monotonic() + PATIENCE
        while not done():
            if not rclpy.ok():
                raise KeyboardInterrupt
            self._check_tracker()
            if time.monotonic() > deadline:
                raise TimeoutError(f"the tracker has not answered for {PATIENCE:.0f} s")
            self._executor.spin_once(timeout_sec=poll)
