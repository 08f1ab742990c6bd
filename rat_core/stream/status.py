"""Counts and problems, which become the node's diagnostics and the summary of a replay."""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from rat_core.formats.messages.cdr import printable

WARNING_LIFETIME = 5.0  # seconds that a warning stays current after it was last given


class Problem(NamedTuple):
    """The latest report of one kind of problem."""

    text: str
    is_error: bool
    occurrences: int
    time: float  # monotonic seconds


class Status:
    """What has been counted and what has gone wrong.

    Attributes:
        log: Called when a problem starts, and not again while it goes on.
    """

    def __init__(self, log: Callable[[Problem], None] = lambda problem: None) -> None:
        self.counts: Counter[str] = Counter()
        self.problems: dict[str, Problem] = {}  # of every kind so far
        self._cleared: set[str] = set()
        self.log = log

    def warn(self, kind: str, text: str, *, is_error: bool = False) -> None:
        """Report a problem. A warning lapses by itself; an error lasts until it is cleared."""
        now, before = time.monotonic(), self.problems.get(kind)
        occurrences = before.occurrences + 1 if before else 1
        self.problems[kind] = Problem(printable(text), is_error, occurrences, now)
        self._cleared.discard(kind)
        if before is None or now - before.time > WARNING_LIFETIME:
            self.log(self.problems[kind])

    def error(self, kind: str, text: str) -> None:
        """Report a problem that leaves an output silent."""
        self.warn(kind, text, is_error=True)

    def clear(self, *kinds: str) -> None:
        self._cleared.update(kinds)

    def count_up_to(self, name: str, total: int, text: str) -> None:
        """Copy a count of problems that is kept elsewhere, and warn if it has grown."""
        if total > self.counts[name]:
            self.warn(name, text)
        self.counts[name] = total

    def current(self) -> list[Problem]:
        """The problems that still hold, errors first."""
        since = time.monotonic() - WARNING_LIFETIME
        reported = [p for kind, p in self.problems.copy().items() if kind not in self._cleared]
        lasting = [problem for problem in reported if problem.is_error or problem.time > since]
        return sorted(lasting, key=lambda problem: not problem.is_error)
