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
ABSENT = -1  # the position of the label and pose of a detection that has no hypothesis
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
def _best_hypothesis(data: bytes, at: int, label: np.ndarray) -> tuple[float, int, int]:
    """Fill in the best hypothesis's class span; return its score, its pose's position, and next."""
    at = _align(at, 4) + 4
    best, pose = 1.0, ABSENT
    label[START] = label[STOP] = ABSENT
    for index in range(_uint32(data, at - 4)):
        start, end = _string(data, at)
        at = _align(end, 8)
        score = _float64(data, at)
        if index == 0 or score > best or math.isnan(best):
            best, pose = score, at + 8
            label[START], label[STOP] = start, end - 1
        at += 8 + POSE_BYTES
        if at > len(data):
            break
    return best, pose, at


@borrowing_kernel
def _read_box(data: bytes, at: int, box: np.ndarray, rotation: np.ndarray) -> int:
    """Fill in the upright box around a `BoundingBox2D` and, if rotated, its size and angle."""
    at = _align(at, 8)
    x, y = _float64(data, at + CENTRE_X), _float64(data, at + CENTRE_Y)
    width, height = _float64(data, at + WIDTH), _float64(data, at + HEIGHT)
    theta = _float64(data, at + THETA)
    if theta != 0 and math.isfinite(theta) and width > 0 and height > 0:
        rotation[0], rotation[1], rotation[2] = width, height, theta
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
) -> tuple[int, int, bool, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Walk `count` detections from `at`.

    Returns the final position, the first stamp that is not zero (ns), whether any box is rotated,
    the boxes, rotations, scores and pose positions, and the text spans of the classes and of the
    ids. All are meaningless if the position is past the end.
    """
    boxes, rotations = np.empty((count, 4)), np.zeros((count, 3))
    scores, poses = np.empty(count), np.empty(count, np.int64)
    labels, ids = np.empty((count, 2), np.int64), np.empty((count, 2), np.int64)
    stamp_ns, is_rotated = 0, False
    for row in range(count):
        at = _align(at, 4)
        if stamp_ns == 0:
            stamp_ns = _stamp_ns(data, at)
        _, at = _string(data, at + STAMP_BYTES)
        scores[row], poses[row], at = _best_hypothesis(data, at, labels[row])
        at = _read_box(data, at, boxes[row], rotations[row])
        is_rotated |= rotations[row, 2] != 0
        if foxy:
            at = _skip_foxy_fields(data, at)
        ids[row, START], at = _string(data, at)
        ids[row, STOP] = at - 1
        if at > len(data):
            break
    return at, stamp_ns, is_rotated, boxes, rotations, scores, poses, labels, ids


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
def _put_box(out: np.ndarray, at: int, box: np.ndarray, angle: float) -> int:
    x1, y1, x2, y2 = box[0], box[1], box[2], box[3]
    _put_float64(out, at + CENTRE_X, (x1 + x2) / 2)
    _put_float64(out, at + CENTRE_Y, (y1 + y2) / 2)
    _put_float64(out, at + THETA, angle)
    _put_float64(out, at + WIDTH, x2 - x1)
    _put_float64(out, at + HEIGHT, y2 - y1)
    return at + BOX_BYTES


@borrowing_kernel
def _put_pose(out: np.ndarray, at: int, source: bytes, start: int) -> int:
    """Copy the pose at `start`, or write the identity if that is ABSENT."""
    if start == ABSENT:
        _put_float64(out, at + ORIENTATION_W, 1.0)
    else:
        for offset in range(POSE_BYTES):  # unsigned indices let the compiler copy in blocks
            out[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return at + POSE_BYTES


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
    angles: np.ndarray,
    scores: np.ndarray,
    labels: bytes,
    ids: np.ndarray,
    source: bytes,
    poses: np.ndarray,
) -> np.ndarray:
    """A whole message. `start` is its preamble and header; `labels` is CDR strings, unpadded.

    `poses` are positions in the message `source`. It and `angles` may be empty.
    """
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
        at = _put_pose(out, at + 8, source, poses[row] if len(poses) else ABSENT)
        at = _put_box(out, at, boxes[row], angles[row] if len(angles) else 0.0)
        at = _put_id(out, at, ids[row])
    return out[:at]
