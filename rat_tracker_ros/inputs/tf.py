"""The subscriptions to TF."""

from collections import Counter
from functools import partial

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from rat_core.stream.transforms import TransformBuffer
from rat_tracker_ros.inputs.subscription import NO_SUBSCRIPTION_EVENTS, AnyQosSubscription, latched

DEPTH = 1000  # messages between two frames; beyond that, the oldest are lost


class TfInput:
    """Feeds a `TransformBuffer`, and counts messages in `received`.

    /tf is a busy topic. It is subscribed to only while it is needed, and read only by `drain`.
    """

    def __init__(self, node: Node, transforms: TransformBuffer, received: Counter[str]) -> None:
        self._node, self._transforms, self._received = node, transforms, received
        self._moving: AnyQosSubscription | None = None
        self._static = node.create_subscription(
            TFMessage,
            "/tf_static",
            partial(self._receive, "tf_static"),
            latched(100),
            raw=True,
            event_callbacks=NO_SUBSCRIPTION_EVENTS,
        )

    @property
    def is_open(self) -> bool:
        return self._moving is not None

    def drain(self) -> None:
        if self._moving:
            self._moving.drain()

    def refresh(self, is_needed: bool) -> None:
        """Open or close /tf, and follow its publishers."""
        if is_needed:
            receive = partial(self._receive, "tf")
            self._moving = self._moving or AnyQosSubscription(
                self._node, TFMessage, "/tf", receive, depth=DEPTH, polled=True
            )
            self._moving.refresh()
        elif self._moving:
            self._moving.close()
            self._moving = None

    def close(self) -> None:
        self.refresh(is_needed=False)
        self._node.destroy_subscription(self._static)

    def _receive(self, topic: str, data: bytes) -> None:
        self._received[topic] += 1
        self._transforms.receive(topic, data)
