"""Our figures against those that TrackEval gets when it reads the same files itself."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

trackeval = pytest.importorskip("trackeval")

from rat_core import InputError, Tracker  # noqa: E402
from rat_core.evaluation.matching import match  # noqa: E402
from rat_core.evaluation.metrics import METRICS, Overlaps, box_ious  # noqa: E402
from rat_core.evaluation.running import track_sequence  # noqa: E402
from rat_core.evaluation.scoring import score, score_folders  # noqa: E402
from rat_core.formats.datasets import open_sequences  # noqa: E402
from rat_core.formats.results import read_results, results_name, write_results  # noqa: E402
from rat_core.formats.sequence import Sequence  # noqa: E402
from rat_core.formats.table import BoxTable  # noqa: E402

LENGTH = 25
KITTI_TYPES = ["Car", "Car", "Van", "Pedestrian", "Pedestrian", "Person", "Cyclist", "DontCare"]
BDD_TYPES = ["car", "car", "pedestrian", "bus", "rider", "trailer", "other person"]


def assert_equals_trackeval(dataset, data, results, **config):
    """`results` is the folder of one run, whose parent TrackEval calls the trackers' folder."""
    where = {"TRACKERS_FOLDER": str(results.parent), "TRACKERS_TO_EVAL": [results.name]}
    config |= where | {"GT_FOLDER": str(data), "TRACKER_SUB_FOLDER": "", "PRINT_CONFIG": False}
    quiet = dict.fromkeys(
        ["PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"], False
    )
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    evaluator = trackeval.Evaluator(quiet | {"LOG_ON_ERROR": None})
    theirs = evaluator.evaluate([dataset(config)], metrics)[0][dataset.__name__][results.name]

    def figures(fields):
        clear = fields["CLEAR"]
        ratios = [fields["HOTA"][name].mean() for name in ("HOTA", "DetA", "AssA")]
        ratios += [clear["MOTA"], fields["Identity"]["IDF1"]]
        counts = [clear[name] for name in ("IDSW", "CLR_FP", "CLR_FN", "MT", "ML")]
        return pytest.approx([100 * ratio for ratio in ratios] + counts, abs=1e-9)

    scores = score_folders(data, results)
    ours, overall = scores.to_json(), theirs.pop("COMBINED_SEQ")
    assert ours["combined"]["IDSW"] > 0 and set(ours["sequences"]) == set(theirs)
    for label, summary in ours["classes"].items():
        assert list(summary.values()) == figures(overall[label])
        for name, sequence in ours["sequences"].items():
            assert list(sequence["classes"][label].values()) == figures(theirs[name][label])
    for key, theirs_key in {
        "combined": "cls_comb_det_av",
        "class_average": "cls_comb_cls_av",
    }.items():
        if theirs_key in overall:
            assert list(ours[key].values()) == figures(overall[theirs_key])

    for sequence in open_sequences(data):  # what reports and videos mark adds up to the same
        tracks = read_results(results / results_name(sequence.name, sequence.benchmark), sequence)
        matching = match(sequence, tracks, scores.classes)
        counts = [marks.sum() for marks in (matching.switched, matching.false, matching.missed)]
        assert counts == [ours["sequences"][sequence.name][key] for key in ("IDSW", "FP", "FN")]


def crowd(seed):
    """Rows of frame, id, x1, y1, x2, y2 and a level from 0 to 3: small, overlapping objects."""
    random = np.random.default_rng(seed)
    corners, sizes = random.uniform(0, 150, (16, 2)), random.uniform(18, 60, (16, 2))
    for frame in range(LENGTH):
        corners += random.normal(0, 2, corners.shape)
        for index in np.flatnonzero(random.random(16) < 0.9):
            box = np.r_[corners[index], corners[index] + sizes[index]].round(2).tolist()
            yield frame, int(index), *box, int(random.choice(4, p=[0.7, 0.1, 0.1, 0.1]))


def write_sloppy_results(data, results, classes=("",)):
    """The truth, distractors too, with noise, gaps and changes of id."""
    random = np.random.default_rng(0)
    for sequence in open_sequences(data):
        rows = np.array([row for row in crowd(int(sequence.name[-1])) if random.random() < 0.85])
        frames, ids = rows[:, :2].astype(int).T
        tracks = BoxTable.build(
            frames,
            rows[:, 2:6] + random.normal(0, 3, (len(rows), 4)),
            ids=ids + 20 * (frames // (ids + 5)),
            classes=np.array(classes)[ids % len(classes)],
        )
        path = results / results_name(sequence.name, sequence.benchmark)
        write_results(path, tracks, sequence, sequence.benchmark)


@pytest.mark.parametrize("benchmark", ["MOT15", "MOT16", "MOT17", "MOT20", "dancetrack"])
def test_motchallenge(tmp_path, benchmark):
    data, names = tmp_path / "data", [f"{benchmark}-01", f"{benchmark}-02"]
    for name in names:
        (data / name / "gt").mkdir(parents=True)
        (data / name / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={LENGTH}\n")
        with (data / name / "gt/gt.txt").open("w") as file:
            for frame, index, x1, y1, x2, y2, level in crowd(int(name[-1])):
                label = {"MOT15": -1, "dancetrack": 1}.get(benchmark, max(1, index - 5))
                print(
                    frame + 1,
                    index,
                    x1,
                    y1,
                    x2 - x1,
                    y2 - y1,
                    int(level < 3),
                    label,
                    1,
                    sep=",",
                    file=file,
                )
    write_sloppy_results(data, tmp_path / "run")
    config = {"SEQ_INFO": dict.fromkeys(names), "SKIP_SPLIT_FOL": True}
    config["BENCHMARK"] = benchmark.replace("dancetrack", "MOT17")
    assert_equals_trackeval(trackeval.datasets.MotChallenge2DBox, data, tmp_path / "run", **config)


def test_kitti(tmp_path):
    data, names = tmp_path / "data", ["0001", "0002"]
    (data / "label_02").mkdir(parents=True)
    seqmap = "".join(f"{name} empty 000000 {LENGTH:06d}\n" for name in names)
    (data / "evaluate_tracking.seqmap.training").write_text(seqmap)
    for name in names:
        with (data / f"label_02/{name}.txt").open("w") as file:
            for frame, index, *box, level in crowd(int(name)):
                label = KITTI_TYPES[index % 8]
                index = -1 if label == "DontCare" else index
                print(frame, index, label, int(level == 1), level, 0, *box, *[0] * 7, file=file)
    write_sloppy_results(data, tmp_path / "run", ["car"] * 3 + ["pedestrian"] * 4 + ["car"])
    assert_equals_trackeval(trackeval.datasets.Kitti2DBox, data, tmp_path / "run")


def test_bdd100k(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("video1", "video2"):
        frames = [{"videoName": name, "index": index, "labels": []} for index in range(LENGTH)]
        for frame, index, *box, level in crowd(int(name[-1])):
            label = {"id": f"{index:08d}", "category": BDD_TYPES[index % 7]}
            label["box2d"] = dict(zip(["x1", "y1", "x2", "y2"], box, strict=True))
            frames[frame]["labels"].append(label | {"attributes": {"Crowd": level == 3}})
        (tmp_path / f"data/{name}.json").write_text(json.dumps(frames))
    write_sloppy_results(tmp_path / "data", tmp_path / "run", [*BDD_TYPES[:5], "car", "rider"])
    assert_equals_trackeval(trackeval.datasets.BDD100K, tmp_path / "data", tmp_path / "run")


def track_all(data, results):
    for sequence in open_sequences(data):
        tracks = track_sequence(Tracker("bytetrack"), sequence)
        write_results(results / f"{sequence.name}.txt", tracks, sequence, sequence.benchmark)


def test_real_mot17(data, tmp_path):
    name = "MOT17-09-FRCNN"
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / name).symlink_to(data / "MOT17-val" / name)
    track_all(tmp_path / "data", tmp_path / "run")
    config = {"SEQ_INFO": {name: None}, "SKIP_SPLIT_FOL": True}
    dataset = trackeval.datasets.MotChallenge2DBox
    assert_equals_trackeval(dataset, tmp_path / "data", tmp_path / "run", **config)


def test_real_kitti(data, tmp_path):
    (tmp_path / "data").mkdir()
    for part in ("label_02", "det"):
        (tmp_path / "data" / part).symlink_to(data / "KITTI" / part)
    (tmp_path / "data/evaluate_tracking.seqmap.training").write_text("0013 empty 000000 000340\n")
    track_all(tmp_path / "data", tmp_path / "run")
    assert_equals_trackeval(trackeval.datasets.Kitti2DBox, tmp_path / "data", tmp_path / "run")


TRUTH = BoxTable.build(range(4), [[0, 0, 50, 50]] * 4, ids=1, classes="car")
STILL = Sequence("still", 4, truth=TRUTH)


def test_plain_data_ignores_classes_and_the_size_of_ids():
    tracks = BoxTable.build(TRUTH.frames, TRUTH.boxes, ids=2**52, classes="lorry")
    assert score([(STILL, tracks)]).combined["HOTA"] == 100


def test_frames_without_labels_are_left_out_and_said_to_be():
    sparse = replace(STILL, truth=TRUTH[:3], labelled=np.arange(4) < 3)
    scores = score([(sparse, TRUTH)])
    assert scores.combined["FP"] == 0 and "1 of 4 frames" in scores.notes[0]


@pytest.mark.parametrize(
    ("sequence", "tracks", "cause"),
    [
        (replace(STILL, truth=None), TRUTH, "no ground truth"),
        (STILL.every(2), TRUTH, "go beyond"),
        (STILL, BoxTable.concatenate([TRUTH, TRUTH]), "id 1 is twice"),
        (replace(STILL, benchmark="KITTI"), replace(TRUTH, classes=np.full(4, "2")), "none of"),
        (
            replace(STILL, benchmark="BDD100K", truth=replace(TRUTH, classes=np.full(4, "cra"))),
            TRUTH,
            "'cra'",
        ),
    ],
)
def test_tables_that_do_not_fit_are_refused(sequence, tracks, cause):
    with pytest.raises(InputError, match=cause):
        score([(sequence, tracks)])


def test_memory_grows_with_the_boxes_and_not_with_the_square_of_the_ids():
    ids = np.arange(30_000)
    left = ids % 100 * 10
    truth = BoxTable.build(ids // 100, np.c_[left, 0 * left, left + 12, 0 * left + 9], ids=ids)
    sequence = Sequence("many", 300, truth=truth.labelled("pedestrian"), benchmark="MOT17")
    tracemalloc.start()
    scores = score([(sequence, truth)])
    match(sequence, truth, scores.classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.combined["HOTA"] == scores.combined["IDF1"] == 100 and peak < 100e6


@pytest.mark.parametrize("seed", range(24))
def test_every_field_equals_trackevals_on_random_boxes(seed):
    random = np.random.default_rng(seed)

    def boxes(share):
        frames, ids = np.nonzero(random.random((12, 6)) < share)
        corners = random.integers(0, 4, (len(ids), 2)) * (3 + seed)  # on a grid, for ties
        ids = np.unique(ids, return_inverse=True)[1]
        return BoxTable.build(frames, np.c_[corners, corners + 20], ids=ids)

    truth, tracks = boxes([0.7, 0.2, 0.7, 0][seed % 4]), boxes([0.7, 0.3, 0][seed % 3])
    frames = list(zip(truth.split(12), tracks.split(12), strict=True))
    data = {
        "num_timesteps": 12,
        "similarity_scores": [box_ious(a.boxes, b.boxes) for a, b in frames],
    }
    for side, table in {"gt": truth, "tracker": tracks}.items():
        data[f"{side}_ids"] = [frame.ids for frame in table.split(12)]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(set(table.ids)), len(table)
    for metric in METRICS:
        ours = metric.score(
            Overlaps(truth, tracks, (np.arange(len(truth)), np.arange(len(tracks))), 12)
        )
        for name, value in metric.eval_sequence(data).items():
            assert ours[name] == pytest.approx(value, abs=1e-9), name
