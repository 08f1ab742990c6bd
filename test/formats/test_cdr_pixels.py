import pytest
from hypothesis import given
from hypothesis import strategies as st

from rat_core.errors import InputError
from rat_core.formats.messages.images import read_image

serialization = pytest.importorskip("rclpy.serialization", reason="ROS 2 is not sourced")
Image = pytest.importorskip("sensor_msgs.msg").Image

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=9)
sizes = st.integers(0, 2**32 - 1)


@given(texts, sizes, sizes, texts, st.integers(0, 1), sizes, st.binary(min_size=1, max_size=20))
def test_reads_what_rclpy_writes_and_refuses_less(frame, height, width, encoding, big, step, data):
    message = Image(height=height, width=width, encoding=encoding, is_bigendian=big, step=step)
    message.header.frame_id, message.data = frame, data
    written = serialization.serialize_message(message)
    assert read_image(written) == (height, width, encoding, big, step, data)
    for length in range(len(written) - 4):  # the last bytes may be padding
        with pytest.raises(InputError):
            read_image(written[:length])
