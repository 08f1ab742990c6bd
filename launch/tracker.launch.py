"""Start one tracker and, given a UEANet model, the detector that feeds it from a camera."""

from pathlib import Path, PurePosixPath

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from rat_core.formats.config import NODE_NAME, require_section

SHIPPED = Path(get_package_share_directory("rat_tracker_ros"), "config")
TOPICS = {
    "detections": "Input: vision_msgs/Detection2DArray",
    "tracks": "Output: vision_msgs/Detection2DArray",
    "image": "Optional input: sensor_msgs/Image or CompressedImage",
    "camera_info": "Optional input, for metric output: sensor_msgs/CameraInfo",
    "embeddings": "Optional input: a 32FC1 sensor_msgs/Image with a row per detection",
    "/tf": "Optional input: transforms that change",
    "/tf_static": "Optional input: fixed transforms",
}
# These are empty by default, as a value would override the config file and a parent launch file.
OPTIONS = {
    "namespace": "Namespace of the node and of its relative topics",
    "config": "Parameter file; empty for the package's config/tracker.yaml",
    "use_sim_time": "true to take the time from /clock; empty leaves the parameter as it is",
    "first_id": "The lowest track id; empty leaves the parameter as it is",
    "ueanet": "A model from `rat train ueanet`: detect in `image`, and track with it",
}


def nodes(context: LaunchContext) -> list[Node]:
    given = {name: LaunchConfiguration(name).perform(context) for name in OPTIONS}
    overrides = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, kind in (("use_sim_time", bool), ("first_id", int))
        if given[name]
    }
    if given["config"]:
        config = Path(given["config"]).expanduser()
        parent = context.launch_configurations.get("ros_namespace", "")
        require_section(config, str(PurePosixPath("/", parent, given["namespace"], NODE_NAME)))
        files, defaults = [config], []
    else:  # ROS arguments come before a parent's parameters, and so give way to them
        files, defaults = [], ["--params-file", str(SHIPPED / "tracker.yaml")]
    shared = {
        "namespace": given["namespace"],
        "remappings": [(topic, LaunchConfiguration(topic.lstrip("/"))) for topic in TOPICS],
        "ros_arguments": defaults,
    }

    def node(executable: str, **values: object) -> Node:
        return Node(
            package="rat_tracker_ros",
            executable=executable,
            parameters=[*files, *filter(None, [overrides | values])],
            output="screen",
            **shared,
        )

    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(SHIPPED / "tracker.rviz")],
        parameters=[*files, *filter(None, [overrides])],
        condition=IfCondition(LaunchConfiguration("rviz")),
        **shared,
    )
    if not given["ueanet"]:
        return [node("tracker_node"), rviz]
    model = ParameterValue(LaunchConfiguration("ueanet"), value_type=str)
    # The detector sends the embeddings, so the tracker need not load the network to make them.
    tracker = node("tracker_node", preset="ueanet", model=model, appearance="none")
    return [tracker, node("detector_node", model=model), rviz]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        *((topic.lstrip("/"), topic, description) for topic, description in TOPICS.items()),
        *((name, "", description) for name, description in OPTIONS.items()),
        ("rviz", "false", "Show the tracks in RViz"),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    # The group keeps these defaults from reaching the rest of a parent launch file.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=nodes)])])
