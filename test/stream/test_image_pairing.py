"""Large images wait for a slow detector, in bounded memory."""

import tracemalloc

import numpy as np
import pytest

from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.formats.messages.images import write_image
from rat_core.formats.messages.stamps import MAX_BUFFERED_BYTES

FULL_HD = np.zeros((1080, 1920, 3), np.uint8)
PERIOD_NS = 33_333_333


def header(frame):
    return Header(10**9 + frame * PERIOD_NS, "camera")


def show(stream, frame):
    stream.sensor.receive("image", write_image(header(frame), FULL_HD, "bgr8"), header(frame)[0])


@pytest.mark.parametrize("burst", [1, 10], ids=["steadily", "in bursts"])
def test_every_1080p_image_is_used_by_detections_that_come_300_ms_later(new_stream, burst):
    stream, lag, frames = new_stream(), 9, 30
    for frame in range(lag):
        show(stream, frame)
    for first in range(0, frames, burst):
        for frame in range(first, first + burst):
            show(stream, frame + lag)
        for frame in range(first, first + burst):
            found = write_detections(header(frame), [[100, 100, 200, 300]], [0.9], ["car"])
            stream(found, header(first + burst + lag).stamp_ns)
    assert stream.pipeline.status.counts["frames_with_image"] == frames and not stream.problems()


def test_images_that_no_detections_follow_take_bounded_memory(new_stream):
    stream = new_stream()
    tracemalloc.start()
    for frame in range(40):
        show(stream, frame)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert MAX_BUFFERED_BYTES / 2 < held < MAX_BUFFERED_BYTES + FULL_HD.nbytes


def test_an_image_that_is_held_up_is_told_from_one_with_another_stamp(new_stream):
    stream = new_stream()
    for image, frame, cause in ((0, 1, "large_images.xml"), (3, 2, "none has the")):
        show(stream, image)
        stream(write_detections(header(frame), [[1, 1, 9, 9]], [0.9], ["car"]), header(frame)[0])
        assert cause in stream.problems()
