"""Start the tracker in metres in the place of autoware_multi_object_tracker."""

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

from rat_tracker_ros.launching import OPTIONS, TF_TOPICS, NodeMaker, describe

RECOGNITION = "/perception/object_recognition"
# The node's topic, and its argument's default and description.
OBJECTS = {
    "detected_objects": (f"{RECOGNITION}/detection/objects", "Input: DetectedObjects"),
    "tracked_objects": (f"{RECOGNITION}/tracking/objects", "Output: TrackedObjects"),
}


def nodes(context: LaunchContext) -> list[Node]:
    maker = NodeMaker(context, "fusion", "autoware.yaml", [*OBJECTS, *TF_TOPICS], is_base=True)
    return [maker.node("fusion_node"), maker.rviz("fusion.rviz")]


def generate_launch_description() -> LaunchDescription:
    objects = [(name, *details) for name, details in OBJECTS.items()]
    return describe(nodes, TF_TOPICS, [*objects, *OPTIONS])
