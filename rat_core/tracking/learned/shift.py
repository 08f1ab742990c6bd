"""The camera's sudden motion, as the boxes reveal it: the shift that most tracks agree on."""

import numpy as np

from rat_core.geometry import kalman
from rat_core.geometry.boxes import Box, as_box, box_in_row, centre, moved, size, store, warped
from rat_core.geometry.grid import keep_nearest
from rat_core.kernels import Record, Table, borrowing_kernel, kernel
from rat_core.tracking.learned.gating import count_in_place

MAX_VOTERS = 14
MIN_VOTERS = 3
OFFERS = 3  # detections that each voter might have become
STILLNESS_PRIOR = 1.0  # votes
FAR_DISCOUNT = 0.25  # of the votes for a shift by several box sizes
NEAR = 0.6  # box sizes; objects in a row lie further apart than this
MIN_AGREEMENT = 0.03
FAR_LEAD = 2.0  # times the votes of the best near shift
TOLERANCE_X, TOLERANCE_Y = 0.15, 0.07  # box sizes

_OFFER = np.dtype([(name, "f8") for name in ("dx", "dy", "per_x", "per_y", "similarity")])


@kernel
def follow_shift(
    scene: Record, tracks: Table, histories: Table, boxes: np.ndarray, warp: np.ndarray
) -> tuple[float, float]:
    """Move the steady filters with the scene. Return what the agile ones missed, in pixels."""
    voters = _voters(tracks)
    if len(voters) < MIN_VOTERS or len(boxes) < OFFERS:
        return 0.0, 0.0
    offers = _offers(histories, voters, boxes)
    best_x, best_y = _best_shift(offers, tracks, histories, boxes, len(warp) > 0)
    agile, steady = np.empty((2, len(voters))), np.empty((2, len(voters)))
    weights, scale = np.empty(len(voters)), 0.0
    for voter, row in enumerate(voters):
        history = histories[row]
        slot, agreement = _best_offer(offers, voter, best_x, best_y)
        offer = offers[slot]
        agile[0, voter], agile[1, voter] = offer.dx, offer.dy
        steady[0, voter] = offer.dx + history.agile.x.value - history.steady.x.value
        steady[1, voter] = offer.dy + history.agile.y.value - history.steady.y.value
        # A voter that was missed has only its neighbours' boxes to offer.
        weights[voter] = agreement * offer.per_x * (agreement > MIN_AGREEMENT)
        scale += offer.per_x * TOLERANCE_X / len(voters)
    dx, dy = _clear_mean(steady[0], weights), _clear_mean(steady[1], weights)
    for history in histories[: len(tracks)]:
        history.steady.x.value += dx
        history.steady.y.value += dy
        store(history.usual, moved(as_box(history.usual), dx, dy))
        history.foot += dy
    scene.shake += 0.1 * (min(abs(dx) * scale, 1.0) - scene.shake)
    shift_x, shift_y = _clear_mean(agile[0], weights), _clear_mean(agile[1], weights)
    if len(warp):
        before = kalman.estimate(histories[voters[0]].agile)
        turn = (centre(warped(before, warp))[0] - centre(before)[0]) * scale
        scene.warp_power += 0.1 * (turn * turn - scene.warp_power)
        scene.warp_error += 0.1 * (turn * shift_x * scale - scene.warp_error)
    return shift_x, shift_y


@kernel
def _best_shift(
    offers: Table, tracks: Table, histories: Table, boxes: np.ndarray, has_warp: bool
) -> tuple[float, float]:
    """Among objects in regular rows, a shift by one place fits about as well as the true one.

    So a far shift counts only if no near one comes close to it, and never against a warp.
    """
    near = _support(offers, 0.0, 0.0)
    near_x = near_y = far = far_x = far_y = 0.0
    best_near = near + STILLNESS_PRIOR
    # With most voters in agreement, a few of them are enough to propose the shift.
    for offer in offers[: OFFERS * MAX_VOTERS // 2]:
        x, y = offer.dx * offer.per_x * TOLERANCE_X, offer.dy * offer.per_y * TOLERANCE_Y
        length = np.sqrt(x * x + y * y)
        support = _support(offers, offer.dx, offer.dy)
        discounted = support * (1 - FAR_DISCOUNT * length**2 / (length**2 + 0.5))
        if length < NEAR:
            near = max(near, support)
            if discounted > best_near:
                best_near, near_x, near_y = discounted, offer.dx, offer.dy
        elif discounted > far:
            far, far_x, far_y = discounted, offer.dx, offer.dy
    if has_warp or far <= max(best_near, FAR_LEAD * near + STILLNESS_PRIOR):
        return near_x, near_y
    # The voters may just be those that the detector missed, while the others have stayed.
    is_clear = far > FAR_LEAD * count_in_place(tracks, histories, boxes)
    return (far_x, far_y) if is_clear else (near_x, near_y)


@kernel
def _voters(tracks: Table) -> np.ndarray:
    rows = np.empty(MAX_VOTERS, np.int64)
    count = 0
    for row, track in enumerate(tracks):
        if (
            count < MAX_VOTERS
            and track.id != 0
            and track.missed + 1 == int(track.stride)
            and track.hits > 1
        ):
            rows[count] = row
            count += 1
    return rows[:count]


@kernel
def _offers(histories: Table, voters: np.ndarray, boxes: np.ndarray) -> Table:
    nearest = np.zeros((len(voters), OFFERS), np.int64)
    distances = np.full((len(voters), OFFERS), np.inf)
    offers = np.empty(len(voters) * OFFERS, _OFFER)
    for voter, row in enumerate(voters):
        expected = kalman.estimate(histories[row].agile)
        (x, y), (width, height) = centre(expected), size(expected)
        per_x, per_y = 1 / width, 1 / height
        for column in range(len(boxes)):
            box = box_in_row(boxes, column)
            distance = abs(centre(box)[0] - x) * per_x + 2 * abs(centre(box)[1] - y) * per_y
            mismatch = _size_mismatch(box, per_x, per_y)
            keep_nearest(nearest, distances, voter, column, distance + mismatch)
        for slot in range(OFFERS):
            box, offer = box_in_row(boxes, nearest[voter, slot]), offers[voter * OFFERS + slot]
            offer.dx, offer.dy = centre(box)[0] - x, centre(box)[1] - y
            offer.per_x, offer.per_y = per_x / TOLERANCE_X, per_y / TOLERANCE_Y
            offer.similarity = 1 / (1 + _size_mismatch(box, per_x, per_y) ** 2)
    return offers


@kernel
def _size_mismatch(box: Box, per_x: float, per_y: float) -> float:
    width, height = size(box)
    return 2 * abs(width * per_x - 1) + 6 * abs(height * per_y - 1)


@borrowing_kernel
def _support(offers: Table, dx: float, dy: float) -> float:
    total = 0.0
    for voter in range(len(offers) // OFFERS):
        total += _best_offer(offers, voter, dx, dy)[1]
    return total


@borrowing_kernel
def _best_offer(offers: Table, voter: int, dx: float, dy: float) -> tuple[int, float]:
    best_slot, best = voter * OFFERS, 0.0
    for slot in range(voter * OFFERS, (voter + 1) * OFFERS):
        offer = offers[slot]
        miss = ((offer.dx - dx) * offer.per_x) ** 2 + ((offer.dy - dy) * offer.per_y) ** 2
        agreement = offer.similarity / (1 + miss)
        if agreement > best:
            best_slot, best = slot, agreement
    return best_slot, best


@kernel
def _clear_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean, shrunk to zero as it nears its own standard error (James-Stein)."""
    total = squares = mean = scatter = 0.0
    for index in range(len(values)):
        total += weights[index]
        squares += weights[index] ** 2
        mean += weights[index] * values[index]
    mean /= total
    for index in range(len(values)):
        scatter += weights[index] * (values[index] - mean) ** 2
    others = total * total / squares - 1  # the effective number of voters, less one
    if not (others > 0.8 and mean * mean > 0):
        return 0.0
    return mean * max(0.0, 1 - 2 * scatter / total / others / (mean * mean))
