"""Plain scenes in which the default model must keep ids right."""

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.evaluation.identity_search import compare

RIGHT = np.array([1.0, 0, 1, 0])
PERSON = np.array([600.0, 300, 650, 420])


def ids_by_object(frames, rate, tracker=None, **cues):
    """The ids that each object gets. A frame maps each object to its box and class."""
    tracker, ids = tracker or Tracker(), {}
    for index, seen in enumerate(frames):
        boxes, classes = zip(*seen.values(), strict=True) if seen else ([], [])
        tracks = tracker.update(boxes, [0.9] * len(seen), index / rate, classes=classes, **cues)
        for row, track in zip(tracks.detection_indices, tracks.ids.tolist(), strict=True):
            ids.setdefault(list(seen)[row], set()).add(track)
    return ids


def assert_an_id_each(ids):
    assert all(len(own) == 1 for own in ids.values()), ids
    assert len(set.union(*ids.values())) == len(ids), ids


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cues", [{}, {"warp": np.eye(2, 3)}], ids=["no warp", "identity warp"])
def test_parked_cars_that_are_often_missed(seed, cues):
    rng, car = np.random.default_rng(seed), np.array([100.0, 400, 290, 520])
    frames = [
        {
            k: (car + 200 * k * RIGHT + rng.normal(0, 1, 4), "car")
            for k in range(8)
            if rng.random() > 0.2
        }
        for _ in range(600)
    ]
    assert_an_id_each(ids_by_object(frames, 10, **cues))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("pitch", "step"), [(100, 30), (100, 12), (130, 40)])
def test_a_conveyor_with_clipped_items(direction, pitch, step):
    def frame(index):
        lefts = {k: step * index - pitch * k - 75 for k in range(100)}
        spans = {k: np.clip([x, x + 80], 0, 1280) for k, x in lefts.items() if -76 < x < 1276}
        spans = spans if direction > 0 else {k: 1280 - x[::-1] for k, x in spans.items()}
        return {k: ([x[0], 300, x[1], 380], None) for k, x in spans.items()}

    assert_an_id_each(ids_by_object(map(frame, range(200)), 30))


@pytest.mark.parametrize("rate", [10, 30])
@pytest.mark.parametrize(("label", "width"), [("person", 50), ("car", 160)])
def test_whoever_enters_where_a_car_left_is_new(rate, label, width):
    def frame(time):
        name, left, size = ("car", 700 + 300 * time, 160)
        if time > 2.9:
            name, left, size = ("other", 1280 - 2 * width * (time - 2.9), width)
        box = [left, 300, min(left + size, 1280), 420]
        return {name: (box, "car" if name == "car" else label)} if left < 1270 else {}

    assert_an_id_each(ids_by_object(map(frame, np.arange(5 * rate) / rate), rate))


def test_a_dog_where_a_person_vanished_is_new():
    frames = [{"person": (PERSON, "person")}] * 30 + [{}] * 10 + [{"dog": (PERSON, "dog")}] * 20
    assert_an_id_each(ids_by_object(frames, 10))


def test_a_label_that_flickers_around_a_gap_keeps_the_id():
    labels = ["car", "car", "truck", "car"] * 8 + [None] * 10 + ["truck", "car"] * 8
    frames = [{"van": (PERSON, label)} if label else {} for label in labels]
    assert_an_id_each(ids_by_object(frames, 10))


@pytest.mark.parametrize("rate", [10, 30, 120])
@pytest.mark.parametrize("step", [(24, 0), (36, 0), (0, 30), (25, 22)])
@pytest.mark.parametrize("room", [1e5, 500])
def test_a_small_fast_ball_that_may_bounce(rate, step, room):
    places = np.abs((100 + np.outer(range(90), step) + room) % (2 * room) - room)
    frames = [{"ball": (np.r_[place, place + 12], None)} for place in places]
    assert_an_id_each(ids_by_object(frames, rate))


def test_a_given_warp_overrules_the_shift_that_boxes_suggest():
    row = {k: (PERSON + 70 * k * RIGHT, None) for k in range(9)}
    frames = [{k: row[k] for k in range(8)}] * 20 + [{k: row[k] for k in range(1, 9)}] * 20
    assert_an_id_each(ids_by_object(frames, 10, warp=np.eye(2, 3)))


def test_the_default_seldom_loses_to_a_rule_based_preset_on_simple_scenes():
    results = list(compare(range(500_000, 500_150)))
    assert len([scene for scene, own, others in results if own < max(others) - 5]) <= 5
    assert np.mean([own - max(others) for _, own, others in results]) > 5
