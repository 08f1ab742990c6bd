"""`Tracker3D`'s accuracy, errors in metres and speed, beside the 3D trackers on PyPI.

    python benchmarks/metres.py $RAT_DATA .venv-peers              every table, on the report split
    python benchmarks/metres.py $RAT_DATA --develop                for tuning: no peers, other data
    python benchmarks/metres.py $RAT_DATA --develop --tables accuracy --cases "KITTI, lidar" \\
        --presets rules --set max_hidden=1.0

Tune only with --develop. It prints Markdown tables:

accuracy  HOTA, online. KITTI is scored in the image by its own rules, and rigs on the ground plane.
          Peers take 3D boxes only. They get them in the fixed frame, a tracker for each class, with
          two sensors' duplicates removed, and are credited with the better of two score cuts. Their
          tracks are kept in their environment's folder, so only the first run is slow.
errors    Medians on the ground plane, by range, for KITTI's cars and pedestrians, matched in the
          image, truncated ones included; and the share of true positions inside the 95% ellipse.
speed     CPU time a frame in simulated traffic. The fastest peer and ours take turns.
"""

import argparse
import ast
import hashlib
import inspect
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import metres_peers
import numpy as np
from metres_peers import PEERS, Stream, cpu_time, track
from scipy.spatial.distance import cdist
from tables import figure, heading, row
from worker import ONE_THREAD, in_turns

from rat_core.evaluation.matching import UNMATCHED, match
from rat_core.evaluation.metric_errors import true_velocities
from rat_core.evaluation.running import TrackerSetup
from rat_core.evaluation.scoring import Summary, score
from rat_core.files import atomic_path
from rat_core.formats.benchmarks.kitti_sensors import has_3d_box, in_fixed_frame, in_image
from rat_core.formats.boxes3d import moved_boxes
from rat_core.formats.datasets import find_sources
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import ReadOptions
from rat_core.formats.table import BoxTable

KITTI_DEVELOP = (0, 2, 3, 4, 5, 7, 9, 11, 17, 20)
BANDS = ((0, 30), (0, 6), (6, 15), (15, 30), (30, 50), (50, 100))  # m from the camera
STILL = 0.5  # m/s; KITTI's poses drift, so parked cars' labels move a little
ELLIPSE_95 = 5.991  # chi-squared with two degrees of freedom
DUPLICATE = 2.0  # m between two sensors' boxes
DETAILS = ("HOTA", "DetA", "AssA", "IDSW", "FP", "FN")
Run = list[tuple[Sequence, BoxTable]]


class Case(NamedTuple):
    report: str
    develop: str | None
    options: ReadOptions
    cuts: tuple[float, ...] = ()  # the scores from which peers get boxes; none if they cannot run
    depth: bool = False


LIDAR, CAMERA = ReadOptions(lidar="pointrcnn"), ReadOptions(sensors=("camera",))
V2V = "V2V4Real-val", "V2V4Real-train"
CMC = "CMC/CMC2", "CMC/CMC1"
CASES = {
    "KITTI, lidar": Case("KITTI", "KITTI", LIDAR, (1.5, 3.0)),
    "KITTI, lidar and camera": Case("KITTI", "KITTI", replace(LIDAR, fuse=True)),
    "KITTI, camera": Case("KITTI", "KITTI", CAMERA),
    "V2V4Real, one lidar": Case(*V2V, ReadOptions(sensors=("lidar",)), (0.2, 0.4)),
    "V2V4Real, both": Case(*V2V, ReadOptions(), (0.2, 0.4)),
    "nuScenes": Case("nuScenes", None, ReadOptions(), (0.25, 0.4)),
    "CMC, boxes": Case(*CMC, ReadOptions(distance=2.0, with_embeddings=False)),
    "CMC, embeddings": Case(*CMC, ReadOptions(distance=2.0)),
    "KITTI-clip, camera": Case("KITTI-clip", None, CAMERA),
    "KITTI-clip, camera and depth": Case("KITTI-clip", None, CAMERA, depth=True),
}


def open_case(data: Path, case: Case, develop: bool) -> list[Sequence]:
    folder = case.develop if develop else case.report
    sources = find_sources(data / folder, case.options)
    if folder == "KITTI":
        sources = [each for each in sources if (int(each.name) in KITTI_DEVELOP) == develop]
    return [source.open() for source in sources]


def call(python: Path | str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a function of metres_peers in a new process of that Python."""
    command, question = (
        [python, metres_peers.__file__],
        pickle.dumps((function.__name__, arguments)),
    )
    answer = subprocess.check_output(command, input=question, env=os.environ | ONE_THREAD)
    return pickle.loads(answer)


def streams_by_class(sequence: Sequence) -> dict[str, Stream]:
    """What a peer gets: every sensor's boxes in the fixed frame, less the weaker of duplicates."""
    tables = []
    for number, sensor in enumerate(sequence.sensors):
        if (table := sensor.detections) is not None:
            poses = sensor.poses[np.searchsorted(sensor.frames, table.frames)]
            boxes, sensors = moved_boxes(table.boxes, poses), np.full(len(table), number)
            tables.append(replace(table, boxes=boxes, ids=sensors))
    whole, streams = BoxTable.concatenate(tables), {}
    for label in whole.labels:
        stream = streams[label] = []
        frames = whole[whole.classes == label].split(sequence.length)
        for frame, stamp in zip(frames, sequence.times.tolist(), strict=True):
            near = cdist(frame.boxes[:, :2], frame.boxes[:, :2]) < DUPLICATE
            beaten = (
                near & (frame.ids[:, None] != frame.ids) & (frame.scores[:, None] < frame.scores)
            )
            kept = frame[~beaten.any(axis=1)]
            stream.append((kept.boxes, kept.scores, stamp))
    return streams


def run_peer(environment: Path, name: str, sequences: list[Sequence]) -> Run:
    by_class = [streams_by_class(sequence) for sequence in sequences]
    streams = [stream for each in by_class for stream in each.values()]
    packages = sorted(path.name for path in environment.glob("lib/*/*/*.dist-info"))
    digest = hashlib.sha256(repr((inspect.getsource(PEERS[name]), packages)).encode())
    for stream in streams:
        digest.update(np.concatenate([part for frame in stream for part in frame], axis=None))
    kept = environment / f"tracks-{digest.hexdigest()[:16]}.json"
    if not kept.exists():
        with atomic_path(kept) as scratch:
            scratch.write_text(json.dumps(call(environment / "bin/python", track, name, streams)))
    results, run = iter(json.loads(kept.read_text())), []
    for sequence, labels in zip(sequences, by_class, strict=True):
        tables = [BoxTable.build(boxes=np.empty((0, 7)))]
        for number, label in enumerate(labels):
            rows = np.reshape(next(results), (-1, 9))
            ids = rows[:, 1] * len(labels) + number
            tables.append(BoxTable.build(rows[:, 0], rows[:, 2:], ids=ids, classes=label))
        run.append((sequence, BoxTable.concatenate(tables)))
    return run


def summaries(run: Run) -> dict[str, Summary]:
    """By class for KITTI, and under "all" for a rig."""
    return score(run, ["car", "pedestrian"] if run[0][0].benchmark == "KITTI" else None).by_class


def print_accuracy(args: argparse.Namespace, ours: Callable[[str, str], Run]) -> None:
    first, *others = args.presets
    peers = list(PEERS) if args.peers else []
    heading("Case", f"`{first}`: HOTA", *DETAILS[1:], *(f"`{name}`" for name in others), *peers)
    for name in (name for name in args.cases if "clip" not in name):
        sequences = [sequence for sequence, _ in ours(name, first)]
        cut = [[each.min_score(lowest) for each in sequences] for lowest in CASES[name].cuts]
        rivals = [[summaries(ours(name, preset))] for preset in others]
        rivals += [[summaries(run_peer(args.peers, peer, each)) for each in cut] for peer in peers]
        for label, own in summaries(ours(name, first)).items():
            best = (f"{max(s[label]['HOTA'] for s in each):.1f}" if each else "" for each in rivals)
            title = name if label == "all" else f"{name}: {label}s"
            row(title, *(round(own[metric], 1) for metric in DETAILS), *best)


def pair_errors(sequence: Sequence, tracks: BoxTable) -> np.ndarray:
    """For each matched object: range, the two errors, speed if still, whether in the ellipse."""
    labels, shown = sequence.truth[has_3d_box(sequence.truth)], in_image(tracks, sequence)
    everything = replace(sequence, truth=replace(labels, scores=np.ones(len(labels))))
    partners = match(replace(everything, benchmark="plain"), shown, ["all"]).partner
    rows = np.flatnonzero((partners != UNMATCHED) & np.isin(labels.classes, ["car", "pedestrian"]))
    if not len(rows):
        return np.empty((0, 5))
    truth, found = in_fixed_frame(labels, sequence), shown[partners[rows]]
    offsets = (in_fixed_frame(found, sequence).boxes - truth.boxes[rows])[:, :2]
    velocities = found.extras["velocities"][:, :2]
    true = true_velocities(truth, sequence.times)[rows, :2]
    scaled = np.linalg.solve(found.extras["covariances"][:, :2, :2], offsets[..., None])[..., 0]
    return np.column_stack(
        [
            np.hypot(labels.extras["x3d"], labels.extras["z3d"])[rows],
            np.hypot(*offsets.T),
            np.hypot(*(velocities - true).T),
            np.where(np.hypot(*true.T) < STILL, np.hypot(*velocities.T), np.nan),
            (offsets * scaled).sum(axis=1) <= ELLIPSE_95,
        ]
    )


def print_errors(args: argparse.Namespace, ours: Callable[[str, str], Run]) -> None:
    titles = "Position (m)", "Velocity (m/s)", "Still objects' speed (m/s)", "In the 95% ellipse"
    heading(f"`{args.presets[0]}`", "Range (m)", "Boxes", *titles)
    for name in (name for name in args.cases if "KITTI" in name):
        errors = np.vstack([pair_errors(*each) for each in ours(name, args.presets[0])])
        for near, far in BANDS:
            band = errors[(near <= errors[:, 0]) & (errors[:, 0] < far)]
            if len(band):
                known = (column[np.isfinite(column)] for column in band.T[1:4])
                medians = (f"{np.median(each):.3f}" if len(each) else "" for each in known)
                row(name, f"{near}-{far}", f"{len(band):,}", *medians, f"{band[:, 4].mean():.1%}")


def traffic(count: int, frames: int = 200) -> Stream:
    """Cars that drive straight, equally dense at any count, at 10 Hz; one in twenty is missed."""
    rng, cars = np.random.default_rng(0), round(count / 0.95)
    starts, yaws = rng.uniform(0, 20 * cars**0.5, (cars, 2)), rng.uniform(-np.pi, np.pi, cars)
    velocities = rng.uniform(0, 3, (cars, 1)) * np.column_stack([np.cos(yaws), np.sin(yaws)])
    shapes, stream = np.tile([0.8, 4.4, 1.8, 1.6], (cars, 1)), []
    for stamp in np.arange(1, frames + 1) / 10:
        boxes = np.column_stack([starts + velocities * stamp, shapes, yaws])
        seen = boxes[rng.permutation(cars)[:count]] + rng.normal(0, 0.05, (count, 7))
        stream.append((seen, rng.uniform(0.6, 0.95, count), float(stamp)))
    return stream


def print_speed(args: argparse.Namespace, keywords: Callable[[str], dict[str, Any]]) -> None:
    peers = list(PEERS) if args.peers else []
    ours = [f"`{preset}`" for preset in args.presets]
    heading("us a frame", *ours, *peers, *[f"Fastest peer over {ours[0]}"] * bool(peers))
    for count in (20, 200, 500, 5000):
        stream, rivals = traffic(count), peers if count <= 200 else []
        jobs = {
            name: partial(call, sys.executable, cpu_time, keywords(preset), stream)
            for name, preset in zip(ours, args.presets, strict=True)
        }
        theirs = {n: partial(call, args.peers / "bin/python", cpu_time, n, stream) for n in rivals}
        times = in_turns(theirs, 1)
        fastest = sorted(rivals, key=times.get)[:1]
        times |= in_turns(jobs | {name: theirs[name] for name in fastest}, args.repeats)
        cells = [figure(1e6 * times[name]) if name in times else "" for name in ours + peers]
        ratio = [figure(times[name] / times[ours[0]]) for name in fastest] or [""] * bool(peers)
        row(f"{count:,} boxes", *cells, *ratio)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("peers", type=Path, nargs="?", help="the peers' virtual environment")
    parser.add_argument("--develop", action="store_true", help="use the develop split")
    parser.add_argument("--presets", nargs="+", default=["default", "rules"], metavar="NAME")
    parser.add_argument("--model", type=Path, help="other weights for the first preset")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="settings")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    tables = ["accuracy", "errors", "speed"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.cases = [name for name in args.cases if CASES[name].develop or not args.develop]
    settings = {name: ast.literal_eval(value) for name, value in (s.split("=") for s in args.set)}

    def keywords(preset: str) -> dict[str, Any]:
        model = args.model if preset == args.presets[0] else None
        return {"preset": preset, "model": model, "backend": "cpu", **settings}

    @cache
    def ours(name: str, preset: str) -> Run:
        setup = TrackerSetup(keywords(preset), depth=CASES[name].depth, in_metres=True)
        return [
            (each, setup.track(each)) for each in open_case(args.data, CASES[name], args.develop)
        ]

    if "accuracy" in args.tables:
        print_accuracy(args, ours)
    if "errors" in args.tables:
        print_errors(args, ours)
    if "speed" in args.tables:
        print_speed(args, keywords)


if __name__ == "__main__":
    main()
