"""The `ueanet` preset with the shipped branch, which takes any network's embeddings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rat_core import InputError, Tracker
from rat_core.runtime.model_file import SHIPPED
from rat_core.simulation.clips import simulate_drive
from rat_core.tracking.presets import associator_for
from rat_core.tracking.staged.ueanet import UeanetAssociator
from rat_core.tracking.staged.ueanet_pairs import DISTANCE, PRESENT


def boxes_at(*lefts):
    return np.array([[left, 100, left + 50, 200] for left in lefts], float)


def looks_of(size, shared=0.0, noise=0.15, count=2):
    """A function that gives a fresh view of each object every time."""
    random = np.random.default_rng(0)
    looks = random.normal(size=(count, size)) + shared * random.normal(size=size)
    return lambda: looks + noise * random.normal(size=looks.shape)


def ids_by_row(tracker, boxes, stamp, embeddings):
    tracks = tracker.update(boxes, [0.9] * len(boxes), stamp, embeddings=embeddings)
    return tracks.ids[np.argsort(tracks.detection_indices)].tolist()


def settled(tracker, boxes, views):
    for frame in range(10):
        ids = ids_by_row(tracker, boxes, frame / 10, views())
    return ids


class Branch:
    """Gives every pair one confidence, and keeps what it was asked."""

    name, fallback = "cpu", None

    def __init__(self, confidence):
        self.logit = np.log(confidence / (1 - confidence))

    def run(self, inputs):
        (self.pairs,) = inputs
        return [np.full(self.pairs.shape[:2], self.logit, np.float32)]

    def tracker(self, **settings):
        return Tracker(UeanetAssociator(self, associator_for("bytetrack", None, "cpu")), **settings)


@pytest.mark.parametrize(("size", "shared"), [(16, 0), (128, 0), (512, 8)])
def test_two_that_change_places_unseen_keep_their_ids_at_any_scale_of_cosines(size, shared):
    tracker, views = Tracker.from_preset("ueanet"), looks_of(size, shared)
    assert settled(tracker, boxes_at(100, 170), views) == [1, 2]
    assert ids_by_row(tracker, boxes_at(170, 100), 1.9, views()) == [1, 2]


def test_look_alikes_are_told_apart_by_place():
    tracker, boxes = Tracker("ueanet"), boxes_at(100, 130, 160, 190, 220)
    assert settled(tracker, boxes, lambda: np.ones((5, 8))) == [1, 2, 3, 4, 5]
    assert ids_by_row(tracker, boxes[::-1] + 3, 1, np.ones((5, 8))) == [5, 4, 3, 2, 1]


@pytest.mark.parametrize(("rescue_overlap", "ids"), [(0.5, [1]), (1, [])])
def test_a_stranger_in_the_same_place_is_matched_only_by_overlap(rescue_overlap, ids):
    tracker, views = Tracker("ueanet", rescue_overlap=rescue_overlap), looks_of(64)
    settled(tracker, boxes_at(100), lambda: views()[:1])
    assert ids_by_row(tracker, boxes_at(100), 1, views()[1:]) == ids


def test_a_twin_beyond_reach_is_another_object():
    tracker, views = Tracker("ueanet"), looks_of(64, count=1)
    settled(tracker, boxes_at(100), views)
    assert ids_by_row(tracker, boxes_at(900), 1, views()) == []


@pytest.mark.parametrize(("confidence", "ids"), [(0.39, []), (0.41, [1])])
def test_the_threshold_is_the_papers(confidence, ids):
    tracker = Branch(confidence).tracker(rescue_overlap=1)
    ids_by_row(tracker, boxes_at(100), 0, [[1.0]])
    assert ids_by_row(tracker, boxes_at(100), 0.1, [[1.0]]) == ids


def test_the_branch_sees_each_detections_three_nearest_embeddings():
    branch, angles = Branch(0.9), np.array([0.4, 0.1, 0.5, 0.3, 0.2])
    tracker = branch.tracker()
    ids_by_row(tracker, boxes_at(80, 90, 100, 110, 120), 0, np.c_[np.cos(angles), np.sin(angles)])
    ids_by_row(tracker, boxes_at(100), 0.1, [[1.0, 0.0]])
    (pairs,) = branch.pairs
    expected = 1 - np.cos([0.1, 0.2, 0.3])
    assert pairs[:, PRESENT].tolist() == [1, 1, 1]
    assert pairs[:, DISTANCE] / pairs[0, DISTANCE] == pytest.approx(expected / expected[0], 0.03)


def test_without_embeddings_it_is_bytetrack():
    ours, theirs = Tracker("ueanet"), Tracker("bytetrack")
    for frame in simulate_drive(0, 3).frames:
        a, b = (each.update(frame.boxes, frame.scores, frame.stamp) for each in (ours, theirs))
        assert a.ids.tolist() == b.ids.tolist() and a.boxes.tolist() == b.boxes.tolist()
    assert len(a)


def test_ids_outlast_embeddings_that_come_go_and_break():
    tracker, views, boxes = Tracker("ueanet"), looks_of(32), boxes_at(100, 300)
    broken = [None, views(), None, np.full((2, 32), np.nan), np.zeros((2, 32)), np.eye(2), views()]
    for frame, embeddings in enumerate(broken):
        assert ids_by_row(tracker, boxes, frame / 10, embeddings) == [1, 2]
    assert ids_by_row(tracker, boxes_at(), 1, np.zeros((0, 32))) == []


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_the_order_of_rows_and_the_pixel_scale_change_nothing(seed):
    random, plain, shuffled = np.random.default_rng(seed), Tracker("ueanet"), Tracker("ueanet")
    lefts, views = random.uniform(0, 300, 8), looks_of(16, noise=0.6, count=8)
    for frame in range(12):
        boxes, embeddings = boxes_at(*lefts + random.normal(0, 8, 8)), views()
        order, scores = random.permutation(8), random.uniform(0.5, 1, 8)
        a = plain.update(boxes, scores, frame / 10, embeddings=embeddings)
        b = shuffled.update(
            boxes[order] * 4, scores[order], frame / 10, embeddings=embeddings[order]
        )
        assert a.ids.tolist() == b.ids.tolist() and len(set(a.ids)) == len(a)
        assert a.detection_indices.tolist() == order[b.detection_indices].tolist()


def test_another_kind_of_model_is_refused():
    with pytest.raises(InputError, match="ueanet or ueanet-association is needed"):
        Tracker("ueanet", model=SHIPPED / "default.onnx")
