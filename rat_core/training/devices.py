"""Where training runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rat_core.errors import InputError


@contextmanager
def training_device(name: str, threads: int = 1) -> Iterator[torch.device]:
    """The named PyTorch device. On one thread, results do not depend on the number of cores."""
    try:
        device = torch.device(name)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot train on the device {name!r}: {error}") from error
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield device
    finally:
        torch.set_num_threads(usual)
