"""Deciding what a stamp means: the next frame, a late one, a wild one, or a restart."""

from enum import Enum, auto
from typing import Any

from rat_core.errors import InputError

RESTART_BEYOND = 1.0  # s backwards
LEAP_PERIODS = 4.5  # a step this many times the last ordinary one may be a wild stamp
LEAP_AT_LEAST = 0.25  # s


class Tick(Enum):
    NEXT = auto()
    LEAP = auto()  # far ahead: a real silence or a wild stamp, and only the next stamp tells which
    RETURN = auto()  # the leap before this was a wild stamp
    RESTART = auto()  # the second stamp in a row that is far back, as when a bag loops
    LATE = auto()


NEXT = Tick.NEXT  # nearly every frame's; looking a member up takes 0.1 us before Python 3.12


def checked_stamp(stamp: Any) -> float:
    """The stamp as a finite number of seconds."""
    try:
        seconds = float(stamp)
    except (TypeError, ValueError) as error:
        raise InputError(f"stamp must be a time in seconds, not {stamp!r}") from error
    if seconds - seconds != 0:
        raise InputError(f"stamp must be a finite time in seconds, not {stamp!r}")
    return seconds


class Clock:
    """Follows a stream's stamps, in seconds, and classifies each as a `Tick`."""

    def __init__(self) -> None:
        self.now: float | None = None  # the latest accepted stamp
        self.elapsed = 0.0  # s from the accepted stamp before it
        self.usual_step = 0.0  # s: the latest, unless that was a first leap
        self._before_leap: float | None = None
        self._far_back: float | None = None

    def tick(self, stamp: float) -> Tick:
        since = stamp if self.now is None else self.now
        if stamp > since or self.now is None:
            is_leap = stamp - since > LEAP_AT_LEAST and stamp - since > self._leap_beyond
            return self._accept(stamp, since, Tick.LEAP if is_leap else NEXT)
        before = self._before_leap
        if before is not None and 0 < stamp - before < since - stamp:
            return self._accept(stamp, before, Tick.RETURN)
        far_back, self._far_back = self._far_back, None
        if since - stamp > RESTART_BEYOND:
            if far_back is not None and 0 < stamp - far_back <= RESTART_BEYOND + self._leap_beyond:
                return self._accept(stamp, stamp, Tick.RESTART)
            self._far_back = stamp
        return Tick.LATE

    @property
    def has_leapt(self) -> bool:
        """Whether the latest accepted stamp may yet prove wild."""
        return self._before_leap is not None

    @property
    def _leap_beyond(self) -> float:
        return max(LEAP_AT_LEAST, min(LEAP_PERIODS * self.usual_step, RESTART_BEYOND))

    def _accept(self, stamp: float, since: float, tick: Tick) -> Tick:
        self.now, self.elapsed, self._far_back = stamp, stamp - since, None
        is_leap = tick is not NEXT and tick is Tick.LEAP
        if is_leap and self._before_leap is None:
            self._before_leap = since
        else:
            self._before_leap = since if is_leap else None
            self.usual_step = self.elapsed
        return tick
