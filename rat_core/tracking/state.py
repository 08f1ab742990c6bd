"""Everything that a tracker remembers, as tables of named columns."""

from dataclasses import dataclass, field

import numpy as np

from rat_core.geometry.boxes import BOX
from rat_core.geometry.kalman import FILTER
from rat_core.kernels import Table
from rat_core.tracking.votes import BALLOT

NONE = -1  # in a column that holds a row number
TIME_SLACK = 0.002  # s; keeps a round limit clear of frame times, however stamps were rounded
SCORE_BINS = 48
READY_ROWS = 256  # detections that a tracker's first frame finds memory ready for

# One frame's usable detections. The associator fills in the verdict.
DETECTION = np.dtype(
    [
        ("box", BOX),
        ("score", "f8"),  # as given
        ("strength", "f8"),  # the score on a scale of 0 to 1
        ("label", "i8"),
        ("row", "i8"),  # in the caller's arrays
        ("mark", BOX),  # in shares of the box; only with a RAM
        ("trail_x", "f8"),  # its track's latest movement, in box sizes; only in OC-SORT
        ("trail_y", "f8"),
        # The verdict:
        ("track", "i8"),  # the row of the track that takes it
        ("refined", BOX),  # the box to report, unless the rules say to report the filter's
        ("doubt", "f8"),  # multiplies the measurement variance
        ("belief", "f8"),  # how likely it is to be an object's box
        ("covered", "f8"),  # the share of it behind nearer detections
        ("starts", "?"),  # if no track takes it
        ("confirms", "?"),
        ("reported", "?"),  # if its track is confirmed
    ],
    align=True,
)

SPREAD = np.dtype([(name, "f8") for name in ("x", "y", "width", "height")])

# What only the learned associator keeps of a track's past.
HISTORY = np.dtype(
    [
        ("agile", FILTER),
        ("steady", FILTER),
        ("usual", BOX),  # the mean over the last seconds
        ("surprise", SPREAD),  # the agile filter's running error, in box sizes
        ("mean_strength", "f8"),
        ("mean_belief", "f8"),
        ("hit_rate", "f8"),
        ("certainty", "f8"),  # of its recent matches
        ("streak", "f8"),  # s without a miss
        ("unsure", "f8"),  # s since a hit that was believed
        ("believed", "f8"),  # s for which its hits have been believed without a break
        ("likeness", "f8"),  # the running cosine between its look and its detections'; 0 if none
    ],
    align=True,
)

TRACK = np.dtype(
    [
        ("id", "i8"),  # 0 until confirmed
        ("serial", "i8"),  # how many tracks were started before it
        ("hits", "i8"),
        ("missed", "i8"),  # frames since the last hit, not counting the one in hand
        ("age", "f8"),  # s
        ("unseen", "f8"),  # s
        ("filter", FILTER),
        ("last", DETECTION),
        ("classes", BALLOT),
        ("reported", "?"),  # in this frame
        ("shown", BOX),  # the box reported
        ("history", HISTORY),
        ("when_lost", [("filter", FILTER), ("unseen", "f8")]),  # as first missed; only in OC-SORT
    ],
    align=True,
)

MOMENTS = np.dtype([("mean", "f8"), ("deviation", "f8"), ("count", "f8")])
SCORE_SCALE = np.dtype(
    [("kind", "i8"), *((name, "f8") for name in ("seen", "outside_unit", "negative", "large"))]
)

# What holds for the whole stream: one row.
SCENE = np.dtype(
    [
        ("track_count", "i8"),
        ("next_id", "i8"),
        ("births", "i8"),
        ("frames", "i8"),
        ("elapsed", "f8"),  # s since the frame before
        ("dropped_rows", "i8"),
        ("merged_rows", "i8"),
        ("score_scale", SCORE_SCALE),
        # For the learned associator:
        ("noise_floor", "f8"),  # weaker detections are left out
        ("period", "f8"),  # s, the usual time between frames
        ("extent", BOX),  # of all boxes reported so far: a stand-in for the image's border
        ("surprise", SPREAD),
        ("hit_rate", "f8"),
        ("shake", "f8"),  # the running size of the camera's shift, in box widths
        ("strengths", "f8", SCORE_BINS),  # a fading histogram over reported detections
        ("same_look", MOMENTS),  # of the cosine between a track and its detection
        ("other_look", MOMENTS),  # and between a track and another detection
        # For UEANet's association branch:
        ("log_distance", MOMENTS),  # between the embeddings of a track and its detection
    ],
    align=True,
)

# How a preset wants tracks kept: one row.
RULES = np.dtype(
    [
        ("max_hidden", "f8"),  # s
        ("patience", "f8"),  # s for which an unconfirmed track may be missed
        ("least_strength", "f8"),  # weaker detections are left out
        ("report_filtered", "?"),
    ],
    align=True,
)


@dataclass
class State:
    """The first `track_count` rows of `tracks` and of `looks` are in use."""

    scene: Table = field(default_factory=lambda: np.zeros(1, SCENE))
    tracks: Table = field(default_factory=lambda: np.zeros(0, TRACK))
    looks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def __post_init__(self) -> None:
        self._track_count = self.scene["track_count"]
        self.room = np.empty(0, DETECTION)  # for a frame's detections; the next overwrites them

    @property
    def live(self) -> Table:
        return self.tracks[: self._track_count.item()]

    def clear(self) -> None:
        """As new, but for the memory, which stays in the processor's caches."""
        self.scene.view(np.uint8).fill(0)

    def copy(self) -> "State":
        return State(copied(self.scene), copied(self.live), self.looks[: len(self.live)].copy())

    def reserve(self, births: int, look_size: int) -> None:
        """Make room for that many detections and births, and embeddings (size 0: as they are)."""
        count = self._track_count.item()
        if look_size and look_size != self.looks.shape[1]:
            self.looks = np.zeros((len(self.tracks), look_size), np.float32)
        if births > len(self.room):
            self.room = _zeros(2 * births, DETECTION)
        if count + births > len(self.tracks):
            tracks = _zeros(2 * (count + births), TRACK)
            looks = np.zeros((len(tracks), self.looks.shape[1]), np.float32)
            tracks[:count], looks[:count] = self.tracks[:count], self.looks[:count]
            self.tracks, self.looks = tracks, looks


def copied(table: Table) -> Table:
    """As bytes, since NumPy copies records field by field."""
    return table.view(np.uint8).copy().view(table.dtype)


def _zeros(rows: int, columns: np.dtype) -> Table:
    """The system supplies a page on first use, so the first rows are written now."""
    table = np.zeros(rows * columns.itemsize, np.uint8)
    table[: READY_ROWS * columns.itemsize] = 0
    return table.view(columns)
