"""Start a tracker in each camera's namespace, with ids that do not collide."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    IncludeLaunchDescription,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration

from rat_tracker_ros.launching import describe

IDS_PER_CAMERA = 100_000_000
MAX_CAMERAS = 2**32 // IDS_PER_CAMERA  # a point cloud's id field has 32 bits
TRACKER = Path(__file__).with_name("tracker.launch.py")
# Each tracker inherits these.
ARGUMENTS = [
    *(
        (topic, topic, "Its name within each namespace")
        for topic in ("detections", "image", "camera_info", "embeddings")
    ),
    ("detector", "", "An ONNX detector, of which each camera runs its own copy"),
    ("classes", "", "The only classes of the detector to track, as in person,car"),
    ("tf", "/tf", "Transforms that change"),
    ("tf_static", "/tf_static", "Fixed transforms"),
    ("config", "", "Parameter file; empty for the package's config/tracker.yaml"),
    ("use_sim_time", "", "true to take the time from /clock; empty leaves the parameter as it is"),
]


def trackers(context: LaunchContext) -> list[IncludeLaunchDescription]:
    cameras = LaunchConfiguration("cameras").perform(context).replace(",", " ").split()
    if not 0 < len({name.strip("/") for name in cameras}) == len(cameras) <= MAX_CAMERAS:
        raise ValueError(f"cameras must be 1 to {MAX_CAMERAS} different names, not {cameras}")
    fixed = {"tracks": "tracks", "ueanet": "", "rviz": "false"}  # whatever a parent has set
    return [
        IncludeLaunchDescription(
            PythonLaunchDescriptionSource(str(TRACKER)),
            launch_arguments=[
                ("namespace", camera),
                ("first_id", str(index * IDS_PER_CAMERA + 1)),
                *fixed.items(),
            ],
        )
        for index, camera in enumerate(cameras)
    ]


def generate_launch_description() -> LaunchDescription:
    return describe(
        trackers, {}, [("cameras", None, "Their namespaces, as in front,rear"), *ARGUMENTS]
    )
