"""A `Sequence` as a bag."""

from itertools import repeat
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.bags import topics
from rat_core.formats.bags.images import write_jpeg
from rat_core.formats.bags.info import info_message
from rat_core.formats.bags.storage import BagWriter
from rat_core.formats.bags.types import COMPRESSED_IMAGE_TYPE, DETECTIONS_TYPE, TEXT_TYPE
from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import Source
from rat_core.formats.table import BoxTable

FRAME_ID = "camera"


def convert(source: Source, path: Path, storage: str, *, images: bool) -> str:
    """Read a sequence, write its bag, and return a summary line."""
    counts = write_bag(source.open(), path, storage, images=images)
    return f"{path}: " + ", ".join(f"{count:,} on {topic}" for topic, count in counts.items())


def write_bag(
    sequence: Sequence,
    path: Path,
    storage: str = "mcap",
    *,
    images: bool = True,
    maker: str = "convert",
) -> dict[str, int]:
    """Write the detections, ground truth and images that there are; return each topic's count."""
    if sequence.detections is None and sequence.truth is None:
        raise InputError(f"{sequence.name} has neither detections nor ground truth")
    if not sequence.length or not np.abs(sequence.times).max() < 2**31:
        raise InputError(f"{sequence.name} has no frames, or times that a ROS stamp cannot hold")
    stamps_ns = np.round(sequence.times * 10**9).astype(np.int64)
    # A recorder's clock never runs backwards, nor before zero.
    received_ns = np.maximum.accumulate(stamps_ns - min(stamps_ns[0], 0)).tolist()
    streams = [
        (topic, table, table.slices(sequence.length), present)
        for topic, table, present in [
            (topics.DETECTIONS, sequence.detections, sequence.observed),
            (topics.TRUTH, sequence.truth, sequence.labelled),
        ]
        if table is not None
    ]
    pictures = (
        sequence.images(range(sequence.length)) if images and sequence.images else repeat(None)
    )
    with BagWriter(path, storage, maker=maker) as bag:
        bag.write(topics.SEQUENCE_INFO, TEXT_TYPE, received_ns[0], info_message(sequence))
        for index, (time_ns, picture) in enumerate(zip(received_ns, pictures, strict=False)):
            header = Header(int(stamps_ns[index]), FRAME_ID)
            if picture is not None:  # first, so that a live node has it when the detections come
                bag.write(
                    topics.IMAGES, COMPRESSED_IMAGE_TYPE, time_ns, write_jpeg(header, picture)
                )
            for topic, table, slices, present in streams:
                if present is None or present[index]:
                    bag.write(
                        topic, DETECTIONS_TYPE, time_ns, _message(header, table, slices[index])
                    )
    return bag.counts


def _message(header: Header, table: BoxTable, rows: slice) -> bytes:
    classes = table.classes[rows].tolist()
    return write_detections(header, table.boxes[rows], table.scores[rows], classes, table.ids[rows])
