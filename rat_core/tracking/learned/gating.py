"""Who is near whom: each track's candidate detections, and each token's neighbours."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import (
    Box,
    area,
    as_box,
    box_in_row,
    centre,
    grown,
    hull,
    intersection,
    moved,
    size,
)
from rat_core.geometry.grid import find_touching, index_boxes, keep_nearest
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking.learned import exits, trail
from rat_core.tracking.learned.layout import CANDIDATES, NEIGHBOURS, NEIGHBOURS_PER_KIND
from rat_core.tracking.lifecycle import overdue
from rat_core.tracking.votes import conflict

REACH, REACH_PER_ROOT_SECOND = 1.1, 3.0  # box widths
NEW_TRACK_REACH = 2.0  # times as far, as its velocity is unknown
FIRST_REACH = 5.0  # box widths from a first sighting, at any frame rate
FIRST_FRAMES, IN_PLACE, STILL_REACH = 5, 0.25, 0.7  # frames; box widths
MAX_COUNTED = 32  # tracks
SETTLED_VOTES, CLASS_GAP = 3.0, 0.5  # s
RIVAL_RATIO, RIVAL_MARGIN = 2.5, 0.8  # how much further than the nearest a candidate may be
VERTICAL = 1.5  # a step of one box height counts as this many widths
NEIGHBOURHOOD = 0.5  # box widths to each side


@kernel
def gate(
    stream: Record,
    rows: np.ndarray,
    tracks: Table,
    geometry: Table,
    histories: Table,
    detections: Table,
    boxes: np.ndarray,
    shift: tuple[float, float],
    extent: Box,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edge index, by track; the pairs' distances; and each token's pairs, nearest first."""
    grid = index_boxes(boxes)
    nearest = np.empty((len(rows), CANDIDATES), np.int64)
    gaps = np.full((len(rows), CANDIDATES), np.inf)
    edge_index = np.empty((len(rows) * CANDIDATES, 2), np.int32)
    distances = np.empty(len(edge_index))
    candidates = np.zeros((len(rows) + len(boxes), CANDIDATES), np.int32)
    candidate_gaps = np.full(candidates.shape, np.inf)
    # In the first frames nothing has a velocity yet. If most boxes stay, a neighbour's is no match.
    is_still = stream.frames <= FIRST_FRAMES and count_in_place(tracks, histories, boxes) >= max(
        0.4 * min(len(rows), MAX_COUNTED), 2
    )
    count = 0
    for token, row in enumerate(rows):
        track = tracks[row]
        agile = moved(kalman.estimate(histories[row].agile), shift[0], shift[1])
        steady, last = kalman.estimate(histories[row].steady), as_box(geometry[row].last.box)
        straight = (
            trail.straight(track, geometry[row], histories[row]) if not overdue(track) else last
        )
        travel = min(distance(last, straight), FIRST_REACH)  # it may bounce, and go as far any way
        reach = max(REACH + REACH_PER_ROOT_SECOND * np.sqrt(min(track.unseen, 1.0)), 1.3 * travel)
        if track.hits == 1 and track.id != 0 and is_still:
            reach = STILL_REACH
        elif track.hits == 1:
            reach = max(NEW_TRACK_REACH * reach, FIRST_REACH * track.run)
        region = hull(around(agile, reach), hull(around(steady, reach), around(last, reach)))
        limits = exits.bounds(track, geometry[row], histories[row], extent)
        for position in range(find_touching(grid, region)):
            index = grid.found[position]
            box = box_in_row(boxes, index)
            gap = min(distance(agile, box), distance(steady, box), distance(last, box))
            gap = min(gap, distance(straight, box)) if travel > 0.5 else gap
            if exits.allows(limits, box) and not _is_other_class(track, detections[index].label):
                keep_nearest(nearest, gaps, token, index, gap)
        if track.hits > 1 and not overdue(track):
            rival = RIVAL_RATIO * gaps[token, 0] + RIVAL_MARGIN + 4 * track.unseen
            reach = min(reach, rival)
        for slot in range(CANDIDATES):
            if gaps[token, slot] < reach:
                other = len(rows) + nearest[token, slot]
                edge_index[count, 0], edge_index[count, 1] = token, other
                distances[count] = gaps[token, slot]
                count += 1
                candidates[token, slot] = count
                keep_nearest(candidates, candidate_gaps, other, count, gaps[token, slot])
    return edge_index[:count], distances[:count], candidates


@kernel
def count_in_place(tracks: Table, histories: Table, boxes: np.ndarray) -> int:
    """How many of the first tracks, hidden ones too, have a box just where they are expected."""
    count = 0
    for row in range(min(len(tracks), MAX_COUNTED)):
        expected, is_found = kalman.estimate(histories[row].agile), False
        for index in range(len(boxes)):
            is_found |= distance(expected, box_in_row(boxes, index)) < IN_PLACE
        count += is_found
    return count


@kernel
def _is_other_class(track: Record, label: int) -> bool:
    """A track whose class never wavered does not come back from hiding as another class."""
    votes = track.classes
    is_settled = votes.first.weight > SETTLED_VOTES and votes.second.weight == 0
    was_hidden = overdue(track) > 0 and track.unseen > CLASS_GAP
    return is_settled and was_hidden and conflict(votes.first.label, label)


@kernel
def find_neighbours(boxes: np.ndarray, track_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's nearest tracks and detections, and the share of it behind detections."""
    grid = index_boxes(boxes)
    nearest = np.empty((2 * len(boxes), NEIGHBOURS_PER_KIND), np.int32)
    gaps = np.full(nearest.shape, np.inf)
    occlusion = np.empty(len(boxes))
    for token in range(len(boxes)):
        box, free = box_in_row(boxes, token), 1.0
        for slot in range(NEIGHBOURS_PER_KIND):
            nearest[2 * token, slot] = nearest[2 * token + 1, slot] = token
        for position in range(find_touching(grid, grown(box, NEIGHBOURHOOD, 0.0))):
            other = grid.found[position]
            if other != token:
                other_box, is_detection = box_in_row(boxes, other), other >= track_count
                keep_nearest(
                    nearest, gaps, 2 * token + is_detection, other, distance(box, other_box)
                )
                # On a ground plane, the box that reaches lower is the nearer one.
                is_in_front = is_detection & (other_box.bottom > box.bottom)
                free *= 1 - is_in_front * intersection(box, other_box) / area(box)
        occlusion[token] = 1 - free
    return nearest.reshape(len(boxes), NEIGHBOURS), occlusion


@kernel
def distance(a: Box, b: Box) -> float:
    """Between centres, in box widths, with a charge for unlike heights."""
    (ax, ay), (bx, by) = centre(a), centre(b)
    (a_width, a_height), (b_width, b_height) = size(a), size(b)
    per_y = 2 / (a_height + b_height)
    dx, dy = 2 * (ax - bx) / (a_width + b_width), VERTICAL * (ay - by) * per_y
    return np.sqrt(dx * dx + dy * dy) + 2 * abs(a_height - b_height) * per_y


@kernel
def around(box: Box, reach: float) -> Box:
    """A box that anything of like size within `reach` touches."""
    return grown(box, max(reach - 0.8, 0.0), max(reach / VERTICAL - 0.8, 0.0))
