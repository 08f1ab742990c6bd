"""The fusion node over DDS, and other projects' detections in both nodes."""

import json
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")

from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3D, Detection3DArray

from rat_core import Tracker3D
from rat_core.evaluation.bag_metres import read_frames
from rat_core.evaluation.fusing import track_sensors
from rat_core.formats.bags.convert import write_bag
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import typestore
from rat_core.formats.datasets import open_sequences
from rat_core.formats.messages.geometry import Transform, write_transforms
from rat_tracker_ros.inputs.subscription import latched

OK, WARN, ERROR = b"\0", b"\1", b"\2"


def package(name):
    return pytest.importorskip(f"{name}.msg", reason=f"{name} is not built and sourced")


def mount_camera(robot, info_topic):
    info = CameraInfo(width=1280, height=720, k=np.array([800.0, 0, 640, 0, 800, 360, 0, 0, 1]))
    info.header.frame_id = "camera"
    links = [
        Transform("odom", "base_link", 0, (100, 0, 0, 0, 0, 0, 1)),
        Transform("base_link", "camera", 0, (0, 0, 1.5, -0.5, 0.5, -0.5, 0.5)),
    ]
    robot.advertise(info_topic, CameraInfo, latched(1), connect=False).publish(info)
    robot.advertise("tf_static", TFMessage, latched(1), connect=False).publish(
        write_transforms(links)
    )


def detected_objects(robot, messages):
    """A car 20 m ahead."""
    car = messages.DetectedObject(existence_probability=0.9)
    car.classification = [messages.ObjectClassification(label=1, probability=1.0)]
    place, size = car.kinematics.pose_with_covariance.pose.position, car.shape.dimensions
    place.x, place.z, size.x, size.y, size.z = 20.0, 0.75, 4.0, 1.8, 1.5
    return messages.DetectedObjects(header=robot.header(robot.tick(), "base_link"), objects=[car])


def yolo_detections(robot, messages):
    """The same car."""
    car = messages.Detection(class_name="car", score=0.9)
    centre, size = car.bbox.center.position, car.bbox.size
    centre.x, centre.y, size.x, size.y = 640.0, 393.3, 80.0, 66.7
    return messages.DetectionArray(header=robot.header(robot.tick()), detections=[car])


def test_twelve_sensors_each_have_a_status_and_no_message_stops_the_node(new_robot):
    robot, names = new_robot, [f"lidar{number}" for number in range(12)]
    robot.start({"sensors": names}, connect=False, name="fusion")
    answers = robot.listen("tracks_3d")
    for name in names[:11]:
        robot.advertise(name, Detection3DArray)

    def send(frame_id="odom", to=names[:10]):
        car = Detection3D()
        car.bbox.center.position.x, car.bbox.size.x, car.bbox.size.y = 10.0, 4.0, 2.0
        header = robot.header(robot.tick(0.02), frame_id)
        for name in to:
            robot.publish(name, Detection3DArray(header=header, detections=[car]))
        return True

    def status(condition, sensor):
        robot.wait(
            lambda: send() and send("nowhere", ["lidar10"]) and robot.received["diagnostics"]
        )
        return robot.diagnostics(lambda v: send() and condition(v), sensor)

    for name in 3 * names[:10]:
        send(to=[name])
        robot.wait(lambda: not robot.progress()["waiting"])
    robot.wait(lambda: answers and answers[-1].detections)
    assert [each.id for each in answers[-1].detections] == ["1"]

    robot.publish(
        "lidar0", b"\0\1\0\0" + bytes(8) + b"\1\0\0\0" + bytes(4) + b"\5\0\0\0" + bytes(40)
    )
    assert "silent" in status(lambda v: v["level"] == ERROR, "lidar11")["message"]
    assert (
        status(lambda v: "TF has no pose of 'nowhere'" in v["message"], "lidar10")["level"] == ERROR
    )
    values = status(lambda v: float(v["input_rate_hz"]) > 0 and "delay_ms" in v, "lidar0")
    assert values["refused"] == "1"
    assert status(lambda v: "without lidar10, lidar11" in v["message"], None)["errors"] == "0"
    assert robot.diagnostics(lambda v: "No sensor is working" in v["message"])["level"] == ERROR
    assert not robot.set("sensors", ["other"]).successful


def test_autowares_and_yolo_ross_topics_are_recognised_and_fused_at_a_set_rate(new_robot):
    robot, autoware, yolo = new_robot, package("autoware_perception_msgs"), package("yolo_msgs")
    mount_camera(robot, "yolo/camera_info")
    values = {"sensors": ["objects", "yolo/detections"], "output.autoware": True, "output.rate": 20}
    robot.start(values, connect=False, name="fusion")
    answers = robot.listen("tracked_objects", autoware.TrackedObjects)
    robot.advertise("objects", autoware.DetectedObjects)
    robot.advertise("yolo/detections", yolo.DetectionArray)
    robot.wait(lambda: robot.progress()["received"].get("yolo/camera_info"))

    def is_fused(values):
        robot.now = robot.node.get_clock().now().nanoseconds / 10**9 - 0.3
        robot.publish("objects", detected_objects(robot, autoware))
        robot.now -= 0.1
        robot.publish("yolo/detections", yolo_detections(robot, yolo))
        return answers and values["frame_id"] == "camera"

    robot.wait(lambda: is_fused({"frame_id": "camera"}))
    robot.diagnostics(is_fused, "yolo/detections")
    (car,) = answers[-1].objects
    assert car.kinematics.pose_with_covariance.pose.position.x == pytest.approx(120, abs=0.3)
    assert (answers[-1].header.frame_id, car.classification[0].label) == ("odom", 1)


def test_the_camera_node_follows_its_topic_from_type_to_type(new_robot):
    robot, autoware, yolo = new_robot, package("autoware_perception_msgs"), package("yolo_msgs")
    tier4 = package("tier4_perception_msgs")

    def with_feature():
        car = tier4.DetectedObjectWithFeature(object=detected_objects(robot, autoware).objects[0])
        roi = car.feature.roi
        roi.x_offset, roi.y_offset, roi.width, roi.height = 600, 360, 80, 67
        return tier4.DetectedObjectsWithFeature(
            header=robot.header(robot.now), feature_objects=[car]
        )

    mount_camera(robot, "camera_info")
    robot.start(connect=False).listen("tracks")
    robot.wait(lambda: robot.progress()["received"].get("camera_info"))
    for make in (
        lambda: yolo_detections(robot, yolo),
        with_feature,
        lambda: detected_objects(robot, autoware),
    ):
        robot.reset()
        robot.advertise("detections", type(make()))
        (car,) = [robot.track(make()) for _ in range(4)][-1].detections
        assert (car.bbox.center.position.x, car.bbox.size_y) == pytest.approx((640, 67), abs=1)
        assert car.results[0].hypothesis.class_id == "car"
        robot.withdraw("detections")


def test_a_kitti_drive_comes_back_with_the_librarys_ids_and_hota(data, install, tmp_path):
    score = pytest.importorskip("rat_core.evaluation.scoring").score
    drive, live, offline = (tmp_path / name for name in ("drive", "live", "offline"))
    sequences = open_sequences(data / "KITTI", lidar="pointrcnn", fuse=True, detections="yolox_car")
    sequence = next(each for each in sequences if each.name == "0003")
    write_bag(sequence, drive)
    subprocess.run(install.executable("replay_node", drive, "-o", live), check=True)
    command = [sys.executable, "-m", "rat_core.cli", "replay", drive, "-o", offline, "--json"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    expected = track_sensors(Tracker3D(), sequence)
    with BagReader(live) as bag, BagReader(offline) as other:
        frames = read_frames(bag, "/tracks_3d")
        assert "/track_overlay/camera/detections" in other.topics
        for topic, kind in other.topics.items():  # a middleware may pad a message
            ours, theirs = (
                [
                    bytes(
                        typestore().serialize_cdr(typestore().deserialize_cdr(m.data, kind), kind)
                    )
                    for m in each.messages([topic])
                ]
                for each in (bag, other)
            )
            assert ours == theirs != []
    ids = np.concatenate([table.ids for table in frames.values()])
    assert ids.tolist() == expected.ids.tolist() and len(set(ids)) > 5
    boxes = np.concatenate([table.boxes for table in frames.values()])
    np.testing.assert_allclose(boxes, expected.boxes, atol=0.01)
    hota = score([(sequence, expected)]).combined["HOTA"]
    assert report["combined"]["HOTA"] == pytest.approx(hota, abs=0.01) and hota > 60
