import numpy as np
import pytest

from rat_core.formats.bags.images import ImageTopic, write_jpeg
from rat_core.formats.bags.storage import BagReader, BagWriter
from rat_core.formats.bags.types import COMPRESSED_IMAGE_TYPE, IMAGE_TYPE, typestore
from rat_core.formats.messages.cdr import Header
from rat_core.formats.messages.images import decode_matrix

pytest.importorskip("cv2")

SECOND = 10**9
BLUE, GREEN, RED = 10, 100, 200


def raw(stamp, encoding, pixels, padding=0):
    types = typestore().types
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](stamp, 0), "")
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1).view(np.uint8), [(0, 0), (0, padding)])
    big_endian = pixels.dtype.byteorder == ">"
    message = types[IMAGE_TYPE](
        header, height, width, encoding, big_endian, rows.shape[1], rows.ravel()
    )
    return bytes(typestore().serialize_cdr(message, IMAGE_TYPE))


def tiled(cell, dtype=np.uint8):
    cell = np.array(cell, dtype)
    return np.tile(cell, (4, 4, 1)[: cell.ndim])


@pytest.fixture
def topic(tmp_path):
    def recorded(messages, kind=IMAGE_TYPE):
        with BagWriter(tmp_path / "bag") as writer:
            for number, data in enumerate(messages):
                writer.write("/image", kind, number * SECOND // 4, data)
        bag = BagReader(tmp_path / "bag")
        return ImageTopic(bag, "/image"), bag.warnings

    return recorded


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "pixels", "colour"),
    [
        ("bgr8", tiled([[[BLUE, GREEN, RED]]]), [BLUE, GREEN, RED]),
        ("rgb8", tiled([[[RED, GREEN, BLUE]]]), [BLUE, GREEN, RED]),
        ("rgba8", tiled([[[RED, GREEN, BLUE, 255]]]), [BLUE, GREEN, RED]),
        ("mono8", tiled([[GREEN]]), [GREEN] * 3),
        ("mono16", tiled([[GREEN * 256]], ">u2"), [GREEN] * 3),
        ("rgb16", tiled([[[RED * 257, GREEN * 257, BLUE * 257]]], "<u2"), [BLUE, GREEN, RED]),
        ("yuv422", tiled([[[128, 235]]]), [255] * 3),
        ("bayer_rggb8", tiled([[RED, GREEN], [GREEN, BLUE]]), [BLUE, GREEN, RED]),
        ("bayer_grbg8", tiled([[GREEN, RED], [BLUE, GREEN]]), [BLUE, GREEN, RED]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_raw_images_become_bgr(topic, encoding, pixels, colour, padding):
    images, _ = topic([raw(1, encoding, pixels, padding)])
    picture = images.picture(SECOND, 0)
    assert picture.shape == (*pixels.shape[:2], 3)
    assert (picture == colour).all() and picture.flags.writeable


def test_a_written_jpeg_reads_back(topic):
    pixels = tiled([[[BLUE, GREEN, RED]]])
    images, _ = topic([write_jpeg(Header(SECOND), pixels)], COMPRESSED_IMAGE_TYPE)
    assert images.picture(SECOND, 0) == pytest.approx(pixels, abs=3)


def test_embeddings_keep_their_values(topic):
    rows = np.arange(6, dtype=np.float32).reshape(2, 3)
    images, _ = topic([raw(1, "32FC1", rows, padding=4)])
    assert (decode_matrix(images.find(SECOND, 0)) == rows).all()


@pytest.mark.parametrize(
    ("recorded", "asked", "found"),
    [
        ([1, 2, 3, 4, 5], [2, 4, 6], [1, 3, None]),
        ([1, 4], [1, 2, 3, 4], [0, None, None, 1]),
        ([1, 2, 900, 4, 5], [1, 2, 3, 4, 5], [0, 1, None, 3, 4]),
        ([1, 2, 3, 1, 2, 3], [1, 2, 3, 1, 2, 3], [0, 1, 2, 3, 4, 5]),
        ([1, 2, 3, 4], [1, 900, 3, 4], [0, None, 2, 3]),
    ],
    ids=["faster", "missing", "a wild image", "a loop", "a wild frame"],
)
def test_images_are_found_by_stamp(topic, recorded, asked, found):
    images, _ = topic([raw(stamp, "mono8", tiled([[n]])) for n, stamp in enumerate(recorded)])
    pictures = [images.picture(stamp * SECOND, n * SECOND // 4) for n, stamp in enumerate(asked)]
    assert [None if picture is None else picture[0, 0, 0] for picture in pictures] == found


def test_bad_images_are_left_out_and_named(topic):
    grey = tiled([[GREEN]])
    messages = [raw(1, "h264", grey), raw(2, "bgr8", grey), raw(3, "mono8", grey)[:-5], b"junk"]
    images, warnings = topic([*messages, raw(5, "mono8", grey)])
    missing = [images.picture(stamp * SECOND, SECOND) is None for stamp in range(1, 6)]
    assert missing == [True, True, True, True, False]
    assert all(
        any(cause in w for w in warnings) for cause in ("encoding", "bytes in rows", "damaged")
    )
