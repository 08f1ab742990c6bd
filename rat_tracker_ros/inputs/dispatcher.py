"""An active node's work: frames go from the sensors' queues through the pipeline."""

import time
from collections import Counter
from typing import Any

from rclpy.node import Node

from rat_core.errors import InputError
from rat_core.stream.pipeline import COAST_PERIOD_NS, Pipeline
from rat_tracker_ros.inputs.sensor import SensorInput
from rat_tracker_ros.inputs.tf import TfInput
from rat_tracker_ros.outputs.diagnostics import Diagnostics
from rat_tracker_ros.outputs.publishers import Publishers

TIME_SLICE = 0.02  # seconds of work on the queues before services and timers get theirs
SHORTEST_WAIT_NS = 1_000_000


class Dispatcher:
    """Subscribes to a pipeline's inputs and runs it, all on the executor's one thread."""

    def __init__(
        self, node: Node, pipeline: Pipeline, publishers: Publishers, diagnostics: Diagnostics
    ) -> None:
        self._node, self._pipeline = node, pipeline
        self._publishers, self._clock = publishers, node.get_clock()
        self._received: Counter[str] = Counter()
        self._resume = node.create_guard_condition(self._work)
        self._coasting = node.create_timer(COAST_PERIOD_NS / 1e9, self._coast)
        self._coasting.cancel()
        self._tf = TfInput(node, pipeline.transforms, self._received)
        self.inputs = [
            SensorInput(node, sensor, diagnostics, self._received, self._work)
            for sensor in pipeline.sensors
        ]

    def check(self) -> dict[str, Any]:
        """Follow publishers and subscribers, and return the values for the diagnostics."""
        for each in self.inputs:
            each.refresh()
        self._tf.refresh(self._pipeline.needs_tf)
        return self._pipeline.check(self._clock.now().nanoseconds)

    def progress(self) -> dict[str, Any]:
        """Do what is due, and say how far the node has got."""
        for each in self.inputs:
            each.drain_calibration()
        self._tf.drain()
        self._coast()
        return {
            "received": self._received,
            "waiting": self._waiting,
            "clock_ns": self._clock.now().nanoseconds,
            "coast_due_ns": self._pipeline.coast_due_ns,
        }

    def close(self) -> None:
        for each in self.inputs:
            each.close()
        self._tf.close()
        self._node.destroy_timer(self._coasting)
        self._node.destroy_guard_condition(self._resume)

    @property
    def _waiting(self) -> int:
        return sum(len(each.queue) + (each.held is not None) for each in self.inputs)

    def _work(self) -> None:
        until = time.monotonic() + TIME_SLICE
        try:
            # The sensors take turns, so that a busy one cannot starve the others.
            while sum(map(self._process_next, self.inputs)) and time.monotonic() < until:
                pass
        finally:
            if any(each.queue and not each.held for each in self.inputs):
                self._resume.trigger()

    def _process_next(self, source: SensorInput) -> bool:
        """Deal with one message. False if none is ready."""
        pipeline = self._pipeline
        try:
            if (ready := source.next_frame()) is None:
                return False
            frame, arrived = ready
            if self._tf.is_open or not source.sensor.is_calibrated:
                self._tf.drain()
                source.drain_calibration()
            if pipeline.process(source.sensor, frame) is not None:
                answered = self._publishers.answered_at
                for monitor in source.monitors:
                    monitor.count_answer(
                        arrived, answered if answered > arrived else time.monotonic()
                    )
                if pipeline.coast_due_ns is not None:
                    self._schedule(pipeline.coast_due_ns)
        except InputError as error:
            source.sensor.status.counts["refused"] += 1
            source.sensor.status.warn("refused", f"Input refused: {error}")
        if not self._tf.is_open and pipeline.needs_tf:
            self._tf.refresh(is_needed=True)
        source.detections.drain()
        return True

    def _coast(self) -> None:
        pipeline = self._pipeline
        if pipeline.period_ns or not self._waiting:
            self._tf.drain()
            pipeline.coast(self._clock.now().nanoseconds)
        if pipeline.coast_due_ns is None:
            self._coasting.cancel()
        else:
            self._schedule(pipeline.coast_due_ns)

    def _schedule(self, due_ns: int) -> None:
        wait_ns = min(due_ns - self._clock.now().nanoseconds, 10**9)
        self._coasting.timer_period_ns = max(wait_ns, SHORTEST_WAIT_NS)
        self._coasting.reset()
