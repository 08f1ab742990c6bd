"""The launch files, under `ros2 launch`."""

import subprocess

import pytest

pytest.importorskip("launch_ros", reason="launch_ros is not installed")

from vision_msgs.msg import Detection2DArray

from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagReader, BagWriter
from rat_core.formats.messages.cdr import Header, write_detections

A = [100, 100, 150, 200]


def launch(install, name, **arguments):
    pairs = (f"{key}:={value}" for key, value in arguments.items())
    return install.command("ros2", "launch", "--noninteractive", "rat_tracker_ros", name, *pairs)


def first_id(robot, detections, tracks):
    answers = []
    robot.node.create_subscription(Detection2DArray, tracks, answers.append, 10)
    robot.advertise(detections, Detection2DArray)

    def tracked():
        robot.publish(detections, robot.detections([A]))
        return answers and answers[-1].detections

    return int(robot.wait(tracked)[0].id)


def test_one_tracker_takes_its_namespace_topics_and_file(install, new_robot, tmp_path):
    robot, config = new_robot, tmp_path / "my config.yaml"
    config.write_text("/**:\n  ros__parameters:\n    first_id: 42\n")
    arguments = {"detections": "yolo/boxes", "tracks": "objects", "use_sim_time": "true"}
    robot.run(
        launch(install, "tracker.launch.py", namespace=robot.namespace, config=config, **arguments)
    )
    assert first_id(robot, "yolo/boxes", "objects") == 42
    assert robot.progress()["clock_ns"] == 0
    assert robot.stop() == 0 and "finished cleanly" in robot.log


def test_several_cameras_get_different_ids(install, new_robot):
    robot = new_robot
    robot.run(
        launch(
            install, "cameras.launch.py", cameras=f"{robot.namespace}/front,{robot.namespace}/rear"
        )
    )
    assert first_id(robot, "front/detections", "front/tracks") == 1
    assert first_id(robot, "rear/detections", "rear/tracks") == 100_000_001


def test_replay_records_an_answer_to_every_message(install, tmp_path):
    drive, result = tmp_path / "my drive", tmp_path / "result"
    with BagWriter(drive) as bag:
        for time_ns in range(10**9, 11 * 10**9, 10**7):
            data = write_detections(Header(time_ns), [A], [0.9], ["car"])
            bag.write("/detections", DETECTIONS_TYPE, time_ns, data)
    subprocess.run(launch(install, "replay.launch.py", bag=drive, output=result), check=True)
    with BagReader(result) as bag:
        assert len(list(bag.messages(["/tracks"]))) == 1000
