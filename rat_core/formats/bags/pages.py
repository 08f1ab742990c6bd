"""Reading a bag's messages straight from an SQLite file's pages, when its tree is damaged.

SQLite finds a row through pages that may lie anywhere, even beyond a cut. The rows themselves are
in leaf pages, whose layout is in the SQLite file format's sections 1.6 and 2.1.
"""

import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_TABLE_LEAF = 13  # a page's first byte
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}  # by serial type; 8 is 0, 9 is 1
_FIRST_BLOB = 12  # the serial type of an empty one


def scan_messages(path: Path, after: int) -> Iterator[tuple[int, int, bytes]]:
    """The topic's id, the time and the data of each whole message whose own id is over `after`."""
    with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as file:
        size = int.from_bytes(file[16:18], "big")
        size = 65536 if size == 1 else max(size, 512)
        cells = {row: place for row, place in _cells(file, size) if row > after}
        for row in sorted(cells):
            with suppress(LookupError, ValueError):
                yield _message(_payload(file, size, cells[row]))


def _cells(file: mmap.mmap, size: int) -> Iterator[tuple[int, int]]:
    """The id of each row of any table that has a message's columns, and where its cell starts."""
    for page in range(size, len(file) - size + 1, size):
        with suppress(LookupError, struct.error):
            kind, count = struct.unpack_from(">B2xH", file, page)
            for offset in struct.unpack_from(f">{count}H", file, page + 8) * (kind == _TABLE_LEAF):
                row, start = _varint(file, _varint(file, page + offset)[1])
                if file[start + 1] == 0 and {*file[start + 2 : start + 4]} <= _INTEGER_SIZES.keys():
                    yield row, page + offset


def _payload(file: mmap.mmap, size: int, cell: int) -> bytes:
    """A cell's record, with the part that is in its chain of overflow pages."""
    length, start = _varint(file, cell)
    start, usable = _varint(file, start)[1], size - file[20]
    least, most = (usable - 12) * 32 // 255 - 23, usable - 35
    local = length if length <= most else least + (length - least) % (usable - 4)
    local = least if local > most else local
    parts, link = [file[start : start + local]], start + local
    for left in range(min(length, len(file)) - local, 0, 4 - usable):
        link = (int.from_bytes(file[link : link + 4], "big") - 1) * size
        if link <= 0:
            raise ValueError("the chain is broken")
        parts.append(file[link + 4 : link + 4 + min(left, usable - 4)])
    if len(record := b"".join(parts)) != length:
        raise ValueError("the record is cut off")
    return record


def _message(record: bytes) -> tuple[int, int, bytes]:
    """The columns are id, which is stored as NULL, topic_id, timestamp and data."""
    start, numbers = record[0], []
    for kind in record[2:4]:
        end = start + _INTEGER_SIZES[kind]
        numbers.append(int.from_bytes(record[start:end], "big", signed=True) + (kind == 9))
        start = end
    if _varint(record, 4)[0] != _FIRST_BLOB + 2 * (len(record) - start):
        raise ValueError("the last column is not the data")
    return numbers[0], numbers[1], record[start:]


def _varint(data: bytes | mmap.mmap, start: int) -> tuple[int, int]:
    """A number under 2**56, and where it ends."""
    value = 0
    for end in range(start, start + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            break
    return value, end + 1
