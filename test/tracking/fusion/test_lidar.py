"""The state that 3D boxes give, and the reporting rule in metres."""

import numpy as np
import pytest

from rat_core.geometry.heading import wrapped
from rat_core.simulation.rigs import mounted


def ids_of(results):
    return {track for tracks in results for track in tracks.ids.tolist()}


def test_parked_cars_are_still_and_a_moving_one_has_its_velocity(rig):
    for frame in range(30):
        boxes = [rig.car(40, 4), rig.car(46, 4), rig.car(70 - 0.8 * frame, -3, np.pi)]
        tracks = rig.lidar(boxes, frame / 10, x=frame)
    order = np.argsort(tracks.detection_indices)
    assert tracks.still[order].tolist() == [True, True, False]
    assert not tracks.velocities[order[:2]].any()
    assert tracks.velocities[order[2]] == pytest.approx([-8, 0, 0], abs=0.5)
    assert tracks.boxes[order, :6] == pytest.approx(np.array(boxes)[:, :6], abs=0.15)
    assert (np.linalg.eigvalsh(tracks.covariances) > 0).all()
    assert (tracks.confidences > 0.8).all()


def test_a_parked_car_that_sets_off_is_no_longer_still(rig):
    for frame in range(40):
        seconds = max(frame - 30, 0) / 10
        tracks = rig.lidar([rig.car(10 + seconds**2, 0)], frame / 10)
    assert tracks.ids.tolist() == [1] and not tracks.still[0]
    assert tracks.velocities[0, 0] == pytest.approx(2 * seconds, abs=0.7)


def test_a_turning_car_is_predicted_along_its_arc(rig):
    def on_circle(stamp):
        return rig.car(20 * np.sin(0.4 * stamp), -20 * np.cos(0.4 * stamp), 0.4 * stamp)

    for frame in range(41):
        tracks = rig.lidar([on_circle(frame / 10)], frame / 10)
    assert tracks.turn_rates[0] == pytest.approx(0.4, abs=0.1)
    assert rig.tracker.predict(5.0).boxes[0, :2] == pytest.approx(on_circle(5.0)[:2], abs=0.8)


def test_yaws_that_flip_or_are_not_wrapped_give_one_steady_heading(rig):
    turns = np.r_[0, rig.random.integers(-5, 6, 49)]
    results = [
        rig.lidar([rig.car(10 - 0.5 * frame, 3, np.pi * (1 + turn) + 0.01)], frame / 10)
        for frame, turn in enumerate(turns)
    ]
    yaws = np.concatenate([tracks.boxes[:, 6] for tracks in results])
    assert ids_of(results) == {1} and len(yaws) >= 47 and abs(yaws).max() <= np.pi
    assert max(abs(wrapped(yaw - yaws[0], 2 * np.pi)) for yaw in yaws) < 0.05


def test_a_changing_size_and_class_keep_one_id(rig):
    results = []
    for frame in range(60):
        box, is_truck = rig.car(10 + 0.3 * frame, 3), frame >= 25
        box[3:6] = (7.0, 2.4, 2.8) if is_truck else box[3:6]
        results.append(rig.lidar([box], frame / 10, classes=["truck" if is_truck else "car"]))
    assert ids_of(results) == {1}
    assert results[-1].classes[0] == "truck"
    assert results[-1].boxes[0, 3] == pytest.approx(7, abs=0.5)


@pytest.mark.parametrize("scores", [[0.9, 0.3], [90, 30], [2.2, -0.8], [0, 0], [9.0, 3.6]])
@pytest.mark.parametrize("period", [0.05, 0.1, 0.5])
def test_a_weak_object_beside_a_strong_one_is_reported_on_any_scale(rig, scores, period):
    for frame in range(40):
        boxes = [rig.car(15, 4), rig.person(8, frame * period - 25)]
        tracks = rig.lidar(boxes, frame * period, scores=np.array(scores))
        if frame >= 2 and frame * period >= 0.3:
            assert sorted(tracks.ids.tolist()) == [1, 2], frame


def test_the_rule_holds_whatever_other_sensors_miss(rig):
    for frame in range(30):
        rig.look([rig.car(20, 4)], frame / 10)
        rig.lidar([rig.car(20, 4), rig.car(25, -3)], frame / 10, scores=np.array([0.9, 0.3]))
        tracks = rig.lidar([rig.car(20, 4)], frame / 10, sensor="other")
        assert len(tracks) == 2 or frame < 3


def test_a_sensor_can_be_given_its_own_floor(new_rig):
    reported = {}
    for floor in (None, 0.5):
        rig = new_rig()
        rig.tracker.configure_sensor("lidar", guaranteed_score=floor)
        for frame in range(6):
            boxes = [rig.car(15, 4), rig.car(25, -3)]
            reported[floor] = len(rig.lidar(boxes, frame / 10, scores=np.array([9.0, 0.5])))
    assert reported == {None: 1, 0.5: 2}


def test_flickering_clutter_is_not_tracked(rig):
    results = []
    for frame in range(100):
        clutter = [rig.person(*place) for place in rig.random.uniform(-40, 40, (4, 2))]
        scores = np.r_[0.9, rig.random.uniform(0.05, 0.3, 4)]
        results.append(rig.lidar([rig.car(15, 4), *clutter], frame / 10, scores=scores))
    assert all(1 in tracks.ids for tracks in results)
    # The network may give an id at first sight, and does so for one of these 400 false boxes.
    assert len(ids_of(results)) <= {"rules": 1, "learned": 2}[rig.preset]


def test_two_boxes_on_one_vehicle_make_one_track(rig):
    truck, results = [15.3, 4, 0.9, 5.0, 2.0, 1.9, 0.05], []
    for frame in range(40):
        scores = rig.random.uniform(0.6, 0.8, 2)
        boxes, classes = [rig.car(15, 4), truck], ["car", "truck"]
        results.append(rig.lidar(boxes, frame / 10, scores=scores, classes=classes))
    assert ids_of(results) == {1} and all(len(tracks) for tracks in results[3:])


def test_stacked_boxes_are_two_objects(rig):
    results = [
        rig.lidar([[5, 0, z, 1.2, 0.8, 1, 0] for z in (0.5, 1.6)], frame / 10, classes=None)
        for frame in range(20)
    ]
    assert ids_of(results) == {1, 2}
    assert sorted(results[-1].boxes[:, 2]) == pytest.approx([0.5, 1.6], abs=0.1)


def test_a_hidden_track_is_predicted_and_then_ends(rig):
    for frame in range(20):
        rig.lidar([rig.car(10 + frame, 0)], frame / 10)
    assert not len(rig.lidar([], 2.0))
    soon, later = rig.tracker.predict(2.4), rig.tracker.predict(3.4)
    assert soon.boxes[0, 0] == pytest.approx(34, abs=0.4)
    assert (soon.unseen[0], soon.detection_indices[0]) == (pytest.approx(0.5), -1)
    assert later.covariances[0, 0, 0] > soon.covariances[0, 0, 0]
    assert later.confidences[0] < soon.confidences[0]
    assert not len(rig.tracker.predict(4.5))


def test_given_velocities_are_used_from_the_first_frame(rig):
    pose, ids = mounted(0, 0, 0, np.pi / 2), set()
    for frame in range(6):
        boxes = [rig.car(10 * frame + gap, 0) for gap in (0, 10, 20)]
        velocities = [[20, 0], [20, 0], [20, 0]]
        tracks = rig.tracker.update(boxes, [0.9] * 3, frame / 2, pose, velocities=velocities)
        assert tracks.velocities == pytest.approx(np.tile([0, 20, 0], (len(tracks), 1)), abs=0.5)
        ids |= set(zip(tracks.ids.tolist(), tracks.detection_indices.tolist(), strict=True))
    assert len(ids) == 3


@pytest.mark.parametrize("frames", [range(20, 99), [20]], ids=["jump", "one wild pose"])
@pytest.mark.parametrize("error", [(100, 0, 0, 0), (1.5, 1, 0.3, 0), (-30, 5, 0, 1.0)])
@pytest.mark.parametrize("camera_delay", [None, 0, 3])
def test_odometry_jumps_make_no_velocity(new_rig, frames, error, camera_delay):
    rig = new_rig()

    def scene(frame):
        odometry = mounted(*error) if frame in frames else None
        boxes = [rig.car(50, 4), rig.car(15 + frame, 0)]
        return {"boxes": boxes, "stamp": frame / 10, "x": frame, "odometry": odometry}

    for frame in range(35):
        tracks = rig.lidar(**scene(frame))
        if camera_delay is not None and frame >= camera_delay:
            assert set(rig.look(**scene(frame - camera_delay)).ids) <= {1, 2}
        if frame > 15:
            speeds = np.linalg.norm(tracks.velocities, axis=1)
            assert sorted(tracks.ids) == [1, 2]
            assert sorted(speeds) == pytest.approx([0, 10], abs=0.7)
    assert rig.tracker.odometry_jumps >= 1


@pytest.mark.parametrize("frames", [range(20, 99), [20]], ids=["jump", "one wild pose"])
@pytest.mark.parametrize("degrees", [1, -2, 5, 8])
@pytest.mark.parametrize("camera_delay", [None, 0, 3])
def test_small_jumps_of_the_heading_make_no_velocity(new_rig, frames, degrees, camera_delay):
    rig = new_rig()
    cars = [rig.car(30 + 8 * place, 4 * (-1) ** place) for place in range(5)]

    def scene(frame):
        turn = mounted(10, 0, 0, np.radians(degrees)) @ mounted(-10, 0, 0, 0)
        odometry = turn if frame in frames else None
        return {"boxes": cars, "stamp": frame / 10, "x": frame / 2, "odometry": odometry}

    for frame in range(35):
        tracks = rig.lidar(**scene(frame))
        if camera_delay is not None and frame >= camera_delay:
            rig.look(**scene(frame - camera_delay))
        if frame > 15:
            assert sorted(tracks.ids) == [1, 2, 3, 4, 5]
            assert abs(tracks.velocities).max() < 0.5
    assert rig.tracker.odometry_jumps >= 1


@pytest.mark.parametrize("rate", [0.1, 0.5, 2.0])
def test_a_sudden_turn_is_no_jump(new_rig, rate):
    tracker, places = new_rig().tracker, np.array([[20, 4, 0.8, 1], [9, -14, 0.8, 1]])
    for frame in range(35):
        yaw = rate * np.clip(frame - 20, 0, 6) / 10
        pose = mounted(0, 0, 0, yaw)
        boxes = np.c_[(places @ np.linalg.inv(pose).T)[:, :3], [[4, 1.7, 1.5, -yaw]] * 2]
        tracks = tracker.update(boxes, [0.9, 0.9], frame / 10, pose)
        assert frame < 15 or tracks.still.tolist() == [True, True]
    assert tracker.odometry_jumps == 0


@pytest.mark.parametrize("speed", [0.3, 0.4, 0.7])
def test_a_slow_walker_is_not_still(new_rig, speed):
    rig = new_rig()
    for frame in range(80):
        tracks = rig.lidar([rig.person(10, speed * frame / 10)], frame / 10, noise=0.02)
        if frame > 3:
            assert abs(tracks.velocities[0, 1] - speed) < 2.5 * tracks.covariances[0, 4, 4] ** 0.5
    assert not tracks.still[0] and tracks.velocities[0, 1] == pytest.approx(speed, abs=0.15)


def test_a_car_that_stops_becomes_still(new_rig):
    rig = new_rig()
    for frame in range(60):
        tracks = rig.lidar([rig.car(30 - 1.5 * (max(30 - frame, 0) / 10) ** 2, 0)], frame / 10)
    assert tracks.still.tolist() == [True]


def test_results_do_not_depend_on_the_origin_the_epoch_or_the_order_of_rows(new_rig):
    near, far = new_rig().tracker, new_rig().tracker
    random, origin = np.random.default_rng(1), mounted(5e5, 5e6, 300, 0)
    start = np.c_[random.uniform(-30, 30, (12, 2)), np.tile([0, 4, 2, 1.5, 0], (12, 1))]
    for frame in range(20):
        boxes, scores = start + random.normal(0, 0.05, start.shape), random.uniform(0.5, 1, 12)
        first = near.update(boxes, scores, frame / 10)
        second = far.update(boxes[::-1], scores[::-1], 1.7e9 + frame / 10, origin)
    assert first.ids.tolist() == second.ids.tolist() and len(first) >= 11
    assert second.boxes[:, :3] - origin[:3, 3] == pytest.approx(first.boxes[:, :3], abs=1e-3)


def test_five_thousand_objects_keep_their_ids(rig):
    boxes = np.array([rig.car(8 * x, 4 * y) for x in range(50) for y in range(100)])
    for frame in range(6):
        tracks = rig.lidar(boxes + np.eye(7)[0] * frame / 2, frame / 10)
    assert len(tracks) == tracks.ids.max() == 5000
