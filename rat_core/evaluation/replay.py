"""Running the node's pipeline over a bag, and evaluating the tracks that are in a bag."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rat_core.errors import InputError
from rat_core.evaluation.bag_metres import TrackRecorder, measure_frames, read_frames
from rat_core.evaluation.bag_truth import open_truth
from rat_core.evaluation.offline_bag import BagLabeller, NoOutputs
from rat_core.evaluation.review import remove_review
from rat_core.evaluation.running import TrackerSetup
from rat_core.evaluation.statistics import TrackStatistics
from rat_core.formats.bags import topics
from rat_core.formats.bags.boxes import Refusals, has_id, timed_messages
from rat_core.formats.bags.sequence import read_tracks
from rat_core.formats.bags.storage import BagReader, BagWriter
from rat_core.formats.bags.types import DETECTIONS_3D_TYPE, DETECTIONS_TYPE
from rat_core.formats.sequence import Sequence
from rat_core.stream import bag as bag_stream
from rat_core.stream.camera import STAMP_WARNINGS
from rat_core.stream.camera_pipeline import CameraPipeline
from rat_core.stream.detections import DetectionFrame
from rat_core.stream.fusion_parameters import resolve_fusion
from rat_core.stream.fusion_pipeline import FusionPipeline
from rat_core.stream.parameters import resolve
from rat_core.stream.pipeline import Pipeline
from rat_core.stream.status import Status
from rat_core.stream.transforms import TF_INPUTS

MAKER = "replay"
COUNTED = (*STAMP_WARNINGS, "late_frames", "dropped_rows")  # problems that replay words itself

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
    fuse: bool = False  # whether the pipeline is the fusion node's


def replay_bag(path: Path, output: Path, replay: Replay) -> Report:
    """Write the tracks for the bag at `path` into a new bag, and report on them."""
    report = (_fuse if replay.fuse else _one_camera)(path, output, replay)
    if not replay.setup.offline:
        remove_review(output)
    return report


def _one_camera(path: Path, output: Path, replay: Replay) -> Report:
    with BagReader(path) as bag:
        topic = topics.choose_camera_detections(bag, replay.detections)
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
        if wanted and bag.topics.get(topic := f"/{wanted.lstrip('/')}") == DETECTIONS_3D_TYPE:
            return _evaluate_metres(bag, topic, truth)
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
    outputs = _outputs(writer, bag_stream.choose_outputs(inputs, replay.debug_image), replay)
    pipeline = CameraPipeline(resolve(replay.parameters | replay.setup.keywords), outputs, Status())
    labeller = BagLabeller(pipeline) if replay.setup.offline else None
    report = _play(bag, inputs, pipeline, outputs, labeller)
    return labeller.write(writer, report) if labeller else report


def _outputs(writer: BagWriter, recorded: list[str], replay: Replay) -> Any:
    return NoOutputs() if replay.setup.offline else bag_stream.BagOutputs(writer, recorded)


def _fuse(path: Path, output: Path, replay: Replay) -> Report:
    with BagReader(path) as bag:
        given = replay.parameters | replay.setup.keywords | {"output.autoware": False}
        values, inputs = bag_stream.choose_sensors(bag, given, replay.setup.camera)
        truth, recorder = _truth_3d(bag, replay.truth), TrackRecorder()
        with BagWriter(output, replay.storage or bag.storage, maker=MAKER) as writer:
            recorded = bag_stream.choose_fusion_outputs(values, inputs)
            outputs = _outputs(writer, recorded, replay)
            pipeline = FusionPipeline(resolve_fusion(values), outputs, Status())
            fixed_frame = pipeline.options["ground.fixed_frame"]
            labeller = BagLabeller(pipeline, fixed_frame) if replay.setup.offline else None
            report = _play(
                bag, inputs, pipeline, outputs, labeller or (recorder if truth else None)
            )
            if not pipeline.tracker.counters.frames:
                raise InputError(f"{path}: nothing could be tracked: {'; '.join(bag.warnings)}")
            if labeller:
                report = labeller.write(writer, report, recorder.frames if truth else None)
        if truth:
            report["measurement"] = measure_frames(bag, truth, recorder.frames)
    used = (topic for name, topic in inputs.items() if name.endswith("/detections"))
    return {"topic": ", ".join(used), "warnings": bag.warnings, **report}


def _evaluate_metres(bag: BagReader, topic: str, truth: Truth | None) -> Report:
    frames, statistics = read_frames(bag, topic), TrackStatistics()
    for stamp_ns, table in sorted(frames.items()):
        statistics.add(stamp_ns / 10**9, table.ids.tolist())
    report = {"topic": topic, "warnings": bag.warnings, "statistics": statistics.summary()}
    if source := _truth_3d(bag, truth):
        report["measurement"] = measure_frames(bag, source, frames)
    return report


def _play(
    bag: BagReader,
    inputs: dict[str, str],
    pipeline: Pipeline[Any],
    outputs: bag_stream.BagOutputs,
    recorder: TrackRecorder | BagLabeller | None = None,
) -> Report:
    """Run a pipeline over the bag, and turn what its diagnostics would say into warnings."""
    refusals, statistics, started = {}, TrackStatistics(), time.perf_counter()
    for name, topic in inputs.items():
        number, content = bag_stream.split_input(name)
        if content == "detections":
            pipeline.sensors[number].detections.expect(bag.topics[topic])
            refusals[number] = Refusals(bag, topic)
    stamp_sources: Counter[str] = Counter()
    latest: tuple[float, list[int]] | None = None  # several sensors may share its stamp
    for frame, tracks in _answers(bag, inputs, pipeline, outputs, refusals):
        stamp_sources[frame.stamp_source] += 1
        if tracks is not None:
            if latest and latest[0] != frame.stamp:
                statistics.add(*latest)
            latest = frame.stamp, tracks.ids.tolist()
            if recorder:
                recorder.add(frame, tracks)
    if latest:
        statistics.add(*latest)
    for each in refusals.values():
        each.report(readable=stamp_sources.total())

    counters, unplaced = pipeline.tracker.counters, pipeline.status.counts["unplaced_boxes"]
    for count, event in [
        (stamp_sources["receipt"], "messages had no stamp, so the time of receipt was used"),
        (counters.late_frames, "messages had a late, repeated or wild stamp"),
        (counters.clock_restarts, "times the stamps went back, and tracking started afresh"),
        (counters.dropped_rows, "boxes were not finite or had no area, and were dropped"),
        (unplaced, "boxes were out of range, and got no position"),
    ]:
        if count:
            bag.warn(f"{count:,} {event}")
    pipeline.check(outputs.time_ns)
    for name, status in {
        "": pipeline.status,
        **{s.name: s.status for s in pipeline.sensors},
    }.items():
        for kind, (text, _, count, _) in status.problems.items():
            if kind not in COUNTED:
                bag.warn(f"{name}: " * bool(name) + text + f" ({count:,} times)" * (count > 1))
    unreadable = sum(each.count for each in refusals.values())
    return {
        "statistics": statistics.summary(),
        "counters": {**counters._asdict(), "unreadable_messages": unreadable},
        "tracking_seconds": time.perf_counter() - started,
    }


def _answers(
    bag: BagReader,
    inputs: dict[str, str],
    pipeline: Pipeline[Any],
    outputs: bag_stream.BagOutputs,
    refusals: dict[int, Refusals],
) -> Iterator[tuple[DetectionFrame, Any]]:
    """Each readable frame, with its tracks or None."""
    for name, time_ns, data in bag_stream.read_ahead(bag_stream.input_messages(bag, inputs)):
        while (due_ns := pipeline.coast_due_ns) is not None and due_ns <= time_ns:
            outputs.time_ns = due_ns
            pipeline.coast(due_ns)
        outputs.time_ns, (number, content) = time_ns, bag_stream.split_input(name)
        sensor = pipeline.sensors[number]
        if name in TF_INPUTS:
            pipeline.transforms.receive(name, data)
        elif content != "detections":
            sensor.receive(content, data, time_ns)
        else:
            try:
                frame = sensor.read(data, time_ns)
                tracks = pipeline.process(sensor, frame)
            except InputError as error:
                refusals[number].add(error)
            else:
                yield frame, tracks


def _truth_3d(bag: BagReader, truth: Truth | None) -> str | None:
    if truth and isinstance(truth.source, Path):
        raise InputError(f"in metres, --truth takes a {DETECTIONS_3D_TYPE} topic of the bag")
    source = truth and (truth.source or topics.choose_truth_3d(bag))
    if truth and source and truth.why_unused:
        bag.warn(f"not scored against {source}: {truth.why_unused}")
        return None
    return bag.find_topic(DETECTIONS_3D_TYPE, str(source)) if source else None


def _truth(bag: BagReader, frames: str, truth: Truth | None) -> Sequence | None:
    source = truth and (truth.source or topics.choose_truth(bag, frames))
    if not truth or not source:
        return None
    why_unused = truth.why_unused
    if bag.topics[frames] != DETECTIONS_TYPE:
        why_unused = f"that needs detections as {DETECTIONS_TYPE}"
    if why_unused:
        bag.warn(f"not scored against {source}: {why_unused}")
        return None
    return open_truth(bag, frames, source)


def _measure(bag: BagReader, topic: str, sequence: Sequence) -> dict[str, Any]:
    from rat_core.evaluation.scoring import measure  # the eval extra; unscored replay needs none

    return measure(sequence, read_tracks(bag, topic, sequence))
