"""Running the tracker over a bag as the live node would, and judging the tracks in a bag."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rat_core.errors import InputError
from rat_core.evaluation.bag_truth import open_truth
from rat_core.evaluation.running import TrackerSetup
from rat_core.evaluation.statistics import TrackStatistics
from rat_core.formats.bags import topics
from rat_core.formats.bags.boxes import Refusals, has_id, timed_messages
from rat_core.formats.bags.images import ImageTopic
from rat_core.formats.bags.sequence import read_tracks
from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagReader, BagWriter
from rat_core.formats.bags.types import IMAGE_TYPE
from rat_core.formats.sequence import Sequence
from rat_core.progress import progress
from rat_core.stream.step import Frame, Letterbox, MessageStep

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
    letterbox: Letterbox | None = None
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


def judge_bag(path: Path, wanted: str | None, truth: Truth | None) -> Report:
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
    step = MessageStep(replay.setup.build(), replay.letterbox)
    cues, refusals, statistics = _Cues(bag, topic, replay), Refusals(bag, topic), TrackStatistics()
    stamp_sources: Counter[str] = Counter()
    writer.add_topic(topics.TRACKS, DETECTIONS_TYPE)
    started = time.perf_counter()
    messages = progress(bag.messages([topic]), bag.path.name, bag.counts[topic], "message")
    for _, received_ns, data in messages:
        try:
            frame = step.read(data, received_ns)
            tracks = step.track(frame, **cues.of(frame, received_ns))
        except InputError as error:
            refusals.add(error)
            continue
        stamp_sources[frame.stamp_source] += 1
        if tracks.accepted:
            writer.write(topics.TRACKS, DETECTIONS_TYPE, received_ns, step.write(frame, tracks))
            statistics.add(frame.stamp, tracks.ids.tolist())
    refusals.report(readable=stamp_sources.total())

    counters = step.tracker.counters
    for count, event in [
        (stamp_sources["receipt"], "messages had no stamp, so the time of receipt was used"),
        (counters.late_frames, "messages had a late, repeated or wild stamp"),
        (counters.clock_restarts, "times the stamps went back, and tracking started afresh"),
        (counters.dropped_rows, "boxes were not finite or had no area, and were dropped"),
        *((count, f"frames were tracked without {cue}") for cue, count in cues.missing.items()),
    ]:
        if count:
            bag.warn(f"{count:,} {event}")
    return {
        "statistics": statistics.summary(),
        "counters": {**counters._asdict(), "unreadable_messages": refusals.count},
        "tracking_seconds": time.perf_counter() - started,
    }


class _Cues:
    """Finds the `image` and `embeddings` keywords of `Tracker.update` for each frame."""

    def __init__(self, bag: BagReader, detections: str, replay: Replay) -> None:
        self.missing: Counter[str] = Counter()
        self._readers = {}
        if replay.setup.camera:
            topic = topics.choose_images(bag, detections, replay.images)
            self._readers["image"] = ImageTopic(bag, topic).picture
        if replay.embeddings:
            topic = bag.find_topic(IMAGE_TYPE, replay.embeddings)
            self._readers["embeddings"] = ImageTopic(bag, topic).matrix

    def of(self, frame: Frame, received_ns: int) -> dict[str, Any]:
        cues = {}
        for name, read in self._readers.items():
            cue = read(frame.stamp_ns, received_ns)
            if cue is not None and (name == "image" or len(cue) == len(frame.scores)):
                cues[name] = cue
            elif len(frame.scores):
                self.missing[name] += 1
        return cues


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
