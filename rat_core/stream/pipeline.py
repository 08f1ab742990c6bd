"""What every pipeline shares: TF, the metric outputs, and coasting when the input stops.

A pipeline takes serialised messages and gives serialised messages. It has no clock and no ROS:
a node or a bag replay feeds it, and tells it the time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from rat_core.formats.messages.markers import write_markers
from rat_core.formats.messages.obstacles import Obstacles, write_detections_3d, write_point_cloud
from rat_core.stream.camera import CameraSensor
from rat_core.stream.detections import DetectionFrame
from rat_core.stream.status import Status
from rat_core.stream.transforms import TransformBuffer

METRIC_WRITERS = {
    "tracks_3d": write_detections_3d,
    "track_points": write_point_cloud,
    "track_markers": write_markers,
}
COAST_PERIOD_NS = 100_000_000


class Outputs(Protocol):
    """Where a pipeline's messages go: to publishers, or into a bag."""

    def has_subscribers(self, topic: str) -> bool: ...

    def publish(self, topic: str, serialise: Callable[[], bytes]) -> None:
        """Send the message that `serialise` makes, which may be called later on another thread."""


class Pipeline(ABC):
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
    """

    def __init__(self, options: Mapping[str, Any], outputs: Outputs, status: Status) -> None:
        self.options, self.outputs, self.status = options, outputs, status
        self.sensors: list[CameraSensor] = []
        self.transforms = TransformBuffer(status)
        self.highest_id = 0
        self.coast_due_ns: int | None = None
        self._latest: DetectionFrame | None = None  # of the frames that were tracked

    @abstractmethod
    def process(self, sensor: CameraSensor, frame: DetectionFrame) -> object | None:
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

    @abstractmethod
    def check(self, now_ns: int) -> dict[str, Any]:
        """Bring `status` up to date, and return the values for the diagnostics."""

    @abstractmethod
    def describe(self) -> str:
        """What does the tracking and where it runs, for the log."""

    @property
    def has_metric_subscribers(self) -> bool:
        return any(map(self.outputs.has_subscribers, METRIC_WRITERS))

    @property
    def needs_tf(self) -> bool:
        return self.has_metric_subscribers or any(s.needs_ego_motion for s in self.sensors)

    def coast(self, now_ns: int) -> None:
        """Publish predictions if no frame has been tracked for a while, until no track is left."""
        frame = self._latest
        if frame is None or self.coast_due_ns is None or now_ns < self.coast_due_ns:
            return
        quiet_ns = (now_ns - frame.received_ns) // COAST_PERIOD_NS * COAST_PERIOD_NS
        obstacles = self.predict(frame.stamp + quiet_ns / 1e9, frame.stamp_ns + quiet_ns)
        self._publish_obstacles(obstacles, frame.received_ns + quiet_ns + COAST_PERIOD_NS)

    def _publish_frame(self, frame: DetectionFrame, obstacles: Obstacles, is_clear: bool) -> None:
        """Publish the metric outputs of a frame, and schedule coasting from it."""
        periods = -(-round(self.options["ground.coast_after"] * 1e9) // COAST_PERIOD_NS)
        self._publish_obstacles(obstacles, frame.received_ns + periods * COAST_PERIOD_NS, is_clear)

    def _publish_obstacles(
        self, obstacles: Obstacles, next_ns: int, is_clear: bool = False
    ) -> None:
        """No obstacles are published only if `is_clear`: a sensor looked and saw nothing."""
        self.coast_due_ns = next_ns if len(obstacles.ids) else None
        if len(obstacles.ids) or is_clear:
            for topic, write in METRIC_WRITERS.items():
                if self.outputs.has_subscribers(topic):
                    self.outputs.publish(topic, partial(write, obstacles))
