"""A node in a process of its own, and the means to talk to it in serialised messages."""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from vision_msgs.msg import Detection2DArray

TRACKER_NODE = [sys.executable, "-m", "rat_tracker_ros.tracker_node"]
FUSION_NODE = [sys.executable, "-m", "rat_tracker_ros.fusion_node"]
PEER_NODE = [sys.executable, str(Path(__file__).with_name("node_peers.py"))]
SETTLE = 1.0  # seconds for discovery to finish at both ends
TIMEOUT = 300.0  # seconds; a first start compiles the kernels
DEPTH = 1000  # messages
LEVELS = ("OK", "WARN", "ERROR")


def start_ros() -> None:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if not rclpy.ok():
        rclpy.init()


class NodeProbe:
    def __init__(
        self,
        command: list[str],
        kind: type = Detection2DArray,
        asked: str = "detections",
        answered: str = "tracks",
    ) -> None:
        self.answers: deque[tuple[float, bytes]] = deque()  # when each came, and what
        self._command, namespace = command, f"/probe_{time.monotonic_ns()}"
        self.node, self._executor = Node("probe", namespace=namespace), SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.node.create_subscription(kind, answered, self._receive, DEPTH, raw=True)
        self.publisher = self.node.create_publisher(kind, asked, DEPTH)
        self.status: dict[str, str] = {}  # the latest values, "level" and "message"

    def follow_status(self) -> None:
        self.node.create_subscription(DiagnosticArray, "diagnostics", self._record_status, 1)

    def __enter__(self) -> "NodeProbe":
        arguments = ["--ros-args", "-r", f"__ns:={self.node.get_namespace()}"]
        for topic in ("tf", "tf_static", "diagnostics"):
            arguments += ["-r", f"/{topic}:={topic}"]
        started = time.perf_counter()
        self.process = subprocess.Popen([*self._command, *arguments, "--log-level", "fatal"])
        self.wait(self.publisher.get_subscription_count, 0.01)
        self.ready = time.perf_counter() - started
        time.sleep(SETTLE)
        return self

    def __exit__(self, *error: object) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):  # a plain rclpy node can hang as it shuts down
            self.process.wait(5)
        self.process.kill()
        self.process.wait()
        self.node.destroy_node()

    def ask(self, message: bytes) -> tuple[float, bytes]:
        self.publisher.publish(message)
        self.wait(lambda: self.answers)
        return self.answers.popleft()

    def wait(self, condition: Callable[[], object], period: float = 1.0) -> None:
        deadline = time.perf_counter() + TIMEOUT
        while not condition():
            self._executor.spin_once(timeout_sec=period)
            if self.process.poll() is not None or time.perf_counter() > deadline:
                self.process.terminate()
                sys.exit(f"{' '.join(self._command)} does not answer")

    def listen_until(self, moment: float) -> None:
        while (left := moment - time.perf_counter()) > 0:
            self._executor.spin_once(timeout_sec=left)

    def restart_publisher(self) -> None:
        self.node.destroy_publisher(old := self.publisher)
        self.publisher = self.node.create_publisher(old.msg_type, old.topic, DEPTH)
        self.wait(self.publisher.get_subscription_count, 0.01)

    def diagnostics(self) -> dict[str, str]:
        """The node's next `status`, after `follow_status`."""
        self.listen_until(time.perf_counter() + 0.05)  # for one that has already come
        self.status = {}
        self.wait(lambda: self.status)
        return self.status

    def change_state(self, node: str, *transitions: str) -> None:
        """Take a lifecycle node through transitions such as "deactivate"."""
        client = self.node.create_client(ChangeState, f"{node}/change_state")
        self.wait(client.service_is_ready, 0.01)
        self.listen_until(time.perf_counter() + SETTLE / 2)
        for label in transitions:
            answer = client.call_async(ChangeState.Request(transition=Transition(label=label)))
            self.wait(answer.done)
            assert answer.result().success, f"cannot {label}"
        self.node.destroy_client(client)

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def _record_status(self, report: DiagnosticArray) -> None:
        own = report.status[0]
        self.status = {pair.key: pair.value for pair in own.values}
        self.status |= {"level": LEVELS[ord(own.level)], "message": own.message}

    def _receive(self, data: bytes) -> None:
        self.answers.append((time.perf_counter(), data))
