"""The tracker in metres as a lifecycle node: several sensors' detections in, `tracks_3d` out."""

from typing import Any

from visualization_msgs.msg import ImageMarker

from rat_core.errors import InputError
from rat_core.formats.messages.autoware import TRACKED_OBJECTS_TYPE
from rat_core.stream.fusion_parameters import NODE_NAME, fusion_options, overlay_topic
from rat_core.stream.fusion_pipeline import FusionPipeline
from rat_core.stream.pipeline import METRIC_WRITERS, Outputs
from rat_core.stream.status import Status
from rat_tracker_ros import process
from rat_tracker_ros.inputs.images import convert_colour
from rat_tracker_ros.inputs.queue import MAX_MESSAGES
from rat_tracker_ros.inputs.subscription import message_class
from rat_tracker_ros.lifecycle import PipelineNode
from rat_tracker_ros.outputs.publishers import OUTPUTS


class FusionNode(PipelineNode):
    """Runs a `FusionPipeline`. `node_options` are those of `rclpy.node.Node`."""

    def __init__(self, **node_options: Any) -> None:
        super().__init__(NODE_NAME, fusion_options, **node_options)

    def list_outputs(self) -> dict[str, tuple[type, int]]:
        outputs = {topic: OUTPUTS[topic] for topic in METRIC_WRITERS}
        outputs |= {overlay_topic(name): (ImageMarker, 10) for name in self.options["sensors"]}
        if not self.options["output.autoware"]:
            return outputs | {"tracks_3d": (OUTPUTS["tracks_3d"][0], MAX_MESSAGES)}
        try:
            return {"tracked_objects": (message_class(TRACKED_OBJECTS_TYPE), 1), **outputs}
        except ImportError as error:
            raise InputError(f"output.autoware needs Autoware's messages: {error}") from None

    def build_pipeline(self, outputs: Outputs, status: Status) -> FusionPipeline:
        return FusionPipeline(self.options, outputs, status, convert_colour=convert_colour)


def main() -> None:
    process.run("fusion_node", lambda: process.serve(FusionNode()))


if __name__ == "__main__":
    main()
