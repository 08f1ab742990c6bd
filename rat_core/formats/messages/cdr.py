"""CDR, the wire format of ROS 2, and `vision_msgs/Detection2DArray` with no object per detection.

Galactic and every later distribution give that message the same bytes, though their field names
differ. Foxy has two more fields. Both layouts are read; the later one is written.
"""

import struct
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.detection_kernels import read_rows, write_rows
from rat_core.formats.messages.field_kernels import ABSENT, share_texts

MAX_DETECTIONS = 10_000
MAX_FRAME_ID_BYTES = 1024  # it is repeated in every detection written

_LITTLE_ENDIAN_CDR = b"\x00\x01"
PREAMBLE = _LITTLE_ENDIAN_CDR + b"\x00\x00"
_HEADER_START = struct.Struct("<2s2xiII")  # encoding, seconds, nanoseconds, length of frame_id
_STAMP = struct.Struct("<iI")
_UINT32 = struct.Struct("<I")
_MOST_PADDING = 7  # bytes that a middleware may add to round a message's size up
_ANY_BYTES = "surrogateescape"  # a string that is not UTF-8 goes back out as it came in
_NO_ANGLES, _NO_POSES = np.zeros(0), np.zeros(0, np.int64)


class Header(NamedTuple):
    """A `std_msgs/Header`."""

    stamp_ns: int
    frame_id: str = ""

    @property
    def seconds(self) -> float:
        return self.stamp_ns / 10**9


class Detections(NamedTuple):
    """One message, a row per detection. 3D boxes are (N, 7), as `Tracker3D` takes them."""

    header: Header
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2; a rotated box becomes the upright one around it
    scores: np.ndarray  # the best hypothesis's, or 1 where there is none
    classes: np.ndarray  # the best hypothesis's `class_id`, or None where there is none
    detection_stamp_ns: int  # the first stamp on a detection that is not zero, else zero
    ids: np.ndarray | None = None  # each detection's `id` as text, if asked for
    rotations: np.ndarray | None = None  # (N, 3) width, height, theta of rotated boxes, else zeros
    poses: np.ndarray = _NO_POSES  # (N,) where in the message's bytes the best hypothesis's pose is
    quaternions: np.ndarray | None = None  # (N, 4) x, y, z, w of 3D boxes; None if none has one
    velocities: np.ndarray | None = None  # (N, 2) m/s along the frame's axes, or NaN
    positions: np.ndarray | None = None  # (N, 3) m, of image boxes' objects, or NaN
    positions_frame: str = ""


class Writer(bytearray):
    """Serialises the fields of a message, one after another."""

    def put(self, field: bytes, alignment: int = 4) -> None:
        self.extend(bytes(-len(self) % alignment))
        self.extend(field)

    def message(self) -> bytes:
        return PREAMBLE + self


class Reader:
    """Parses the fields that follow a message's header. A short message raises `InputError`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.header, self._at = split_header(data)

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        """The next `count` numbers of one type, given by its `struct` code."""
        size = struct.calcsize(code)
        if count:
            self._at += (len(PREAMBLE) - self._at) % size
        return struct.unpack(f"<{count}{code}", self._take(count * size))

    def octets(self) -> memoryview:
        """A sequence of bytes, without a copy."""
        return self._take(*self.numbers("I"))

    def string(self) -> str:
        return str(self.octets()[:-1], errors="replace")

    def _take(self, size: int) -> memoryview:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise damaged()
        return memoryview(self._data)[start : self._at]


def read_header(data: bytes) -> Header:
    """The header of any message that starts with one."""
    return split_header(data)[0]


def without_stamp(data: bytes) -> bytes:
    """Any message that starts with a header, with a stamp of zero."""
    return data[: len(PREAMBLE)] + bytes(_STAMP.size) + data[len(PREAMBLE) + _STAMP.size :]


def read_detections(
    data: bytes, limit: int = MAX_DETECTIONS, *, with_ids: bool = False
) -> Detections:
    """Parse a message. Damaged bytes, or more than `limit` detections, raise `InputError`."""
    header, count, at = split_array(data, limit)

    # Most bags from before Iron do not say which layout they hold, so take the one that fits.
    rows = read_rows(data, at, count, False)
    if not _is_end(data, rows[0]):
        as_foxy = read_rows(data, at, count, True)
        rows = as_foxy if _is_end(data, as_foxy[0]) else rows
    end, stamp_ns, is_rotated, boxes, rotations, scores, poses, labels, ids = rows
    if end > len(data):
        raise damaged()
    return Detections(
        header,
        boxes,
        scores,
        texts(data, labels),
        stamp_ns,
        texts(data, ids) if with_ids else None,
        rotations if is_rotated else None,
        poses,
    )


def write_detections(
    header: Header,
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: Collection[object],
    ids: np.ndarray | None = None,
    *,
    detection_stamp_ns: int | None = None,
    angles: np.ndarray = _NO_ANGLES,
    source: bytes = b"",
    poses: np.ndarray = _NO_POSES,
) -> bytes:
    """Serialise a `Detection2DArray` with one hypothesis per detection.

    Args:
        header: The array's. Each detection has it too, with `detection_stamp_ns` if given.
        boxes: (N, 4) x1, y1, x2, y2, before rotation.
        scores: (N,).
        classes: (N,) written as text.
        ids: (N,) integers; a negative one is written as no id.
        angles: (N,) radians by which each box is rotated about its centre.
        source: A serialised message to copy the hypotheses' poses from.
        poses: (N,) values of its `Detections.poses`.
    """
    boxes = np.ascontiguousarray(boxes, np.float64)
    scores = np.ascontiguousarray(scores, np.float64)
    count = len(scores)
    ids = np.full(count, -1) if ids is None else np.ascontiguousarray(ids, np.int64)
    if boxes.shape != (count, 4) or len(classes) != count or len(ids) != count:
        raise InputError(
            f"{count} scores need as many boxes, classes and ids, "
            f"not {boxes.shape}, {len(classes)} and {len(ids)}"
        )
    frame_id = pack_string(header.frame_id)
    stamp = row_stamp = pack_stamp(header.stamp_ns)
    if detection_stamp_ns is not None:
        row_stamp = pack_stamp(detection_stamp_ns)
    labels = b"".join(map(pack_string, classes))
    start = PREAMBLE + stamp + frame_id
    row_header = row_stamp + frame_id
    return write_rows(
        start, row_header, boxes, angles, scores, labels, ids, source, poses
    ).tobytes()


def split_stamp(stamp_ns: int) -> tuple[int, int]:
    """Beyond the range of the seconds field, the nanoseconds field takes the rest, as it came."""
    seconds = min(max(stamp_ns // 10**9, -(2**31)), 2**31 - 1)
    return seconds, min(max(stamp_ns - seconds * 10**9, 0), 2**32 - 1)


def pack_stamp(stamp_ns: int) -> bytes:
    return _STAMP.pack(*split_stamp(stamp_ns))


@lru_cache(maxsize=1024, typed=True)
def pack_string(label: object) -> bytes:
    text = b"" if label is None else str(label).encode(errors=_ANY_BYTES)
    return _UINT32.pack(len(text) + 1) + text + b"\0"


def pack_header(header: Header) -> bytes:
    return pack_stamp(header.stamp_ns) + pack_string(header.frame_id)


def printable(text: str) -> str:
    """The text as valid UTF-8. It may hold any bytes that a publisher sent."""
    return text.encode(errors="replace").decode()


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, so that the first message is not slow."""
    read_detections(write_detections(Header(0), np.ones((1, 4)), np.ones(1), [""]))


def split_header(data: bytes) -> tuple[Header, int]:
    """The header, and the position after it."""
    if len(data) < _HEADER_START.size:
        raise damaged()
    encoding, seconds, nanoseconds, length = _HEADER_START.unpack_from(data)
    if encoding != _LITTLE_ENDIAN_CDR:
        raise InputError(f"the message is not little-endian CDR: it starts with {encoding.hex()}")
    end = _HEADER_START.size + length
    if length == 0 or end > len(data) or data[end - 1] != 0:
        raise damaged()
    if length - 1 > MAX_FRAME_ID_BYTES:
        raise InputError(f"frame_id has {length - 1:,} bytes; the limit is {MAX_FRAME_ID_BYTES:,}")
    frame_id = data[_HEADER_START.size : end - 1].decode(errors=_ANY_BYTES)
    return Header(seconds * 10**9 + nanoseconds, frame_id), end


def split_array(data: bytes, limit: int) -> tuple[Header, int, int]:
    """The header of an array of at most `limit` detections, their number, and their position."""
    header, at = split_header(data)
    at += -at % 4 + _UINT32.size
    if at > len(data):
        raise damaged()
    (count,) = _UINT32.unpack_from(data, at - _UINT32.size)
    if count > limit:
        raise InputError(f"the message holds {count:,} detections; the limit is {limit:,}")
    if count > len(data):
        raise damaged()
    return header, count, at


def _is_end(data: bytes, at: int) -> bool:
    return 0 <= len(data) - at <= _MOST_PADDING


def damaged() -> InputError:
    return InputError("the message is damaged, cut short or of another type")


def texts(data: bytes, spans: np.ndarray) -> np.ndarray:
    """The strings (N,) at spans (N, 2) of a message; None where one is absent."""
    kept, choice = share_texts(data, spans)
    found = [
        None if start == ABSENT else data[start:stop].decode(errors=_ANY_BYTES)
        for start, stop in kept.tolist()
    ]
    return np.array(found, object)[choice]
