"""KITTI's conventions in metres, held to its own labels."""

import shutil

import numpy as np
import pytest

from rat_core.errors import InputError
from rat_core.evaluation.metric_errors import true_velocities
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.boxes3d import projected_boxes
from rat_core.formats.datasets import open_sequences
from rat_core.formats.results import read_results, write_results
from rat_core.geometry.camera import Camera


def drive(root, name, **options):
    (sequence,) = open_sequences(root / f"label_02/{name}.txt", lidar="pointrcnn", **options)
    return sequence


@pytest.mark.parametrize("name", ["0000", "0007"])
def test_labels_go_through_the_fixed_frame_and_back_onto_their_image_boxes(data, tmp_path, name):
    sequence = drive(data / "KITTI", name)
    write_results(tmp_path / "a.txt", kitti_sensors.as_rig(sequence).truth, sequence, "KITTI")
    back = read_results(tmp_path / "a.txt", sequence)
    labels = sequence.truth[sequence.truth.classes != "dontcare"]
    for column in kitti_sensors.BOX_3D:
        assert back.extras[column] == pytest.approx(labels.extras[column], abs=5e-3)
    assert np.median(np.abs(back.boxes - labels.boxes)[labels.classes == "car"]) < 0.5  # px


def test_parked_cars_stand_still_and_moving_ones_go_forward(data):
    parked, moving = (drive(data / "KITTI", name, distance=4.0) for name in ("0007", "0004"))
    assert np.nanmedian(np.hypot(*true_velocities(parked.truth, parked.times).T[:2])) < 0.3
    vx, vy, _ = true_velocities(moving.truth, moving.times).T
    off_course = np.cos(np.arctan2(vy, vx) - moving.truth.boxes[:, 6])[np.hypot(vx, vy) > 5]
    assert np.median(off_course) > 0.99


def test_the_tracking_kits_calibration_and_ab3dmots_rows_read_the_same(data, tmp_path):
    root = shutil.copytree(data / "KITTI-clip", tmp_path / "k", copy_function=shutil.copyfile)
    expected = drive(root, "0001").sensors[0]
    calibration, detections = root / "calib/0001.txt", root / "det3d/pointrcnn/0001.txt"
    text = calibration.read_text().replace("R0_rect:", "R_rect").replace("_to_cam:", "_cam")
    calibration.write_text(text.replace("_to_velo:", "_velo"))
    rows = [line.split() for line in detections.read_text().splitlines()]
    numbers = {"Pedestrian": "1", "Car": "2", "Cyclist": "3"}
    rows = [[r[0], numbers[r[2]], *r[6:10], r[17], *r[10:17], r[5]] for r in rows]
    detections.write_text("\n".join(map(",".join, rows)))
    lidar = drive(root, "0001").sensors[0]
    assert lidar.poses.tolist() == expected.poses.tolist()
    assert lidar.detections.boxes.tolist() == expected.detections.boxes.tolist()
    assert lidar.detections.classes.tolist() == expected.detections.classes.tolist()

    calibration.write_text(text.replace("P2", "P7"))
    with pytest.raises(InputError, match="a line P2 with 12 numbers"):
        drive(root, "0001")
    with pytest.raises(InputError, match="expected 3D boxes"):
        open_sequences(root, lidar="det/yolox_car")


def test_a_box_that_reaches_behind_the_camera_is_cut_there():
    camera = Camera([[100, 0, 100], [0, 100, 50], [0, 0, 1]], (200, 100))
    optical = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    boxes = np.array([[x, y, 0, 8, 2, 2, 0] for x, y in [(0, -2), (-6, 0), (5, 30)]], float)
    beside, *unseen = projected_boxes(boxes, np.array([optical] * 3), camera)
    assert beside.tolist() == [125, 0, 199, 99]
    assert np.isnan(unseen).all()
