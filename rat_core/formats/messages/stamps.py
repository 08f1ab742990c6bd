"""The time of a detections message, and the pairing of other messages with it by stamp."""

from collections import deque
from typing import Literal, NamedTuple

from rat_core.formats.messages.cdr import Detections

StampSource = Literal["header", "detections", "receipt", "absent"]

STAMP_TOLERANCE_NS = 1_000_000  # stamps that were rounded to the millisecond still match
MAX_BUFFERED_MESSAGES = 60
MAX_BUFFERED_BYTES = 128 * 2**20
_SHORTEST_STEP_NS = 1000  # keeps messages apart that a coarse clock received at the same time


class Timing(NamedTuple):
    """When a message's frame was taken."""

    seconds: float  # for the tracker
    stamp_ns: int  # in ROS time, for finding the frame's image and pose
    source: StampSource


class MessageClock:
    """Gives each message of one stream a time, wherever its publisher put the stamp.

    The array's stamp counts, else the detections'. A stamp of zero may be a real time, as when a
    simulation starts, so one zero is believed. Further ones mean that nobody stamps:
    their time goes on from zero by the time of receipt. An empty message without a stamp in a
    stamped stream has its stamp "absent": its time is an estimate.
    """

    def __init__(self) -> None:
        self._time_ns = 0
        self._received_ns: int | None = None
        self._stamped = False

    def time(self, message: Detections, received_ns: int) -> Timing:
        """The time of the stream's next message."""
        stamp_ns = message.header.stamp_ns or message.detection_stamp_ns
        if not stamp_ns and self._stamped and not len(message.scores):
            return Timing(self.seconds_at(received_ns), self._estimate_ns(received_ns), "absent")
        source: StampSource
        if stamp_ns or self._stamped or self._received_ns is None:
            source = "detections" if stamp_ns != message.header.stamp_ns else "header"
            time_ns, self._stamped = stamp_ns, stamp_ns != 0
        else:
            source, time_ns, stamp_ns = "receipt", self._estimate_ns(received_ns), received_ns
        self._time_ns, self._received_ns = time_ns, received_ns
        return Timing(time_ns / 10**9, stamp_ns, source)

    def seconds_at(self, now_ns: int) -> float:
        """The tracker's time when the receiver's clock reads `now_ns`."""
        return self._estimate_ns(now_ns) / 10**9

    def _estimate_ns(self, now_ns: int) -> int:
        if self._received_ns is None:
            return self._time_ns
        return self._time_ns + max(now_ns - self._received_ns, _SHORTEST_STEP_NS)


class StampBuffer:
    """The recent messages of one topic, still serialised: only one that is used gets decoded."""

    def __init__(self) -> None:
        self._messages: deque[tuple[int, bytes]] = deque(maxlen=MAX_BUFFERED_MESSAGES)

    def add(self, stamp_ns: int, data: bytes) -> None:
        self._messages.append((stamp_ns, data))
        while len(self._messages) > max(MAX_BUFFERED_BYTES // len(data), 1):
            self._messages.popleft()

    def has(self, stamp_ns: int) -> bool:
        return any(abs(stamp - stamp_ns) <= STAMP_TOLERANCE_NS for stamp, _ in self._messages)

    def is_behind(self, stamp_ns: int) -> bool:
        """Whether the message with this stamp may be yet to come."""
        return not self._messages or self._messages[-1][0] < stamp_ns - STAMP_TOLERANCE_NS

    def take(self, stamp_ns: int, tolerance_ns: int = STAMP_TOLERANCE_NS) -> bytes | None:
        """Remove and return the message nearest this stamp, and drop those that came before it."""
        distances = [abs(stamp - stamp_ns) for stamp, _ in self._messages]
        if not distances or min(distances) > tolerance_ns:
            return None
        for _ in range(distances.index(min(distances))):
            self._messages.popleft()
        return self._messages.popleft()[1]
