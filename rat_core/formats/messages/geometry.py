"""`sensor_msgs/CameraInfo` and `tf2_msgs/TFMessage` from their CDR bytes."""

import struct
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rat_core.formats.messages.cdr import (
    PREAMBLE,
    Header,
    Reader,
    Writer,
    damaged,
    pack_header,
    pack_string,
)
from rat_core.geometry.camera import Camera

_UINT32 = struct.Struct("<I")
_LINK_START = struct.Struct("<iII")  # seconds, nanoseconds, length of the parent's name
_POSE = struct.Struct("<7d")


class Transform(NamedTuple):
    """One link of a `TFMessage`."""

    parent: str
    child: str
    stamp: float  # s
    pose: Sequence[float]  # translation, then an x, y, z, w quaternion


def read_camera_info(data: bytes, rectified: bool) -> tuple[Camera, str]:
    """The camera of the published image, after cropping and binning, and its `frame_id`.

    Args:
        data: A serialised `CameraInfo`.
        rectified: Whether to describe the rectified image rather than the raw one.
    """
    fields = Reader(data)
    (height, width), lens = fields.numbers("I", 2), fields.string()
    distortion = np.array(fields.numbers("d", *fields.numbers("I")))
    k, r, p = (np.reshape(fields.numbers("d", count), (3, -1)) for count in (9, 9, 12))
    binning = np.maximum(fields.numbers("I", 2), 1)
    left, top, crop_height, crop_width = fields.numbers("I", 4)

    rotation = r if rectified and r.any() else np.eye(3)
    centre = np.zeros(3)
    is_ideal = not distortion.any() and np.array_equal(k, p[:, :3])  # raw is the same as rectified
    if (rectified or is_ideal) and np.isfinite(p).all():
        # P's fourth column places a stereo pair's second camera in the frame of the first.
        centre = -np.linalg.pinv(p[:, :3]) @ p[:, 3] @ rotation
    matrix = p[:, :3] if rectified else k
    matrix[:2, 2] -= left, top
    matrix[:2] /= binning[:, None]
    width, height = ((crop_width or width, crop_height or height) // binning).tolist()
    if rectified:
        lens, distortion = "", np.zeros(0)
    camera = Camera(matrix, (width, height), lens or "plumb_bob", distortion, rotation, centre)
    return camera, fields.header.frame_id


def read_transforms(data: bytes, children: Container[bytes] | None = None) -> Iterator[Transform]:
    """The links of a `TFMessage`, or only those to `children`. A bad one raises `InputError`."""
    if data[:2] != PREAMBLE[:2]:
        raise damaged()
    at = len(PREAMBLE) + _UINT32.size
    try:
        for _ in range(_UINT32.unpack_from(data, len(PREAMBLE))[0]):
            seconds, nanoseconds, length = _LINK_START.unpack_from(data, at)
            parent_start = at + _LINK_START.size
            child_start = parent_start + length + -length % 4 + _UINT32.size
            at = child_start + _UINT32.unpack_from(data, child_start - _UINT32.size)[0]
            child = data[child_start : at - 1].lstrip(b"/")
            at += (len(PREAMBLE) - at) % 8 + _POSE.size
            if children is None or child in children:
                parent = data[parent_start : parent_start + length - 1].lstrip(b"/")
                names = parent.decode(errors="replace"), child.decode(errors="replace")
                stamp = (seconds * 10**9 + nanoseconds) / 10**9
                yield Transform(*names, stamp, _POSE.unpack_from(data, at - _POSE.size))
    except struct.error:
        raise damaged() from None


def write_transforms(links: Sequence[Transform]) -> bytes:
    """Serialise a `TFMessage`."""
    fields = Writer(_UINT32.pack(len(links)))
    for parent, child, stamp, pose in links:
        fields.put(pack_header(Header(round(stamp * 1e9), parent)))
        fields.put(pack_string(child))
        fields.put(_POSE.pack(*pose), alignment=8)
    return fields.message()
