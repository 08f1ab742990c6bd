"""Images and embeddings, matched to detections by stamp."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import read_header
from rat_core.formats.messages.images import read_image, to_matrix
from rat_core.stream.step import STAMP_TOLERANCE_NS, Frame
from rat_tracker_ros.health import Health
from rat_tracker_ros.images import to_bgr
from rat_tracker_ros.subscription import AnyQosSubscription

ALIVE_FOR = 1.0  # seconds: a topic that has been quiet for longer is not waited for
MAX_MESSAGES = 60
MAX_BYTES = 128 * 2**20


class StampedStream:
    """The recent messages of one topic, still serialised: only one that is used gets decoded."""

    def __init__(
        self, node: Node, message_type: type, topic: str, on_arrival: Callable[[], None]
    ) -> None:
        self._messages: deque[tuple[int, bytes]] = deque(maxlen=MAX_MESSAGES)
        self._last_arrival = -np.inf
        self.subscription = AnyQosSubscription(
            node, message_type, topic, self._add, depth=10, on_arrival=on_arrival
        )

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._last_arrival < ALIVE_FOR

    def expects(self, stamp_ns: int) -> bool:
        """Whether the message with this stamp is likely to be on its way."""
        if not self.alive:
            return False
        self.subscription.drain()
        return not self._messages or self._messages[-1][0] < stamp_ns - STAMP_TOLERANCE_NS

    def take(self, stamp_ns: int) -> bytes | None:
        """The message with this stamp. Those that came before it are let go."""
        for index, (stamp, data) in enumerate(self._messages):
            if abs(stamp - stamp_ns) <= STAMP_TOLERANCE_NS:
                for _ in range(index + 1):
                    self._messages.popleft()
                return data
        return None

    def take_all(self) -> list[bytes]:
        """Everything that has arrived, oldest first."""
        self.subscription.drain()
        arrived = [data for _, data in self._messages]
        self._messages.clear()
        return arrived

    def _add(self, data: bytes) -> None:
        try:
            stamp_ns = read_header(data).stamp_ns
        except InputError:
            return  # its frame will be counted as one without
        self._last_arrival = time.monotonic()
        self._messages.append((stamp_ns, data))
        while len(self._messages) > 1 and len(self._messages) * len(data) > MAX_BYTES:
            self._messages.popleft()


def follow_images(
    node: Node, stream: StampedStream | None, on_arrival: Callable[[], None]
) -> StampedStream:
    """`stream` if it still suits the camera's publisher, or else one that does."""
    source = _image_source(node)
    if stream:
        if source == (stream.subscription.message_type, stream.subscription.topic):
            return stream
        stream.subscription.close()
    return StampedStream(node, *source, on_arrival)


def _image_source(node: Node) -> tuple[type, str]:
    """Raw images where there is a choice: they cost neither end any compression."""
    for topic in ("image", node.resolve_topic_name("image") + "/compressed"):
        if offers := node.get_publishers_info_by_topic(topic):
            compressed = offers[0].topic_type == "sensor_msgs/msg/CompressedImage"
            return CompressedImage if compressed else Image, topic
    return Image, "image"


class CameraFeed:
    """Finds the `image` and `embeddings` keywords of `Tracker.update` for a frame."""

    def __init__(
        self, node: Node, health: Health, use_images: bool, on_arrival: Callable[[], None]
    ) -> None:
        self._node, self._health, self._on_arrival = node, health, on_arrival
        self._streams = {"embeddings": StampedStream(node, Image, "embeddings", on_arrival)}
        if use_images:
            self._streams["image"] = follow_images(node, None, on_arrival)

    def expects_more(self, frame: Frame) -> bool:
        if frame.stamp_source in ("receipt", "absent"):
            return False
        return any(stream.expects(frame.stamp_ns) for stream in self._streams.values())

    def cues(self, frame: Frame) -> dict[str, np.ndarray]:
        cues = {}
        for name, stream in self._streams.items():
            data = stream.take(frame.stamp_ns)
            if data is None:
                if stream.alive and len(frame.scores):
                    self._go_without(name, "none has the detections' stamp, or it came too late")
                continue
            try:
                kind = stream.subscription.message_type
                cues[name] = to_bgr(data, kind) if name == "image" else to_matrix(read_image(data))
            except Exception as error:  # cv_bridge and OpenCV raise a bit of everything
                self._go_without(name, f"{type(error).__name__}: {error}")
        if len(cues.get("embeddings", frame.scores)) != len(frame.scores):
            rows = len(cues.pop("embeddings"))
            self._go_without("embeddings", f"{rows} rows for {len(frame.scores)} detections")
        self._health.counts.update(f"frames_with_{name}" for name in cues)
        return cues

    def refresh(self) -> None:
        if images := self._streams.get("image"):
            self._streams["image"] = follow_images(self._node, images, self._on_arrival)
        for stream in self._streams.values():
            stream.subscription.refresh()

    def close(self) -> None:
        for stream in self._streams.values():
            stream.subscription.close()

    def _go_without(self, name: str, reason: str) -> None:
        self._health.counts[f"frames_without_{name}"] += 1
        self._health.warn(name, f"Tracking without {name}: {reason}")
