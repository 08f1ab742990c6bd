import json

import numpy as np
import pytest

from rat_core.errors import InputError
from rat_core.formats.datasets import open_sequences
from rat_core.formats.results import read_results, results_name, write_results
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

MOT_ROW, KITTI_ROW = "2,1,10,20,30,40,1,1,1\n", "1,10,20,40,60,0.9\n"
BOX = [[10, 20, 40, 60]]
CSV = "x1,y1,x2,y2,score,{}\n10,20,40,60,0.9,{}\n10,20,40,60,0.9,{}\n"


def scalabel(*frames, **label):
    label |= {"category": "Car", "box2d": {"x1": 10, "y1": 20, "x2": 40, "y2": 60}}
    return json.dumps([{"name": f"clip-{frame:07d}.jpg", "labels": [label]} for frame in frames])


@pytest.fixture
def opened(tmp_path):
    def write_and_open(files, at="", **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return open_sequences(tmp_path / at, **options)

    return write_and_open


@pytest.mark.parametrize(
    ("name", "row", "benchmark"),
    [
        ("MOT20-05", MOT_ROW, "MOT20"),
        ("dancetrack0001", MOT_ROW, "DanceTrack"),
        ("yard", MOT_ROW, "MOT17"),
        ("yard", "2,1,10,20,30,40,1,-4.1,7.3,0", "MOT15"),
        ("yard", "2,1,10,20,30,40,1", "MOT15"),
    ],
)
def test_the_mot_benchmark_comes_from_the_name_or_the_columns(opened, name, row, benchmark):
    (sequence,) = opened({f"{name}/gt/gt.txt": row})
    assert (sequence.name, sequence.benchmark, sequence.length) == (name, benchmark, 2)
    assert sequence.truth.boxes.tolist() == BOX


def test_mot_detections_by_name_folder_or_file(opened, tmp_path):
    info = "\ufeff[sequence]\r\nFrameRate = 12.5\r\nseqLength=9\r\n"
    files = {
        "d/s/seqinfo.ini": info,
        "d/s/det/det.txt": "",
        "d/s/det/dpm.txt": MOT_ROW,
        "mine/s.txt": MOT_ROW,
    }
    for at, wanted in [
        ("d", "dpm"),
        ("d/s", "det/dpm.txt"),
        ("d", str(tmp_path / "mine")),
        ("d/s/det/dpm.txt", None),
    ]:
        (sequence,) = opened(files, at, detections=wanted)
        assert (sequence.rate, sequence.length, sequence.detections.boxes.tolist()) == (
            12.5,
            9,
            BOX,
        )


def test_kitti_merges_its_class_folders_unless_one_is_chosen(opened):
    files = {
        "label_02/0000.txt": "",
        "det/yolo_cars/0000.txt": KITTI_ROW,
        "det/Pedestrian/0000.txt": KITTI_ROW,
    }
    (both,), (cars,) = opened(files), opened(files, detections="yolo_cars")
    assert (both.detections.labels, cars.detections.labels) == (["car", "pedestrian"], ["car"])
    assert (cars.rate, cars.detections.frames.tolist(), cars.detections.boxes.tolist()) == (
        10,
        [1],
        BOX,
    )
    with pytest.raises(InputError, match="choose with --detections"):
        opened({"det/rcnn_car/0000.txt": KITTI_ROW})


def test_bdd_files_are_told_apart_by_content(opened):
    files = {
        "x.json": scalabel(1, 2, 3, id="a-1"),
        "y.json": scalabel(2, score=0.5),
        "scores.json": "{}",
    }
    (sequence,) = opened(files | {"z.json": scalabel(1, 2, id=4, score=0.5)})
    assert (sequence.name, sequence.length, sequence.rate, len(sequence.truth)) == ("clip", 3, 5, 3)
    assert (sequence.detections.frames.tolist(), sequence.detections.labels) == ([1], ["car"])


@pytest.mark.parametrize(
    ("cells", "options", "stamps"),
    [
        (("frame", 0, 2), {"fps": 4}, [0, 0.25, 0.5]),
        (("Time (ms)", 1500, 1000), {}, [1, 1.5]),
        (("frame,stamp", "2,7.0", "4,7.5"), {}, [6.75, 7, 7.25, 7.5]),
    ],
)
def test_csv_is_timed_by_frames_or_stamps(opened, cells, options, stamps):
    (sequence,) = opened({"drive.csv": CSV.format(*cells)}, **options)
    assert sequence.times.tolist() == stamps and sequence.detections.boxes.tolist() == BOX * 2


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.md": ""}, "expected videos"),
        ({"train/s/gt/gt.txt": MOT_ROW}, "try one of its folders: train"),
        ({"s/seqinfo.ini": "[Sequence]\nframeRate=fast"}, "line 2: frameRate is 'fast'"),
        ({"s/det/det.txt": "1700000000,1,0,0,9,9,1"}, "past the limit"),
        ({"s/det/det.txt": MOT_ROW, "s/gmc.txt": "0 1 0 0 0 1 0"}, "each index from 0 to 1"),
        ({"MOT17-02/gt/gt.txt": "2,1,10,20,30,40,1"}, "need the class in column 8"),
        ({"label_02/0000.txt": "0 1 Lorry 0 0 0 1 1 9 9"}, "line 1: 'Lorry' is not one of"),
        ({"d.csv": KITTI_ROW}, "expected a header"),
        ({"d.csv": CSV.format("stamp", 1000, 1033)}, "stamp_ms"),
        ({"d.csv": CSV.format("frame,stamp", "1,0", "1,3")}, "line 3: the time 3 differs"),
        ({"d.csv": CSV.format("frame", 1, 2).replace("score", "quality")}, "no score column"),
        ({"x.json": scalabel(1, id=1)[:-2]}, "line 1: not JSON"),
        ({"x.json": scalabel(1, 1, id=1)}, "frame 0: an id appears twice"),
        ({"x.json": '[{"videoName": "../up", "frameIndex": 0}]'}, "the video's name"),
    ],
)
def test_what_cannot_be_read_is_named(opened, files, cause):
    with pytest.raises(InputError, match=cause):
        opened(files)


@pytest.mark.parametrize(
    ("benchmark", "label"),
    [("MOT17", ""), ("KITTI", "car"), ("BDD100K", "bus"), ("plain", '=A1,"é"')],
)
@pytest.mark.parametrize("count", [0, 30])
def test_results_come_back_as_written(tmp_path, benchmark, label, count):
    random = np.random.default_rng(0)
    boxes = random.uniform(-50, 2000, (count, 4))
    tracks = BoxTable.build(
        random.integers(0, 9, count), boxes, random.random(count), range(count), label
    )
    sequence = Sequence("s", 9, np.arange(9.0), benchmark=benchmark)
    path = tmp_path / results_name("s", benchmark)
    write_results(path, tracks, sequence, benchmark)
    back = read_results(path, sequence)
    assert ',"=' not in path.read_text(encoding="utf-8")
    for column in ("frames", "ids", "classes"):
        assert getattr(back, column).tolist() == getattr(tracks, column).tolist()
    np.testing.assert_allclose(
        np.c_[back.boxes, back.scores], np.c_[tracks.boxes, tracks.scores], atol=1e-5
    )


@pytest.mark.parametrize(
    ("folder", "benchmark", "count", "rate"),
    [
        ("MOT15", "MOT15", 4, 14),
        ("MOT17-val", "MOT17", 7, 30),
        ("MOT20", "MOT20", 1, 25),
        ("DanceTrack-val", "DanceTrack", 13, 20),
        ("KITTI", "KITTI", 21, 10),
        ("BDD100K", "BDD100K", 1, 5),
    ],
)
def test_real_folders_are_recognised(data, folder, benchmark, count, rate):
    sequences = open_sequences(data / folder)
    assert [sequence.benchmark for sequence in sequences] == [benchmark] * count
    assert sequences[0].rate == rate and sequences[0].detections and sequences[0].truth


@pytest.mark.parametrize(
    ("row", "cause"),
    [("0001 empty 0 5", "no detections at .*0001.txt"), ("00\x0001 empty 0 5", "line 1: expected")],
)
def test_a_kitti_seqmap_that_names_no_file_is_refused(tmp_path, row, cause):
    (tmp_path / "det/car").mkdir(parents=True)
    (tmp_path / "det/car/0000.txt").write_text("0,1,2,30,40,0.9")
    (tmp_path / "evaluate_tracking.seqmap.training").write_text(row)
    with pytest.raises(InputError, match=cause):
        open_sequences(tmp_path)


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#NAME?"])
@pytest.mark.parametrize("line", [2, 3])
def test_a_spreadsheets_error_is_not_taken_for_a_comment(tmp_path, cell, line):
    rows = [f"{cell if number == line else number},1,2,30,40,0.9" for number in (2, 3)]
    (tmp_path / "a.csv").write_text("\n".join(["frame,x1,y1,x2,y2,score", *rows, "# the end"]))
    with pytest.raises(InputError, match=f"line {line}: column 1 is"):
        open_sequences(tmp_path)


@pytest.mark.parametrize(
    ("endings", "options", "classes"),
    [
        (["2", "0"], {}, ["2", "0"]),
        (["2.0,-1,-1", "17,-1,-1"], {}, ["2", "17"]),
        (["2,0.5,-1", "-1,1,-1"], {"label": "car"}, ["2", "car"]),
        (["car,-1,-1", "-1,-1,-1"], {}, ["car", ""]),
        (["0,-1,-1", "0,-1,-1"], {"label": "car"}, ["car", "car"]),
        (["-1,-1,-1", "-1,-1,-1"], {}, ["", ""]),
        (["4.5,7.25,0", "3,7,0"], {}, ["", ""]),  # world positions
        (["4500,7250,0", "3000,7000,0"], {}, ["", ""]),
    ],
)
def test_column_8_of_mot_detections_is_their_class(opened, endings, options, classes):
    text = "".join(f"1,-1,10,20,30,40,0.9,{ending}\n" for ending in endings)
    (sequence,) = opened({"s/det/det.txt": text}, **options)
    assert sequence.detections.classes.tolist() == classes


@pytest.mark.parametrize("separator", [",", " "])
def test_kitti_detections_in_ab3dmots_columns(opened, separator):
    rows = "".join(f"1,{n},10,20,40,60,8.3,1.5,1.6,4,-4,1.8,13,-2.1,-1.8\n" for n in (2, 1, 3))
    (sequence,) = opened({"label_02/0.txt": "", "det/all/0.txt": rows.replace(",", separator)})
    found = sequence.detections
    assert (found.boxes.tolist(), found.scores.tolist()) == (BOX * 3, [8.3] * 3)
    assert found.classes.tolist() == ["car", "pedestrian", "cyclist"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,-1,10,20,30,40,0.9,-1,-1,-1", "expected frame,x1"),
        ("1,2,10,20,40,60,0.9,1,1,1,1,1,1,1", "expected frame,x1"),
        ("1,2,n/a,20,40,60,1,1,1,1,1,1,1,1,1\n1,2,1,2,4,6,1,1,1,1,1,1,1,1,1", "column 3 is 'n/a'"),
        ("1,7,10,20,40,60,0.9,1,1,1,1,1,1,1,1", "AB3DMOT's classes are 1 to 3, not 7"),
    ],
)
def test_other_numeric_rows_are_not_taken_for_kitti_labels(opened, row, cause):
    with pytest.raises(InputError, match=f"line 1: {cause}"):
        opened({"label_02/0.txt": "", "det/car/0.txt": row})


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("bbox_x_center,bbox_y_center,bbox_width,bbox_height,score", "25,40,30,40,0.9"),
        ("width,height,Box Centre X,Box Centre Y,box_w,box_h,det_conf", "99,99,25,40,30,40,0.9"),
        ("bbox.center.position.x,bbox.center.y,bbox.size_x,bbox.size_y,score", "25,40,30,40,0.9"),
        ("bbox_xmin,bbox_ymin,bbox_xmax,bbox_ymax,detection_score", "10,20,40,60,0.9"),
        ("x,y,boundingBoxX,boundingBoxY,bbWidth,bbHeight,conf", "1,1,10,20,30,40,0.9"),
    ],
)
def test_headings_may_have_a_prefix(opened, headings, cells):
    (sequence,) = opened({"d.csv": f"frame,{headings}\n1,{cells}"})
    assert (sequence.detections.boxes.tolist(), sequence.detections.scores[0]) == (BOX, 0.9)


@pytest.mark.parametrize("note", ["a\nb", 'a ""b""\r\n\r\n# c', "a;b;c;d\n2,1,1,9,9,1,car,x\n"])
def test_a_quoted_cell_may_hold_line_breaks(opened, note):
    text = f'12" lens\nframe,x1,y1,x2,y2,score,class,"my\nnote"\n1,10,20,40,60,1,"a\nb","{note}"\n'
    (sequence,) = opened({"d.csv": text + "2,10,20,40,60,1,car,\n"})
    assert sequence.detections.boxes.tolist() == BOX * 2
    assert sequence.detections.classes.tolist() == ["a\nb", "car"]
    with pytest.raises(InputError, match=f"line {len(text.splitlines()) + 1}: column 2 is 'x'"):
        opened({"d.csv": text + "2,x,20,40,60,1,car,\n"})


@pytest.mark.parametrize("nothing", [",,,,,", ",None" * 5, ",null,null,null,null,0", ",None"])
@pytest.mark.parametrize("time", ["frame", "stamp"])
def test_a_row_without_a_box_is_an_empty_frame(opened, time, nothing):
    text = f"{time},x1,y1,x2,y2,score\n1{nothing}\n2,10,20,40,60,0.9\n3{nothing}\n"
    (sequence,) = opened({"d.csv": text}, fps=1)
    assert [frame.boxes.tolist() for frame in sequence.frames()] == [[], BOX, []]


def test_null_fields_in_bdd_json_count_as_absent(opened):
    box = {"x1": 10, "y1": 20, "x2": 40, "y2": 60}
    labels = [{"id": None, "category": None, "score": 0.5, "box2d": box}, {"box2d": None}]
    frames = [
        {"name": None, "videoName": "v", "frameIndex": None, "index": 0, "labels": labels},
        {"name": "v-0000002.jpg", "videoName": None, "labels": None},
    ]
    (sequence,) = opened({"v.json": json.dumps(frames)}, label="car")
    found = sequence.detections
    assert (sequence.length, found.boxes.tolist(), found.labels) == (2, BOX, ["car"])
