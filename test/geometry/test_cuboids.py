import numpy as np
import pytest

from rat_core.geometry.cuboids import OUTLINE, Cuboid, project
from rat_core.simulation.rigs import mounted


def outline_of(cuboid, pose):
    outlines = np.zeros(1, OUTLINE)
    project(outlines[0], cuboid, pose)
    return outlines[0]


def test_a_box_straight_ahead_is_bounded_by_its_near_face():
    outline = outline_of(Cuboid(12.0, 0.0, 0.0, 4.0, 2.0, 2.0, 0.0), mounted(0, 0, 1.5, 0, 0.0))
    assert outline["edges"] == pytest.approx([-0.1, -0.05, 0.1, 0.15])
    assert outline["depth"] == pytest.approx(12)


def test_the_gradients_are_those_of_the_edges():
    random = np.random.default_rng(0)
    for _ in range(20):
        pose = mounted(0, 0, *random.uniform((1, -0.5, 0), (4, 0.5, 0.4)))
        cuboid = Cuboid(*random.uniform((8, -4, -1, 1, 1, 1, -3), (30, 4, 1, 5, 2, 3, 3)))
        outline = outline_of(cuboid, pose)
        for column, name in enumerate(["x", "y", "base", "height"]):
            moved = outline_of(cuboid._replace(**{name: getattr(cuboid, name) + 1e-6}), pose)
            slopes = (moved["edges"] - outline["edges"]) / 1e-6
            assert outline["gradients"][:, column] == pytest.approx(slopes, abs=1e-5)
