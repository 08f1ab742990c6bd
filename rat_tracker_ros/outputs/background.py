"""A publisher that cannot hold the node up, however its subscribers behave.

A reliable publisher blocks while a subscriber is stalled: under Cyclone DDS, without limit. A
thread alone does not help, as rclpy keeps the interpreter's lock while it publishes. So the thread
calls rcl's C function through ctypes, which releases the lock.
"""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

from rclpy.publisher import Publisher

STOP_TIMEOUT = 1.0  # seconds

_publish = ctypes.CDLL("librcl.so").rcl_publish_serialized_message


class _SerialisedMessage(ctypes.Structure):
    """rcl_serialized_message_t. Publishing does not use its allocator."""

    _fields_ = (
        ("buffer", ctypes.c_char_p),
        ("buffer_length", ctypes.c_size_t),
        ("buffer_capacity", ctypes.c_size_t),
        ("allocator", ctypes.c_void_p * 5),
    )


class BackgroundPublisher:
    """Serialises and publishes one topic's messages on a thread of its own.

    Args:
        publisher: The topic's publisher.
        depth: How many messages may wait. Beyond that, the oldest is dropped.
        on_failure: Gets the reason for each message that is not sent.
    """

    def __init__(self, publisher: Publisher, depth: int, on_failure: Callable[[str], None]) -> None:
        self._publisher, self._on_failure = publisher, on_failure
        self._depth = depth
        self._queue: SimpleQueue[Callable[[], bytes] | None] = SimpleQueue()
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def publish(self, serialise: Callable[[], bytes]) -> None:
        if self._queue.qsize() >= self._depth:
            with suppress(Empty):
                self._queue.get_nowait()
                self._on_failure("its subscribers do not keep up")
        self._queue.put(serialise)

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._queue.get_nowait()
        self._queue.put(None)
        self._thread.join(STOP_TIMEOUT)

    def _run(self) -> None:
        with self._publisher.handle:  # this puts off its destruction
            pointer = ctypes.c_void_p(self._publisher.handle.pointer)
            while serialise := self._queue.get():
                try:
                    data = serialise()
                except Exception as error:  # the thread must outlive any one message
                    self._on_failure(f"{type(error).__name__}: {error}")
                    continue
                message = _SerialisedMessage(data, len(data), len(data))
                if code := _publish(pointer, ctypes.byref(message), None):
                    self._on_failure(f"rcl returned {code}")
