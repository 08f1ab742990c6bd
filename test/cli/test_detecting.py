"""From a video, pictures or a bag, and a detector, to tracks."""

import csv
import re
import shutil

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.formats.datasets import open_sequences
from rat_core.formats.video import write_video
from rat_core.vision.detector import open_detector

cv2 = pytest.importorskip("cv2")

BOXES = [[20 + 6 * frame, 60, 100 + 6 * frame, 200] for frame in range(40)]


@pytest.fixture(scope="module")
def detector(red_finder):
    return red_finder("yolov8", metadata={"names": "{0: 'car', 1: 'dog', 2: 'person'}"})


@pytest.fixture
def video(tmp_path, red_patch):
    write_video(tmp_path / "my walk 100%d.AVI", map(red_patch, BOXES), 12.5)
    return tmp_path / "my walk 100%d.AVI"


@pytest.fixture
def pictures(tmp_path, red_patch):
    (tmp_path / "walk").mkdir()
    for number, box in enumerate(BOXES):
        cv2.imwrite(str(tmp_path / "walk" / f"frame{number}.png"), red_patch(box))
    return tmp_path / "walk"


def assert_walk(folder, frames=40):
    (file,) = folder.glob("*.csv")
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert {(row["id"], row["class"]) for row in rows} == {("1", "person")}
    assert frames - 4 <= len(rows) <= frames
    for row in rows:
        index, box = int(row["frame"]) - 1, [float(row[side]) for side in ("x1", "y1", "x2", "y2")]
        assert float(row["stamp"]) == pytest.approx(index / 12.5)
        assert box == pytest.approx(BOXES[index], abs=5)


@pytest.mark.parametrize("options", [[], ["--offline"], ["--classes", "Person,car"]])
def test_a_video_is_tracked_in_one_command(rat, video, detector, tmp_path, options):
    ran = rat("track", video, "--detector", detector, "-o", tmp_path / "out", *options)
    assert ran.code == 0 and "40 frames, 1 tracks, 12.5 Hz" in ran.out
    assert_walk(tmp_path / "out")


def test_the_tracker_gets_the_very_image_that_the_detector_saw(
    rat, video, detector, tmp_path, monkeypatch
):
    from rat_core.vision.detection.exported import ExportedDetector

    seen, given, detect, update = [], [], ExportedDetector.detect, Tracker.update
    monkeypatch.setattr(
        ExportedDetector, "detect", lambda s, i, m: seen.append(i) or detect(s, i, m)
    )
    monkeypatch.setattr(
        Tracker, "update", lambda *a, **k: given.append(k.get("image")) or update(*a, **k)
    )
    rat("track", video, "--detector", detector, "-o", tmp_path / "out")
    assert len(seen) == 40 and all(a is b for a, b in zip(seen, given[-40:], strict=True))


def test_pictures_go_in_the_order_of_their_numbers(rat, pictures, detector, tmp_path, caplog):
    command = "track", pictures, "--detector", detector, "-o", tmp_path / "out"
    assert "pass --fps" in rat(*command).err
    (pictures / "frame39.png").write_bytes(b"half a picture")
    assert rat(*command, "--fps", 12.5).code == 0 and "frame39.png" in caplog.text
    assert_walk(tmp_path / "out", 39)


def test_a_bag_of_images_alone_is_tracked_and_drawn(rat, video, detector, tmp_path):
    from rat_core.formats.bags.images import write_jpeg
    from rat_core.formats.bags.storage import BagWriter
    from rat_core.formats.bags.types import COMPRESSED_IMAGE_TYPE
    from rat_core.formats.messages.cdr import Header

    with BagWriter(tmp_path / "bag") as bag:
        for index, image in enumerate(open_sequences(video)[0].images(range(40))):
            for topic, picture in (("/front/compressed", image), ("/rear/compressed", 0 * image)):
                time_ns = index * 80_000_000
                data = write_jpeg(Header(time_ns), picture)
                bag.write(topic, COMPRESSED_IMAGE_TYPE, time_ns + 1000, data)
    command = tmp_path / "bag", "--detector", detector, "-o"
    assert "choose with --images" in rat("track", *command, tmp_path / "out").err
    assert rat("track", *command, tmp_path / "out", "--images", "/front/compressed").code == 0
    assert_walk(tmp_path / "out")
    drawing = "render", tmp_path / "bag", tmp_path / "out", "-o", tmp_path / "seen.avi"
    assert rat(*drawing, "--images", "/front/compressed").code == 0
    assert "--detector" in rat("replay", tmp_path / "bag", "-o", tmp_path / "tracked").err
    ran = rat("track", *command, tmp_path / "out", "--images", "/rear/compressed")
    assert "there are no detections" in ran.out


def test_the_overlay_has_every_frame(rat, video, detector, tmp_path):
    assert rat("render", video, "--detector", detector, "-o", tmp_path / "seen.avi").code == 0
    (drawn,), (plain,) = open_sequences(tmp_path / "seen.avi"), open_sequences(video)
    assert (drawn.length, drawn.rate) == (40, 12.5)
    change = cv2.absdiff(next(drawn.images([30])), next(plain.images([30])))
    assert change[190:210, 210:270].max() > 100 > change[100:180, 330:].max()
    before = video.read_bytes()
    assert rat("render", video, "--detector", detector, "-o", video).code == 2
    assert video.read_bytes() == before


def test_a_video_that_ends_early_is_named_and_kept(rat, video, detector, tmp_path, caplog):
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 6 // 10])
    assert rat("track", video, "--detector", detector, "-o", tmp_path / "out").code == 0
    assert f"{video} ends early" in caplog.text
    assert len((tmp_path / "out" / f"{video.stem}.csv").read_text().splitlines()) in range(16, 28)


def test_frames_after_damage_keep_their_numbers(rat, detector, red_patch, tmp_path, caplog):
    write_video(video := tmp_path / "walk.mp4", map(red_patch, BOXES), 12.5)
    data = bytearray(video.read_bytes())
    starts = [found.start() for found in re.finditer(b"\0\0\1\xb6", data)]  # of MPEG-4's frames
    data[starts[10] : starts[12]] = bytes(starts[12] - starts[10])
    video.write_bytes(data)
    assert rat("track", video, "--detector", detector, "-o", tmp_path / "out").code == 0
    assert f"{video} is damaged from frame 11" in caplog.text
    assert_walk(tmp_path / "out")


def test_results_beside_a_video_replace_no_file_of_the_users(rat, video, detector, tmp_path):
    command = "track", video, "--detector", detector, "-o", tmp_path
    assert rat(*command).code == rat(*command, "--force").code == 0
    shutil.copy(video.with_suffix(".csv"), video.with_suffix(".gt.csv"))
    assert (
        rat("evaluate", video, video.with_suffix(".csv"), "--json").json["combined"]["HOTA"] == 100
    )
    video.with_suffix(".csv").write_text("frame,x1,y1,x2,y2\n")
    assert rat(*command).code == 2 and video.with_suffix(".csv").stat().st_size == 18


def test_a_video_among_pictures_does_not_hide_them(video, pictures):
    shutil.copy(video, pictures / "preview.avi")
    assert [each.name for each in open_sequences(pictures)] == ["preview", "walk"]


def test_recorded_detections_can_be_kept_by_class(rat, tmp_path):
    rows = (
        f"{frame},{x},0,{x + 40},80,{name}\n"
        for frame in range(1, 9)
        for x, name in ((0, "Car"), (200, 0))
    )
    (tmp_path / "a.csv").write_text("frame,x1,y1,x2,y2,class\n" + "".join(rows))
    command = "track", tmp_path / "a.csv", "--fps", 10, "-o", tmp_path / "out", "--classes"
    assert "1 tracks" in rat(*command, "car").out and "2 tracks" in rat(*command, "0,car").out
    assert "its classes are 0, car" in rat(*command, "person").err


def test_a_video_that_cannot_be_opened_stops_no_other(rat, video, detector, tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    ran = rat("track", tmp_path, "--detector", detector, "-o", tmp_path / "out")
    assert ran.code == 3 and "broken.mp4 cannot be opened" in ran.err
    assert_walk(tmp_path / "out")


def test_a_benchmarks_format_gets_its_own_classes(rat, video, detector, red_finder, tmp_path):
    command = "track", video, "-o", tmp_path / "out", "--format"
    assert rat(*command, "kitti", "--detector", detector).code == 0
    assert " Pedestrian " in (tmp_path / "out" / f"{video.stem}.txt").read_text()
    cars = red_finder("yolov8", metadata={"names": "['person', 'dog', 'car']"})
    assert "0 tracks" in rat(*command, "mot", "--detector", cars).out
    assert "1 tracks" in rat(*command, "mot", "--detector", cars, "--classes", "car").out


def test_a_ueanets_embeddings_reach_the_tracker(ueanet_model, pictures):
    from rat_core.formats.source import DetectorOptions
    from rat_core.papers.ueanet.scenes import rendered_scene

    image = next(rendered_scene(0).images([5]))
    cv2.imwrite(str(pictures / "frame0.png"), image)
    (sequence,) = open_sequences(pictures, fps=10, detector=DetectorOptions(ueanet_model))
    expected = open_detector(ueanet_model).detect(image).embeddings
    assert len(expected) and np.array_equal(next(sequence.frames()).embeddings, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give a --detector"),
        (["--detector", "absent.onnx"], "absent.onnx"),
        (["--detector", "{}", "--min-score", "25"], "from 0 to 1"),
        (["--detector", "{}", "--classes", "cow"], "its classes are car, dog, person"),
        (["--detector", "{}", "--detections", "x.csv"], "leave one out"),
    ],
)
def test_mistakes_are_named(rat, video, detector, tmp_path, options, cause):
    ran = rat("track", video, "-o", tmp_path / "out", *(each.format(detector) for each in options))
    assert ran.code == 2 and cause in ran.err and not (tmp_path / "out").exists()


def test_an_exported_detr_gives_its_frameworks_boxes(rat, scenery, tmp_path):
    hf, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    torch.manual_seed(0)
    backbone = hf.ResNetConfig(depths=[1] * 4, hidden_sizes=[16] * 4, out_indices=[4])
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "num_queries": 5}
    config = hf.DetrConfig(
        backbone_config=backbone, id2label={0: "fox", 1: "cow"}, init_std=0.2, **sizes
    )
    network = hf.DetrForObjectDetection(config).eval()
    processor = hf.DetrImageProcessorPil(size={"shortest_edge": 96, "longest_edge": 200})
    for part in (network, processor):
        part.save_pretrained(tmp_path / "tiny")
    (tmp_path / "tiny/README.md").write_text("---\nlicense: mit\n---\n")
    ran = rat("export-detector", tmp_path / "tiny", "-o", tmp_path / "tiny.onnx")
    assert ran.code == 0 and "licence of its weights: mit" in ran.out

    picture = scenery((80, 60))
    with torch.no_grad():
        outputs = network(**processor(images=picture[..., ::-1].copy(), return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0, [(60, 80)])
    order = theirs["scores"].argsort(descending=True)
    ours = open_detector(tmp_path / "tiny.onnx").detect(picture, 0)
    np.testing.assert_allclose(ours.scores, theirs["scores"][order], atol=0.01)
    np.testing.assert_allclose(
        ours.boxes[0], np.clip(theirs["boxes"][order[0]].numpy(), 0, [80, 60] * 2), atol=1
    )
    assert ours.classes[0] == config.id2label[int(theirs["labels"][order[0]])]
