"""Which topic of a bag holds what. Detections, tracks and truth share a type, so names decide."""

import re
from itertools import takewhile

from rat_core.errors import InputError
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import (
    CAMERA_INFO_TYPE,
    COMPRESSED_IMAGE_TYPE,
    DETECTIONS_3D_TYPE,
    DETECTIONS_TYPE,
    IMAGE_TYPE,
    TF_TYPE,
)
from rat_core.formats.messages.cdr import read_header
from rat_core.formats.messages.types import IMAGE_BOX_TYPES, METRIC_BOX_TYPES

# The topics that this package writes.
DETECTIONS = "/detections"
TRACKS = "/tracks"
TRUTH = "/ground_truth"
IMAGES = "/image/compressed"
SEQUENCE_INFO = "/sequence_info"
DETECTIONS_3D = "/detections_3d"
TRUTH_3D = "/ground_truth_3d"
TF = "/tf"

_TRUTH_NAME = re.compile(r"[/_](gt|(ground_?)?truth)([/_]|$)", re.IGNORECASE)
_TRACKS_NAME = re.compile(r"[/_]track(s|ed|ing)(_[^/]*)?$", re.IGNORECASE)
_NOT_A_CAMERA = re.compile(r"debug|embeddings|depth", re.IGNORECASE)


def detection_topics(bag: BagReader) -> list[str]:
    """The topics that may come from a detector."""
    # The node's predictions lie beside its tracks; elsewhere, that word may mean detections.
    predictions = [f"{topic.rpartition('/')[0]}/predictions" for topic in track_topics(bag)]
    others = truth_topics(bag) + track_topics(bag) + predictions
    return [topic for topic in bag.topics_of(DETECTIONS_TYPE) if topic not in others]


def truth_topics(bag: BagReader) -> list[str]:
    """The topics named like ground truth."""
    return [topic for topic in bag.topics_of(DETECTIONS_TYPE) if _TRUTH_NAME.search(f"/{topic}")]


def track_topics(bag: BagReader) -> list[str]:
    """The topics named like a tracker's output."""
    named = [topic for topic in bag.topics_of(DETECTIONS_TYPE) if _TRACKS_NAME.search(f"/{topic}")]
    return [topic for topic in named if topic not in truth_topics(bag)]


def choose_detections(bag: BagReader, wanted: str | None = None) -> str:
    """The topic named `wanted`, or else the only one that may come from a detector."""
    if (
        wanted is None
        and image_topics(bag)
        and not (bag.topics_of(DETECTIONS_TYPE) or sensor_topics(bag))
    ):
        advice = "`rat track --detector` finds them in its images"
        raise InputError(f"{bag.path} holds no {DETECTIONS_TYPE} detections; {advice}")
    if wanted is not None or not bag.topics_of(DETECTIONS_TYPE):
        return bag.find_topic(DETECTIONS_TYPE, wanted)
    return _only(bag, detection_topics(bag), "detection", "--detections")


def sensor_topics(bag: BagReader) -> list[str]:
    """The topics of any type that may come from a detector, 3D boxes first."""
    others = [kind for kind in IMAGE_BOX_TYPES if kind != DETECTIONS_TYPE]
    topics = bag.topics_of(*METRIC_BOX_TYPES) + bag.topics_of(*others)
    named = [t for t in topics if not (_TRUTH_NAME.search(f"/{t}") or _TRACKS_NAME.search(f"/{t}"))]
    return named + detection_topics(bag)


def choose_camera_detections(bag: BagReader, wanted: str | None = None) -> str:
    """As `choose_detections`, but they may also be Autoware's or yolo_ros's."""
    choices = [topic for topic in sensor_topics(bag) if bag.topics[topic] in IMAGE_BOX_TYPES]
    if wanted and bag.topics.get(topic := f"/{wanted.lstrip('/')}") in IMAGE_BOX_TYPES:
        return topic
    if wanted or detection_topics(bag) or not choices:
        return choose_detections(bag, wanted)
    return _only(bag, choices, "detection", "--detections")


def choose_truth_3d(bag: BagReader) -> str | None:
    """The only `Detection3DArray` topic that is named like ground truth, if there is one."""
    choices = [t for t in bag.topics_of(DETECTIONS_3D_TYPE) if _TRUTH_NAME.search(f"/{t}")]
    if len(choices) > 1:
        bag.warn(f"it is unclear which ground truth applies: {', '.join(choices)}")
    return choices[0] if len(choices) == 1 else None


def choose_tracks(bag: BagReader, wanted: str | None = None) -> str:
    """The topic named `wanted`, or else the only one that may come from a tracker."""
    if wanted is not None or not bag.topics_of(DETECTIONS_TYPE):
        return bag.find_topic(DETECTIONS_TYPE, wanted)
    return _only(bag, track_topics(bag) or detection_topics(bag), "track", "`rat replay --tracks`")


def choose_truth(bag: BagReader, beside: str | None) -> str | None:
    """The ground truth of the camera that the topic `beside` belongs to, if that is clear."""
    choices, cameras = truth_topics(bag), detection_topics(bag)
    if beside is not None:
        rivals = [beside, *cameras] if len(cameras) > 1 else [beside]
        choices = [t for t in _nearest(choices, beside) if beside in _nearest(rivals, t)]
    if len(choices) != 1 and truth_topics(bag):
        bag.warn(f"it is unclear which ground truth applies: {', '.join(truth_topics(bag))}")
    return choices[0] if len(choices) == 1 else None


def image_topics(bag: BagReader) -> list[str]:
    """The topics that may come from a camera, raw ones first."""
    topics = bag.topics_of(IMAGE_TYPE) + bag.topics_of(COMPRESSED_IMAGE_TYPE)
    return [topic for topic in topics if not _NOT_A_CAMERA.search(topic)]


def choose_images(bag: BagReader, beside: str, wanted: str | None = None) -> str:
    """The topic named `wanted`, or else the camera with the frame and namespace of `beside`."""
    if wanted is not None:
        compressed = bag.topics.get(f"/{wanted.lstrip('/')}") == COMPRESSED_IMAGE_TYPE
        return bag.find_topic(COMPRESSED_IMAGE_TYPE if compressed else IMAGE_TYPE, wanted)
    if (topic := _of_same_camera(bag, image_topics(bag), beside)) is None:
        raise InputError(f"{bag.path} holds no camera images")
    return topic


def choose_camera(bag: BagReader, wanted: str | None = None) -> str:
    """The image topic named `wanted`, or else that of the only camera."""
    choices = [topic for topic in image_topics(bag) if _frame_id(bag, topic) is not None]
    if wanted is None and len({topic.removesuffix("/compressed") for topic in choices}) > 1:
        listing = ", ".join(choices)
        raise InputError(f"{bag.path} has several image topics; choose with --images: {listing}")
    return choose_images(bag, next(iter(choices), ""), wanted or next(iter(choices), None))


def choose_camera_info(bag: BagReader, beside: str, wanted: str | None = None) -> str | None:
    """The topic named `wanted`, or else the calibration of the camera of `beside`, if clear."""
    if wanted is not None:
        return bag.find_topic(CAMERA_INFO_TYPE, wanted)
    try:
        return _of_same_camera(bag, bag.topics_of(CAMERA_INFO_TYPE), beside)
    except InputError as error:
        bag.warn(f"{error}; name the camera_info topic for metric output")
        return None


def choose_transforms(bag: BagReader, beside: str, name: str) -> str | None:
    """The topic called `name`, tf or tf_static, of the robot that the topic `beside` is from."""
    named = [topic for topic in bag.topics_of(TF_TYPE) if topic.rpartition("/")[2] == name]
    enclosing = [topic for topic in named if beside.startswith(topic.removesuffix(name))]
    if enclosing:
        return max(enclosing, key=len)
    if len(named) > 1:
        bag.warn(f"it is unclear which transforms apply: {', '.join(named)}")
    return named[0] if len(named) == 1 else None


def _of_same_camera(bag: BagReader, topics: list[str], beside: str) -> str | None:
    """The first of the topics that best match the `frame_id` and namespace of `beside`."""
    if not topics:
        return None
    frames = {topic: _frame_id(bag, topic) for topic in topics}
    recorded, frame = [t for t in frames if frames[t] is not None], _frame_id(bag, beside)
    choices = _nearest([t for t in recorded if frames[t] == frame] or recorded, beside)
    if len({frames[topic] for topic in choices}) > 1:
        raise InputError(f"{bag.path}: {beside} could belong to any of {', '.join(choices)}")
    return choices[0] if choices else None


def _only(bag: BagReader, choices: list[str], noun: str, option: str) -> str:
    if len(choices) == 1:
        return choices[0]
    problem = f"several {noun} topics" if choices else f"no topic that is clearly {noun}s"
    listing = ", ".join(choices or bag.topics_of(DETECTIONS_TYPE))
    raise InputError(f"{bag.path} has {problem}; choose with {option}: {listing}")


def _nearest(topics: list[str], other: str) -> list[str]:
    """The topics that share the most levels of namespace with `other`."""
    shared = {topic: _shared_levels(topic, other) for topic in topics}
    return [topic for topic in shared if shared[topic] == max(shared.values())]


def _shared_levels(one: str, other: str) -> int:
    same = (a == b for a, b in zip(one.split("/"), other.split("/"), strict=False))
    return sum(takewhile(bool, same))


def _frame_id(bag: BagReader, topic: str) -> str | None:
    """That of the topic's first readable message."""
    for message in bag.messages([topic]):
        try:
            return read_header(message.data).frame_id
        except InputError:
            continue
    return None
