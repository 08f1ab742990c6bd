"""Image messages to arrays and back."""

from functools import cache
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from rat_core.errors import InputError
from rat_core.formats.messages.images import read_image, unpadded_rows


@cache
def _bridge() -> Any:
    from cv_bridge import CvBridge  # slow to load, and Humble's breaks under NumPy 2

    return CvBridge()


def to_bgr(data: bytes, message_type: type) -> np.ndarray:
    """The picture as 8-bit blue, green and red. A bad message raises whatever cv_bridge does."""
    bridge = _bridge()
    if message_type is CompressedImage:
        packed: Any = deserialize_message(data, CompressedImage)
        picture = bridge.compressed_imgmsg_to_cv2(packed)
        if picture is None:
            raise InputError(f"its data is not a picture in the format {packed.format!r}")
        return np.dstack([picture] * 3) if picture.ndim == 2 else picture
    message = read_image(data)
    # cv_bridge shears a picture whose rows are padded by less than whole pixels.
    dtype, channels = bridge.encoding_to_dtype_with_channels(message.encoding)
    row_bytes = message.width * channels * np.dtype(dtype).itemsize
    if message.step != row_bytes:
        rows = memoryview(unpadded_rows(message, row_bytes).tobytes())
        message = message._replace(data=rows, step=row_bytes)
    return bridge.imgmsg_to_cv2(message, "bgr8")


def from_bgr(picture: np.ndarray, header: Header) -> Image:
    return _message(picture, "bgr8", 3, header)


def from_matrix(rows: np.ndarray, header: Header) -> Image:
    return _message(rows.astype("<f4"), "32FC1", 4, header)


def _message(pixels: np.ndarray, encoding: str, pixel_bytes: int, header: Header) -> Image:
    height, width = pixels.shape[:2]
    message = Image(
        header=header, height=height, width=width, encoding=encoding, step=pixel_bytes * width
    )
    message.data.frombytes(pixels.reshape(-1).view(np.uint8))  # assigning would copy it again
    return message
