"""Noticing that two sensors' stamps are too far apart to be fused."""

from typing import NamedTuple

from rat_core.tracking.clock import RESTART_BEYOND

MAX_LAG = RESTART_BEYOND  # s behind the newest frame of any sensor
MIN_SIGHTINGS = 3  # in a row; one is a wild stamp, or a recording that loops
MEMORY = 300  # frames of any sensor, for which an offset that is not seen again is still named


class Offset(NamedTuple):
    seconds: float
    sightings: int
    frame: int  # of the latest sighting


class ClockOffsets:
    """Compares each frame's stamp with that of the frame that arrived before it."""

    def __init__(self) -> None:
        self._frames = 0
        self._latest: tuple[str, float] | None = None
        self._offsets: dict[tuple[str, str], Offset] = {}  # by the sensors behind and ahead

    def record(self, sensor: str, stamp: float) -> None:
        """Take in a frame, whether or not it is accepted."""
        other, its_stamp = self._latest or (sensor, stamp)
        self._latest, self._frames = (sensor, stamp), self._frames + 1
        before = self._offsets.pop((sensor, other), None)
        if other != sensor and its_stamp - stamp > MAX_LAG:
            sightings = before.sightings + 1 if before else 1
            self._offsets[sensor, other] = Offset(its_stamp - stamp, sightings, self._frames)

    def diagnosis(self, sensor: str) -> str | None:
        """Both sensors of a pair get the same, as either clock may be the wrong one."""
        for (behind, ahead), offset in self._offsets.items():
            is_current = offset.sightings >= MIN_SIGHTINGS and self._frames - offset.frame < MEMORY
            if is_current and sensor in (behind, ahead):
                return (
                    f"the stamps of {behind!r} are {offset.seconds:.1f} s behind those of "
                    f"{ahead!r}; with a clock offset or delay of over {MAX_LAG:g} s, one of them "
                    "cannot be tracked"
                )
        return None
