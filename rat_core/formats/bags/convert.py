"""A `Sequence` as a bag."""

import heapq
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.bags import topics
from rat_core.formats.bags.images import write_jpeg
from rat_core.formats.bags.info import info_message
from rat_core.formats.bags.sensors import Entry, context_messages, sensor_messages, truth_messages
from rat_core.formats.bags.storage import BagWriter
from rat_core.formats.bags.types import COMPRESSED_IMAGE_TYPE, DETECTIONS_TYPE, TEXT_TYPE
from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG, Source
from rat_core.formats.table import BoxTable

FRAME_ID = "camera"


def convert(source: Source, path: Path, storage: str, *, images: bool, depths: bool = False) -> str:
    """Read a sequence, write its bag, and return a summary line."""
    sequence = source.open()
    counts = write_bag(sequence, path, storage, images=images, depths=depths)
    summary = ", ".join(f"{count:,} on {topic}" for topic, count in counts.items())
    if any("velocities" in table.extras for table in sequence.detection_tables):
        summary += "; velocities are left out, as Detection3DArray has none"
    return f"{path}: {summary}"


def write_bag(
    sequence: Sequence,
    path: Path,
    storage: str = "mcap",
    *,
    images: bool = True,
    depths: bool = False,
    maker: str = "convert",
) -> dict[str, int]:
    """Write the detections, truth, images and poses that there are; return each topic's count."""
    if not sequence.detection_tables and sequence.truth is None:
        raise InputError(f"{sequence.name} has neither detections nor ground truth")
    if not sequence.length or not np.abs(sequence.times).max() < 2**31:
        raise InputError(f"{sequence.name} has no frames, or times that a ROS stamp cannot hold")
    stamps_ns = np.round(sequence.times * 10**9).astype(np.int64)
    # A recorder's clock never runs backwards, nor before zero.
    received_ns = np.maximum.accumulate(stamps_ns - min(stamps_ns[0], 0)).tolist()
    stamps = stamps_ns.tolist()
    if sequence.sensors:
        # Each frame's messages come in this order, so a node has the rest when detections come.
        streams = [
            context_messages(sequence, stamps),
            sensor_messages(sequence, stamps, images, depths),
            truth_messages(sequence, stamps),
        ]
    else:
        streams = [_pictures(sequence, stamps)] if images else []
        streams.append(_boxes(topics.DETECTIONS, sequence.detections, sequence.observed, stamps))
    if sequence.benchmark != RIG:
        streams.append(_boxes(topics.TRUTH, sequence.truth, sequence.labelled, stamps))
    with BagWriter(path, storage, maker=maker) as bag:
        bag.write(topics.SEQUENCE_INFO, TEXT_TYPE, received_ns[0], info_message(sequence))
        for index, topic, kind, data in heapq.merge(*streams, key=lambda entry: entry[0]):
            bag.write(topic, kind, received_ns[index], data)
    return bag.counts


def _pictures(sequence: Sequence, stamps_ns: list[int]) -> Iterator[Entry]:
    pictures = sequence.images(range(sequence.length)) if sequence.images else ()
    for index, picture in enumerate(pictures):
        if picture is not None:
            jpeg = write_jpeg(Header(stamps_ns[index], FRAME_ID), picture)
            yield index, topics.IMAGES, COMPRESSED_IMAGE_TYPE, jpeg


def _boxes(
    topic: str, table: BoxTable | None, present: np.ndarray | None, stamps_ns: list[int]
) -> Iterator[Entry]:
    if table is None:
        return
    for index, part in enumerate(table.slices(len(stamps_ns))):
        if present is None or present[index]:
            rows, header = table[part], Header(stamps_ns[index], FRAME_ID)
            data = write_detections(
                header, rows.boxes, rows.scores, rows.classes.tolist(), rows.ids
            )
            yield index, topic, DETECTIONS_TYPE, data
