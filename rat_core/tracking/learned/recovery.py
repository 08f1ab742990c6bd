"""Matching by geometry alone what the network leaves, so that it cannot hide an object.

The reporting rule counts a track's sightings, which needs them to reach the same track.
"""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, hull
from rat_core.geometry.grid import Grid, find_touching, index_boxes, keep_nearest
from rat_core.kernels import Record, Table, kernel
from rat_core.tracking import lifecycle, rule
from rat_core.tracking.assignment import assign
from rat_core.tracking.image.cleaning import alignment, boxes_of, overlap
from rat_core.tracking.learned import trail
from rat_core.tracking.learned.gating import FIRST_REACH, around, distance
from rat_core.tracking.table import NONE
from rat_core.tracking.votes import conflict

# In box widths, as `distance` measures:
REACH = 0.7  # from where a track is expected
SPEED_SHARE = 0.1  # of a track's last step, by which its next may differ
MANY_STRAYS = 5  # unconfirmed tracks with a sighting that is not repeated: a sign of random clutter
CANDIDATES = 3  # per track
SECOND_BOX_IOU, SECOND_CLASS_IOU = 0.5, 0.7  # with a box of its own class, and of another

_Expected = tuple[Box, Box, Box, float]


@kernel
def recover(
    stream: Record, tracks: Table, geometry: Table, histories: Table, detections: Table
) -> None:
    """Give free tracks the free detections that lie where they are expected.

    Two kinds of match are not final: one with a detection under the floor, which gives way to a
    sighting, and a new track's leap, which gives way to a track that was there already.
    """
    held, is_open = np.full(len(tracks), NONE), np.ones(len(detections), np.bool_)
    for index, detection in enumerate(detections):
        row = detection.track
        if row != NONE:
            track, gap = tracks[row], 0.0
            if track.id == 0:
                own = geometry[row]
                gap = _gap(track, own, _expected(track, own, histories[row]), detection, 0.0)
            is_open[index] = gap == np.inf and track.hits == 1
            is_marginal = rule.margin(stream.policy, detection) < rule.FLICKER_MARGIN
            if gap == np.inf and track.run > 1 and is_marginal:  # a chance chain of clutter
                detection.track, is_open[index] = NONE, True
            else:
                held[row] = index
    grid = index_boxes(boxes_of(detections))
    nearest = np.empty((len(tracks), CANDIDATES), np.int64)
    gaps = np.full(nearest.shape, np.inf)
    for row, track in enumerate(tracks):
        is_free = held[row] == NONE or rule.margin(stream.policy, detections[held[row]]) < 1
        is_new = track.hits == track.run == 1 and not lifecycle.was_passed_over(stream, track)
        if not is_free or not (track.id == 0 or is_new or not lifecycle.overdue(track)):
            continue
        own, past = geometry[row], histories[row]
        expected, leap = _expected(track, own, past), _leap(track, past, is_new)
        found = find_touching(grid, _region(expected, leap))
        # Among neighbours, a leap is a guess that an id must not depend on.
        leap = leap if found == 1 or (is_new and track.id == 0) else 0.0
        for position in range(found):
            index = grid.found[position]
            detection = detections[index]
            is_sighting = rule.margin(stream.policy, detection) >= 1
            if is_open[index] and (is_sighting or (track.id == 0 and held[row] == NONE)):
                may_leap = is_sighting and detection.track == NONE
                gap = _gap(track, own, expected, detection, leap * may_leap)
                keep_nearest(nearest, gaps, row, index, gap)

    rows = np.empty(gaps.size, np.int64)
    columns, gains, count = np.empty_like(rows), np.empty(gaps.size), 0
    for row in range(len(tracks)):
        for slot in range(CANDIDATES):
            if gaps[row, slot] < np.inf:
                rows[count], columns[count] = row, nearest[row, slot]
                gains[count] = (1 + min(tracks[row].hits, 3)) / (1 + gaps[row, slot])
                count += 1
    for row, pair in enumerate(assign(rows[:count], columns, gains, len(tracks), len(detections))):
        if pair != NONE:
            detections[columns[pair]].track = row
            if (
                held[row] != NONE
                and held[row] != columns[pair]
                and detections[held[row]].track == row
            ):
                detections[held[row]].track = NONE
    _mark_doubts(stream, tracks, geometry, detections, grid)


@kernel
def _expected(track: Record, own: Record, past: Record) -> _Expected:
    """Its last box, that box carried straight on, its filter's box, and the reach of those two."""
    last = as_box(own.last.box)
    straight = trail.straight(track, own, past)
    reach = REACH + SPEED_SHARE * min(distance(last, straight), FIRST_REACH)
    return last, straight, kalman.estimate(past.agile), reach


@kernel
def _leap(track: Record, past: Record, is_new: bool) -> float:
    """How far it may have gone in any direction, as after a bounce."""
    if is_new:
        return FIRST_REACH
    return REACH + (min(past.top_speed * track.unseen, FIRST_REACH) * 1.5 if track.id else 0.0)


@kernel
def _region(expected: _Expected, leap: float) -> Box:
    last, straight, filtered, reach = expected
    return hull(around(last, leap), hull(around(straight, reach), around(filtered, reach)))


@kernel
def _gap(track: Record, own: Record, expected: _Expected, detection: Record, leap: float) -> float:
    """How far the detection is from where the track may be; infinite if out of reach."""
    last, straight, filtered, reach = expected
    box = as_box(detection.box)
    still, moving = distance(last, box), min(distance(straight, box), distance(filtered, box))
    if conflict(track.classes.first.label, detection.label):
        is_near = min(still, moving) < REACH / 2
    else:
        is_near = still < max(leap, REACH) or moving < reach
    return min(still, moving) + 1 - alignment(own.last, detection) if is_near else np.inf


@kernel
def _mark_doubts(
    stream: Record, tracks: Table, geometry: Table, detections: Table, grid: Grid
) -> None:
    """Flag each detection without a confirmed track that leaps, or lies on a senior one."""
    strays = 0
    for track in tracks:
        strays += track.id == 0 and track.run > 0 and lifecycle.was_passed_over(stream, track)
    for detection in detections:
        if detection.track != NONE:
            if tracks[detection.track].id != 0:
                continue
            step = distance(as_box(geometry[detection.track].last.box), as_box(detection.box))
            was_missed = tracks[detection.track].missed > stream.empty_frames
            is_marginal = rule.margin(stream.policy, detection) < rule.FLICKER_MARGIN
            is_doubtful = strays >= MANY_STRAYS or (was_missed and is_marginal)
            detection.is_leap = is_doubtful and step > (REACH / 3 if was_missed else REACH / 2)
        for position in range(find_touching(grid, as_box(detection.box))):
            other = detections[grid.found[position]]
            if _seniority(tracks, other) > _seniority(tracks, detection):
                limit = (
                    SECOND_CLASS_IOU if conflict(detection.label, other.label) else SECOND_BOX_IOU
                )
                detection.second_box_iou = max(detection.second_box_iou, overlap(detection, other))
                detection.is_second_box |= overlap(detection, other) >= limit


@kernel
def _seniority(tracks: Table, detection: Record) -> tuple[bool, float, float]:
    """A sighting of a confirmed track comes first, and then the higher score."""
    is_confirmed = detection.track != NONE and tracks[detection.track].id != 0
    is_reported = is_confirmed and detection.normalised_score >= detection.score_floor
    return is_reported, detection.normalised_score, detection.box.bottom
