"""Tracks in metres as CDR bytes: a `Detection3DArray`, and `PointCloud2` tables for a planner."""

import struct
import zlib
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from rat_core.formats.messages.cdr import PREAMBLE, Header, Writer, pack_header, pack_string
from rat_core.formats.messages.labels import label_of
from rat_core.formats.messages.object_kernels import write_rows_3d
from rat_core.geometry.forecast import Paths, Vehicle, predicted_paths, times_to_collision
from rat_core.tracking.fusion.report import Tracks3D

# Each covariance field's place in the matrix of x, y, z, vx, vy, vz.
COVARIANCE_FIELDS = {
    "var_x": (0, 0),
    "cov_xy": (0, 1),
    "var_y": (1, 1),
    "var_vx": (3, 3),
    "cov_vxvy": (3, 4),
    "var_vy": (4, 4),
}
_UINT32, _FLOAT32 = 6, 7  # sensor_msgs/PointField


class Obstacles(NamedTuple):
    """Tracks in metres, hidden ones too, in the frame and at the time of `header`."""

    header: Header
    tracks: Tracks3D
    seen_ids: np.ndarray  # of the tracks that some sensor saw in its latest frame
    horizon: float = 0.0  # s, of the predicted paths
    vehicle: Vehicle | None = None  # None if it is not known where that is

    @property
    def hidden(self) -> np.ndarray:
        seen = set(self.seen_ids.tolist())  # `np.isin` has a high fixed cost
        return np.array([each not in seen for each in self.tracks.ids.tolist()], bool)

    @property
    def bases(self) -> np.ndarray:
        """The height (N,) at which each box stands."""
        return self.tracks.boxes[:, 2] - self.tracks.boxes[:, 5] / 2

    @property
    def paths(self) -> Paths:
        tracks = self.tracks
        motion = tracks.velocities, tracks.turn_rates, tracks.covariances
        return predicted_paths(tracks.boxes, *motion, self.horizon)


def write_detections_3d(obstacles: Obstacles) -> bytes:
    """Serialise a `Detection3DArray`. Each detection's own stamp is when it was last seen."""
    header, tracks = obstacles.header, obstacles.tracks
    return write_rows_3d(
        PREAMBLE + pack_header(header),
        pack_string(header.frame_id),
        header.stamp_ns - np.rint(tracks.unseen * 1e9).astype(np.int64),
        tracks.boxes,
        tracks.covariances,
        tracks.yaw_variances,
        tracks.scores,
        b"".join(map(pack_string, tracks.classes.tolist())),
        tracks.ids,
    ).tobytes()


def write_point_cloud(obstacles: Obstacles) -> bytes:
    """Serialise a `PointCloud2` with a point per track, which holds all that is known of it."""
    tracks, classes = obstacles.tracks, obstacles.tracks.classes.tolist()
    (x, y, _, length, width, height, yaw), (vx, vy, vz) = tracks.boxes.T, tracks.velocities.T
    columns = {"x": x, "y": y, "z": obstacles.bases, "vx": vx, "vy": vy, "vz": vz}
    columns["unseen"] = tracks.unseen
    columns |= {name: tracks.covariances[:, i, j] for name, (i, j) in COVARIANCE_FIELDS.items()}
    columns |= {"id": tracks.ids, "length": length, "width": width, "height": height, "yaw": yaw}
    columns |= {
        "var_yaw": tracks.yaw_variances,
        "turn_rate": tracks.turn_rates,
        "confidence": tracks.confidences,
        "time_to_collision": times_to_collision(tracks.boxes, tracks.velocities, obstacles.vehicle),
        "class_id": np.array(list(map(_class_number, classes)), np.int64),
        "label": np.array(list(map(label_of, classes)), np.int64),
        "still": tracks.still,
        "hidden": obstacles.hidden,
    }
    return _write_table(obstacles.header, columns)


def write_paths(obstacles: Obstacles) -> bytes:
    """Serialise a `PointCloud2` with each track's predicted places, in order of time."""
    times, places, covariances = obstacles.paths
    (x, y, yaw), steps = places.reshape(-1, 3).T, len(times)
    columns = {"x": x, "y": y, "z": obstacles.bases.repeat(steps), "yaw": yaw}
    columns |= {"time": np.tile(times, len(places)), "id": obstacles.tracks.ids.repeat(steps)}
    for name, (i, j) in list(COVARIANCE_FIELDS.items())[:3]:
        columns[name] = covariances[:, :, i, j].ravel()
    return _write_table(obstacles.header, columns)


@lru_cache(maxsize=1024)
def _class_number(name: str | None) -> int:
    """A point cloud holds no text, so a class that is not a number becomes its CRC-32."""
    if name and name.isdecimal() and len(name) < 10:
        return int(name)
    return zlib.crc32(pack_string(name)[4:-1]) if name else 2**32 - 1


def _write_table(header: Header, columns: Mapping[str, np.ndarray]) -> bytes:
    """Columns of floats become float32 fields, and the others uint32."""
    layout, description = _layout(tuple((n, c.dtype.kind == "f") for n, c in columns.items()))
    points, fields = np.empty(len(columns["id"]), layout), Writer(pack_header(header))
    for name, values in columns.items():
        points[name] = values
    fields.put(struct.pack("<3I", 1, len(points), len(columns)) + description)  # height, width
    # is_bigendian, point_step, row_step, data, is_dense
    fields.put(struct.pack("<?3x3I", False, points.itemsize, points.nbytes, points.nbytes))
    fields.put(points.tobytes() + b"\1")
    return fields.message()


@cache
def _layout(columns: tuple[tuple[str, bool], ...]) -> tuple[np.dtype, bytes]:
    """A point's type and its serialised `PointField`s, from each name and whether it is a float."""
    fields = Writer()
    for index, (name, is_float) in enumerate(columns):
        fields.put(pack_string(name))
        fields.put(struct.pack("<IB3xI", 4 * index, _FLOAT32 if is_float else _UINT32, 1))
    return np.dtype([(name, "<f4" if is_float else "<u4") for name, is_float in columns]), bytes(
        fields
    )
