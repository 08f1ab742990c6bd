import numpy as np
import pytest

torch = pytest.importorskip("torch")

from rat_core.models.ram import Architecture, RamNetwork  # noqa: E402
from rat_core.tracking.staged.tokens import (  # noqa: E402
    LAYOUT,
    Objects,
    describe,
    join,
)

BOXES = np.array([[0.0, 0, 50, 100], [30, 10, 90, 130], [900, 0, 950, 100]])


@pytest.fixture(scope="module")
def align():
    torch.manual_seed(0)
    network = RamNetwork(Architecture("tram", width=16), LAYOUT)
    return lambda graph: network(*map(torch.as_tensor, graph)).detach().numpy()


@pytest.fixture
def graph():
    return describe([Objects(BOXES), Objects(BOXES + 2)], 2)


def test_features_have_the_width_asked_for_and_unit_length(align, graph):
    assert Architecture().width == 128
    assert align(graph).shape == (6, 16)
    np.testing.assert_allclose(np.linalg.norm(align(graph), axis=1), 1, atol=1e-6)


def test_a_token_attends_to_the_objects_near_it_and_to_no_others(align, graph):
    before = align(graph)
    graph.tokens[1] *= -1
    moved = np.abs(align(graph) - before).max(axis=1) > 1e-4
    assert moved.tolist() == [True, True, False, True, True, False]


def test_empty_neighbour_slots_are_masked_out_of_attention(align, graph):
    before, is_empty = align(graph), ~graph.relations.any(axis=2)
    assert is_empty.any()
    graph.neighbours[is_empty] = 4
    np.testing.assert_allclose(align(graph), before, atol=1e-6)


def test_rows_of_zeros_and_other_frames_change_nothing(align, graph):
    padded = [np.concatenate([array, np.zeros_like(array)]) for array in graph]
    assert np.isfinite(align(padded)).all()
    np.testing.assert_allclose(align(padded)[:6], align(graph), atol=1e-6)
    other = describe([Objects(BOXES[:2] + 5), Objects(BOXES[:1])], 2)
    np.testing.assert_allclose(align(join([other, graph]))[3:], align(graph), atol=1e-6)
