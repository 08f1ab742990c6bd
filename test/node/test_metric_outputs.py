"""Positions in metres, from camera_info and the camera's pose."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")

from geometry_msgs.msg import TransformStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message, serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from rat_core.formats.messages.cdr import Header
from rat_core.geometry.ground_filter import GroundTracks
from rat_tracker_ros.geometry_feed import camera_from_info
from rat_tracker_ros.markers import markers
from rat_tracker_ros.metric_messages import Obstacles, detections_3d
from rat_tracker_ros.subscription import latched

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
    stamp, messages = robot.header(robot.now).stamp, robot.heard[topic]
    return robot.wait(lambda: [m for m in messages if m.header.stamp == stamp])[-1]


def show(robot, boxes):
    robot.track(robot.detections(boxes))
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
    assert not robot.heard["track_points"]
    robot.advertise("clock", Clock, 1)
    robot.advertise("camera_info", CameraInfo, qos_profile_sensor_data)

    def placed():
        robot.publish("camera_info", calibration())
        robot.track(robot.detections([]))
        return robot.heard["track_points"]

    robot.wait(placed)


def test_a_walker_gets_a_position_and_a_velocity(calibrated, robot):
    for step in range(25):
        cloud = show(robot, [person(8, 5.4 - 0.1 * step)])
    (point,) = cloud
    assert point[["x", "y", "z"]].tolist() == pytest.approx((8, 3, 0), abs=0.15)
    assert point[["vx", "vy", "unseen"]].tolist() == pytest.approx((0, -1, 0), abs=0.15)
    message = latest(robot, "tracks_3d")
    (detection,) = message.detections
    assert message.header.frame_id == "camera_ground"
    assert int(detection.id) == point["id"] == int(robot.heard["tracks"][-1].detections[0].id)
    assert detection.bbox.size.z == pytest.approx(1.8, abs=0.1)
    assert detection.bbox.center.position.z == pytest.approx(0.9, abs=0.1)
    assert detection.results[0].pose.covariance[0] == pytest.approx(point["var_x"])
    shown = robot.wait(lambda: robot.heard["track_markers"][24:])[-1].markers
    assert shown[0].action == Marker.DELETEALL and shown[-1].text == f"{detection.id}:car"

    links = []
    robot.node.create_subscription(TFMessage, "tf_static", links.append, latched(1))
    (ground,) = robot.wait(lambda: links)[0].transforms
    assert (ground.header.frame_id, ground.child_frame_id) == ("camera", "camera_ground")
    assert ground.transform.translation.y == pytest.approx(1.5)


def test_a_box_above_the_horizon_is_tracked_but_not_placed(calibrated, robot):
    for _ in range(5):
        cloud = show(robot, [person(10, 0), [200, 100, 260, 200]])
    assert len(robot.heard["tracks"][-1].detections) == 2 and len(cloud) == 1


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


def test_when_the_detector_dies_obstacles_coast_and_then_go(calibrated, robot):
    set_clock(robot, 50)
    for _ in range(10):
        show(robot, [person(10, 0)])
    clouds = robot.heard["track_points"]
    set_clock(robot, 50.5)
    robot.wait(lambda: points(clouds[-1])["unseen"].tolist() == [0.5])
    set_clock(robot, 60)
    robot.wait(lambda: clouds[-1].width == 0 and not robot.heard["tracks_3d"][-1].detections)


def test_one_wild_stamp_loses_no_obstacle(calibrated, robot):
    for _ in range(10):
        (seen,) = show(robot, [person(10, 0)])
    robot.publish("detections", robot.detections([], robot.now + 1e6))
    assert show(robot, [])["id"].tolist() == [seen["id"]]


def test_predictions_look_ahead_and_include_hidden_tracks(calibrated, robot):
    for step in range(15):
        robot.track(robot.detections([[100 + 10 * step, 400, 150 + 10 * step, 500]]))
    robot.track(robot.detections([]))
    ahead = robot.wait(lambda: robot.heard["predictions"][15:])[-1]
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
        robot.track(robot.detections([person(28 - 0.5 * step, 3)], robot.now))
    cloud = latest(robot, "track_points")
    assert cloud.header.frame_id == "odom"
    (point,) = points(cloud)
    assert point[["x", "y", "vx", "vy"]].tolist() == pytest.approx((97, 230, 0, 0), abs=0.4)

    for _ in range(12):  # odometry stops
        (point,) = show(robot, [person(13.5, 3)])
    assert clouds[-1].header.frame_id == "base_link" and "TF has stopped" in robot.log
    assert point[["x", "y"]].tolist() == pytest.approx((15.5, 3), abs=0.4)


def test_binning_cropping_and_rectification_change_the_camera():
    info = calibration(
        binning_x=2, binning_y=2, p=np.array([700.0, 0, 600, 0, 0, 700, 300, 0, 0, 0, 1, 0])
    )
    info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height = 40, 60, 800, 600
    for rectified, centre in ((False, (300, 150)), (True, (280, 120))):
        camera = camera_from_info(info, rectified)
        assert camera.size == (400, 300) and camera.distortion.any() != rectified
        np.testing.assert_allclose(camera.rays(np.array([centre], float)), [[0, 0, 1]], atol=1e-9)


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
ROWS = st.lists(st.tuples(st.integers(1, 2**53), TEXT), max_size=4)


def obstacles_of(frame_id, rows):
    count, rng = len(rows), np.random.default_rng(0)
    ids, labels = np.array([row[0] for row in rows], int), [row[1] for row in rows]
    shapes = ((3,), (2,), (4, 4), (2,), ())
    ground = GroundTracks(np.arange(count), ids, *(rng.random((count, *s)) for s in shapes))
    return Obstacles(Header(5 * 10**9 + 7, frame_id), ground, rng.random(count), labels)


@given(TEXT, ROWS)
def test_markers_are_the_bytes_that_rclpy_reads(frame_id, rows):
    obstacles = obstacles_of(frame_id, rows)
    data = markers(obstacles)
    message = deserialize_message(data, MarkerArray)
    assert 0 <= len(serialize_message(message)) - len(data) < 4
    clear, *shown = message.markers
    assert clear.action == Marker.DELETEALL and len({each.id for each in shown}) == 3 * len(rows)
    for row, (track_id, name) in enumerate(rows):
        body, arrow, label = shown[3 * row : 3 * row + 3]
        assert (body.type, body.header.frame_id) == (Marker.CYLINDER, frame_id)
        assert (body.pose.position.y, body.pose.orientation.w) == (obstacles.centres[row, 1], 1)
        assert arrow.points[1].y == obstacles.ground.velocities[row, 1]
        assert label.text == f"{track_id}:{name}".removesuffix(":") and label.color.a > 0


@given(TEXT, ROWS)
def test_3d_detections_are_the_bytes_that_rclpy_reads(frame_id, rows):
    obstacles = obstacles_of(frame_id, rows)
    ground, data = obstacles.ground, detections_3d(obstacles)
    message = deserialize_message(data, Detection3DArray)
    assert 0 <= len(serialize_message(message)) - len(data) < 4
    assert (message.header.frame_id, message.header.stamp.nanosec) == (frame_id, 7)
    assert [(int(d.id), d.results[0].hypothesis.class_id) for d in message.detections] == rows
    for row, detection in enumerate(message.detections):
        (result,) = detection.results
        assert result.hypothesis.score == obstacles.scores[row]
        assert result.pose.pose == detection.bbox.center
        assert detection.bbox.center.position.y == ground.positions[row, 1]
        assert detection.bbox.size.z == ground.sizes[row, 1]
        assert result.pose.covariance[6] == ground.covariances[row, 1, 0]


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

    def is_heard(values):
        look(0)
        return "frames_with_tf_warp" in values or "facing the sky" in values["message"]

    robot.wait(lambda: look(0) and transforms.get_subscription_count())
    robot.diagnostics(is_heard)
    (before,) = look(0)
    (after,) = [look(0.2) for _ in range(4)][-1]  # a jump of three box widths
    assert (after == before) == keeps_id
