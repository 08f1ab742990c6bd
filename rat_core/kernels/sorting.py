"""Sorting inside kernels. Numba has no `lexsort`, and its `argsort` is slow to compile."""

import numpy as np

from rat_core.kernels import borrowing_kernel, kernel


@kernel
def sorted_rows(keys: np.ndarray) -> np.ndarray:
    """The order of the rows of (N, K) `keys`, by their first column, then their second, and so on.

    It is a merge sort, so equal rows keep their order.
    """
    count = len(keys)
    rows, merged_rows = np.empty(count, np.int64), np.empty(count, np.int64)
    firsts, merged_firsts = np.empty(count), np.empty(count)
    for row in range(count):
        rows[row], firsts[row] = row, keys[row, 0]
    run = 1
    while run < count:
        for start in range(0, count, 2 * run):
            middle, end = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for slot in range(start, end):
                take_left = left < middle
                if take_left & (right < end):
                    take_left = firsts[left] < firsts[right]
                    if firsts[left] == firsts[right]:
                        take_left = _in_order(keys, rows[left], rows[right])
                taken = right + take_left * (left - right)  # a branch here cannot be predicted
                merged_rows[slot], merged_firsts[slot] = rows[taken], firsts[taken]
                left, right = left + take_left, right + 1 - take_left
        rows, merged_rows, firsts, merged_firsts = merged_rows, rows, merged_firsts, firsts
        run *= 2
    return rows


@borrowing_kernel
def _in_order(keys: np.ndarray, a: int, b: int) -> bool:
    column = 0
    while keys[a, column] == keys[b, column] and column + 1 < keys.shape[1]:
        column += 1
    return keys[a, column] <= keys[b, column]
