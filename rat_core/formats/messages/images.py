"""The numbers in a `sensor_msgs/Image`, from its CDR bytes or as rclpy or rosbags gives it."""

import struct
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import damaged, split_header

_SIZE = struct.Struct("<III")  # height, width, length of the encoding
_ROWS = struct.Struct("<II")  # step, length of the data


class RawImage(NamedTuple):
    """The message's fields after its header."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: memoryview


def read_image(data: bytes) -> RawImage:
    """Without a copy of the pixels, where rclpy would make two."""
    at = split_header(data)[1]
    try:
        at += -at % 4
        height, width, length = _SIZE.unpack_from(data, at)
        at += _SIZE.size + length
        encoding, is_bigendian = data[at - length : at - 1].decode(), data[at]
        at += 1 + -(at + 1) % 4
        step, count = _ROWS.unpack_from(data, at)
    except (struct.error, IndexError, UnicodeDecodeError):
        raise damaged(data) from None
    content = memoryview(data)[at + _ROWS.size :][:count]
    if len(content) < count:
        raise damaged(data)
    return RawImage(height, width, encoding, is_bigendian, step, content)


def unpadded_rows(message: Any, row_bytes: int) -> np.ndarray:
    """A view of the image as (height, row_bytes), without the padding after each row."""
    step = message.step or row_bytes  # publishers forget to fill it in
    if step < row_bytes or len(message.data) != message.height * step:
        raise InputError(
            f"{len(message.data):,} bytes in rows of {step:,} are not a "
            f"{message.width} x {message.height} {message.encoding} image"
        )
    return np.frombuffer(message.data, np.uint8).reshape(message.height, step)[:, :row_bytes]


def pixels(message: Any, number: str, channels: int) -> np.ndarray:
    """A copy as (height, width, channels). `number` is a NumPy type without byte order, as "u2"."""
    dtype = np.dtype((">" if message.is_bigendian else "<") + number)
    rows = unpadded_rows(message, message.width * channels * dtype.itemsize).copy()
    return rows.view(dtype).reshape(message.height, message.width, channels)


def to_matrix(message: Any) -> np.ndarray:
    """The rows of a 32FC1 image."""
    if message.encoding != "32FC1":
        raise InputError(f"the encoding is {message.encoding!r}, not '32FC1'")
    return pixels(message, "f4", 1)[..., 0].astype(np.float32, copy=False)
