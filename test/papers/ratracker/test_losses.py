"""Equations 4 and 5 against sums worked out by hand."""

from math import exp, log

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from rat_core.papers.ratracker.losses import two_way_loss  # noqa: E402

# Two anchors, then two others. Their cosines are | 0.8  0.0 |
#                                                 | 0.6  1.0 |
FEATURES = torch.tensor([[1.0, 0.0], [0.0, 1.0], [0.8, 0.6], [0.0, 1.0]], dtype=torch.float64)
BOTH, FIRST = np.eye(2, dtype=bool), np.array([[True, False], [False, False]])


def term(positive, *negatives):
    """One anchor's loss, from logits: cosines over a temperature of 0.1."""
    return -log(exp(positive) / (exp(positive) + sum(map(exp, negatives))))


def test_forward_and_backward_are_added():
    expected = term(8, 0) + term(10, 6) + term(8, 6) + term(10, 0)
    assert expected == pytest.approx(0.145459, abs=1e-6)
    assert two_way_loss(FEATURES, [0], [2], [BOTH], 0.1).item() == pytest.approx(expected)


def test_an_unmatched_anchor_is_its_own_positive_and_all_the_others_are_negative():
    expected = term(8, 0) + term(10, 6, 10) + term(8, 6) + term(10, 0, 10)
    assert expected == pytest.approx(1.522697, abs=1e-6)
    assert two_way_loss(FEATURES, [0], [2], [FIRST], 0.1).item() == pytest.approx(expected)


def test_the_temperature_divides_the_cosines():
    expected = term(0.8, 0) + term(1, 0.6) + term(0.8, 0.6) + term(1, 0)
    assert two_way_loss(FEATURES, [0], [2], [BOTH], 1.0).item() == pytest.approx(expected)


def test_padding_is_neither_anchor_nor_sample():
    lone = np.array([[False]])  # the second anchor against the first of the others
    features = FEATURES.clone().requires_grad_()
    together = two_way_loss(features, [1, 0], [2, 2], [lone, BOTH], 0.1)
    assert together.item() == pytest.approx(2 * term(10, 6) + 0.145459, abs=1e-6)
    together.backward()
    assert features.grad.isfinite().all()
