"""Messages that have arrived and are not tracked yet."""

from collections import deque
from typing import NamedTuple

MAX_MESSAGES = 1000
MAX_BYTES = 64 * 2**20


class Arrival(NamedTuple):
    """A serialised message, and when it was received."""

    data: bytes
    ros_time_ns: int
    monotonic: float  # s


class MessageQueue:
    """First in, first out, so a burst loses nothing. Under sustained overload, the newest only."""

    def __init__(self) -> None:
        self.skipped = 0
        self._waiting: deque[Arrival] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, arrival: Arrival) -> None:
        if len(self._waiting) >= MAX_MESSAGES or self._bytes >= MAX_BYTES:
            self.skip_all_but(0)
        self._waiting.append(arrival)
        self._bytes += len(arrival.data)

    def take(self, stale_before: float) -> Arrival:
        """The oldest message, or the newest if the oldest came before that monotonic time."""
        if self._waiting[0].monotonic < stale_before:
            self.skip_all_but(1)
        return self._pop()

    def skip_all_but(self, count: int) -> None:
        while len(self._waiting) > count:
            self._pop()
            self.skipped += 1

    def _pop(self) -> Arrival:
        arrival = self._waiting.popleft()
        self._bytes -= len(arrival.data)
        return arrival
