"""The hand-written CDR of messages in metres, against the real message packages."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")

from geometry_msgs.msg import Point32
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointField
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import ImageMarker, Marker, MarkerArray

from rat_core.errors import InputError
from rat_core.formats.messages import detectors
from rat_core.formats.messages.autoware import write_tracked_objects
from rat_core.formats.messages.cdr import Header
from rat_core.formats.messages.markers import write_markers
from rat_core.formats.messages.obstacles import Obstacles, write_detections_3d
from rat_core.formats.messages.overlay import write_overlay
from rat_core.geometry.camera import Camera
from rat_core.geometry.poses import level_camera
from rat_core.tracking.fusion.report import Tracks3D

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
ROWS = st.lists(st.tuples(st.integers(1, 2**53), TEXT), max_size=4)
SIZES = st.lists(st.tuples(TEXT, *[st.integers(0, 3)] * 3), max_size=3)
few = settings(max_examples=30)


def package(name):
    return pytest.importorskip(f"{name}.msg", reason=f"{name} is not built and sourced")


def obstacles_of(frame_id, rows):
    count, rng = len(rows), np.random.default_rng(0)
    ids, labels = (
        np.array([row[0] for row in rows], int),
        np.array([row[1] for row in rows], object),
    )
    motion = (rng.random((count, *shape)) for shape in ((7,), (3,), (6, 6), (), ()))
    scores, ages, unseen, confidences = rng.random((4, count))
    tracks = Tracks3D(ids, *motion, ids < 0, scores, labels, ages, unseen, ids, confidences)
    return Obstacles(Header(5 * 10**9 + 7, frame_id), tracks, ids[:0], 3.0)


def parsed(data, kind):
    message = deserialize_message(data, kind)
    assert 0 <= len(serialize_message(message)) - len(data) < 4
    return message


def assert_survives_damage(read, data):
    for length in range(0, len(data) - 8, 7):
        with pytest.raises(InputError):
            read(data[:length])
    rng = np.random.default_rng(0)
    for at in rng.integers(0, len(data), 50):
        with suppress(InputError):
            read(data[:at] + rng.bytes(4) + data[at + 4 :])


@few
@given(TEXT, ROWS)
def test_markers(frame_id, rows):
    tracks = (obstacles := obstacles_of(frame_id, rows)).tracks
    clear, *shown = parsed(write_markers(obstacles), MarkerArray).markers
    assert clear.action == Marker.DELETEALL and len({each.id for each in shown}) == 4 * len(rows)
    assert all(each.frame_locked and each.header.frame_id == frame_id for each in shown)
    for row, (track_id, name) in enumerate(rows):
        body, path, arrow, label = shown[4 * row : 4 * row + 4]
        assert (body.type, body.pose.position.y) == (Marker.CUBE, tracks.boxes[row, 1])
        assert body.pose.orientation.z == pytest.approx(np.sin(tracks.boxes[row, 6] / 2))
        assert path.points[-1].x == obstacles.paths.places[row, -1, 0]
        assert arrow.points[1].y == tracks.velocities[row, 1]
        assert label.text == f"{track_id}:{name}".removesuffix(":")
        assert body.color.a == pytest.approx(0.2 + 0.25 * tracks.confidences[row])  # hidden


@few
@given(TEXT, ROWS)
def test_3d_detections_out_and_in(frame_id, rows):
    tracks = (obstacles := obstacles_of(frame_id, rows)).tracks
    message = parsed(write_detections_3d(obstacles), Detection3DArray)
    assert (message.header.frame_id, message.header.stamp.nanosec) == (frame_id, 7)
    assert [(int(d.id), d.results[0].hypothesis.class_id) for d in message.detections] == rows
    for row, detection in enumerate(message.detections):
        (result,) = detection.results
        assert result.pose.pose == detection.bbox.center
        assert detection.bbox.size.z == tracks.boxes[row, 5]
        assert result.pose.covariance[6] == tracks.covariances[row, 1, 0]
        assert result.pose.covariance[35] == tracks.yaw_variances[row]
    read = detectors.read_detections_3d(serialize_message(message))
    np.testing.assert_allclose(read.boxes, tracks.boxes)
    assert (list(read.scores), list(read.classes)) == (list(tracks.scores), list(tracks.classes))
    assert_survives_damage(detectors.read_detections_3d, serialize_message(message))


@pytest.mark.parametrize("frame_id", ["", "camera"])
def test_an_overlay_has_the_edges_and_ids_of_the_boxes_in_view(frame_id):
    tracks = obstacles_of("", [(7, "car"), (8, "car")]).tracks
    tracks.boxes[:] = (11, 0, 1.5, 2, 2, 2, 0), (-11, 0, 1.5, 2, 2, 2, 0)
    camera = Camera(np.array([[100.0, 0, 50], [0, 100, 50], [0, 0, 1]]), (100, 100))
    message = parsed(
        write_overlay(Header(1, frame_id), tracks, camera, level_camera(1.5)), ImageMarker
    )
    assert (message.type, message.scale) == (ImageMarker.LINE_LIST, 2)
    assert len(message.points) == len(message.outline_colors) == 2 * (12 + 3)
    assert max(point.x for point in message.points) == pytest.approx(60)
    tracks.boxes[0, 0] = -11
    data = write_overlay(Header(1, frame_id), tracks, camera, level_camera(1.5))
    assert not parsed(data, ImageMarker).points


@pytest.mark.parametrize("frame_id", ["map", "odom"])  # which shift the objects by 4 bytes
def test_tracked_objects_follow_autowares_conventions(frame_id):
    messages = package("autoware_perception_msgs")
    tracks = (obstacles := obstacles_of(frame_id, [(1, "Car"), (2, "person"), (3, "?")])).tracks
    tracks.boxes[:, 6], tracks.velocities[0], tracks.yaw_variances[2] = np.pi / 2, (1, 5, 0), 3.3
    tracks.covariances[0], tracks.confidences[2], tracks.still[1] = np.diag(np.arange(6)), 0, True
    objects = parsed(write_tracked_objects(obstacles), messages.TrackedObjects).objects
    assert [each.classification[0].label for each in objects] == [1, 7, 0]
    assert [each.shape.type for each in objects] == [0, 1, 0]
    assert [each.kinematics.orientation_availability for each in objects] == [2, 1, 0]
    assert [each.kinematics.is_stationary for each in objects] == [False, True, False]
    assert len({bytes(each.object_id.uuid) for each in objects}) == 3
    assert objects[2].existence_probability > 0
    assert objects[2].shape.dimensions.z == tracks.boxes[2, 5]
    twist = objects[0].kinematics.twist_with_covariance
    assert (twist.twist.linear.x, twist.twist.linear.y, twist.covariance[0]) == pytest.approx(
        (5, -1, 4)
    )
    assert not parsed(
        write_tracked_objects(obstacles_of(frame_id, [])), messages.TrackedObjects
    ).objects


def test_detected_objects_follow_autowares_conventions():
    messages = package("autoware_perception_msgs")
    car, post, wall = objects = [messages.DetectedObject() for _ in range(3)]
    for each in objects:
        each.shape.dimensions.x, each.shape.dimensions.z = 4.0, 1.5
        pose = each.kinematics.pose_with_covariance.pose
        pose.position.x, pose.orientation.z, pose.orientation.w = 10.0, 0.5**0.5, 0.5**0.5
    car.classification = [
        messages.ObjectClassification(label=label, probability=share)
        for label, share in ((2, 0.25), (1, 0.75))
    ]
    car.kinematics.has_twist, car.kinematics.twist_with_covariance.twist.linear.x = True, 5.0
    post.existence_probability, post.shape.type = 0.5, messages.Shape.CYLINDER
    wall.shape.type = messages.Shape.POLYGON
    wall.shape.footprint.points = [
        Point32(x=x, y=y) for x, y in ((0.0, -1.0), (6.0, 0.0), (0.0, 1.0))
    ]
    data = serialize_message(messages.DetectedObjects(objects=objects))
    read = detectors.read_autoware(data)
    assert (list(read.scores), list(read.classes)) == ([0.75, 0.5, 1], ["car", None, None])
    expected = [(10, 0, 0, 4, 4, 1.5, np.pi / 2), (10, 3, 0, 6, 2, 1.5, np.pi / 2)]
    np.testing.assert_allclose(read.boxes[1:], expected, atol=1e-9)
    np.testing.assert_allclose(read.velocities[:2], [(0, 5), (np.nan, np.nan)], atol=1e-9)
    assert_survives_damage(detectors.read_autoware, data)
    unoriented = serialize_message(messages.DetectedObjects(objects=[messages.DetectedObject()]))
    assert detectors.read_autoware(unoriented).quaternions is None


@few
@given(SIZES, st.booleans())
def test_objects_with_features_are_a_cameras_if_they_have_regions(rows, has_regions):
    messages = package("tier4_perception_msgs")
    objects = [messages.DetectedObjectWithFeature() for _ in rows]
    for each, (name, fields, size, points) in zip(objects, rows, strict=True):
        cloud, roi = each.feature.cluster, each.feature.roi
        cloud.header.frame_id, cloud.fields, cloud.data = (
            name,
            fields * [PointField(name=name)],
            bytes(size),
        )
        each.object.shape.footprint.points = points * [Point32()]
        each.object.existence_probability = 0.5
        if has_regions:
            roi.x_offset, roi.y_offset, roi.width, roi.height = 1, 2, 30, 40
    data = serialize_message(messages.DetectedObjectsWithFeature(feature_objects=objects))
    read = detectors.READERS["tier4_perception_msgs/msg/DetectedObjectsWithFeature"]
    found = read(data, 9)
    assert found.scores.tolist() == len(rows) * [0.5]
    assert found.boxes.tolist() == len(rows) * [[1, 2, 31, 42] if has_regions else 7 * [0]]
    assert_survives_damage(lambda data: read(data, 9), data)


@few
@given(SIZES)
def test_yolo_ros_detections(rows):
    messages = package("yolo_msgs")
    detections = [messages.Detection(class_id=3, score=0.5) for _ in rows]
    for row, (each, (name, mask, flat, solid)) in enumerate(zip(detections, rows, strict=True)):
        each.class_name = each.id = each.keypoints3d.frame_id = name
        each.bbox.center.position.x, each.bbox.size.x, each.bbox.size.y = 50.0, 20.0, 40.0
        each.bbox3d.center.position.x, each.bbox3d.frame_id = 7.0, "" if row else "base_link"
        each.mask.data, each.keypoints.data = (
            mask * [messages.Point2D()],
            flat * [messages.KeyPoint2D()],
        )
        each.keypoints3d.data = solid * [messages.KeyPoint3D()]
    data = serialize_message(messages.DetectionArray(detections=detections))
    read = detectors.read_yolo(data)
    assert read.boxes.tolist() == len(rows) * [[40, -20, 60, 20]]
    assert list(read.classes) == [row[0] or "3" for row in rows] and (read.scores == 0.5).all()
    if rows:
        assert (read.positions_frame, *read.positions[0]) == ("base_link", 7, 0, 0)
        assert np.isnan(read.positions[1:]).all()
    assert_survives_damage(detectors.read_yolo, data)
