"""Streaming serialised messages out of ROS 2 bags and into new ones, without a ROS install."""

import os
import sqlite3
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from rosbags.interfaces import Connection
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer

from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.formats.bags.folder import (
    MAKER_KEY,
    METADATA,
    STORAGES,
    maker_of,
    read_metadata,
    require_bag,
    storage_files,
)
from rat_core.formats.bags.salvage import (
    Message,
    SalvagedMcap,
    SalvagedSqlite,
    unpack_file,
    unpack_message,
)
from rat_core.formats.bags.types import DETECTIONS_TYPE, describe

__all__ = ["DETECTIONS_TYPE", "BagReader", "BagWriter", "Message"]

_METADATA_VERSION: Final = 8  # Humble cannot parse version 9
_URI_CHARACTERS = set("?#%")  # rosbags puts a sqlite3 path into a URI without quoting it
BATCH_BYTES = 2**18  # of messages, which another thread compresses or reads in one go
_DAMAGED = "is cut off or damaged; using what is readable"


class BagReader:
    """An MCAP or sqlite3 bag. What is readable of a damaged one is used, and `warnings` says so."""

    def __init__(self, path: Path) -> None:
        require_bag(path)
        self.path = path
        self.topics: dict[str, str] = {}  # the type of each
        self.connections: dict[str, Connection] = {}  # definition and QoS, where those survive
        self.counts: Counter[str] = Counter()  # messages on each topic, by the index if any
        self.warnings: list[str] = []
        self._scratch = ExitStack()
        self._files: list[Path] = []
        self._salvaged: dict[Path, SalvagedMcap | SalvagedSqlite] = {}
        if path.is_dir() and not read_metadata(path):
            self.warn(f"{path} has no readable {METADATA}, so its recording may have been cut off")
        for file in storage_files(path):
            self._add_file(file)
        if not self.topics:
            self._scratch.close()
            raise InputError(f"{path} holds no readable topic: it is empty or damaged")

    def __enter__(self) -> "BagReader":
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.close()

    @property
    def storage(self) -> str:
        """`mcap` or `sqlite3`."""
        return STORAGES[self._files[0].suffix.lower()]

    def topics_of(self, *types: str) -> list[str]:
        """The names of the topics that have one of these types."""
        return sorted(topic for topic, kind in self.topics.items() if kind in types)

    def find_topic(self, kind: str, wanted: str | None = None) -> str:
        """The topic named `wanted`, or else the only one of this type."""
        choices = self.topics_of(kind)
        found = [t for t in choices if wanted is None or t.lstrip("/") == wanted.lstrip("/")]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.path} has several {kind} topics; name one: {', '.join(found)}")
        listing = ", ".join(choices or (f"{t} ({self.topics[t]})" for t in sorted(self.topics)))
        raise InputError(f"{self.path} has no {kind} topic {wanted or 'at all'}; it has {listing}")

    def messages(self, topics: Collection[str] | None = None) -> Iterator[Message]:
        """The messages on these topics, or on all, in the order they were recorded."""
        for file in self._files:
            for topic, time_ns, data in self._read(file, self.topics if topics is None else topics):
                yield Message(topic, time_ns, unpack_message(data))

    def warn(self, text: str) -> None:
        """Add to `warnings`, once."""
        if text not in self.warnings:
            self.warnings.append(text)

    def _add_file(self, file: Path) -> None:
        if not file.exists():
            self.warn(f"{file} is listed in {METADATA} but is missing")
            return
        if file.suffix == ".zstd":
            packed, file = file, self._scratch_file(file.with_suffix("").suffix)
            if not unpack_file(packed, file):
                self.warn(f"{self.path} {_DAMAGED}")
        if file.suffix.lower() not in STORAGES:
            raise InputError(f"{file} is neither MCAP nor sqlite3 storage")
        self._files.append(file)
        log = file.with_name(f"{file.name}-wal")  # rosbags would ignore the rows in it
        if log.exists() and log.stat().st_size:
            self._salvage(file)
            return
        if file.suffix == ".db3" and _URI_CHARACTERS & set(str(file)):
            link = self._files[-1] = self._scratch_file(file.suffix)
            link.symlink_to(file.resolve())
            file = link
        try:
            with Reader(file) as reader:
                self.topics.update((c.topic, c.msgtype) for c in reader.connections)
                self.connections.update((c.topic, c) for c in reader.connections)
                self.counts.update({name: topic.msgcount for name, topic in reader.topics.items()})
        except PermissionError:
            raise
        except Exception:  # damage surfaces as whatever the parser trips on
            self._salvage(file)

    def _scratch_file(self, suffix: str) -> Path:
        return Path(self._scratch.enter_context(TemporaryDirectory()), f"part{suffix}")

    def _read(self, file: Path, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        given: dict[str, array[int]] = defaultdict(lambda: array("q"))  # times, by topic
        if file not in self._salvaged:
            try:
                with Reader(file) as reader:
                    if wanted := [c for c in reader.connections if c.topic in topics]:
                        for connection, time_ns, data in reader.messages(wanted):
                            given[connection.topic].append(time_ns)
                            yield connection.topic, time_ns, data
                return
            except Exception:
                self._salvage(file)
        repeats = Counter((topic, time_ns) for topic, times in given.items() for time_ns in times)
        for message in self._salvaged[file].messages(topics):
            if repeats[message[:2]]:
                repeats[message[:2]] -= 1
            else:
                yield message

    def _salvage(self, file: Path) -> None:
        salvaged = SalvagedMcap(file) if file.suffix.lower() == ".mcap" else SalvagedSqlite(file)
        self._salvaged[file] = salvaged
        self.topics.update(salvaged.topics)
        self.warn(f"{self.path} {_DAMAGED}")


class BagWriter:
    """Writes a bag that appears at `path`, whole, only when its `with` block succeeds.

    A path that ends in `.mcap` or `.db3` becomes that one file. A recording cannot be made again,
    so nothing at `path` is ever replaced, except a bag folder written with the same `maker`.
    """

    def __init__(self, path: Path, storage: str = "mcap", *, maker: str | None = None) -> None:
        self.path = path = Path(os.path.abspath(path))
        self.storage = STORAGES.get(path.suffix, storage)
        self.counts: Counter[str] = Counter()  # messages written to each topic
        self._maker = maker
        self._connections: dict[str, Connection] = {}
        self._check_target()
        if self.storage == "sqlite3" and _URI_CHARACTERS & set(str(path)):
            raise InputError(f"a sqlite3 bag cannot be written to a path with ?, # or %: {path}")

    def __enter__(self) -> "BagWriter":
        self._writing = self._write_atomically()
        self._writer = self._writing.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._writing.__exit__(*error)

    def add_topic(self, topic: str, kind: str, *, like: Connection | None = None) -> Connection:
        """Declare a topic. To copy one, pass its entry in a reader's `connections` as `like`."""
        if topic not in self._connections:
            definition, digest = describe(kind, like)
            self._background.finish()
            self._connections[topic] = self._writer.add_connection(
                topic,
                kind,
                msgdef=definition,
                rihs01=digest,
                offered_qos_profiles=getattr(like and like.ext, "offered_qos_profiles", ()),
            )
        return self._connections[topic]

    def write(self, topic: str, kind: str, time_ns: int, data: bytes) -> None:
        """Add a serialised message, recorded at `time_ns`."""
        # An sqlite3 connection belongs to its thread, and has nothing to compress.
        writer = self._background if self.storage == "mcap" else self._writer
        writer.write(self.add_topic(topic, kind), time_ns, data)
        self.counts[topic] += 1

    @contextmanager
    def _write_atomically(self) -> Iterator[Writer]:
        with atomic_path(self.path) as scratch:
            one_file = self.path.suffix in STORAGES
            folder = scratch.with_name("bag") if one_file else scratch
            plugin = StoragePlugin[self.storage.upper()]
            writer = Writer(folder, version=_METADATA_VERSION, storage_plugin=plugin)
            if plugin is StoragePlugin.MCAP:  # detections are mostly empty poses
                writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
            if self._maker:
                writer.set_custom_data(MAKER_KEY, self._maker)
            try:
                with writer, ThreadPoolExecutor(1) as thread:
                    self._background = _BackgroundWriter(writer, thread)
                    yield writer
                    self._background.finish()
            except sqlite3.Error as error:
                raise InputError(f"cannot write {self.path}: {error}; is the disk full?") from None
            self._check_target()
            if one_file:
                storage_files(folder)[0].rename(scratch)
            elif self.path.exists():  # the old bag goes when the scratch folder does
                self.path.rename(scratch.with_name(f"{scratch.name}.old"))

    def _check_target(self) -> None:
        if not self.path.exists():
            return
        if self.path.is_dir() and self.path.suffix not in STORAGES:
            present = {file.name for file in self.path.iterdir()}
            written = {METADATA, *(self.path.name + suffix for suffix in STORAGES)}
            ours = self._maker is not None and maker_of(self.path) == self._maker
            if not present or (ours and present <= written):
                return
        raise InputError(f"{self.path} exists; remove it or choose another name")


class _BackgroundWriter:
    """Writes a batch of messages on `thread` while the next is made. Errors show a batch later."""

    def __init__(self, writer: Writer, thread: ThreadPoolExecutor) -> None:
        self._writer, self._thread = writer, thread
        self._batch: list[tuple[Connection, int, bytes]] = []
        self._size = 0
        self._writing = thread.submit(self._write_all, [])

    def write(self, connection: Connection, time_ns: int, data: bytes) -> None:
        self._batch.append((connection, time_ns, data))
        self._size += len(data)
        if self._size >= BATCH_BYTES:
            self._hand_over()

    def finish(self) -> None:
        """Wait until all messages so far are written."""
        self._hand_over()
        self._writing.result()

    def _hand_over(self) -> None:
        self._writing.result()
        self._writing = self._thread.submit(self._write_all, self._batch)
        self._batch, self._size = [], 0

    def _write_all(self, batch: list[tuple[Connection, int, bytes]]) -> None:
        for message in batch:
            self._writer.write(*message)
