"""The exit codes of `rat`."""

from enum import IntEnum


class Exit(IntEnum):
    """Exit codes. Python itself uses 1, for an uncaught exception."""

    DONE = 0
    BAD_INPUT = 2
    SOME_FAILED = 3
    MISSING_EXTRA = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141
