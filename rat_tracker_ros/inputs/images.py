"""A camera's images, raw or compressed."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from rat_core.formats.messages import images
from rat_tracker_ros.inputs.subscription import AnyQosSubscription, type_name

DEPTH = 10


@cache
def _bridge() -> Any:
    from cv_bridge import CvBridge  # slow to load, and Humble's breaks under NumPy 2

    return CvBridge()


def convert_colour(image: images.RawImage) -> np.ndarray:
    """The nodes' `ColourConverter`: cv_bridge, except for YUV, which its releases differ on."""
    if image.encoding.startswith(("yu", "uy", "nv")):
        return images.convert_colour(image)
    return _bridge().imgmsg_to_cv2(image, "bgr8")


class ImageSubscription:
    """Subscribes to `image` or `image/compressed`, in whichever type the camera publishes.

    Args:
        node: The node.
        receive: Gets "image" or "image/compressed", by the message's type, and its bytes.
        on_arrival: Follows each `receive` that the executor starts.
        topic: The name of `image`.
    """

    def __init__(
        self,
        node: Node,
        receive: Callable[[str, bytes], None],
        on_arrival: Callable[[], None],
        topic: str = "image",
    ) -> None:
        self._node, self._receive, self._on_arrival = node, receive, on_arrival
        self._topic = topic
        self.subscription = self._open(*self._source())

    def refresh(self) -> None:
        """Follow the camera's publisher."""
        source = self._source()
        if source != (self.subscription.message_type, self.subscription.topic):
            self.subscription.close()
            self.subscription = self._open(*source)
        self.subscription.refresh()

    def _open(self, kind: type, topic: str) -> AnyQosSubscription:
        receive = partial(self._receive, "image" if kind is Image else "image/compressed")
        return AnyQosSubscription(
            self._node, kind, topic, receive, depth=DEPTH, on_arrival=self._on_arrival
        )

    def _source(self) -> tuple[type, str]:
        """Raw images where there is a choice: they cost neither end any compression."""
        for topic in (self._topic, self._node.resolve_topic_name(self._topic) + "/compressed"):
            if offers := self._node.get_publishers_info_by_topic(topic):
                is_compressed = offers[0].topic_type == type_name(CompressedImage)
                return CompressedImage if is_compressed else Image, topic
        return Image, self._topic
