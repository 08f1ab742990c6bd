"""The plain rclpy nodes that the tracker's node is compared with.

python benchmarks/node_peers.py NODE [the peers' site-packages]
"""

import sys
from contextlib import suppress

import numpy as np
import rclpy
from contenders import PYX_SETTINGS
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose


def typed_node() -> Node:
    """The node that one would write in an afternoon."""
    from pyxtrackers import BYTETracker

    node, tracker = Node("peer"), BYTETracker(**PYX_SETTINGS)
    publisher = node.create_publisher(Detection2DArray, "tracks", 10)

    def track(message: Detection2DArray) -> None:
        rows = []
        for detection in message.detections:
            box, score = detection.bbox, detection.results[0].hypothesis.score
            x, y, dx, dy = (
                box.center.position.x,
                box.center.position.y,
                box.size_x / 2,
                box.size_y / 2,
            )
            rows.append((x - dx, y - dy, x + dx, y + dy, score))
        answer = Detection2DArray(header=message.header)
        for x1, y1, x2, y2, track_id in tracker.update(np.array(rows)).tolist():
            out = Detection2D(header=message.header, id=str(int(track_id)))
            out.results = [ObjectHypothesisWithPose()]
            out.bbox.center.position.x, out.bbox.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            out.bbox.size_x, out.bbox.size_y = x2 - x1, y2 - y1
            answer.detections.append(out)
        publisher.publish(answer)

    node.create_subscription(Detection2DArray, "detections", track, 10)
    return node


def echo_node() -> Node:
    """What DDS and rclpy cost before any work is done."""
    node = Node("echo")
    publisher = node.create_publisher(Detection2DArray, "tracks", 10)
    node.create_subscription(Detection2DArray, "detections", publisher.publish, 10, raw=True)
    return node


def receiver_node() -> Node:
    """The echo, which also receives images as bytes and does nothing with them."""
    node = echo_node()
    node.create_subscription(Image, "image", len, 10, raw=True)
    return node


if __name__ == "__main__":
    _, name, *packages = remove_ros_args()
    sys.path += packages  # last, as only pyxtrackers is to come from there
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin({"typed": typed_node, "echo": echo_node, "receiver": receiver_node}[name]())
