import numpy as np
import pytest

from rat_core.formats.video import VIDEO_SUFFIXES, video_reader, write_video

pytest.importorskip("cv2")


def greys(count):
    return (np.full((48, 64, 3), 20 * index, np.uint8) for index in range(count))


@pytest.mark.parametrize("suffix", VIDEO_SUFFIXES)
def test_chosen_frames_come_back(tmp_path, suffix, caplog):
    path = tmp_path / f"vidéo{suffix}"
    write_video(path, greys(10), 12.5)
    assert [image.mean() for image in video_reader(path)([0, 4, 9])] == pytest.approx(
        [0, 80, 180], abs=5
    )
    assert list(video_reader(path)([10, 11])) == [None, None]
    assert caplog.messages == [f"{path} ends early, at frame 11; it is used where it can be"]
