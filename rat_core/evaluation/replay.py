"""Running the node's pipeline over a bag, and evaluating the tracks that are in a bag."""

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rat_core.errors import InputError
from rat_core.evaluation.bag_truth import open_truth
from rat_core.evaluation.running import TrackerSetup
from rat_core.evaluation.statistics import TrackStatistics
from rat_core.formats.bags import topics
from rat_core.formats.bags.boxes import Refusals, has_id, timed_messages
from rat_core.formats.bags.sequence import read_tracks
from rat_core.formats.bags.storage import BagReader, BagWriter
from rat_core.formats.sequence import Sequence
from rat_core.stream import bag as bag_stream
from rat_core.stream.camera_pipeline import CameraPipeline
from rat_core.stream.parameters import resolve
from rat_core.stream.status import Status
from rat_core.stream.transforms import TF_INPUTS

MAKER = "replay"

Report = dict[str, Any]  # plain JSON: topic, statistics, warnings, and a measurement if scored


@dataclass(frozen=True)
class Truth:
    """What to score against."""

    source: str | Path | None = None  # a topic or a file; None for the bag's own, if it has any
    why_unused: str | None = None  # set to leave the bag's own unused, and say why


@dataclass(frozen=True)
class Replay:
    """How to track a bag. Topics that are None are chosen from those it has."""

    setup: TrackerSetup
    truth: Truth | None = Truth()
    detections: str | None = None
    images: str | None = None  # used if `setup.camera`
    embeddings: str | None = None  # used only if named
    camera_info: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)  # the node's; `setup` overrides them
    debug_image: bool = False
    storage: str | None = None  # of the output; None for the input's


def replay_bag(path: Path, output: Path, replay: Replay) -> Report:
    """Write the tracks for the bag at `path` into a new bag, and report on them."""
    with BagReader(path) as bag:
        topic = topics.choose_detections(bag, replay.detections)
        writer = BagWriter(output, replay.storage or bag.storage, maker=MAKER)
        truth = _truth(bag, topic, replay.truth)  # first, so that a mistake in it shows at once
        with writer:
            report = _track(bag, topic, writer, replay)
    if truth is not None:
        with BagReader(output) as tracked:
            report["measurement"] = _measure(tracked, topics.TRACKS, truth)
        bag.warnings += tracked.warnings
    return {"topic": topic, "warnings": bag.warnings, **report}


def evaluate_bag(path: Path, wanted: str | None, truth: Truth | None) -> Report:
    """Report on tracks that any tracker published, and that are already in a bag."""
    with BagReader(path) as bag:
        topic, statistics = topics.choose_tracks(bag, wanted), TrackStatistics()
        boxes = tracked = 0
        for message, timing, _ in timed_messages(bag, topic, with_ids=True):
            assert message.ids is not None
            ids = message.ids[has_id(message.ids)]
            boxes, tracked = boxes + len(message.ids), tracked + len(ids)
            statistics.add(timing.seconds, set(ids))
        if boxes and not tracked:
            raise InputError(f"{path}: no box on {topic} has an id, so it is not tracks")
        report = {"topic": topic, "warnings": bag.warnings, "statistics": statistics.summary()}
        if (sequence := _truth(bag, topic, truth)) is not None:
            report["measurement"] = _measure(bag, topic, sequence)
    return report


def _track(bag: BagReader, topic: str, writer: BagWriter, replay: Replay) -> Report:
    images = topics.choose_images(bag, topic, replay.images) if replay.setup.camera else None
    inputs = bag_stream.choose_inputs(bag, topic, images, replay.embeddings, replay.camera_info)
    outputs = bag_stream.BagOutputs(writer, bag_stream.choose_outputs(inputs, replay.debug_image))
    pipeline = CameraPipeline(resolve(replay.parameters | replay.setup.keywords), outputs, Status())
    (sensor,), refusals, statistics = pipeline.sensors, Refusals(bag, topic), TrackStatistics()
    stamp_sources: Counter[str] = Counter()
    started = time.perf_counter()
    for name, time_ns, data in bag_stream.input_messages(bag, inputs):
        while (due_ns := pipeline.coast_due_ns) is not None and due_ns <= time_ns:
            outputs.time_ns = due_ns
            pipeline.coast(due_ns)
        outputs.time_ns = time_ns
        if name in TF_INPUTS:
            pipeline.transforms.receive(name, data)
        elif name != "detections":
            sensor.receive(name, data, time_ns)
        else:
            try:
                frame = sensor.detections.read(data, time_ns)
                tracks = pipeline.process(sensor, frame)
            except InputError as error:
                refusals.add(error)
                continue
            stamp_sources[frame.stamp_source] += 1
            if tracks is not None:
                statistics.add(frame.stamp, tracks.ids.tolist())
    refusals.report(readable=stamp_sources.total())

    counters, unplaced = pipeline.tracker.counters, pipeline.status.counts["unplaced_boxes"]
    for count, event in [
        (stamp_sources["receipt"], "messages had no stamp, so the time of receipt was used"),
        (counters.late_frames, "messages had a late, repeated or wild stamp"),
        (counters.clock_restarts, "times the stamps went back, and tracking started afresh"),
        (counters.dropped_rows, "boxes were not finite or had no area, and were dropped"),
        (unplaced, "boxes were above the horizon or out of range, and got no position"),
    ]:
        if count:
            bag.warn(f"{count:,} {event}")
    pipeline.report_diagnosis()
    for text, _, count, _ in pipeline.status.problems.values():
        bag.warn(f"{text} ({count:,} times)" if count > 1 else text)
    return {
        "statistics": statistics.summary(),
        "counters": {**counters._asdict(), "unreadable_messages": refusals.count},
        "tracking_seconds": time.perf_counter() - started,
    }


def _truth(bag: BagReader, frames: str, truth: Truth | None) -> Sequence | None:
    source = truth and (truth.source or topics.choose_truth(bag, frames))
    if not truth or not source:
        return None
    if truth.why_unused:
        bag.warn(f"not scored against {source}: {truth.why_unused}")
        return None
    return open_truth(bag, frames, source)


def _measure(bag: BagReader, topic: str, sequence: Sequence) -> dict[str, Any]:
    from rat_core.evaluation.scoring import measure  # the eval extra; unscored replay needs none

    return measure(sequence, read_tracks(bag, topic, sequence))
