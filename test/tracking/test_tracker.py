import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rat_core import InputError, Tracker
from rat_core.simulation.clips import simulate_clip
from rat_core.tracking.settings import PRESETS

A = [100, 100, 150, 200]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"boxes": [[1, 2, 3]]}, r"boxes must have shape \(N, 4\).*\(1, 3\)"),
        ({"boxes": A}, "boxes must have shape"),
        ({"boxes": [["a", 1, 2, 3]]}, "boxes must be an array of numbers"),
        ({"boxes": None}, "boxes must"),
        ({"scores": [0.9, 0.9]}, r"scores must have shape \(1,\)"),
        ({"stamp": None}, "stamp must be"),
        ({"stamp": np.nan}, "stamp must be a finite"),
        ({"classes": [1, 2]}, "classes must have shape"),
        ({"classes": [1.5]}, "classes must be integers or strings"),
        ({"classes": [{}]}, "classes must be integers or strings"),
        ({"warp": np.eye(2)}, "warp must be a 2 x 3"),
        ({"embeddings": np.ones((2, 8))}, r"embeddings must have shape \(1, size\)"),
        ({"marks": [[1, 2]]}, "marks must have shape"),
        ({"image_size": (0, 5)}, "image_size must be"),
        ({"image": np.zeros(9)}, "image must"),
        ({"boxes": np.ones((10_001, 4)), "scores": np.ones(10_001)}, "more than max_detections"),
    ],
)
def test_a_wrong_argument_is_named_and_changes_nothing(arguments, cause):
    tracker = Tracker()
    tracker.update([A], [0.9], 0)
    with pytest.raises(InputError, match=cause):
        tracker.update(**{"boxes": [A], "scores": [0.9], "stamp": 0.1, **arguments})
    assert tracker.update([A], [0.9], 0.1).ids.tolist() == [1]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"preset": "sort"}, "no preset 'sort'; choose from default"),
        ({"max_hiden": 1}, "no setting 'max_hiden'; try max_hidden"),
        ({"max_hidden": -1}, "max_hidden must be a number from 0"),
        ({"first_id": 1.5}, "first_id must be an integer"),
        ({"backend": "tpu"}, "no back end 'tpu'"),
        ({"preset": "bytetrack", "backend": "tpu"}, "no back end 'tpu'"),
        ({"model": "absent.onnx"}, "cannot read the model absent.onnx"),
        ({"model": __file__}, "not an ONNX model"),
    ],
)
def test_a_wrong_setting_is_named(keywords, cause):
    with pytest.raises(InputError, match=cause):
        Tracker(**keywords)


def test_predict_changes_nothing_and_includes_hidden_tracks():
    asked, unasked = Tracker(), Tracker()
    for frame in simulate_clip(1, "street").frames[:60]:
        asked.predict(frame.stamp + 1)
        tracks = asked.update(frame.boxes, frame.scores, frame.stamp)
        assert np.array_equal(
            tracks.boxes, unasked.update(frame.boxes, frame.scores, frame.stamp).boxes
        )
    assert len(tracks) > 0
    asked.update([], [], frame.stamp + 0.1)
    hidden = asked.predict(frame.stamp + 0.2)
    assert set(tracks.ids) <= set(hidden.ids)
    assert (hidden.unseen > 0.19).all() and (hidden.detection_indices == -1).all()
    assert len(asked.predict(frame.stamp + 60)) == 0


def test_configure_keeps_tracks_and_takes_effect():
    tracker = Tracker(first_id=500)
    tracker.update([A], [0.9], 0)
    tracker.configure(max_hidden=0.2)
    assert tracker.update([A], [0.9], 0.1).ids.tolist() == [500]
    assert len(tracker.predict(0.4)) == 0


def test_a_supplied_warp_carries_tracks_through_a_jolt():
    tracker, boxes = Tracker(), np.array([A, A]) + np.array([[0], [300]]) * [1, 0, 1, 0]
    for frame in range(20):
        tracker.update(boxes, [0.9, 0.9], frame / 30, warp=np.eye(2, 3))
    tracks = tracker.update(
        boxes + np.array([300, 0, 300, 0]), [0.9, 0.9], 0.67, warp=[[1, 0, 300], [0, 1, 0]]
    )
    assert dict(zip(tracks.detection_indices, tracks.ids, strict=True)) == {0: 1, 1: 2}


@pytest.mark.parametrize("preset", ["default", "bytetrack"])
def test_a_large_crowd_keeps_its_ids(preset):
    tracker, generator = Tracker(preset), np.random.default_rng(0)
    corners = np.stack(np.meshgrid(np.arange(60) * 90.0, np.arange(50) * 150.0), -1).reshape(-1, 2)
    corners[0] = 1e8
    seen = set()
    for frame in range(6):
        at = corners + frame * 3 + generator.normal(0, 0.5, corners.shape)
        tracks = tracker.update(
            np.c_[at, at + np.array([40, 100])], np.full(len(at), 0.9), frame / 30
        )
        seen |= set(zip(tracks.detection_indices.tolist(), tracks.ids.tolist(), strict=True))
    assert len(seen) == len(tracks) == len(corners)


ordinary = st.floats(0, 300)
numbers = st.one_of(ordinary, ordinary, ordinary, st.floats())
rows = st.lists(
    st.tuples(numbers, numbers, numbers, numbers, st.one_of(st.floats(0, 1), numbers)), max_size=6
)
steps = st.one_of(st.floats(0.01, 0.2), st.floats(-3, 3), st.floats(-1e12, 1e12))


@pytest.mark.parametrize("preset", PRESETS)
@settings(max_examples=40)
@given(frames=st.lists(st.tuples(rows, steps, st.integers(1, 4)), max_size=8))
def test_any_numbers_give_unique_ids_and_finite_tracks(preset, frames):
    tracker, stamp = Tracker(preset), 0.0
    for values, step, repeats in frames:
        table = np.array(values).reshape(-1, 5)
        with np.errstate(all="ignore"):
            boxes = np.c_[table[:, :2], table[:, :2] + table[:, 2:4]]
        for _ in range(repeats):
            stamp += step
            seen = tracker.update(boxes, table[:, 4], stamp)
            assert len(set(seen.detection_indices)) == len(seen)
            for tracks in (seen, tracker.predict(stamp + 0.5)):
                assert len(set(tracks.ids)) == len(tracks) and (tracks.ids >= 1).all()
                assert np.isfinite(tracks.boxes).all() and np.isfinite(tracks.velocities).all()
                assert (tracks.boxes[:, 2:] > tracks.boxes[:, :2]).all()


@pytest.mark.parametrize("preset", ["default", "bytetrack"])
@settings(max_examples=8)
@given(seed=st.integers(0, 1000), power=st.integers(-8, 8), shift=st.integers(-(2**20), 2**20))
def test_reordering_scaling_and_time_shifts_change_no_id(preset, seed, power, shift):
    plain, changed, generator = Tracker(preset), Tracker(preset), np.random.default_rng(seed)
    for frame in simulate_clip(seed).frames[:60]:
        stamp, order = round(frame.stamp * 1024) / 1024, generator.permutation(len(frame.boxes))
        expected = plain.update(frame.boxes, frame.scores, stamp)
        tracks = changed.update(frame.boxes[order] * 2.0**power, frame.scores[order], stamp + shift)
        assert tracks.ids.tolist() == expected.ids.tolist()
        assert tracks.boxes == pytest.approx(expected.boxes * 2.0**power)
