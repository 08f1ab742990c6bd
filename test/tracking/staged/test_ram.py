"""The call for other people's trackers."""

import numpy as np
import pytest

from rat_core import InputError, Ram
from rat_core.tracking.image.inputs import NO_MARKS
from rat_core.tracking.settings import RAM_RULES
from rat_core.tracking.staged.marks import marks_of
from rat_core.tracking.staged.ram import Aligned

TRACKS = np.array([[0.0, 0, 50, 100], [30, 10, 90, 130], [900, 0, 950, 100]])
DETECTIONS = np.array([[33.0, 11, 92, 131], [2, 0, 52, 100]])
BASE = np.array([[0.1, 0.9], [0.8, 0.2], [0.0, 0.0]])


@pytest.fixture(scope="module")
def ram():
    return Ram(backend="cpu")


@pytest.mark.parametrize("rule", RAM_RULES)
def test_aligned_features_alone_tell_who_is_who(rule):
    similarity = Ram(rule, "cpu").fuse(TRACKS, DETECTIONS, BASE, weight=1.0)
    assert similarity[0, 1] > 0.8 and similarity[1, 0] > 0.8
    assert 0 <= similarity[0, 0] < 0.6 and 0 <= similarity[1, 1] < 0.6
    assert similarity[2].tolist() == [0, 0]


def test_equations_one_to_three(ram):
    temporal, spatial = (
        ram.fuse(TRACKS, DETECTIONS, BASE, weight=1.0, spatial_share=share) for share in (0, 1)
    )
    assert not np.allclose(temporal, spatial)
    expected = 0.25 * (0.8 * BASE + 0.2 * spatial) + 0.75 * (0.8 * BASE + 0.2 * temporal)
    fused = ram.fuse(TRACKS, DETECTIONS, BASE, spatial_share=0.25)
    np.testing.assert_allclose(fused, expected, atol=1e-6)


def test_each_rules_cosine_is_clipped_before_the_sum():
    aligned = Aligned(np.array([[1.0, 0]]), np.array([[-1.0, 0]]), np.array([[0.6, 0.8]]))
    assert aligned.similarity(0.5).item() == pytest.approx(0.3)
    assert aligned.similarity(0.5, ([0], [0])).item() == pytest.approx(0.3)


def test_the_default_mark_is_the_central_three_fifths_of_the_area():
    (left, top, right, bottom), *_ = marks_of(TRACKS, NO_MARKS)
    assert (right - left) * (bottom - top) == pytest.approx(0.6 * 50 * 100)
    assert (left + right, top + bottom) == pytest.approx((50, 100))


def test_marks_can_be_given(ram):
    usual = ram.fuse(TRACKS, DETECTIONS, BASE)
    central = marks_of(DETECTIONS, NO_MARKS)
    np.testing.assert_allclose(ram.fuse(TRACKS, DETECTIONS, BASE, detection_marks=central), usual)
    assert not np.allclose(ram.fuse(TRACKS, DETECTIONS, BASE, track_marks=TRACKS - 20), usual)


def test_order_does_not_matter_and_the_input_is_kept(ram):
    base = BASE.copy()
    turned = ram.fuse(TRACKS[::-1].tolist(), DETECTIONS[::-1].astype(int), base[::-1, ::-1])
    np.testing.assert_allclose(turned[::-1, ::-1], ram.fuse(TRACKS, DETECTIONS, base), atol=1e-5)
    assert (base == BASE).all()


@pytest.mark.parametrize("bad", [[np.nan, 0, 50, 100], [5, 5, 5, 50], [0, 0, np.inf, 1]])
def test_an_unusable_box_keeps_its_affinities_and_changes_no_others(ram, bad):
    fused = ram.fuse([bad, *TRACKS], DETECTIONS, [[0.4, 0.5], *BASE])
    assert fused[0].tolist() == [0.4, 0.5]
    np.testing.assert_allclose(fused[1:], ram.fuse(TRACKS, DETECTIONS, BASE))
    assert ram.fuse([bad], DETECTIONS, [[0.4, 0.5]]).tolist() == [[0.4, 0.5]]


def test_an_empty_set_gives_an_empty_matrix(ram):
    assert ram.fuse([], DETECTIONS, []).shape == (0, 2)
    assert ram.fuse(TRACKS, np.zeros((0, 4)), np.zeros((3, 0))).shape == (3, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"affinity": BASE.T}, r"affinity must have shape \(3, 2\)"),
        ({"tracks": np.zeros((3, 5))}, r"tracks must be boxes of shape \(N, 4\)"),
        ({"detections": "boxes"}, "detections must be an array of numbers"),
        ({"track_marks": DETECTIONS}, "track_marks must have 3 rows"),
        ({"weight": 2}, "weight must be a number from 0"),
    ],
)
def test_bad_arguments_are_named(ram, change, message):
    with pytest.raises(InputError, match=message):
        ram.fuse(**{"tracks": TRACKS, "detections": DETECTIONS, "affinity": BASE} | change)
