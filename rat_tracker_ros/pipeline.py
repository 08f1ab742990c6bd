"""The node while it is active: detections are queued, tracked and answered here."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from vision_msgs.msg import Detection2DArray

from rat_core import InputError, Tracks
from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.stream.step import Frame, MessageStep
from rat_tracker_ros.backlog import MAX_MESSAGES, Arrival, Backlog
from rat_tracker_ros.camera_feed import CameraFeed
from rat_tracker_ros.debug_image import debug_image
from rat_tracker_ros.health import Health
from rat_tracker_ros.metric_outputs import MetricOutputs
from rat_tracker_ros.publishers import Publishers
from rat_tracker_ros.subscription import AnyQosSubscription
from rat_tracker_ros.turn_feed import TurnFeed

TURN = 0.02  # seconds of work on a backlog before services and timers get theirs
COAST_PERIOD = 0.1  # seconds between metric outputs while the input is silent
STAMP_WARNINGS = {
    "detections": "The input's header has no stamp, so the detections' own stamps are used",
    "receipt": "The input has no stamps, so the time of receipt is used",
}


class Pipeline:
    """Everything runs on the executor's one thread, so nothing here needs a lock."""

    def __init__(
        self,
        node: Node,
        options: Mapping[str, Any],
        step: MessageStep,
        publishers: Publishers,
        health: Health,
    ) -> None:
        self.highest_id = 0
        self._node, self._options, self._step = node, options, step
        self._publishers, self._health = publishers, health
        self._backlog = Backlog()
        self._held: tuple[Arrival, Frame] | None = None  # a frame whose image is on its way
        self._last: tuple[Arrival, Frame] | None = None  # the last that was accepted
        self._started = time.monotonic()

        self._resume = node.create_guard_condition(self._work)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._image_deadline = node.create_timer(1.0, self._work, clock=steady)
        self._image_deadline.cancel()
        self._coasting = node.create_timer(COAST_PERIOD, self._coast)
        self._coasting.cancel()
        self._camera = CameraFeed(node, health, options["camera.use_images"], self._work)
        self._metric = MetricOutputs(node, options, step.tracker, publishers, health)
        self._turns = TurnFeed(options, self._metric.geometry, health)
        self._input = AnyQosSubscription(
            node,
            Detection2DArray,
            "detections",
            self._receive,
            depth=MAX_MESSAGES,
            on_arrival=self._work,
            on_lost=self._on_lost,
        )

    @property
    def waiting(self) -> int:
        return len(self._backlog) + (self._held is not None)

    def refresh(self) -> None:
        """Once a second: follow the publishers and listeners that have come and gone."""
        self._input.refresh()
        self._camera.refresh()
        self._metric.geometry.follow_tf(self._metric.heard or self._turns.wanted)
        self._metric.geometry.refresh()
        if self._coasting.is_canceled():
            self._coast()  # for listeners that missed the moment when the last track expired

    def status(self) -> dict[str, Any]:
        """Warn of what has gone wrong lately, and return the values for the diagnostics."""
        tracker, health = self._step.tracker, self._health
        counters = tracker.counters
        health.count_up_to("late_frames", counters.late_frames, "Late or repeated stamps dropped")
        health.count_up_to("dropped_rows", counters.dropped_rows, "Invalid boxes dropped")
        if tracker.fallback:
            health.warn("fallback", f"A network is on the CPU: {tracker.fallback}")
        silence = time.monotonic() - max(
            self._started, health.arrivals[-1] if health.arrivals else 0
        )
        if silence > self._options["input.silence_timeout"]:
            topic = self._node.resolve_topic_name("detections")
            health.warn("silence", f"The input is silent: nothing is coming on {topic}")
        now = self._step.clock.seconds_at(self._now_ns())
        return {
            "tracks": len(tracker.predict(now)),
            "silent_for_s": round(silence, 1),
            "backend": tracker.backend,
            "fallback": tracker.fallback or "",
            "stamp_source": self._last[1].stamp_source if self._last else "",
            "metric_frame": self._metric.frame_id or "",
            "merged_rows": counters.merged_rows,
            "clock_restarts": counters.clock_restarts,
        }

    def close(self) -> None:
        self._input.close()
        self._camera.close()
        self._metric.geometry.close()
        self._node.destroy_timer(self._image_deadline)
        self._node.destroy_timer(self._coasting)
        self._node.destroy_guard_condition(self._resume)

    def _now_ns(self) -> int:
        """ROS time, without the `Time` object that `now` would build for every message."""
        return self._node.get_clock().handle.get_now().nanoseconds

    def _receive(self, data: bytes) -> None:
        arrival = Arrival(data, self._now_ns(), time.monotonic())
        self._backlog.add(arrival)
        self._health.counts["received"] += 1
        self._health.arrivals.append(arrival.monotonic)

    def _on_lost(self, count: int) -> None:
        self._health.counts["lost_in_transport"] += count
        self._health.warn("lost", "Input messages were lost on their way to this node")

    def _work(self) -> None:
        until = time.monotonic() + TURN
        try:
            while self.waiting and time.monotonic() < until and self._answer_next():
                self._input.drain()
        finally:
            if self._backlog and self._held is None:
                self._resume.trigger()

    def _answer_next(self) -> bool:
        """Deal with one message. False if it has to wait for its image."""
        if self._held is not None:
            (arrival, frame), self._held = self._held, None
            self._image_deadline.cancel()
        else:
            arrival = self._backlog.take(time.monotonic() - self._options["input.max_delay"])
            if self._backlog.skipped:
                self._health.counts["skipped"] += self._backlog.skipped
                self._backlog.skipped = 0
                self._health.warn("skipped", "Overloaded: skipping to the newest input")
            try:
                frame = self._step.read(arrival.data, arrival.ros_time_ns)
            except InputError as error:
                self._health.counts["refused"] += 1
                self._health.warn("refused", f"Input refused: {error}")
                return True
        patience = arrival.monotonic + self._options["camera.max_wait"] - time.monotonic()
        if self._camera.expects_more(frame) and patience > 0:
            self._held = arrival, frame
            self._image_deadline.timer_period_ns = max(round(patience * 1e9), 1)
            self._image_deadline.reset()
            return False
        self._answer(arrival, frame)
        return True

    def _answer(self, arrival: Arrival, frame: Frame) -> None:
        cues = self._camera.cues(frame)
        cues |= self._turns.cues(self._last[1] if self._last else None, frame, "image" in cues)
        try:
            tracks = self._step.track(frame, **cues)
        except InputError as error:
            self._health.warn("cues", f"Tracking from boxes alone: {error}")
            tracks = self._step.track(frame)
        if not tracks.accepted:
            return
        self._publishers.publish("tracks", self._step.write(frame, tracks))
        self._health.latencies.append(time.monotonic() - arrival.monotonic)

        self._last = arrival, frame
        self.highest_id = int(tracks.ids.max(initial=self.highest_id))
        self._health.clear("silence")
        if frame.stamp_source in STAMP_WARNINGS:
            self._health.warn(frame.stamp_source, STAMP_WARNINGS[frame.stamp_source])
        self._publish_optional(frame, tracks, cues.get("image"))

    def _publish_optional(self, frame: Frame, tracks: Tracks, image: np.ndarray | None) -> None:
        if self._metric.heard:
            self._metric.update(frame, tracks)
            if self._metric.publish(frame.stamp, frame.stamp_ns):
                self._coasting.reset()
        if self._publishers.heard("predictions"):
            horizon = self._options["prediction.horizon"]
            ahead = self._step.tracker.predict(frame.stamp)
            boxes = ahead.boxes + horizon * np.tile(ahead.velocities, 2)
            header = Header(frame.stamp_ns + round(horizon * 1e9), frame.header.frame_id)
            data = write_detections(header, boxes, ahead.scores, ahead.classes, ahead.ids)
            self._publishers.publish("predictions", data)
        if self._publishers.heard("debug_image"):
            size = self._metric.geometry.image_size()
            self._publishers.publish("debug_image", debug_image(frame, tracks, image, size))

    def _coast(self) -> None:
        """Keep the metric outputs going, by the clock, when detections do not come."""
        if self._last is None or not self._metric.heard:
            self._coasting.cancel()
            return
        arrival, frame = self._last
        quiet_ns = self._now_ns() - arrival.ros_time_ns
        if self.waiting or quiet_ns < self._options["ground.coast_after"] * 1e9:
            return
        if not self._metric.publish(frame.stamp + quiet_ns / 1e9, frame.stamp_ns + quiet_ns):
            self._coasting.cancel()
