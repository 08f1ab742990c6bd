"""Progress bars."""

import multiprocessing
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(
    items: Iterable[T], title: str, total: int, unit: str, delay: float = 0.5
) -> Iterable[T]:
    """Show a bar after `delay` seconds. It is for a terminal only, and never drawn by a worker."""
    in_worker = multiprocessing.parent_process() is not None
    bar: Iterable[T] = tqdm(
        items, title, total, leave=False, unit=unit, delay=delay, disable=in_worker or None
    )
    return bar
