"""The tracker as a lifecycle node: one camera's `detections` in, `tracks` out."""

from typing import Any

from rat_core.stream.camera_pipeline import CameraPipeline
from rat_core.stream.parameters import OPTIONS
from rat_core.stream.pipeline import Outputs
from rat_core.stream.status import Status
from rat_tracker_ros import process
from rat_tracker_ros.inputs.images import convert_colour
from rat_tracker_ros.lifecycle import PipelineNode
from rat_tracker_ros.outputs.publishers import OUTPUTS


class TrackerNode(PipelineNode):
    """Runs a `CameraPipeline`. `node_options` are those of `rclpy.node.Node`."""

    def __init__(self, **node_options: Any) -> None:
        super().__init__("tracker", OPTIONS, **node_options)

    def list_outputs(self) -> dict[str, tuple[type, int]]:
        return OUTPUTS

    def build_pipeline(self, outputs: Outputs, status: Status) -> CameraPipeline:
        frame = f"{self.get_fully_qualified_name()}/camera"
        pipeline = CameraPipeline(
            self.options, outputs, status, convert_colour=convert_colour, default_frame=frame
        )
        pipeline.warm_up()
        return pipeline


def main() -> None:
    process.run("tracker_node", lambda: process.serve(TrackerNode()))


if __name__ == "__main__":
    main()
