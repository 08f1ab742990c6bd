"""The camera's calibration and pose, from `camera_info`, TF and the node's parameters."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage

from rat_core.errors import InputError
from rat_core.formats.messages.cdr import without_stamp
from rat_core.geometry.camera import Camera
from rat_core.geometry.poses import PoseTree, ground_below_camera, pose_matrix
from rat_tracker_ros.subscription import NO_SUBSCRIPTION_EVENTS, AnyQosSubscription, latched

GROUND_FRAMES = ("base_footprint", "base_link")
LOWEST_CAMERA = 0.01  # metres
SKYWARD = np.sin(np.radians(60))


class View(NamedTuple):
    """How the camera saw the ground at one time."""

    camera: Camera
    ground_frame: str
    ground_from_camera: np.ndarray
    fixed_from_ground: np.ndarray | None  # None if TF does not say


def camera_from_info(info: CameraInfo, rectified: bool) -> Camera:
    """The camera of the published image: `info` describes it before cropping and binning."""
    matrix = np.array(info.p).reshape(3, 4)[:, :3] if rectified else np.array(info.k).reshape(3, 3)
    binning = np.array([max(info.binning_x, 1), max(info.binning_y, 1)])
    matrix[:2, 2] -= info.roi.x_offset, info.roi.y_offset
    matrix[:2] /= binning[:, None]
    width, height = (info.roi.width or info.width, info.roi.height or info.height) // binning
    if rectified:
        rotation = np.array(info.r).reshape(3, 3)
        return Camera(
            matrix, (width, height), rectification=rotation if rotation.any() else np.eye(3)
        )
    return Camera(matrix, (width, height), info.distortion_model or "plumb_bob", np.array(info.d))


@lru_cache(maxsize=1)
def _calibration(data: bytes, rectified: bool) -> tuple[Camera, str]:
    info = deserialize_message(data, CameraInfo)
    return camera_from_info(info, rectified), info.header.frame_id


def _require_optical(frame: str, upright_from_frame: np.ndarray) -> None:
    if upright_from_frame[2, 2] > SKYWARD:  # as with a frame that is x forward and z up
        raise InputError(f"TF has {frame!r} facing the sky; is it an optical frame, z forward?")


class GeometryFeed:
    def __init__(self, node: Node, options: Mapping[str, Any]) -> None:
        self._node, self._options = node, options
        self._info: bytes | None = None  # decoded only when it is used
        self._tree = PoseTree()
        self._info_input = AnyQosSubscription(node, CameraInfo, "camera_info", self._keep, depth=1)
        self._latched_info: Any = None
        self._tf_input: AnyQosSubscription | None = None
        self._static_input = node.create_subscription(
            TFMessage,
            "/tf_static",
            lambda message: self._add(message, static=True),
            latched(100),
            event_callbacks=NO_SUBSCRIPTION_EVENTS,
        )
        self._static_output: Any = None
        self._announced: tuple[str, float, float] | None = None

    @property
    def is_calibrated(self) -> bool:
        return self._info is not None

    def follow_tf(self, wanted: bool) -> None:
        """/tf is a busy topic, so it is heard only while it is of use."""
        if wanted and self._tf_input is None:
            self._tf_input = AnyQosSubscription(
                self._node, TFMessage, "/tf", self._on_tf, depth=100
            )
        elif not wanted and self._tf_input is not None:
            self._tf_input.close()
            self._tf_input = None

    def image_size(self) -> tuple[int, int] | None:
        info = self._info and deserialize_message(self._info, CameraInfo)
        return (info.width, info.height) if info and info.width and info.height else None

    def view(self, stamp: float, detections_frame: str) -> View:
        """The view at a ROS time in seconds. `InputError` says what is missing."""
        camera, optical = self._camera(detections_frame)
        fixed = self._options["ground.fixed_frame"]
        if self._options["camera.height"]:
            ground, ground_from_camera = self._ground_from_parameters(optical)
        else:
            ground, ground_from_camera = self._ground_from_tf(optical, fixed, stamp)
        fixed_from_camera = self._tree.lookup(fixed, optical, stamp)
        if fixed_from_camera is None:
            return View(camera, ground, ground_from_camera, None)
        fixed_from_ground = fixed_from_camera @ np.linalg.inv(ground_from_camera)
        return View(camera, ground, ground_from_camera, fixed_from_ground)

    def turn(
        self, before: float, after: float, detections_frame: str
    ) -> tuple[Camera, np.ndarray] | None:
        """The camera, and `after_from_before` for its rotation between two times, if TF has it."""
        camera, optical = self._camera(detections_frame)
        fixed = self._options["ground.fixed_frame"]
        first, second = (self._tree.lookup(fixed, optical, stamp) for stamp in (before, after))
        if first is None or second is None:
            return None
        _require_optical(optical, second)
        return camera, second[:3, :3].T @ first[:3, :3]

    def refresh(self) -> None:
        self._info_input.refresh()
        if self._tf_input is not None:
            self._tf_input.refresh()
        # A calibration that was published once, before this node started, must be asked for.
        if self._info is None and self._latched_info is None:
            offers = self._node.get_publishers_info_by_topic("camera_info")
            if any(o.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers):
                self._latched_info = self._node.create_subscription(
                    CameraInfo, "camera_info", self._keep, latched(1), raw=True
                )

    def close(self) -> None:
        self.follow_tf(False)
        self._info_input.close()
        self._node.destroy_subscription(self._static_input)
        self._node.destroy_subscription(self._latched_info)
        self._node.destroy_publisher(self._static_output)

    def _camera(self, detections_frame: str) -> tuple[Camera, str]:
        """The calibration and the optical frame's name, with all that has arrived taken in."""
        self._info_input.drain()
        if self._tf_input is not None:
            self._tf_input.drain()
        if self._info is None:
            raise InputError(f"nothing has come on {self._node.resolve_topic_name('camera_info')}")
        camera, frame_id = _calibration(self._info, self._options["camera.rectified"])
        unnamed = self._node.get_fully_qualified_name() + "/camera"
        return camera, (frame_id or detections_frame or unnamed).lstrip("/")

    def _ground_from_tf(self, optical: str, fixed: str, stamp: float) -> tuple[str, np.ndarray]:
        named = self._options["ground.frame"]
        choices = [named] if named else [*GROUND_FRAMES, fixed]
        ground = next((frame for frame in choices if self._tree.connected(frame, optical)), None)
        pose = self._tree.lookup(ground, optical, stamp) if ground else None
        if ground is None or pose is None:
            raise InputError(
                f"TF has no pose of {optical!r} in {ground or ' or '.join(choices)} at the "
                "detections' time; publish one, or set camera.height and camera.pitch"
            )
        if pose[2, 3] < LOWEST_CAMERA:
            raise InputError(f"TF puts {optical!r} on or under the ground, z = 0 of {ground!r}")
        _require_optical(optical, pose)
        return ground, pose

    def _ground_from_parameters(self, optical: str) -> tuple[str, np.ndarray]:
        ground = f"{optical}_ground"
        mounting = optical, self._options["camera.height"], self._options["camera.pitch"]
        translation, quaternion = ground_below_camera(*mounting[1:])
        if mounting != self._announced:  # so that others can use what is published in this frame
            link = TransformStamped(child_frame_id=ground)
            link.header.frame_id = optical
            move, turn = link.transform.translation, link.transform.rotation
            move.x, move.y, move.z = translation.tolist()
            turn.x, turn.y, turn.z, turn.w = quaternion.tolist()
            if self._static_output is None:
                self._static_output = self._node.create_publisher(
                    TFMessage, "/tf_static", latched(1)
                )
            self._static_output.publish(TFMessage(transforms=[link]))
            self._announced = mounting
        return ground, np.linalg.inv(pose_matrix(translation, quaternion))

    def _keep(self, data: bytes) -> None:
        """Without its stamp, so that one calibration is one string of bytes, decoded once."""
        self._info = without_stamp(data)

    def _on_tf(self, data: bytes) -> None:
        self._add(deserialize_message(data, TFMessage), static=False)

    def _add(self, message: TFMessage, static: bool) -> None:
        for link in message.transforms:
            stamp, move, turn = (
                link.header.stamp,
                link.transform.translation,
                link.transform.rotation,
            )
            self._tree.add(
                link.header.frame_id.lstrip("/"),
                link.child_frame_id.lstrip("/"),
                None if static else stamp.sec + stamp.nanosec / 1e9,
                np.array([move.x, move.y, move.z, turn.x, turn.y, turn.z, turn.w]),
            )
