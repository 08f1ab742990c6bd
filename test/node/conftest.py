"""Real nodes in their own processes, and the rest of a robot to talk to them."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import yaml

ROOT = Path(__file__).parents[2]
PACKAGE = "rat_tracker_ros"
DEADLINE = 300  # seconds; a first start compiles the kernels
ASK_AGAIN_AFTER = 10  # seconds
_numbers = itertools.count()

# Humble always checks the types of message fields; later releases only when asked.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A copy of the sources, so that builds leave nothing in the real ones."""
    copy = tmp_path_factory.mktemp("workspace") / "src" / PACKAGE
    skipped = (".*", "__pycache__", "*.egg-info", "build", "install", "log", "out", "dist")
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(*skipped))
    return copy


@pytest.fixture(scope="session")
def ros():
    rclpy = pytest.importorskip("rclpy", reason="ROS 2 is not sourced")
    os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    yield rclpy
    rclpy.shutdown()


class Install:
    """What `colcon build` installed."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.prefix = workspace / "install" / PACKAGE
        self.share = self.prefix / "share" / PACKAGE

    def command(self, *words):
        """A command line that runs with the workspace sourced."""
        script = '. "$0/install/setup.bash" && cd "$0" && exec "$@"'
        return ["bash", "-c", script, str(self.workspace), *map(str, words)]

    def executable(self, name, *arguments):
        return self.command(self.prefix / "lib" / PACKAGE / name, *arguments)


@pytest.fixture(scope="session")
def install(ros, checkout):
    workspace = checkout.parents[1]
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=workspace, check=True)
    return Install(workspace)


class Robot:
    """The topics and services around the trackers of one namespace."""

    def __init__(self, install, folder):
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.node import Node

        self.namespace = f"/test_{os.getpid()}_{next(_numbers)}"
        self.node = Node("robot", namespace=self.namespace)
        self.received = defaultdict(list)
        self.process, self.name = None, "tracker"
        self.now = 1000.0  # the stamp of the last frame
        self._install, self._folder = install, folder
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._publishers, self._subscriptions, self._clients = {}, {}, {}

    def start(self, parameters=None, *, connect=True, name="tracker"):
        """Run the installed node with the shipped parameter file, and then `parameters`."""
        from diagnostic_msgs.msg import DiagnosticArray

        self.name = name
        overrides = self._folder / "overrides.yaml"
        values = {"use_sim_time": False, **(parameters or {})}
        overrides.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
        arguments = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        for file in (self._install.share / "config" / f"{name}.yaml", overrides):
            arguments += ["--params-file", file]
        for topic in ("tf", "tf_static", "clock", "diagnostics"):
            arguments += ["-r", f"/{topic}:={topic}"]
        self.run(self._install.executable(f"{name}_node", *arguments))
        self._subscribe("diagnostics", DiagnosticArray)
        if connect:
            self.connect()
        return self

    def run(self, command):
        with open(self._folder / "log", "w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def connect(self):
        from vision_msgs.msg import Detection2DArray

        self.advertise("detections", Detection2DArray)
        self.listen("tracks")

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        try:
            return self.process.wait(DEADLINE)
        finally:
            self.process.kill()

    def close(self):
        if self.process:
            self.stop()
        self._executor.shutdown()
        self.node.destroy_node()

    def wait(self, condition, poll=0.02):
        deadline = time.monotonic() + DEADLINE
        while not (result := condition()):
            assert self.process.poll() is None, f"the node died:\n{self.log}"
            assert time.monotonic() < deadline, f"timed out:\n{self.log}"
            self._executor.spin_once(timeout_sec=poll)
        return result

    def advertise(self, topic, kind, qos=1000, *, connect=True):
        publisher = self._publishers[topic] = self.node.create_publisher(kind, topic, qos)
        self.wait(lambda: not connect or publisher.get_subscription_count())
        return publisher

    def withdraw(self, topic):
        self.node.destroy_publisher(self._publishers.pop(topic))

    def publish(self, topic, message):
        self._publishers[topic].publish(message)

    def listen(self, topic, kind=None, *, raw=False):
        from rat_tracker_ros.outputs.publishers import OUTPUTS

        self._subscribe(topic, kind or OUTPUTS[topic][0], raw)
        self.wait(lambda: topic in self.progress().get("subscribed", ()))
        return self.received[topic]

    def unlisten(self, topic):
        self.node.destroy_subscription(self._subscriptions.pop(topic))

    def _subscribe(self, topic, kind, raw=False):
        if topic in self._subscriptions:
            self.unlisten(topic)
        self._subscriptions[topic] = self.node.create_subscription(
            kind, topic, self.received[topic].append, 1000, raw=raw
        )

    def call(self, service, kind, **fields):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, f"{self.name}/{service}")
        self.wait(self._clients[service].service_is_ready)
        answers = {}  # by the time at which each was asked for

        def answered():
            # The first answer to a new client can get lost. A transition must not be repeated.
            is_overdue = time.monotonic() > max(answers, default=0) + ASK_AGAIN_AFTER
            if not answers or (is_overdue and service != "change_state"):
                answers[time.monotonic()] = self._clients[service].call_async(
                    kind.Request(**fields)
                )
            return next((answer for answer in answers.values() if answer.done()), None)

        return self.wait(answered).result()

    def progress(self):
        from std_srvs.srv import Trigger

        return yaml.safe_load(self.call("progress", Trigger).message) or {}

    def set(self, name, value):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        change = Parameter(name, value=value).to_parameter_msg()
        return self.call("set_parameters", SetParameters, parameters=[change]).results[0]

    def reset(self):
        """Forget the tracks, and what has been received."""
        from std_srvs.srv import Trigger

        assert self.call("reset", Trigger).success
        for messages in self.received.values():
            messages.clear()

    def diagnostics(self, condition=lambda values: True, sensor=None):
        """The first report from now on that meets the condition: its values, message and level."""
        reports = self.received["diagnostics"]
        since = self.node.get_clock().now().nanoseconds

        def latest():
            if not reports:
                return None
            stamp, (status, *sensors) = reports[-1].header.stamp, reports[-1].status
            if sensor:
                (status,) = (each for each in sensors if each.name.endswith(f": {sensor}"))
            values = {pair.key: pair.value for pair in status.values}
            values |= {"message": status.message, "level": status.level}
            simulated = stamp.sec < 10**9
            fresh = simulated or stamp.sec * 10**9 + stamp.nanosec > since
            return values if fresh and condition(values) else None

        return self.wait(latest)

    def tick(self, seconds=0.1):
        self.now += seconds
        return self.now

    @staticmethod
    def header(stamp, frame_id="camera"):
        from rclpy.time import Time
        from std_msgs.msg import Header

        return Header(stamp=Time(nanoseconds=round(stamp * 1e9)).to_msg(), frame_id=frame_id)

    def detections(self, boxes, stamp=None, scores=None, classes=None, frame_id="camera"):
        """A message built by rclpy, as a detector would; by default the next frame."""
        from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

        header = self.header(self.tick() if stamp is None else stamp, frame_id)
        message = Detection2DArray(header=header)
        for row, (x1, y1, x2, y2) in enumerate(np.asarray(boxes, float).tolist()):
            detection = Detection2D(results=[ObjectHypothesisWithPose()])
            box, hypothesis = detection.bbox, detection.results[0].hypothesis
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
            hypothesis.score = 0.9 if scores is None else float(scores[row])
            hypothesis.class_id = "car" if classes is None else str(classes[row])
            message.detections.append(detection)
        return message

    def track(self, message):
        """Publish detections, and return the tracks that answer them."""
        answers = self.received["tracks"]
        count = len(answers)
        self.publish("detections", message)
        self.wait(lambda: len(answers) > count)
        return answers[-1]

    def settle(self, boxes, edit=lambda message: None, **fields):
        """Show the same boxes for long enough to be confirmed; returns the last tracks."""
        for _ in range(5):
            message = self.detections(boxes, **fields)
            edit(message)
            tracks = self.track(message)
        return tracks


@pytest.fixture
def new_robot(install, tmp_path):
    """A robot whose tracker is not started yet."""
    robot = Robot(install, tmp_path)
    yield robot
    robot.close()


@pytest.fixture(scope="module")
def module_robot(install, tmp_path_factory, request):
    robot = Robot(install, tmp_path_factory.mktemp("robot"))
    try:
        yield robot.start(getattr(request.module, "PARAMETERS", None))
    finally:
        robot.close()


@pytest.fixture
def robot(module_robot):
    """A running tracker with the module's PARAMETERS, shared by its tests and reset for each."""
    module_robot.reset()
    return module_robot
