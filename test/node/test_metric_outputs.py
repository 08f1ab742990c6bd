"""Positions in metres, from camera_info and the camera's pose."""

import re
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")

from geometry_msgs.msg import TransformStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker

from rat_core.formats.messages.geometry import read_camera_info, read_transforms
from rat_tracker_ros.inputs.subscription import latched

# Time stands still unless a test publishes it, so nothing coasts on a slow machine.
PARAMETERS = {"use_sim_time": True, "camera.height": 1.5}
MATRIX = np.array([[800.0, 0, 640], [0, 800, 360], [0, 0, 1]])
LENS = [-0.25, 0.08, 0.0, 0.0, 0.0]
OPTICAL = (-0.5, 0.5, -0.5, 0.5)  # a level camera's rotation in a frame that is x forward, z up


def calibration(**fields):
    info = CameraInfo(width=1280, height=720, distortion_model="plumb_bob", d=LENS, **fields)
    info.header.frame_id, info.k = "camera", MATRIX.ravel()
    return info


def person(ahead, left):
    """The box of someone seen by a level camera 1.5 m up, through the distorting lens."""
    points = np.array([[-left, 1.5, ahead], [-left, -0.3, ahead]], float)
    foot, head = cv2.projectPoints(points, np.zeros(3), np.zeros(3), MATRIX, np.array(LENS))[0][
        :, 0
    ]
    return [foot[0] - 240 / ahead, head[1], foot[0] + 240 / ahead, foot[1]]


def link(robot, parent, child, translation, rotation=(0, 0, 0, 1)):
    message = TransformStamped(header=robot.header(robot.now, parent), child_frame_id=child)
    move, turn = message.transform.translation, message.transform.rotation
    move.x, move.y, move.z = map(float, translation)
    turn.x, turn.y, turn.z, turn.w = map(float, rotation)
    return TFMessage(transforms=[message])


def points(cloud):
    """Read by the cloud's own description, as any consumer would."""
    layout = {
        "names": [field.name for field in cloud.fields],
        "formats": [{6: "<u4", 7: "<f4"}[field.datatype] for field in cloud.fields],
        "offsets": [field.offset for field in cloud.fields],
        "itemsize": cloud.point_step,
    }
    return np.frombuffer(cloud.data, np.dtype(layout), cloud.width)


def latest(robot, topic):
    stamp, messages = robot.header(robot.now).stamp, robot.received[topic]
    return robot.wait(lambda: [m for m in messages if m.header.stamp == stamp])[-1]


def show(robot, boxes, stamp=None):
    """The points that answer a frame, or None if the node publishes none."""
    before = robot.progress()["published"].get("track_points", 0)
    robot.track(robot.detections(boxes, stamp, classes=["person"] * len(boxes)))
    if robot.progress()["published"].get("track_points", 0) > before:
        return points(latest(robot, "track_points"))


def set_clock(robot, seconds):
    def is_set():
        robot.publish("clock", Clock(clock=robot.header(seconds).stamp))
        return robot.progress()["clock_ns"] == round(seconds * 1e9)

    robot.wait(is_set)


@pytest.fixture(scope="module")
def calibrated(module_robot):
    robot = module_robot
    robot.settle([person(10, 0)])
    assert list(robot.progress()["published"]) == ["tracks"]  # nobody listens to the rest
    for topic in ("track_points", "tracks_3d", "track_markers", "predictions"):
        robot.listen(topic)
    robot.settle([person(10, 0)])
    assert "camera_info" in robot.diagnostics(lambda v: "No metric" in v["message"])["message"]
    assert not robot.received["track_points"]
    robot.advertise("clock", Clock, 1)
    robot.advertise("camera_info", CameraInfo, qos_profile_sensor_data)

    def placed():
        robot.publish("camera_info", calibration())
        robot.track(robot.detections([]))
        return robot.received["track_points"]

    robot.wait(placed)


def test_a_walker_gets_a_position_and_a_velocity(calibrated, robot):
    for step in range(25):
        cloud = show(robot, [person(8, 5.4 - 0.1 * step)])
    (point,) = cloud
    assert point[["x", "y", "z"]].tolist() == pytest.approx((8, 3, 0), abs=0.3)
    assert point[["vx", "vy", "unseen"]].tolist() == pytest.approx((0, -1, 0), abs=0.15)
    message = latest(robot, "tracks_3d")
    (detection,) = message.detections
    assert message.header.frame_id == "camera_ground"
    assert int(detection.id) == point["id"] == int(robot.received["tracks"][-1].detections[0].id)
    assert detection.bbox.size.z == pytest.approx(1.8, abs=0.1)
    assert detection.bbox.center.position.z == pytest.approx(0.9, abs=0.1)
    assert detection.results[0].pose.covariance[0] == pytest.approx(point["var_x"])
    stamp, arrays = message.header.stamp, robot.received["track_markers"]
    (shown,) = robot.wait(lambda: [a.markers for a in arrays if a.markers[0].header.stamp == stamp])
    assert shown[0].action == Marker.DELETEALL and shown[-1].text == f"{detection.id}:person"

    links = []
    robot.node.create_subscription(TFMessage, "tf_static", links.append, latched(1))
    (ground,) = robot.wait(lambda: links)[0].transforms
    assert (ground.header.frame_id, ground.child_frame_id) == ("camera", "camera_ground")
    assert ground.transform.translation.y == pytest.approx(1.5)


def test_a_missed_detection_does_not_remove_the_obstacle(calibrated, robot):
    for _ in range(10):
        (seen,) = show(robot, [person(10, 0)])
    last_seen = robot.header(robot.now).stamp
    for _ in range(3):
        (hidden,) = show(robot, [])
    assert hidden["id"] == seen["id"] and hidden["unseen"] == pytest.approx(0.3)
    assert hidden["var_x"] > seen["var_x"] and hidden["var_y"] > seen["var_y"]
    stamp = latest(robot, "tracks_3d").detections[0].header.stamp
    assert stamp.sec + stamp.nanosec / 1e9 == pytest.approx(
        last_seen.sec + last_seen.nanosec / 1e9, abs=1e-6
    )


def test_when_the_detector_dies_obstacles_coast_and_then_the_output_is_silent(calibrated, robot):
    set_clock(robot, 50)
    for _ in range(10):
        show(robot, [person(10, 0)])
    clouds = robot.received["track_points"]
    set_clock(robot, 50.5)
    robot.wait(lambda: points(clouds[-1])["unseen"].tolist() == [0.5])
    set_clock(robot, 60)
    robot.diagnostics(lambda values: values["level"] == b"\x02" and "silent" in values["message"])
    assert robot.progress()["coast_due_ns"] is None and all(cloud.width for cloud in clouds)
    assert all(message.detections for message in robot.received["tracks_3d"])
    robot.tick(10)
    robot.diagnostics(lambda v: show(robot, [person(10, 0)]) is not None and v["level"] != b"\x02")


def test_one_wild_stamp_loses_no_obstacle(calibrated, robot):
    for _ in range(10):
        (seen,) = show(robot, [person(10, 0)])
    robot.publish("detections", robot.detections([], robot.now + 1e6))
    assert show(robot, [])["id"].tolist() == [seen["id"]]


def test_a_burst_loses_no_metric_message(calibrated, robot):
    assert robot.set("input.max_delay", 600).successful  # however busy this machine is
    robot.settle([person(10, 0)])
    before = robot.progress()["published"]
    for message in [robot.detections([person(10, 0)]) for _ in range(300)]:
        robot.publish("detections", message)
    latest(robot, "tracks_3d")
    after = robot.progress()["published"]
    assert {after[topic] - before[topic] for topic in ("tracks_3d", "track_points")} == {300}


def test_predictions_look_ahead_and_include_hidden_tracks(calibrated, robot):
    for step in range(15):
        robot.track(robot.detections([[100 + 10 * step, 400, 150 + 10 * step, 500]]))
    robot.track(robot.detections([]))
    ahead = robot.wait(lambda: robot.received["predictions"][15:])[-1]
    assert ahead.header.stamp.sec + ahead.header.stamp.nanosec / 1e9 == pytest.approx(
        robot.now + 0.5, abs=1e-6
    )
    assert ahead.detections[0].bbox.center.position.x == pytest.approx(125 + 150 + 50, abs=10)


def test_with_tf_the_vehicles_own_motion_is_not_the_objects(new_robot):
    robot = new_robot
    # Both are published once, before the tracker exists.
    robot.advertise("camera_info", CameraInfo, latched(1), connect=False).publish(calibration())
    mount = link(robot, "base_link", "camera", (2, 0, 1.5), OPTICAL)
    robot.advertise("tf_static", TFMessage, latched(1), connect=False).publish(mount)
    robot.start({"use_sim_time": True})
    clouds = robot.listen("track_points")
    robot.advertise("tf", TFMessage)
    robot.wait(lambda: robot.track(robot.detections([])) and clouds)
    assert clouds[-1].header.frame_id == "base_link"

    north = (0, 0, np.sqrt(0.5), np.sqrt(0.5))
    for step in range(30):  # driving north at 5 m/s past someone who stands at (97, 230)
        robot.tick()
        robot.publish("tf", link(robot, "odom", "base_link", (100, 200 + 0.5 * step, 0), north))
        robot.progress()
        show(robot, [person(28 - 0.5 * step, 3)], robot.now)
    cloud = latest(robot, "track_points")
    assert cloud.header.frame_id == "odom"
    (point,) = points(cloud)
    assert point[["x", "y", "vx", "vy"]].tolist() == pytest.approx((97, 230, 0, 0), abs=0.8)

    def drive(north_of):
        robot.tick()
        robot.publish("tf", link(robot, "odom", "base_link", (100, north_of, 0), north))
        return show(robot, [person(13.5, 3)], robot.now)

    for _ in range(10):  # it brakes, as gently as this test's steps allow
        drive(214.5)
    for north_of in (-5000, 214.5, 214.5, 314.5, 314.5, 314.5):  # a wild sample, then a jump
        (point,) = drive(north_of)
        assert point["y"] == pytest.approx(north_of + 15.5, abs=1)
        assert np.hypot(point["vx"], point["vy"]) < 0.5

    without_odometry = [show(robot, [person(13.5, 3)]) for _ in range(30)]
    assert all(rows is not None and len(rows) for rows in without_odometry[:15])
    assert all(rows is None for rows in without_odometry[-5:])
    assert robot.diagnostics(lambda v: "TF has stopped" in v["message"])["level"] == b"\x02"
    assert len(drive(314.5)) == 1 and clouds[-1].header.frame_id == "odom"


def test_a_mount_at_1_hz_on_a_remapped_topic_survives_links_that_tf2_refuses(new_robot):
    robot = new_robot  # whose /tf is remapped into its namespace
    robot.advertise("camera_info", CameraInfo, latched(1), connect=False).publish(calibration())
    robot.start({"use_sim_time": True}).listen("track_points")
    robot.advertise("tf", TFMessage)
    robot.wait(lambda: robot.progress()["received"].get("camera_info"))
    sent = 0
    for step in range(35):
        robot.tick()
        if step % 10 == 0:
            for parent in ("base_link", "", "camera"):
                robot.publish("tf", link(robot, parent, "camera", (2, 0, 1.5), OPTICAL))
            robot.publish("tf", link(robot, "camera", "base_link", (0, 0, 0)))
            sent += 4
            robot.wait(lambda sent=sent: robot.progress()["received"].get("tf") == sent)
        rows = show(robot, [person(10, 0)], robot.now)
        assert step < 3 or rows[["x", "unseen"]][0].tolist() == pytest.approx((12, 0), abs=0.3)


def test_tf_never_wakes_the_node(new_robot):
    robot = new_robot
    robot.advertise("camera_info", CameraInfo, latched(1), connect=False).publish(calibration())
    robot.start().advertise("tf", TFMessage)

    def wakeups():
        status = Path(f"/proc/{robot.process.pid}/status").read_text()
        return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[1])

    links = [link(robot, "arm", f"joint{n}", (0, 0, 0)).transforms[0] for n in range(30)]
    data, before = serialize_message(TFMessage(transforms=links)), wakeups()
    for _ in range(300):
        robot.publish("tf", data)
        time.sleep(0.005)
    assert wakeups() - before < 150
    robot.wait(lambda: robot.progress()["received"].get("tf", 0) > 250)


@given(st.lists(st.tuples(st.text("abc", max_size=9), st.text("abc", max_size=9)), max_size=4))
def test_transforms_are_read_as_rclpy_writes_them(names):
    links = [TransformStamped(child_frame_id=f"/{child}") for _, child in names]
    for number, (each, (parent, _)) in enumerate(zip(links, names, strict=True)):
        each.header.frame_id, each.header.stamp.sec = parent, number
        each.transform.translation.y, each.transform.rotation.w = float(number), 1.0
    expected = [(*pair, n, (0, n, 0, 0, 0, 0, 1)) for n, pair in enumerate(names)]
    assert list(read_transforms(serialize_message(TFMessage(transforms=links)))) == expected


def test_binning_cropping_and_rectification_change_the_camera():
    info = calibration(
        binning_x=2, binning_y=2, p=np.array([700.0, 0, 600, 0, 0, 700, 300, 0, 0, 0, 1, 0])
    )
    info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height = 40, 60, 800, 600
    for rectified, centre in ((False, (300, 150)), (True, (280, 120))):
        camera, _ = read_camera_info(serialize_message(info), rectified)
        assert camera.size == (400, 300) and camera.distortion.any() != rectified
        np.testing.assert_allclose(camera.rays(np.array([centre], float)), [[0, 0, 1]], atol=1e-9)


@pytest.mark.parametrize(("mounting", "keeps_id"), [(OPTICAL, True), ((0, 0, 0, 1), False)])
def test_tf_carries_a_track_through_a_turn_without_any_image(new_robot, mounting, keeps_id):
    robot = new_robot
    robot.advertise("camera_info", CameraInfo, latched(1), connect=False).publish(calibration())
    mount = link(robot, "base_link", "camera", (0, 0, 1.5), mounting)
    robot.advertise("tf_static", TFMessage, latched(1), connect=False).publish(mount)
    robot.start({"preset": "bytetrack"})
    transforms = robot.advertise("tf", TFMessage, connect=False)

    def look(yaw):
        robot.tick()
        turn = (0, 0, np.sin(yaw / 2), np.cos(yaw / 2))
        robot.publish("tf", link(robot, "odom", "base_link", (0, 0, 0), turn))
        robot.progress()
        box = person(10 * np.cos(yaw), -10 * np.sin(yaw))
        return [each.id for each in robot.track(robot.detections([box], robot.now)).detections]

    def is_received(values):
        look(0)
        return "frames_with_tf_warp" in values or "facing the sky" in values["message"]

    robot.wait(lambda: look(0) and transforms.get_subscription_count())
    robot.diagnostics(is_received)
    (before,) = look(0)
    (after,) = [look(0.2) for _ in range(4)][-1]  # a jump of three box widths
    assert (after == before) == keeps_id
