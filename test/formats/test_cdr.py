import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import Header, read_detections, write_detections

quick = settings(max_examples=100, deadline=None, derandomize=True)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=9)
numbers = st.floats(-1e6, 1e6)
stamps = st.integers(-(2**31) * 10**9, 2**31 * 10**9 - 1)
hypotheses = st.lists(st.tuples(texts, numbers), max_size=3)
boxes = st.tuples(numbers, numbers, numbers, numbers)
rows = st.lists(st.tuples(stamps, texts, hypotheses, boxes, texts), max_size=4)


@pytest.fixture(scope="module")
def ros():
    """rclpy's own serialisation."""
    serialization = pytest.importorskip("rclpy.serialization")
    messages = pytest.importorskip("vision_msgs.msg")

    def set_header(message, stamp_ns, frame_id):
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        message.header.frame_id = frame_id

    class Ros:
        @staticmethod
        def message(header, rows, theta=0.0):
            array = messages.Detection2DArray()
            set_header(array, *header)
            for stamp_ns, frame_id, results, box, name in rows:
                row = messages.Detection2D(id=name)
                set_header(row, stamp_ns, frame_id)
                centre, bbox = row.bbox.center.position, row.bbox
                centre.x, centre.y, bbox.size_x, bbox.size_y = map(float, box)
                bbox.center.theta = theta
                for label, score in results:
                    best = messages.ObjectHypothesis(class_id=label, score=score)
                    row.results.append(messages.ObjectHypothesisWithPose(hypothesis=best))
                array.detections.append(row)
            return array

        @staticmethod
        def write(header, rows, theta=0.0):
            return serialization.serialize_message(Ros.message(header, rows, theta))

        @staticmethod
        def read(data):
            return serialization.deserialize_message(data, messages.Detection2DArray)

    return Ros


def sample(count=3, classes=None):
    corners = np.arange(count)[:, None] + np.array([0.0, 0.0, 50.0, 100.0])
    classes = classes or ["car"] * count
    return write_detections(Header(5, "camera"), corners, np.full(count, 0.9), classes)


@quick
@given(stamps, texts, rows)
def test_reads_what_rclpy_writes(ros, stamp_ns, frame_id, rows):
    read = read_detections(ros.write((stamp_ns, frame_id), rows), with_ids=True)

    best = [max(row[2], key=lambda pair: pair[1], default=(None, 1.0)) for row in rows]
    corners = [[x - w / 2, y - h / 2, x + w / 2, y + h / 2] for *_, (x, y, w, h), _ in rows]
    assert read.header == (stamp_ns, frame_id)
    assert list(zip(read.classes, read.scores, strict=True)) == best
    assert read.boxes.tolist() == corners
    assert list(read.ids) == [row[-1] for row in rows]
    assert read.detection_stamp_ns == next((row[0] for row in rows if row[0]), 0)


@quick
@given(stamps, texts, st.lists(st.tuples(boxes, numbers, texts, st.integers(0, 2**63 - 1))))
def test_rclpy_reads_what_is_written(ros, stamp_ns, frame_id, rows):
    corners, scores, classes, ids = ([row[column] for row in rows] for column in range(4))
    header = Header(stamp_ns, frame_id)
    data = write_detections(header, np.reshape(corners, (-1, 4)), scores, classes, ids)

    expected = [
        (*header, [(label, score)], ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1), str(number))
        for (x1, y1, x2, y2), score, label, number in rows
    ]
    assert ros.read(data) == ros.message(header, expected)
    assert len(data) == len(ros.write(header, expected))


def test_a_nan_score_does_not_hide_a_real_one(ros):
    results = [("a", math.nan), ("b", 0.2), ("c", math.nan)]
    read = read_detections(ros.write((1, ""), [(0, "", results, (0, 0, 1, 1), "")]))
    assert (read.classes[0], read.scores[0]) == ("b", 0.2)


def test_a_rotated_box_becomes_the_upright_one_around_it(ros):
    read = read_detections(ros.write((1, ""), [(0, "", [], (0, 0, 40, 10), "")], math.pi / 2))
    assert read.boxes[0] == pytest.approx([-5, -20, 5, 20])


@pytest.mark.parametrize("byte", [b"\x00", b"\x01", b"\x80", b"\xff"])
def test_a_raw_byte_as_the_class_goes_back_as_it_came(byte):
    data = sample(classes=["#", "007", "#"]).replace(b"#\0", byte + b"\0")
    read = read_detections(data)
    assert write_detections(read.header, read.boxes, read.scores, read.classes) == data


def test_more_classes_than_are_compared_stay_apart():
    classes = [str(number % 150) for number in range(400)]
    assert list(read_detections(sample(400, classes)).classes) == classes


def test_every_truncation_is_refused():
    data = sample()
    for length in range(len(data)):
        with pytest.raises(InputError, match="cut short"):
            read_detections(data[:length])


@pytest.mark.parametrize("spare", [1, 3, 500])
def test_spare_bytes_after_the_message_are_ignored(spare):
    assert len(read_detections(sample() + bytes(spare)).boxes) == 3


def test_damaged_bytes_are_refused_or_give_a_message_that_can_be_written():
    random, refused = np.random.default_rng(0), 0
    for _ in range(2000):
        data = np.frombuffer(sample(), np.uint8).copy()
        data[random.integers(len(data), size=8)] = random.integers(256, size=8)
        try:
            read = read_detections(data.tobytes())
        except InputError:
            refused += 1
        else:
            again = write_detections(read.header, read.boxes, read.scores, read.classes)
            assert read_detections(again).header == read.header
    assert 0 < refused < 2000


def test_the_limit_is_checked_before_any_detection_is_read():
    with pytest.raises(InputError, match="3 detections; the limit is 2"):
        read_detections(sample()[:28], limit=2)


def test_an_endless_frame_id_is_refused():
    with pytest.raises(InputError, match="frame_id has 2,000 bytes"):
        read_detections(write_detections(Header(0, "x" * 2000), np.empty((0, 4)), [], []))


def test_big_endian_is_refused_by_name():
    with pytest.raises(InputError, match="little-endian"):
        read_detections(b"\0\0" + sample()[2:])


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(InputError, match="2 scores need as many"):
        write_detections(Header(0), np.ones((3, 4)), np.ones(2), ["a", "b"])
