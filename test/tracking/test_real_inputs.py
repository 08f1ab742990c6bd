"""What real detectors and clocks send, through the public interface with default settings."""

import logging

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.simulation.clips import simulate_drive

A = np.array([100.0, 100, 150, 200])
RIGHT = np.array([1.0, 0, 1, 0])


@pytest.fixture(params=["default", "bytetrack"])
def preset(request):
    return request.param


@pytest.fixture
def tracker(preset):
    return Tracker(preset)


@pytest.fixture(scope="module")
def drive():
    return simulate_drive(seed=3, seconds=6).frames


def see(tracker, boxes, start, frames=10, scores=None, rate=30, **keywords):
    """Show the same boxes for some frames, and return the last tracks."""
    scores = [0.9] * len(boxes) if scores is None else scores
    for frame in range(frames):
        tracks = tracker.update(boxes, scores, stamp=start + frame / rate, **keywords)
    return tracks


def follow(tracker, frames, box=lambda b: b, score=lambda s: s, stamp=lambda t: t):
    """Each frame's {row: id}."""
    outputs = (tracker.update(box(f.boxes), score(f.scores), stamp(f.stamp)) for f in frames)
    return [dict(zip(t.detection_indices.tolist(), t.ids.tolist(), strict=True)) for t in outputs]


def agreement(first, second):
    pairs = list(zip(first, second, strict=True))
    return sum(len(a.items() & b.items()) for a, b in pairs) / sum(len(a | b) for a, b in pairs)


@pytest.mark.parametrize("nothing", [[], np.zeros((0, 4)), np.array([])])
def test_empty_frames_report_nothing(tracker, nothing):
    assert len(tracker.update(nothing, [], stamp=0)) == 0
    assert see(tracker, [A], 0.1).ids.tolist() == [1]
    empty = tracker.update(nothing, [], stamp=0.45, classes=[])
    assert empty.accepted and empty.boxes.shape == (0, 4)
    assert tracker.predict(0.45).ids.tolist() == [1]


@pytest.mark.parametrize("empty_frames", [0, 300])
def test_ten_seconds_of_absence_gives_a_new_id(tracker, empty_frames):
    see(tracker, [A], 0)
    if empty_frames:
        see(tracker, [], 0.4, empty_frames)
    assert see(tracker, [A], 10.5).ids.tolist() == [2]


def test_bad_rows_are_dropped_and_counted(preset, drive):
    bad = [[5, 5, 5, 9], [9, 9, 2, 20], [np.nan, 0, 5, 5], [0, 0, np.inf, 5], [0, 0, 1e300, 5], A]
    scores = [0.9] * 5 + [np.nan]
    tracker = Tracker(preset)
    dirty = follow(tracker, drive, lambda b: np.r_[bad, b], lambda s: np.r_[scores, s])
    clean = follow(Tracker(preset), drive)
    assert dirty == [{row + len(bad): id for row, id in frame.items()} for frame in clean]
    assert tracker.counters.dropped_rows == len(bad) * len(drive)


def test_a_shrinking_box_coasts_with_a_positive_size(tracker):
    for frame, side in enumerate(np.linspace(100, 1, 30)):
        tracker.update([[0, 0, side, side]], [0.9], frame / 30)
    for frame in range(30, 70):
        tracker.update([], [], frame / 30)
        boxes = tracker.predict(frame / 30 + 0.2).boxes
        assert len(boxes) and np.isfinite(boxes).all() and (boxes[:, 2:] > boxes[:, :2]).all()


def test_trackers_do_not_affect_each_other(preset, drive):
    alone = follow(Tracker(preset), drive)
    first, second, together = Tracker(preset), Tracker(preset), []
    for index, frame in enumerate(drive):
        together += follow(first, [frame])
        see(second if index != 50 else Tracker(preset), [A], index, 1)
    assert together == alone


def test_reset_reuses_no_id(tracker):
    see(tracker, [A], 5)
    tracker.reset()
    assert len(tracker.predict(5.3)) == 0
    assert see(tracker, [A], 0).ids.tolist() == [2]


@pytest.mark.parametrize(
    ("labels", "settled"),
    [
        (["truck"] * 5 + ["car"] * 2 + ["truck"] * 5, "truck"),
        (["person"] + ["car"] * 20, "car"),
        ([7] * 5 + [2] * 2 + [7] * 5, 7),
        (["a", "b", "c", "d"] + ["e"] * 6, "e"),
    ],
)
def test_class_flicker_keeps_the_id_and_settles(tracker, labels, settled):
    outputs = [tracker.update([A], [0.9], i / 30, classes=[each]) for i, each in enumerate(labels)]
    assert {id for tracks in outputs for id in tracks.ids} == {1}
    assert outputs[-1].classes.tolist() == [settled]


def test_a_person_on_a_bicycle_is_two_tracks(tracker):
    tracks = see(tracker, [A, [90, 140, 165, 215]], 0, classes=["person", "bicycle"])
    assert sorted(tracks.classes) == ["bicycle", "person"]


def test_a_gap_keeps_the_id_and_velocity_is_in_pixels_per_second(tracker):
    for frame in [*range(20), *range(28, 40)]:
        tracks = tracker.update([A + 10 * frame * RIGHT], [0.9], frame / 30)
    assert tracks.ids.tolist() == [1]
    assert tracks.velocities[0] == pytest.approx([300, 0], abs=10)
    assert tracks.boxes[0] == pytest.approx(A + 390 * RIGHT, abs=1)
    assert tracks.ages[0] == pytest.approx(39 / 30)
    assert tracker.predict(1.8).boxes[0] == pytest.approx(A + 540 * RIGHT, abs=5)


@pytest.mark.parametrize("stamp", [lambda t: round(t / 1.5, 3), lambda t: t / 1.5 + 1.79e9])
def test_rounded_and_epoch_stamps(preset, drive, stamp):
    exact = follow(Tracker(preset), drive, stamp=lambda t: t / 1.5)
    assert agreement(exact, follow(Tracker(preset), drive, stamp=stamp)) > 0.98


@pytest.mark.parametrize(
    ("side", "step", "rate"), [(40, 60, 5), (40, -60, 5), (60, 90, 10), (30, 45, 2)]
)
@pytest.mark.parametrize("direction", [RIGHT, 1 - RIGHT])
def test_a_lone_box_that_never_overlaps_itself_is_one_track(side, step, rate, direction):
    tracker, box = Tracker(), np.array([1000, 1000, 1000 + side, 1000 + side])
    outputs = [tracker.update([box + i * step * direction], [0.9], i / rate) for i in range(12)]
    assert [tracks.ids.tolist() for tracks in outputs[2:]] == [[1]] * 10


def test_late_and_repeated_stamps_are_dropped_and_counted(tracker):
    outputs = [tracker.update([A], [0.9], stamp) for stamp in (1.0, 1.1, 1.08, 1.2, 1.2, 1.3)]
    assert [tracks.ids.tolist() for tracks in outputs] == [[1], [1], [], [1], [], [1]]
    assert [tracks.accepted for tracks in outputs] == [True, True, False, True, False, True]
    assert tracker.counters.late_frames == 2


def test_a_looping_bag_restarts_once(tracker, caplog):
    see(tracker, [A], 100, 400, rate=10)
    with caplog.at_level(logging.WARNING):
        assert see(tracker, [A], 100).ids.tolist() == [2]
    assert len(caplog.records) == tracker.counters.clock_restarts == 1


@pytest.mark.parametrize("offset", [-1e9, -50, 0.9, 50, 1e9])
@pytest.mark.parametrize("repeats", [1, 2])
def test_wild_stamps_lose_no_track(tracker, offset, repeats):
    see(tracker, [A], 100)
    for turn in range(repeats):
        tracker.update([A], [0.9], 100.35 + turn + offset)
        assert see(tracker, [A], 100.37 + turn, 1).ids.tolist() == [1]
        see(tracker, [A], 100.4 + turn, 28)
    assert tracker.counters.late_frames == repeats


def test_the_order_of_rows_does_not_matter(preset, drive):
    generator, ordered, shuffled = np.random.default_rng(0), Tracker(preset), Tracker(preset)
    for frame in drive:
        order = generator.permutation(len(frame.boxes))
        expected = ordered.update(frame.boxes, frame.scores, frame.stamp, classes=frame.classes)
        tracks = shuffled.update(
            frame.boxes[order], frame.scores[order], frame.stamp, classes=frame.classes[order]
        )
        assert tracks.ids.tolist() == expected.ids.tolist()
        assert np.array_equal(tracks.boxes, expected.boxes)
        assert order[tracks.detection_indices].tolist() == expected.detection_indices.tolist()


def test_the_same_box_twice_is_one_track(tracker):
    tracks = see(tracker, [A, A + 0.3], 0, scores=[0.8, 0.9], classes=["car", "truck"])
    assert (tracks.classes.tolist(), tracks.detection_indices.tolist()) == (["truck"], [1])
    assert tracker.counters.merged_rows == 10


@pytest.mark.parametrize("scale", [(1 / 1920, 1 / 1080), (1 / 3, 1 / 3), (2, 2)])
def test_the_pixel_scale_does_not_matter(preset, drive, scale):
    scaled = follow(Tracker(preset), drive, box=lambda boxes: boxes * (scale * 2))
    assert scaled == follow(Tracker(preset), drive)


@pytest.mark.parametrize(
    "habit",
    [
        np.ones_like,
        lambda s: 0.9 + s / 10,
        lambda s: s / 2,
        lambda s: s / 2.5,
        lambda s: 100 * s,
        lambda s: np.log(s / (1 - s)),
        lambda s: 4 * s - 2,
    ],
)
def test_any_scale_of_scores_gives_sensible_tracks(drive, habit):
    frames = [
        f._replace(boxes=f.boxes[f.scores > 0.4], scores=f.scores[f.scores > 0.4]) for f in drive
    ]
    usual, found = follow(Tracker(), frames), follow(Tracker(), frames, score=habit)
    shared = sum(len(a.keys() & b.keys()) for a, b in zip(usual, found, strict=True))
    assert shared > 0.75 * sum(map(len, usual))
    assert len({id for f in found for id in f.values()}) < 1.6 * len(
        {id for f in usual for id in f.values()}
    )


def test_any_kind_of_array_gives_the_same_tracks(preset, drive):
    torch = pytest.importorskip("torch")
    frames = [frame._replace(boxes=frame.boxes.round()) for frame in drive]
    copies = [frame.boxes.copy() for frame in frames]
    expected = follow(Tracker(preset), frames)
    for convert in (
        np.ndarray.tolist,
        lambda boxes: boxes.astype(np.int32),
        lambda boxes: boxes.astype(np.float32),
        lambda boxes: boxes.repeat(2, axis=1)[:, ::2],
        lambda boxes: np.broadcast_to(boxes, boxes.shape),
        torch.from_numpy,
    ):
        assert follow(Tracker(preset), frames, box=convert) == expected
    assert all(np.array_equal(f.boxes, copy) for f, copy in zip(frames, copies, strict=True))


@pytest.mark.parametrize(
    ("scale", "traffic", "flicker"), [(1, True, 0.3), (100, True, 0.7), (1, False, 0.5)]
)
def test_clutter_on_an_empty_road_never_becomes_a_track(drive, scale, traffic, flicker):
    tracker, generator = Tracker(), np.random.default_rng(1)
    follow(tracker, drive if traffic else [], score=lambda scores: scale * scores)
    spots = np.tile(generator.uniform(0, 900, (4, 2)), 2) + A
    for frame in range(6000):
        elsewhere = np.tile(generator.uniform(0, 900, (1, 2)), 2) + A
        boxes = np.r_[spots[generator.random(4) < flicker], elsewhere]
        boxes += generator.normal(0, 1.5, boxes.shape)
        scores = scale * generator.uniform(0.05, 0.3, len(boxes))
        assert len(tracker.update(boxes, scores, 9 + frame / 10)) == 0


@pytest.mark.parametrize("rate", [10, 30])
@pytest.mark.parametrize("weak", [0.48, 0.5, 0.6])
def test_a_steady_weak_object_is_reported_promptly(rate, weak):
    tracker, boxes = Tracker(), [A + 200 * place * RIGHT for place in range(4)]
    see(tracker, boxes[:3], 0, 5 * rate, [0.95] * 3, rate)
    for frame in range(5 * rate):
        tracks = tracker.update(boxes, [0.95, 0.95, 0.95, weak], 5 + frame / rate)
        assert len(tracks) == 4 or frame / rate < 0.3


@pytest.mark.parametrize("rate", [5, 30])
def test_one_frame_false_alarms_use_up_no_ids(tracker, rate):
    see(tracker, [A], 0, 1)
    for frame in range(1, 100):
        alarm = A + np.tile([300 + 400 * (frame * 3 % 7), 300 * (frame % 5)], 2)
        assert tracker.update([A, alarm], [0.9, 0.9], frame / rate).ids.tolist() == [1]
    assert sorted(see(tracker, [A, A + 3000], 100 / rate, rate=rate).ids) == [1, 2]


def test_short_lived_objects_leave_nothing_behind(tracker):
    sizes = []
    for frame in range(3000):
        boxes = [A + np.tile([200 * (life % 50), 0], 2) for life in (frame // 6, frame // 6 + 25)]
        tracker.update(boxes, [0.9, 0.9], frame / 30, classes=[f"a{frame}", f"b{frame}"])
        sizes.append(len(tracker._state.table.tracks))
    assert sizes[-1] == sizes[300]
    assert len(tracker._state.labels._codes) < 4300
