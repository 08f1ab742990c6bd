"""A bag as a pipeline's inputs and outputs, for `rat replay` and for replay through a live node."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from rat_core.errors import InputError
from rat_core.formats.bags import topics, types
from rat_core.formats.bags.images import ImageTopic
from rat_core.formats.bags.storage import BagReader, BagWriter
from rat_core.formats.messages.cdr import read_detections
from rat_core.progress import progress
from rat_core.stream.transforms import TF_INPUTS

OUTPUT_TYPES = {
    "tracks": types.DETECTIONS_TYPE,
    "predictions": types.DETECTIONS_TYPE,
    "tracks_3d": "vision_msgs/msg/Detection3DArray",
    "track_points": "sensor_msgs/msg/PointCloud2",
    "track_markers": "visualization_msgs/msg/MarkerArray",
    "debug_image": types.IMAGE_TYPE,
    "tf_static": types.TF_TYPE,
}
PAIRED_INPUTS = ("image", "image/compressed", "embeddings")


def choose_inputs(
    bag: BagReader,
    detections: str | None,
    images: str | None,
    embeddings: str | None,
    camera_info: str | None,
) -> dict[str, str]:
    """The bag's topic for each of the node's inputs. Images and embeddings are used if named."""
    detections = topics.choose_detections(bag, detections)
    inputs: dict[str, str | None] = {"detections": detections}
    if images:
        images = topics.choose_images(bag, detections, images)
        inputs["image" if bag.topics[images] == types.IMAGE_TYPE else "image/compressed"] = images
    if embeddings:
        inputs["embeddings"] = bag.find_topic(types.IMAGE_TYPE, embeddings)
    if camera_info := topics.choose_camera_info(bag, detections, camera_info):
        inputs["camera_info"] = camera_info
        inputs |= {name: topics.choose_transforms(bag, detections, name) for name in TF_INPUTS}
    return {name: topic for name, topic in inputs.items() if topic}


def choose_outputs(inputs: Mapping[str, str], debug_image: bool) -> list[str]:
    """The outputs to record. Pictures are large, so they are recorded only on request."""
    metric = ["predictions", "tracks_3d", "track_points", "track_markers"]
    return ["tracks"] + metric * ("camera_info" in inputs) + ["debug_image"] * debug_image


def input_messages(bag: BagReader, inputs: Mapping[str, str]) -> Iterator[tuple[str, int, bytes]]:
    """Each message's input, time (ns) and bytes, in the order of the recording.

    A frame's image and embeddings come just before it, though they may have been recorded after.
    """
    paired = {name: ImageTopic(bag, inputs[name]) for name in PAIRED_INPUTS if name in inputs}
    names = {topic: name for name, topic in inputs.items() if name not in paired}
    missing: Counter[str] = Counter()
    total = sum(bag.counts[topic] for topic in names)
    for topic, time_ns, data in progress(bag.messages(names), bag.path.name, total, "message"):
        if paired and names[topic] == "detections":
            with suppress(InputError):  # the pipeline refuses it
                message = read_detections(data, len(data))
                stamp_ns = message.header.stamp_ns or message.detection_stamp_ns
                for name, images in paired.items():
                    if found := images.find(stamp_ns, time_ns):
                        yield name, time_ns, found
                    elif len(message.scores):
                        missing[inputs[name]] += 1
        yield names[topic], time_ns, data
    for topic, count in missing.items():
        bag.warn(f"{count:,} frames were tracked without a message from {topic}")


class BagOutputs:
    """Writes a pipeline's `topics` into a bag, each message at the current `time_ns`."""

    def __init__(self, writer: BagWriter, topics: list[str]) -> None:
        self.topics, self.time_ns = topics, 0
        self._writer = writer
        for topic in topics:
            writer.add_topic(f"/{topic}", OUTPUT_TYPES[topic])

    def has_subscribers(self, topic: str) -> bool:
        return topic in self.topics

    def publish(self, topic: str, serialise: Callable[[], bytes]) -> None:
        self._writer.write(f"/{topic}", OUTPUT_TYPES[topic], self.time_ns, serialise())
