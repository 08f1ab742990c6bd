"""`rat track --offline`, and its exports."""

import csv
import json
from xml.etree import ElementTree

import pytest

from rat_core.evaluation import running
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import typestore

QUICK = ("--offline", "--jobs", 1, "--max-hidden", 0.3)
COCO = "annotations/instances_a.json"


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_results_are_complete_and_say_how_they_were_made(rat, mot_folder, tmp_path):
    out, data = tmp_path / "out", mot_folder / "a"
    assert "machine-made" in rat("track", data, "-o", out, *QUICK).out
    scores = rat("evaluate", data, out, "--json", "--report", tmp_path / "report.html").json
    assert scores["combined"]["FN"] == scores["combined"]["IDSW"] == 0
    assert "machine-made" in scores["notes"][0]
    assert "Links to check" in (tmp_path / "report.html").read_text()

    boxes = rows_of(out / "a.txt.offline/boxes.csv")
    assert [int(row["frame"]) for row in boxes if row["detected"] == "0"] == list(range(15, 21))
    (link,) = rows_of(out / "a.txt.offline/links.csv")
    assert (link["frame_before"], link["frame_after"]) == ("14", "21")
    assert f"<td>{link['probability']}</td>" in (out / "a.txt.offline/review.html").read_text()

    rat("track", data, "-o", out)
    assert [path.name for path in out.iterdir()] == ["a.txt"]


@pytest.mark.parametrize("form", ["csv", "bdd"])
def test_other_results_carry_the_marks_themselves(rat, mot_folder, tmp_path, form):
    data, out = mot_folder / "a", tmp_path / "out"
    rat(
        "track",
        data,
        "-o",
        out,
        *QUICK,
        "--format",
        form,
        "--label",
        "pedestrian",
        "--interpolate",
        1,
    )
    text = next(path for path in out.glob("a.*") if path.is_file()).read_text()
    assert text.count("offline machine-made") == 120 and "detected" in text
    scores = rat("evaluate", data, out, "--json").json
    assert scores["combined"]["FN"] == 0 and len(scores["notes"]) == 2


def label_many(rat, data, out, *where):
    """Every file of an offline run over the three sequences, by name."""
    ran = rat("track", data, "-o", out, "--offline", "--max-hidden", 0.3, *where)
    assert ran.code == 0 and ran.out.count("1 links to check") == 3
    files = {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert len(files) == 3 * 5  # the results, their notes, and three files to review
    return files


def test_a_pool_of_workers_gives_the_same_labels(rat, mot_folder, tmp_path):
    alone = label_many(rat, mot_folder, tmp_path / "alone", "--jobs", 1)
    assert label_many(rat, mot_folder, tmp_path / "pool", "--jobs", 2) == alone


def test_a_dask_cluster_gives_the_same_labels(rat, mot_folder, tmp_path, cluster):
    alone = label_many(rat, mot_folder, tmp_path / "alone", "--jobs", 1)
    where = "--scheduler", cluster.scheduler_address
    assert label_many(rat, mot_folder, tmp_path / "dask", *where) == alone


def test_an_interrupted_run_leaves_nothing(rat, mot_folder, tmp_path, monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr(running, "write_review", interrupt)
    assert rat("track", mot_folder / "a", "-o", tmp_path / "out", *QUICK).code == 130
    assert not list((tmp_path / "out").iterdir())


def test_pycocotools_reads_the_coco_export(rat, mot_folder, tmp_path):
    coco = pytest.importorskip("pycocotools.coco")
    rat("track", mot_folder / "a", "-o", tmp_path, *QUICK, "--format", "coco")
    labels = coco.COCO(tmp_path / COCO)
    assert "machine-made" in labels.dataset["info"]["description"]
    assert labels.imgs[1] | {"file_name": "000001.jpg", "width": 320} == labels.imgs[1]
    boxes = sorted(labels.loadAnns(labels.getAnnIds(imgIds=17)), key=lambda box: box["bbox"][1])
    assert [box["attributes"]["detected"] for box in boxes] == [True, False, True]
    assert boxes[1]["bbox"] == pytest.approx([54, 85, 30, 60], abs=1.5)
    assert len({box["track_id"] for box in labels.anns.values()}) == 3


def test_a_cvat_track_is_outside_in_its_gaps_and_text_stays_text(rat, mot_folder, tmp_path):
    label = '<b>&"\x01x'
    rat("track", mot_folder / "a", "-o", tmp_path, "--format", "cvat", "--label", label)
    root = ElementTree.parse(tmp_path / "a.xml").getroot()
    assert {track.get("label") for track in root.iter("track")} == {'<b>&" x'}
    assert [box.get("frame") for box in root.iter("box") if box.get("outside") == "1"] == ["14"]

    rat("track", mot_folder / "a", "-o", tmp_path, *QUICK, "--label", label)
    assert "<b>" not in (tmp_path / "a.txt.offline/review.html").read_text()


@pytest.mark.parametrize(
    ("form", "file", "reader"), [("cvat", "a.xml", "cvat"), ("coco", COCO, "coco_instances")]
)
def test_datumaro_reads_the_exports(rat, mot_folder, tmp_path, form, file, reader):
    datumaro = pytest.importorskip("datumaro")
    rat("track", mot_folder / "a", "-o", tmp_path, *QUICK, "--format", form)
    items = datumaro.Dataset.import_from(str(tmp_path / file), reader)
    boxes = [box.attributes for item in items for box in item.annotations]
    assert len(boxes) == 120 and len({box["track_id"] for box in boxes}) == 3
    assert sum(not box["detected"] for box in boxes) == 6


def test_a_rig_is_labelled_in_metres(rat, camera_rig, tmp_path):
    assert "2 tracks" in rat("track", camera_rig, "-o", tmp_path / "out", "--offline").out
    assert rat("evaluate", camera_rig, tmp_path / "out", "--json").json["combined"]["HOTA"] > 90
    rows = rows_of(tmp_path / "out/drive.csv")
    assert len({(row["id"], row["length"], row["class"]) for row in rows}) == 2
    assert "cannot hold" in rat("track", camera_rig, "-o", tmp_path, "--format", "cvat").err


def messages(bag, topic):
    with BagReader(bag) as reader:
        kind = reader.topics[topic]
        return [typestore().deserialize_cdr(each.data, kind) for each in reader.messages([topic])]


def test_a_bag_is_labelled(rat, mot_folder, tmp_path):
    rat("convert", mot_folder / "a", tmp_path / "bag")
    report = rat("replay", tmp_path / "bag", "-o", tmp_path / "out", "--json", *QUICK).json
    assert report["combined"]["FN"] == report["combined"]["IDSW"] == 0
    assert "machine-made" in messages(tmp_path / "out", "/offline/note")[0].data
    boxes = messages(tmp_path / "out", "/tracks")[16].detections
    details = json.loads(messages(tmp_path / "out", "/offline/boxes")[16].data)
    assert [int(box.id) for box in boxes] == details["id"]
    assert sorted(details["detected"]) == [False, True, True]
    assert len(rows_of(tmp_path / "out.offline/links.csv")) == 1

    rat("replay", tmp_path / "bag", "-o", tmp_path / "out")
    assert not (tmp_path / "out.offline").exists()


def test_a_bag_of_two_sensors_is_labelled_in_metres(rat, camera_rig, tmp_path):
    rat("convert", camera_rig, tmp_path / "bag")
    report = rat("replay", tmp_path / "bag", "-o", tmp_path / "out", "--json", "--offline").json
    assert report["combined"]["HOTA"] > 90
    frames = messages(tmp_path / "out", "/tracks_3d")
    assert len(frames) == 60 and frames[0].header.frame_id == "odom"
    assert len({(box.id, box.bbox.size.x) for each in frames for box in each.detections}) == 2
