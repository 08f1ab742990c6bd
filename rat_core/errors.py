"""Errors whose cause is outside this package: bad input, a GPU fault or an interrupt."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An argument, setting or file that cannot be used. The message names the cause."""


class GpuError(RuntimeError):
    """A GPU back end cannot start or go on. Callers see the CPU take over, or an `InputError`."""


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Re-raise Ctrl-C or an exit during a kernel, which Numba wraps in `SystemError`s."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt | SystemExit):
            raise cause from None
        raise
