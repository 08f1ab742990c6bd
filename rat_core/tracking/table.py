"""The track table: what every tracker knows of its tracks, whatever their geometry."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from rat_core.kernels import Table, borrowing_kernel, copy_record
from rat_core.tracking.scores import SCORE_SCALE
from rat_core.tracking.votes import VOTES

NONE = -1  # in a column that holds a row number
TIME_SLACK = 0.002  # s; keeps a round limit clear of frame times, however stamps were rounded
READY_ROWS = 256  # detections that a tracker's first frame finds memory ready for

# A detection, before a geometry adds its own columns.
DETECTION_COLUMNS = [
    ("score", "f8"),  # as given
    ("normalised_score", "f8"),  # from 0 to 1
    ("label", "i8"),
    ("row", "i8"),  # in the caller's arrays
    # The associator's decisions:
    ("track", "i8"),  # the row of the track that takes it
    ("objectness", "f8"),  # the probability that it is a real object's
    ("score_floor", "f8"),  # if it is lower, it replaces the policy's `guaranteed_score`
    ("is_second_box", "?"),  # on an object that has another
    ("is_leap", "?"),  # it lies so far from its track's last that it may be unrelated clutter
    ("starts", "?"),  # a track, if none takes it
    ("confirms", "?"),  # its track
    ("reported", "?"),  # if its track is confirmed
]

TRACK = np.dtype(
    [
        ("id", "i8"),  # 0 until confirmed
        ("serial", "i8"),  # how many tracks were started before it
        ("hits", "i8"),
        ("missed", "i8"),  # frames since the last hit, not counting the current one
        ("age", "f8"),  # s
        ("unseen", "f8"),  # s
        ("frames", "i8"),  # from its first hit to its last
        ("stride", "f8"),  # frames between its detections, while it is not hidden
        ("interval", "f8"),  # the same in seconds
        ("min_stride", "i8"),  # over its whole life
        ("confidence", "f8"),  # the running mean of its detections' objectness
        # Until it is confirmed, its latest run of sightings, as the reporting rule counts them:
        ("run", "i8"),
        ("run_misses", "i8"),
        ("run_time", "f8"),  # s
        ("run_margin", "f8"),  # the best score, over the floor
        ("run_leaps", "?"),
        ("score", "f8"),  # of its last detection, as given
        ("row", "i8"),  # of its last detection, in the caller's arrays
        ("classes", VOTES),
        ("moved_from", "i8"),  # its row before the last removal of expired tracks
        ("expired", "?"),
        ("reported", "?"),  # in the current frame
    ],
    align=True,
)


class Policy(NamedTuple):
    """How a preset wants its tracks kept."""

    max_hidden: float  # s
    waits: bool = True  # False: an unconfirmed track ends when it is first missed
    report_filtered: bool = False  # report the filter's estimate, not the associator's
    # Normalised scores:
    guaranteed_score: float = np.inf  # from which the reporting rule holds
    birth_score: float = np.inf  # that starts a track, if the preset has a fixed one
    min_score: float = 0.0  # lower ones are left out


# The frames that have had detections since a track was last reported.
_SPELL = np.dtype([("frames", "i8"), ("seconds", "f8"), ("rows", "i8"), ("best_score", "f8")])

# What holds for the whole stream of frames.
STREAM = np.dtype(
    [
        ("policy", np.dtype(list(Policy.__annotations__.items()), align=True)),
        ("track_count", "i8"),
        ("next_id", "i8"),
        ("births", "i8"),
        ("frames", "i8"),
        ("elapsed", "f8"),  # s since the frame before
        ("empty_frames", "i8"),  # in a row before the current one
        ("unreported", _SPELL),
        ("dropped_rows", "i8"),
        ("merged_rows", "i8"),
        ("score_scale", SCORE_SCALE),
        ("noise_floor", "f8"),  # like the policy's `min_score`, but it follows the detector
    ],
    align=True,
)


class TrackTable:
    """Tracks as rows of structured arrays. The first `count` rows of each are in use.

    Attributes:
        stream: One `STREAM` row.
        tracks: A `TRACK` row for each track.
        geometry: Each track's filter, in the dtype that the tracker gives.
        aligned: More tables with a row for each track, by name. A new track's rows are zero.
        memory: Whatever else must be undone with a frame, by name.
    """

    def __init__(self, geometry: np.dtype, aligned: Mapping[str, np.dtype]) -> None:
        self.stream: Table = np.zeros(1, STREAM)
        self.tracks: Table = np.zeros(0, TRACK)
        self.geometry: Table = np.zeros(0, geometry)
        self.aligned: dict[str, Table] = {name: np.zeros(0, row) for name, row in aligned.items()}
        self.memory: dict[str, Any] = {}
        self._count = self.stream["track_count"]

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._count = self.stream["track_count"]  # copying makes a view an array of its own

    @property
    def count(self) -> int:
        return self._count.item()

    def reserve(self, births: int) -> None:
        """Make room for that many more tracks."""
        needed = self._count.item() + births
        if needed > len(self.tracks):
            self._resize(2 * needed)

    def remove_expired(self) -> None:
        """Drop the tracks that are marked as expired from every table."""
        before = self.count
        remove_expired(self.stream, self.tracks, self.geometry)
        for table in self.aligned.values():
            _move_rows(self.tracks, self.count, before, _bytes(table))

    def clear(self) -> None:
        """Make it as new, but keep its memory, which stays in the processor's caches."""
        for table in self.aligned.values():
            _bytes(table)[: self.count] = 0
        _bytes(self.stream).fill(0)
        self.memory.clear()

    def copy(self) -> "TrackTable":
        """An independent table, without the spare rows."""
        other = TrackTable.__new__(TrackTable)
        own = {"stream": resized(self.stream, 1), "memory": deepcopy(self.memory)}
        other.__setstate__(vars(self) | own)
        other._resize(self.count)
        return other

    def _resize(self, rows: int) -> None:
        self.tracks, self.geometry = resized(self.tracks, rows), resized(self.geometry, rows)
        self.aligned = {name: resized(table, rows) for name, table in self.aligned.items()}


def resized(table: Table, rows: int) -> Table:
    """A copy of the first `rows` rows, filled up with zeros."""
    copy = np.zeros((rows, *table.shape[1:]), table.dtype)
    kept = min(rows, len(table))
    _bytes(copy)[:READY_ROWS] = 0  # the system supplies a page only when it is first written
    _bytes(copy)[:kept] = _bytes(table)[:kept]  # NumPy would copy records field by field
    return copy


@borrowing_kernel
def remove_expired(streams: Table, tracks: Table, geometry: Table) -> None:
    """Move the last rows into the places of expired ones."""
    stream = streams[0]
    for row in range(stream.track_count):
        tracks[row].moved_from = row
    row = 0
    while row < stream.track_count:
        if tracks[row].expired:
            stream.track_count -= 1
            copy_record(tracks[row], tracks[stream.track_count])
            copy_record(geometry[row], geometry[stream.track_count])
        else:
            row += 1


@borrowing_kernel
def _move_rows(tracks: Table, count: int, count_before: int, table: np.ndarray) -> None:
    for row in range(count):
        source = tracks[row].moved_from
        for column in range(table.shape[1] if source != row else 0):
            table[row, column] = table[source, column]
    for row in range(count, count_before):
        for column in range(table.shape[1]):
            table[row, column] = 0


def _bytes(table: Table) -> np.ndarray:
    return (table if table.ndim == 2 else table[:, None]).view(np.uint8)
