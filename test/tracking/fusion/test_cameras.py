"""Positions in metres from image boxes."""

import numpy as np
import pytest

from rat_core import Camera, Tracker
from rat_core.simulation.rigs import mounted


def squared_sigmas(tracks, truth):
    error = tracks.boxes[0, :2] - truth[:2]
    return error @ np.linalg.solve(tracks.covariances[0, :2, :2], error)


def test_a_person_cut_by_the_lower_edge_is_near_and_covered(rig):
    person = rig.person(3.2, 0.8)
    for frame in range(10):
        tracks = rig.look([person], frame / 10)
        if len(tracks):
            assert tracks.boxes[0, 0] == pytest.approx(3.2, abs=1.0)
            assert squared_sigmas(tracks, person) < 5.99
    assert len(tracks) == 1


def test_parked_cars_are_still_and_have_their_centres_and_sizes(rig):
    cars = [rig.car(45, 4), rig.car(52, -4)]
    for frame in range(30):
        tracks = rig.look(cars, frame / 10, x=frame)
    order = np.argsort(tracks.detection_indices)
    assert np.linalg.norm(tracks.velocities, axis=1).max() < 0.3
    assert tracks.boxes[order, :2] == pytest.approx(np.array(cars)[:, :2], abs=1.0)
    assert tracks.boxes[order, 3:6] == pytest.approx(np.array(cars)[:, 3:6], abs=0.3)


@pytest.mark.parametrize(
    ("kind", "start", "speed"), [("person", 20, 1.4), ("person", 35, 1.4), ("car", 60, 8)]
)
def test_what_approaches_is_never_still_and_its_velocity_is_covered(rig, kind, start, speed):
    for frame in range(50):
        tracks = rig.look([getattr(rig, kind)(start - speed * frame / 10, 0)], frame / 10)
        assert not tracks.still.any()
        assert (
            abs(tracks.velocities[:, 0] + speed) < 2.5 * tracks.covariances[:, 3, 3] ** 0.5
        ).all()
    assert tracks.velocities[:, 0] == pytest.approx([-speed], rel=0.4)


def test_a_crossing_car_gets_its_velocity_and_heading(rig):
    for frame in range(30):
        tracks = rig.look([rig.car(25, 0.6 * frame - 9, np.pi / 2)], frame / 10)
    assert tracks.velocities[0] == pytest.approx([0, 6, 0], abs=1.0)
    assert tracks.boxes[0, 6] == pytest.approx(np.pi / 2, abs=0.3)


@pytest.mark.parametrize("classes", [None, [7], ["dog"]])
def test_an_unknown_class_is_placed_by_the_ground(rig, classes):
    dog = [12, 1, 0.3, 0.4, 0.7, 0.6, 0]
    for frame in range(10):
        tracks = rig.look([dog], frame / 10, classes=classes)
    assert tracks.boxes[0, [0, 1, 5]] == pytest.approx([12, 1, 0.6], rel=0.15)


def test_a_child_is_not_taken_for_a_distant_adult(rig):
    child = [10, 1, 0.55, 0.3, 0.4, 1.1, 0]
    for frame in range(20):
        tracks = rig.look([child], frame / 10)
        assert not len(tracks) or squared_sigmas(tracks, child) < 9.2
    assert tracks.boxes[0, 0] == pytest.approx(10, abs=1.5)


@pytest.mark.parametrize(
    "cue",
    [
        {"depth": np.full((95, 310), 18.0, np.float32)},
        {"depth": np.full((380, 1240), 18_000, np.uint16)},
        {"positions": [[0, 0, 20]]},
    ],
    ids=["metres", "millimetres", "positions"],
)
def test_a_depth_corrects_an_object_of_unusual_size_on_a_slope(rig, cue):
    for frame in range(10):
        tracks = rig.look([[20, 0, 1.5, 4.0, 2.0, 1.9, 0]], frame / 10, **cue)
    assert tracks.boxes[0, 0] == pytest.approx(20, abs=0.5)


def test_unknown_depths_change_nothing(new_rig):
    results = []
    for cue in ({}, {"depth": np.zeros((380, 1240), np.uint16), "positions": [[np.nan] * 3]}):
        rig = new_rig()
        results.append([rig.look([rig.car(20, 2)], frame / 10, **cue) for frame in range(6)][-1])
    assert len(results[0]) == 1 and results[0].boxes.tolist() == results[1].boxes.tolist()


def test_the_callers_image_tracks_stand_in_for_the_trackers_own(new_rig):
    own, given, tracker = new_rig(), new_rig(), Tracker()
    pose, scores = mounted(0, 0, 1.65, 0, 0), [0.9, 0.8]
    for frame in range(10):
        boxes = own.pixels([own.car(20, frame / 5), own.person(9, -2)], pose)
        arguments = boxes, scores, frame / 10, own.camera, pose
        in_image = tracker.update(boxes, scores, frame / 10, image_size=own.camera.size)
        first = own.tracker.update_camera(*arguments)
        second = given.tracker.update_camera(*arguments, image_tracks=in_image)
        assert first.boxes.tolist() == second.boxes.tolist()
    assert len(first) == 2


def test_a_distorting_lens_and_a_camera_on_its_side_give_the_same_position(rig):
    camera = Camera([[600, 0, 640], [0, 600, 480], [0, 0, 1]], (1280, 960), distortion=[-0.2, 0.03])
    pose = mounted(0, 0, 1.5, 0, 0.1) @ mounted(0, 0, 0, np.pi / 2)
    body = np.array([[6, 3 + side, z, 1] for side in (-0.3, 0.3) for z in (0, 1.72)])
    pixels = camera.pixels((body @ np.linalg.inv(pose).T)[:, :3])
    box = np.r_[pixels.min(axis=0), pixels.max(axis=0)]
    for frame in range(10):
        tracks = rig.tracker.update_camera(
            [box], [0.9], frame / 10, camera, pose, classes=["person"]
        )
    assert tracks.boxes[0, :3] == pytest.approx([6, 3, 0.86], abs=0.4)


def test_any_boxes_give_finite_tracks_with_valid_covariances(rig):
    random = np.random.default_rng(2)
    corners = random.uniform(-200, 1300, (30, 2))
    boxes = np.c_[corners, corners + np.exp(random.uniform(-3, 8, (30, 2)))]
    boxes[:3] = [0, 0, 1240, 380], [0, 0, 300, 380], [0, 300, 1240, 380]
    classes = random.choice(["car", "person", "kite"], 30)
    for frame in range(40):
        pose = mounted(frame / 2, 0, 1.65, frame / 50, frame / 40)
        tracks = rig.tracker.update_camera(
            boxes, np.ones(30), frame / 10, rig.camera, pose, classes=classes
        )
        assert np.isfinite(tracks.boxes).all() and np.isfinite(tracks.velocities).all()
        assert (tracks.boxes[:, 3:6] > 0).all()
        assert (np.linalg.eigvalsh(tracks.covariances) > 0).all()
    assert len(tracks) > 15


@pytest.mark.parametrize("gap", [0, 5])
def test_a_car_alongside_that_is_cut_by_two_edges_stays_near(rig, gap):
    car, pose = rig.car(3.5, 3), mounted(0, 0, 1.65, 0, 0.0)
    for frame in range(50):
        boxes = rig.pixels([car], pose) - (0, 0, 0, gap)  # detectors stop short of the border
        tracks = rig.tracker.update_camera(
            boxes, [0.9], frame / 10, rig.camera, pose, classes=["car"]
        )
    assert np.hypot(*(tracks.boxes[0, :2] - car[:2])) < 1.2
    assert squared_sigmas(tracks, car) < 5.99
