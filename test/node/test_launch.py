"""The launch files, under `ros2 launch`."""

import subprocess

import pytest

pytest.importorskip("launch_ros", reason="launch_ros is not installed")

from rcl_interfaces.srv import GetParameters
from vision_msgs.msg import Detection2DArray, Detection3DArray

from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagReader, BagWriter
from rat_core.formats.messages.cdr import Header, write_detections

A = [100, 100, 150, 200]
LIVE = ["tracker.launch.py", "cameras.launch.py"]


def launch(install, name, **arguments):
    pairs = (f"{key}:={value}" for key, value in arguments.items())
    return install.command("ros2", "launch", "--noninteractive", "rat_tracker_ros", name, *pairs)


def failure(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode
    return done.stdout + done.stderr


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
    arguments = {"detections": "camera/boxes", "tracks": "objects", "use_sim_time": "true"}
    robot.run(
        launch(install, "tracker.launch.py", namespace=robot.namespace, config=config, **arguments)
    )
    assert first_id(robot, "camera/boxes", "objects") == 42
    assert robot.progress()["clock_ns"] == 0
    assert robot.stop() == 0 and "finished cleanly" in robot.log


def parameters(robot, *names):
    return robot.call("get_parameters", GetParameters, names=names).values


def in_namespace(robot, name):
    """The arguments with which a launch file puts its one tracker in the robot's namespace."""
    return {"cameras" if name == "cameras.launch.py" else "namespace": robot.namespace}


@pytest.mark.parametrize("name", LIVE)
def test_sim_time_is_taken_from_the_config_and_tf_is_remapped(install, new_robot, tmp_path, name):
    robot, config = new_robot, tmp_path / "config.yaml"
    config.write_text("/**:\n  ros__parameters:\n    use_sim_time: true\n")
    arguments = {"config": config, "tf": "my_tf", "tf_static": "my_static"}
    robot.run(launch(install, name, **arguments, **in_namespace(robot, name)))
    assert parameters(robot, "use_sim_time")[0].bool_value
    robot.wait(lambda: robot.node.count_subscribers(f"{robot.namespace}/my_static"))


@pytest.mark.parametrize("name", LIVE)
def test_a_parents_parameters_and_arguments_are_respected(install, new_robot, tmp_path, name):
    robot, parent = new_robot, tmp_path / "parent.launch.xml"
    ((argument, namespace),) = in_namespace(robot, name).items()
    parent.write_text(f"""<launch>
      <set_parameter name="use_sim_time" value="true"/>
      <set_parameter name="camera.height" value="1.5"/>
      <include file="{install.share}/launch/{name}">
        <arg name="{argument}" value="{namespace}"/>
      </include>
      <arg name="config" default="mine"/>
      <log message="config is $(var config)"/>
    </launch>""")
    robot.run(install.command("ros2", "launch", "--noninteractive", parent))
    sim_time, height = parameters(robot, "use_sim_time", "camera.height")
    assert sim_time.bool_value and height.double_value == 1.5
    robot.stop()
    assert "config is mine" in robot.log


@pytest.mark.parametrize(
    "name", [*LIVE, "replay.launch.py", "fusion.launch.py", "autoware.launch.py"]
)
def test_a_config_that_does_not_exist_is_an_error(install, tmp_path, name):
    with BagWriter(tmp_path / "drive") as bag:
        bag.write("/detections", DETECTIONS_TYPE, 1, write_detections(Header(1), [A], [1], ["car"]))
    others = {"cameras": "front", "bag": tmp_path / "drive", "output": tmp_path / "out"}
    assert "confg.yaml" in failure(launch(install, name, config="confg.yaml", **others))


def test_a_config_for_another_node_is_an_error(install, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("tracker:\n  ros__parameters:\n    first_id: 42\n")
    command = launch(install, "tracker.launch.py", config=config, namespace="robot")
    assert "no section for /robot/tracker, only /tracker" in failure(command)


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


def test_the_fusion_node_takes_its_topics_and_its_files_sensors(install, new_robot, tmp_path):
    robot, config = new_robot, tmp_path / "fusion.yaml"
    config.write_text("/**/fusion:\n  ros__parameters:\n    sensors: [detections_3d, roof/radar]\n")
    arguments = {"detections_3d": "lidar", "tracks_3d": "objects", "config": config}
    robot.run(launch(install, "fusion.launch.py", namespace=robot.namespace, **arguments))
    answers = []
    robot.node.create_subscription(Detection3DArray, "objects", answers.append, 10)
    for topic in ("lidar", "roof/radar"):
        robot.advertise(topic, Detection3DArray)
    empty = lambda: Detection3DArray(header=robot.header(robot.tick(), "odom"))  # noqa: E731
    robot.wait(lambda: robot.publish("lidar", empty()) or answers)
    assert robot.stop() == 0 and "finished cleanly" in robot.log


def test_autowares_topics_and_frame_stay_under_a_users_file(install, new_robot, tmp_path):
    messages = pytest.importorskip("autoware_perception_msgs.msg")
    robot, config, answers = new_robot, tmp_path / "mine.yaml", []
    config.write_text("/**:\n  ros__parameters:\n    first_id: 42\n")
    robot.run(launch(install, "autoware.launch.py", namespace=robot.namespace, config=config))
    topic = "/perception/object_recognition/{}/objects".format
    robot.node.create_subscription(messages.TrackedObjects, topic("tracking"), answers.append, 1)
    robot.advertise(topic("detection"), messages.DetectedObjects)

    def tracked():
        objects = [messages.DetectedObject(existence_probability=0.9)]
        header = robot.header(robot.tick(), "map")
        robot.publish(topic("detection"), messages.DetectedObjects(header=header, objects=objects))
        return answers

    assert robot.wait(tracked)[0].header.frame_id == "map"
    assert answers[0].objects[0].object_id.uuid[0] == 42
