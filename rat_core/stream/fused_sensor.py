"""One of the sensors that are fused: a camera, or a source of 3D boxes, as its messages show."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import printable
from rat_core.formats.messages.types import IMAGE_BOX_TYPES, METRIC_BOX_TYPES
from rat_core.geometry.camera import Camera
from rat_core.geometry.poses import rotation_rows
from rat_core.stream.camera import CameraSensor
from rat_core.stream.detections import DetectionFrame
from rat_core.stream.fusion_parameters import CAMERA_OPTIONS, TRUST, sensor_topics
from rat_core.stream.status import Status
from rat_core.stream.transforms import TransformBuffer
from rat_core.tracking.fusion.report import Tracks3D
from rat_core.tracking.tracker3d import Tracker3D

UPRIGHT = np.cos(np.radians(30))  # a frame whose z leans further has its boxes levelled


class FusedSensor(CameraSensor):
    """Gives a `Tracker3D` the frames of the sensor `name`. The rest is as for `CameraSensor`.

    Attributes:
        frame_id: Its frame in TF; empty until it has had a pose.
        tracker_name: Its name in the tracker, which takes one kind of box and pose under each.
        view: A camera's calibration and its latest pose in the fixed frame.
        doubt: When its latest frame came (ns), and why that does not show a clear road, or None.
    """

    types = (*METRIC_BOX_TYPES, *IMAGE_BOX_TYPES)

    def __init__(
        self, name: str, options: Mapping[str, Any], transforms: TransformBuffer, **keywords: Any
    ) -> None:
        own = {theirs: options[f"sensor.{name}.{key}"] for key, theirs in CAMERA_OPTIONS.items()}
        merged = ChainMap(own, options)  # type: ignore[arg-type]
        super().__init__(merged, transforms, Status(), default_frame="", **keywords)
        self.name, self.topics = name, sensor_topics(options, name)
        self.trust = {key: options[f"sensor.{name}.{key}"] for key in TRUST}
        self.frame_id, self.tracker_name = "", name
        self._levelling: np.ndarray | None = None  # its frame from a level one, if they differ
        self.view: tuple[Camera, np.ndarray] | None = None
        self.doubt: tuple[int, str | None] | None = None
        self.shares_calibration = False  # its camera_info is another sensor's too
        self._told: dict[str, dict[str, bool]] = {}  # the trust that the tracker has, by name

    @property
    def needs_ego_motion(self) -> bool:
        return False

    def read(self, data: bytes, received_ns: int) -> DetectionFrame:
        try:
            return super().read(data, received_ns)
        except InputError:
            self.doubt = received_ns, f"the messages of {self.name!r} are refused"
            raise

    def locate(self, frame: DetectionFrame) -> np.ndarray:
        """The sensor's pose (4, 4) in the fixed frame. `InputError` says what is missing."""
        fixed, own = (
            self.options["ground.fixed_frame"],
            printable(frame.header.frame_id).lstrip("/"),
        )
        camera, frame_id = None, own or self.frame_id
        # An empty `DetectedObjectsWithFeature` does not show whether a camera or a lidar sent it.
        if not frame.in_metres and (len(frame.scores) or self.view or not self.frame_id):
            camera, frame_id = self.calibration(frame)
            if self.shares_calibration and own not in ("", frame_id):
                raise InputError(
                    f"{self.topics['camera_info']} is for {frame_id!r}, not {own!r}; "
                    f"set sensor.{self.name}.camera_info"
                )
        self._transforms.watch(frame_id, only_if_watching=True)
        pose = self._transforms.lookup(fixed, frame_id, frame.stamp)
        if pose is None:
            raise InputError(
                f"TF has no pose of {frame_id!r} in {fixed!r} at the detections' time; "
                "publish one, or set ground.fixed_frame"
            )
        self.view = (self._camera_over_ground(frame, frame_id, pose), pose) if camera else None
        if frame_id != self.frame_id:
            self.frame_id, self._levelling = frame_id, _levelling(pose)
        return pose

    def update(self, tracker: Tracker3D, frame: DetectionFrame, pose: np.ndarray) -> Tracks3D:
        """Track a frame that has been located."""
        vehicle, name, trust = None, self.name, self.trust
        if self.view:
            name += " (camera)"
        elif self.frame_id == self.options["ground.fixed_frame"]:
            # Ranges and the field of view are the vehicle's, however far off the origin is.
            vehicle = self._transforms.lookup(
                self.frame_id, self.options["vehicle.frame"], frame.stamp
            )
            name += " (fixed frame)" * (vehicle is None)
        self.tracker_name = name
        if frame.in_metres and frame.quaternions is None:
            trust = trust | {"trusts_yaw": False}
        if self._told.get(name) != trust:
            tracker.configure_sensor(name, **trust)
            self._told[name] = trust
        shared: dict[str, Any] = {
            "scores": frame.scores,
            "stamp": frame.stamp,
            "classes": frame.classes,
        }
        if self.view:
            keywords: dict[str, Any] = shared | {
                "camera": self.view[0],
                "positions": self.positions(frame),
            }
            return self.track_with(
                self.cues(frame, None),
                lambda cues: tracker.update_camera(
                    frame.boxes, pose=pose, sensor=name, **keywords, **cues
                ),
            )
        boxes, velocities = frame.boxes.reshape(-1, 7), frame.velocities
        if (own_from_level := self._levelling if vehicle is None else vehicle) is not None:
            boxes, velocities = _moved(frame, np.linalg.inv(own_from_level))
            pose = pose @ own_from_level
        return tracker.update(boxes, pose=pose, sensor=name, velocities=velocities, **shared)

    def _camera_over_ground(self, frame: DetectionFrame, optical: str, pose: np.ndarray) -> Camera:
        """The calibration, with the camera's height unless the fixed frame gives the ground."""
        self.require_optical(optical, pose)
        height, fixed = self.options["camera.height"], self.options["ground.fixed_frame"]
        if not height:
            ground, ground_from_camera = self._ground_from_tf(optical, frame.stamp)
            height = 0.0 if ground == fixed else max(ground_from_camera[2, 3], 0.0)
        return self.calibration(frame, height)[0]


def _levelling(pose: np.ndarray) -> np.ndarray | None:
    """For a frame whose z is not up, such as an optical one: the pose in it of a level frame."""
    if pose[2, 2] > UPRIGHT:
        return None
    levelling = np.eye(4)
    levelling[:3, :3] = pose[:3, :3].T
    return levelling


def _moved(frame: DetectionFrame, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """A frame's boxes and velocities after `pose`. Each box's most upright axis is its height."""
    boxes, rotation = frame.boxes.reshape(-1, 7), pose[:3, :3]
    rows, turns = np.arange(len(boxes)), frame.quaternions
    with np.errstate(all="ignore"):  # bad rows become NaN, and the tracker drops them
        axes = np.tile(rotation, (len(boxes), 1, 1))
        if turns is not None:
            turns = np.where(turns.any(axis=1, keepdims=True), turns, (0, 0, 0, 1))
            axes = rotation @ np.moveaxis(np.array(rotation_rows(*turns.T)), 2, 0)
        up = np.nan_to_num(abs(axes[:, 2])).argmax(axis=1)
        order = np.array([[1, 2, 0], [0, 2, 1], [0, 1, 2]])[up]
        forward, sizes = axes[rows, :, order[:, 0]], np.take_along_axis(boxes[:, 3:6], order, 1)
        centres = boxes[:, :3] @ rotation.T + pose[:3, 3]
        velocities = None if frame.velocities is None else frame.velocities @ rotation[:, :2].T
        return np.column_stack(
            [centres, sizes, np.arctan2(forward[:, 1], forward[:, 0])]
        ), velocities
