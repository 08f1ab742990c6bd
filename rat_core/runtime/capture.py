"""Recording a network's run as a CUDA graph, for the `cuda` and `tensorrt` back ends."""

import gc
import logging
from collections.abc import Callable

Start = Callable[[], None]  # puts the copies and the network on a stream, without waiting

_log = logging.getLogger(__name__)


def captured_if_possible(enqueue: Start, capture: Callable[[Start], Start]) -> tuple[Start, bool]:
    """The replay that `capture` makes of `enqueue`, and True; or else `enqueue`, and False."""
    was_collecting = gc.isenabled()
    gc.disable()  # freeing an old back end's memory or graphs now would spoil the capture
    try:
        return capture(enqueue), True
    except RuntimeError as error:
        _log.warning("Running without a CUDA graph, which is slower: %s", error)
        return enqueue, False
    finally:
        if was_collecting:
            gc.enable()
