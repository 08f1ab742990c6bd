"""Finding the boxes that touch a region, at a cost that does not grow with their number.

Each box is listed in every cell that it touches. The cells wrap around like a torus, so one
far-off box neither enlarges the grid nor crowds the others into a corner of it. Where boxes
pile up in one cell, a search sees only those that are nearest from left to right.
"""

from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import Box, box_in_row, centre, size
from rat_core.kernels import borrowing_kernel, kernel, trailing_zeros
from rat_core.kernels.sorting import sorted_rows

CELL_SIZE = 2.0  # typical box sizes
MAX_SEARCHED = 128  # boxes of one cell; with no more than that in all, one cell is fastest
BLOCK = 64  # boxes that are tested into the bits of one integer
LANES = 16  # boxes that the processor tests in one round of the loop; a remainder is slower
_NOWHERE = Box(np.nan, np.nan, np.nan, np.nan)


class Grid(NamedTuple):
    boxes: np.ndarray  # (N, 4)
    side: int  # cells along each axis, a power of two
    cells_per_x: float
    cells_per_y: float
    starts: np.ndarray  # where each cell's boxes begin in `members`
    members: np.ndarray
    edges: np.ndarray  # with one cell: the boxes as (4, N), so that several are tested at once
    found: np.ndarray  # the answer to the latest query
    is_found: np.ndarray  # all False between queries


@kernel
def index_boxes(boxes: np.ndarray) -> Grid:
    count = len(boxes)
    found, is_found = np.empty(count + 1, np.int64), np.zeros(count, np.bool_)
    if count <= MAX_SEARCHED:
        edges = np.empty((4, (count + LANES - 1) // LANES * LANES))
        for index in range(edges.shape[1]):
            box = box_in_row(boxes, index) if index < count else _NOWHERE
            edges[0, index], edges[1, index], edges[2, index], edges[3, index] = box
        return Grid(boxes, 1, 0.0, 0.0, found, found, edges, found, is_found)
    side = 2
    while side * side < count:
        side *= 2
    per_x, per_y = _cells_per_pixel(boxes)
    starts = np.zeros(side * side + 2, np.int64)
    for index in range(count):
        box = box_in_row(boxes, index)
        for row in _span(box.top, box.bottom, per_y, side):
            for column in _span(box.left, box.right, per_x, side):
                starts[_cell(row, column, side) + 2] += 1
    is_piled = False
    for cell in range(1, len(starts)):
        is_piled |= starts[cell] > MAX_SEARCHED
        starts[cell] += starts[cell - 1]
    members = np.empty(starts[-1], np.int64)
    order = _left_to_right(boxes) if is_piled else found
    for position in range(count):
        index = order[position] if is_piled else position
        box = box_in_row(boxes, index)
        for row in _span(box.top, box.bottom, per_y, side):
            for column in _span(box.left, box.right, per_x, side):
                cell = _cell(row, column, side)
                members[starts[cell + 1]] = index
                starts[cell + 1] += 1
    return Grid(boxes, side, per_x, per_y, starts, members, boxes, found, is_found)


@borrowing_kernel
def find_touching(grid: Grid, region: Box) -> int:
    """Put the indices of the boxes that overlap `region` in `grid.found`; return how many."""
    boxes, side, per_x, per_y, starts, members, edges, found, is_found = grid
    if side == 1:
        return _scan(edges, region, found)
    count = 0
    for row in _span(region.top, region.bottom, per_y, side):
        for column in _span(region.left, region.right, per_x, side):
            cell = _cell(row, column, side)
            for member in _searched(boxes, members, starts[cell], starts[cell + 1], region):
                index = members[member]
                is_new = _touch(box_in_row(boxes, index), region) & (not is_found[index])
                found[count] = index
                is_found[index] |= is_new
                count += is_new
    for position in range(count):
        is_found[found[position]] = False
    return count


@borrowing_kernel
def _scan(edges: np.ndarray, region: Box, found: np.ndarray) -> int:
    count = 0
    for start in range(0, edges.shape[1], BLOCK):
        bits = 0
        for bit in range(min(edges.shape[1] - start, BLOCK)):
            at = np.uint64(start + bit)  # Numba checks a signed index for counting from the end
            box = Box(edges[0, at], edges[1, at], edges[2, at], edges[3, at])
            bits |= _touch(box, region) << bit
        while bits:
            found[count] = start + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
    return count


@kernel
def _left_to_right(boxes: np.ndarray) -> np.ndarray:
    middles = np.empty((len(boxes), 1))
    for index in range(len(boxes)):
        middles[index, 0] = centre(box_in_row(boxes, index))[0]
    return sorted_rows(middles)


@borrowing_kernel
def _searched(boxes: np.ndarray, members: np.ndarray, start: int, stop: int, region: Box) -> range:
    """All of a cell's members or, by bisection, the stretch around the region's centre."""
    low, high = start, stop - MAX_SEARCHED
    while low < high:
        first = (low + high) // 2
        if centre(box_in_row(boxes, members[first + MAX_SEARCHED // 2]))[0] < centre(region)[0]:
            low = first + 1
        else:
            high = first
    return range(low, min(low + MAX_SEARCHED, stop))


@kernel
def _cells_per_pixel(boxes: np.ndarray) -> tuple[float, float]:
    """From the geometric mean of a sample of sizes, which a few huge boxes cannot sway."""
    sample = range(0, len(boxes), len(boxes) // 16)
    log_width = log_height = samples = 0.0
    for index in sample:
        width, height = size(box_in_row(boxes, index))
        log_width += np.log(width)
        log_height += np.log(height)
        samples += 1
    return np.exp(-log_width / samples) / CELL_SIZE, np.exp(-log_height / samples) / CELL_SIZE


@kernel
def _span(low: float, high: float, cells_per_pixel: float, side: int) -> range:
    limit = 2.0**60
    first = int(np.floor(min(max(low * cells_per_pixel, -limit), limit)))
    last = int(np.floor(min(max(high * cells_per_pixel, -limit), limit)))
    return range(first, min(last + 1, first + side))


@kernel
def _cell(row: int, column: int, side: int) -> int:
    return (row & (side - 1)) * side + (column & (side - 1))


@kernel
def _touch(a: Box, b: Box) -> bool:
    return (a.left < b.right) & (b.left < a.right) & (a.top < b.bottom) & (b.top < a.bottom)


@borrowing_kernel
def keep_nearest(
    indices: np.ndarray, distances: np.ndarray, owner: int, index: int, distance: float
) -> None:
    """Insert into row `owner` of two (N, k) arrays that hold the k nearest so far, in order."""
    slot = indices.shape[1] - 1
    if distance >= distances[owner, slot]:
        return
    while slot > 0 and distance < distances[owner, slot - 1]:
        indices[owner, slot] = indices[owner, slot - 1]
        distances[owner, slot] = distances[owner, slot - 1]
        slot -= 1
    indices[owner, slot], distances[owner, slot] = index, distance
