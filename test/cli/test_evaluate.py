import csv
import io
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest

pytest.importorskip("trackeval")


@pytest.fixture
def evaluate(rat, mot_folder):
    return lambda *arguments: rat("evaluate", mot_folder, *arguments, "-j", 1)


@pytest.fixture
def flawed(perfect):
    """In sequence a, object 2 is missed in frames 15-20 and comes back as track 7."""
    folder = shutil.copytree(perfect, perfect.with_name("flawed"))
    rows = np.loadtxt(folder / "a.txt", delimiter=",")
    rows = rows[(rows[:, 1] != 2) | (rows[:, 0] < 15) | (rows[:, 0] > 20)]
    rows[(rows[:, 1] == 2) & (rows[:, 0] > 20), 1] = 7
    np.savetxt(folder / "a.txt", rows, delimiter=",")
    return folder


def test_json_csv_and_table_give_the_figures_worked_out_by_hand(evaluate, flawed):
    scores = evaluate(flawed, "--json").json
    combined = scores["combined"]
    assert [combined[name] for name in ("IDSW", "FP", "FN", "MT", "ML")] == [1, 0, 6, 9, 0]
    assert combined["MOTA"] == pytest.approx(100 * (1 - 7 / 360))
    assert combined["IDF1"] == pytest.approx(100 * 2 * 340 / (360 + 354))
    assert scores["sequences"]["b"]["HOTA"] == 100
    last = list(csv.DictReader(io.StringIO(evaluate(flawed, "--csv").out)))[-1]
    assert {name: float(last[name]) for name in combined} == combined
    assert f"{combined['HOTA']:.2f}" in evaluate(flawed).out.splitlines()[-1]


def test_edited_results_are_scored_afresh(evaluate, perfect, flawed):
    assert evaluate(perfect, "--json").json["combined"]["IDSW"] == 0
    shutil.copy2(flawed / "a.txt", perfect)
    assert evaluate(perfect, "--json").json["combined"]["IDSW"] == 1


def test_a_missing_sequence_is_an_error(evaluate, perfect):
    (perfect / "b.txt").unlink()
    ran = evaluate(perfect)
    assert (ran.code, ran.out) == (2, "") and "1 of 3 sequences: b" in ran.err


def test_an_empty_file_counts_as_all_missed(evaluate, perfect):
    (perfect / "b.txt").write_text("")
    assert evaluate(perfect, "--json").json["combined"]["FN"] == 120


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("41,1,0,0,9,9,1,1,1", "frame 41, but the sequence ends at 40"),
        ("0,1,0,0,9,9,1,1,1", "frame 0, but frames are counted from 1"),
        ("7,1,0,0,9,9,1,1,1", "id 1 appears twice"),
        ("7,-1,0,0,9,9,1,1,1", "the id is -1"),
        ("7,9,nan,0,9,9,1,1,1", "the box of id 9 is not finite"),
    ],
)
def test_results_that_do_not_fit_give_no_score(evaluate, perfect, row, cause):
    with (perfect / "c.txt").open("a") as file:
        file.write(row)
    ran = evaluate(perfect)
    assert (ran.code, ran.out) == (2, "") and f"c.txt, line 121: {cause}" in ran.err


def test_scoring_needs_no_seqinfo(evaluate, mot_folder, flawed):
    clean = evaluate(flawed, "--json").json
    (mot_folder / "a/seqinfo.ini").unlink()
    assert evaluate(flawed, "--json").json == clean


def test_half_must_be_given_to_both_commands(rat, evaluate, mot_folder, perfect, tmp_path):
    rat("track", mot_folder, "-o", tmp_path / "half", "--half", "-j", 1)
    assert evaluate(tmp_path / "half", "--half", "--json").json["combined"]["HOTA"] > 80
    assert "pass --half" in evaluate(tmp_path / "half").err
    assert "ends at 19" in evaluate(perfect, "--half").err


def test_interpolation_is_labelled_whichever_command_did_it(rat, evaluate, mot_folder, tmp_path):
    def track_and_score(tracking, scoring):
        rat("track", mot_folder, "-o", tmp_path / "out", "-j", 1, *tracking)
        scores = evaluate(tmp_path / "out", "--json", *scoring).json
        return scores["combined"]["FN"], scores["notes"]

    filled = (0, ["Offline: gaps of up to 1 s were interpolated."])
    assert track_and_score(["--interpolate", 1], []) == filled
    assert track_and_score([], ["--interpolate", 1]) == filled
    assert track_and_score([], [])[1] == []


def test_the_report_shows_runs_failures_and_crops(evaluate, pictured, perfect, flawed, tmp_path):
    runs = evaluate(perfect, flawed, "--json", "--report", tmp_path / "r.html").json["runs"]
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert list(runs) == ["perfect", "flawed"]
    assert f"{runs['flawed']['combined']['HOTA']:.2f}" in page
    assert page.count("<polyline") == 6
    assert "a, frames 14-21" in page and "object 2 went from track 2 to track 7" in page
    assert "missed: frames 15-20" in page and "switch at frame 21" in page
    assert re.findall(r'base64,[^"]+">frame (\d+)', page) == ["14", "21", "18"]
    assert not re.search(r'href=|url\(|src="(?!data:)', page)


def test_names_stay_text(evaluate, mot_folder, flawed, tmp_path):
    name = '=1+1"><marquee onstart=x>'
    (mot_folder / "a").rename(mot_folder / name)
    (flawed / "a.txt").rename(flawed / f"{name}.txt")
    ran = evaluate(flawed.rename(tmp_path / name), "--csv", "--report", tmp_path / "r.html")
    assert list(csv.reader(io.StringIO(ran.out)))[1][:2] == [f"'{name}"] * 2
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert name in texts and "marquee" not in tags


def test_the_report_cannot_replace_a_results_file(evaluate, perfect):
    ran = evaluate(perfect, "--report", perfect / "a.txt")
    assert ran.code == 2 and ".html" in ran.err


def test_a_bag_of_tracks_scores_like_the_files(rat, mot_folder, tmp_path):
    rat("convert", mot_folder / "a", tmp_path / "bag")
    rat("replay", tmp_path / "bag", "-o", tmp_path / "tracked")
    rat("track", mot_folder / "a", "-o", tmp_path / "out")
    from_bags = rat("evaluate", tmp_path / "bag", tmp_path / "tracked", "--json").json
    from_files = rat("evaluate", mot_folder / "a", tmp_path / "out", "--json").json
    assert from_bags["combined"] == pytest.approx(from_files["combined"])


def test_kitti_scores_the_classes_that_were_tracked(rat, data, tmp_path):
    sequence = data / "KITTI/label_02/0014.txt"
    rat("track", sequence, "-o", tmp_path / "both")
    rat("track", sequence, "-o", tmp_path / "cars", "--detections", "yolox_car")
    both, cars = (
        rat("evaluate", sequence, tmp_path / run, "--json").json for run in ("both", "cars")
    )
    assert list(both["classes"]) == ["car", "pedestrian"] and both["notes"] == []
    assert cars["combined"] == cars["classes"]["car"] and cars["combined"]["HOTA"] > 40
    assert cars["notes"] == ["Scored: car. Not scored: pedestrian."]


@pytest.mark.parametrize(
    ("name", "classes", "from_cvat"),
    [
        ("yard", [1, 2, 3], False),
        ("yard", [2, 2, 7], True),
        ("yard", [0, 1, 40], False),
        ("yard", ["cat", "dog", "cat"], False),
        ("mot17_style", [1, 2, 3], False),
        ("MOT17-02", [1, 2, 3], True),
    ],
)
def test_every_object_of_a_users_own_classes_is_scored(rat, tmp_path, name, classes, from_cvat):
    rows = [f"1,{at},{100 * at},0,50,50,1,{label},1.0\n" for at, label in enumerate(classes)]
    (tmp_path / name / "gt").mkdir(parents=True)
    (tmp_path / name / "gt/gt.txt").write_text("".join(rows))
    if from_cvat:
        (tmp_path / name / "gt/labels.txt").write_text("cat\ndog\nbird\n")
    for found in (3, 1):
        (tmp_path / "tracks.txt").write_text("".join(rows[:found]))
        scores = rat("evaluate", tmp_path / name, tmp_path / "tracks.txt", "--json").json
        assert scores["combined"]["MOTA"] == pytest.approx(100 * found / 3)


@pytest.mark.parametrize(
    ("name", "classes", "labels", "expected"),
    [
        ("tank", [1, 2], None, "all"),
        ("tank", [-1, -1], None, "pedestrian"),
        ("tank", [3, 3], None, "all"),
        ("tank", ["Fish", "Fish"], None, "Fish"),
        ("tank", [1, 1], "fish\ncrab\n", "fish"),
        ("tank", [2, 2], "fish\r\ncrab", "crab"),
        ("tank", [1, 2], "fish\ncrab\n", "all"),
        ("street", [1, 1], None, "pedestrian"),
        ("TUD-Campus", [-1, -1], None, "pedestrian"),
        ("dancetrack0004", [1, 1], None, "pedestrian"),
    ],
)
def test_scores_are_given_under_the_name_of_what_was_scored(
    rat, tmp_path, name, classes, labels, expected
):
    rows = [f"1,{at},{100 * at},0,50,50,1,{label},1.0\n" for at, label in enumerate(classes)]
    (tmp_path / name / "gt").mkdir(parents=True)
    (tmp_path / name / "gt/gt.txt").write_text("".join(rows))
    if labels:
        (tmp_path / name / "gt/labels.txt").write_text(labels)
    (tmp_path / "tracks.txt").write_text(rows[0])
    options = "--json", "--classes", expected, "--report", tmp_path / "report.html"
    scores = rat("evaluate", tmp_path / name, tmp_path / "tracks.txt", *options).json
    assert list(scores["classes"]) == [expected]
    page = (tmp_path / "report.html").read_text()
    assert "object 1 had no track" in page
    assert ("pedestrian" in page) == (expected == "pedestrian")
    assert all(f"<dt>{column} " in page for column in scores["combined"])
