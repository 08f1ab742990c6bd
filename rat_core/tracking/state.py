"""Everything that changes as a tracker runs, and what unusual stamps do to it."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

from rat_core.tracking.clock import NEXT, Clock, Tick
from rat_core.tracking.labels import Labels
from rat_core.tracking.table import TrackTable

_log = logging.getLogger(__name__)
_KEPT_FOR_LIFE = ["policy", "next_id", "dropped_rows", "merged_rows"]


class Counters(NamedTuple):
    """Totals since the tracker was made."""

    frames: int  # accepted
    dropped_rows: int  # not finite, or without area
    merged_rows: int  # duplicates of a row with a higher score
    late_frames: int  # late, repeated or wild stamps
    clock_restarts: int


@dataclass
class State:
    """A tracker's mutable state. `copy.deepcopy` gives an independent one."""

    table: TrackTable
    clock: Clock = field(default_factory=Clock)
    labels: Labels = field(default_factory=Labels)
    before_leap: TrackTable | None = None  # to go back to, if the latest stamp proves wild
    frames: int = 0
    late_frames: int = 0
    late_in_a_row: int = 0
    clock_restarts: int = 0

    @property
    def counters(self) -> Counters:
        dropped, merged = self.table.stream[["dropped_rows", "merged_rows"]].item()
        return Counters(self.frames, dropped, merged, self.late_frames, self.clock_restarts)

    def accept(self, stamp: float) -> bool:
        """Move the clock to a frame's stamp, in seconds. False if the frame must be dropped."""
        tick = self.clock.tick(stamp)
        if tick is NEXT:
            self.frames, self.late_in_a_row = self.frames + 1, 0
            return True
        if tick is Tick.LEAP:
            self.before_leap = self.table.copy()
        elif tick is Tick.RESTART:
            _log.warning("Time went back to %.3f s, so tracking starts afresh", stamp)
            self.clock_restarts += 1
            self.forget_tracks()
        else:
            self.late_frames += 1
            if tick is Tick.RETURN and self.before_leap:
                self.before_leap.stream[_KEPT_FOR_LIFE] = self.table.stream[_KEPT_FOR_LIFE]
                self.table, self.before_leap = self.before_leap, None
        self.frames += tick is not Tick.LATE
        self.late_in_a_row = self.late_in_a_row + 1 if tick is Tick.LATE else 0
        return tick is not Tick.LATE

    def forget_tracks(self) -> None:
        """Empty the table. Ids go on from where they were."""
        kept = self.table.stream[_KEPT_FOR_LIFE].copy()
        self.table.clear()
        self.table.stream[_KEPT_FOR_LIFE] = kept
        self.before_leap = None
