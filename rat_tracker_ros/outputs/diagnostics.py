"""A node's and each sensor's `Status`, rate and latency, published once a second."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from rat_core.stream.camera import CameraSensor
from rat_core.stream.status import Problem, Status
from rat_tracker_ros.inputs.subscription import NO_PUBLISHER_EVENTS, AnyQosSubscription

PERIOD = 1.0  # seconds
RATE_WINDOW = 5.0  # seconds
SAMPLES = 1000
ALWAYS_COUNTED = ("received", "refused", "skipped", "lost_in_transport", "errors")


class InputMonitor:
    """One input's arrivals and answers, beside a `Status`. Times are monotonic."""

    def __init__(self, status: Status) -> None:
        self.status = status
        self.status.counts.update(dict.fromkeys(ALWAYS_COUNTED, 0))
        self._arrivals: deque[float] = deque(maxlen=SAMPLES)
        self._latencies: deque[float] = deque(maxlen=SAMPLES)  # seconds
        self.restart_timeouts()

    def restart_timeouts(self) -> None:
        self._arrived_at = self._answered_at = time.monotonic()

    def count_arrival(self, arrived: float) -> None:
        self.status.counts["received"] += 1
        self._arrivals.append(arrived)
        self._arrived_at = arrived

    def count_answer(self, arrived: float, answered: float) -> None:
        self._latencies.append(answered - arrived)
        self._answered_at = answered
        self.status.clear("input")

    def check_input(self, subscription: AnyQosSubscription, timeout: float) -> None:
        """Report an error if no message has been answered for `timeout` seconds."""
        now, topic = time.monotonic(), subscription.resolved_topic
        if now - self._answered_at <= timeout:
            self.status.clear("input")
            if subscription.wrong_type:
                self.status.warn("type", subscription.wrong_type)
        elif now - self._arrived_at <= timeout:
            self.status.error("input", f"Messages keep coming on {topic}, and none can be used")
        else:
            silent = f"The input is silent: nothing is coming on {topic}"
            self.status.error("input", subscription.wrong_type or silent)

    def message(self, name: str, summary: str, own_values: dict[str, Any]) -> DiagnosticStatus:
        now, problems = time.monotonic(), self.status.current()
        recent = [arrival for arrival in self._arrivals if now - arrival < RATE_WINDOW]
        span = recent[-1] - recent[0] if recent else 0
        values = {
            "input_rate_hz": round((len(recent) - 1) / span, 1) if span else 0.0,
            "silent_for_s": round(now - self._arrived_at, 1),
        }
        if self._latencies:
            p50, p99 = (np.percentile(self._latencies, (50, 99)) * 1000).round(3)
            values |= {"latency_p50_ms": p50, "latency_p99_ms": p99}
        values |= {**own_values, **self.status.counts}
        level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if problems and problems[0].is_error else level,
            name=name,
            hardware_id="none",
            message="; ".join(problem.text for problem in problems) or summary,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )


class Diagnostics(InputMonitor):
    """Publishes on /diagnostics, and logs each problem when it starts.

    The node has one status. Each sensor that has a name has another, and the node's sums them up.

    Args:
        node: The node.
        check: Called once a second, with or without subscribers. It returns what to say if all
            is well, and the node's own values.
    """

    def __init__(self, node: Node, check: Callable[[], tuple[str, dict[str, Any]]]) -> None:
        self._node, self._check = node, check
        self._publisher = node.create_publisher(
            DiagnosticArray, "/diagnostics", 10, event_callbacks=NO_PUBLISHER_EVENTS
        )
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # it also runs when /clock does not
        node.create_timer(PERIOD, self._report, clock=steady)
        self.reset()

    def reset(self) -> None:
        """Start a new `status`, with no counts or problems."""
        super().__init__(Status(partial(self._log, "")))
        self.add_sensors([])

    def add_sensors(self, sensors: Iterable[CameraSensor]) -> None:
        """Report on these sensors, in place of any others."""
        self._sensors = {each: InputMonitor(each.status) for each in sensors if each.name}
        for sensor in self._sensors:
            sensor.status.log = partial(self._log, f"{sensor.name}: ")

    def monitor_of(self, sensor: CameraSensor) -> InputMonitor:
        return self._sensors.get(sensor, self)

    def clear(self) -> None:
        """End every problem."""
        for monitor in (self, *self._sensors.values()):
            monitor.status.clear(*monitor.status.problems)

    def _log(self, prefix: str, problem: Problem) -> None:
        if problem.is_error:  # rclpy allows one severity per line of source
            self._node.get_logger().error(prefix + problem.text)
        else:
            self._node.get_logger().warning(prefix + problem.text)

    def _report(self) -> None:
        (summary, values), name = self._check(), self._node.get_fully_qualified_name()
        if self._sensors:
            self._sum_up()
        if self._publisher.get_subscription_count():
            report = DiagnosticArray(status=[self.message(name, summary, values)])
            for sensor, monitor in self._sensors.items():
                report.status.append(
                    monitor.message(f"{name}: {sensor.name}", summary, sensor.values)
                )
            report.header.stamp = self._node.get_clock().now().to_msg()
            self._publisher.publish(report)

    def _sum_up(self) -> None:
        status, sensors = self.status, self._sensors
        for name in ("refused", "skipped", "lost_in_transport"):
            status.counts[name] = sum(sensor.status.counts[name] for sensor in sensors)
        failed = [s.name for s in sensors if any(p.is_error for p in s.status.current())]
        status.clear("sensors")
        if len(failed) == len(sensors):
            status.error("sensors", "No sensor is working")
        elif failed:
            status.warn("sensors", f"Tracking without {', '.join(failed)}")
