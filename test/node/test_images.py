"""Images and embeddings reach the tracker when they can, and never hold it up when they cannot."""

from array import array
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")
pytest.importorskip("cv_bridge", reason="cv_bridge cannot be imported", exc_type=ImportError)

import cv2
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image

from rat_core.formats.messages.images import decode_compressed, decode_image, decode_matrix
from rat_tracker_ros.inputs.images import convert_colour

PARAMETERS = {"camera.max_wait": 10.0}  # so that a match never depends on this machine's speed
A = [20, 20, 40, 60]
PICTURE = np.random.default_rng(0).integers(0, 256, (90, 121, 3), np.uint8)
GREY = np.dstack([PICTURE[:, :, 0]] * 3)
DEEP, YUV = PICTURE.astype("<u2") * 257, PICTURE[:, :120, :2].copy()


def converted(pixels, conversion):
    return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{conversion}"))


def raw(pixels, encoding, padding=0, **fields):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    data = array("B", rows.tobytes())
    return Image(
        height=height, width=width, encoding=encoding, step=rows.shape[1], data=data, **fields
    )


def compressed(pixels, **fields):
    data = array("B", cv2.imencode(".png", pixels)[1].tobytes())
    return CompressedImage(format="png", data=data, **fields)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (raw(PICTURE, "bgr8"), PICTURE),
        (raw(PICTURE, "bgr8", padding=5), PICTURE),
        (raw(PICTURE[:, :, ::-1].copy(), "rgb8", padding=1), PICTURE),
        (raw(np.dstack([PICTURE, PICTURE[:, :, 0]]), "bgra8"), PICTURE),
        (raw(PICTURE[:, :, 0].copy(), "mono8", padding=7), GREY),
        (raw(PICTURE, "8UC3"), PICTURE),
        (raw(PICTURE[:, :, 0].copy(), "8UC1"), GREY),
        (raw(DEEP, "bgr16"), PICTURE),
        (raw(DEEP[:, :, ::-1].astype(">u2"), "rgb16", is_bigendian=1), PICTURE),
        (raw(DEEP[:, :, 0].copy(), "bayer_rggb16"), converted(GREY[:, :, 0], "BayerBG2BGR")),
        (raw(PICTURE[:, :, 0].copy(), "bayer_gbrg8"), converted(GREY[:, :, 0], "BayerGR2BGR")),
        *((raw(YUV, name), converted(YUV, "YUV2BGR_YUY2")) for name in ("yuyv", "yuv422_yuy2")),
        *((raw(YUV, name), converted(YUV, "YUV2BGR_UYVY")) for name in ("uyvy", "yuv422")),
    ],
)
def test_the_node_and_replay_read_every_encoding_to_the_same_pixels(message, expected):
    data = serialize_message(message)
    np.testing.assert_array_equal(decode_image(data, convert_colour), expected)
    np.testing.assert_array_equal(decode_image(data), expected)


@pytest.mark.parametrize(("pixels", "expected"), [(PICTURE, PICTURE), (PICTURE[:, :, 0], GREY)])
def test_compressed_images_become_bgr(pixels, expected):
    np.testing.assert_array_equal(
        decode_compressed(serialize_message(compressed(pixels))), expected
    )


@pytest.mark.parametrize("order", "<>")
def test_embeddings_are_read_in_either_byte_order_and_with_padding(order):
    rows = np.arange(6, dtype=np.float32).reshape(2, 3)
    message = raw(rows.astype(f"{order}f4"), "32FC1", padding=4, is_bigendian=int(order == ">"))
    np.testing.assert_array_equal(decode_matrix(serialize_message(message)), rows)


def count(robot, name):
    return int(robot.diagnostics().get(name, 0))


def warm(robot, topic, make):
    """Publish on a topic until the node uses it."""
    name = "frames_with_" + topic.split("/")[0]
    before = count(robot, name)

    def used(values):
        for _ in range(2):
            robot.publish(topic, make(header=robot.header(robot.tick())))
            robot.track(robot.detections([A], robot.now))
        return int(values.get(name, 0)) > before

    robot.diagnostics(used)


def test_a_node_without_images_loads_neither_opencv_nor_scipys_linear_algebra(robot):
    robot.settle([A])
    libraries = Path(f"/proc/{robot.process.pid}/maps").read_text()
    assert "cv2" not in libraries and "scipy/linalg" not in libraries


@pytest.mark.parametrize(
    ("topic", "kind"),
    [("image", Image), ("image", CompressedImage), ("image/compressed", CompressedImage)],
)
def test_the_image_with_the_same_stamp_is_used_whether_early_or_late(robot, topic, kind):
    def make(pixels=PICTURE, **fields):
        return raw(pixels, "bgr8", 3, **fields) if kind is Image else compressed(pixels, **fields)

    robot.advertise(topic, kind)
    drawn = robot.listen("debug_image")
    warm(robot, topic, make)
    for level, image_first in ((50, True), (200, False)):
        stamp = robot.tick()
        header, flat = robot.header(stamp), np.full_like(PICTURE, level)
        robot.publish(topic, make(header=robot.header(stamp - 0.05)))
        messages = [
            (topic, make(flat, header=header)),
            ("detections", robot.detections([A], stamp)),
        ]
        for each in messages if image_first else reversed(messages):
            robot.publish(*each)
            robot.progress()
        robot.wait(lambda header=header: drawn and drawn[-1].header.stamp == header.stamp)
        picture = decode_image(serialize_message(drawn[-1]))
        assert picture[-1, -1].tolist() == [level] * 3 and (picture != level).any()
    robot.unlisten("debug_image")
    robot.withdraw(topic)


@pytest.mark.parametrize(
    ("encoding", "pixels"), [("8UC3", PICTURE), ("yuyv", YUV), ("rgb16", DEEP)], ids=lambda _: ""
)
def test_the_live_node_draws_on_the_pixels_that_replay_reads(robot, encoding, pixels):
    robot.advertise("image", Image)
    warm(robot, "image", lambda **fields: raw(pixels, encoding, **fields))
    drawn, image = robot.listen("debug_image"), raw(pixels, encoding)
    image.header = robot.header(robot.tick(10))
    robot.publish("image", image)
    robot.track(robot.detections([], robot.now))
    expected = decode_image(serialize_message(image))
    # The drawing of an earlier frame may still be on its way.
    (picture,) = robot.wait(lambda: [m for m in drawn if m.header.stamp == image.header.stamp])
    assert bytes(picture.data) == expected.tobytes()
    robot.unlisten("debug_image")
    robot.withdraw("image")


def test_missing_and_broken_images_leave_the_tracks_coming(robot):
    assert robot.set("camera.max_wait", 0.05).successful
    robot.advertise("image", Image)
    warm(robot, "image", lambda **fields: raw(PICTURE, "bgr8", **fields))
    (first,) = robot.settle([A]).detections  # no images come for these
    short = raw(PICTURE, "bgr8")
    short.data = short.data[:100]
    for broken in (short, raw(PICTURE, "no such encoding"), Image(encoding="bgr8")):
        broken.header = robot.header(robot.tick())
        robot.publish("image", broken)
        assert robot.track(robot.detections([A], robot.now)).detections[0].id == first.id
    report = robot.diagnostics()
    assert int(report["frames_without_image"]) >= 3 and report["errors"] == "0"
    robot.withdraw("image")


def test_embeddings_are_used_only_if_they_fit_the_detections(robot):
    robot.advertise("embeddings", Image)
    warm(robot, "embeddings", lambda **f: raw(np.ones((1, 8), np.float32), "32FC1", **f))
    before = robot.diagnostics()
    for wrong in (raw(np.ones((3, 8), np.float32), "32FC1"), raw(PICTURE, "bgr8")):
        wrong.header = robot.header(robot.tick())
        robot.publish("embeddings", wrong)
        assert robot.track(robot.detections([A], robot.now)).detections
    after = robot.diagnostics()
    assert after["frames_with_embeddings"] == before["frames_with_embeddings"]
    assert "without embeddings" in robot.log


def test_embeddings_that_a_ram_cannot_read_cost_no_frame(new_robot, tmp_path):
    pytest.importorskip("torch", reason="the train extra is not installed")
    from rat_core.models.ram import Architecture, RamNetwork
    from rat_core.runtime.storage import save_model
    from rat_core.tracking.staged.tokens import LAYOUT

    model = tmp_path / "ram.onnx"
    save_model(RamNetwork(Architecture(width=16, embedding_size=8), LAYOUT), model, {})
    robot = new_robot.start(
        PARAMETERS | {"preset": "iou-stram", "model": str(model), "appearance": "none"}
    )
    robot.advertise("embeddings", Image)

    def is_reported(values):
        header = robot.header(robot.tick())
        robot.publish("embeddings", raw(np.ones((1, 7), np.float32), "32FC1", header=header))
        robot.track(robot.detections([A], robot.now))
        return "without embeddings" in values["message"] and "7" in values["message"]

    assert robot.diagnostics(is_reported)["late_frames"] == "0"
    assert robot.received["tracks"][-1].detections
