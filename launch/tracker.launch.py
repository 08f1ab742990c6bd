"""Start one tracker and, given a model, the detector that feeds it from a camera."""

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
DETECTING = [
    ("detector", "", "An ONNX export of YOLO, YOLOX, DETR or RT-DETR, to detect in `image`"),
    ("classes", "", "The only classes of the detector to track, as in person,car"),
    ("ueanet", "", "A model from `rat train ueanet`: detect in `image`, and track with it"),
]


def nodes(context: LaunchContext) -> list[Node]:
    maker = NodeMaker(context, "tracker", "tracker.yaml", TOPICS)
    rviz = maker.rviz("tracker.rviz")
    given = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name, _, _ in DETECTING
        if LaunchConfiguration(name).perform(context)
    }
    if {"detector", "ueanet"} <= set(given):
        raise ValueError("detector and ueanet both name a detector; give one")
    if not (model := given.get("detector") or given.get("ueanet")):
        return [maker.node("tracker_node"), rviz]
    # A UEANet sends the embeddings, so the tracker need not load the network to make them.
    own = {"preset": "ueanet", "model": model, "appearance": "none"} if "ueanet" in given else {}
    classes = {"classes": given["classes"]} if "classes" in given else {}
    detector = maker.node("detector_node", {"model": model, **classes})
    return [maker.node("tracker_node", own), detector, rviz]


def generate_launch_description() -> LaunchDescription:
    return describe(nodes, TOPICS, [*OPTIONS, *DETECTING])
