"""The library, the live node, `rat replay` and `rat track` give the same tracks."""

import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")

from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo

from rat_core import Tracker
from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagReader, BagWriter
from rat_core.formats.datasets import open_sequences
from rat_core.formats.messages.cdr import Header, read_detections, write_detections
from rat_core.simulation.clips import simulate_drive


def rat(*arguments):
    subprocess.run([sys.executable, "-m", "rat_core.cli", *map(str, arguments)], check=True)


def messages(path, topic):
    with BagReader(path) as bag:
        return [(message.time_ns, message.data) for message in bag.messages([topic])]


def tracks_in(path):
    return [read_detections(data, with_ids=True) for _, data in messages(path, "/tracks")]


def assert_same(first, second):
    assert [tracks.header for tracks in first] == [tracks.header for tracks in second]
    assert [tracks.ids.tolist() for tracks in first] == [tracks.ids.tolist() for tracks in second]
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(ours.boxes, theirs.boxes)
    assert sum(len(tracks.ids) for tracks in first) > len(first) / 2


def write_drive(path, stamps=lambda index, stamp_ns: stamp_ns, extra=lambda bag, time_ns: None):
    frames = simulate_drive(seed=1, seconds=4).frames
    with BagWriter(path) as bag:
        for index, frame in enumerate(frames):
            time_ns = round((100 + frame.stamp) * 1e9)
            header = Header(stamps(index, time_ns), "camera")
            extra(bag, time_ns)
            data = write_detections(header, frame.boxes, frame.scores, frame.classes)
            bag.write("/front/detections", DETECTIONS_TYPE, time_ns, data)
    return len(frames)


@pytest.mark.parametrize(
    ("folder", "name"), [("MOT17-val", "MOT17-09"), ("KITTI", "0013")], ids=["MOT17", "KITTI"]
)
def test_a_real_sequence_comes_back_with_the_librarys_ids(data, robot, folder, name):
    sequence = next(s for s in open_sequences(data / folder) if s.name.startswith(name))
    first_id = 1 + max(int(d.id) for d in robot.settle([[0, 0, 50, 100]]).detections)
    robot.reset()
    tracker, seen = Tracker(first_id=first_id), set()
    for frame in sequence.frames():
        expected = tracker.update(frame.boxes, frame.scores, frame.stamp, classes=frame.classes)
        classes = [""] * len(frame.scores) if frame.classes is None else frame.classes
        answer = robot.track(robot.detections(frame.boxes, frame.stamp, frame.scores, classes))
        assert [int(track.id) for track in answer.detections] == expected.ids.tolist()
        seen.update(expected.ids.tolist())
    assert len(seen) > 15


def test_the_live_node_replay_and_track_agree(install, tmp_path):
    drive, live, offline = (tmp_path / name for name in ("drive", "live", "offline"))
    count = write_drive(drive)
    subprocess.run(install.executable("replay_node", drive, "-o", live), check=True)
    rat("replay", drive, "-o", offline)
    rat("track", drive, "-o", tmp_path / "results", "--format", "mot")

    assert messages(live, "/front/detections") == messages(drive, "/front/detections")
    recorded = tracks_in(live)
    assert len(recorded) == count
    assert_same(recorded, tracks_in(offline))
    table = np.loadtxt(tmp_path / "results" / "drive.txt", delimiter=",")
    assert table[:, 1].tolist() == [int(each) for tracks in recorded for each in tracks.ids]
    corners = np.concatenate([tracks.boxes[:, :2] for tracks in recorded])
    np.testing.assert_allclose(table[:, 2:4], corners, atol=0.01)


@pytest.mark.parametrize(
    "stamps",
    [lambda index, stamp_ns: 0, lambda index, stamp_ns: stamp_ns - (index % 7 == 6) * 5 * 10**8],
    ids=["no stamps", "late stamps"],
)
def test_they_agree_on_bad_stamps_and_metric_output_is_recorded(install, tmp_path, stamps):
    drive, live, offline = (tmp_path / name for name in ("drive", "live", "offline"))
    info = serialize_message(CameraInfo(k=np.array([1000.0, 0, 960, 0, 1000, 300, 0, 0, 1])))
    write_drive(
        drive, stamps, lambda bag, t: bag.write("/info", "sensor_msgs/msg/CameraInfo", t, info)
    )
    config = tmp_path / "config.yaml"
    config.write_text("tracker:\n  ros__parameters:\n    first_id: 500\n    camera.height: 1.5\n")
    subprocess.run(
        install.executable("replay_node", drive, "-o", live, "--config", config), check=True
    )
    rat("replay", drive, "-o", offline, "--config", config)
    recorded = tracks_in(live)
    assert_same(recorded, tracks_in(offline))
    assert (
        len(messages(live, "/tracks_3d")) == len(messages(live, "/track_points")) >= len(recorded)
    )


def test_a_tracker_that_cannot_start_fails_the_replay_and_leaves_no_bag(install, tmp_path):
    write_drive(tmp_path / "drive")
    config = tmp_path / "config.yaml"
    config.write_text("/**:\n  ros__parameters:\n    max_hidden: -1.0\n")
    arguments = (tmp_path / "drive", "-o", tmp_path / "live", "--config", config)
    result = subprocess.run(
        install.executable("replay_node", *arguments), capture_output=True, text=True
    )
    assert result.returncode == 2 and "max_hidden must be" in result.stderr
    assert not (tmp_path / "live").exists()
