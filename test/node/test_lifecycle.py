"""Starting, steering and stopping the node."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.qos import ReliabilityPolicy

from rat_core.formats.config import dump_settings, load_settings, read_parameters
from rat_core.stream.parameters import OPTIONS, SETTINGS

ROOT = Path(__file__).parents[2]
A = [100, 100, 150, 200]


def change(robot, label):
    return robot.call("change_state", ChangeState, transition=Transition(label=label)).success


def state(robot):
    return robot.call("get_state", GetState).current_state.label


def only_id(tracks):
    (detection,) = tracks.detections
    return int(detection.id)


def test_it_activates_itself(robot):
    assert state(robot) == "active"


def test_reset_forgets_tracks_but_reuses_no_id(robot):
    first = only_id(robot.settle([A]))
    robot.reset()
    assert only_id(robot.settle([A])) > first


def test_a_setting_takes_effect_while_running(robot):
    first = only_id(robot.settle([A]))
    assert robot.set("max_hidden", 10).successful  # an integer, as people write it
    assert only_id(robot.track(robot.detections([A]))) == first
    assert robot.set("first_id", 5000).successful
    robot.reset()
    assert only_id(robot.settle([A])) == 5000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_hidden", -1.0),
        ("max_hidden", -1),
        ("max_hidden", float("nan")),
        ("max_hidden", "long"),
        ("max_hidden", None),
        ("max_detections", 2.5),
        ("camera.pitch", 15),
        ("camera.height", True),
        ("letterbox.network_size", [640]),
        ("letterbox.network_size", [640, 640]),
        ("preset", "bytetrack"),
    ],
)
def test_a_bad_or_unsafe_change_is_refused_by_name(robot, name, value):
    before = robot.call("get_parameters", GetParameters, names=[name]).values
    result = robot.set(name, value)
    assert not result.successful and name in result.reason
    assert robot.call("get_parameters", GetParameters, names=[name]).values == before


def test_every_parameter_is_described(robot):
    described = robot.call("describe_parameters", DescribeParameters, names=list(OPTIONS))
    assert all(descriptor.description for descriptor in described.descriptors)
    by_name = {descriptor.name: descriptor for descriptor in described.descriptors}
    assert by_name["camera.height"].floating_point_range[0].to_value == 1000


def test_an_invalid_transition_does_not_kill_it(robot):
    client = robot.node.create_client(ChangeState, "tracker/change_state")
    robot.wait(client.service_is_ready)
    client.call_async(
        ChangeState.Request(transition=Transition(id=Transition.TRANSITION_CONFIGURE))
    )
    robot.diagnostics()
    assert state(robot) == "active" and robot.settle([A]).detections


def test_the_shipped_file_holds_the_defaults():
    file = ROOT / "config" / "tracker.yaml"
    shipped = read_parameters(file, OPTIONS)
    assert shipped == {name: o.default for name, o in OPTIONS.items() if o not in SETTINGS}
    assert load_settings(file, OPTIONS) == {"preset": "default", "backend": "auto"}


def test_the_manual_lists_every_parameter_of_the_node():
    manual = (ROOT / "docs" / "node.md").read_text()
    assert [n for n, o in OPTIONS.items() if o not in SETTINGS and f"`{n}`" not in manual] == []


def test_a_manager_can_drive_the_whole_lifecycle(new_robot):
    tracks = f"{new_robot.namespace}/tracks"
    robot = new_robot.start(
        {"autostart": False, f"qos_overrides.{tracks}.publisher.depth": 7,
         f"qos_overrides.{new_robot.namespace}/predictions.publisher.reliability": "best_effort"},
        connect=False,
    )  # fmt: skip
    assert state(robot) == "unconfigured"
    assert robot.set("preset", "nonsense").successful
    assert not change(robot, "configure") and "nonsense" in robot.diagnostics()["message"]
    assert robot.set("preset", "bytetrack").successful
    assert change(robot, "configure") and change(robot, "activate")
    robot.connect()
    first = only_id(robot.settle([A]))
    (offer,) = robot.wait(lambda: robot.node.get_publishers_info_by_topic("predictions"))
    assert offer.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT

    assert change(robot, "deactivate")
    robot.wait(lambda: robot.node.count_subscribers(f"{robot.namespace}/detections") == 0)
    assert all(change(robot, label) for label in ("cleanup", "configure", "activate"))
    robot.withdraw("detections")
    robot.connect()
    assert only_id(robot.settle([A])) > first
    assert change(robot, "shutdown") and state(robot) == "finalized"
    assert robot.stop(signal.SIGTERM) == 0 and "Traceback" not in robot.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_the_module_runs_with_a_tuned_file_and_exits_cleanly_when_busy(new_robot, tmp_path, number):
    robot, tuned = new_robot, tmp_path / "tuned.yaml"
    tuned.write_text(dump_settings({"preset": "bytetrack", "first_id": 42, "max_hidden": 1}))
    ros_args = ["--ros-args", "-r", f"__ns:={robot.namespace}", "--params-file", tuned]
    robot.run([sys.executable, "-m", "rat_tracker_ros.tracker_node", *ros_args])
    robot.connect()
    assert only_id(robot.settle([A])) == 42
    for message in [robot.detections([A]) for _ in range(200)]:
        robot.publish("detections", message)
    assert robot.stop(number) == 0 and "Traceback" not in robot.log


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("max_hiden:=1.0", "try max_hidden"),
        ("config_format:=2", "config_format"),
        ("model:=/no/such.onnx", "/no/such.onnx"),
    ],
)
def test_a_bad_start_is_one_clear_error(install, given, cause):
    command = install.executable("tracker_node", "--ros-args", "-p", given)
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 2 and cause in result.stderr and "Traceback" not in result.stderr
