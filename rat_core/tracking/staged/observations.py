"""What OC-SORT (Cao et al., 2023) keeps of a track's observations, restated in seconds."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, centre, size
from rat_core.kernels import Record, Table, copy_record, kernel
from rat_core.tracking.state import NONE

TRAIL_TIME = 0.1  # s over which a direction is taken: OC-SORT's three frames at 30 Hz
MAX_VIRTUAL_BOXES = 64  # per gap; bounds the work at high frame rates


@kernel
def heading_agreement(track: Record, box: Box) -> float:
    """1 if going to `box` keeps the track's direction, 0 if it reverses it, 0.5 if it has none."""
    x, y = track.last.trail_x, track.last.trail_y
    next_x, next_y = _trail_to(track, box)
    lengths = np.sqrt((x * x + y * y) * (next_x * next_x + next_y * next_y))
    if lengths < 1e-12:
        return 0.5
    return 1 - np.arccos(min(max((x * next_x + y * next_y) / lengths, -1.0), 1.0)) / np.pi


@kernel
def follow_observations(tracks: Table, detections: Table, warp: np.ndarray) -> None:
    """After matching: extend each trail, and refit the filter of each track that is found again."""
    for track in tracks:
        if track.missed == 0:
            copy_record(track.when_lost.filter, track.filter)
            track.when_lost.unseen = track.unseen
        elif len(warp):
            kalman.follow_camera(track.when_lost.filter, warp)
    for detection in detections:
        if detection.track == NONE:
            detection.trail_x = detection.trail_y = 0.0
        else:
            track = tracks[detection.track]
            detection.trail_x, detection.trail_y = _trail_to(track, as_box(detection.box))
            if track.missed:
                _retrace(track, as_box(detection.box))


@kernel
def _trail_to(track: Record, box: Box) -> tuple[float, float]:
    """A fading sum of the steps between observations, in box sizes."""
    last = as_box(track.last.box)
    (last_x, last_y), (width, height), (x, y) = centre(last), size(last), centre(box)
    kept = np.exp(-track.unseen / TRAIL_TIME)
    return (
        kept * track.last.trail_x + (x - last_x) / width,
        kept * track.last.trail_y + (y - last_y) / height,
    )


@kernel
def _retrace(track: Record, found: Box) -> None:
    """Run the filter through the gap again, on boxes along the line from the last one seen."""
    last, state = as_box(track.last.box), track.when_lost.filter
    count = min(track.missed, MAX_VIRTUAL_BOXES)
    step = (track.unseen - track.when_lost.unseen) / count
    for index in range(count):
        share = (track.when_lost.unseen + index * step) / track.unseen
        kalman.correct(state, _between(last, found, share), 1.0)
        kalman.advance(state, step, kalman.SMOOTH, False)
    copy_record(track.filter, state)


@kernel
def _between(a: Box, b: Box, share: float) -> Box:
    return Box(
        a.left + share * (b.left - a.left),
        a.top + share * (b.top - a.top),
        a.right + share * (b.right - a.right),
        a.bottom + share * (b.bottom - a.bottom),
    )
