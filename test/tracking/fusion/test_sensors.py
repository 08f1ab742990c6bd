"""Several sensors together: handing over, lateness, silence, trust and disagreement."""

import numpy as np
import pytest

from rat_core.simulation.rigs import FALSE_ALARM, simulate_rig


def test_a_car_keeps_its_id_from_far_to_near(rig):
    for frame in range(70):
        car = rig.car(80 - frame, 3, np.pi)
        rig.lidar([car] if car[0] < 40 else [], frame / 10)
        tracks = rig.look([car], frame / 10)
        assert tracks.ids.tolist() == [1] or frame < 3
    assert tracks.boxes[0, :2] == pytest.approx(car[:2], abs=0.2)


def test_a_person_keeps_one_id_across_three_cameras(rig):
    for frame in range(160):
        angle = frame / 70 - 0.3
        person = rig.person(10 * np.cos(angle), 10 * np.sin(angle))
        for number in range(3):
            tracks = rig.look([person], frame / 10, yaw=number, sensor=f"camera {number}")
        assert tracks.ids.tolist() == [1] or frame < 3


def test_detection_indices_point_into_this_calls_rows(rig):
    ahead, behind = rig.car(20, 2), rig.car(-15, 0)
    for frame in range(10):
        by_lidar = rig.lidar([behind, ahead], frame / 10)
        by_camera = rig.look([ahead], frame / 10)
    order = np.argsort(by_lidar.boxes[:, 0])
    assert by_lidar.detection_indices[order].tolist() == [0, 1]
    assert by_camera.detection_indices[order].tolist() == [-1, 0]


@pytest.mark.parametrize("delay", [3, 5])
@pytest.mark.parametrize("late", ["lidar", "look"])
def test_a_late_sensor_adds_no_id_and_no_error(rig, late, delay):
    def car(frame):
        return rig.car(15 + frame, 2)

    for frame in range(35):
        newest = rig.lidar([car(frame)], frame / 10, sensor="prompt")
        if frame >= delay:
            tracks = getattr(rig, late)([car(frame - delay)], (frame - delay) / 10)
            assert tracks.accepted and tracks.ids.tolist() == [1]
    assert newest.boxes[0, 0] == pytest.approx(car(frame)[0], abs=0.2)
    assert newest.velocities[0] == pytest.approx([10, 0, 0], abs=0.5)
    assert tracks.boxes[0, 0] == pytest.approx(car(frame - delay)[0], abs=0.3)
    assert [status.lag for status in rig.tracker.sensors.values()] == pytest.approx([0, delay / 10])


def test_what_only_a_late_sensor_sees_is_brought_up_to_date(rig):
    for frame in range(3, 30):
        rig.lidar([rig.car(frame - 3, -20)], (frame - 3) / 10, sensor="late")
        tracks = rig.lidar([], frame / 10)
    assert tracks.boxes[:, 0] == pytest.approx([frame], abs=0.4)


def test_a_dead_sensors_objects_end_and_the_others_carry_on(rig):
    ahead, behind = rig.car(20, 2), rig.car(-15, 0)
    for frame in range(80):
        if frame < 20 or frame >= 60:
            rig.lidar([ahead, behind], frame / 10)
        tracks = rig.look([ahead], frame / 10)
        if frame == 19:
            kept = tracks.ids[tracks.detection_indices == 0].tolist()
        if 26 <= frame < 60:
            assert tracks.ids.tolist() == kept and tracks.confidences[0] > 0.7
            assert tracks.boxes[0, :2] == pytest.approx(ahead[:2], abs=1.0)
    assert len(tracks) == 2 and kept[0] in tracks.ids


def test_sensors_with_different_rates_and_score_scales_report_in_every_frame(rig):
    for tick in range(90):
        if tick % 6 == 0:
            rig.lidar([rig.car(20, 2), rig.car(-15, 0)], tick / 30, scores=np.array([6.0, 5.0]))
        tracks = rig.look([rig.car(20, 2), rig.person(9, -3)], tick / 30 + 0.004)
        assert sorted(tracks.ids) == [1, 2, 3] or tick < 13


@pytest.mark.parametrize("stamp", [1e6, 2.6, -50.0])
def test_one_wild_stamp_changes_no_id(rig, stamp):
    for frame in range(30):
        rig.lidar([rig.car(10 + frame, 2)], stamp if frame == 20 else frame / 10)
        tracks = rig.lidar([rig.car(10 + frame, 2)], frame / 10, sensor="other")
    assert tracks.ids.tolist() == [1]
    assert tracks.velocities[0] == pytest.approx([10, 0, 0], abs=0.7)


def test_a_sensor_whose_clock_is_far_behind_is_dropped_and_named(rig):
    for frame in range(30):
        tracks = rig.lidar([rig.car(10, 2)], 100 + frame / 10)
        for step in range(3):
            assert not rig.look([rig.car(10, 2)], frame / 10 + step / 30).accepted
    assert tracks.ids.tolist() == [1] and rig.tracker.counters.clock_restarts == 0
    assert "'camera' are 100.0 s behind those of 'lidar'" in rig.tracker.diagnosis


@pytest.mark.parametrize("offset", [-1000, -1.5, 1.2, 5])
@pytest.mark.parametrize("start", [0, 10])
def test_a_clock_offset_is_named_for_both_sensors_until_it_ends(new_rig, offset, start):
    rig = new_rig()
    for frame in range(30):
        rig.lidar([rig.car(10, 2)], frame / 10)
        if frame >= start:
            rig.lidar([rig.person(5, 5)], frame / 10 + offset, sensor="radar")
    behind, ahead = ("radar", "lidar") if offset < 0 else ("lidar", "radar")
    seconds = abs(offset) - 0.1 * (offset > 0)
    for status in rig.tracker.sensors.values():
        assert f"'{behind}' are {seconds:.1f} s behind those of '{ahead}'" in status.diagnosis
    for frame in range(100, 110):
        rig.lidar([rig.car(10, 2)], frame / 10)
        rig.lidar([rig.person(5, 5)], frame / 10, sensor="radar")
    assert rig.tracker.diagnosis is None


def test_a_sensor_whose_sizes_are_not_trusted_leaves_the_height_above_ground(rig):
    rig.tracker.configure_sensor("radar", trusts_size=False)
    for frame in range(40):
        rig.lidar([rig.car(10, 2)], frame / 10)
        tracks = rig.lidar([[10, 2, 0.3, 0, 0, 0, 0]], frame / 10, sensor="radar", classes=["car"])
    assert tracks.boxes[:, 2] == pytest.approx([0.76], abs=0.08)


def test_a_looping_recording_starts_afresh(rig):
    for _ in range(2):
        for frame in range(30):
            rig.lidar([rig.car(40, 2)], frame / 10, x=frame)
            tracks = rig.look([rig.car(40, 2)], frame / 10, x=frame)
    assert tracks.ids.tolist() == [2] and rig.tracker.counters.clock_restarts == 1
    assert rig.tracker.odometry_jumps == 0


def test_an_untrusted_sensor_only_moves_the_tracks_that_others_start(rig):
    distrust = dict.fromkeys(["starts_tracks", "trusts_size", "trusts_class", "trusts_yaw"], False)
    rig.tracker.configure_sensor("radar", **distrust)
    for frame in range(40):
        x = 10 + frame / 2
        if frame < 10:
            rig.lidar([rig.car(x, 2)], frame / 10)
        points = [[x, 2, 0.7, 0, 0, 0, 1.0], [30, -9, 0.7, 0, 0, 0, 1.0]]
        tracks = rig.lidar(points, frame / 10, sensor="radar", classes=["person"] * 2)
    assert tracks.ids.tolist() == [1] and tracks.classes.tolist() == ["car"]
    assert tracks.boxes[0] == pytest.approx(rig.car(x, 2), abs=0.2)


@pytest.mark.parametrize(("error", "disagrees"), [(0.0, False), (0.06, True)])
def test_a_badly_calibrated_camera_disagrees(rig, error, disagrees):
    cars = [rig.car(25, 6), rig.car(30, 0), rig.car(28, -7)]
    for frame in range(30):
        rig.lidar(cars, frame / 10)
        rig.look(cars, frame / 10, error=error)
    assert (rig.tracker.sensors["camera"].disagreement > 0.5) == disagrees


def test_simulated_rigs_give_most_real_detections_a_track_and_few_false_ones(rig):
    counts = np.zeros((2, 2))  # by whether it is false, then by whether it is reported
    for seed in range(8):
        rig.tracker = type(rig)(rig.preset).tracker
        for sensor, camera, stamp, pose, boxes, scores, classes, identities in simulate_rig(seed)[
            1
        ]:
            if camera is None:
                tracks = rig.tracker.update(boxes, scores, stamp, pose, sensor, classes)
            else:
                tracks = rig.tracker.update_camera(
                    boxes, scores, stamp, camera, pose, sensor, classes
                )
            assert len(set(tracks.ids)) == len(tracks) and np.isfinite(tracks.boxes).all()
            reported = np.isin(np.arange(len(scores)), tracks.detection_indices)
            np.add.at(counts, (1 * (identities >= FALSE_ALARM), 1 * reported), 1)
    real, false = counts[:, 1] / counts.sum(axis=1)
    assert real > 0.8 and false < 0.4
