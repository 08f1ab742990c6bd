"""What every pipeline shares: TF, the metric outputs, and coasting when the input stops.

A pipeline takes serialised messages and gives serialised messages. It has no clock and no ROS:
a node or a bag replay feeds it, and tells it the time.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from rat_core.formats.messages.cdr import Header
from rat_core.formats.messages.markers import write_markers
from rat_core.formats.messages.obstacles import (
    Obstacles,
    write_detections_3d,
    write_paths,
    write_point_cloud,
)
from rat_core.geometry.forecast import Vehicle
from rat_core.geometry.odometry import LeapDetector
from rat_core.runtime.backend import absence
from rat_core.runtime.names import parse_backend
from rat_core.stream.camera import CameraSensor
from rat_core.stream.detections import DetectionFrame
from rat_core.stream.status import Status
from rat_core.stream.transforms import TransformBuffer
from rat_core.tracking.fusion.report import Tracks3D
from rat_core.tracking.tracker import Tracker
from rat_core.tracking.tracker3d import Tracker3D

METRIC_WRITERS = {
    "tracks_3d": write_detections_3d,
    "track_points": write_point_cloud,
    "track_paths": write_paths,
    "track_markers": write_markers,
}
COAST_PERIOD_NS = 100_000_000
SPEED_STEP = 0.1  # s over which the vehicle's velocity is measured
MAX_SPEED_CHANGE = 3.0  # m/s from one such step to the next; more is a jump of the odometry
UNTRACKED = "detections keep coming, and none has become a track"

Sensor = TypeVar("Sensor", bound=CameraSensor)


class Outputs(Protocol):
    """Where a pipeline's messages go: to publishers, or into a bag."""

    def has_subscribers(self, topic: str) -> bool: ...

    def publish(self, topic: str, serialise: Callable[[], bytes]) -> None:
        """Send the message that `serialise` makes, which may be called later on another thread."""


class Pipeline(ABC, Generic[Sensor]):
    """Tracks the frames of some sensors, and publishes the result.

    Args:
        options: The node's parameters. They are read as they change.
        outputs: Gets the messages.
        status: Gets the counts and problems.

    Attributes:
        sensors: Each takes its own messages, and makes the frames for `process`.
        transforms: Takes TF's messages.
        highest_id: Of the tracks so far.
        coast_due_ns: The ROS time from which `coast` has something to publish, if it will.
        period_ns: Of the outputs; 0 if they answer each input.
    """

    tracker: Tracker | Tracker3D
    period_ns = 0

    def __init__(self, options: Mapping[str, Any], outputs: Outputs, status: Status) -> None:
        self.options, self.outputs, self.status = options, outputs, status
        self.sensors: list[Sensor] = []
        self.transforms = TransformBuffer(status)
        self.highest_id = 0
        self.coast_due_ns: int | None = None
        self._latest: DetectionFrame | None = None  # of the frames that were tracked
        self._seen_ids = np.zeros(0, int)  # the tracks that the tracker reported for it
        self._unknown_since: float | None = None  # the first frame in a row with no metric output
        self._writers = METRIC_WRITERS

    @abstractmethod
    def process(self, sensor: Sensor, frame: DetectionFrame) -> object | None:
        """Track a frame and publish the result. Returns None if its stamp is late or repeated."""

    @abstractmethod
    def predict(self, stamp: float, stamp_ns: int) -> Obstacles:
        """Every track in metres, hidden ones too, at a tracker time and its ROS time."""

    @abstractmethod
    def configure(self, options: Mapping[str, Any]) -> None:
        """Prepare for `options` to become the parameters, or raise `InputError`."""

    @abstractmethod
    def reset(self) -> None:
        """Forget the tracks and the time."""

    def check(self, now_ns: int) -> dict[str, Any]:
        """Bring each status up to date, and return the values for the diagnostics."""
        tracker, counters = self.tracker, self.tracker.counters
        if tracker.fallback:
            self.status.warn("fallback", f"A network is on the CPU: {tracker.fallback}")
        return {
            "backend": tracker.backend,
            "fallback": tracker.fallback or "",
            "merged_rows": counters.merged_rows,
            "clock_restarts": counters.clock_restarts,
        }

    def describe(self) -> str:
        """What does the tracking and where it runs, for the log."""
        is_auto = parse_backend(self.options["backend"])[0] == "auto"
        reason = self.tracker.fallback or (is_auto and absence("tensorrt"))
        text = f"the preset {self.options['preset']} on {self.tracker.backend}"
        return f"{text} ({reason})" if reason else text

    @property
    def has_metric_subscribers(self) -> bool:
        return any(map(self.outputs.has_subscribers, self._writers))

    @property
    @abstractmethod
    def needs_tf(self) -> bool:
        """Whether to subscribe to /tf."""

    def coast(self, now_ns: int) -> None:
        """Publish predictions if no frame has been tracked for a while, until no track is left."""
        frame = self._latest
        if frame is None or self.coast_due_ns is None or now_ns < self.coast_due_ns:
            return
        quiet_ns = (now_ns - frame.received_ns) // COAST_PERIOD_NS * COAST_PERIOD_NS
        obstacles = self.predict(frame.stamp + quiet_ns / 1e9, frame.stamp_ns + quiet_ns)
        self._publish_obstacles(obstacles._replace(seen_ids=np.zeros(0, int)))
        next_ns = frame.received_ns + quiet_ns + COAST_PERIOD_NS
        self.coast_due_ns = next_ns if len(obstacles.tracks) else None

    @property
    def _coast_after_ns(self) -> int:
        periods = -(-round(self.options["ground.coast_after"] * 1e9) // COAST_PERIOD_NS)
        return periods * COAST_PERIOD_NS

    def _publish_frame(self, frame: DetectionFrame, doubt: str | None) -> None:
        """Publish the metric outputs at a frame's time, and schedule coasting from it.

        `doubt` is why having no tracks would not show a clear road, or None if it would.
        """
        obstacles = self.predict(frame.stamp, frame.stamp_ns)
        self._publish_obstacles(obstacles, is_clear=doubt is None)
        has_tracks = len(obstacles.tracks) > 0
        self.coast_due_ns = frame.received_ns + self._coast_after_ns if has_tracks else None
        self._report_unknown(frame.stamp, None if has_tracks else doubt)

    def _publish_obstacles(self, obstacles: Obstacles, is_clear: bool = False) -> None:
        """No obstacles are published only if `is_clear`: a sensor looked and saw nothing."""
        if len(obstacles.tracks) or is_clear:
            for topic, write in self._writers.items():
                if self.outputs.has_subscribers(topic):
                    if write is write_point_cloud:
                        obstacles = obstacles._replace(vehicle=self._vehicle(obstacles.header))
                    self.outputs.publish(topic, partial(write, obstacles))

    def _report_unknown(self, stamp: float, doubt: str | None) -> None:
        """Make it an error if the metric outputs have been withheld for long."""
        if doubt is None:
            self._unknown_since = None
            self.status.clear("unknown")
        elif self._unknown_since is None:
            self._unknown_since = stamp
        elif abs(stamp - self._unknown_since) > self.options["input.silence_timeout"]:
            self.status.error("unknown", f"No metric output: {doubt}")

    def _forget_outputs(self) -> None:
        self._latest = self.coast_due_ns = self._unknown_since = None
        self.status.clear("pose", "unknown")

    def _obstacles(self, header: Header, tracks: Tracks3D) -> Obstacles:
        return Obstacles(header, tracks, self._seen_ids, self.options["prediction.path_horizon"])

    def _vehicle(self, header: Header) -> Vehicle | None:
        """Its footprint and velocity at the header's time and in its frame, if TF says."""
        front, rear, width = (self.options[f"vehicle.{n}"] for n in ("front", "rear", "width"))
        middle, frames, poses = (
            (front - rear) / 2,
            (header.frame_id, self.options["vehicle.frame"]),
            [],
        )
        for step in range(4):
            if (
                pose := self.transforms.lookup(*frames, header.seconds - SPEED_STEP * step)
            ) is None:
                break
            poses.append(pose)
        if len(poses) < 2:
            return None
        centres = np.array(poses)[:, :2] @ (middle, 0, 0, 1)
        steps = (centres[:-1] - centres[1:]) / SPEED_STEP
        usual = np.sort(steps, axis=0)[len(steps) // 2]
        velocity = steps[0] if math.dist(steps[0], usual) < MAX_SPEED_CHANGE else usual
        yaw = math.atan2(poses[0][1, 0], poses[0][0, 0])
        return Vehicle(
            centres[0], (front + rear, width), yaw, velocity, self.options["vehicle.spread"]
        )


def warm_up_metric(tracker: Tracker3D) -> None:
    """Compile the kernels that poses and the metric outputs need, or load them from the cache."""
    LeapDetector(1.0).update(np.eye(4), 0.0)
    vehicle = Vehicle(np.zeros(2), (1.0, 1.0), 0.0, np.zeros(2))
    for write in METRIC_WRITERS.values():
        write(Obstacles(Header(0), tracker.predict(0), np.zeros(0, int), 1.0, vehicle))
