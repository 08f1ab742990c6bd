"""Every feature's CPU time at a usual size and at ten times that, to show what grows too fast.

    python benchmarks/features.py [--only calls|readers|commands]

The camera's cost at 1080p is in camera.py, and the node's in node_features.py.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import cv2
import numpy as np
from cases import RAT, messages_of, write_sequence
from contenders import Stream
from tables import growth
from worker import ONE_THREAD, children_cpu

from rat_core import Tracker
from rat_core.formats.bags.convert import write_bag
from rat_core.formats.bags.sequence import open_bag
from rat_core.formats.datasets import open_sequences
from rat_core.formats.results import read_results, results_name, write_results
from rat_core.simulation.crowd import crowd
from rat_core.stream.camera_pipeline import CameraPipeline
from rat_core.stream.parameters import resolve
from rat_core.stream.status import Status
from rat_core.tracking.settings import PRESETS

BOXES, FRAMES = 30, 60
SECONDS = 10  # of the recording that commands get
FORMATS = {"MOTChallenge": "MOT17", "KITTI": "KITTI", "BDD100K": "BDD100K", "CSV": "plain"}
COMMANDS = [
    "track crowd -o results",
    "evaluate crowd results",
    "evaluate crowd results --report report.html",
    "render crowd results -o overlay.mp4",
    "convert crowd bag",
    "replay bag -o tracked",
    "tune crowd -o tuned.yaml --trials 3",
    "adapt crowd -o adapted.onnx --ignore-truth --rounds 1 --clips 8 --steps 20",
]


def calls(stream: Stream) -> Iterator[tuple[str, Callable[[int], object]]]:
    """Each feature's name, and its work for the frame with a given number."""
    count, rng = len(stream[0][0]), np.random.default_rng(0)

    def updating(preset: str = "default", **cues: object) -> Callable[[int], object]:
        tracker = Tracker(preset, backend="cpu")
        return lambda frame: tracker.update(*stream[frame], **cues)

    looks = rng.normal(0, 1, (count, 128)) + 3  # alike enough to match in any order
    for preset in PRESETS:
        reads_looks = preset.startswith(("jde", "ueanet"))
        yield f"`{preset}`", updating(preset, embeddings=looks if reads_looks else None)
    yield "`default`, classes", updating(classes=["person"] * count)
    yield "`default`, warp", updating(warp=np.eye(2, 3))
    yield "`default`, embeddings", updating(embeddings=looks)
    side = round(stream[0][0].max())
    image = cv2.resize(rng.integers(0, 255, (100, 100, 3), np.uint8), (1280, 1280))
    yield "`default`, image", updating(image=image, image_size=(side, side))

    outputs = SimpleNamespace(has_subscribers=lambda topic: False, publish=lambda _, write: write())
    pipeline = CameraPipeline(resolve({"backend": "cpu"}), outputs, Status())
    (sensor,), messages = pipeline.sensors, messages_of(stream)
    yield (
        "Message in, message out",
        lambda frame: pipeline.process(sensor, sensor.detections.read(messages[frame], 0)),
    )
    yield "`predict`", lambda frame: pipeline.tracker.predict(stream[-1][2])


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def time_calls(count: int) -> dict[str, float]:
    """Median microseconds per frame."""
    return {
        name: 1e6 * np.median([cpu_seconds(work, frame) for frame in range(FRAMES)])
        for name, work in calls(crowd(count, FRAMES))
    }


def time_readers(count: int) -> dict[str, float]:
    """Milliseconds to read the same tracks from each format."""
    with TemporaryDirectory() as folder:
        write_sequence(Path(folder, "crowd"), count, 30 * SECONDS)
        (sequence,) = open_sequences(Path(folder, "crowd"))
        write_bag(sequence, Path(folder, "bag"))
        readers = {"Bag, with its truth": (open_bag, Path(folder, "bag"))}
        for name, benchmark in FORMATS.items():
            path = Path(folder, results_name(benchmark, benchmark))
            write_results(path, sequence.truth, sequence, benchmark)
            readers[name] = read_results, path, replace(sequence, benchmark=benchmark)
        return {name: 1000 * cpu_seconds(*reader) for name, reader in readers.items()}


def time_commands(count: int, seconds: int, commands: list[str]) -> dict[str, float]:
    """CPU seconds, start-up included."""
    times = {}
    with TemporaryDirectory() as folder:
        write_sequence(Path(folder, "crowd"), count, 30 * seconds)
        for command in commands:
            before, words = children_cpu(), [*RAT, *command.split()]
            quiet = {"stdout": subprocess.DEVNULL, "env": os.environ | ONE_THREAD}
            subprocess.run(words, cwd=folder, check=True, **quiet)
            times[f"`rat {command}`"] = children_cpu() - before
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["calls", "readers", "commands"])
    parser.add_argument("--skip", nargs="+", default=[], metavar="COMMAND")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    if args.only in (None, "calls"):
        titles = ["us a frame", f"{BOXES} boxes", f"{10 * BOXES} boxes"]
        growth(titles, time_calls(BOXES), time_calls(10 * BOXES))
    if args.only in (None, "readers"):
        time_readers(1)  # loads what they need
        titles = [f"ms to read {SECONDS} s", f"{BOXES} boxes", f"{10 * BOXES} boxes"]
        growth(titles, time_readers(BOXES), time_readers(10 * BOXES))
    if args.only in (None, "commands"):
        commands = [command for command in COMMANDS if command.split()[0] not in args.skip]
        time_commands(3, 3, commands)  # fills the kernel cache
        sizes = (BOXES, SECONDS), (10 * BOXES, SECONDS), (BOXES, 10 * SECONDS)
        titles = ["CPU seconds", *(f"{count} boxes, {seconds} s" for count, seconds in sizes)]
        growth(titles, *(time_commands(*size, commands) for size in sizes))


if __name__ == "__main__":
    main()
