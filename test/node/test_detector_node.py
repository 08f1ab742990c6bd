"""Tracking from a camera alone."""

import subprocess
from array import array
from contextlib import ExitStack

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")
pytest.importorskip("cv_bridge", reason="cv_bridge cannot be imported", exc_type=ImportError)

import cv2
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray

from rat_core import Tracker
from rat_core.formats.messages.cdr import Header, read_detections
from rat_core.formats.messages.images import decode_matrix, write_image
from rat_core.papers.ueanet.scenes import rendered_scene
from rat_core.vision.detector import open_detector

# With no help from overlap, the ids depend on the embeddings reaching the associator.
SETTINGS = {"rescue_overlap": 1.0, "camera_motion": False, "birth_score": 0.2}


@pytest.fixture(scope="module")
def pictures():
    return list(rendered_scene(0).images(range(20)))


def detector_command(install, robot, model):
    arguments = "--ros-args", "-r", f"__ns:={robot.namespace}", "-p", f"model:={model}"
    return install.executable("detector_node", *arguments)


def subscribe(robot, topic, kind, raw=False):
    received = []
    subscription = robot.node.create_subscription(kind, topic, received.append, 100, raw=raw)
    robot.wait(subscription.get_publisher_count)
    return received


@pytest.fixture(params=["launch file", "by hand"])
def both_nodes(request, install, new_robot, ueanet_model, tmp_path):
    robot, config = new_robot, tmp_path / "config.yaml"
    values = SETTINGS | {"camera.max_wait": 10.0}  # so that nothing depends on this machine's speed
    if request.param == "launch file":
        pytest.importorskip("launch_ros", reason="launch_ros is not installed")
        config.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
        arguments = f"ueanet:={ueanet_model}", f"namespace:={robot.namespace}", f"config:={config}"
        launch = "ros2", "launch", "--noninteractive", "rat_tracker_ros", "tracker.launch.py"
        robot.run(install.command(*launch, *arguments))
        yield robot
        assert robot.stop() == 0 and robot.log.count("finished cleanly") == 2
    else:
        values |= {"preset": "ueanet", "model": str(ueanet_model), "appearance": "none"}
        robot.start(values, connect=False)
        with subprocess.Popen(detector_command(install, robot, ueanet_model)) as detector:
            yield robot
            detector.terminate()
        assert detector.returncode == 0


def test_images_alone_give_the_librarys_tracks(both_nodes, ueanet_model, pictures):
    robot = both_nodes
    robot.advertise("image", Image)
    answers = robot.listen("tracks", raw=True)

    def show(picture):
        robot.publish("image", write_image(Header(round(robot.tick(0.125) * 1e9)), picture, "bgr8"))

    def answer():
        received = answers and read_detections(answers[-1], with_ids=True)
        return received and received.header.seconds == robot.now and received

    def has_embeddings():
        show(pictures[0])
        return "frames_with_embeddings" in {
            pair.key
            for report in reports
            for status in report.status
            if status.name == f"{robot.namespace}/tracker"
            for pair in status.values
        }

    reports = robot.received["diagnostics"]
    robot.node.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 100)
    robot.wait(has_embeddings, poll=0.2)
    show(pictures[0])
    robot.wait(answer)
    robot.reset()

    detector, offsets = open_detector(ueanet_model), set()
    tracker = Tracker("ueanet", model=ueanet_model, **SETTINGS)
    for picture in pictures:
        show(picture)
        received, found = robot.wait(answer), detector.detect(picture)
        tracks = tracker.update(*found[:2], robot.now, embeddings=found.embeddings)
        np.testing.assert_allclose(received.boxes, tracks.boxes, atol=1e-3)
        offsets.update(received.ids.astype(int) - tracks.ids)
    assert len(offsets) == 1  # and not 0, as a reset gives no id out again


def test_it_takes_what_cameras_send_and_survives_the_rest(
    install, new_robot, ueanet_model, pictures
):
    robot = new_robot
    robot.run(detector_command(install, robot, ueanet_model))
    detections = subscribe(robot, "detections", Detection2DArray, raw=True)
    embeddings = subscribe(robot, "embeddings", Image)
    robot.advertise("image/compressed", CompressedImage, qos_profile_sensor_data)
    png = array("B", cv2.imencode(".png", pictures[0])[1].tobytes())

    def answer(condition):
        def answered():
            robot.publish("image/compressed", CompressedImage(format="png", data=png))
            if detections and embeddings:
                found, rows = read_detections(detections[-1]), embeddings[-1]
                stamp_ns = rows.header.stamp.sec * 10**9 + rows.header.stamp.nanosec
                is_pair = found.header.stamp_ns == stamp_ns > 0  # the images have no stamps
                return (
                    is_pair and condition(found) and (found, decode_matrix(serialize_message(rows)))
                )

        return robot.wait(answered, poll=0.2)

    def refused():
        robot.publish("image/compressed", CompressedImage(format="png", data=b"not a picture"))
        return "Image refused" in robot.log

    robot.wait(refused, poll=0.2)
    found, rows = answer(lambda found: True)
    expected = open_detector(ueanet_model).detect(pictures[0])
    assert found.classes.tolist() == expected.classes.tolist() != []
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
    np.testing.assert_allclose(rows, expected.embeddings, atol=1e-5)

    client = robot.node.create_client(SetParameters, "detector/set_parameters")
    robot.wait(client.service_is_ready)
    changes = [Parameter("model", value="other"), Parameter("min_score", value=1)]
    call = client.call_async(
        SetParameters.Request(parameters=[c.to_parameter_msg() for c in changes])
    )
    robot.wait(call.done)
    assert [result.successful for result in call.result().results] == [False, True]
    assert answer(lambda found: not len(found.boxes))[1].shape == (0, 32)


def test_without_a_model_it_says_so(install):
    ran = subprocess.run(install.executable("detector_node"), capture_output=True, text=True)
    assert ran.returncode == 2 and "set the parameter `model`" in ran.stderr


@pytest.mark.parametrize("how", ["launch file", "by hand"])
def test_any_onnx_detector_feeds_the_tracker(install, new_robot, red_finder, red_patch, how):
    robot, model = new_robot, red_finder("yolov5", metadata={"names": "['a', 'b', 'person']"})
    with ExitStack() as running:
        if how == "launch file":
            pytest.importorskip("launch_ros", reason="launch_ros is not installed")
            arguments = f"detector:={model}", "classes:=person", f"namespace:={robot.namespace}"
            launch = "ros2", "launch", "--noninteractive", "rat_tracker_ros", "tracker.launch.py"
            robot.run(install.command(*launch, *arguments))
        else:
            robot.start(connect=False)
            command = [*detector_command(install, robot, model), "-p", "classes:=a, person"]
            running.callback(running.enter_context(subprocess.Popen(command)).terminate)
        robot.advertise("image", Image)
        answers, picture = robot.listen("tracks"), red_patch([120, 60, 220, 200])

        def tracked():
            robot.publish("image", write_image(Header(round(robot.tick() * 1e9)), picture, "bgr8"))
            return answers and answers[-1].detections

        (person,) = robot.wait(tracked, poll=0.1)
        assert person.results[0].hypothesis.class_id == "person"
        assert (person.bbox.center.position.x, person.bbox.size_y) == pytest.approx(
            (170, 140), abs=4
        )
        assert not robot.node.count_publishers(f"{robot.namespace}/embeddings")
