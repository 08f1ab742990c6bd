"""The fusion node over DDS: its delay beside a typed rclpy node, and a whole rig on one core.

    python benchmarks/node_fusion.py    # two minutes

Both nodes run the same `Tracker3D`, each in its own process. The rig is six cameras at 30 Hz, each
with its camera_info, a lidar at 10 Hz, and TF at 100 Hz.
"""

import argparse
import os
import sys
import time
from contextlib import suppress
from functools import partial

import numpy as np
import rclpy
from node_probe import DEPTH, FUSION_NODE, NodeProbe, start_ros
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, PointCloud2
from tables import figure, heading, row
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import (
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    ObjectHypothesisWithPose,
)
from worker import in_turns, megabytes

from rat_core import Camera, Tracker3D
from rat_core.formats.bags.sensors import camera_info_message, detections_3d
from rat_core.formats.boxes3d import projected_boxes
from rat_core.formats.messages.cdr import Header, read_header, write_detections
from rat_core.formats.messages.geometry import Transform, write_transforms
from rat_core.geometry.poses import level_camera, pose_matrix

TOPICS = Detection3DArray, "detections_3d", "tracks_3d"
CAMERA = Camera(np.array([[900.0, 0, 640], [0, 900, 360], [0, 0, 1]]), (1280, 720))
CAMERAS, SPEED, START = 6, 10.0, 1000.0  # m/s, s


def typed_node() -> Node:
    """The node that one would write in an afternoon. It has no TF, and no covariances."""
    node, tracker = Node("typed"), Tracker3D()
    publisher = node.create_publisher(Detection3DArray, "tracks_3d", 10)

    def track(message: Detection3DArray) -> None:
        boxes, scores, classes = [], [], []
        for detection in message.detections:
            pose, size, best = detection.bbox.center, detection.bbox.size, detection.results[0]
            place, yaw = pose.position, 2 * np.arctan2(pose.orientation.z, pose.orientation.w)
            boxes.append((place.x, place.y, place.z, size.x, size.y, size.z, yaw))
            scores.append(best.hypothesis.score)
            classes.append(best.hypothesis.class_id)
        stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
        tracks = tracker.update(boxes, scores, stamp, classes=classes)
        answer = Detection3DArray(header=message.header)
        for number, box, label in zip(
            tracks.ids, tracks.boxes.tolist(), tracks.classes, strict=True
        ):
            out = Detection3D(
                header=message.header, id=str(number), results=[ObjectHypothesisWithPose()]
            )
            place, turn, size = out.bbox.center.position, out.bbox.center.orientation, out.bbox.size
            place.x, place.y, place.z, size.x, size.y, size.z, yaw = box
            turn.z, turn.w = np.sin(yaw / 2), np.cos(yaw / 2)
            out.results[0].hypothesis.class_id = label
            answer.detections.append(out)
        publisher.publish(answer)

    node.create_subscription(Detection3DArray, "detections_3d", track, 10)
    return node


def traffic(count: int, stamp: float) -> np.ndarray:
    """Boxes (N, 7) of cars on a grid around the vehicle, in its frame, as a detector finds them."""
    side, noise = int(np.ceil(count**0.5)), np.random.default_rng(round(1000 * stamp))
    lanes, places = np.divmod(np.arange(count), side)
    boxes = np.tile((0, 0, 0.75, 4.2, 1.8, 1.5, 0.0), (count, 1))
    boxes[:, 0] = 10 * (places - side / 2 + 0.5) + 2 * np.sin(stamp / 2 + lanes)
    boxes[:, 1] = 5 * (lanes - side // 2 + 0.5)
    return boxes + noise.normal(0, 0.03, boxes.shape)


def scan(count: int, stamp: float, frame_id: str) -> bytes:
    header = Header(round(stamp * 1e9), frame_id)
    return detections_3d(header, traffic(count, stamp), np.full(count, 0.9), ["car"] * count)


def delays(command: list[str], count: int, frames: int) -> list[float]:
    """The median and 99th percentile at 20 Hz and the CPU time a frame, in ms; and the MB."""
    messages, found = [scan(count, START + step / 10, "odom") for step in range(frames)], []
    with NodeProbe(command, *TOPICS) as probe:
        busy = probe.cpu_seconds()
        for message in messages:
            since = time.perf_counter()
            found.append(1000 * (probe.ask(message)[0] - since))
            time.sleep(max(since + 0.05 - time.perf_counter(), 0))
        cost = 1000 * (probe.cpu_seconds() - busy) / frames
        return [*np.percentile(found, [50, 99]), cost, megabytes("VmHWM", probe.process.pid)]


def rig_messages(count: int, seconds: float) -> list[tuple[float, str, bytes]]:
    """Each message's time from the start, topic and bytes."""
    messages = [
        (t, "detections_3d", scan(count, START + t, "base_link"))
        for t in np.arange(0, seconds, 0.1)
    ]
    mounts = []
    for number in range(CAMERAS):
        half_yaw, name = np.pi * number / CAMERAS, f"camera{number}"
        pose = pose_matrix((0, 0, 0), (0, 0, np.sin(half_yaw), np.cos(half_yaw))) @ level_camera(
            1.8
        )
        sample = *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()
        mounts.append(Transform("base_link", name, 0, sample))
        for t in np.arange(0.001 + number / 180, seconds, 1 / 30):
            header, inverses = Header(round((START + t) * 1e9), name), np.linalg.inv([pose] * count)
            boxes = projected_boxes(traffic(count, START + t), inverses, CAMERA)
            boxes = boxes[~np.isnan(boxes[:, 0])]
            found = write_detections(header, boxes, np.full(len(boxes), 0.9), ["car"] * len(boxes))
            messages.append((t - 0.03, f"{name}/camera_info", camera_info_message(header, CAMERA)))
            messages.append((t, f"{name}/detections", found))
    for t in np.arange(-1, seconds, 0.01):
        link = Transform("odom", "base_link", START + t, (SPEED * t, 0, 0, 0, 0, 0, 1))
        messages.append(
            (
                t,
                "tf",
                write_transforms([each._replace(stamp=START + t) for each in (link, *mounts)]),
            )
        )
    return sorted(messages)


def hold_rig(count: int, seconds: float, with_points: bool) -> list[str]:
    """How many detections were sent and answered, the delays in ms, a core's share, and MB."""
    messages = rig_messages(count, seconds)
    names = ["detections_3d", *(f"camera{number}/detections" for number in range(CAMERAS))]
    command = [*FUSION_NODE, "--ros-args", "-p", f"sensors:=[{','.join(names)}]"]
    kinds = {"tf": TFMessage, "camera_info": CameraInfo, "detections": Detection2DArray}
    with NodeProbe(command, *TOPICS) as probe:
        for thread in os.listdir(f"/proc/{probe.process.pid}/task"):
            os.sched_setaffinity(int(thread), {max(os.sched_getaffinity(0))})
        if with_points:
            probe.node.create_subscription(PointCloud2, "track_points", len, DEPTH, raw=True)
        publishers = {"detections_3d": probe.publisher}
        for topic in {topic for _, topic, _ in messages} - publishers.keys():
            kind = kinds[topic.rpartition("/")[2]]
            publishers[topic] = probe.node.create_publisher(kind, topic, DEPTH)
        probe.wait(lambda: all(each.get_subscription_count() for each in publishers.values()), 0.01)
        start, busy, sent = time.perf_counter() + 2, probe.cpu_seconds(), {}
        for t, topic, data in messages:
            probe.listen_until(start + t)
            if topic in names:
                sent[read_header(data).stamp_ns] = time.perf_counter()
            publishers[topic].publish(data)
        probe.listen_until(time.perf_counter() + 1)
        share = 100 * (probe.cpu_seconds() - busy) / seconds
        size = megabytes("VmHWM", probe.process.pid)
        came = {read_header(data).stamp_ns: moment for moment, data in reversed(probe.answers)}
    found = [1000 * (came[stamp] - sent[stamp]) for stamp in sent.keys() & came.keys()]
    return [
        f"{len(found):,} of {len(sent):,}",
        *map(figure, (*np.percentile(found, [50, 99]), share, size)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boxes", type=int, nargs="*", default=[20, 100, 1000])
    parser.add_argument("--objects", type=int, nargs="*", default=[30, 100], help="around the rig")
    parser.add_argument("--seconds", type=float, default=8, help="of each run")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--typed", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args(remove_ros_args()[1:])
    start_ros()
    if args.typed:
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(typed_node())
        return
    nodes = {"`fusion_node`": FUSION_NODE, "Typed rclpy": [sys.executable, __file__, "--typed"]}
    heading("Boxes", "Node", "p50 (ms)", "p99 (ms)", "CPU a frame (ms)", "Memory (MB)")
    for count in args.boxes:
        frames = round(20 * args.seconds * min(100 / count, 1))
        jobs = {name: partial(delays, command, count, frames) for name, command in nodes.items()}
        for name, figures in in_turns(jobs, args.repeats).items():
            row(count, name, *map(figure, figures))
    heading(
        "Objects", "Outputs", "Answered", "p50 (ms)", "p99 (ms)", "Of one core (%)", "Memory (MB)"
    )
    for count in args.objects:
        row(count, "`tracks_3d`", *hold_rig(count, args.seconds, with_points=False))
        row(count, "and `track_points`", *hold_rig(count, args.seconds, with_points=True))


if __name__ == "__main__":
    main()
