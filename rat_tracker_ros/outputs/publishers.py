"""A node's output topics."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from rat_core.stream.status import Status
from rat_tracker_ros.inputs.queue import MAX_MESSAGES
from rat_tracker_ros.inputs.subscription import NO_PUBLISHER_EVENTS, OVERRIDABLE, latched
from rat_tracker_ros.outputs.background import BackgroundPublisher

# Each topic's type and history depth. All are reliable.
OUTPUTS = {
    "tracks": (Detection2DArray, MAX_MESSAGES),  # a burst that the input holds, the output holds
    "predictions": (Detection2DArray, 100),
    "tracks_3d": (Detection3DArray, 100),
    "track_points": (PointCloud2, 100),
    "track_paths": (PointCloud2, 100),
    "track_markers": (MarkerArray, 10),
    "debug_image": (Image, 2),
}


class Publishers:
    """A pipeline's `Outputs`. The first topic is published at once, the rest in the background.

    Attributes:
        published: How many messages have been given to each topic.
        dropped: How many of those were not sent.
        answered_at: The monotonic time at which the first topic was last published.
    """

    def __init__(self, node: Node, topics: Mapping[str, tuple[type, int]], status: Status) -> None:
        self.published: Counter[str] = Counter()
        self.dropped = Counter(dict.fromkeys([*topics, "tf_static"], 0))  # other threads add to it
        self.answered_at = 0.0
        self._node, self._topics, self._status = node, topics, status
        self._main = next(iter(topics))
        self._background: dict[str, BackgroundPublisher] = {}
        self._publishers: dict[str, Publisher] = {
            topic: node.create_publisher(
                kind,
                topic,
                depth,
                qos_overriding_options=OVERRIDABLE,
                event_callbacks=NO_PUBLISHER_EVENTS,
            )
            for topic, (kind, depth) in topics.items()
        }

    def has_subscribers(self, topic: str) -> bool:
        return self._publishers[topic].get_subscription_count() > 0

    def publish(self, topic: str, serialise: Callable[[], bytes]) -> None:
        if topic == self._main:
            self._publishers[topic].publish(serialise())
            self.answered_at = time.monotonic()
        else:
            if topic not in self._background:
                self._start(topic)
            self._background[topic].publish(serialise)
        self.published[topic] += 1

    def close(self) -> None:
        for background in self._background.values():
            background.close()
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _start(self, topic: str) -> None:
        if topic == "tf_static":  # few nodes need it, so it is not advertised before
            self._publishers[topic] = self._node.create_publisher(
                TFMessage, "/tf_static", latched(1)
            )
        depth = self._topics[topic][1] if topic in self._topics else 10
        on_failure = partial(self._on_failure, topic)
        self._background[topic] = BackgroundPublisher(self._publishers[topic], depth, on_failure)

    def _on_failure(self, topic: str, reason: str) -> None:
        self.dropped[topic] += 1
        self._status.warn(topic, f"Dropping messages of {topic}: {reason}")
