"""The message types that bags are written with, known without a ROS install."""

from functools import cache

from rosbags.interfaces import Connection
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from rat_core.formats.messages.types import DETECTIONS_3D_TYPE as DETECTIONS_3D_TYPE
from rat_core.formats.messages.types import DETECTIONS_TYPE as DETECTIONS_TYPE

IMAGE_TYPE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPE = "tf2_msgs/msg/TFMessage"
TEXT_TYPE = "std_msgs/msg/String"

_UNKNOWN_HASH = "RIHS01_" + "0" * 64  # rosbags writes no topic without one

# vision_msgs 4, as in Humble and later; rosbags knows only the core packages.
_VISION_MSGS = {
    "Point2D": ["float64 x", "float64 y"],
    "Pose2D": ["Point2D position", "float64 theta"],
    "BoundingBox2D": ["Pose2D center", "float64 size_x", "float64 size_y"],
    "ObjectHypothesis": ["string class_id", "float64 score"],
    "ObjectHypothesisWithPose": [
        "ObjectHypothesis hypothesis",
        "geometry_msgs/PoseWithCovariance pose",
    ],
    "Detection2D": [
        "std_msgs/Header header",
        "ObjectHypothesisWithPose[] results",
        "BoundingBox2D bbox",
        "string id",
    ],
    "Detection2DArray": ["std_msgs/Header header", "Detection2D[] detections"],
    "BoundingBox3D": ["geometry_msgs/Pose center", "geometry_msgs/Vector3 size"],
    "Detection3D": [
        "std_msgs/Header header",
        "ObjectHypothesisWithPose[] results",
        "BoundingBox3D bbox",
        "string id",
    ],
    "Detection3DArray": ["std_msgs/Header header", "Detection3D[] detections"],
}


@cache
def typestore() -> Typestore:
    """ROS 2's core types and the detection messages."""
    store = get_typestore(Stores.ROS2_JAZZY)
    types = {}
    for name, fields in _VISION_MSGS.items():
        types.update(get_types_from_msg("\n".join(fields), f"vision_msgs/msg/{name}"))
    store.register(types)
    return store


def describe(kind: str, like: Connection | None = None) -> tuple[str, str]:
    """A type's definition and hash: the recorded ones, else the built-in ones, else blanks."""
    # A bag has one definition per type, and tracks need today's even beside older detections.
    if like and like.msgdef.data and kind != DETECTIONS_TYPE:
        return like.msgdef.data, like.digest or _hash(kind, like.msgdef.data)
    store = typestore()
    if kind in store.fielddefs:
        return store.generate_msgdef(kind, ros_version=2)[0], store.hash_rihs01(kind)
    return "", _UNKNOWN_HASH


def _hash(kind: str, definition: str) -> str:
    store = get_typestore(Stores.EMPTY)
    try:
        store.register(get_types_from_msg(definition, kind))
        return store.hash_rihs01(kind)
    except (TypesysError, KeyError):  # IDL, or a definition that lacks its parts
        return _UNKNOWN_HASH
