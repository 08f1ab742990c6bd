"""Other tools' detections, alone and with a video or pictures."""

import json

import numpy as np
import pytest

from rat_core.errors import InputError
from rat_core.formats.datasets import open_sequences
from rat_core.formats.video import write_video

cv2 = pytest.importorskip("cv2")

IMAGE, LENGTH = np.zeros((100, 200, 3), np.uint8), 12
BOX, FRACTIONS = [20, 30, 60, 80], "0.2 0.55 0.2 0.5"
INFO = f"frameRate=10\nseqLength={LENGTH}\nimWidth=200\nimHeight=100"


def coco(*images, **fields):
    box = {"category_id": 3, "bbox": [20, 30, 40, 50], "score": 0.75} | fields
    return json.dumps([{"image_id": image, **box} for image in images])


def labels(*stems, row=f"3 {FRACTIONS} 0.75", folder="d"):
    return {f"{folder}/{stem}.txt": row + "\n" for stem in stems}


def rows(form, *frames, header=""):
    return {"d.txt": header + "".join(form.format(frame) + "\n" for frame in frames)}


def table(*frames):
    return rows("{},20,30,60,80,0.75", *frames, header="frame,x1,y1,x2,y2,score\n")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Writes files, and opens them with the video `clip`, or with pictures named by a pattern."""
    monkeypatch.chdir(tmp_path)

    def write_and_open(files, data="clip.avi", first=1, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        if data.endswith(".avi"):
            write_video(tmp_path / data, [IMAGE] * LENGTH, 10)
        elif "{" in data:
            (tmp_path / "clip").mkdir(exist_ok=True)
            for number in range(first, first + LENGTH):
                cv2.imwrite(f"clip/{data.format(number)}.png", IMAGE)
            data = "clip"
        options.setdefault("detections", next(iter(files)).partition("/")[0])
        return open_sequences(data, **options)

    return write_and_open


SCALABEL = {"box2d": dict(zip(["x1", "y1", "x2", "y2"], BOX, strict=True)), "score": 0.75}
KITTI_LABEL = "{} -1 Car 0 0 0 20 30 60 80 1 1 1 0 0 9 0 0.75"


@pytest.mark.parametrize(
    ("files", "data", "options", "frames"),
    [
        (labels("clip_10", "clip_2", "clip_2_5", "classes"), "clip.avi", {}, [1, 9]),
        (labels("a_1_3", folder="run/labels"), "a_1.avi", {}, [2]),
        (labels("frame_000000", "frame_000004"), "clip.avi", {}, [0, 4]),
        (labels("shot10", "shot2"), "shot{}", {}, [1, 9]),
        (labels("v1.2_0003"), "v1.2_{:04d}", {"first": 0}, [3]),
        ({"d.json": coco(12, 3)}, "clip.avi", {}, [2, 11]),
        ({"d.json": coco(1, 3)}, "clip.avi", {}, [0, 2]),
        ({"d.json": coco(0, 3.0)}, "clip.avi", {}, [0, 3]),
        ({"d.json": coco(4, 7)}, "clip.avi", {"first_frame": 0}, [4, 7]),
        ({"d.json": coco(504, 507)}, "clip.avi", {"first_frame": 500}, [4, 7]),
        ({"d.json": coco(4, 7)}, "{:06d}", {}, [3, 6]),
        ({"d.json": coco(104, 107)}, "{:06d}", {"first": 100}, [4, 7]),
        ({"d.json": coco("shot10", "shot2")}, "shot{}", {}, [1, 9]),
        ({"d.json": coco(99, file_name="shot5.png")}, "shot{}", {}, [4]),
        ({"d.json": coco("C:\\clip\\2.jpg", "C:\\other\\3.jpg")}, "{}", {}, [1]),
        ({"d.json": "[]"}, "clip.avi", {}, []),
        ({"d.json": json.dumps([{"name": "v-5.jpg", "labels": [SCALABEL]}])}, "clip.avi", {}, [4]),
        (rows("{},-1,20,30,40,50,0.75,-1,-1,-1", 4, 7), "clip.avi", {}, [3, 6]),
        (rows("{},-1,20,30,40,50,0.75,-1,-1,-1", 4, 7), "{}", {"first": 0}, [3, 6]),
        (rows("{},20,30,60,80,0.75", 4, 7), "clip.avi", {}, [4, 7]),
        (rows(KITTI_LABEL, 4, 7), "{}", {}, [4, 7]),
        (table(0, 7), "clip.avi", {}, [0, 7]),
        ({"d.txt": table(7)["d.txt"] + "12,,,,,\n"}, "clip.avi", {}, [6]),
        (rows("{},.1,.3,.3,.8,.75", 0.31, header="t,x1,y1,x2,y2,conf\n"), "clip.avi", {}, [3]),
    ],
)
def test_each_box_lands_on_its_frame(opened, files, data, options, frames):
    (sequence,) = opened(files, data, **options)
    assert (sequence.length, sequence.image_size) == (LENGTH, (200, 100))
    assert sequence.detections.frames.tolist() == frames
    assert sequence.detections.boxes == pytest.approx(np.tile(BOX, (len(frames), 1)))
    assert sequence.detections.scores.tolist() == [0.75] * len(frames)


@pytest.mark.parametrize(
    ("tail", "score"), [("", 1), ("0.25", 0.25), ("17", 1), ("0", 1), ("0.25 17", 0.25)]
)
def test_a_track_id_is_not_taken_for_a_score(opened, tail, score):
    (sequence,) = opened(labels("clip_1", row=f"3 {FRACTIONS} {tail}"))
    assert sequence.detections.scores.tolist() == [score]
    assert sequence.detections.classes.tolist() == ["3"]


@pytest.mark.parametrize(
    ("files", "data", "cause"),
    [
        (labels("other_1"), "clip.avi", "names 'other_1', but the frames have names like 'clip_1'"),
        (labels("clip_13"), "clip.avi", "frames 13 to 13, and clip has 12"),
        (labels("clip_1", "clip_01"), "clip.avi", "would be the same frame"),
        (labels("clip_1", row="0 " + "0.5 " * 8), "clip.avi", "line 1: 9 numbers are a mask"),
        (labels("clip_1", row="0 .1 .1 .5 .1 .3 .4"), "clip.avi", "not a whole number"),
        (labels("clip_1", row="0 40 55 40 50"), "clip.avi", "not in fractions"),
        (labels("clip_1", row=f"0 {FRACTIONS} 7.5"), "clip.avi", "neither a score nor"),
        ({"d/notes.md": ""}, "clip.avi", "has no clip.txt"),
        ({"d.json": coco(4, 7)}, "clip.avi", "from 0 or 1; say which with --first-frame"),
        ({"d.json": coco(1, 11)}, "clip.avi", "from 0 or 1"),
        (table(4, 7), "clip.avi", "from 0 or 1"),
        ({"d.json": coco("a/1.jpg", "b/1.jpg")}, "{}", "would be the same frame"),
        ({"d.json": coco(1, bbox=[1, 2, 3])}, "clip.avi", "entry 1: not as in COCO: the bbox"),
        ({"d.json": coco(1.5)}, "clip.avi", "the image_id is 1.5"),
        (
            {"d.json": coco(1)[:-1] + "," + coco(2, score=None)[1:]},
            "clip.avi",
            "2: it has no score",
        ),
        ({"d.json": coco(1)[:-9]}, "clip.avi", "not JSON"),
        (rows("{},20,30,60,80,0.75,2", 1), "clip.avi", "give a text file a header"),
        (rows("{},20,30,60,80", 1.7e9, header="t,x1,y1,x2,y2\n"), "clip.avi", "no frame is at"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(opened, files, data, cause):
    with pytest.raises(InputError, match=cause):
        opened(files, data)


def test_several_videos_each_get_their_own(opened, tmp_path):
    (tmp_path / "videos").mkdir()
    for name in "abc":
        write_video(tmp_path / f"videos/{name}.avi", [IMAGE] * LENGTH, 10)
    own_files = {"e/a.json": coco(1), "e/b.json": coco(0, 5), **labels("c_3", folder="e/c")}
    for files, frames in [
        (labels("a_2", "b_7"), [[1], [6], []]),
        (own_files, [[0], [0, 5], [2]]),
    ]:
        assert [each.detections.frames.tolist() for each in opened(files, "videos")] == frames
    with pytest.raises(InputError, match="does not say which of the sequences"):
        opened({"d.json": coco(1)}, "videos")


@pytest.mark.parametrize("files", [labels("000004"), labels("video_4"), {"d.json": coco(4)}])
def test_a_benchmarks_sequence_takes_them_too(opened, files):
    truth = {"s/seqinfo.ini": INFO, "s/gt/gt.txt": "4,1,20,30,40,50,1,1,1"}
    (sequence,) = opened(files | truth, "s", label="pedestrian")
    assert sequence.detections.frames.tolist() == sequence.truth.frames.tolist()
    assert sequence.detections.boxes == pytest.approx(sequence.truth.boxes)
    assert sequence.detections.labels == ["pedestrian"]


@pytest.mark.parametrize("images", [(7, 2), ("f_007", "f_002"), ("7.jpg", 2)])
def test_coco_alone_keeps_its_empty_frames(opened, images):
    (sequence,) = opened({"d.json": coco(*images)}, "d.json", detections=None, fps=10)
    assert [len(frame.boxes) for frame in sequence.frames()] == [0, 1, 0, 0, 0, 0, 1]


def test_coco_annotations_name_their_images_and_classes(opened):
    content = {
        "images": [{"id": 50 - n, "file_name": f"{n:03d}.jpg"} for n in range(LENGTH)],
        "categories": [{"id": 3, "name": "car"}],
        "annotations": json.loads(coco(46)),
    }
    files = {"d.json": json.dumps(content)}
    for (sequence,) in opened(files), opened(files, "d.json", detections=None):
        assert (sequence.length, sequence.detections.frames.tolist()) == (LENGTH, [4])
        assert sequence.detections.labels == ["car"]


def test_what_needs_its_images_says_so(opened):
    with pytest.raises(InputError, match="give the video or the pictures as DATA"):
        opened(labels("clip_1"), "d", detections=None)
    with pytest.raises(InputError, match="not one numbered series"):
        opened({"d.json": coco("a_1", "b_2")}, "d.json", detections=None)
    with pytest.raises(InputError, match="--first-frame is for"):
        opened({"d.json": coco(1)}, "d.json", detections=None, first_frame=0)
