"""A sequence's sensors as messages: detections, calibration, TF and the ground truth in metres."""

import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.bags import topics, types
from rat_core.formats.bags.images import write_jpeg
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.messages.cdr import Header, Writer, pack_header, pack_string, write_detections
from rat_core.formats.messages.geometry import Transform, write_transforms
from rat_core.formats.messages.images import write_image
from rat_core.formats.sensors import Sensor, SensorFrame
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG
from rat_core.formats.table import BoxTable
from rat_core.geometry.camera import Camera

FIXED_FRAME, VEHICLE_FRAME = "odom", "base_link"

Entry = tuple[int, str, str, bytes]  # the frame's index, the topic, its type, and the message


def describe_sensors(sequence: Sequence) -> dict[str, Any]:
    """For the bag's info message: which topics belong together, and how tracks are scored."""
    sensors = [
        {
            "name": sensor.name,
            "frame_id": _ros_name(sensor.name),
            "detections": None
            if sensor.detections is None
            else _detections_topic(sensor, sequence),
            "camera_info": sensor.camera and _topic(sensor.name, "camera_info"),
            "height": sensor.camera and sensor.camera.height,
        }
        for sensor in sequence.sensors
    ]
    frames = [FIXED_FRAME, VEHICLE_FRAME, *(sensor["frame_id"] for sensor in sensors)]
    if len(set(frames)) < len(frames):
        raise InputError(f"{sequence.name}: rename a sensor, as the TF frames would be {frames}")
    return {"fixed_frame": FIXED_FRAME, "distance": sequence.distance, "sensors": sensors}


def context_messages(sequence: Sequence, stamps_ns: list[int]) -> Iterator[Entry]:
    """Each frame's TF and calibrations. KITTI is scored in its camera, tracked or not."""
    is_kitti, rows = kitti_sensors.is_kitti(sequence), [0] * len(sequence.sensors)
    for index, stamp_ns in enumerate(stamps_ns):
        present = []
        for number, sensor in enumerate(sequence.sensors):
            if rows[number] < len(sensor.frames) and sensor.frames[rows[number]] == index:
                present.append((sensor, sensor.poses[rows[number]]))
                rows[number] += 1
        links = [(FIXED_FRAME, _ros_name(sensor.name), pose) for sensor, pose in present]
        if is_kitti:  # the vehicle's frame is on the road, under the lidar's
            vehicle = present[0][1].copy()
            vehicle[:, 3] = vehicle @ (0, 0, -kitti_sensors.CAMERA_HEIGHT, 1)
            mounts = [(VEHICLE_FRAME, name, np.linalg.solve(vehicle, p)) for _, name, p in links]
            links = [(FIXED_FRAME, VEHICLE_FRAME, vehicle), *mounts]
        if links:
            transforms = [Transform(a, b, sequence.times[index], _sample(p)) for a, b, p in links]
            yield index, topics.TF, types.TF_TYPE, write_transforms(transforms)
        for sensor, _ in present:
            if sensor.camera:
                info = camera_info_message(Header(stamp_ns, _ros_name(sensor.name)), sensor.camera)
                yield index, _topic(sensor.name, "camera_info"), types.CAMERA_INFO_TYPE, info


def sensor_messages(
    sequence: Sequence, stamps_ns: list[int], images: bool, depths: bool
) -> Iterator[Entry]:
    """Each frame's detections, after whatever goes with them, in the order of tracking."""
    tracked = [sensor for sensor in sequence.sensors if sensor.detections is not None]
    if not tracked:
        return
    names = {sensor.name: _detections_topic(sensor, sequence) for sensor in tracked}
    images = images and any(sensor.images for sensor in tracked)
    for frame in sequence.sensor_frames(images=images, depths=depths):
        header = Header(stamps_ns[frame.index], _ros_name(frame.sensor))
        for name, kind, data in _cues(header, frame):
            yield frame.index, _topic(frame.sensor, name), kind, data
        classes = [""] * len(frame.scores) if frame.classes is None else frame.classes.tolist()
        write = write_detections if frame.camera else detections_3d
        kind = types.DETECTIONS_TYPE if frame.camera else types.DETECTIONS_3D_TYPE
        data = write(header, frame.boxes, frame.scores, classes)
        yield frame.index, names[frame.sensor], kind, data


def truth_messages(sequence: Sequence, stamps_ns: list[int]) -> Iterator[Entry]:
    """The true objects of each labelled frame, in the fixed frame."""
    truth = (sequence if sequence.benchmark == RIG else kitti_sensors.as_rig(sequence)).truth
    frames: list[BoxTable] = [] if truth is None else truth.split(sequence.length)
    for index, rows in enumerate(frames):
        if sequence.labelled is None or sequence.labelled[index]:
            header = Header(stamps_ns[index], FIXED_FRAME)
            data = detections_3d(header, rows.boxes, rows.scores, rows.classes.tolist(), rows.ids)
            yield index, topics.TRUTH_3D, types.DETECTIONS_3D_TYPE, data


def _ros_name(name: str) -> str:
    plain = "_".join(re.findall("[A-Za-z0-9]+", name))
    return plain if plain[:1].isalpha() else f"sensor_{plain}"


def _topic(sensor: str, name: str) -> str:
    return f"/{_ros_name(sensor)}/{name}"


def _detections_topic(sensor: Sensor, sequence: Sequence) -> str:
    if sensor.camera:
        return _topic(sensor.name, "detections")
    alone = sum(table.in_metres for table in sequence.detection_tables) == 1
    return topics.DETECTIONS_3D if alone else _topic(sensor.name, "detections_3d")


def _cues(header: Header, frame: SensorFrame) -> Iterator[tuple[str, str, bytes]]:
    if "image" in frame.extras:
        jpeg = write_jpeg(header, frame.extras["image"])
        yield "image/compressed", types.COMPRESSED_IMAGE_TYPE, jpeg
    for name in ("depth", "embeddings"):
        if name in frame.extras:
            values = frame.extras[name].astype("<f4")
            yield name, types.IMAGE_TYPE, write_image(header, values, "32FC1")


def _sample(pose: np.ndarray) -> list[float]:
    from scipy.spatial.transform import Rotation  # slow to load, and reading does without it

    return [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]


def camera_info_message(header: Header, camera: Camera) -> bytes:
    fields, (width, height) = Writer(pack_header(header)), camera.size
    fields.put(struct.pack("<2I", height, width) + pack_string(camera.lens))
    distortion = camera.distortion if len(camera.distortion) else np.zeros(5)
    fields.put(struct.pack("<I", len(distortion)))
    matrices = distortion, camera.matrix, np.eye(3), camera.matrix @ np.eye(3, 4)  # D, K, R, P
    fields.put(np.concatenate(matrices, axis=None).astype("<f8").tobytes(), alignment=8)
    fields.put(struct.pack("<6I?", *[0] * 7))  # no binning and no region of interest
    return fields.message()


def detections_3d(
    header: Header, boxes: np.ndarray, scores: np.ndarray, classes: Any, ids: Any = None
) -> bytes:
    """Boxes (N, 7) as a serialised `Detection3DArray`."""
    zeros, half_yaws = np.zeros((len(boxes), 36)), boxes[:, 6] / 2
    poses = np.column_stack([boxes[:, :3], zeros[:, :2], np.sin(half_yaws), np.cos(half_yaws)])
    # The score, the pose with its covariance and the box are one run of float64 on the wire.
    numbers = np.column_stack([scores, poses, zeros, poses, boxes[:, 3:6]]).astype("<f8")
    fields = Writer(start := pack_header(header))
    fields.put(struct.pack("<I", len(boxes)))
    for row, label in enumerate(classes):
        fields.put(start)
        fields.put(struct.pack("<I", 1) + pack_string(label))
        fields.put(numbers[row].tobytes(), alignment=8)
        fields.put(pack_string("" if ids is None else int(ids[row])))
    return fields.message()
