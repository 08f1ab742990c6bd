"""From a detections message to the tracker's arrays, and from its tracks back to a message."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import Header, warm_up, write_detections
from rat_core.formats.messages.detectors import READERS, warm_up_reader
from rat_core.formats.messages.stamps import MessageClock, StampSource
from rat_core.tracking.tracks import Tracks

FRAME_ID_TIMEOUT_NS = 10**9  # of silence from one frame_id, before another may take its place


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
    def from_parameters(cls, options: Mapping[str, Any]) -> "Letterbox | None":
        """The letterbox of the `letterbox.*` parameters, or None if its sizes are zero."""
        network, image = (tuple(options[f"letterbox.{n}_size"]) for n in ("network", "image"))
        if not any(network + image):
            return None
        if not (any(network) and any(image)):
            raise InputError("letterbox.network_size and letterbox.image_size must both be set")
        return cls(network, image, options["letterbox.centred"])

    @property
    def scale(self) -> float:
        """Network pixels per image pixel."""
        return min(
            self.network_size[0] / self.image_size[0], self.network_size[1] / self.image_size[1]
        )

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Map boxes (N, 4) from network pixels to image pixels."""
        (network_width, network_height), (width, height) = self.network_size, self.image_size
        scale = self.scale
        if self.centred:
            left, top = (network_width - width * scale) / 2, (network_height - height * scale) / 2
            boxes = boxes - np.array((left, top, left, top))
        return boxes / scale


class DetectionFrame(NamedTuple):
    """One detections message, ready for the tracker."""

    header: Header  # as it came
    stamp: float  # s, for the tracker
    stamp_ns: int  # in ROS time
    stamp_source: StampSource
    received_ns: int  # in ROS time
    boxes: np.ndarray  # (N, 4) upright, in image pixels; or (N, 7) in metres
    scores: np.ndarray  # (N,)
    classes: np.ndarray  # (N,)
    rotations: np.ndarray | None  # (N, 3) width, height, theta; None if no box is rotated
    data: bytes  # the message
    # The rest are as in `Detections`.
    poses: np.ndarray
    quaternions: np.ndarray | None
    velocities: np.ndarray | None
    positions: np.ndarray | None
    positions_frame: str

    @property
    def in_metres(self) -> bool:
        return self.boxes.shape[1] == 7

    @property
    def is_stamped(self) -> bool:
        """Whether `stamp_ns` is when the picture was taken, rather than an estimate."""
        return self.stamp_source in ("header", "detections")


class DetectionReader:
    """Parses and times the detections messages of one sensor.

    Args:
        options: The node's parameters.
        kind: The messages' type, one of `READERS`.

    Attributes:
        camera_changes: How often another `frame_id` took over from one that had gone silent.
    """

    def __init__(self, options: Mapping[str, Any], kind: str) -> None:
        self.camera_changes = 0
        self._options, self._letterbox = options, Letterbox.from_parameters(options)
        self.reset()
        self.expect(kind)
        warm_up()

    def expect(self, kind: str) -> None:
        """Read messages of this type from now on."""
        self.kind = kind
        warm_up_reader(kind)

    def reset(self) -> None:
        """Forget the time and the `frame_id`."""
        self.clock = MessageClock()
        self._frame_id: str | None = None
        self._received_ns = 0

    def read(self, data: bytes, received_ns: int) -> DetectionFrame:
        """Parse a message. A bad one, or another camera's, raises `InputError` with no effect."""
        message = READERS[self.kind](data, self._options["max_detections"])
        header, boxes, rotations = message.header, message.boxes, message.rotations
        if header.frame_id or len(boxes):  # some detectors leave an empty message's header blank
            self._require_one_camera(header.frame_id.lstrip("/"), received_ns)
        self._received_ns = received_ns
        if self._letterbox and boxes.shape[1] == 4:
            boxes, scale = self._letterbox.to_image(boxes), self._letterbox.scale
            rotations = None if rotations is None else rotations / (scale, scale, 1)
        timing = self.clock.time(message, received_ns)
        rows = boxes, message.scores, message.classes
        rest: Any = message[-5:]
        return DetectionFrame(header, *timing, received_ns, *rows, rotations, data, *rest)

    def _require_one_camera(self, frame_id: str, received_ns: int) -> None:
        if self._frame_id not in (None, frame_id):
            if abs(received_ns - self._received_ns) <= FRAME_ID_TIMEOUT_NS:
                raise InputError(
                    f"the topic carries two frame_ids, {self._frame_id!r} and {frame_id!r}, and "
                    "only the first is tracked; give each sensor its own topic"
                )
            self.reset()
            self.camera_changes += 1
        self._frame_id = frame_id


def write_tracks(frame: DetectionFrame, tracks: Tracks) -> bytes:
    """Serialise a frame's tracks under its header.

    Each track carries the stamp that was used, its detection's pose and, if that detection's box
    is rotated, that box.
    """
    rows, boxes, rotated = tracks.detection_indices, tracks.boxes, {}
    if frame.rotations is not None:
        sizes, angles = frame.rotations[rows, :2], frame.rotations[rows, 2]
        centres = (frame.boxes[rows, :2] + frame.boxes[rows, 2:]) / 2
        own_boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        boxes, rotated = np.where(angles[:, None] != 0, own_boxes, boxes), {"angles": angles}
    return write_detections(
        frame.header,
        boxes,
        tracks.scores,
        tracks.classes,
        tracks.ids,
        detection_stamp_ns=frame.stamp_ns,
        source=frame.data,
        poses=frame.poses[rows] if len(frame.poses) else frame.poses,
        **rotated,
    )
