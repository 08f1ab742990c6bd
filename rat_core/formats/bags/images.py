"""Image messages in bags: found by stamp, and turned into arrays without cv_bridge."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from rat_core.errors import InputError
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import COMPRESSED_IMAGE_TYPE, typestore
from rat_core.formats.messages.cdr import Header, read_header
from rat_core.formats.messages.images import pixels, to_matrix
from rat_core.stream.step import STAMP_TOLERANCE_NS

_JPEG_QUALITY = 95
_LONGEST_WAIT_NS = 500_000_000  # for an image that was recorded after its detections
_MOST_HELD = 64
_DAMAGED = "its bytes are damaged"
# The type and count of a pixel's numbers, and OpenCV's conversion to BGR. OpenCV names a Bayer
# pattern from the second row and column, and ROS from the first.
_ENCODINGS = {
    "bgr8": ("u1", 3, None),
    "8UC3": ("u1", 3, None),
    "rgb8": ("u1", 3, "RGB2BGR"),
    "bgra8": ("u1", 4, "BGRA2BGR"),
    "rgba8": ("u1", 4, "RGBA2BGR"),
    "mono8": ("u1", 1, "GRAY2BGR"),
    "8UC1": ("u1", 1, "GRAY2BGR"),
    "mono16": ("u2", 1, "GRAY2BGR"),
    "yuv422": ("u1", 2, "YUV2BGR_UYVY"),
    "uyvy": ("u1", 2, "YUV2BGR_UYVY"),
    "yuv422_yuy2": ("u1", 2, "YUV2BGR_YUY2"),
    "yuyv": ("u1", 2, "YUV2BGR_YUY2"),
    "bayer_rggb8": ("u1", 1, "BayerBG2BGR"),
    "bayer_bggr8": ("u1", 1, "BayerRG2BGR"),
    "bayer_gbrg8": ("u1", 1, "BayerGR2BGR"),
    "bayer_grbg8": ("u1", 1, "BayerGB2BGR"),
}


class ImageTopic:
    """Finds each frame's message by stamp, among those recorded at about the same time.

    Ask in the order of the recording. A missing or bad message is None; a bad one also warns.
    """

    def __init__(self, bag: BagReader, topic: str, tolerance_ns: int = STAMP_TOLERANCE_NS) -> None:
        self._bag, self._topic, self._tolerance_ns = bag, topic, tolerance_ns
        self._messages = bag.messages([topic])
        self._next = next(self._messages, None)
        self._held: deque[tuple[int, bytes]] = deque(maxlen=_MOST_HELD)  # stamp, message

    def picture(self, stamp_ns: int, received_ns: int) -> np.ndarray | None:
        """The BGR image of the frame with this stamp, whose detections came at `received_ns`."""
        return self._decode(self._find(stamp_ns, received_ns), _to_bgr)

    def matrix(self, stamp_ns: int, received_ns: int) -> np.ndarray | None:
        """Likewise, the rows of a 32FC1 image."""
        return self._decode(self._find(stamp_ns, received_ns), to_matrix)

    def _find(self, stamp_ns: int, received_ns: int) -> bytes | None:
        def distance(held: tuple[int, bytes]) -> int:
            return abs(held[0] - stamp_ns)

        found = any(distance(held) <= STAMP_TOLERANCE_NS for held in self._held)
        while not found and self._next and self._next.time_ns <= received_ns + _LONGEST_WAIT_NS:
            (_, time_ns, data), self._next = self._next, next(self._messages, None)
            try:
                own_ns = read_header(data).stamp_ns
            except InputError:
                self._leave_out(_DAMAGED)
                continue
            # Zero is no stamp, unless the frame too says that time has just begun.
            self._held.append((own_ns or (time_ns if stamp_ns else 0), data))
            found = distance(self._held[-1]) <= STAMP_TOLERANCE_NS
        nearest = min(self._held, key=distance, default=None)
        if nearest is None or distance(nearest) > self._tolerance_ns:
            return None
        while self._held.popleft() is not nearest:
            pass
        return nearest[1]

    def _decode(self, data: bytes | None, decode: Callable[[Any], np.ndarray]) -> np.ndarray | None:
        if data is None:
            return None
        try:
            return decode(typestore().deserialize_cdr(data, self._bag.topics[self._topic]))
        except (InputError, SerdeError) as error:
            self._leave_out(str(error) if isinstance(error, InputError) else _DAMAGED)
            return None

    def _leave_out(self, reason: str) -> None:
        self._bag.warn(f"an image on {self._topic} was left out: {reason}")


def write_jpeg(header: Header, picture: np.ndarray) -> bytes:
    """A BGR image as a serialised `CompressedImage`."""
    import cv2

    types = typestore().types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(header.stamp_ns, 10**9))
    message = types[COMPRESSED_IMAGE_TYPE](
        types["std_msgs/msg/Header"](stamp, header.frame_id),
        "bgr8; jpeg compressed bgr8",
        cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].ravel(),
    )
    return bytes(typestore().serialize_cdr(message, COMPRESSED_IMAGE_TYPE))


def _to_bgr(message: Any) -> np.ndarray:
    import cv2

    if message.__msgtype__ == COMPRESSED_IMAGE_TYPE:
        picture = cv2.imdecode(message.data, cv2.IMREAD_COLOR) if len(message.data) else None
        if picture is None:
            raise InputError("its data is not a picture")
        return picture
    if message.encoding not in _ENCODINGS:
        raise InputError(f"its encoding is not one of {', '.join(_ENCODINGS)}")
    number, channels, conversion = _ENCODINGS[message.encoding]
    values = pixels(message, number, channels)
    if number == "u2":
        values = (values >> 8).astype(np.uint8)
    try:
        return cv2.cvtColor(values, getattr(cv2, f"COLOR_{conversion}")) if conversion else values
    except cv2.error:
        raise InputError("its size does not suit its encoding") from None
