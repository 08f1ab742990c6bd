"""Every type of detections message, read from its CDR bytes into `Detections`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rat_core.formats.messages import object_kernels
from rat_core.formats.messages.cdr import (
    MAX_DETECTIONS,
    PREAMBLE,
    Detections,
    Header,
    Writer,
    damaged,
    pack_header,
    read_detections,
    split_array,
    texts,
)
from rat_core.formats.messages.labels import CLASS_NAMES
from rat_core.formats.messages.types import (
    AUTOWARE_FEATURE_TYPE,
    AUTOWARE_TYPE,
    DETECTIONS_3D_TYPE,
    DETECTIONS_TYPE,
    YOLO_TYPE,
)

_AUTOWARE_CLASSES = np.array([None, *CLASS_NAMES[1:], *[None] * (256 - len(CLASS_NAMES))], object)


def read_detections_3d(
    data: bytes, limit: int = MAX_DETECTIONS, *, with_ids: bool = False
) -> Detections:
    """Parse a `Detection3DArray`. Like every reader, it refuses a bad message with `InputError`."""
    header, count, at = split_array(data, limit)
    boxes, quaternions, scores = np.empty((count, 7)), np.empty((count, 4)), np.empty(count)
    (labels, ids), stamps_ns = np.empty((2, count, 2), np.int64), np.empty(count, np.int64)
    rows = boxes, quaternions, scores, labels, ids, stamps_ns
    _require_whole(data, object_kernels.read_rows_3d(data, at, *rows))
    stamp_ns = 0 if header.stamp_ns else int(stamps_ns.max(initial=0))
    names = texts(data, ids) if with_ids else None
    classes = texts(data, labels)
    return Detections(header, boxes, scores, classes, stamp_ns, names, quaternions=quaternions)


def read_autoware(
    data: bytes, limit: int = MAX_DETECTIONS, *, features: bool = False
) -> Detections:
    """Parse `DetectedObjects` or, with `features`, `DetectedObjectsWithFeature`.

    The second gives image boxes, unless it has objects and no region of interest, as from a lidar.
    """
    header, count, at = split_array(data, limit)
    boxes, quaternions, scores = np.empty((count, 7)), np.empty((count, 4)), np.empty(count)
    labels, oriented = np.empty(count, np.int64), np.empty(count, bool)
    velocities, image_boxes = np.full((count, 2), np.nan), np.empty((count * features, 4))
    rows = boxes, quaternions, scores, labels, oriented, velocities, image_boxes
    _require_whole(data, object_kernels.read_autoware_rows(data, at, *rows))
    classes = _AUTOWARE_CLASSES[labels]
    if features and (image_boxes.any() or not count):
        return Detections(header, image_boxes, scores, classes, 0)
    known = quaternions if oriented.any() or not count else None
    return Detections(header, boxes, scores, classes, 0, quaternions=known, velocities=velocities)


def read_yolo(data: bytes, limit: int = MAX_DETECTIONS) -> Detections:
    """Parse yolo_ros's `DetectionArray`, with the centres of its 3D boxes if it has any."""
    header, count, at = split_array(data, limit)
    boxes, scores, numbers = np.empty((count, 4)), np.empty(count), np.empty(count, np.int64)
    rotations, positions = np.zeros((2, count, 3))
    labels, frames = np.empty((2, count, 2), np.int64)
    rows = boxes, rotations, scores, numbers, labels, positions, frames
    _require_whole(data, object_kernels.read_yolo_rows(data, at, *rows))
    classes, frame_ids = texts(data, labels), texts(data, frames)
    if (unnamed := classes == "").any():
        classes[unnamed] = numbers[unnamed].astype(str).tolist()
    message = Detections(
        header, boxes, scores, classes, 0, rotations=rotations if rotations.any() else None
    )
    if frame_id := next(filter(None, frame_ids), ""):
        positions[(frame_ids != frame_id) | ~positions.any(axis=1)] = np.nan
        return message._replace(positions=positions, positions_frame=frame_id.lstrip("/"))
    return message


READERS: dict[str, Callable[[bytes, int], Detections]] = {
    DETECTIONS_TYPE: read_detections,
    DETECTIONS_3D_TYPE: read_detections_3d,
    AUTOWARE_TYPE: read_autoware,
    AUTOWARE_FEATURE_TYPE: partial(read_autoware, features=True),
    YOLO_TYPE: read_yolo,
}


def warm_up_reader(kind: str) -> None:
    """Compile a type's reader, or load it from the cache, so that its first message is not slow."""
    fields = Writer(pack_header(Header(0)))
    fields.put(bytes(4))
    READERS[kind](fields.message(), 0)
    object_kernels.read_positions(PREAMBLE, np.zeros(0, np.int64))


def _require_whole(data: bytes, end: int) -> None:
    if end > len(data):
        raise damaged()
