"""Pseudo identities: what a tracker can be sure of once it has seen the whole recording.

The recording is tracked forwards and backwards. A step from one detection to the next counts
only if both passes take it. The pieces between disagreements are then joined where the motion
at both ends leaves no doubt.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rat_core.formats.sequence import SequenceFrame
from rat_core.geometry.boxes import Box, centre, moved
from rat_core.tracking.learned.gating import distance
from rat_core.tracking.table import NONE
from rat_core.tracking.tracker import Tracker

LEAST_SIGHTINGS = 3
END_WINDOW = 0.5  # s over which a piece's velocity is measured
LONGEST_LINK = 2.0  # s
LINK_REACH, LINK_REACH_PER_SECOND = 0.5, 0.5  # box widths
LINK_MARGIN = 0.5  # box widths by which every rival link must be worse

Sighting = tuple[int, int]  # frame, row


class _End(NamedTuple):
    stamp: float
    box: Box
    velocity: np.ndarray


def pseudo_identities(
    frames: list[SequenceFrame], new_tracker: Callable[[], Tracker]
) -> list[np.ndarray]:
    """Each frame's detections' identities; -1 where there is none to be sure of."""
    forwards = _steps(frames, range(len(frames)), 1, new_tracker())
    backwards = _steps(frames, range(len(frames))[::-1], -1, new_tracker())
    agreed = {early: late for early, late in forwards.items() if backwards.get(late) == early}
    pieces = [piece for piece in _chains(agreed) if len(piece) >= LEAST_SIGHTINGS]
    links = _links(frames, pieces)
    lone = set(range(len(pieces))) - {*links, *links.values()}
    identities = [np.full(len(frame.boxes), NONE) for frame in frames]
    for identity, chain in enumerate([*_chains(links), *([piece] for piece in sorted(lone))]):
        for piece in chain:
            for frame, row in pieces[piece]:
                identities[frame][row] = identity
    return identities


def _steps(
    frames: list[SequenceFrame], order: range, direction: int, tracker: Tracker
) -> dict[Sighting, Sighting]:
    steps: dict[Sighting, Sighting] = {}
    latest: dict[int, Sighting] = {}
    for index in order:
        frame = frames[index]
        stamp = direction * frame.stamp
        tracks = tracker.update(frame.boxes, frame.scores, stamp, classes=frame.classes)
        for track, row in zip(tracks.ids.tolist(), tracks.detection_indices.tolist(), strict=True):
            if row != NONE:
                if track in latest:
                    steps[latest[track]] = index, row
                latest[track] = index, row
    return steps


def _chains(successors: dict) -> list[list]:
    chains = [[first] for first in sorted(successors.keys() - successors.values())]
    for chain in chains:
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
    return chains


def _links(frames: list[SequenceFrame], pieces: list[list[Sighting]]) -> dict[int, int]:
    """Which piece carries on from which. `pieces` are in the order of their starts."""
    heads = [_end(frames, piece) for piece in pieces]
    starts = np.array([head.stamp for head in heads])
    options, by_tail, by_head = [], defaultdict(list), defaultdict(list)
    for earlier, piece in enumerate(pieces):
        tail = _end(frames, piece[::-1])
        for later in range(*np.searchsorted(starts, tail.stamp + np.r_[0, LONGEST_LINK], "right")):
            head = heads[later]
            gap = head.stamp - tail.stamp
            dx, dy = (tail.velocity + head.velocity) / 2 * gap
            miss = distance(moved(tail.box, dx, dy), head.box)
            slack = LINK_REACH + LINK_REACH_PER_SECOND * gap - miss
            options.append((earlier, later, miss + gap, slack))
            by_tail[earlier].append(miss + gap)
            by_head[later].append(miss + gap)
    return {
        earlier: later
        for earlier, later, cost, slack in options
        if slack > 0
        and all(
            sum(other < cost + LINK_MARGIN for other in rivals) == 1
            for rivals in (by_tail[earlier], by_head[later])
        )
    }


def _end(frames: list[SequenceFrame], sightings: list[Sighting]) -> _End:
    """The end at which `sightings` start, whichever way in time they run."""

    def seen(sighting: Sighting) -> tuple[float, Box]:
        frame = frames[sighting[0]]
        return frame.stamp, Box(*frame.boxes[sighting[1]].tolist())

    stamp, box = seen(sightings[0])
    for sighting in sightings[1:]:
        other_stamp, other_box = seen(sighting)
        if abs(other_stamp - stamp) >= END_WINDOW:
            break
    return _End(stamp, box, np.subtract(centre(other_box), centre(box)) / (other_stamp - stamp))
