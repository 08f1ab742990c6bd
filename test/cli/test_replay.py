import json
import shutil
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from rat_core import Tracker
from rat_core.formats.bags.folder import storage_files
from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagReader, BagWriter
from rat_core.formats.messages.cdr import Header, read_detections, write_detections

FRAMES = 20
PERIOD = 50_000_000  # ns
EPOCH = 1_700_000_000 * 10**9


def boxes_at(frame):
    return np.array([[100, 100, 150, 200], [400, 120, 520, 200.0]]) + np.array([3, 0, 3, 0]) * frame


def stream(topic, frames=range(FRAMES), ids=None, stamp=lambda t: (t, None), boxes=boxes_at):
    """Two steady objects, recorded a little after their stamps."""
    for frame in frames:
        array_stamp, detection_stamp = stamp(EPOCH + frame * PERIOD)
        data = write_detections(
            Header(array_stamp, "camera"),
            boxes(frame),
            [0.9, 0.9],
            ["person", "car"],
            ids,
            detection_stamp_ns=detection_stamp,
        )
        yield topic, EPOCH + frame * PERIOD + 7_000_000, data


def truth(topic="/ground_truth", **options):
    return stream(topic, ids=[1, 2], **options)


def record(path, *streams, storage="mcap"):
    with BagWriter(path, storage) as bag:
        for topic, time_ns, data in sorted((m for s in streams for m in s), key=lambda m: m[1]):
            bag.write(topic, DETECTIONS_TYPE, time_ns, data)
    return path


def tracks_in(path):
    with BagReader(path) as bag:
        return [read_detections(m.data, with_ids=True) for m in bag.messages(["/tracks"])]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def replay(rat):
    def run(*arguments, code=0):
        """The JSON that was printed, or the complaints if it failed outright."""
        ran = rat("replay", "--preset", "bytetrack", "-j1", "--json", *arguments)
        assert ran.code == code, ran.err
        return ran.err if code == 2 else json.loads(ran.out)

    return run


def only_bag(report):
    (bag,) = report["bags"].values()
    return bag


def errors(report):
    return [report["combined"][name] for name in ("FP", "FN", "IDSW")]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_replay_gives_the_librarys_tracks_under_the_inputs_headers(tmp_path, rat, storage):
    record(tmp_path / "drive", stream("/detections"), storage=storage)
    assert "20.0 Hz" in rat("replay", "drive", "-o", "out").out

    tracker, answers = Tracker(), tracks_in(tmp_path / "out")
    assert len(answers) == FRAMES
    for frame, answer in enumerate(answers):
        header = Header(EPOCH + frame * PERIOD, "camera")
        expected = tracker.update(
            boxes_at(frame), [0.9, 0.9], header.seconds, classes=["person", "car"]
        )
        assert answer.header == header
        assert list(answer.ids) == list(map(str, expected.ids))
        assert list(answer.classes) == list(expected.classes)
        assert answer.boxes == pytest.approx(expected.boxes)
    assert BagReader(tmp_path / "out").storage == storage


POSE = "geometry_msgs/PoseWithCovariance pose"
OLD_FIELDS = {
    "foxy": {
        "ObjectHypothesisWithPose": f"string id;float64 score;{POSE}",
        "tail": "sensor_msgs/Image source_img;bool is_tracking;string tracking_id",
    },
    "galactic": {
        "ObjectHypothesis": "string class_id;float64 score",
        "ObjectHypothesisWithPose": f"ObjectHypothesis hypothesis;{POSE}",
        "tail": "string id",
    },
}


def record_old(path, distribution, crop_stamp, crop_bytes):
    """A sqlite3 bag without message definitions, serialised by rosbags as that release did."""
    fields = dict(OLD_FIELDS[distribution])
    fields |= {
        "BoundingBox2D": "geometry_msgs/Pose2D center;float64 size_x;float64 size_y",
        "Detection2D": "std_msgs/Header header;ObjectHypothesisWithPose[] results;"
        f"BoundingBox2D bbox;{fields.pop('tail')}",
        "Detection2DArray": "std_msgs/Header header;Detection2D[] detections",
    }
    store = get_typestore(Stores.ROS2_FOXY)
    for name, text in fields.items():
        store.register(get_types_from_msg(text.replace(";", "\n"), f"vision_msgs/msg/{name}"))
    new = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}

    def header(stamp_ns):
        return new["Header"](new["Time"](*divmod(stamp_ns, 10**9)), "camera")

    def detection(box, label):
        pose = new["Pose"](new["Point"](0, 0, 0), new["Quaternion"](0, 0, 0, 1))
        pose = new["PoseWithCovariance"](pose, np.zeros(36))
        bbox = new["BoundingBox2D"](
            new["Pose2D"](*(box[:2] + box[2:]) / 2, 0), *(box[2:] - box[:2])
        )
        if distribution == "galactic":
            result = new["ObjectHypothesisWithPose"](new["ObjectHypothesis"](label, 0.9), pose)
            return new["Detection2D"](header(0), [result], bbox, "")
        pixels = np.ones(crop_bytes, np.uint8)
        crop = new["Image"](header(crop_stamp), 1, crop_bytes, "mono8", 0, crop_bytes, pixels)
        result = new["ObjectHypothesisWithPose"](label, 0.9, pose)
        return new["Detection2D"](header(0), [result], bbox, crop, False, "")

    with Writer(path, version=8) as writer:
        connection = writer.add_connection("/detections", DETECTIONS_TYPE, typestore=store)
        for frame in range(FRAMES):
            rows = list(map(detection, boxes_at(frame), ["person", "car"]))
            message = new["Detection2DArray"](header(EPOCH + frame * PERIOD), rows)
            writer.write(connection, frame, store.serialize_cdr(message, DETECTIONS_TYPE))
    with closing(sqlite3.connect(storage_files(path)[0])) as database:
        database.executescript(
            "DROP TABLE message_definitions; DROP TABLE schema; DROP TABLE metadata;"
            "ALTER TABLE topics DROP COLUMN type_description_hash;"
        )


@pytest.mark.parametrize(
    "layout", [("galactic", 0, 0), ("foxy", 0, 0), ("foxy", EPOCH, 301), ("foxy", 4 * 10**9, 2)]
)
def test_older_layouts_give_the_same_tracks(tmp_path, replay, layout):
    record_old(tmp_path / "old", *layout)
    record(tmp_path / "new", stream("/detections"))
    report = replay("old", "new", "-o", "out")

    old, new = (BagReader(tmp_path / "out" / name).messages() for name in ("old", "new"))
    assert [message.data for message in old] == [message.data for message in new]
    assert report["bags"]["old"]["statistics"]["tracks"] == 2


@pytest.mark.parametrize(
    ("stamp", "warning"),
    [
        (lambda t: (t, None), ""),
        (lambda t: (t - EPOCH, None), ""),
        (lambda t: (0, t), ""),
        (lambda t: (0, t - EPOCH), ""),
        (lambda t: (0, 0), "19 messages had no stamp, so the time of receipt was used"),
    ],
    ids=["epoch", "from zero", "on detections", "on detections from zero", "nowhere"],
)
def test_a_truth_topic_is_scored_wherever_the_stamps_are(tmp_path, replay, stamp, warning):
    record(tmp_path / "drive", stream("/detections", stamp=stamp), truth(stamp=stamp))
    report = replay("drive", "-o", "out")
    assert errors(report) == [0, 0, 0]
    assert report["combined"]["MOTA"] == 100
    assert "".join(only_bag(report)["warnings"]) == warning


def test_frames_that_the_detector_skipped_count_as_misses(tmp_path, replay):
    record(tmp_path / "drive", stream("/detections", [*range(8), *range(11, FRAMES)]), truth())
    report = replay("drive", "-o", "out")
    assert errors(report) == [0, 6, 0]
    assert only_bag(report)["statistics"]["gaps"] == 1


def test_sparse_truth_scores_only_its_frames_and_says_so(tmp_path, replay):
    jittered = truth(frames=range(0, FRAMES, 4), stamp=lambda t: (t + 4_000_000, None))
    record(tmp_path / "drive", stream("/detections"), jittered)
    report = replay("drive", "-o", "out")
    assert errors(report) == [0, 0, 0]
    assert "15 of 20 frames" in " ".join(report["notes"])


def test_truth_on_another_clock_is_an_error_not_a_score(tmp_path, replay):
    record(tmp_path / "drive", stream("/detections"), truth(stamp=lambda t: (t - EPOCH, None)))
    assert "no stamp in common" in replay("drive", "-o", "out", code=2)


def test_a_looping_bag_is_scored_lap_by_lap(tmp_path, replay):
    def lap(time_ns):
        return EPOCH + (time_ns - EPOCH) % (30 * PERIOD), None

    options = {"frames": range(60), "stamp": lap}
    record(tmp_path / "drive", stream("/detections", **options), truth(**options))
    report = replay("drive", "-o", "out")
    false, missed, switches = errors(report)
    assert (false, switches) == (0, 2)
    assert 2 <= missed <= 4
    assert only_bag(report)["counters"]["clock_restarts"] == 1


@pytest.mark.parametrize("kind", ["gt.txt", "frames.csv", "stamps.csv", "folder"])
def test_truth_from_a_file(tmp_path, replay, kind):
    record(tmp_path / "drive", stream("/detections"))
    rows = [(n, i, *box) for n in range(FRAMES) for i, box in enumerate(boxes_at(n), 1)]
    mot = [f"{n + 1},{i},{x1},{y1},{x2 - x1},{y2 - y1},1,1,1" for n, i, x1, y1, x2, y2 in rows]
    times = {"frames.csv": lambda n: n + 1, "stamps.csv": lambda n: (EPOCH + n * PERIOD) / 1e9}
    lines, file = mot, tmp_path / ("folder/gt/gt.txt" if kind == "folder" else kind)
    if kind in times:
        lines = [f"{kind[:5]},id,x1,y1,x2,y2"]
        lines += [",".join(map(str, (times[kind](n), *rest))) for n, *rest in rows]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(lines))

    report = replay("drive", "-o", "out", "--truth", kind)
    assert (errors(report), report["combined"]["MOTA"]) == ([0, 0, 0], 100)


@pytest.mark.parametrize("frames", [range(5), [*range(5), *range(10, 40)]], ids=["short", "gap"])
def test_numbered_truth_that_does_not_fit_is_an_error(tmp_path, replay, frames):
    record(tmp_path / "drive", stream("/detections", frames))
    (tmp_path / "gt.txt").write_text("".join(f"{n},1,0,0,9,9,1,1,1\n" for n in range(1, 21)))
    assert "messages" in replay("drive", "-o", "out", "--truth", "gt.txt", code=2)
    assert not (tmp_path / "out").exists()


def test_another_trackers_tracks_are_scored_in_place(tmp_path, replay):
    def as_text(messages):
        return [(t, n, data.replace(b"101\0", b"a-b\0")) for t, n, data in messages]

    before = stream("/sort/objects", range(10), ids=[101, 102])
    after = stream("/sort/objects", range(10, FRAMES), ids=[101, 103])
    record(tmp_path / "drive", as_text(before), as_text(after), truth())

    report = replay("drive", "--tracks", "/sort/objects")
    assert errors(report) == [0, 0, 1]
    assert only_bag(report)["statistics"]["tracks"] == 3


def test_detections_are_not_taken_for_tracks_or_truth(tmp_path, replay):
    record(tmp_path / "drive", stream("/detections"), stream("/gt"))
    assert "not tracks" in replay("drive", "--tracks", "/detections", code=2)
    assert "not truth" in replay("drive", "-o", "out", code=2)


def test_several_detection_topics_are_listed_and_each_has_its_own_truth(tmp_path, replay):
    cameras = stream("/left/detections"), stream("/right/detections"), stream("/left/tracks")
    record(tmp_path / "drive", *cameras, truth("/left/ground_truth"))

    complaint = replay("drive", "-o", "out", code=2)
    assert "--detections: /left/detections, /right/detections\n" in complaint
    assert "combined" in replay("drive", "-o", "out", "--detections", "/left/detections")
    assert "combined" not in replay("drive", "-o", "out", "--detections", "right/detections")


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_cut_off_mid_write_is_tracked_as_far_as_it_goes(tmp_path, replay, storage):
    drive = record(tmp_path / "drive", stream("/detections", range(600)), storage=storage)
    (file,) = storage_files(drive)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 3])
    (drive / "metadata.yaml").unlink()

    report = only_bag(replay("drive", "-o", "out"))
    assert 100 < report["statistics"]["frames"] == len(tracks_in(tmp_path / "out"))
    assert "using what is readable" in " ".join(report["warnings"])


def test_bad_messages_are_counted_and_the_rest_tracked(tmp_path, replay):
    messages = list(stream("/detections"))
    messages[3] = (*messages[3][:2], messages[3][2][:100])
    messages[6] = (*messages[6][:2], messages[1][2])
    record(tmp_path / "drive", messages)

    report = only_bag(replay("drive", "-o", "out"))
    assert (report["counters"]["unreadable_messages"], report["counters"]["late_frames"]) == (1, 1)
    assert [list(answer.ids) for answer in tracks_in(tmp_path / "out")] == [["1", "2"]] * 18


def test_a_topic_with_nothing_readable_leaves_no_output(tmp_path, replay):
    record(tmp_path / "drive", stream("/detections"))
    assert "the limit is 1" in replay("drive", "-o", "out", "--max-detections", 1, code=2)
    assert [path.name for path in tmp_path.iterdir()] == ["drive"]


@pytest.mark.parametrize("output", ["drive", "drive/inside", ".", "link", "other", "notes.txt"])
def test_nothing_of_the_users_is_written_over(tmp_path, replay, output):
    shutil.copytree(record(tmp_path / "drive", stream("/detections")), tmp_path / "other")
    (tmp_path / "link").symlink_to("drive")
    (tmp_path / "notes.txt").write_text("mine")
    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}

    replay("drive", "-o", output, "--force", code=2)
    assert {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    "config",
    [
        None,
        "letterbox: {network_size: [640, 640], image_size: [1280, 720]}",
        "letterbox.network_size: [640, 640], letterbox.image_size: [1280, 720]",
    ],
)
def test_the_letterbox_comes_from_an_option_or_the_nodes_file(tmp_path, replay, config):
    in_network = stream("/detections", boxes=lambda n: boxes_at(n) / 2 + [0, 140, 0, 140])
    record(tmp_path / "drive", in_network, truth())
    (tmp_path / "node.yaml").write_text(f"/**: {{ros__parameters: {{{config}}}}}")
    how = ["--config", "node.yaml"] if config else ["--letterbox", "640x640", "1280x720"]
    assert replay("drive", "-o", "out", *how)["combined"]["MOTA"] == 100


def test_a_fleet_finishes_around_a_bad_bag_and_a_rerun_skips_it(tmp_path, replay):
    for name in ("one/monday", "two/monday", "two/tuesday.mcap"):
        record(tmp_path / "fleet" / name, stream("/detections"), truth())
    (tmp_path / "fleet/broken.mcap").write_bytes(b"not a bag")

    first = replay("fleet", "-o", "fleet/out", "-j2", code=3)
    assert "damaged" in first["bags"].pop("broken")["error"]
    assert (
        list(first["sequences"])
        == list(first["bags"])
        == ["one_monday", "two_monday", "two_tuesday"]
    )
    assert "Only 3 of the 4 bags" in first["notes"][0]

    (tmp_path / "fleet/broken.mcap").unlink()
    shutil.rmtree(tmp_path / "fleet/out/two_monday")
    again = replay("fleet", "-o", "fleet/out")
    assert [bag["skipped"] for bag in again["bags"].values()] == [True, False, True]
    assert again["combined"] == first["combined"]


def test_a_fleet_runs_on_a_dask_cluster(tmp_path, replay, cluster):
    for name in "ab":
        record(tmp_path / "fleet" / name, stream("/detections"), truth())
    report = replay("fleet", "-o", "out", "--scheduler", cluster.scheduler_address)
    assert (list(report["sequences"]), errors(report)) == (["a", "b"], [0, 0, 0])


def test_without_the_eval_extra_or_ros_a_bag_is_still_tracked(tmp_path):
    record(tmp_path / "drive", stream("/detections"), truth())
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['trackeval', 'cv2', 'torch', 'rclpy']));"
        "from rat_core.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "replay", "drive", "-o", "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "rat_tracker_ros[eval]" in result.stderr
    assert "fragmentation" in result.stdout
    assert len(tracks_in(tmp_path / "out")) == FRAMES


def test_memory_does_not_grow_with_the_bag(tmp_path, replay):
    def peak(frames):
        record(tmp_path / f"drive{frames}", stream("/detections", range(frames)))
        tracemalloc.start()
        replay(f"drive{frames}", "-o", f"out{frames}")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)  # imports and caches
    assert peak(7500) < 1.2 * peak(2500)


def test_the_summary_says_why_nothing_became_a_track(tmp_path, replay):
    weak = [
        ("/detections", stamp, write_detections(Header(stamp), boxes_at(0), [0.0, 0.0], ["", ""]))
        for stamp in range(EPOCH, EPOCH + 200 * PERIOD, PERIOD)
    ]
    record(tmp_path / "drive", weak)
    report = only_bag(replay("drive", "-o", "out"))
    assert report["statistics"]["tracks"] == 0 and "score" in " ".join(report["warnings"])


def test_two_cameras_on_one_topic_are_named(tmp_path, replay):
    rear = [(t, n + 1, data.replace(b"camera", b"behind")) for t, n, data in stream("/detections")]
    record(tmp_path / "drive", stream("/detections"), rear)
    assert "'camera' and 'behind'" in " ".join(only_bag(replay("drive", "-o", "out"))["warnings"])
    assert {answer.header.frame_id for answer in tracks_in(tmp_path / "out")} == {"camera"}


def test_a_rigs_bag_is_fused_and_scored_as_the_rig_is(rat, camera_rig, tmp_path):
    bag, tracked, config = tmp_path / "bag", tmp_path / "tracked", tmp_path / "fusion.yaml"
    assert (
        rat("convert", camera_rig, bag).code
        == rat("track", camera_rig, "-o", tmp_path / "r").code
        == 0
    )
    expected = rat("evaluate", camera_rig, tmp_path / "r", "--json").json
    report = rat("replay", bag, "-o", tracked, "--json").json
    assert report["combined"] == pytest.approx(expected["combined"], abs=0.05)
    assert report["bags"]["bag"]["statistics"]["tracks"] == 2

    config.write_text(
        "/**:\n  ros__parameters:\n    sensors: [detections_3d, gone]\n    first_id: 9\n"
    )
    result = rat("replay", bag, "-o", tracked, "--config", config)
    assert "no detections on gone" in result.err
    with BagReader(tracked) as result:
        assert result.counts["/tracks_3d"] == 30
    assert (
        rat("replay", tracked, "--tracks", "tracks_3d", "--json").json["bags"]["tracked"][
            "statistics"
        ]["tracks"]
        == 2
    )
    config.write_text("/**:\n  ros__parameters:\n    ground.fixed_frame: map\n")
    assert "TF has no pose" in rat("replay", bag, "-o", tracked, "--config", config).err
