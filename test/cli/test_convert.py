import numpy as np
import pytest

from rat_core.formats.bags.storage import BagReader
from rat_core.formats.datasets import open_sequences

cv2 = pytest.importorskip("cv2")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def street(tmp_path):
    """Twelve frames with images: a walker, and a distractor that MOT17's rules do not count."""
    folder = tmp_path / "data" / "MOT17-street"
    for part in ("det", "gt", "img1"):
        (folder / part).mkdir(parents=True)
    (folder / "seqinfo.ini").write_text("frameRate=30\nseqLength=12\nimWidth=160\nimHeight=120")
    rows = [(n, k, 10 + n + 70 * k) for n in range(1, 12) for k in (0, 1)]
    (folder / "det/det.txt").write_text("".join(f"{n},-1,{x},9,30,60,.9\n" for n, _, x in rows))
    truth = (f"{n},{k + 1},{x},9,30,60,{1 - k},{1 + 7 * k},1\n" for n, k, x in rows)
    (folder / "gt/gt.txt").write_text("".join(truth))
    for n in range(1, 13):
        cv2.imwrite(str(folder / f"img1/{n:06}.png"), np.full((120, 160, 3), 10 * n, np.uint8))
    return folder


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_converted_bag_opens_as_the_same_sequence(rat, street, storage):
    rat("convert", street, "bag", "--storage", storage)

    (before,), (after,) = open_sequences(street), open_sequences("bag")
    assert (after.length, after.benchmark, after.image_size) == (12, "MOT17", (160, 120))
    assert after.stamps == pytest.approx(before.stamps, abs=1e-9)
    for table in ("detections", "truth"):
        for column in ("frames", "boxes", "scores", "ids", "classes"):
            assert (
                getattr(getattr(after, table), column) == getattr(getattr(before, table), column)
            ).all()
    assert [image[0, 0, 0] for image in after.images([0, 5, 11])] == [10, 60, 120]


def same_scores_by_every_route(rat, data, *options):
    rat("track", data, "-o", "results", *options)
    rat("convert", data, "bag", "--no-images", *options)
    rat("track", "bag", "-o", "bag_results")
    routes = [
        ("replay", "bag", "-o", "tracked"),
        ("replay", "bag", "-o", "tracked", "--truth", data),
        ("evaluate", data, "tracked"),
        ("evaluate", "bag", "tracked"),
        ("evaluate", "bag", "bag_results"),
    ]
    expected = rat("evaluate", data, "results", "--json").json["combined"]
    for route in routes:
        assert rat(*route, "--json").json["combined"] == pytest.approx(expected, abs=1e-3)
    return expected


def test_a_bag_scores_by_its_benchmarks_rules(rat, street):
    assert same_scores_by_every_route(rat, street)["FP"] == 0


@pytest.mark.parametrize("name", ["MOT17-val/MOT17-09-FRCNN", "KITTI/label_02/0012.txt"])
def test_a_real_sequence_scores_the_same_as_a_bag(rat, data, name):
    assert same_scores_by_every_route(rat, data / name)["HOTA"] > 40


def test_replay_and_render_use_a_bags_images(rat, street):
    rat("convert", street, "bag")
    report = rat("replay", "bag", "-o", "tracked", "--camera", "--json").json
    assert report["bags"]["bag"]["warnings"] == []

    rat("render", "bag", "tracked", "-o", "video.avi")
    video = cv2.VideoCapture("video.avi")
    shades = [video.read()[1][-1, -1, 0] for _ in range(12)]
    assert shades == pytest.approx(range(10, 121, 10), abs=4)


def test_bags_are_tuned_on(rat, mot_folder, tmp_path):
    rat("convert", mot_folder, "bags", "-j1")
    ran = rat("tune", "bags", "-o", "tuned.yaml", "--trials", 2, "-j1")
    assert ran.code == 0, ran.err
    report = rat("replay", "bags", "-o", "tracked", "--config", "tuned.yaml", "-j1", "--json").json
    assert (
        report["combined"] == rat("evaluate", "bags", "tracked", "-j1", "--json").json["combined"]
    )


def test_the_camera_is_not_silently_left_out(rat, street):
    rat("convert", street, "bag", "--no-images")
    assert "no camera images" in rat("replay", "bag", "-o", "out", "--camera").err


def test_a_folder_of_sequences_becomes_a_folder_of_bags(rat, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("stamp,x1,y1,x2,y2\n-0.1,0,0,5,5\n0.1,0,0,5,5\n")
    out = tmp_path.with_name(f"{tmp_path.name}-bags")
    rat("convert", tmp_path, out, "-j1")
    assert [BagReader(out / name).counts["/detections"] for name in "ab"] == [2, 2]


def test_a_frame_rate_is_not_guessed(rat, street, tmp_path):
    (street / "seqinfo.ini").unlink()
    assert "--fps" in rat("convert", street, "bag").err
    assert not (tmp_path / "bag").exists()


def test_the_input_is_not_written_over(rat, street):
    assert "over the input" in rat("convert", street, street / "det").err
