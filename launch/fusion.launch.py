"""Start the tracker in metres, for the sensors that its parameter file lists."""

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

from rat_tracker_ros.launching import OPTIONS, TF_TOPICS, NodeMaker, describe

TOPICS = {
    "detections_3d": "Input, unless the parameter file lists other sensors",
    "tracks_3d": "Output: vision_msgs/Detection3DArray",
    **TF_TOPICS,
}


def nodes(context: LaunchContext) -> list[Node]:
    maker = NodeMaker(context, "fusion", "fusion.yaml", TOPICS)
    return [maker.node("fusion_node"), maker.rviz("fusion.rviz")]


def generate_launch_description() -> LaunchDescription:
    return describe(nodes, TOPICS, OPTIONS)
