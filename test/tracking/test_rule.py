"""The reporting rule: an object that the detector keeps seeing is never hidden."""

import copy
import pickle
import re

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.evaluation.metrics import box_ious
from rat_core.formats.datasets import open_sequences
from rat_core.simulation.clips import simulate_clip, simulate_drive
from rat_core.tracking.learned.associator import LearnedAssociator

A = np.array([100.0, 100, 150, 200])
RIGHT = np.array([1.0, 0, 1, 0])
CARS = np.array([[400.0, 120, 560, 220]]) + np.outer(np.arange(4) * 220, RIGHT)


class Contrary(LearnedAssociator):
    """A network that thinks that nothing is real and nothing matches."""

    def __init__(self):
        super().__init__(None)

    def score(self, graph, table, rows, detections):
        shapes = (len(graph.pairs) + 1, 11), (len(graph.tokens) + 1, 1)
        return [np.full(shape, -20, np.float32) for shape in shapes]


def hidden(tracker, frames):
    """The (object, stamp) of each breach of the rule. A frame is a stamp and rows by object."""
    sightings, breaches, was_reported = {}, [], set()
    for stamp, seen in frames:
        boxes, scores, classes = zip(*seen.values(), strict=True) if seen else ([], [], [])
        reported = tracker.update(boxes, scores, stamp, classes=classes).detection_indices
        for row, name in enumerate(seen):
            times = sightings.setdefault(name, [])
            times.append(stamp)
            is_due = name in was_reported or (len(times) >= 3 and stamp - times[0] >= 0.3 - 1e-9)
            if row in reported:
                was_reported.add(name)
            elif is_due:
                breaches.append((name, stamp))
    return breaches


def random_scene(seed):
    """Objects of any size, speed, class and score in their own lanes, some inside a larger one."""
    rng = np.random.default_rng(seed)
    rate, stride = rng.choice([0.3, 1, 2, 5, 10, 15, 30, 60]), rng.choice([1, 1, 1, 2, 5])
    count, looks = rng.integers(1, 9), 60
    drift = np.interp(range(looks), np.sort(rng.uniform(0, looks, 2)), [1, rng.uniform(0.2, 1)])
    frames, top = [{} for _ in range(looks)], 0.0
    for name in range(count):
        size = np.exp(rng.uniform(np.log(8), np.log(300))) * np.array([1, rng.uniform(0.5, 3)])
        step = size[0] * rng.choice([0, 0.1, 0.5, 2]) * rng.uniform(-1, 1)
        level, label = rng.choice([0.25, 0.3, 0.45, 0.9]), rng.choice(["a", "b", None])
        has_passenger, first = abs(step) < 0.1 * size[0] and rng.random() < 0.4, rng.integers(30)
        for look in range(first, looks):
            box = np.r_[step * look, top, step * look + size[0], top + size[1]]
            score = max(level * drift[look] + rng.normal(0, 0.02), 0.25)
            frames[look][name] = box + np.tile(size, 2) * rng.normal(0, 0.015, 4), score, label
            if has_passenger and look > first + 5:
                inner = box + np.tile(size, 2) * [0.3, 0.3, -0.45, -0.05]
                frames[look][-1 - name] = inner, rng.uniform(0.25, 0.7), "passenger"
        top += size[1] + 5000
    return [
        (index / rate, {} if index % stride else frames[index // stride])
        for index in range(looks * stride)
    ]


@pytest.mark.parametrize("make", [Tracker, lambda: Tracker(Contrary())], ids=["real", "contrary"])
def test_no_object_is_hidden_in_random_scenes(make):
    breaches = {seed: hidden(make(), random_scene(seed)) for seed in range(150)}
    assert {seed: found[:3] for seed, found in breaches.items() if found} == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"match_probability": 0.999, "confirm_probability": 1, "report_probability": 1},
        {"max_hidden": 0},
    ],
)
def test_no_setting_overrides_the_rule(settings):
    frames = [(i / 30, {"walker": (A + 3 * i * RIGHT, 0.3, None)}) for i in range(60)]
    assert hidden(Tracker(**settings), frames) == []


def beside_cars(person, rate=10, seconds=30):
    """Four confident cars, and from the fifth second what `person(frame)` gives."""
    for frame in range(seconds * rate):
        seen = {row: (box, 0.9, "car") for row, box in enumerate(CARS)}
        if frame >= 5 * rate and (row := person(frame - 5 * rate)):
            seen["person"] = row
        yield frame / rate, seen


@pytest.mark.parametrize("rate", [10, 30])
@pytest.mark.parametrize("label", ["person", "car", None])
@pytest.mark.parametrize(
    "score",
    [
        lambda frame: 0.4,
        lambda frame: 0.25,
        lambda frame: 0.4 * (frame % 20 != 1),
        lambda frame: 0.9 if frame < 40 else 0.3,
        lambda frame: 0.4 * (frame % 5 == 0),
        lambda frame: 0.6 * (frame % 10 == 0),
    ],
    ids=["weak", "at the floor", "95%", "fading", "slower detector", "much slower detector"],
)
def test_a_person_beside_confident_cars(rate, label, score):
    frames = beside_cars(lambda i: score(i) and (A + i / rate * RIGHT, score(i), label), rate)
    assert hidden(Tracker(), frames) == []


@pytest.mark.parametrize("rate", [10, 30])
@pytest.mark.parametrize("pattern", ["x..xxxxx", "xxx...xx", "xxx.xx..xxx.x", "xx..xx.x"])
def test_a_few_misses_do_not_restart_the_count(rate, pattern):
    frames = beside_cars(lambda i: pattern[i : i + 1] != "." and (A, 0.4, "person"), rate, 7)
    assert hidden(Tracker(), frames) == []


@pytest.mark.parametrize("rate", [5, 10, 30])
def test_boxes_at_random_places_seldom_line_up(rate):
    tracker, rng, ids = Tracker(), np.random.default_rng(0), set()
    for frame in range(200):
        clutter = A + np.tile(rng.uniform([0, 300], [1800, 1050], (5, 2)), 2)
        ids |= set(tracker.update([*CARS, *clutter], [0.9] * 4 + [0.4] * 5, frame / rate).ids)
    assert len(ids) - len(CARS) <= 5  # of 1,000 boxes


@pytest.mark.parametrize(("every", "factor"), [(1, 1), (5, 1), (1, 0.3)])
def test_an_oncoming_car_is_not_withheld(data, every, factor):
    drive = open_sequences(data / "KITTI", detections="yolox_car")[10].every(every)
    tracker, is_reported = Tracker(), []
    for frame, truth in zip(drive.frames(), drive.truth.split(drive.length), strict=True):
        tracks = tracker.update(frame.boxes, factor * frame.scores, frame.stamp)
        rows = np.flatnonzero(
            (box_ious(frame.boxes, truth.boxes[truth.ids == 3]) > 0.5).any(axis=1)
        )
        is_reported += [row in tracks.detection_indices for row in rows]
    assert len(is_reported) > 4 and all(is_reported[2 if factor == 1 else 3 :])


@pytest.mark.parametrize("score", [0.6, 0.75])
def test_a_person_inside_a_trucks_box(score):
    truck = {"truck": (np.array([0.0, 0, 500, 220]), 0.9, "truck")}
    frames = [
        (i / 10, truck | ({"person": (A, score, "person")} if i > 9 else {})) for i in range(200)
    ]
    assert hidden(Tracker(), frames) == []


@pytest.mark.parametrize("period", [2.5, 10, 33, 1e8])
def test_a_slow_detector_or_stamps_in_other_units_keep_one_id(period):
    tracker = Tracker()
    ids = [tracker.update([A + 5 * i * RIGHT], [0.9], i * period).ids.tolist() for i in range(20)]
    assert ids == [[1]] * 20
    assert ("ms or ns" in (tracker.diagnosis or "")) == (period > 8)


@pytest.mark.parametrize("score", [0.0, 0.1, 5.0])
def test_scores_that_are_all_the_same_hide_nothing(score):
    frames = [
        (i / 10, {k: (CARS[k] + i * RIGHT, score, None) for k in range(3)}) for i in range(50)
    ]
    assert hidden(Tracker(), frames) == []


@pytest.mark.parametrize("frames_with_stray", [{20}, set(range(20, 100))])
@pytest.mark.parametrize("stray", [100.0, -1.0, 1e6])
def test_a_stray_score_hides_no_other_object(frames_with_stray, stray):
    frames = [
        (
            i / 10,
            {"a": (A, 0.8, None), "b": (CARS[0], stray if i in frames_with_stray else 0.9, None)},
        )
        for i in range(100)
    ]
    assert [name for name, _ in hidden(Tracker(), frames) if name == "a"] == []


def test_percent_scores_that_start_with_clutter():
    tracker, rng, false_ids = Tracker(), np.random.default_rng(0), set()
    for frame in range(700):
        clutter = A + np.tile(rng.uniform(300, 1800, (2, 2)), 2)
        real = [A + frame * RIGHT / 10] if frame >= 600 else []
        scores = [*rng.uniform(3, 7, 2), *[90] * len(real)]
        tracks = tracker.update([*clutter, *real], scores, frame / 10)
        false_ids |= set(tracks.ids[tracks.detection_indices != 2])
        assert 2 in tracks.detection_indices or frame < 603
    assert len(false_ids) <= 3  # of 1,400 boxes, a few line up by chance


def shown(tracker, frames, start, factor):
    """The share of confident detections that are reported when scores are multiplied."""
    reported = []
    for frame in frames:
        tracks = tracker.update(frame.boxes, factor * frame.scores, start + frame.stamp)
        reported += [row in tracks.detection_indices for row in np.flatnonzero(frame.scores > 0.6)]
    return np.mean(reported)


@pytest.mark.parametrize("factor", [0.4, 0.3, 0.15])
def test_the_tracker_follows_scores_that_fall(factor):
    frames, tracker = simulate_drive(seed=5, seconds=30, rate=10).frames, Tracker()
    by_day = shown(tracker, frames, 0, 1)
    assert shown(tracker, frames, 30, factor) > by_day - (0.05 if factor > 0.2 else 0.15)


@pytest.mark.parametrize("factor", [0.4, 0.3])
def test_dusk_on_a_real_drive(data, factor):
    sequences = open_sequences(data / "KITTI", detections="yolox_car")
    frames, tracker = list(sequences[20].frames()), Tracker()
    shown(tracker, frames[:600], 0, 1)
    assert shown(tracker, frames[600:], 0, factor) > 0.92


def test_a_class_that_scores_low_is_judged_by_its_own_scores():
    tracker, rng, delays = Tracker(), np.random.default_rng(0), []
    for frame in range(400):  # a new person every 5 s
        person = A + (frame // 50 % 2) * 1500 * RIGHT
        scores, classes = [rng.uniform(0.17, 0.22), *[0.9] * 4], ["person", *["car"] * 4]
        tracks = tracker.update([person, *CARS], scores, frame / 10, classes=classes)
        delays += [frame] * (0 not in tracks.detection_indices)
    assert [frame for frame in delays if frame >= 50 and frame % 50 > 3] == []


@pytest.mark.parametrize(
    ("shift", "scores", "classes"),
    [
        (8, (0.9, 0.4), None),
        (14, (0.9, 0.35), None),
        (3.5, (0.65, 0.55), ("car", "truck")),
        (3.5, (0.8, 0.6), ("car", "truck")),
    ],
)
def test_a_second_box_on_one_object_is_no_track(shift, scores, classes):
    tracker, rng = Tracker(), np.random.default_rng(0)
    for frame in range(200):
        boxes = np.array([A, A + shift * RIGHT]) + frame * RIGHT + rng.normal(0, 0.3, (2, 4))
        tracks = tracker.update(boxes, scores, frame / 10, classes=classes)
        assert tracks.ids.tolist() == [1] or frame < 3


@pytest.mark.parametrize("preset", ["default", "bytetrack"])
def test_crossed_rods_are_two_tracks(preset):
    tracker, rod = Tracker(preset), np.array([100.0, 100, 200, 200])
    for frame in range(30):
        order = [1, -1] if frame % 3 else [-1, 1]
        angles = np.multiply(order, np.pi / 4)
        tracks = tracker.update([rod + frame * RIGHT] * 2, [0.9, 0.9], frame / 10, angles=angles)
        by_angle = dict(zip(np.take(order, tracks.detection_indices), tracks.ids, strict=True))
        if frame == 3:
            first = by_angle
        assert frame < 3 or (len(by_angle) == 2 and by_angle == first)


def test_confidence_tells_doubt_and_fades_while_hidden():
    tracker = Tracker()
    for stamp, seen in beside_cars(lambda _: (A, 0.27, "car"), seconds=8):
        boxes, scores, _ = zip(*seen.values(), strict=True)
        tracks = tracker.update(boxes, scores, stamp)
    by_row = tracks.confidences[np.argsort(tracks.detection_indices)]
    assert 0 < by_row[4] < by_row[:4].min() - 0.1 and 0.9 < by_row[0] <= 1
    assert tracker.predict(stamp + 1.1).confidences == pytest.approx(tracks.confidences / 2)


@pytest.mark.parametrize(
    ("preset", "frame", "cause"),
    [
        ("default", lambda i: ([[100, 100, 50, 80]], [0.9], i / 10), "x2 > x1"),
        ("default", lambda i: ([A + 900 * i * RIGHT], [0.9], i / 10), "steadily"),
        ("default", lambda i: ([A + 900 * i * RIGHT], [0.01 + i / 200], i / 10), "needs 0.25"),
        ("default", lambda i: ([A], [0.9], 5.0), "stamps do not advance"),
        ("bytetrack", lambda i: ([A], [0.5], i / 10), "0.50 on a scale of 0 to 1.*needs 0.7"),
    ],
)
def test_the_diagnosis_says_why_there_are_no_tracks(preset, frame, cause):
    tracker = Tracker(preset)
    assert tracker.diagnosis is None
    for index in range(20):
        tracker.update(*frame(index))
    assert re.search(cause, tracker.diagnosis)
    for index in range(5):
        tracker.update([A], [0.9], 6 + index / 10)
    assert tracker.diagnosis is None


def test_an_empty_road_needs_no_diagnosis():
    tracker = Tracker()
    for frame in range(50):
        assert len(tracker.update(None, None, frame / 10)) == 0
    assert tracker.diagnosis is None


@pytest.mark.parametrize("preset", ["default", "bytetrack", "ocsort-stram", "ueanet"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_copy_carries_on_like_the_original(preset, clone):
    frames, tracker = simulate_clip(2, "street", cues=False).frames[:120], Tracker(preset)

    def run(tracker, frames):
        looks = [np.eye(64)[f.identities % 64] if preset != "bytetrack" else None for f in frames]
        outputs = [
            tracker.update(f.boxes, f.scores, f.stamp, embeddings=e, classes=["a"] * len(f.boxes))
            for f, e in zip(frames, looks, strict=True)
        ]
        return [(t.ids.tolist(), t.boxes.tolist(), t.classes.tolist()) for t in outputs]

    run(tracker, frames[:60])
    twin = clone(tracker)
    expected = run(tracker, frames[60:])
    assert run(twin, frames[60:]) == expected and expected[-1][0]
