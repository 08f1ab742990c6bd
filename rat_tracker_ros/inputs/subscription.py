"""A raw subscription that receives from every publisher, whatever its QoS."""

from collections import deque
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription
from rclpy.utilities import get_rmw_implementation_identifier

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

HASHED_BYTES = 2**16  # of a message, its stamp among them; a whole image would take milliseconds
OVERRIDABLE = QoSOverridingOptions(
    (
        QoSPolicyKind.HISTORY,
        QoSPolicyKind.DEPTH,
        QoSPolicyKind.RELIABILITY,
        QoSPolicyKind.DURABILITY,
    )
)

# The executor polls every event handler for every message, so the default ones are left out.
NO_PUBLISHER_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)
NO_SUBSCRIPTION_EVENTS = SubscriptionEventCallbacks(use_default_callbacks=False)


def latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def type_name(message_type: type) -> str:
    """Such as sensor_msgs/msg/Image."""
    return f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"


def message_class(name: str) -> type:
    """The class of a type such as yolo_msgs/msg/Detection. `ImportError` if it is not installed."""
    package, _, short_name = name.split("/")
    return getattr(import_module(f"{package}.msg"), short_name)


class _NeverExecuted(MutuallyExclusiveCallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class AnyQosSubscription:
    """Hands each message's bytes to `receive` once.

    A reliable reader cannot match a best-effort publisher, and a best-effort reader loses a
    reliable publisher's messages. So there is always a reliable reader, and a best-effort one
    beside it for as long as some publisher needs that.

    Args:
        node: The node.
        message_type: The message's class.
        topic: The topic's name, before remapping.
        receive: Gets each message.
        depth: The history depth.
        on_arrival: Follows each `receive` that the executor starts.
        on_lost: Gets the number of messages that the middleware lost.
        polled: Never wake the executor; messages come only through `drain`.

    Attributes:
        wrong_type: A sentence naming another type that is published on the topic, or None.
    """

    def __init__(
        self,
        node: Node,
        message_type: type,
        topic: str,
        receive: Callable[[bytes], None],
        *,
        depth: int,
        on_arrival: Callable[[], None] = lambda: None,
        on_lost: Callable[[int], None] | None = None,
        polled: bool = False,
    ) -> None:
        self.wrong_type: str | None = None
        self._group = _NeverExecuted() if polled else None
        self.message_type, self.topic = message_type, topic
        self._node, self._receive, self._on_arrival = node, receive, on_arrival
        self._depth = depth
        self._events = SubscriptionEventCallbacks(
            incompatible_qos=self._on_incompatible, use_default_callbacks=False
        )
        if on_lost:
            self._events.message_lost = lambda event: on_lost(event.total_count_change)
        self._readers: list[Subscription] = []
        self._unpaired: deque[tuple[int, int]] = deque(maxlen=depth)  # reader, hash of a message
        self._open(QoSProfile(depth=depth), qos_overriding_options=OVERRIDABLE)

    @property
    def resolved_topic(self) -> str:
        return self._node.resolve_topic_name(self.topic)

    def drain(self) -> None:
        """Receive all that has arrived, without waiting for the executor to come round."""
        for index, reader in enumerate(self._readers):
            with reader.handle:
                for _ in range(self._depth):
                    taken = reader.handle.take_message(self.message_type, True)
                    if taken is None:
                        break
                    self._deliver(index, taken[0])

    def refresh(self) -> None:
        """Fit the readers to the publishers there are now."""
        offers = self._node.get_publishers_info_by_topic(self.topic)
        wanted, self.wrong_type = type_name(self.message_type), None
        if others := ", ".join(sorted({offer.topic_type for offer in offers} - {wanted})):
            self.wrong_type = (
                f"{self.resolved_topic} carries {others}, and this node reads {wanted}"
            )
        if any(o.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for o in offers):
            self._open_best_effort()
        elif len(self._readers) == 2:
            self.drain()
            self._node.destroy_subscription(self._readers.pop())
            self._on_arrival()

    def close(self) -> None:
        while self._readers:
            self._node.destroy_subscription(self._readers.pop())

    def _open(self, qos: QoSProfile, **options: Any) -> None:
        callback = partial(self._on_message, len(self._readers))
        reader = self._node.create_subscription(
            self.message_type,
            self.topic,
            callback,
            qos,
            raw=True,
            callback_group=self._group,
            event_callbacks=self._events,
            **options,
        )
        self._readers.append(reader)

    def _open_best_effort(self) -> None:
        if "zenoh" in get_rmw_implementation_identifier():
            return  # there any reader matches any publisher
        if self._readers[-1].qos_profile.reliability != ReliabilityPolicy.BEST_EFFORT:
            self._unpaired.clear()
            self._open(QoSProfile(depth=self._depth, reliability=ReliabilityPolicy.BEST_EFFORT))

    def _on_incompatible(self, event: Any) -> None:
        policy = QoSPolicyKind(int(event.last_policy_kind))
        if policy == QoSPolicyKind.RELIABILITY:
            self._open_best_effort()
        else:
            name = policy.name.lower()
            self._node.get_logger().warning(f"A publisher on {self.topic} has another {name} QoS")

    def _on_message(self, reader: int, data: bytes) -> None:
        self._deliver(reader, data)
        self._on_arrival()

    def _deliver(self, reader: int, data: bytes) -> None:
        if len(self._readers) == 2:  # a reliable publisher reaches both
            digest = hash((len(data), data[:HASHED_BYTES]))
            if (twin := (1 - reader, digest)) in self._unpaired:
                self._unpaired.remove(twin)
                return
            self._unpaired.append((reader, digest))
        self._receive(data)
