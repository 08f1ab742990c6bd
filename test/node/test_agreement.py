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
from rat_core.formats.bags.types import CAMERA_INFO_TYPE, IMAGE_TYPE, TF_TYPE, typestore
from rat_core.formats.datasets import open_sequences
from rat_core.formats.messages.cdr import Header, read_detections, write_detections
from rat_core.formats.messages.geometry import Transform, write_transforms
from rat_core.formats.messages.images import write_image
from rat_core.simulation.clips import simulate_drive
from rat_core.stream.bag import OUTPUT_TYPES
from rat_tracker_ros.outputs.publishers import OUTPUTS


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


def test_the_oncoming_car_of_kitti_0010_is_in_every_frame_from_its_third_detection(data, robot):
    sequences = open_sequences(data / "KITTI", detections="yolox_car")
    sequence = next(each for each in sequences if each.name == "0010")
    car = sequence.truth[sequence.truth.ids == 3]
    labels, reported = dict(zip(car.frames.tolist(), car.boxes, strict=True)), []

    def shows_it(boxes, label):
        sides = np.minimum(boxes[:, 2:], label[2:]) - np.maximum(boxes[:, :2], label[:2])
        shared = sides.clip(0).prod(axis=1)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (label[2:] - label[:2]).prod()
        return (shared > 0.5 * (areas - shared)).any()

    for frame in sequence.frames():
        answer = robot.track(robot.detections(frame.boxes, frame.stamp, frame.scores))
        label = labels.get(frame.index)
        if label is not None and shows_it(frame.boxes[frame.scores >= 0.25], label):
            reported.append(shows_it(read_detections(serialize_message(answer)).boxes, label))
    assert len(reported) > 10 and all(reported[2:])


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
    assert len(messages(live, "/tracks_3d")) == len(messages(offline, "/tracks_3d")) > 20


def test_a_bag_with_tf_gives_every_output_of_the_node_without_ros(install, tmp_path):
    drive, live, offline = (tmp_path / name for name in ("drive", "live", "offline"))
    info = CameraInfo(width=320, height=200, k=np.array([1000.0, 0, 960, 0, 1000, 300, 0, 0, 1]))
    mount = Transform("base_link", "camera", 0, (1, 0, 1.5, -0.5, 0.5, -0.5, 0.5))
    picture = np.random.default_rng(0).integers(0, 256, (200, 320, 2), np.uint8)
    with BagWriter(drive) as bag:
        bag.write("/robot1/tf_static", TF_TYPE, 99 * 10**9, write_transforms([mount]))
        for frame in simulate_drive(seed=1, seconds=6).frames:
            t, time_ns = frame.stamp, round((100 + frame.stamp) * 1e9)
            header, yaw = Header(time_ns, "camera"), 0.05 * np.sin(2 * t)
            pose = 8 * t + 100 * (t > 1), 0, 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)
            odometry = write_transforms([Transform("odom", "base_link", 99.98 + t, pose)])
            if not 2 < t < 2.7:  # the odometry drops out
                bag.write("/robot1/tf", TF_TYPE, time_ns, odometry)
            bag.write("/robot1/camera_info", CAMERA_INFO_TYPE, time_ns, serialize_message(info))
            if not 3 < t < 4:  # the detector drops out
                data = write_detections(header, frame.boxes, frame.scores, frame.classes)
                bag.write("/robot1/detections", DETECTIONS_TYPE, time_ns + 1000, data)
            if t > 5:
                bag.write(
                    "/robot1/image",
                    IMAGE_TYPE,
                    time_ns + 2000,
                    write_image(header, picture, "yuyv"),
                )

    arguments = drive, "-o", live, "--image", "/robot1/image", "--debug_image"
    subprocess.run(install.executable("replay_node", *arguments), check=True)
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['rclpy', 'cv_bridge', 'sensor_msgs']));"
        "from rat_core.cli.main import main; sys.exit(main())"
    )
    arguments = "replay", drive, "-o", offline, "--camera", "--debug-image"
    summary = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert "TF has stopped" in summary.stderr and "jumped" in summary.stderr

    def content(path, topic):
        """Written afresh, as a middleware may pad a message."""
        kind, store = OUTPUT_TYPES[topic], typestore()
        return [
            (time_ns, bytes(store.serialize_cdr(store.deserialize_cdr(data, kind), kind)))
            for time_ns, data in messages(path, f"/{topic}")
        ]

    for topic in OUTPUTS:
        assert content(live, topic) == content(offline, topic) != []
    assert len(messages(live, "/tracks_3d")) > len(messages(live, "/tracks")) + 3  # it coasted
    rat("replay", drive, "-o", tmp_path / "no_tf", "--camera", "--no-camera-motion")
    assert content(tmp_path / "no_tf", "tracks") != content(live, "tracks")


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
