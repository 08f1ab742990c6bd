import numpy as np
import pytest

from rat_core.geometry.boxes import Box
from rat_core.geometry.grid import MAX_SEARCHED, find_touching, index_boxes


@pytest.mark.parametrize("count", [0, 5, 64, 70, 128, 129, 600])
def test_the_grid_finds_what_a_scan_finds(count):
    generator = np.random.default_rng(count)

    def boxes(count):
        corners = generator.normal(0, 500, (count, 2)) * generator.choice(
            [1, 1, 1, 1e4], (count, 1)
        )
        return np.c_[corners, corners + np.exp(generator.normal(3.5, 1.5, (count, 2)))]

    indexed = boxes(count)
    grid = index_boxes(indexed)
    for region in boxes(200):
        touches = (indexed[:, :2] < region[2:]).all(1) & (region[:2] < indexed[:, 2:]).all(1)
        found = grid.found[: find_touching(grid, Box(*region))]
        assert sorted(found) == np.flatnonzero(touches).tolist()


def test_in_a_pile_a_search_is_bounded_and_finds_the_nearest():
    pile = np.array([400, 400, 500, 600]) + np.random.default_rng(0).uniform(-45, 45, (5000, 4))
    grid = index_boxes(pile)
    for index, box in enumerate(pile):
        found = grid.found[: find_touching(grid, Box(*box))]
        assert index in found and len(found) <= 6 * MAX_SEARCHED
