"""The re-identification gallery: gives an expired track's id to a new one that looks like it.

After `max_hidden`, motion says too little to match on, and a track that still competes only takes
others' boxes. So it leaves the table, and is remembered by its embedding and roughly where it was.
"""

import numpy as np

from rat_core.kernels import Record, Table
from rat_core.tracking.embeddings import NO_EMBEDDINGS, embeddings_of
from rat_core.tracking.image.inputs import NO_CUES, Cues
from rat_core.tracking.table import TIME_SLACK, TrackTable
from rat_core.vision.appearance.embedder import unit_rows

CAPACITY = 256
MIN_PAIRS = 10  # cosines seen in this stream before their statistics mean anything
MIN_CONTRAST = 1.0  # the gap between same and other objects' cosines, over their deviations
SIMILARITY = 0.5  # the share of that gap which a returning object must climb
LEAD = 0.1  # and the share by which it must beat any other that is remembered
LONE_SLACK = 0.1  # of cosine, in a stream that has never shown two objects to compare
REACH, REACH_PER_SECOND = 1.0, 0.3  # in the box's longer side, around the course that it kept
MAX_GROWTH = 1.6
EXIT_TIME = 1.0  # s: a track that would have left the view within this was not hidden

_LOST = np.dtype(
    [("id", "i8"), ("born", "f8"), ("seen", "f8")]
    + [(name, "f8", 2) for name in ("centre", "size", "velocity")]
)


class Gallery:
    """The most recently expired tracks that had an id and an embedding."""

    def __init__(self) -> None:
        self._lost, self._embeddings = np.zeros(0, _LOST), NO_EMBEDDINGS
        self._now, self._first_new_id, self._image_size = 0.0, 0, NO_CUES.image_size

    def predict(self, table: TrackTable, now: float, cues: Cues, max_recall: float) -> None:
        """Take in the tracks that this frame expires, and drop those unseen for `max_recall` s."""
        self._now, self._first_new_id, warp = now, table.stream["next_id"].item(), cues.warp
        self._image_size = cues.image_size if cues.image_size[0] else self._image_size
        self._remember(table)
        if len(self._lost):
            self._keep(now - self._lost["seen"] <= max_recall + TIME_SLACK)
            if len(warp):
                self._lost["centre"] = self._lost["centre"] @ warp[:, :2].T + warp[:, 2]

    def restore(self, table: TrackTable, scene: Record) -> None:
        """Give remembered ids to the tracks that this frame has confirmed."""
        tracks, means = table.tracks, embeddings_of(table)
        if not len(self._lost) or means.shape[1] != self._embeddings.shape[1]:
            return
        (rows,) = (tracks["id"][: table.count] >= self._first_new_id).nonzero()
        if not len(rows) or (limits := _cosine_limits(scene)) is None:
            return
        (least, lead), newcomers = limits, table.geometry["last"][rows]
        queries = unit_rows(means[rows])
        cosines = queries @ unit_rows(self._embeddings).T
        cosines[~self._could_reach(newcomers)] = -1
        is_free = np.ones(len(self._lost), bool)
        for index in np.argsort(-cosines.max(axis=1))[:CAPACITY]:
            offers = np.where(is_free, cosines[index], -1)
            best = offers.argmax()
            if offers[best] > least and (offers > offers[best] - lead).sum() == 1:
                is_free[best] = False
                tracks["id"][rows[index]] = self._lost["id"][best]
                tracks["age"][rows[index]] = self._now - self._lost["born"][best]
                means[rows[index]] = self._embeddings[best]
        self._keep(is_free)

    def _remember(self, table: TrackTable) -> None:
        (rows,) = table.tracks["expired"][: table.count].nonzero()
        if not len(rows) or not len(rows := rows[table.tracks["id"][rows] != 0]):
            return
        tracks, geometry, means = table.tracks[rows], table.geometry[rows], embeddings_of(table)
        lost = np.zeros(len(rows), _LOST)
        lost["id"] = tracks["id"]
        lost["born"], lost["seen"] = self._now - tracks["age"], self._now - tracks["unseen"]
        lost["centre"], lost["size"] = _centres_and_sizes(geometry["last"]["box"])
        lost["velocity"] = np.stack([geometry["filter"][axis]["rate"] for axis in "xy"], axis=1)
        if self._embeddings.shape[1] != means.shape[1]:
            self._lost, self._embeddings = self._lost[:0], means[:0]
        # Whoever comes in where another went out is more often someone else.
        ahead, size = lost["centre"] + EXIT_TIME * lost["velocity"], self._image_size
        stayed = ((ahead >= 0) & (ahead <= size)).all(axis=1) | (not size[0])
        self._lost = np.concatenate([self._lost, lost[stayed]])[-CAPACITY:]
        self._embeddings = np.concatenate([self._embeddings, means[rows[stayed]]])[-CAPACITY:]

    def _could_reach(self, detections: Table) -> np.ndarray:
        """For each detection and lost track: it may have gone on, stopped, or strayed a little."""
        centres, sizes = (each[:, None] for each in _centres_and_sizes(detections["box"]))
        lost, gap = self._lost, self._now - self._lost["seen"]
        half_course = lost["velocity"] * gap[:, None] / 2
        beyond = np.maximum(np.abs(centres - lost["centre"] - half_course) - np.abs(half_course), 0)
        reach = (REACH + REACH_PER_SECOND * gap) * lost["size"].max(axis=1)
        growth = np.abs(np.log(sizes[..., 1] / lost["size"][:, 1]))
        return (np.linalg.norm(beyond, axis=2) < reach) & (growth < np.log(MAX_GROWTH))

    def _keep(self, is_kept: np.ndarray) -> None:
        if not is_kept.all():
            self._lost, self._embeddings = self._lost[is_kept], self._embeddings[is_kept]


def _cosine_limits(scene: Record) -> tuple[float, float] | None:
    """The least cosine, and the least lead. None if this stream's embeddings cannot be trusted."""
    same, other = scene["same_cosine"], scene["other_cosine"]
    if same["count"] < MIN_PAIRS:
        return None
    if other["count"] < MIN_PAIRS:
        return max(same["mean"] - LONE_SLACK, SIMILARITY), LEAD
    gap = same["mean"] - other["mean"]
    if gap < MIN_CONTRAST * (same["deviation"] + other["deviation"]) + 1e-3:
        return None
    return other["mean"] + SIMILARITY * gap, LEAD * gap


def _centres_and_sizes(boxes: Table) -> tuple[np.ndarray, np.ndarray]:
    low = np.stack([boxes["left"], boxes["top"]], axis=1)
    high = np.stack([boxes["right"], boxes["bottom"]], axis=1)
    return (low + high) / 2, high - low
