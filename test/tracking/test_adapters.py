"""supervision's and Ultralytics' objects in and out."""

import copy
import subprocess
import sys

import numpy as np
import pytest

from rat_core import InputError, Tracker

sv = pytest.importorskip("supervision")

NAMES = np.array(["car", "person", "dog"])


def walking(frame):
    """Three objects' boxes and which is which, in another order in each frame."""
    which = np.random.default_rng(frame).permutation(3)
    return (100 * which + 2.0 * frame)[:, None] + np.array([10, 10, 50, 90]), which


def detections_at(frame, **changes):
    boxes, which = walking(frame)
    fields = {
        "confidence": 0.9 - which / 10,
        "class_id": which,
        "mask": np.eye(3, dtype=bool)[which][:, None],
        "data": {"class_name": NAMES[which], "note": [f"object {each}" for each in which]},
        "metadata": {"camera": "front"},
    }
    return sv.Detections(boxes, **fields | changes)


@pytest.mark.parametrize("method", ["update", "update_with_detections"])
def test_detections_come_back_whole_with_the_ids_that_arrays_get(method):
    tracker, plain = Tracker(frame_rate=10), Tracker()
    for frame in range(8):
        given = detections_at(frame)
        tracked = getattr(tracker, method)(given)
        assert given == detections_at(frame)
        tracks = plain.update(given.xyxy, given.confidence, frame / 10, classes=given.class_id)
        given.tracker_id = np.zeros(3, int)
        given.tracker_id[tracks.detection_indices] = tracks.ids
        assert tracked == given[given.tracker_id > 0]
    assert len(tracked) == 3
    assert tracker.predict(0.7).velocities == pytest.approx(plain.predict(0.7).velocities)


def test_rows_without_a_track_are_left_out_with_their_masks_and_data():
    tracker = Tracker()
    for frame in range(12):
        given = detections_at(frame)
        given.xyxy[given.class_id == 1] = np.nan
        tracked = tracker.update_with_detections(given)
    assert sorted(tracked["class_name"]) == ["car", "dog"]
    assert tracked.mask[:, 0].argmax(axis=1).tolist() == tracked.class_id.tolist()


@pytest.mark.parametrize("missing", ["confidence", "class_id"])
def test_a_missing_field_stays_missing(missing):
    tracker = Tracker()
    for frame in range(12):
        tracked = tracker.update_with_detections(detections_at(frame, **{missing: None}))
    assert sorted(tracked.tracker_id) == [1, 2, 3]
    assert getattr(tracked, missing) is None
    expected = NAMES.tolist() if missing == "class_id" else [0, 1, 2]
    assert set(tracker.predict(0.4).classes) == set(expected)


def test_empty_frames_count_as_time_and_can_be_annotated():
    tracker = Tracker(frame_rate=5)
    for frame in range(5):
        tracker.update_with_detections(detections_at(frame), stamp=100 + frame / 5)
    for _ in range(3):
        tracked = tracker.update_with_detections(sv.Detections.empty())
    assert tracked.tracker_id.shape == (0,)
    sv.BoxAnnotator(color_lookup=sv.ColorLookup.TRACK).annotate(np.zeros((9, 9, 3), "u1"), tracked)
    assert tracker.predict(101.4).unseen == pytest.approx([0.6] * 3)


def test_rotated_objects_that_cross_stay_apart():
    bar = np.array([[0, 5], [5, 0], [100, 95], [95, 100]], float)
    corners = np.stack([bar, [100, 0] + bar * [-1, 1]])
    given = sv.Detections(np.tile([0.0, 0, 100, 100], (2, 1)), data={"xyxyxyxy": corners})
    tracker = Tracker()
    for _ in range(12):
        tracked = tracker.update_with_detections(given)
    assert len(set(tracked.tracker_id)) == 2


class Boxes:
    """A stand-in for Ultralytics' boxes, whose licence keeps it out of the requirements."""

    def __init__(self, data, orig_shape):
        self.data, self.orig_shape = data, orig_shape
        self.xyxy, self.conf, self.cls = data[:, :4], data[:, -2], data[:, -1]
        self.id = data[:, 4] if data.shape[1] == 7 else None

    def cpu(self):
        return self

    def numpy(self):
        return Boxes(np.asarray(self.data), self.orig_shape)


class Results:
    orig_shape = (320, 400)
    orig_img = np.zeros((*orig_shape, 3), np.uint8)

    def __init__(self, table, keypoints):
        self.boxes, self.keypoints = Boxes(table, self.orig_shape), keypoints

    def __getitem__(self, rows):
        return Results(self.boxes.data[rows], self.keypoints[rows])


@pytest.mark.parametrize("first_id", [1, 2**24 + 1])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_results_get_exact_ids_in_their_own_kind_of_array(library, first_id):
    arrays, tracker, seen = pytest.importorskip(library), Tracker(first_id=first_id), set()
    for frame in range(12):
        boxes, which = walking(frame)
        table = np.column_stack([boxes, [0.9] * 3, which]).astype(np.float16)
        tracked = tracker.update(Results(arrays.asarray(table), which))
        seen |= set(zip(tracked.keypoints.tolist(), tracked.boxes.id.tolist(), strict=True))
    assert isinstance(tracked.boxes.data, type(arrays.asarray(table)))
    assert tracked.boxes.cls.tolist() == tracked.keypoints.tolist()
    assert sorted(track for _, track in seen) == [first_id, first_id + 1, first_id + 2]
    again = copy.deepcopy(tracker).update(tracked)
    assert again.boxes.data.tolist() == tracked.boxes.data.tolist()


def test_mistakes_are_named():
    with pytest.raises(InputError, match=r"model\(image\)\[0\]; not a list"):
        Tracker().update([Results(np.zeros((0, 6)), None)])
    with pytest.raises(InputError, match="Results; not a ndarray"):
        Tracker().update_with_detections(np.zeros((1, 4)))
    with pytest.raises(InputError, match="stamp must be a time"):
        Tracker().update([[0, 0, 1, 1]], [1])
    with pytest.raises(InputError, match="frame_rate must be"):
        Tracker(frame_rate=0)


def test_the_tracker_imports_none_of_these_packages():
    check = "assert not {'supervision', 'ultralytics', 'pandas'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-c", f"import sys; from rat_core import *; {check}"], check=True
    )
