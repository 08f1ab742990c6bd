"""Compiled walks over `vision_msgs/Detection3DArray`, and Autoware's and yolo_ros's detections.

Each reading walk fills in arrays with a row per detection, and returns the final position. They
are meaningless if that is past the end.
"""

import math

import numpy as np

from rat_core.formats.messages.detection_kernels import POSE_BYTES, best_hypothesis, read_box
from rat_core.formats.messages.field_kernels import (
    STAMP_BYTES,
    START,
    STOP,
    aligned,
    get_float32,
    get_float64,
    get_length,
    get_stamp_ns,
    get_string,
    get_uint8,
    get_uint32,
    put_bytes,
    put_float64,
    put_id,
    put_uint32,
)
from rat_core.kernels import borrowing_kernel, kernel

PLACE_BYTES, VECTOR_BYTES = 7 * 8, 3 * 8  # a `Pose`, a `Vector3`
TWIST_BYTES = (6 + 36) * 8
ROI_BYTES = 4 * 4 + 1
# One written detection without its header and label: hypothesis count, score, pose, box, a
# 19-digit id with its length and terminator, and the most that alignment can add.
DETECTION_BYTES = 4 + 8 + POSE_BYTES + PLACE_BYTES + VECTOR_BYTES + 24 + 16
TILT_VARIANCE = 0.01  # rad^2, of roll and pitch: boxes are taken to be upright
CYLINDER, POLYGON = 1, 2  # autoware_perception_msgs/Shape


@borrowing_kernel
def _read_place(data: bytes, at: int, box: np.ndarray, quaternion: np.ndarray) -> None:
    """Fill in a box's centre and yaw, and its quaternion, from a `Pose`."""
    for axis in range(3):
        box[axis] = get_float64(data, at + 8 * axis)
    for axis in range(4):
        quaternion[axis] = get_float64(data, at + VECTOR_BYTES + 8 * axis)
    x, y, z, w = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    box[6] = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


@borrowing_kernel
def read_rows_3d(
    data: bytes,
    at: int,
    boxes: np.ndarray,
    quaternions: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    ids: np.ndarray,
    stamps_ns: np.ndarray,
) -> int:
    """Walk the detections of a `Detection3DArray`. `labels` and `ids` get text spans."""
    for row in range(len(boxes)):
        at = aligned(at, 4)
        stamps_ns[row] = get_stamp_ns(data, at)
        _, at = get_string(data, at + STAMP_BYTES)
        scores[row], _, at = best_hypothesis(data, at, labels[row])
        at = aligned(at, 8)
        _read_place(data, at, boxes[row], quaternions[row])
        for axis in range(3):
            boxes[row, 3 + axis] = get_float64(data, at + PLACE_BYTES + 8 * axis)
        ids[row, START], at = get_string(data, at + PLACE_BYTES + VECTOR_BYTES)
        ids[row, STOP] = at - 1
        if at > len(data):
            break
    return at


@borrowing_kernel
def _read_classification(data: bytes, at: int) -> tuple[int, float, int]:
    """The likeliest label, its probability, and the next position."""
    label, best = 0, 0.0
    count, at = get_length(data, at)
    for index in range(count):
        probability = get_float32(data, at + 4)
        if index == 0 or probability > best:
            label, best = get_uint8(data, at), probability
        at += 8
    return label, best, at


@borrowing_kernel
def _read_shape(data: bytes, at: int, box: np.ndarray) -> int:
    """Fill in the size of a `Shape`. A polygon becomes the box around it, with that centre."""
    kind = get_uint8(data, at)
    count, points = get_length(data, at + 1)
    at = aligned(points + 12 * count, 8)
    for axis in range(3):
        box[3 + axis] = get_float64(data, at + 8 * axis)
    if kind == CYLINDER:
        box[4] = box[3]
    for axis in range(2 if kind == POLYGON and count else 0):
        low, high = np.inf, -np.inf
        for point in range(count):
            value = get_float32(data, points + 12 * point + 4 * axis)
            low, high = min(low, value), max(high, value)
        direction, box[3 + axis] = box[6] + axis * np.pi / 2, high - low
        box[0] += (low + high) / 2 * np.cos(direction)
        box[1] += (low + high) / 2 * np.sin(direction)
    return at + VECTOR_BYTES


@borrowing_kernel
def _read_feature(data: bytes, at: int, box: np.ndarray) -> int:
    """Step over a `Feature`'s point cloud, and fill in the image box of its region of interest."""
    _, at = get_string(data, aligned(at, 4) + STAMP_BYTES)
    fields, at = get_length(data, aligned(at, 4) + 8)  # after height and width
    for _ in range(fields):
        _, at = get_string(data, at)
        at = aligned(at, 4) + 12  # offset, datatype, count
        if at > len(data):
            break
    size, at = get_length(data, at + 12)  # after is_bigendian, point_step and row_step
    at = aligned(at + size + 1, 4)
    box[0], box[1] = get_uint32(data, at), get_uint32(data, at + 4)
    box[2], box[3] = box[0] + get_uint32(data, at + 12), box[1] + get_uint32(data, at + 8)
    return at + ROI_BYTES


@borrowing_kernel
def read_autoware_rows(
    data: bytes,
    at: int,
    boxes: np.ndarray,
    quaternions: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    oriented: np.ndarray,
    velocities: np.ndarray,
    image_boxes: np.ndarray,
) -> int:
    """Walk `DetectedObjects` or, if `image_boxes` has rows, `DetectedObjectsWithFeature`."""
    for row in range(len(boxes)):
        at = aligned(at, 4)
        existence = get_float32(data, at)
        labels[row], probability, at = _read_classification(data, at + 4)
        scores[row] = existence or probability or 1.0  # 0 means that it is not set
        at, box = aligned(at, 8), boxes[row]
        _read_place(data, at, box, quaternions[row])
        oriented[row] = get_uint8(data, at + POSE_BYTES + 1) != 0 or box[6] != 0
        at += POSE_BYTES + 8
        forward, left = get_float64(data, at), get_float64(data, at + 8)  # in the object's frame
        at += TWIST_BYTES
        if get_uint8(data, at):
            velocities[row, 0] = forward * np.cos(box[6]) - left * np.sin(box[6])
            velocities[row, 1] = forward * np.sin(box[6]) + left * np.cos(box[6])
        at = _read_shape(data, at + 2, box)
        if len(image_boxes):
            at = _read_feature(data, at, image_boxes[row])
        if at > len(data):
            break
    return at


@borrowing_kernel
def _skip_keypoints(data: bytes, at: int, numbers: int) -> int:
    """Step over a sequence whose items are an int32 and so many float64."""
    count, at = get_length(data, at)
    return aligned(at + 4, 8) + count * 8 * (numbers + 1) - 8 if count else at


@borrowing_kernel
def read_yolo_rows(
    data: bytes,
    at: int,
    boxes: np.ndarray,
    rotations: np.ndarray,
    scores: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
    positions: np.ndarray,
    frames: np.ndarray,
) -> int:
    """Walk a `yolo_msgs/DetectionArray`. `labels` and `frames` get text spans."""
    for row in range(len(boxes)):
        at = aligned(at, 4)
        numbers[row] = get_uint32(data, at)
        labels[row, START], at = get_string(data, at + 4)
        labels[row, STOP], at = at - 1, aligned(at, 8)
        scores[row] = get_float64(data, at)
        _, at = get_string(data, at + 8)
        at = read_box(data, at, boxes[row], rotations[row])
        for axis in range(3):
            positions[row, axis] = get_float64(data, at + 8 * axis)
        frames[row, START], at = get_string(data, at + PLACE_BYTES + VECTOR_BYTES)
        frames[row, STOP] = at - 1
        points, at = get_length(data, aligned(at, 4) + 8)  # the mask
        at = aligned(at, 8) + 16 * points if points else at
        _, at = get_string(data, _skip_keypoints(data, _skip_keypoints(data, at, 3), 4))
        if at > len(data):
            break
    return at


@kernel
def read_positions(data: bytes, poses: np.ndarray) -> np.ndarray:
    """The positions (N, 3) in `Detections.poses`; NaN unless in front of the camera."""
    positions = np.full((len(poses), 3), np.nan)
    for row, at in enumerate(poses):
        for axis in range(3 if at > 0 and get_float64(data, at + 16) > 0 else 0):
            positions[row, axis] = get_float64(data, at + 8 * axis)
    return positions


@borrowing_kernel
def _put_place(out: np.ndarray, at: int, box: np.ndarray) -> int:
    for axis in range(3):
        put_float64(out, at + 8 * axis, box[axis])
    put_float64(out, at + 40, np.sin(box[6] / 2))
    put_float64(out, at + 48, np.cos(box[6] / 2))
    return at + PLACE_BYTES


@kernel
def write_rows_3d(
    start: bytes,
    frame_id: bytes,
    stamps_ns: np.ndarray,
    boxes: np.ndarray,
    covariances: np.ndarray,
    yaw_variances: np.ndarray,
    scores: np.ndarray,
    labels: bytes,
    ids: np.ndarray,
) -> np.ndarray:
    """A whole `Detection3DArray`. The texts are as `write_rows` takes them."""
    count, label = len(boxes), 0
    size = len(start) + 8 + count * (STAMP_BYTES + len(frame_id) + DETECTION_BYTES) + len(labels)
    out = np.zeros(size, np.uint8)
    at = put_uint32(out, put_bytes(out, 0, start, 0, len(start)), count)
    for row in range(count):
        at = put_uint32(out, put_uint32(out, at, stamps_ns[row] // 10**9), stamps_ns[row] % 10**9)
        at = put_uint32(out, put_bytes(out, at, frame_id, 0, len(frame_id)), 1)  # one hypothesis
        next_label = label + 4 + get_uint32(labels, label)
        at, label = aligned(put_bytes(out, at, labels, label, next_label), 8), next_label
        put_float64(out, at, scores[row])
        at = _put_place(out, at + 8, boxes[row])
        for i in range(3):
            for j in range(3):
                put_float64(out, at + 8 * (6 * i + j), covariances[row, i, j])
            put_float64(out, at + 8 * 7 * (3 + i), yaw_variances[row] if i == 2 else TILT_VARIANCE)
        at = _put_place(out, at + 36 * 8, boxes[row])
        for axis in range(3):
            put_float64(out, at + 8 * axis, boxes[row, 3 + axis])
        at = put_id(out, at + VECTOR_BYTES, ids[row])
    return out[:at]
