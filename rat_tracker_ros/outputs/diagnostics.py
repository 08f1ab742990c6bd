"""A node's `Status`, input rate and latency, published as a diagnostic status once a second."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from rat_core.stream.status import Problem, Status
from rat_tracker_ros.inputs.subscription import NO_PUBLISHER_EVENTS, AnyQosSubscription

PERIOD = 1.0  # seconds
RATE_WINDOW = 5.0  # seconds
SAMPLES = 1000
ALWAYS_COUNTED = ("received", "refused", "skipped", "lost_in_transport", "errors")


class Diagnostics:
    """Publishes on /diagnostics, and logs each problem when it starts. Times are monotonic.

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
        self.status = Status(self._log)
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

    def _log(self, problem: Problem) -> None:
        if problem.is_error:  # rclpy allows one severity per line of source
            self._node.get_logger().error(problem.text)
        else:
            self._node.get_logger().warning(problem.text)

    def _report(self) -> None:
        summary, values = self._check()
        if self._publisher.get_subscription_count():
            report = DiagnosticArray(status=[self._message(summary, values)])
            report.header.stamp = self._node.get_clock().now().to_msg()
            self._publisher.publish(report)

    def _message(self, summary: str, own_values: dict[str, Any]) -> DiagnosticStatus:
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
            name=self._node.get_fully_qualified_name(),
            hardware_id="none",
            message="; ".join(problem.text for problem in problems) or summary,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
