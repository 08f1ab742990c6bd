"""Tracks in metres from a bag or its replay, and their scores against the bag's ground truth."""

from dataclasses import replace
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.bags import topics, types
from rat_core.formats.bags.boxes import UNMATCHED, Refusals, has_id, match_frames
from rat_core.formats.bags.folder import bag_name
from rat_core.formats.bags.sequence import read_sequence
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.benchmarks.kitti_sensors import CAMERA, LIDAR
from rat_core.formats.messages.cdr import printable, read_header
from rat_core.formats.messages.detectors import read_detections_3d
from rat_core.formats.messages.geometry import read_camera_info
from rat_core.formats.sensors import Sensor
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import DISTANCE, RIG
from rat_core.formats.table import BoxTable
from rat_core.stream.bag import sequence_info
from rat_core.stream.detections import DetectionFrame
from rat_core.stream.status import Status
from rat_core.stream.transforms import TransformBuffer
from rat_core.tracking.fusion.report import Tracks3D

Frames = dict[int, BoxTable]  # by stamp (ns)


class TrackRecorder:
    """Keeps the tracks after each stamp's last sensor, as `track_sensors` does."""

    def __init__(self) -> None:
        self.frames: Frames = {}
        self._stamp_ns: int | None = None
        self._image_boxes: dict[int, np.ndarray] = {}
        self._ranged: list[int] = []

    def add(self, frame: DetectionFrame, tracks: Tracks3D) -> None:
        if frame.stamp_ns != self._stamp_ns:
            self._stamp_ns, self._image_boxes, self._ranged = frame.stamp_ns, {}, []
        rows = tracks.detection_indices
        matched = tracks.ids[rows >= 0].tolist()
        if frame.in_metres:
            self._ranged += matched
        else:
            self._image_boxes.update(zip(matched, frame.boxes[rows[rows >= 0]], strict=True))
        seen: list[Any] = [
            self._image_boxes.get(each, (np.nan,) * 4) for each in tracks.ids.tolist()
        ]
        extras = {"velocities": tracks.velocities, "image_boxes": np.reshape(seen, (-1, 4))}
        extras["ranged"] = np.isin(tracks.ids, self._ranged)
        self.frames[frame.stamp_ns] = _table(tracks, tracks.ids, extras)


def read_frames(bag: BagReader, topic: str) -> Frames:
    """The boxes with ids on a `Detection3DArray` topic.

    The node's `track_points` beside it give velocities, and hidden tracks to leave out.
    """
    frames: Frames = {}
    numbers: dict[str, int] = {}
    refusals = Refusals(bag, topic)
    points = read_points(bag, topic.removesuffix("tracks_3d") + "track_points")
    for _, _, data in bag.messages([topic]):
        try:
            message = read_detections_3d(data, with_ids=True)
        except InputError as error:
            refusals.add(error)
            continue
        assert message.ids is not None
        ids = [
            int(name) if name.isdecimal() and len(name) < 16
            else numbers.setdefault(name, 10**16 + len(numbers))
            for name in message.ids.tolist()
        ]  # fmt: skip
        table, kept = _table(message, ids, {}), has_id(message.ids)
        if points:
            cloud = points.get(message.header.stamp_ns)
            if cloud is None or cloud["id"].tolist() != ids:
                continue  # the next sensor's answer has the same stamp
            velocities = np.column_stack([cloud[name] for name in ("vx", "vy", "vz")])
            table = replace(table, extras={"velocities": velocities.astype(float)})
            kept &= cloud["hidden"] == 0
        frames[message.header.stamp_ns] = table[kept]
    refusals.report(readable=len(frames))
    return frames


def read_points(bag: BagReader, topic: str) -> dict[int, np.ndarray]:
    """The last of the node's `track_points` at each stamp (ns), as structured arrays."""
    points = {}
    for _, _, data in bag.messages([topic]):
        cloud: Any = types.typestore().deserialize_cdr(data, bag.topics[topic])
        layout = [(f.name, "<u4" if f.datatype == f.UINT32 else "<f4") for f in cloud.fields]
        if "hidden" in dict(layout):
            points[read_header(data).stamp_ns] = cloud.data.view(layout)
    return points


def measure_frames(bag: BagReader, truth: str, frames: Frames) -> dict[str, Any]:
    """Score tracks by ground distance or, for a bag that was converted from KITTI, by its rules."""
    from rat_core.evaluation.scoring import measure  # the eval extra; unscored replay needs none

    info = sequence_info(bag)
    if info.get("benchmark") == "KITTI" and "sensors" in info and truth == topics.TRUTH_3D:
        sequence = _kitti_sequence(bag)
    else:
        sequence = _rig_sequence(bag, truth, frames, info.get("distance", DISTANCE))
    return measure(sequence, on_sequence(frames, sequence))


def on_sequence(frames: Frames, sequence: Sequence) -> BoxTable:
    """The boxes whose stamps are a sequence's, on its frames."""
    indices = match_frames(np.array(list(frames)) / 10**9, sequence.times, 1e-6).tolist()
    tables = [
        replace(table, frames=np.full(len(table), index))
        for index, table in sorted(zip(indices, frames.values(), strict=True), key=lambda p: p[0])
        if index != UNMATCHED
    ]
    return BoxTable.concatenate(tables) if tables else BoxTable.build(boxes=np.empty((0, 7)))


def _table(rows: Any, ids: Any, extras: dict[str, np.ndarray]) -> BoxTable:
    classes = [printable(label or "") for label in rows.classes.tolist()]
    return BoxTable.build(
        np.zeros(len(classes), int), rows.boxes, rows.scores, ids, classes, extras
    )


def _rig_sequence(bag: BagReader, topic: str, tracks: Frames, distance: float) -> Sequence:
    truth = read_frames(bag, topic)
    stamps_ns = np.array(sorted({*truth, *tracks}))
    answered = np.flatnonzero(np.isin(stamps_ns, list(tracks)))
    sequence = Sequence(
        bag_name(bag.path),
        len(stamps_ns),
        stamps_ns / 10**9,
        benchmark=RIG,
        labelled=np.isin(stamps_ns, list(truth)),
        sensors=(Sensor("tracks", answered, np.tile(np.eye(4), (len(answered), 1, 1))),),
        distance=distance,
    )
    table = on_sequence(truth, sequence)
    return replace(sequence, truth=replace(table, scores=np.ones(len(table))))


def _kitti_sequence(bag: BagReader) -> Sequence:
    """KITTI is scored in its camera's image, so this has that camera and both sensors' poses."""
    sequence, transforms = read_sequence(bag, None, topics.TRUTH), TransformBuffer(Status())
    camera, poses = None, []
    for topic, _, data in bag.messages([topics.TF, f"/{CAMERA}/camera_info"]):
        if topic == topics.TF:
            transforms.receive("tf", data)
        else:
            camera, stamp = camera or read_camera_info(data, False)[0], read_header(data).seconds
            poses.append([transforms.lookup("odom", name, stamp) for name in (LIDAR, CAMERA)])
    if len(poses) != sequence.length or any(pose is None for pair in poses for pose in pair):
        raise InputError(f"{bag.path} lacks the TF or camera_info of some of KITTI's frames")
    (lidar, optical), frames = np.swapaxes(np.array(poses), 0, 1), np.arange(sequence.length)
    sensors = Sensor(LIDAR, frames, lidar), Sensor(CAMERA, frames, optical, None, camera)
    return replace(sequence, sensors=sensors)
