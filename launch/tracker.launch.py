"""Start one tracker and, given a UEANet model, the detector that feeds it from a camera."""

from launch import LaunchContext, LaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from rat_tracker_ros.launching import OPTIONS, TF_TOPICS, NodeMaker, describe

TOPICS = {
    "detections": "Input: vision_msgs/Detection2DArray, or yolo_ros's or Autoware's detections",
    "tracks": "Output: vision_msgs/Detection2DArray",
    "image": "Optional input: sensor_msgs/Image or CompressedImage",
    "camera_info": "Optional input, for metric output: sensor_msgs/CameraInfo",
    "embeddings": "Optional input: a 32FC1 sensor_msgs/Image with a row per detection",
    **TF_TOPICS,
}
UEANET = ("ueanet", "", "A model from `rat train ueanet`: detect in `image`, and track with it")


def nodes(context: LaunchContext) -> list[Node]:
    maker = NodeMaker(context, "tracker", "tracker.yaml", TOPICS)
    rviz = maker.rviz("tracker.rviz")
    if not LaunchConfiguration("ueanet").perform(context):
        return [maker.node("tracker_node"), rviz]
    model = ParameterValue(LaunchConfiguration("ueanet"), value_type=str)
    # The detector sends the embeddings, so the tracker need not load the network to make them.
    tracker = maker.node("tracker_node", {"preset": "ueanet", "model": model, "appearance": "none"})
    return [tracker, maker.node("detector_node", {"model": model}), rviz]


def generate_launch_description() -> LaunchDescription:
    return describe(nodes, TOPICS, [*OPTIONS, UEANET])
