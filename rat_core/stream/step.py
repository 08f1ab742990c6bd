"""A detections message in, a tracks message out: the step that the node and bag replay share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import (
    Detections,
    Header,
    read_detections,
    warm_up,
    write_detections,
)
from rat_core.tracking.tracks import Tracks

if TYPE_CHECKING:
    from rat_core import Tracker

StampSource = Literal["header", "detections", "receipt", "absent"]

STAMP_TOLERANCE_NS = 1_000_000  # stamps that were rounded to the millisecond still match
_SHORTEST_STEP_NS = 1000  # keeps messages apart that a coarse clock received at the same time


@dataclass(frozen=True)
class Letterbox:
    """How a detector fitted the image into its network: scaled evenly, and the rest padded."""

    network_size: tuple[float, ...]  # width, height
    image_size: tuple[float, ...]
    centred: bool = True  # otherwise the padding is all to the right and below

    def __post_init__(self) -> None:
        for size in (self.network_size, self.image_size):
            if len(size) != 2 or not all(0 < side < np.inf for side in size):
                raise InputError(f"a letterbox needs a positive width and height, not {size}")

    @classmethod
    def from_parameters(cls, values: Mapping[str, Any]) -> "Letterbox | None":
        """From the node's `letterbox.*` parameters; sizes of zero mean that there is none."""
        try:
            network, image = (
                tuple(map(float, values.get(f"letterbox.{name}", ())))
                for name in ("network_size", "image_size")
            )
        except (TypeError, ValueError):
            raise InputError("each letterbox size must be a list: [width, height]") from None
        if not any(network + image):
            return None
        if not (any(network) and any(image)):
            raise InputError("letterbox.network_size and letterbox.image_size must both be set")
        return cls(network, image, bool(values.get("letterbox.centred", True)))

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Map boxes from network pixels to image pixels."""
        (network_width, network_height), (width, height) = self.network_size, self.image_size
        scale = min(network_width / width, network_height / height)
        if self.centred:
            left, top = (network_width - width * scale) / 2, (network_height - height * scale) / 2
            boxes = boxes - np.array((left, top, left, top))
        return boxes / scale


class Timing(NamedTuple):
    """When a message's frame was taken."""

    seconds: float  # for the tracker
    stamp_ns: int  # in ROS time, for finding the frame's image and pose
    source: StampSource


class MessageClock:
    """Gives each message of one stream a time, wherever its publisher put the stamp.

    The array's stamp counts, else the detections'. A stamp of zero may be a real time, as when a
    simulation starts, so one zero is taken at its word. Further ones mean that nobody stamps:
    their time goes on from zero by the time of receipt. An empty message without a stamp in a
    stamped stream has its stamp "absent": its time is an estimate.
    """

    def __init__(self) -> None:
        self._time_ns = 0
        self._received_ns: int | None = None
        self._stamped = False

    def time(self, message: Detections, received_ns: int) -> Timing:
        """The time of the stream's next message."""
        stamp_ns = message.header.stamp_ns or message.detection_stamp_ns
        if not stamp_ns and self._stamped and not len(message.scores):
            return Timing(self.seconds_at(received_ns), self._estimate_ns(received_ns), "absent")
        source: StampSource
        if stamp_ns or self._stamped or self._received_ns is None:
            source = "detections" if stamp_ns != message.header.stamp_ns else "header"
            time_ns, self._stamped = stamp_ns, stamp_ns != 0
        else:
            source, time_ns, stamp_ns = "receipt", self._estimate_ns(received_ns), received_ns
        self._time_ns, self._received_ns = time_ns, received_ns
        return Timing(time_ns / 10**9, stamp_ns, source)

    def seconds_at(self, now_ns: int) -> float:
        """The tracker's time when the receiver's clock reads `now_ns`."""
        return self._estimate_ns(now_ns) / 10**9

    def _estimate_ns(self, now_ns: int) -> int:
        if self._received_ns is None:
            return self._time_ns
        return self._time_ns + max(now_ns - self._received_ns, _SHORTEST_STEP_NS)


class Frame(NamedTuple):
    """A detections message, ready for the tracker."""

    header: Header  # as it came
    stamp: float  # s, for the tracker
    stamp_ns: int  # in ROS time
    stamp_source: StampSource
    boxes: np.ndarray  # image pixels
    scores: np.ndarray
    classes: np.ndarray


class MessageStep:
    """Runs a tracker on one stream of serialised `Detection2DArray` messages."""

    def __init__(self, tracker: "Tracker", letterbox: Letterbox | None = None) -> None:
        self.tracker = tracker
        self.letterbox = letterbox
        self.clock = MessageClock()
        warm_up()

    def __call__(self, data: bytes, received_ns: int) -> bytes | None:
        """The tracks message for a detections message, or None if its stamp is late or repeated."""
        frame = self.read(data, received_ns)
        tracks = self.track(frame)
        return self.write(frame, tracks) if tracks.accepted else None

    def read(self, data: bytes, received_ns: int) -> Frame:
        """Parse and time a message. A bad one raises `InputError` and changes nothing."""
        message = read_detections(data, self.tracker.settings.max_detections)
        boxes = self.letterbox.to_image(message.boxes) if self.letterbox else message.boxes
        timing = self.clock.time(message, received_ns)
        return Frame(message.header, *timing, boxes, message.scores, message.classes)

    def track(self, frame: Frame, **cues: Any) -> Tracks:
        """Update the tracker; `cues` are further keywords of `Tracker.update`."""
        if frame.stamp_source == "absent":
            # An estimate that overshot would make the next stamped message look late.
            return Tracks.empty()
        return self.tracker.update(
            frame.boxes, frame.scores, stamp=frame.stamp, classes=frame.classes, **cues
        )

    @staticmethod
    def write(frame: Frame, tracks: Tracks) -> bytes:
        """Serialise tracks under the frame's header. Each carries the stamp that was used."""
        return write_detections(
            frame.header,
            tracks.boxes,
            tracks.scores,
            tracks.classes,
            tracks.ids,
            detection_stamp_ns=frame.stamp_ns,
        )
