"""Running a node as a program: logging, signals and exit codes."""

import ctypes
import gc
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.logging import get_logger

from rat_core.errors import InputError
from rat_tracker_ros.executor import MessageExecutor

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
LARGEST_REUSED = 32 * 2**20  # bytes, the most that glibc allows; a 4K image has 25 MB


class _ToRosLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        get_logger("rat_core").warning(record.getMessage())


def run(name: str, work: Callable[[], None]) -> bool:
    """Do `work` with ROS started. False if SIGINT or SIGTERM ended it; bad input exits with 2."""
    _on_signals(_interrupt)
    logging.getLogger("rat_core").addHandler(_ToRosLog(logging.WARNING))
    try:
        rclpy.init()
        work()
        return rclpy.ok()
    except KeyboardInterrupt:
        return False
    except (InputError, OSError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        if rclpy.ok() or not _interrupted():
            raise
        return False  # rclpy's own handler shut ROS down under a call that was in progress
    finally:
        _on_signals(_ignore)
        rclpy.try_shutdown()


def serve(node: Any) -> None:
    """Spin a node that has `diagnostics`, and outlive whatever its callbacks raise."""
    executor = MessageExecutor(node)
    _prepare_for_images()
    gc.freeze()  # a full collection over Numba's objects would stall a frame
    try:
        while rclpy.ok() and not _interrupted():
            try:
                executor.spin_ready()
            except Exception as error:
                # rclpy also raises here for an undecodable message or an invalid transition.
                # Numba turns an interrupt that lands inside it into a SystemError.
                if rclpy.ok() and not _interrupted():
                    status = node.diagnostics.status
                    status.counts["errors"] += 1
                    status.warn("error", f"Carrying on after {type(error).__name__}: {error}")
                    node.get_logger().error(traceback.format_exc(), throttle_duration_sec=60)
    finally:
        node.destroy_node()


def _prepare_for_images() -> None:
    # By default each image's memory goes back to the system, and clearing new pages for the next
    # takes longer than tracking it does.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED)
    libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED)
    # On images as small as the tracker's, OpenCV's threads spend more on waiting than on work.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")


def _on_signals(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _interrupt(*_: object) -> None:
    _on_signals(_ignore)  # under `ros2 launch`, one Ctrl-C can arrive twice
    raise KeyboardInterrupt


def _ignore(*_: object) -> None:
    pass


def _interrupted() -> bool:
    return signal.getsignal(signal.SIGINT) is _ignore
