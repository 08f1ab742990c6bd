"""Telling a track that has left the image from one that is hidden.

Whoever enters where another has just left is someone else, however alike the two boxes are.
"""

from rat_core.geometry.boxes import Box, as_box, size
from rat_core.kernels import Record, kernel
from rat_core.tracking.learned import trail
from rat_core.tracking.lifecycle import overdue

AT_BORDER = 0.35  # box sizes
CUT = 0.7  # of its usual size, under which a box at the border is taken to be cut by it
MIN_TRAVEL = 0.12  # box sizes that it should have moved outwards since it was last seen
PROGRESS = 0.3  # the share of that travel which a box must show to be the same object's
EVERYWHERE = Box(-1e300, -1e300, 1e300, 1e300)


@kernel
def bounds(track: Record, own: Record, history: Record, extent: Box) -> Box:
    """The limits on a detection's edges, for a track that was moving steadily out of `extent`.

    The image's true border may lie further out, so the track can still be found along its way.
    """
    if not overdue(track) or not history.trail_length:
        return EVERYWHERE
    last, (before, lag) = as_box(own.last.box), trail.earlier(track, own, history, 0.0)
    older, older_lag = trail.earlier(track, own, history, trail.OLDER_LAG)
    width, height = size(as_box(history.usual))
    x, y = AT_BORDER * width, AT_BORDER * height
    is_cut_x, is_cut_y = size(last)[0] < CUT * width, size(last)[1] < CUT * height
    at_left = last.left < extent.left + x and (is_cut_x or last.left < -x)
    at_top = last.top < extent.top + y and (is_cut_y or last.top < -y)
    at_right = last.right > extent.right - x and is_cut_x
    at_bottom = last.bottom > extent.bottom - y and is_cut_y
    times = track.unseen / lag, track.unseen / older_lag
    # The edge that trails is never cut by the border.
    return Box(
        _limit(at_right, last.left, before.left, older.left, times, width),
        _limit(at_bottom, last.top, before.top, older.top, times, height),
        -_limit(at_left, -last.right, -before.right, -older.right, times, width),
        -_limit(at_top, -last.bottom, -before.bottom, -older.bottom, times, height),
    )


@kernel
def allows(limits: Box, box: Box) -> bool:
    """Whether the box lies within a track's `bounds`."""
    return (
        box.left >= limits.left
        and box.top >= limits.top
        and box.right <= limits.right
        and box.bottom <= limits.bottom
    )


@kernel
def _limit(
    at_border: bool,
    edge: float,
    before: float,
    older: float,
    times: tuple[float, float],
    side: float,
) -> float:
    travel = min((edge - before) * times[0], (edge - older) * times[1])
    return (
        edge + PROGRESS * min(travel, side) if at_border and travel > MIN_TRAVEL * side else -1e300
    )
