import fnmatch
import json
import re
import shutil

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.formats.datasets import open_sequences
from rat_core.formats.results import read_results
from rat_core.tracking.settings import DECLARED, PRESETS


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_results_are_the_librarys_own(rat, mot_folder, out):
    assert rat("track", mot_folder, "-o", out, "-j", 2).code == 0
    assert sorted(path.name for path in out.iterdir()) == ["a.txt", "b.txt", "c.txt"]
    rows, tracker, expected = np.loadtxt(mot_folder / "b/det/det.txt", delimiter=","), Tracker(), []
    for frame in range(1, 41):
        corners, sizes, scores = np.hsplit(rows[rows[:, 0] == frame, 2:7], [2, 4])
        tracks = tracker.update(
            np.hstack([corners, corners + sizes]), scores[:, 0], (frame - 1) / 10
        )
        expected += [
            [frame, i, *b[:2], *(b[2:] - b[:2])]
            for i, b in zip(tracks.ids, tracks.boxes, strict=True)
        ]
    written = np.loadtxt(out / "b.txt", delimiter=",")
    assert written.shape[1] == 10
    np.testing.assert_allclose(written[:, :6], expected, atol=1e-6)


def test_a_rerun_redoes_only_what_changed(rat, mot_folder, out):
    def redone(*extra):
        lines = rat("track", mot_folder, "-o", out, "-j", 1, *extra).out.splitlines()[:3]
        return "".join(line[0] for line in lines if "skipped" not in line)

    assert [redone(), redone()] == ["abc", ""]
    with (mot_folder / "a/det/det.txt").open("a") as file:
        file.write("40,-1,1,1,9,9,0.5,-1,-1,-1\n")
    (out / "c.txt").write_text("")
    assert redone() == "ac"
    assert redone("--force") == "abc"
    assert redone("--max-hidden", 0.1) == "abc"
    assert redone() == "abc"  # the files on disk are from the other settings


def test_one_bad_sequence_is_reported_and_the_rest_finish(rat, mot_folder, out):
    (mot_folder / "b/det/det.txt").write_text("1,-1,5,5,9,9,0.9\n2,-1,5,oops,9,9,0.9\n")
    ran = rat("track", mot_folder, "-o", out, "-j", 1)
    assert ran.code == 3
    assert "det.txt, line 2: column 4 is 'oops'" in ran.err
    assert sorted(path.name for path in out.iterdir()) == ["a.txt", "c.txt"]


def test_bad_rows_are_dropped_and_counted(rat, mot_folder, out):
    with (mot_folder / "a/det/det.txt").open("a") as file:
        file.write("3,-1,nan,1,9,9,0.9,-1,-1,-1\n4,-1,1,1,-9,9,0.9,-1,-1,-1\n")
    assert "3 tracks, 10 Hz, 2 bad rows dropped" in rat("track", mot_folder / "a", "-o", out).out


def test_a_frame_rate_is_never_guessed(rat, mot_folder, out):
    rat("track", mot_folder / "a", "-o", out)
    clean = (out / "a.txt").read_text()
    (mot_folder / "a/seqinfo.ini").unlink()
    ran = rat("track", mot_folder / "a", "-o", out)
    assert ran.code == 2 and "--fps" in ran.err
    assert rat("track", mot_folder / "a", "-o", out / "again", "--fps", 10).code == 0
    assert (out / "again/a.txt").read_text() == clean


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--max-hidden", -1], "max_hidden"),
        (["--fps", 0], "--fps"),
        (["--jobs", 0], "--jobs"),
        (["--detections", "other"], "det/other"),
        (["--camera"], "needs images"),
        (["--warps"], "gmc.txt"),
        (["--format", "kitti"], "--label"),
        (["--max-detections", 2], "frame 1: "),
    ],
)
def test_mistakes_are_named(rat, mot_folder, out, arguments, cause):
    ran = rat("track", mot_folder / "a", "-o", out, *arguments)
    assert ran.code == 2 and cause in ran.err and ran.err.count("\n") == 1
    assert not (out / "a.txt").exists()


def test_an_input_is_never_overwritten(rat, tmp_path):
    text = "frame,x1,y1,x2,y2,score\n1,0,0,9,9,0.9\n"
    (tmp_path / "drive.csv").write_text(text)
    ran = rat("track", tmp_path / "drive.csv", "-o", tmp_path, "--fps", 5)
    assert ran.code == 2 and "over the input" in ran.err
    assert (tmp_path / "drive.csv").read_text() == text


def test_options_override_the_config_file(rat, mot_folder, out, tmp_path):
    (tmp_path / "node.yaml").write_text("first_id: 500\nmax_hidden: 0.1\n")
    arguments = ("track", mot_folder / "a", "-o", out, "--config", tmp_path / "node.yaml")
    assert "4 tracks" in rat(*arguments).out
    assert "3 tracks" in rat(*arguments, "--max-hidden", 2).out
    assert np.loadtxt(out / "a.txt", delimiter=",")[:, 1].min() == 500


def test_images_and_warps_reach_the_tracker_with_their_frames(rat, pictured, out, monkeypatch):
    (pictured / "gmc.txt").write_text(
        "".join(f"{i}\t1\t0\t{i / 100}\t0\t1\t0\t\n" for i in range(40))
    )
    seen, update = [], Tracker.update

    def spy(self, *arguments, **keywords):
        if keywords.get("image") is not None:
            seen.append((int(keywords["image"][0, 0, 0]), keywords["warp"][0, 2]))
        return update(self, *arguments, **keywords)

    monkeypatch.setattr(Tracker, "update", spy)
    assert rat("track", pictured, "-o", out, "--camera", "--warps").code == 0
    assert seen == [(5 * (index + 1), index / 100) for index in range(40)]


def test_bdd_ids_differ_between_videos(rat, mot_folder, out):
    assert (
        rat("track", mot_folder, "-o", out, "--format", "bdd", "--label", "car", "-j", 1).code == 0
    )
    videos = [json.loads(path.read_text()) for path in out.iterdir()]
    assert [len(frames) for frames in videos] == [40] * 3
    assert len({label["id"] for frames in videos for f in frames for label in f["labels"]}) == 9


def test_a_fleet_of_bags_with_a_broken_one(rat, mot_folder, out, tmp_path):
    fleet = tmp_path / "fleet"
    assert rat("convert", mot_folder / "a", fleet / "monday").code == 0
    shutil.copytree(fleet / "monday", fleet / "tuesday")
    next((fleet / "tuesday").glob("*.mcap")).write_bytes(b"not a bag")
    ran = rat("track", fleet, "-o", out, "-j", 1)
    assert ran.code == 3 and "tuesday" in ran.err and "unexpected" not in ran.err
    rat("track", mot_folder / "a", "-o", out)
    (sequence,) = open_sequences(mot_folder / "a")
    from_bag, from_text = (read_results(out / name, sequence) for name in ("monday.csv", "a.txt"))
    assert from_bag.ids.tolist() == from_text.ids.tolist()
    np.testing.assert_allclose(from_bag.boxes, from_text.boxes, atol=1e-4)


@pytest.mark.parametrize("folder", ["frames", "../pictures"])
def test_new_images_under_a_custom_imdir_are_tracked_again(rat, pictured, out, folder):
    images = (pictured / "img1").rename(pictured / folder)
    with (pictured / "seqinfo.ini").open("a") as file:
        file.write(f"imDir={folder}\n")

    def skipped():
        return "skipped" in rat("track", pictured, "-o", out, "--camera").out

    assert [skipped(), skipped()] == [False, True]
    shutil.copy(images / "000040.png", images / "000001.png")
    assert not skipped()


def test_help_says_which_presets_read_each_setting(rat):
    text = rat("track", "--help").out
    groups = re.findall(r"^settings read by (.*):\n((?:  .*\n)*)", text, re.MULTILINE)
    for setting in DECLARED:
        option = f"\n  --{setting.name.replace('_', '-')}[ ,]"
        (title,) = [title for title, options in groups if re.search(option, f"\n{options}")]
        patterns = title.replace("every preset", "*").split(", ")
        assert {name for p in patterns for name in fnmatch.filter(PRESETS, p)} == {*setting.presets}


def write_walker(path, frames, score=0.9, width=30):
    rows = [f"{frame},{frame},10,{frame + width},70,{score}\n" for frame in frames]
    path.write_text("frame,x1,y1,x2,y2,score\n" + "".join(rows))
    return path


@pytest.mark.parametrize("step", [2, 5])
def test_a_file_with_rows_for_only_some_frames_is_tracked(rat, tmp_path, out, step):
    frames = range(step, 301, step)
    ran = rat("track", write_walker(tmp_path / "d.csv", frames), "-o", out, "--fps", 30)
    assert ran.out.splitlines()[0] == "d: 300 frames, 1 tracks, 30 Hz"
    reported = np.loadtxt(out / "d.csv", delimiter=",", skiprows=1, usecols=0)
    assert set(reported) >= {frame for frame in frames[2:] if frame >= step + 9}  # 0.3 s


@pytest.mark.parametrize(
    ("rows", "cause"), [({"score": 0.1}, "best score"), ({"width": -5}, "x2 > x1")]
)
def test_the_summary_says_why_there_are_no_tracks(rat, tmp_path, out, rows, cause):
    data = write_walker(tmp_path / "d.csv", range(1, 101), **rows)
    for _ in range(2):  # the second run is skipped as done
        ran = rat("track", data, "-o", out, "--fps", 10, "--preset", "bytetrack")
        summary = ran.out.splitlines()[0]
        assert " 0 tracks" in summary and cause in summary.partition("; ")[2]


def test_pictures_with_detections_apart_are_tracked_and_rendered(rat, pictured, tmp_path):
    apart = pictured / "img1", "--detections", pictured / "det/det.txt", "--fps", 10, "--camera"
    assert rat("track", *apart, "-o", tmp_path / "apart", "--format", "mot").code == 0
    assert rat("track", pictured, "--camera", "-o", tmp_path / "whole").code == 0
    tracks = (tmp_path / "apart/img1.txt").read_text()
    assert tracks == (tmp_path / "whole/a.txt").read_text() != ""
    assert rat("render", *apart, "-o", tmp_path / "a.avi").code == 0
    again = rat("track", tmp_path / "a.avi", *apart[1:3], "-o", tmp_path / "video")
    assert "a: 40 frames, 3 tracks, 10 Hz" in again.out


@pytest.mark.parametrize(
    ("options", "workers"),
    [("", None), ("--backend cuda", 1), ("--config gpu.yaml", 1), ("--backend cuda -j 3", 3)],
)
def test_a_gpu_that_is_asked_for_is_opened_by_one_process(
    rat, mot_folder, monkeypatch, options, workers
):
    from rat_core.jobs import runner

    asked, real = [], runner.JobRunner
    monkeypatch.setattr(runner, "JobRunner", lambda n, *_, **__: asked.append(n) or real(1))
    monkeypatch.chdir(mot_folder.parent)
    (mot_folder.parent / "gpu.yaml").write_text("backend: tensorrt-fp16")
    ran = rat("track", mot_folder, "-o", "out", "--preset", "bytetrack", *options.split())
    assert (ran.code, asked) == (0, [workers])
