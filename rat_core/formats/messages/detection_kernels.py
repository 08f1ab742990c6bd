"""Compiled walks over the CDR bytes of a `vision_msgs/Detection2DArray`."""

import math

import numpy as np

from rat_core.formats.messages.field_kernels import (
    ABSENT,
    STAMP_BYTES,
    START,
    STOP,
    aligned,
    get_float64,
    get_stamp_ns,
    get_string,
    get_uint32,
    put_bytes,
    put_float64,
    put_id,
    put_uint32,
)
from rat_core.kernels import borrowing_kernel, kernel

POSE_BYTES = (7 + 36) * 8  # a hypothesis's position, orientation and covariance
ORIENTATION_W = 6 * 8  # within that pose
CENTRE_X, CENTRE_Y, THETA, WIDTH, HEIGHT, BOX_BYTES = range(0, 48, 8)
# One written detection without its header and label: hypothesis count, score, pose, box, a
# 19-digit id with its length and terminator, and the most that alignment can add.
DETECTION_BYTES = 4 + 8 + POSE_BYTES + BOX_BYTES + 24 + 16


@borrowing_kernel
def best_hypothesis(data: bytes, at: int, label: np.ndarray) -> tuple[float, int, int]:
    """Fill in the best hypothesis's class span; return its score, its pose's position, and next."""
    at = aligned(at, 4) + 4
    best, pose = 1.0, ABSENT
    label[START] = label[STOP] = ABSENT
    for index in range(get_uint32(data, at - 4)):
        start, end = get_string(data, at)
        at = aligned(end, 8)
        score = get_float64(data, at)
        if index == 0 or score > best or math.isnan(best):
            best, pose = score, at + 8
            label[START], label[STOP] = start, end - 1
        at += 8 + POSE_BYTES
        if at > len(data):
            break
    return best, pose, at


@borrowing_kernel
def read_box(data: bytes, at: int, box: np.ndarray, rotation: np.ndarray) -> int:
    """Fill in the upright box around a `BoundingBox2D` and, if rotated, its size and angle."""
    at = aligned(at, 8)
    x, y = get_float64(data, at + CENTRE_X), get_float64(data, at + CENTRE_Y)
    width, height = get_float64(data, at + WIDTH), get_float64(data, at + HEIGHT)
    theta = get_float64(data, at + THETA)
    if theta != 0 and math.isfinite(theta) and width > 0 and height > 0:
        rotation[0], rotation[1], rotation[2] = width, height, theta
        cos, sin = abs(math.cos(theta)), abs(math.sin(theta))
        width, height = width * cos + height * sin, width * sin + height * cos
    box[0], box[1], box[2], box[3] = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return at + BOX_BYTES


@borrowing_kernel
def _skip_foxy_fields(data: bytes, at: int) -> int:
    """Step over `source_img` and `is_tracking`, which only Foxy has."""
    _, at = get_string(data, at + STAMP_BYTES)  # frame_id
    _, at = get_string(data, aligned(at, 4) + 8)  # height, width, encoding
    at = aligned(at + 1, 4) + 4  # is_bigendian, step
    return at + 4 + get_uint32(data, at) + 1  # pixels, is_tracking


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
        at = aligned(at, 4)
        if stamp_ns == 0:
            stamp_ns = get_stamp_ns(data, at)
        _, at = get_string(data, at + STAMP_BYTES)
        scores[row], poses[row], at = best_hypothesis(data, at, labels[row])
        at = read_box(data, at, boxes[row], rotations[row])
        is_rotated |= rotations[row, 2] != 0
        if foxy:
            at = _skip_foxy_fields(data, at)
        ids[row, START], at = get_string(data, at)
        ids[row, STOP] = at - 1
        if at > len(data):
            break
    return at, stamp_ns, is_rotated, boxes, rotations, scores, poses, labels, ids


@borrowing_kernel
def _put_box(out: np.ndarray, at: int, box: np.ndarray, angle: float) -> int:
    x1, y1, x2, y2 = box[0], box[1], box[2], box[3]
    put_float64(out, at + CENTRE_X, (x1 + x2) / 2)
    put_float64(out, at + CENTRE_Y, (y1 + y2) / 2)
    put_float64(out, at + THETA, angle)
    put_float64(out, at + WIDTH, x2 - x1)
    put_float64(out, at + HEIGHT, y2 - y1)
    return at + BOX_BYTES


@borrowing_kernel
def _put_pose(out: np.ndarray, at: int, source: bytes, start: int) -> int:
    """Copy the pose at `start`, or write the identity if that is ABSENT."""
    if start == ABSENT:
        put_float64(out, at + ORIENTATION_W, 1.0)
    else:
        for offset in range(POSE_BYTES):  # unsigned indices let the compiler copy in blocks
            out[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return at + POSE_BYTES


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
    at = put_uint32(out, put_bytes(out, 0, start, 0, len(start)), count)
    label = 0
    for row in range(count):
        at = put_bytes(out, aligned(at, 4), row_header, 0, len(row_header))
        at = put_uint32(out, at, 1)  # one hypothesis
        next_label = label + 4 + get_uint32(labels, label)
        at = aligned(put_bytes(out, at, labels, label, next_label), 8)
        label = next_label
        put_float64(out, at, scores[row])
        at = _put_pose(out, at + 8, source, poses[row] if len(poses) else ABSENT)
        at = _put_box(out, at, boxes[row], angles[row] if len(angles) else 0.0)
        at = put_id(out, at, ids[row])
    return out[:at]
