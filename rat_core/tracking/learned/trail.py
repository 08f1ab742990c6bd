"""A track's recent boxes, as they were detected."""

import numpy as np

from rat_core.geometry.boxes import Box, as_box, box_in_row, size, store_in_row, warped
from rat_core.kernels import Record, borrowing_kernel, kernel

SLOTS = 12  # the newest first
SPACING = 0.055  # s between the boxes that are kept, after the newest two
RECENT_LAG, OLDER_LAG = 0.19, 0.59  # s before a track's last box
AGE = 4  # the column after a box's edges: the track's age when it was detected


@borrowing_kernel
def push(history: Record, box: Box, age: float) -> None:
    """Add the box that the track had before its latest."""
    trail = history.trail
    is_crowded = history.trail_length > 1 and trail[0, AGE] - trail[1, AGE] < SPACING
    if not is_crowded:
        history.trail_length = min(history.trail_length + 1, SLOTS)
        for slot in range(history.trail_length - 1, 0, -1):
            for column in range(AGE + 1):
                trail[slot, column] = trail[slot - 1, column]
    store_in_row(trail, 0, box)
    trail[0, AGE] = age


@borrowing_kernel
def follow_camera(history: Record, warp: np.ndarray) -> None:
    for slot in range(history.trail_length):
        store_in_row(history.trail, slot, warped(box_in_row(history.trail, slot), warp))


@borrowing_kernel
def earlier(track: Record, own: Record, history: Record, lag: float) -> tuple[Box, float]:
    """The box from about `lag` seconds before the last, and how much earlier it really is."""
    if not history.trail_length:
        return as_box(own.last.box), 0.0
    last_age, slot = track.age - track.unseen, 0
    while slot + 1 < history.trail_length and last_age - history.trail[slot, AGE] < lag:
        slot += 1
    return box_in_row(history.trail, slot), last_age - history.trail[slot, AGE]


@kernel
def straight(track: Record, own: Record, history: Record) -> Box:
    """The last box, carried on at the speed of each edge's last step."""
    last, (before, lag) = as_box(own.last.box), earlier(track, own, history, 0.0)
    steps = min(track.unseen / lag, 8.0) if lag > 0 else 0.0
    left, top = (
        last.left + steps * (last.left - before.left),
        last.top + steps * (last.top - before.top),
    )
    right = last.right + steps * (last.right - before.right)
    bottom = last.bottom + steps * (last.bottom - before.bottom)
    # Edges that close in on each other stop at half the size.
    width, height = size(last)
    x, y = max(width / 2 - right + left, 0.0) / 2, max(height / 2 - bottom + top, 0.0) / 2
    return Box(left - x, top - y, right + x, bottom + y)
