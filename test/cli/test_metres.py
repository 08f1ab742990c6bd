"""The commands on rigs, and on KITTI with its lidar."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest

from rat_core import Tracker3D
from rat_core.evaluation.fusing import track_sensors
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import typestore
from rat_core.formats.datasets import open_sequences
from rat_core.formats.messages.geometry import read_camera_info, read_transforms
from rat_core.formats.messages.images import decode_matrix
from rat_core.formats.results import read_results
from rat_core.geometry.poses import PoseTree


def test_a_rig_is_tracked_as_by_the_library_and_scored(rat, camera_rig, tmp_path):
    out = tmp_path / "out"
    assert "drive: 60 frames, 2 tracks" in rat("track", camera_rig, "-o", out).out
    assert "skipped" in rat("track", camera_rig, "-o", out).out
    (rig,) = open_sequences(camera_rig)
    saved, own = read_results(out / "drive.csv", rig), track_sensors(Tracker3D(), rig)
    assert saved.ids.tolist() == own.ids.tolist()
    assert saved.boxes == pytest.approx(own.boxes, abs=1e-4)

    scores = rat("evaluate", camera_rig, out, "--json", "--report", tmp_path / "a.html").json
    assert scores["combined"]["HOTA"] > 90
    assert scores["combined"]["FP"] == 0  # the camera's stamps have no truth
    assert scores["median_errors"]["position"] < 0.1
    assert scores["median_errors"]["velocity"] < 0.3

    np.save(camera_rig / "front.embeddings.npy", np.ones((59, 8)))
    assert "a row for each of 60 boxes" in rat("track", camera_rig, "-o", out).err
    assert rat("track", camera_rig, "-o", out, "--no-embeddings").code == 0


def test_chosen_sensors_are_scored_at_the_stamps_of_the_others(rat, camera_rig, tmp_path):
    (camera_rig / "lidar.csv").write_text("not read\n")
    assert rat("track", camera_rig, "-o", tmp_path / "out", "--sensors", "front").code == 0
    assert rat("evaluate", camera_rig, tmp_path / "out", "--json").json["combined"]["HOTA"] > 50


def test_sensors_that_share_a_stamp_give_one_row_per_track(rat, rig_folder, tmp_path):
    for suffix in (".csv", ".poses.csv"):
        shutil.copy(rig_folder / f"lidar{suffix}", rig_folder / f"radar{suffix}")
    assert rat("track", rig_folder, "-o", tmp_path / "out", "--preset", "rules").code == 0
    rows = (tmp_path / "out/drive.csv").read_text().splitlines()
    assert [row[:6] for row in rows].count("102.0,") == 2


def test_a_rig_with_no_boxes_says_so(rat, rig_folder, tmp_path):
    (rig_folder / "lidar.csv").write_text("")
    assert "there are no detections" in rat("track", rig_folder, "-o", tmp_path / "out").out
    assert rat("evaluate", rig_folder, tmp_path / "out", "--json").json["combined"]["FN"] == 60


def test_results_never_replace_a_sensor_of_the_rigs_name(rat, rig_folder):
    folder = rig_folder.rename(rig_folder.with_name("lidar"))
    assert "written over the input" in rat("track", folder, "-o", folder).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--lidar", "x"], "--sensors"),
        (["--fuse"], "--lidar"),
        (["--format", "mot"], "cannot hold"),
        (["--preset", "bytetrack"], "in metres"),
        (["--depth"], "depth images"),
    ],
)
def test_options_that_do_not_fit_a_rig_are_refused(rat, rig_folder, tmp_path, options, cause):
    ran = rat("track", rig_folder, "-o", tmp_path / "out", *options)
    assert (ran.code, cause in ran.err) == (2, True), ran.err


def test_a_rig_is_rendered_and_tuned(rat, camera_rig, tmp_path):
    cv2 = pytest.importorskip("cv2")
    assert rat("render", camera_rig, "-o", tmp_path / "a.avi").code == 0
    video = cv2.VideoCapture(str(tmp_path / "a.avi"))
    sizes = cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
    assert [video.get(each) for each in sizes] == [60, 1280 + 720, 720]
    config = tmp_path / "tuned.yaml"
    options = "--preset", "rules", "--trials", 1, "-j", 1, "--json"
    tuned = rat("tune", camera_rig, "-o", config, *options).json
    assert tuned["held_out"]["start"] > 70
    assert rat("track", camera_rig, "-o", tmp_path / "out", "--config", config).code == 0


def recorded(path):
    messages = defaultdict(list)
    with BagReader(path) as bag:
        for topic, _, data in bag.messages():
            messages[topic].append((data, typestore().deserialize_cdr(data, bag.topics[topic])))
    return messages


def assert_bag_holds(messages, sequence):
    """Every sensor frame can be rebuilt from the topics that the info message names."""
    info = json.loads(messages["/sequence_info"][0][1].data)
    sensors, tree = {sensor["name"]: sensor for sensor in info["sensors"]}, PoseTree()
    for data, _ in messages["/tf"]:
        for link in read_transforms(data):
            tree.add(*link)
    for frame in sequence.sensor_frames():
        sensor = sensors[frame.sensor]
        _, message = messages[sensor["detections"]].pop(0)
        stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
        assert stamp == pytest.approx(frame.stamp, abs=1e-8)
        pose = tree.lookup(info["fixed_frame"], message.header.frame_id, stamp)
        assert pose == pytest.approx(frame.pose, abs=1e-5)
        found = [each.results[0].hypothesis for each in message.detections]
        assert [(h.class_id, h.score) for h in found] == [
            *zip(frame.classes, frame.scores, strict=True)
        ]
        if frame.camera:
            camera, _ = read_camera_info(messages[sensor["camera_info"]].pop(0)[0], rectified=False)
            assert (camera.size, sensor["height"]) == (frame.camera.size, frame.camera.height)
            assert camera.matrix == pytest.approx(frame.camera.matrix)
            continue
        for detection, expected in zip(message.detections, frame.boxes, strict=True):
            pose, size = detection.bbox.center, detection.bbox.size
            yaw = 2 * np.arctan2(pose.orientation.z, pose.orientation.w)
            box = pose.position.x, pose.position.y, pose.position.z, size.x, size.y, size.z, yaw
            assert box == pytest.approx(expected)


def test_a_rig_becomes_a_bag(rat, camera_rig, tmp_path):
    assert rat("convert", camera_rig, tmp_path / "bag").code == 0
    messages = recorded(tmp_path / "bag")
    assert len(messages["/detections_3d"]) == len(messages["/ground_truth_3d"]) == 30
    assert [each.id for each in messages["/ground_truth_3d"][0][1].detections] == ["1", "2"]
    assert decode_matrix(messages["/front/embeddings"][0][0]).tolist() == np.eye(2, 8).tolist()
    assert_bag_holds(messages, *open_sequences(camera_rig))


def test_kitti_becomes_a_bag(rat, data, tmp_path):
    options = "--lidar", "pointrcnn", "--fuse", "--depth"
    assert rat("convert", data / "KITTI-clip", tmp_path / "bag", *options).code == 0
    messages = recorded(tmp_path / "bag")
    for topic in ("/ground_truth", "/ground_truth_3d", "/camera/depth", "/camera/image/compressed"):
        assert len(messages[topic]) == 31
    assert_bag_holds(messages, *open_sequences(data / "KITTI-clip", lidar="pointrcnn", fuse=True))


@pytest.mark.parametrize("options", [[], ["--fuse"], ["--fuse", "--depth", "--interpolate", "0.5"]])
def test_kitti_is_tracked_from_its_lidar(rat, data, tmp_path, options):
    clip, out = data / "KITTI-clip", tmp_path / "out"
    assert rat("track", clip, "--lidar", "pointrcnn", *options, "-o", out).code == 0
    rows = np.loadtxt(out / "0001.txt", usecols=range(5, 18))
    assert ((rows[:, 1:5] >= 0) & (rows[:, 1:5] <= [1242, 375] * 2)).all()
    assert (rows[:, 5:8] > 0).all()
    for scoring in ([], ["--distance", "4"]):
        scores = rat("evaluate", clip, out, "--json", *scoring).json
        assert scores["combined"]["HOTA"] > 60
        assert scores["median_errors"]["position"] < 0.3
