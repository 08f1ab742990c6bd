"""Reading what is left of a bag's storage file after a crash or an unfinished copy.

`rosbags` needs a file's index, which is written last. These readers go from the front instead.
"""

import sqlite3
import struct
import sys
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame

from rat_core.formats.bags.pages import scan_messages

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class Message(NamedTuple):
    """One recorded message, still serialised."""

    topic: str
    time_ns: int  # when the recorder received it
    data: bytes


class SalvagedSqlite:
    """A `.db3` file that is cut short, or whose newest rows are still in its write-ahead log."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: list[tuple] = []
        with suppress(sqlite3.DatabaseError):
            self._rows.extend(self._query("SELECT id, name, type FROM topics"))
        self.topics: dict[str, str] = {name: kind for _, name, kind in self._rows}

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        names = {number: name for number, name, _ in self._rows if name in topics}
        for number, time_ns, data in self._messages_of(list(names)) if names else ():
            if number in names and isinstance(time_ns, int) and isinstance(data, bytes):
                yield Message(names[number], time_ns, data)

    def _messages_of(self, numbers: list[int]) -> Iterator[Sequence]:
        """SQLite's rows as far as it gets, as it alone reads the log; then any on later pages."""
        wanted, last = ", ".join("?" * len(numbers)), 0
        query = f"SELECT id, topic_id, timestamp, data FROM messages WHERE topic_id IN ({wanted})"
        try:
            for row in self._query(f"{query} ORDER BY id", *numbers):
                last = row[0]
                yield row[1:]
        except sqlite3.DatabaseError:
            yield from scan_messages(self._path, after=last)

    def _query(self, query: str, *values: object) -> Iterator[tuple]:
        # With no locks and the log's index in memory, nothing is written beside the input.
        uri = f"{self._path.resolve().as_uri()}?mode=ro&vfs=unix-none"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # accepts a file that ends early
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            yield from database.execute(query, values)


_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MCAP_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 3, 4, 5, 6  # kinds of record
_RECORD_START = struct.Struct("<BQ")  # kind, length
_SCHEMA_START = struct.Struct("<HI")  # id, length of the type's name
_CHANNEL_START = struct.Struct("<HHI")  # id, schema, length of the topic
_MESSAGE_START = struct.Struct("<H4xQ8x")  # channel, time of receipt
_CHUNK_START = struct.Struct("<16xQII")  # unpacked size, checksum, length of the codec's name


class SalvagedMcap:
    """An `.mcap` file without its index, or with damaged chunks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._channels: dict[int, str] = {}
        self.topics: dict[str, str] = {}
        types = {}
        for kind, record in self._records():
            if kind == _SCHEMA and len(record) >= _SCHEMA_START.size:
                number, length = _SCHEMA_START.unpack_from(record)
                types[number] = record[_SCHEMA_START.size :][:length].decode(errors="replace")
            elif kind == _CHANNEL and len(record) >= _CHANNEL_START.size:
                number, schema, length = _CHANNEL_START.unpack_from(record)
                topic = record[_CHANNEL_START.size :][:length].decode(errors="replace")
                self._channels[number] = topic
                self.topics[topic] = types.get(schema, "")

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        for kind, record in self._records():
            if kind == _MESSAGE and len(record) >= _MESSAGE_START.size:
                channel, time_ns = _MESSAGE_START.unpack_from(record)
                topic = self._channels.get(channel, "")
                if topic in topics:
                    yield Message(topic, time_ns, record[_MESSAGE_START.size :])

    def _records(self) -> Iterator[tuple[int, bytes]]:
        """Every whole record, those inside chunks included."""
        with self._path.open("rb") as file:
            if file.read(len(_MCAP_MAGIC)) != _MCAP_MAGIC:
                return
            for kind, record, whole in _split_records(file):
                if kind == _CHUNK:
                    inside = _split_records(BytesIO(_unpack_chunk(record, whole)))
                    yield from ((kind, record) for kind, record, whole in inside if whole)
                elif whole:
                    yield kind, record


def _split_records(stream: BinaryIO) -> Iterator[tuple[int, bytes, bool]]:
    """Each record's kind, its content, and whether all of that is there."""
    at, end = stream.tell(), stream.seek(0, SEEK_END)
    stream.seek(at)
    while end - stream.tell() >= _RECORD_START.size:
        kind, length = _RECORD_START.unpack(stream.read(_RECORD_START.size))
        if kind == 0:  # space that the file system reserved, and a power cut left blank
            return
        record = stream.read(min(length, end - stream.tell()))
        yield kind, record, len(record) == length


def _unpack_chunk(chunk: bytes, whole: bool) -> bytes:
    """The records of a chunk: the start of one that is cut short, none of one that is damaged."""
    if len(chunk) < _CHUNK_START.size:
        return b""
    size, checksum, length = _CHUNK_START.unpack_from(chunk)
    codec_end = _CHUNK_START.size + length
    codec, records = chunk[_CHUNK_START.size : codec_end], chunk[codec_end + 8 :]
    try:
        if codec == b"zstd":
            records = zstd.ZstdDecompressor().decompress(records)
        elif codec == b"lz4":
            records = lz4.frame.LZ4FrameDecompressor().decompress(records)
        elif codec:
            return b""
    except (zstd.ZstdError, RuntimeError):
        return b""
    damaged = whole and checksum and checksum != zlib.crc32(records[:size])
    return b"" if damaged else records[:size]


def unpack_file(packed: Path, target: Path) -> bool:
    """Decompress a storage file as far as it goes, and return whether that was to its end."""
    with zstd.open(packed) as source, target.open("wb") as file:
        try:
            while block := source.read1(2**20):
                file.write(block)
        except (EOFError, zstd.ZstdError):
            return False
    return True


def unpack_message(data: bytes) -> bytes:
    """Undo per-message compression, which a bag that lost its metadata does not declare."""
    if data.startswith(_ZSTD_MAGIC):
        with suppress(zstd.ZstdError):
            return zstd.decompress(data)
    return data
