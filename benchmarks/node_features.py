"""What each optional input and output costs in the live node, at a usual size and ten times that.

    python benchmarks/node_features.py [--only WORD ...]    # two minutes

The figure is the CPU time of a node's whole process, DDS included, for a frame at 30 Hz. Each use
has a process of its own, and they take turns. Then large images come well before their detections,
as they do from a slow detector, and the node counts how many it has used.
"""

import argparse
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from cases import messages_of
from node_probe import PEER_NODE, TRACKER_NODE, NodeProbe, start_ros
from sensor_msgs.msg import CameraInfo, Image
from tables import figure, growth, heading, row
from worker import in_turns, megabytes

from rat_core import Camera
from rat_core.formats.bags.sensors import camera_info_message
from rat_core.formats.messages.cdr import read_header
from rat_core.formats.messages.images import write_image
from rat_core.simulation.crowd import RATE, crowd
from rat_tracker_ros.outputs.publishers import OUTPUTS

BOXES, TURN = 30, 20  # frames in a turn
HD, FULL_HD = (1280, 720), (1920, 1080)
PAN = 4  # px a frame
LAG = 9  # frames by which slow detections follow their image
CAMERA = Camera([[1280, 0, 640], [0, 1280, 360], [0, 0, 1]], HD, distortion=[-0.1, 0.01, 0, 0, 0])
MOUNTING = ("camera.height:=10.0", "camera.pitch:=0.7", "camera_motion:=false")
PROFILE = Path(__file__).parent.parent / "config" / "large_images.xml"
DDS_NAME = "FASTRTPS" if os.environ.get("ROS_DISTRO") in ("humble", "jazzy") else "FASTDDS"
CAMERA_SETUPS = {
    "Fast DDS's defaults": {},
    f"With `{PROFILE.name}`": {f"{DDS_NAME}_DEFAULT_PROFILES_FILE": str(PROFILE.resolve())},
}


def tracker(*parameters: str) -> list[str]:
    return [*TRACKER_NODE, "--ros-args", *(word for p in parameters for word in ("-p", p)), "--"]


class Use(NamedTuple):
    command: list[str]
    output: str = ""
    encoding: str = ""  # of the images, if there are any


USES = {
    "`tracks` alone": Use(tracker()),
    "`preset: bytetrack`": Use(tracker("preset:=bytetrack")),
    "A plain node that only receives `image`": Use([*PEER_NODE, "receiver"], encoding="bgr8"),
    **{f"With `image`, {name}": Use(tracker(), encoding=name) for name in ("bgr8", "rgb8")},
    **{f"With `{topic}`": Use(tracker(*MOUNTING), topic) for topic in OUTPUTS if topic != "tracks"},
}


class Feed:
    """Shows a node a crowd that fills the view of a panning camera."""

    def __init__(self, probe: NodeProbe, use: Use, size: tuple[int, int] = HD) -> None:
        self._messages: list[bytes] = []
        self._size, self._start = size, 0.0
        texture = np.random.default_rng(0).integers(0, 255, (72, 128, 3), np.uint8)
        self._scenery, self._width = np.tile(cv2.resize(texture, size), (1, 2, 1)), size[0]
        self._probe, self._use, self._frame = probe, use, 0
        self._infos = probe.node.create_publisher(CameraInfo, "camera_info", 1)
        self._images = probe.node.create_publisher(Image, "image", 10)
        self._outputs: list[bytes] = []
        if topic := use.output:
            kind = OUTPUTS[topic][0]
            probe.node.create_subscription(kind, topic, self._outputs.append, 10, raw=True)

    def begin(self, count: int, frames: int) -> None:
        """Go on to a new crowd, long after the last one."""
        stream, self._frame, self._start = crowd(count, frames), 0, self._start + 1000
        scale = np.tile(self._size / stream[0][0].max(), 2)
        self._messages = messages_of([(scale * b, s, self._start + t) for b, s, t in stream])

    def cpu_per_frame(self) -> float:
        """In milliseconds, over the next `TURN` frames."""
        probe, before = self._probe, self._probe.cpu_seconds()
        for frame in range(self._frame, self._frame + TURN):
            since, message = time.perf_counter(), self._messages[frame]
            if self._use.output:
                self._infos.publish(camera_info_message(read_header(message), CAMERA))
            if self._use.encoding:
                self._show(frame)
            self._outputs.clear()
            probe.ask(message)
            if self._use.output and self._frame:
                probe.wait(lambda: self._outputs)
            probe.listen_until(since + 1 / RATE)
        self._frame += TURN
        return 1000 * (probe.cpu_seconds() - before) / TURN

    def run_behind(self) -> None:
        """Send every frame at its time, and its detections `LAG` frames later."""
        probe, count, start = self._probe, len(self._messages), time.perf_counter()
        for frame in range(count + LAG):
            probe.listen_until(start + frame / RATE)
            if frame < count:
                self._show(frame)
            if frame >= LAG:
                probe.publisher.publish(self._messages[frame - LAG])

    def _show(self, frame: int) -> None:
        left, header = PAN * frame % self._width, read_header(self._messages[frame])
        view = self._scenery[:, left : left + self._width]
        self._images.publish(write_image(header, view, self._use.encoding))


def costs(uses: dict[str, Use], counts: list[int], turns: int) -> Iterator[dict[str, float]]:
    """Each use's CPU time a frame, for each number of boxes."""
    with ExitStack() as stack:
        feeds = {}
        for name, use in uses.items():
            feeds[name] = Feed(probe := NodeProbe(use.command), use)
            stack.enter_context(probe)
        for count in counts:
            for feed in feeds.values():
                feed.begin(count, TURN * (turns + 1))
                feed.cpu_per_frame()  # tracks are confirmed, and libraries loaded
            yield in_turns({name: feed.cpu_per_frame for name, feed in feeds.items()}, turns)


def slow_detections(seconds: float, environment: dict[str, str]) -> list[str]:
    """The images used, the CPU time a frame and the memory. It needs a new process."""
    os.environ.update(environment)
    start_ros()
    use, frames = Use(tracker(), encoding="bgr8"), round(seconds * RATE)
    probe = NodeProbe(use.command)
    feed = Feed(probe, use, FULL_HD)
    feed.begin(BOXES, frames)
    with probe:
        before = probe.cpu_seconds()
        feed.run_behind()
        cost = 1000 * (probe.cpu_seconds() - before) / frames
        probe.follow_status()
        probe.listen_until(time.perf_counter() + 1)
        used = f"{probe.diagnostics().get('frames_with_image', 0)} of {frames}"
        return [used, figure(cost), figure(megabytes("VmHWM", probe.process.pid))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[""], help="words in the rows' titles")
    parser.add_argument("--boxes", type=int, nargs="+", default=[BOXES, 10 * BOXES])
    parser.add_argument("--turns", type=int, default=3, help=f"of {TURN} frames")
    parser.add_argument("--seconds", type=float, default=8, help="of the 1080p images")
    args = parser.parse_args()
    start_ros()
    if uses := {name: use for name, use in USES.items() if any(w in name for w in args.only)}:
        titles = ["The node's CPU ms a frame", *(f"{count} boxes" for count in args.boxes)]
        growth(titles, *costs(uses, args.boxes, args.turns))
    if any(word in "1080p" for word in args.only):
        title = f"1080p at 30 Hz, detections {1000 * LAG / RATE:.0f} ms behind"
        heading(title, "Images used", "CPU ms a frame", "Memory (MB)")
        for name, environment in CAMERA_SETUPS.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                row(name, *pool.submit(slow_detections, args.seconds, environment).result())


if __name__ == "__main__":
    main()
