"""Compiled walks over the CDR bytes of a `vision_msgs/Detection2DArray`.

A position counts bytes from the start of the message. CDR aligns each number to its own size,
measured from the end of the four-byte preamble. A walk never raises: reading past the end gives
zero, and a field that does not fit moves the position beyond the end, where it stays.
"""

import math

import numpy as np

from rat_core.kernels import borrowing_kernel, kernel

PREAMBLE_BYTES = 4
STAMP_BYTES = 8
POSE_BYTES = (7 + 36) * 8  # a hypothesis's position, orientation and covariance
ORIENTATION_W = 6 * 8  # within that pose
CENTRE_X, CENTRE_Y, THETA, WIDTH, HEIGHT, BOX_BYTES = range(0, 48, 8)
# One written detection without its header and label: hypothesis count, score, pose, box, a
# 19-digit id with its length and terminator, and the most that alignment can add.
DETECTION_BYTES = 4 + 8 + POSE_BYTES + BOX_BYTES + 24 + 16
START, STOP = 0, 1  # the columns of a table of text spans
ABSENT = -1  # the start of the label of a detection that has no hypothesis
TEXTS_COMPARED = 64  # keeps the search for equal texts linear when they all differ


@kernel
def _align(at: int, size: int) -> int:
    return at + ((PREAMBLE_BYTES - at) & (size - 1))


@borrowing_kernel
def _uint32(data: bytes, at: int) -> int:
    if at + 4 > len(data):
        return 0
    return int(np.int64(data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24))


@borrowing_kernel
def _float64(data: bytes, at: int) -> float:
    low, high = np.uint64(_uint32(data, at)), np.uint64(_uint32(data, at + 4))
    return float(np.uint64(low | high << np.uint64(32)).view(np.float64))


@borrowing_kernel
def _stamp_ns(data: bytes, at: int) -> int:
    seconds = (_uint32(data, at) ^ 2**31) - 2**31  # signed
    return seconds * 10**9 + _uint32(data, at + 4)


@borrowing_kernel
def _string(data: bytes, at: int) -> tuple[int, int]:
    """Where a string's text starts, and the position after its terminator."""
    start = _align(at, 4) + 4
    end = start + _uint32(data, start - 4)
    if end == start or end > len(data) or data[end - 1] != 0:
        return start, len(data) + 1
    return start, end


@borrowing_kernel
def _best_hypothesis(data: bytes, at: int, label: np.ndarray) -> tuple[float, int]:
    """Fill in the span of the best hypothesis's class; return its score and the next position."""
    at = _align(at, 4) + 4
    best = 1.0
    label[START] = label[STOP] = ABSENT
    for index in range(_uint32(data, at - 4)):
        start, end = _string(data, at)
        at = _align(end, 8)
        score = _float64(data, at)
        if index == 0 or score > best or math.isnan(best):
            best = score
            label[START], label[STOP] = start, end - 1
        at += 8 + POSE_BYTES
        if at > len(data):
            break
    return best, at


@borrowing_kernel
def _read_box(data: bytes, at: int, box: np.ndarray) -> int:
    """Fill in the corners of the upright box around a `BoundingBox2D`."""
    at = _align(at, 8)
    x, y = _float64(data, at + CENTRE_X), _float64(data, at + CENTRE_Y)
    width, height = _float64(data, at + WIDTH), _float64(data, at + HEIGHT)
    theta = _float64(data, at + THETA)
    if theta != 0 and math.isfinite(theta) and width > 0 and height > 0:
        cos, sin = abs(math.cos(theta)), abs(math.sin(theta))
        width, height = width * cos + height * sin, width * sin + height * cos
    box[0], box[1], box[2], box[3] = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return at + BOX_BYTES


@borrowing_kernel
def _skip_foxy_fields(data: bytes, at: int) -> int:
    """Step over `source_img` and `is_tracking`, which only Foxy has."""
    _, at = _string(data, at + STAMP_BYTES)  # frame_id
    _, at = _string(data, _align(at, 4) + 8)  # height, width, encoding
    at = _align(at + 1, 4) + 4  # is_bigendian, step
    return at + 4 + _uint32(data, at) + 1  # pixels, is_tracking


@kernel
def read_rows(
    data: bytes, at: int, count: int, foxy: bool
) -> tuple[int, int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Walk `count` detections from `at`.

    Returns the final position, the first stamp that is not zero (ns), the boxes, the scores, and
    the text spans of the classes and of the ids. All are meaningless if the position is past
    the end.
    """
    boxes, scores = np.empty((count, 4)), np.empty(count)
    labels, ids = np.empty((count, 2), np.int64), np.empty((count, 2), np.int64)
    stamp_ns = 0
    for row in range(count):
        at = _align(at, 4)
        if stamp_ns == 0:
            stamp_ns = _stamp_ns(data, at)
        _, at = _string(data, at + STAMP_BYTES)
        scores[row], at = _best_hypothesis(data, at, labels[row])
        at = _read_box(data, at, boxes[row])
        if foxy:
            at = _skip_foxy_fields(data, at)
        ids[row, START], at = _string(data, at)
        ids[row, STOP] = at - 1
        if at > len(data):
            break
    return at, stamp_ns, boxes, scores, labels, ids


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
def _put_bytes(out: np.ndarray, at: int, source: bytes, start: int, stop: int) -> int:
    for offset in range(stop - start):
        out[at + offset] = source[start + offset]
    return at + stop - start


@borrowing_kernel
def _put_uint32(out: np.ndarray, at: int, value: int) -> int:
    at = _align(at, 4)
    for byte in range(4):
        out[at + byte] = value >> 8 * byte & 0xFF
    return at + 4


@borrowing_kernel
def _put_float64(out: np.ndarray, at: int, value: float) -> None:
    bits = int(np.float64(value).view(np.int64))
    _put_uint32(out, at, bits)
    _put_uint32(out, at + 4, bits >> 32)


@borrowing_kernel
def _put_box(out: np.ndarray, at: int, box: np.ndarray) -> int:
    x1, y1, x2, y2 = box[0], box[1], box[2], box[3]
    _put_float64(out, at + CENTRE_X, (x1 + x2) / 2)
    _put_float64(out, at + CENTRE_Y, (y1 + y2) / 2)
    _put_float64(out, at + WIDTH, x2 - x1)
    _put_float64(out, at + HEIGHT, y2 - y1)
    return at + BOX_BYTES


@borrowing_kernel
def _put_id(out: np.ndarray, at: int, number: int) -> int:
    """Write `number` as a decimal string, or an empty string if it is negative."""
    digits = 0 if number < 0 else 1
    rest = number // 10
    while rest > 0:
        digits, rest = digits + 1, rest // 10
    at = _put_uint32(out, at, digits + 1)
    for place in range(digits - 1, -1, -1):
        out[at + place] = ord("0") + number % 10
        number //= 10
    return at + digits + 1


@kernel
def write_rows(
    start: bytes,
    row_header: bytes,
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: bytes,
    ids: np.ndarray,
) -> np.ndarray:
    """A whole message. `start` is its preamble and header; `labels` is CDR strings, unpadded."""
    count = len(boxes)
    out = np.zeros(
        len(start) + 8 + count * (len(row_header) + DETECTION_BYTES) + len(labels), np.uint8
    )
    at = _put_uint32(out, _put_bytes(out, 0, start, 0, len(start)), count)
    label = 0
    for row in range(count):
        at = _put_bytes(out, _align(at, 4), row_header, 0, len(row_header))
        at = _put_uint32(out, at, 1)  # one hypothesis
        next_label = label + 4 + _uint32(labels, label)
        at = _align(_put_bytes(out, at, labels, label, next_label), 8)
        label = next_label
        _put_float64(out, at, scores[row])
        _put_float64(out, at + 8 + ORIENTATION_W, 1.0)
        at = _put_box(out, at + 8 + POSE_BYTES, boxes[row])
        at = _put_id(out, at, ids[row])
    return out[:at]
