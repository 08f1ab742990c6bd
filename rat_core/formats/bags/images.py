"""Image messages in bags: found by stamp, and written."""

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.bags.boxes import Refusals
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import COMPRESSED_IMAGE_TYPE
from rat_core.formats.messages.cdr import Header, read_header
from rat_core.formats.messages.images import decode_compressed, decode_image, write_compressed
from rat_core.formats.messages.stamps import STAMP_TOLERANCE_NS, StampBuffer

_JPEG_QUALITY = 95
_LONGEST_WAIT_NS = 500_000_000  # for an image that was recorded after its detections


class ImageTopic:
    """Finds each frame's image by stamp, among those recorded at about the same time.

    Ask in the order of the recording. A missing or bad message is None; a bad one also warns.
    """

    def __init__(self, bag: BagReader, topic: str, tolerance_ns: int = STAMP_TOLERANCE_NS) -> None:
        self._bag, self._topic, self._tolerance_ns = bag, topic, tolerance_ns
        self._messages = bag.messages([topic])
        self._next = next(self._messages, None)
        self._buffer = StampBuffer()

    def find(self, stamp_ns: int, received_ns: int) -> bytes | None:
        """The message for the frame with this stamp, whose detections came at `received_ns`."""
        while (
            self._next
            and self._next.time_ns <= received_ns + _LONGEST_WAIT_NS
            and not self._buffer.has(stamp_ns)
        ):
            (_, time_ns, data), self._next = self._next, next(self._messages, None)
            try:
                # Zero is no stamp, unless the frame too says that time has just begun.
                self._buffer.add(read_header(data).stamp_ns or (time_ns if stamp_ns else 0), data)
            except InputError as error:
                self._leave_out(error)
        return self._buffer.take(stamp_ns, self._tolerance_ns)

    def picture(self, stamp_ns: int, received_ns: int) -> np.ndarray | None:
        """That message as a BGR image (H, W, 3) that can be drawn on."""
        if (data := self.find(stamp_ns, received_ns)) is None:
            return None
        is_compressed = self._bag.topics[self._topic] == COMPRESSED_IMAGE_TYPE
        try:
            picture = decode_compressed(data) if is_compressed else decode_image(data)
            return np.require(picture, requirements="W")
        except InputError as error:
            self._leave_out(error)
            return None

    def _leave_out(self, error: InputError) -> None:
        self._bag.warn(f"an image on {self._topic} was left out: {error}")


def image_times(bag: BagReader, topic: str) -> tuple[np.ndarray, np.ndarray]:
    """The stamp of each readable image, and when it was received, in seconds."""
    times, refusals = [], Refusals(bag, topic)
    for _, received_ns, data in bag.messages([topic]):
        try:
            times.append((read_header(data).stamp_ns, received_ns))
        except InputError as error:
            refusals.add(error)
    refusals.report(len(times))
    stamps, received = np.array(times).T / 10**9
    is_unset = stamps == 0
    is_unset[0] &= is_unset[1:].all()  # otherwise time has just begun
    return np.where(is_unset, received, stamps), received


def write_jpeg(header: Header, picture: np.ndarray) -> bytes:
    """A BGR image (H, W, 3) as a serialised `CompressedImage`."""
    import cv2

    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return write_compressed(header, "bgr8; jpeg compressed bgr8", jpeg.tobytes())
