import json
import shutil
import sqlite3
import struct
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from rat_core.errors import InputError
from rat_core.formats.bags.folder import find_bags, storage_files
from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagReader, BagWriter
from rat_core.formats.bags.types import typestore
from rat_core.formats.messages.cdr import Header, write_detections

STORAGES = ["mcap", "sqlite3"]


def messages(count, topic="/detections", first=0):
    boxes = np.random.default_rng(0).uniform(size=(count, 10, 4)).cumsum(axis=2)
    return [
        (topic, n, write_detections(Header(n), rows, np.ones(10), ["car"] * 10))
        for n, rows in enumerate(boxes, first)
    ]


def record(path, content, storage="mcap", compression="NONE"):
    """A bag from rosbags' own writer."""
    writer = Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()])
    writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        connections = {
            topic: writer.add_connection(topic, DETECTIONS_TYPE, typestore=typestore())
            for topic in dict.fromkeys(topic for topic, _, _ in content)
        }
        for topic, time_ns, data in content:
            writer.write(connections[topic], time_ns, data)
    return path


def write(path, content, storage="mcap", **options):
    with BagWriter(path, storage, **options) as bag:
        for topic, time_ns, data in content:
            bag.write(topic, DETECTIONS_TYPE, time_ns, data)
    return path


def read(path):
    with BagReader(path) as bag:
        return list(bag.messages()), " ".join(bag.warnings)


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("name", "storage"),
    [("a", "mcap"), ("a", "sqlite3"), ("a.mcap", "sqlite3"), ("a.db3", "mcap"), ("é 1.5", "mcap")],
)
def test_a_written_bag_describes_itself_and_reads_back(tmp_path, name, storage):
    path = write(tmp_path / name, messages(3), storage)

    assert read(path) == (messages(3), "")
    assert list(tmp_path.iterdir()) == [path]
    with AnyReader([path]) as bag:
        connection, _, data = next(bag.messages())
        first = bag.deserialize(data, connection.msgtype).detections[0]
    assert first.results[0].hypothesis.class_id == "car"


@pytest.mark.parametrize("name", ["Detection2DArray", "Detection3DArray"])
def test_type_hashes_equal_those_that_ros_generates(name):
    description = Path(sys.prefix, f"share/vision_msgs/msg/{name}.json")
    if not description.exists():
        pytest.skip("needs vision_msgs built into this environment")
    hashes = {
        h["type_name"]: h["hash_string"] for h in json.loads(description.read_text())["type_hashes"]
    }
    kind = f"vision_msgs/msg/{name}"
    assert typestore().hash_rihs01(kind) == hashes[kind]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_compressed_bags_are_read(tmp_path, storage, compression):
    assert read(record(tmp_path / "a", messages(3), storage, compression)) == (messages(3), "")


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("metadata", [None, "", "rosbag2_bagfile_information:\n  vers", "a: [b"])
def test_a_bag_whose_metadata_was_never_finished(tmp_path, storage, metadata):
    path = record(tmp_path / "a", messages(3), storage)
    (path / "metadata.yaml").unlink()
    if metadata is not None:
        (path / "metadata.yaml").write_text(metadata)

    found, warnings = read(path)
    assert found == messages(3)
    assert "metadata.yaml" in warnings


@pytest.mark.parametrize("filler", [b"", bytes(5000)], ids=["cut", "zeroed"])
@pytest.mark.parametrize(
    ("storage", "compression"),
    [("mcap", "NONE"), ("mcap", "STORAGE"), ("mcap", "FILE"), ("sqlite3", "NONE")],
)
def test_a_bag_cut_off_mid_write_gives_its_start_and_says_so(
    tmp_path, storage, compression, filler
):
    content = messages(300)
    path = record(tmp_path / "a", content, storage, compression)
    (file,) = storage_files(path)
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * 0.6)] + filler)
    before = snapshot(tmp_path)

    found, warnings = read(path)
    assert 120 < len(found) < 240
    assert found[:-2] == content[: len(found) - 2]  # the last may end in the filler
    assert "cut off" in warnings
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("storage", STORAGES)
def test_a_cut_anywhere_gives_messages_or_a_clear_error(tmp_path, storage):
    (file,) = storage_files(record(tmp_path / "a", messages(5), storage))
    whole, outcomes = file.read_bytes(), set()
    for length in range(0, len(whole), len(whole) // 60):
        file.write_bytes(whole[:length])
        try:
            outcomes.add(len(read(file)[0]))
        except InputError as error:
            assert "empty or damaged" in str(error)
    assert {1, 2, 3} <= outcomes


def test_messages_after_a_damaged_chunk_are_used(tmp_path):
    content = messages(600)
    (file,) = storage_files(record(tmp_path / "a", content, compression="STORAGE"))
    data = file.read_bytes()
    second = data.index(b"\x28\xb5\x2f\xfd", data.index(b"\x28\xb5\x2f\xfd") + 1)
    file.write_bytes(data[:second] + bytes(4) + data[second + 4 :])

    found, warnings = read(file)
    times = [time_ns for _, time_ns, _ in found]
    assert times == sorted(set(times))
    assert (found[0], found[-1]) == (content[0], content[-1])
    assert len(found) < 600
    assert "damaged" in warnings


def test_rows_still_in_the_write_ahead_log_are_read(tmp_path):
    content = messages(4)
    (file,) = storage_files(record(tmp_path / "live", content[:3], "sqlite3"))
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute("INSERT INTO messages VALUES (4, 1, ?, ?)", content[3][1:])
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    before = snapshot(crashed)

    assert read(crashed)[0] == content
    assert snapshot(crashed) == before


@pytest.mark.parametrize("listed", [None, "[drive_0.mcap, drive_1.mcap]", "5"])
def test_the_parts_of_an_unfinished_split_bag_are_read_in_order(tmp_path, listed):
    folder = tmp_path / "drive"
    for part in range(11):
        write(folder / f"drive_{part}.mcap", messages(1, first=part))
    if listed:
        metadata = f"rosbag2_bagfile_information: {{relative_file_paths: {listed}}}"
        (folder / "metadata.yaml").write_text(metadata)
    assert [time_ns for _, time_ns, _ in read(folder)[0]] == list(range(11))


def test_a_missing_part_is_named(tmp_path):
    path = record(tmp_path / "a", messages(2))
    metadata = path / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("- a.mcap", "- a.mcap\n  - gone.mcap"))
    found, warnings = read(path)
    assert len(found) == 2
    assert "gone.mcap" in warnings


def test_a_folder_of_bags_is_not_taken_for_one_split_bag(tmp_path):
    bags = [tmp_path / "drive_1.mcap", tmp_path / "drive_2.mcap", tmp_path / "monday" / "late"]
    for path in bags:
        write(path, messages(1))
    assert find_bags(tmp_path) == bags
    bags[0].unlink()
    assert find_bags(tmp_path) == bags[1:]


def test_a_sqlite_bag_in_a_folder_with_uri_characters_is_read_whole(tmp_path):
    path = record(tmp_path / "a", messages(3), "sqlite3").rename(tmp_path / "run #1 100%?")
    assert read(path) == (messages(3), "")


def test_several_detection_topics_are_listed(tmp_path):
    with BagReader(record(tmp_path / "a", messages(1, "/left") + messages(1, "/right"))) as bag:
        with pytest.raises(InputError, match="name one: /left, /right"):
            bag.find_topic(DETECTIONS_TYPE)
        with pytest.raises(InputError, match="topic /rear; it has /left, /right"):
            bag.find_topic(DETECTIONS_TYPE, "/rear")
        assert bag.find_topic(DETECTIONS_TYPE, "right") == "/right"
        assert [topic for topic, _, _ in bag.messages(["/right"])] == ["/right"]


def test_a_ros_1_bag_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    with pytest.raises(InputError, match="rosbags-convert"):
        BagReader(tmp_path / "old.bag")


@pytest.mark.parametrize("storage", STORAGES)
def test_a_failed_write_leaves_the_earlier_bag_and_nothing_else(tmp_path, storage):
    path = write(tmp_path / "a", messages(2), storage, maker="test")
    before = snapshot(tmp_path)
    with pytest.raises(KeyboardInterrupt), BagWriter(path, storage, maker="test") as bag:
        bag.write("/detections", DETECTIONS_TYPE, 0, b"")
        raise KeyboardInterrupt
    assert snapshot(tmp_path) == before
    assert list(tmp_path.iterdir()) == [path]


def test_only_an_untouched_bag_of_the_same_maker_is_replaced(tmp_path):
    ours = write(tmp_path / "ours", messages(1), maker="test")
    assert len(read(write(ours, messages(2), "sqlite3", maker="test"))[0]) == 2

    recording = record(tmp_path / "recording", messages(1))
    for path, maker in [
        (recording, "test"),
        (recording, None),
        (ours, "other"),
        (tmp_path, "test"),
    ]:
        with pytest.raises(InputError, match="exists"):
            BagWriter(path, maker=maker)
    (ours / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        BagWriter(ours, maker="test")


def test_a_topic_is_copied_with_its_own_definition(tmp_path):
    with Writer(tmp_path / "a", version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        speed = writer.add_connection("/speed", "car/msg/Speed", msgdef="uint8 knots", rihs01="x")
        writer.write(speed, 1, b"\0\1\0\0\7")
    with BagReader(tmp_path / "a") as source, BagWriter(tmp_path / "b") as copy:
        copy.add_topic("/speed", source.topics["/speed"], like=source.connections["/speed"])
        for topic, time_ns, data in source.messages():
            copy.write(topic, source.topics[topic], time_ns, data)
    with AnyReader([tmp_path / "b"]) as bag:
        assert [bag.deserialize(data, c.msgtype).knots for c, _, data in bag.messages()] == [7]


def test_when_reading_fails_midway_every_other_message_is_kept_once(tmp_path):
    """rosbags gives up on an MCAP file without an index at the first time that goes back."""

    def text(value):
        return struct.pack("<I", len(value)) + value.encode()

    content = [("/d", time_ns, bytes([n])) for n, time_ns in enumerate([1, 5, 5, 3, 5, 5, 6])]
    records = [
        (1, text("ros2") + text("")),
        (3, struct.pack("<H", 1) + text("std_msgs/msg/Byte") + text("ros2msg") + text("byte data")),
        (4, struct.pack("<HH", 1, 1) + text("/d") + text("cdr") + text("")),
        *((5, struct.pack("<HIQQ", 1, 0, time_ns, 0) + data) for _, time_ns, data in content),
        (15, bytes(4)),
        (2, bytes(20)),
    ]
    body = b"".join(struct.pack("<BQ", kind, len(data)) + data for kind, data in records)
    (tmp_path / "a.mcap").write_bytes(b"\x89MCAP0\r\n" + body + b"\x89MCAP0\r\n")
    assert read(tmp_path / "a.mcap")[0] == content


def test_a_cut_off_sqlite_bag_keeps_its_last_whole_message(tmp_path):
    content = [("/d", n // 7, b"<%03d>" % n + bytes(200)) for n in range(300)]
    (file,) = storage_files(record(tmp_path / "a", content, "sqlite3"))
    whole = file.read_bytes()
    page = 4096
    file.write_bytes(whole[: whole.index(b"<150>") // page * page])
    assert read(file)[0] == [message for message in content if message[2] in file.read_bytes()]


@pytest.mark.parametrize("harm", ["cut", "hole"])
def test_a_large_sqlite_bag_keeps_the_messages_that_its_damage_spared(tmp_path, harm):
    random = np.random.default_rng(0)  # sizes that fit a page, and that overflow several
    sizes = random.choice([0, 3000, 3000, 4080, 7000], 1000)
    content = [
        ("/a" if n % 3 else "/b", n**4, b"\0\1" + random.bytes(s)) for n, s in enumerate(sizes)
    ]
    (file,) = storage_files(record(tmp_path / "a", content, "sqlite3"))
    whole = file.read_bytes()
    third = len(whole) // 3
    file.write_bytes(whole[:third] + (bytes(20_000) + whole[third + 20_000 :]) * (harm == "hole"))
    found, warnings = read(file)
    kept = set(found) & set(content)
    assert "damaged" in warnings and len(found) - len(kept) <= 1  # one may have zeros inside
    assert len(kept) > (980 if harm == "hole" else 280)
    assert [each[1] for each in found] == sorted({each[1] for each in found})
