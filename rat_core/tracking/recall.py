"""Giving an expired track's id back to a new one that looks like it.

After `max_hidden`, motion says too little to match on, and a track that still competes only takes
others' boxes. So it leaves the table, and is remembered by its look and roughly where it was.
"""

import numpy as np

from rat_core.kernels import Record, Table
from rat_core.tracking.clock import Clock
from rat_core.tracking.inputs import NO_CUES, Cues
from rat_core.tracking.settings import Settings
from rat_core.tracking.state import NONE, TIME_SLACK, State
from rat_core.vision.appearance.embedder import unit_rows

CAPACITY = 256
MIN_PAIRS = 10  # cosines seen in this stream before their statistics mean anything
MIN_CONTRAST = 1.0  # the gap between same and other objects' cosines, over their deviations
LIKENESS = 0.5  # the share of that gap which a returning object must climb
LEAD = 0.1  # and the share by which it must beat any other that is remembered
LONE_SLACK = 0.1  # of cosine, in a stream that has never shown two objects to compare
REACH, REACH_PER_SECOND = 1.0, 0.3  # in the box's longer side, around the course that it kept
MAX_GROWTH = 1.6
EXIT_TIME = 1.0  # s: a track that would have left the view within this was not hidden

_LOST = np.dtype(
    [("id", "i8"), ("born", "f8"), ("seen", "f8")]
    + [(name, "f8", 2) for name in ("centre", "size", "velocity")]
)


class Recall:
    def __init__(self) -> None:
        self._lost, self._looks = np.zeros(0, _LOST), np.zeros((0, 0), np.float32)
        self._now, self._view = 0.0, NO_CUES.image_size

    def prepare(self, state: State, settings: Settings, clock: Clock, cues: Cues) -> None:
        """Before a frame: take in the tracks that it will expire, and bring all up to date."""
        assert clock.now is not None
        self._now, warp = clock.now, cues.warp
        self._view = cues.image_size if cues.image_size[0] else self._view
        self._remember(state, settings.max_hidden, clock.elapsed)
        if len(self._lost):
            self._keep(self._now - self._lost["seen"] <= settings.max_recall + TIME_SLACK)
            if len(warp):
                self._lost["centre"] = self._lost["centre"] @ warp[:, :2].T + warp[:, 2]

    def restore(self, state: State, detections: Table, embeddings: np.ndarray) -> None:
        """Give remembered ids to the tracks that these verdicts are about to confirm."""
        if not len(self._lost) or embeddings.shape[1] != self._looks.shape[1]:
            return
        newcomers = detections[detections["confirms"] & (detections["track"] != NONE)]
        newcomers = newcomers[state.tracks["id"][newcomers["track"]] == 0]
        if not len(newcomers) or (limits := _cosine_limits(state.scene[0])) is None:
            return
        (least, lead), rows = limits, newcomers["track"]
        looks = unit_rows(unit_rows(state.looks[rows]) + embeddings[newcomers["row"]])
        cosines = np.where(self._could_reach(newcomers), looks @ unit_rows(self._looks).T, -1)
        is_free = np.ones(len(self._lost), bool)
        for index in np.argsort(-cosines.max(axis=1))[:CAPACITY]:
            offers = np.where(is_free, cosines[index], -1)
            best = offers.argmax()
            if offers[best] > least and (offers > offers[best] - lead).sum() == 1:
                is_free[best] = False
                state.tracks["id"][rows[index]] = self._lost["id"][best]
                state.tracks["age"][rows[index]] = self._now - self._lost["born"][best]
                state.looks[rows[index]] = self._looks[best]
        self._keep(is_free)

    def _remember(self, state: State, max_hidden: float, elapsed: float) -> None:
        live, now = state.live, self._now
        (rows,) = (live["unseen"] + elapsed > max_hidden + TIME_SLACK).nonzero()
        if not len(rows) or not len(rows := rows[live["id"][rows] != 0]):
            return
        tracks, lost = live[rows], np.zeros(len(rows), _LOST)
        lost["id"] = tracks["id"]
        lost["born"], lost["seen"] = now - elapsed - tracks["age"], now - elapsed - tracks["unseen"]
        lost["centre"], lost["size"] = _centres_and_sizes(tracks["last"]["box"])
        lost["velocity"] = np.stack([tracks["filter"][axis]["rate"] for axis in "xy"], axis=1)
        if self._looks.shape[1] != state.looks.shape[1]:
            self._lost, self._looks = self._lost[:0], state.looks[:0]
        # Whoever comes in where another went out is more often someone else.
        ahead = lost["centre"] + EXIT_TIME * lost["velocity"]
        stayed = ((ahead >= 0) & (ahead <= self._view)).all(axis=1) | (not self._view[0])
        self._lost = np.concatenate([self._lost, lost[stayed]])[-CAPACITY:]
        self._looks = np.concatenate([self._looks, state.looks[rows[stayed]]])[-CAPACITY:]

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
            self._lost, self._looks = self._lost[is_kept], self._looks[is_kept]


def _cosine_limits(scene: Record) -> tuple[float, float] | None:
    """The least cosine, and the least lead. None if this stream's embeddings cannot be trusted."""
    same, other = scene["same_look"], scene["other_look"]
    if same["count"] < MIN_PAIRS:
        return None
    if other["count"] < MIN_PAIRS:
        return max(same["mean"] - LONE_SLACK, LIKENESS), LEAD
    gap = same["mean"] - other["mean"]
    if gap < MIN_CONTRAST * (same["deviation"] + other["deviation"]) + 1e-3:
        return None
    return other["mean"] + LIKENESS * gap, LEAD * gap


def _centres_and_sizes(boxes: Table) -> tuple[np.ndarray, np.ndarray]:
    low = np.stack([boxes["left"], boxes["top"]], axis=1)
    high = np.stack([boxes["right"], boxes["bottom"]], axis=1)
    return (low + high) / 2, high - low
