"""What OC-SORT (Cao et al., 2023) keeps of a track's observations, restated in seconds."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, centre, size
from rat_core.kernels import Record, Table, copy_record, kernel
from rat_core.tracking.staged.pairs import Pairs
from rat_core.tracking.table import NONE

TRAIL_TIME = 0.1  # s over which a direction is taken: OC-SORT's three frames at 30 Hz
MAX_VIRTUAL_BOXES = 64  # per gap; bounds the work at high frame rates

OBSERVATIONS = np.dtype(
    [
        ("trail_x", "f8"),  # the track's latest movement, in box sizes
        ("trail_y", "f8"),
        ("lost_filter", kalman.FILTER),  # as it was when the track was first missed
        ("lost_unseen", "f8"),  # s, at that time
    ]
)


@kernel
def compare_headings(
    pairs: Pairs, tracks: Table, geometry: Table, observations: Table, detections: Table
) -> None:
    """Set each pair's `heading`: 1 if it keeps the track's direction, 0 if it reverses it."""
    for index, pair in enumerate(pairs.similarity):
        row, box = pairs.rows[index], as_box(detections[pairs.columns[index]].box)
        x, y = observations[row].trail_x, observations[row].trail_y
        next_x, next_y = _trail_to(tracks[row], geometry[row], observations[row], box)
        lengths = np.sqrt((x * x + y * y) * (next_x * next_x + next_y * next_y))
        cosine = (x * next_x + y * next_y) / lengths if lengths >= 1e-12 else 0.0
        pair.heading = 1 - np.arccos(min(max(cosine, -1.0), 1.0)) / np.pi


@kernel
def follow_observations(
    tracks: Table, geometry: Table, observations: Table, detections: Table, warp: np.ndarray
) -> None:
    """After matching: extend each trail, and refit the filter of each track that is found again."""
    for row, track in enumerate(tracks):
        if track.missed == 0:
            copy_record(observations[row].lost_filter, geometry[row].filter)
            observations[row].lost_unseen = track.unseen
        elif len(warp):
            kalman.follow_camera(observations[row].lost_filter, warp)
    for detection in detections:
        row = detection.track
        if row != NONE:
            track, past, box = tracks[row], observations[row], as_box(detection.box)
            past.trail_x, past.trail_y = _trail_to(track, geometry[row], past, box)
            if track.missed:
                _retrace(track, geometry[row], past, box)


@kernel
def _trail_to(track: Record, own: Record, past: Record, box: Box) -> tuple[float, float]:
    """A fading sum of the steps between observations, in box sizes."""
    last = as_box(own.last.box)
    (last_x, last_y), (width, height), (x, y) = centre(last), size(last), centre(box)
    kept = np.exp(-track.unseen / TRAIL_TIME)
    return kept * past.trail_x + (x - last_x) / width, kept * past.trail_y + (y - last_y) / height


@kernel
def _retrace(track: Record, own: Record, past: Record, found: Box) -> None:
    """Run the filter through the gap again, on boxes along the line from the last one seen."""
    last, count = as_box(own.last.box), min(track.missed, MAX_VIRTUAL_BOXES)
    step = (track.unseen - past.lost_unseen) / count
    for index in range(count):
        share = (past.lost_unseen + index * step) / track.unseen
        kalman.correct(past.lost_filter, _between(last, found, share), 1.0)
        kalman.advance(past.lost_filter, step, kalman.SMOOTH, False)
    copy_record(own.filter, past.lost_filter)


@kernel
def _between(a: Box, b: Box, share: float) -> Box:
    return Box(
        a.left + share * (b.left - a.left),
        a.top + share * (b.top - a.top),
        a.right + share * (b.right - a.right),
        a.bottom + share * (b.bottom - a.bottom),
    )
