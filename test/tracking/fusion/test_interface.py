"""Bad input, settings, copies and models."""

import copy
import pickle

import numpy as np
import pytest

from rat_core import Camera, InputError, Tracker, Tracker3D
from rat_core.runtime.model_file import shipped_models

BOX = [10.0, 2, 0.8, 4, 1.7, 1.5, 0]
MATRIX = [[720, 0, 620], [0, 720, 190], [0, 0, 1]]
LIDAR = {"boxes": [BOX], "scores": [0.9], "stamp": 9.0}
CAMERA = LIDAR | {"boxes": [[500, 180, 600, 260]], "camera": Camera(MATRIX, (1240, 380))}


def drive(rig, frames):
    for frame in frames:
        boxes = [rig.car(15 + frame / 2, 2), rig.person(9, -3)]
        rig.lidar(boxes, frame / 10)
        tracks = rig.look(boxes, frame / 10, embeddings=np.eye(2))
    return tracks.ids.tolist(), tracks.boxes.tolist(), tracks.covariances.tolist()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (LIDAR | {"boxes": [BOX[:6]]}, r"shape \(N, 7\)"),
        (LIDAR | {"scores": [0.9, 0.8]}, "scores must"),
        (LIDAR | {"stamp": np.nan}, "stamp must"),
        (LIDAR | {"pose": np.eye(3)}, "4 x 4"),
        (LIDAR | {"pose": np.diag([2, 1, 1, 1])}, "rigid"),
        (LIDAR | {"pose": np.diag([1, -1, 1, 1])}, "rigid"),
        (LIDAR | {"pose": np.eye(4) + np.eye(4, k=-3)}, "rigid"),
        (LIDAR | {"pose": np.full((4, 4), np.nan)}, "rigid"),
        (LIDAR | {"velocities": [1, 2, 3]}, "velocities must"),
        (LIDAR | {"classes": ["car", "car"]}, "classes must"),
        (LIDAR | {"sensor": None}, "sensor must"),
        (LIDAR | {"sensor": "camera"}, "another name"),
        (LIDAR | {"boxes": np.ones((10_001, 7)), "scores": np.ones(10_001)}, "max_detections"),
        (CAMERA | {"boxes": [BOX]}, r"shape \(N, 4\)"),
        (CAMERA | {"camera": MATRIX}, "Camera"),
        (CAMERA | {"pose": np.eye(4)}, "optical frame"),
        (CAMERA | {"depth": np.ones((4, 4, 3))}, "depth must"),
        (CAMERA | {"positions": [[1, 2]]}, "positions must"),
        (CAMERA | {"embeddings": np.eye(3)}, "embeddings must"),
        (CAMERA | {"image": "a picture"}, "image"),
        (CAMERA | {"image_tracks": [1]}, "image_tracks must"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(new_rig, arguments, cause):
    rig = new_rig()
    drive(rig, range(5))
    untouched = copy.deepcopy(rig)
    with pytest.raises(InputError, match=cause):
        (rig.tracker.update_camera if "camera" in arguments else rig.tracker.update)(**arguments)
    assert drive(rig, range(5, 8)) == drive(untouched, range(5, 8))


@pytest.mark.parametrize(
    ("matrix", "size", "height", "cause"),
    [
        (np.eye(4), (640, 480), None, "3 x 3"),
        (np.transpose(MATRIX), (640, 480), None, r"\[0, 0, 1\]"),
        (np.zeros((3, 3)), (640, 480), None, "not calibrated"),
        (MATRIX, (640, -480), None, "size"),
        (MATRIX, 640, None, "size"),
        (MATRIX, (640, 480), -1.0, "height"),
    ],
)
def test_a_bad_camera_is_refused(matrix, size, height, cause):
    with pytest.raises(InputError, match=cause):
        Camera(matrix, size, height=height)


def test_a_height_in_the_place_of_the_lens_is_refused():
    with pytest.raises(InputError, match="height="):
        Camera(MATRIX, (1240, 380), 1.6)


@pytest.mark.parametrize(
    ("size", "left", "cause"),
    [((640, 380), 900, "a box"), ((320, 240), 100, "the principal point"), ((0, 0), 900, None)],
)
def test_an_image_size_that_cannot_be_right_is_named(size, left, cause):
    tracker = Tracker3D()
    tracker.update_camera([[left, 180, left + 50, 230]], [0.9], 0.0, Camera(MATRIX, size))
    assert tracker.diagnosis.startswith(f"camera: {cause}") if cause else not tracker.diagnosis


def test_bad_rows_are_dropped_and_counted(rig):
    boxes = np.tile(BOX, (12, 1))
    boxes[range(7), range(7)] = np.nan
    boxes[7, 3], boxes[8, 0], boxes[9, 2] = -4, np.inf, 1e300
    scores = np.r_[np.full(10, 0.9), np.nan, 0.9]
    for frame in range(5):
        tracks = rig.tracker.update(boxes, scores, frame / 10)
    assert tracks.detection_indices.tolist() == [11]
    assert rig.tracker.counters.dropped_rows == rig.tracker.sensors["lidar"].dropped_rows == 55


def test_no_boxes_and_repeated_stamps(rig):
    assert rig.tracker.update(None, None, 0.0).boxes.shape == (0, 7)
    assert rig.tracker.update_camera([], [], 0.0, rig.camera, classes=[]).accepted
    assert not rig.tracker.update([BOX], [0.9], 0.0).accepted
    assert rig.tracker.counters.late_frames == 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_goes_on_alike_and_apart(rig, clone):
    drive(rig, range(6))
    twin = copy.copy(rig)
    twin.tracker, twin.random = clone(rig.tracker), clone(rig.random)
    assert drive(rig, range(6, 12)) == drive(twin, range(6, 12))


def test_settings_and_reset():
    tracker = Tracker3D(first_id=100, max_hidden=0.5)
    for frame in range(5):
        tracker.update([BOX], [0.9], frame / 10)
    assert tracker.predict(0.8).ids.tolist() == [100] and not len(tracker.predict(1.0))
    tracker.reset()
    assert [tracker.update([BOX], [0.9], frame / 10).ids.tolist() for frame in range(5)][-1] == [
        101
    ]
    with pytest.raises(InputError, match="trusts_yaw"):
        tracker.configure_sensor("lidar", trusts_yaw="no")


def test_presets_and_models_are_checked():
    models = shipped_models()
    with pytest.raises(InputError, match="no preset 'bytetrack'"):
        Tracker3D("bytetrack")
    with pytest.raises(InputError, match="no network"):
        Tracker3D("rules", model=models["metres"])
    with pytest.raises(InputError, match="associator-3d is needed"):
        Tracker3D(model=models["default"])
    with pytest.raises(InputError, match="associator is needed"):
        Tracker(model=models["metres"])
