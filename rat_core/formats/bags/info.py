"""The topic on which a converted bag keeps what no standard message holds, as JSON text."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from rat_core.errors import InputError
from rat_core.formats.bags import topics
from rat_core.formats.bags.sensors import describe_sensors
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.bags.types import TEXT_TYPE, typestore
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import BENCHMARKS, RIG

INFO_FORMAT = 1


def info_message(sequence: Sequence) -> bytes:
    """The sequence's benchmark, image size, first frame and sensors, as a serialised String."""
    info = {
        "format": INFO_FORMAT,
        "benchmark": sequence.benchmark,
        "image_size": sequence.image_size,
        "first_frame": int(sequence.frame_numbers[0]),
        **(describe_sensors(sequence) if sequence.sensors else {}),
    }
    return text_message(json.dumps(info))


def text_message(text: str) -> bytes:
    """A serialised String."""
    message = typestore().types[TEXT_TYPE](text)
    return bytes(typestore().serialize_cdr(message, TEXT_TYPE))


def with_info(sequence: Sequence, bag: BagReader) -> Sequence:
    """The sequence with the values of the bag's info message, if it has one."""
    present = bag.topics.get(topics.SEQUENCE_INFO) == TEXT_TYPE
    message = next(bag.messages([topics.SEQUENCE_INFO]), None) if present else None
    if message is None:
        return sequence
    try:
        text: Any = typestore().deserialize_cdr(message.data, TEXT_TYPE)
        info = json.loads(text.data)
        if info["format"] != INFO_FORMAT or info["benchmark"] not in (*BENCHMARKS, RIG):
            raise ValueError(f"format {info['format']}, benchmark {info['benchmark']}")
        size, first = info["image_size"], int(info["first_frame"])
        return replace(
            sequence,
            benchmark=info["benchmark"].replace(RIG, "plain"),  # these are image boxes
            image_size=size and (int(size[0]), int(size[1])),
            numbers=np.arange(first, first + sequence.length),
        )
    except (SerdeError, ValueError, LookupError, TypeError) as error:
        cause = f"this release cannot read {topics.SEQUENCE_INFO} ({error})"
        raise InputError(f"{bag.path}: {cause}") from None
