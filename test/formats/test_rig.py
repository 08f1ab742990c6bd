"""Reading rigs, and scoring tracks on the ground plane."""

from dataclasses import replace

import numpy as np
import pytest

from rat_core.errors import InputError
from rat_core.evaluation.interpolation import interpolate
from rat_core.evaluation.metric_errors import true_velocities
from rat_core.evaluation.scoring import score
from rat_core.formats.boxes3d import moved_boxes
from rat_core.formats.datasets import open_sequences
from rat_core.formats.results import read_results, write_results


def rewrite(path, change):
    path.write_text(change(path.read_text()))


def shifted(table, metres):
    return replace(table, boxes=table.boxes + metres * np.eye(7)[0])


def test_a_pose_takes_the_detections_onto_the_truth(rig_folder):
    (rig,) = open_sequences(rig_folder.parent)
    frames = list(rig.sensor_frames())
    assert [frame.stamp for frame in frames] == pytest.approx(100 + np.arange(30) / 10)
    boxes = [moved_boxes(frame.boxes, np.array([frame.pose] * 2)) for frame in frames]
    assert np.vstack(boxes) == pytest.approx(rig.truth.boxes, abs=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeffMy drive\n\n" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.upper().replace("CAR", "car"),
        lambda text: text.replace("stamp,", "Time (s),").replace("length", "Length (m)"),
        lambda text: "\n".join([text.split("\n")[0], *reversed(text.split("\n")[1:])]),
        lambda text: "\n".join(",".join(row.split(",")[::-1]) for row in text.split("\n")),
    ],
)
def test_files_as_people_save_them(rig_folder, change):
    (clean,) = open_sequences(rig_folder)
    for path in rig_folder.iterdir():
        rewrite(path, change)
    (rig,) = open_sequences(rig_folder)
    assert score([(rig, clean.truth)]).combined["HOTA"] == 100
    for ours, theirs in zip(rig.sensor_frames(), clean.sensor_frames(), strict=True):
        assert (ours.stamp, ours.pose.tolist()) == (theirs.stamp, theirs.pose.tolist())
        assert sorted(ours.boxes.tolist()) == sorted(theirs.boxes.tolist())


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("lidar.poses.csv", "0.707107,0.707107", "0,0", "line 2: .*unit quaternion"),
        ("lidar.poses.csv", "100.1,", "100.0,", "line 3: .*same stamp"),
        ("lidar.csv", "100.1,", "100.15,", "line 4: lidar.poses.csv has no pose"),
        ("lidar.csv", "yaw", "yaw_deg", "expected a header"),
        ("truth.csv", "100.0,2", "100.0,1", "id 1 appears twice"),
        ("truth.csv", "\n10", "\n50", "not from the sensors' clock"),
    ],
)
def test_a_bad_file_is_named(rig_folder, name, old, new, cause):
    rewrite(rig_folder / name, lambda text: text.replace(old, new))
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        open_sequences(rig_folder)


def test_detections_without_poses_are_never_left_out_or_read_as_image_boxes(rig_folder):
    (rig_folder / "radar.csv").write_text((rig_folder / "lidar.csv").read_text())
    with pytest.raises(InputError, match=r"no radar\.poses\.csv"):
        open_sequences(rig_folder)
    with pytest.raises(InputError, match="3D boxes"):
        open_sequences(rig_folder / "radar.csv")
    with pytest.raises(InputError, match="its sensors are: lidar"):
        open_sequences(rig_folder, sensors=("sonar",))


@pytest.mark.parametrize(("distance", "thresholds_met"), [(None, 15), (2.0, 11)])
def test_similarity_falls_with_distance(rig_folder, distance, thresholds_met):
    (rig,) = open_sequences(rig_folder, distance=distance)
    scores = score([(rig, shifted(rig.truth, 0.85))])
    assert scores.combined["HOTA"] == pytest.approx(100 * thresholds_met / 19)
    assert scores.errors == pytest.approx({"position": 0.85, "heading": 0})


def test_results_keep_their_velocities(rig_folder, tmp_path):
    (rig,) = open_sequences(rig_folder)
    velocities = true_velocities(rig.truth, rig.times)
    assert velocities == pytest.approx(np.tile([[0, 0, 0], [0, 10, 0]], (30, 1)))
    tracks = replace(rig.truth, extras={"velocities": np.add(velocities, [0.3, 0.4, 0])})
    write_results(tmp_path / "drive.csv", tracks, rig, rig.benchmark)
    scores = score([(rig, read_results(tmp_path / "drive.csv", rig))])
    assert scores.errors == pytest.approx({"position": 0, "velocity": 0.5, "heading": 0})


def test_a_frame_without_true_objects_is_scored_unless_labels_are_sparser(rig_folder):
    (full,) = open_sequences(rig_folder)
    header, *rows = (rig_folder / "truth.csv").read_text().splitlines()
    for kept, false in [(rows[:40], 20), (rows[::6] + rows[1::6], 0)]:
        (rig_folder / "truth.csv").write_text("\n".join([header, *kept]))
        (rig,) = open_sequences(rig_folder)
        assert score([(rig, full.truth)]).combined["FP"] == false


def test_truth_between_the_sensors_frames_meets_tracks_moved_on(rig_folder):
    (before,) = open_sequences(rig_folder)
    velocities = true_velocities(before.truth, before.times)
    rewrite(
        rig_folder / "truth.csv",
        lambda text: text.replace(",1,4", "5,1,4").replace(",2,-", "5,2,-"),
    )
    (rig,) = open_sequences(rig_folder)
    tracks = replace(
        before.truth, frames=2 * before.truth.frames, extras={"velocities": velocities}
    )
    scores = score([(rig, tracks)])
    assert (scores.combined["FP"], scores.combined["FN"]) == (0, 0)
    assert scores.errors["position"] == pytest.approx(0.25)  # between 0 and 10 m/s for 50 ms


def test_interpolation_turns_the_short_way(rig_folder):
    (rig,) = open_sequences(rig_folder)
    ends = rig.truth[np.array([0, 4])]
    ends.boxes[:, 6] = 3.0, -3.0
    assert abs(interpolate(ends, rig, 1.0).boxes[1, 6]) == pytest.approx(np.pi)
