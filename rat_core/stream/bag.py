"""A bag as a pipeline's inputs and outputs, for `rat replay` and for replay through a live node."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.serde import SerdeError

from rat_core.errors import InputError
from rat_core.formats.bags import topics, types
from rat_core.formats.bags.images import ImageTopic
from rat_core.formats.bags.storage import BATCH_BYTES, BagReader, BagWriter
from rat_core.formats.messages.detectors import READERS
from rat_core.formats.messages.stamps import STAMP_TOLERANCE_NS
from rat_core.formats.messages.types import IMAGE_BOX_TYPES, METRIC_BOX_TYPES
from rat_core.progress import progress
from rat_core.stream.camera import DEPTH_TOLERANCE_NS
from rat_core.stream.fusion_parameters import (
    INPUTS,
    overlay_topic,
    read_fusion_parameters,
    resolve_fusion,
    sensor_topics,
)
from rat_core.stream.pipeline import METRIC_WRITERS
from rat_core.stream.transforms import TF_INPUTS

OUTPUT_TYPES = {
    "tracks": types.DETECTIONS_TYPE,
    "predictions": types.DETECTIONS_TYPE,
    "tracks_3d": types.DETECTIONS_3D_TYPE,
    "track_points": "sensor_msgs/msg/PointCloud2",
    "track_paths": "sensor_msgs/msg/PointCloud2",
    "track_overlay": "visualization_msgs/msg/ImageMarker",
    "track_markers": "visualization_msgs/msg/MarkerArray",
    "debug_image": types.IMAGE_TYPE,
    "tf_static": types.TF_TYPE,
}
PAIRED_INPUTS = ("image", "image/compressed", "embeddings", "depth")
_BATCH_LENGTH = 64  # messages; an interrupt waits for the batch that is being read

Input = tuple[str, int, bytes]


def choose_inputs(
    bag: BagReader,
    detections: str | None,
    images: str | None,
    embeddings: str | None,
    camera_info: str | None,
) -> dict[str, str]:
    """The bag's topic for each of the node's inputs. Images and embeddings are used if named."""
    detections = topics.choose_camera_detections(bag, detections)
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
    metric = ["predictions", *METRIC_WRITERS]
    return ["tracks"] + metric * ("camera_info" in inputs) + ["debug_image"] * debug_image


def sequence_info(bag: BagReader) -> dict[str, Any]:
    """What `rat convert` wrote about the bag; empty for any other."""
    if bag.topics.get(topics.SEQUENCE_INFO) == types.TEXT_TYPE:
        for message in bag.messages([topics.SEQUENCE_INFO]):
            with suppress(SerdeError, ValueError, TypeError):
                text: Any = types.typestore().deserialize_cdr(message.data, types.TEXT_TYPE)
                return dict(json.loads(text.data))
    return {}


def wants_fusion(
    bags: list[Path], config: Path | str | None, is_asked: bool
) -> dict[str, Any] | None:
    """The values that `config` gives the fusion node; None if the bags are for the camera node."""
    values = read_fusion_parameters(config, required=False) if config else None
    if values is None and (is_asked or all(map(_is_in_metres, bags))):
        return read_fusion_parameters(config, required=True) if config else {}
    return values


def _is_in_metres(path: Path) -> bool:
    """Whether the bag was converted from sensors in metres, or has only 3D detections."""
    try:
        with BagReader(path) as bag:
            kinds = {bag.topics[topic] for topic in topics.sensor_topics(bag)}
            return "sensors" in sequence_info(bag) or bool(kinds and kinds <= {*METRIC_BOX_TYPES})
    except (InputError, OSError):  # its own job will say so
        return False


def choose_sensors(
    bag: BagReader, given: Mapping[str, Any], with_images: bool
) -> tuple[dict[str, Any], dict[str, str]]:
    """The fusion node's parameters, and the bag's topic for each of the topics that they name.

    Unless `given` lists the sensors, each topic of detections is one. Images are used if they are
    named, or `with_images`. Sensor number N gets topics such as `sensor_N/detections`.
    """
    values = dict(given)
    if "sensors" not in given:
        if not (found := topics.sensor_topics(bag)):
            raise InputError(f"{bag.path} has no detections; it has {', '.join(bag.topics)}")
        values["sensors"] = [topic.lstrip("/") for topic in found]
    options = resolve_fusion(values)
    inputs: dict[str, str] = {}
    for number, name in enumerate(options["sensors"]):
        named = {key for key in INPUTS if options[f"sensor.{name}.{key}"]}
        wanted = sensor_topics(options, name)
        values |= {f"sensor.{name}.{key}": f"sensor_{number}/{key}" for key in INPUTS}
        own = {"detections": _find(bag, wanted["detections"], *READERS)}
        if not own["detections"]:
            bag.warn(f"there are no detections on {wanted['detections']}")
        elif bag.topics[own["detections"]] in IMAGE_BOX_TYPES:
            info = _find(bag, wanted["camera_info"], types.CAMERA_INFO_TYPE)
            chosen = info or wanted["camera_info"] if "camera_info" in named else None
            own["camera_info"] = topics.choose_camera_info(bag, own["detections"], chosen)
            own |= {k: _find(bag, wanted[k], types.IMAGE_TYPE) for k in ("embeddings", "depth")}
            if (with_images or "image" in named) and options[f"sensor.{name}.use_images"]:
                if raw := _find(bag, wanted["image"], types.IMAGE_TYPE):
                    own["image"] = raw
                else:
                    choices = wanted["image"], wanted["image"] + "/compressed"
                    packed = (_find(bag, each, types.COMPRESSED_IMAGE_TYPE) for each in choices)
                    own["image/compressed"] = next(filter(None, packed), None)
        inputs |= {f"sensor_{number}/{key}": topic for key, topic in own.items() if topic}
    if not inputs:
        listing = ", ".join(topics.sensor_topics(bag)) or "none"
        raise InputError(f"{bag.path} has none of the sensors' detections; it has {listing}")
    for name in TF_INPUTS:
        if topic := topics.choose_transforms(bag, next(iter(inputs.values())), name):
            inputs[name] = topic
    return values, inputs


def choose_fusion_outputs(values: Mapping[str, Any], inputs: Mapping[str, str]) -> list[str]:
    """The outputs to record for the result of `choose_sensors`."""
    names = enumerate(values["sensors"])
    cameras = [name for number, name in names if f"sensor_{number}/camera_info" in inputs]
    return [*METRIC_WRITERS, *map(overlay_topic, cameras)]


def split_input(name: str) -> tuple[int, str]:
    """The number of the sensor that an input belongs to, and what it carries."""
    prefix, _, rest = name.partition("/")
    return (int(prefix.removeprefix("sensor_")), rest) if "sensor_" in prefix else (0, name)


def input_messages(bag: BagReader, inputs: Mapping[str, str]) -> Generator[Input, None, None]:
    """Each message's input, time (ns) and bytes, in the order of the recording.

    A frame's images and embeddings come just before it, though they may have been recorded after.
    """
    paired: dict[int, dict[str, ImageTopic]] = defaultdict(dict)  # by sensor
    names: dict[str, list[str]] = defaultdict(list)  # by topic
    for name, topic in inputs.items():
        sensor, content = split_input(name)
        if content in PAIRED_INPUTS:
            tolerance_ns = DEPTH_TOLERANCE_NS if content == "depth" else STAMP_TOLERANCE_NS
            paired[sensor][name] = ImageTopic(bag, topic, tolerance_ns)
        else:
            names[topic].append(name)
    missing: Counter[str] = Counter()
    total = sum(bag.counts[topic] for topic in names)
    for topic, time_ns, data in progress(bag.messages(names), bag.path.name, total, "message"):
        for name in names[topic]:
            sensor, content = split_input(name)
            if paired[sensor] and content == "detections":
                with suppress(InputError):  # the pipeline refuses it
                    message = READERS[bag.topics[topic]](data, len(data))
                    stamp_ns = message.header.stamp_ns or message.detection_stamp_ns
                    for other, images in paired[sensor].items():
                        if found := images.find(stamp_ns, time_ns):
                            yield other, time_ns, found
                        elif len(message.scores):
                            missing[inputs[other]] += 1
            yield name, time_ns, data
    for topic, count in missing.items():
        bag.warn(f"{count:,} frames were tracked without a message from {topic}")


def read_ahead(messages: Generator[Input, None, None]) -> Iterator[Input]:
    """The same messages, read and decompressed on another thread while earlier ones are tracked."""

    def next_batch() -> list[Input]:
        batch, size = [], 0
        for message in islice(messages, _BATCH_LENGTH):
            batch.append(message)
            if (size := size + len(message[2])) >= BATCH_BYTES:
                break
        return batch

    with ThreadPoolExecutor(1) as thread:
        try:
            reading = thread.submit(next_batch)
            while batch := reading.result():
                reading = thread.submit(next_batch)
                yield from batch
        finally:
            thread.submit(messages.close)  # an sqlite3 connection belongs to its thread


def output_type(topic: str) -> str:
    return OUTPUT_TYPES[topic.partition("/")[0]]


def _find(bag: BagReader, topic: str, *kinds: str) -> str | None:
    """The bag's topic of that name, which may be relative to the node's unknown namespace."""
    exact, choices = f"/{topic.lstrip('/')}", bag.topics_of(*kinds)
    found = [each for each in choices if each == exact]
    if not (found or topic.startswith("/")):
        found = [each for each in choices if each.endswith(exact)]
    return found[0] if len(found) == 1 else None


class BagOutputs:
    """Writes a pipeline's `topics` into a bag, each message at the current `time_ns`."""

    def __init__(self, writer: BagWriter, topics: list[str]) -> None:
        self.topics, self.time_ns = topics, 0
        self._writer = writer
        for topic in topics:
            writer.add_topic(f"/{topic}", output_type(topic))

    def has_subscribers(self, topic: str) -> bool:
        return topic in self.topics

    def publish(self, topic: str, serialise: Callable[[], bytes]) -> None:
        self._writer.write(f"/{topic}", output_type(topic), self.time_ns, serialise())
