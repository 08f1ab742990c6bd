"""Compiled reading and writing of single CDR fields.

A position counts bytes from the start of the message. CDR aligns each number to its own size,
measured from the end of the four-byte preamble. A walk never raises: reading past the end gives
zero, and a field that does not fit moves the position beyond the end, where it stays.
"""

import numpy as np

from rat_core.kernels import borrowing_kernel, kernel

PREAMBLE_BYTES = 4
STAMP_BYTES = 8
START, STOP = 0, 1  # the columns of a table of text spans
ABSENT = -1  # the position of the label and pose of a detection that has no hypothesis
TEXTS_COMPARED = 64  # keeps the search for equal texts linear when they all differ


@kernel
def aligned(at: int, size: int) -> int:
    return at + ((PREAMBLE_BYTES - at) & (size - 1))


@borrowing_kernel
def get_uint32(data: bytes, at: int) -> int:
    if at + 4 > len(data):
        return 0
    return int(np.int64(data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24))


@borrowing_kernel
def get_float64(data: bytes, at: int) -> float:
    low, high = np.uint64(get_uint32(data, at)), np.uint64(get_uint32(data, at + 4))
    return float(np.uint64(low | high << np.uint64(32)).view(np.float64))


@borrowing_kernel
def get_stamp_ns(data: bytes, at: int) -> int:
    seconds = (get_uint32(data, at) ^ 2**31) - 2**31  # signed
    return seconds * 10**9 + get_uint32(data, at + 4)


@borrowing_kernel
def get_string(data: bytes, at: int) -> tuple[int, int]:
    """Where a string's text starts, and the position after its terminator."""
    start = aligned(at, 4) + 4
    end = start + get_uint32(data, start - 4)
    if end == start or end > len(data) or data[end - 1] != 0:
        return start, len(data) + 1
    return start, end


@borrowing_kernel
def _same_text(data: bytes, one: np.ndarray, other: np.ndarray) -> bool:
    length = one[STOP] - one[START]
    if length != other[STOP] - other[START] or (one[START] == ABSENT) != (other[START] == ABSENT):
        return False
    offset = 0
    while offset < length and data[one[START] + offset] == data[other[START] + offset]:
        offset += 1
    return offset == length


@kernel
def share_texts(data: bytes, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop repeated texts, so that Python decodes few: the spans kept, and each row's pick."""
    kept, choice = np.empty_like(spans), np.empty(len(spans), np.int64)
    count = 0
    for row in range(len(spans)):
        choice[row] = count
        for earlier in range(min(count, TEXTS_COMPARED)):
            if _same_text(data, kept[earlier], spans[row]):
                choice[row] = earlier
                break
        if choice[row] == count:
            kept[count, START], kept[count, STOP] = spans[row, START], spans[row, STOP]
            count += 1
    return kept[:count], choice


@borrowing_kernel
def put_bytes(out: np.ndarray, at: int, source: bytes, start: int, stop: int) -> int:
    for offset in range(stop - start):
        out[at + offset] = source[start + offset]
    return at + stop - start


@borrowing_kernel
def put_uint32(out: np.ndarray, at: int, value: int) -> int:
    at = aligned(at, 4)
    for byte in range(4):
        out[at + byte] = value >> 8 * byte & 0xFF
    return at + 4


@borrowing_kernel
def put_float64(out: np.ndarray, at: int, value: float) -> None:
    bits = int(np.float64(value).view(np.int64))
    put_uint32(out, at, bits)
    put_uint32(out, at + 4, bits >> 32)


@borrowing_kernel
def put_id(out: np.ndarray, at: int, number: int) -> int:
    """Write `number` as a decimal string, or an empty string if it is negative."""
    digits = 0 if number < 0 else 1
    rest = number // 10
    while rest > 0:
        digits, rest = digits + 1, rest // 10
    at = put_uint32(out, at, digits + 1)
    for place in range(digits - 1, -1, -1):
        out[at + place] = ord("0") + number % 10
        number //= 10
    return at + digits + 1


@borrowing_kernel
def get_float32(data: bytes, at: int) -> float:
    return float(np.uint32(get_uint32(data, at)).view(np.float32))


@borrowing_kernel
def get_uint8(data: bytes, at: int) -> int:
    return int(data[at]) if at < len(data) else 0


@borrowing_kernel
def get_length(data: bytes, at: int) -> tuple[int, int]:
    """A sequence's length, and the position after that. One that cannot fit ends the walk."""
    at = aligned(at, 4) + 4
    length = get_uint32(data, at - 4)
    return (length, at) if length <= len(data) - at else (0, len(data) + 1)
