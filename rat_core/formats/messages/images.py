"""`sensor_msgs/Image` and `CompressedImage` to and from their CDR bytes."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import Header, Reader, Writer, pack_header, pack_string

# OpenCV's type names say nothing of colour; drivers that use them mean OpenCV's usual order.
_COLOUR_OF_TYPE = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"}
_DEPTH_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


class RawImage(NamedTuple):
    """The fields of an `Image` after its header."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: memoryview


ColourConverter = Callable[[RawImage], np.ndarray]  # from 8 bits with no row padding, to BGR


def read_image(data: bytes) -> RawImage:
    """Parse an `Image` without a copy of the pixels, where rclpy would make two."""
    fields = Reader(data)
    (height, width), encoding = fields.numbers("I", 2), fields.string()
    (is_bigendian,), (step,) = fields.numbers("B"), fields.numbers("I")
    return RawImage(height, width, encoding, is_bigendian, step, fields.octets())


def convert_colour(image: Any) -> np.ndarray:
    """The `ColourConverter` that needs no ROS install."""
    from rosbags.image import image_to_cvimage  # loads OpenCV

    return image_to_cvimage(image, "bgr8")


def decode_image(data: bytes, convert: ColourConverter = convert_colour) -> np.ndarray:
    """An `Image` as 8-bit BGR (H, W, 3), which may be read-only. A bad one raises `InputError`."""
    import cv2
    from rosbags.image.image import ImageError, to_cvtype

    image = read_image(data)
    encoding = _COLOUR_OF_TYPE.get(image.encoding, image.encoding)
    try:
        _, _, number, channels = to_cvtype(encoding)
        values = _pixels(image, np.dtype(number), channels)
        if encoding.endswith("16"):
            values, encoding = (values >> 8).astype(np.uint8), encoding.removesuffix("16") + "8"
        if encoding != "bgr8" and not encoding[0].isdigit():
            step, flat = values[0].nbytes, np.ascontiguousarray(values).reshape(-1).data
            values = convert(RawImage(image.height, image.width, encoding, 0, step, flat))
    except (ImageError, cv2.error, TypeError, IndexError):  # cv_bridge's errors are TypeErrors
        values = np.zeros(0)
    if not values.size or (values.shape, values.dtype) != ((image.height, image.width, 3), "u1"):
        size = f"{image.width} x {image.height}"
        raise InputError(f"a {size} image with the encoding {image.encoding!r} has no BGR form")
    return values


def decode_compressed(data: bytes) -> np.ndarray:
    """A `CompressedImage` as 8-bit BGR (H, W, 3). A bad one raises `InputError`."""
    import cv2

    fields = Reader(data)
    name, content = fields.string(), np.frombuffer(fields.octets(), np.uint8)
    try:
        picture = cv2.imdecode(content, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        picture = None
    if picture is None:
        raise InputError(f"its data is not a picture in the format {name!r}")
    return picture


def decode_matrix(data: bytes) -> np.ndarray:
    """A 32FC1 `Image` as a float32 array (H, W)."""
    image = read_image(data)
    if image.encoding != "32FC1":
        raise InputError(f"the encoding is {image.encoding!r}, not '32FC1'")
    return _pixels(image, np.dtype(np.float32), 1)[..., 0].astype(np.float32)


def decode_depth(data: bytes) -> np.ndarray:
    """A depth `Image` (H, W), in integer millimetres or float metres as REP 118 has it."""
    image = read_image(data)
    if image.encoding not in _DEPTH_TYPES:
        raise InputError(f"the encoding is {image.encoding!r}, not {' or '.join(_DEPTH_TYPES)}")
    return _pixels(image, np.dtype(_DEPTH_TYPES[image.encoding]), 1)[..., 0]


def write_image(header: Header, values: np.ndarray, encoding: str) -> bytes:
    """Serialise an `Image` from little-endian values (H, W) or (H, W, channels)."""
    height, width = values.shape[:2]
    step = values.itemsize * int(np.prod(values.shape[1:]))
    fields = Writer(pack_header(header))
    fields.put(struct.pack("<II", height, width) + pack_string(encoding) + b"\0")
    fields.put(struct.pack("<II", step, values.nbytes))
    return b"".join([fields.message(), np.ascontiguousarray(values).reshape(-1).data])


def write_compressed(header: Header, format_name: str, content: bytes) -> bytes:
    """Serialise a `CompressedImage`."""
    fields = Writer(pack_header(header))
    fields.put(pack_string(format_name))
    fields.put(struct.pack("<I", len(content)) + content)
    return fields.message()


def _pixels(image: RawImage, number: np.dtype, channels: int) -> np.ndarray:
    """The values as (H, W, channels), without the padding after each row."""
    row_bytes = image.width * channels * number.itemsize
    step = image.step or row_bytes  # publishers forget to fill it in
    if step < row_bytes or len(image.data) != image.height * step:
        raise InputError(
            f"{len(image.data):,} bytes in rows of {step:,} are not a "
            f"{image.width} x {image.height} {image.encoding} image"
        )
    rows = np.frombuffer(image.data, np.uint8).reshape(image.height, step)[:, :row_bytes]
    values = np.ascontiguousarray(rows).view(
        number.newbyteorder(">" if image.is_bigendian else "<")
    )
    return values.reshape(image.height, image.width, channels)
