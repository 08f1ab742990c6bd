"""The best one-to-one matching on a sparse list of pairs, by shortest augmenting paths.

A search never leaves the connected component of its row, so the cost is linear in objects
when tracks compete only with their neighbours.
"""

import numpy as np

from rat_core.kernels import Table, borrowing_kernel, kernel
from rat_core.tracking.table import NONE

_COLUMN = np.dtype(
    [
        ("price", "f8"),  # the dual variable: what a row pays to take the column
        ("pair", "i8"),  # the one that holds the column
        ("loss", "f8"),  # of the best path to it in the search in hand
        ("via", "i8"),  # the last pair on that path
        ("settled", "?"),  # no better path to it exists
    ],
    align=True,
)


@kernel
def assign(
    rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, row_count: int, column_count: int
) -> np.ndarray:
    """Each row's pair, or NONE, so that the sum of gains is greatest.

    Pair `p` joins `rows[p]` to `columns[p]`, and `rows` is sorted. A row may stay unmatched
    at no cost, so a pair is taken only if its gain is positive.
    """
    starts = np.zeros(row_count + 1, np.int64)
    for row in rows:
        starts[row + 1] += 1
    for row in range(row_count):
        starts[row + 1] += starts[row]
    table: Table = np.empty(column_count, _COLUMN)
    for column in table:
        column.price, column.pair, column.loss, column.settled = 0.0, NONE, np.inf, False
    chosen = np.full(row_count, NONE)
    reached = np.empty(column_count, np.int64)  # settled columns first, then the frontier

    for root in range(row_count):
        # Most rows have no pair, or find the column that they like best still free.
        best, best_profit = NONE, 0.0
        for pair in range(starts[root], starts[root + 1]):
            profit = gains[pair] - table[columns[pair]].price
            if profit > best_profit:
                best, best_profit = pair, profit
        if best == NONE:
            continue
        if table[columns[best]].pair == NONE:
            chosen[root] = table[columns[best]].pair = best
            continue

        settled = found = 0
        row, row_loss = root, 0.0
        # The best path ends at a free column or, failing that, at a row that goes without.
        loss, quitter, free = 0.0, root, NONE
        while True:
            for pair in range(starts[row], starts[row + 1]):
                column = table[columns[pair]]
                through = row_loss - gains[pair] + column.price
                if gains[pair] > 0 and through < column.loss and not column.settled:
                    if column.loss == np.inf:
                        reached[found] = columns[pair]
                        found += 1
                    column.loss, column.via = through, pair
            if settled == found:
                break
            nearest = _bring_nearest_forward(table, reached, settled, found)
            column = table[nearest]
            if column.loss >= loss:
                break
            column.settled = True
            settled += 1
            if column.pair == NONE:
                loss, free = column.loss, nearest
                break
            row, row_loss = rows[column.pair], column.loss + gains[column.pair] - column.price
            if row_loss < loss:
                loss, quitter = row_loss, row

        if free == NONE and quitter != root:
            free, chosen[quitter] = columns[chosen[quitter]], NONE
        while free != NONE:
            pair = table[free].pair = table[free].via
            given_up, chosen[rows[pair]] = chosen[rows[pair]], pair
            free = NONE if given_up == NONE else columns[given_up]
        for position in range(found):
            column = table[reached[position]]
            if column.settled:
                column.price += loss - column.loss
            column.loss, column.settled = np.inf, False
    return chosen


@borrowing_kernel
def _bring_nearest_forward(table: Table, reached: np.ndarray, first: int, end: int) -> int:
    best = first
    for position in range(first + 1, end):
        if table[reached[position]].loss < table[reached[best]].loss:
            best = position
    reached[first], reached[best] = reached[best], reached[first]
    return reached[first]
