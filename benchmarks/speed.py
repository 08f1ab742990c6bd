"""Time per frame beside the fastest and the most accurate peer, and how it grows with the crowd.

    python benchmarks/speed.py $RAT_DATA .venv-peers

Trackers take turns, so that a change in the machine's load falls on all alike.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cases import CASES, RAT, stream_of, write_bag
from contenders import C_BIOU, PEERS, PYX, Stream
from tables import figure, heading, row
from worker import Worker, children_cpu, cpu_time, frame_times, in_turns, memory

from rat_core.simulation.crowd import RATE, crowd

PRESETS = ("bytetrack", "default")
CROWD_FRAMES = {200: 300, 500: 150, 1000: 150, 5000: 150}
# Each ratio is the second time over the first.
PAIRS = [
    (("bytetrack", "MOT17-val"), (PYX, "MOT17-val")),
    (("bytetrack", "200 boxes"), (PYX, "200 boxes")),
    (("bytetrack", "1,000 boxes"), (PYX, "1,000 boxes")),
    (("default", "MOT17-val"), (C_BIOU, "MOT17-val")),
    (("default", "1,000 boxes"), (PYX, "1,000 boxes")),
    (("default", "500 boxes"), ("default", "5,000 boxes")),
]
REPLAYS = {30: 600, 100: 300, 200: 300}  # boxes: seconds of bag


def print_ratios(inputs: dict[str, list[Stream]], peers: Path, repeats: int) -> None:
    with Worker() as ours, Worker(peers / "bin/python") as theirs:
        jobs = {
            (name, case): partial(
                (theirs if name in PEERS else ours).call, cpu_time, name, inputs[case]
            )
            for pair in PAIRS
            for name, case in pair
        }
        times = in_turns(jobs, repeats)
    heading("Tracker", "us a frame", "Against", "us a frame", "Ratio")
    for pair in PAIRS:
        cells = [cell for key in pair for cell in (", ".join(key), figure(1e6 * times[key]))]
        row(*cells, figure(times[pair[1]] / times[pair[0]]))


def in_new_process(function: Callable, *arguments: object) -> object:
    with Worker() as worker:
        return worker.call(function, *arguments)


def print_latency(streams: dict[str, Stream], repeats: int) -> None:
    heading("In a new process, us", "First frame", "p50", "p99")
    for preset in PRESETS:
        for case, stream in streams.items():
            runs = 1e6 * np.array(
                [in_new_process(frame_times, preset, stream) for _ in range(repeats)]
            )
            columns = runs[:, 0], *np.percentile(runs, [50, 99], axis=1)
            row(f"{preset}, {case}", *(figure(np.median(column)) for column in columns))


def print_memory(small: Stream, large: Stream) -> None:
    heading("MB added by tracking (whole process)", "500 boxes", "5,000 boxes", "Ratio")
    for preset in PRESETS:
        both = [in_new_process(memory, preset, stream) for stream in (small, large)]
        cells = (f"{added:.1f} ({whole:.0f})" for added, whole in both)
        row(preset, *cells, figure(both[1][0] / both[0][0]))


def print_replay() -> None:
    heading("`rat replay`, start-up included", "Bag (s)", "CPU (s)", "Took (s)", "Times real time")
    for count, seconds in REPLAYS.items():
        with TemporaryDirectory() as folder:
            bag, output = Path(folder, "in"), Path(folder, "out")
            write_bag(bag, crowd(count, round(seconds * RATE)))
            used, took = timed([*RAT, "replay", bag, "-o", output, "--backend", "cpu"])
        row(f"{count} boxes at {RATE:.0f} Hz", seconds, *map(figure, (used, took, seconds / took)))


def print_first_start() -> None:
    """Each row is a new process. Rows that say "empty cache" compile kernels."""
    tracker, metres = (
        [sys.executable, "-c", f"from rat_core import {name}; {name}(backend='cpu')"]
        for name in ("Tracker", "Tracker3D")
    )
    heading("Start, imports included", "CPU (s)", "Took (s)")
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        for name, command, cache in [
            ("`Tracker()`, empty cache", tracker, first),
            ("`rat compile`, empty cache", [*RAT, "compile"], second),
            ("`Tracker()` after it", tracker, second),
            ("`Tracker3D()` after it", metres, second),
        ]:
            row(name, *map(figure, timed(command, NUMBA_CACHE_DIR=cache)))


def timed(command: list, **variables: str) -> tuple[float, float]:
    """The seconds that a command takes, of CPU and by the wall clock."""
    started, used = time.perf_counter(), children_cpu()
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    return children_cpu() - used, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("peers", type=Path, help="the peers' virtual environment")
    parser.add_argument("--repeats", type=int, default=5)
    tables = ["ratios", "latency", "memory", "replay", "start"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    args = parser.parse_args()

    inputs = {f"{count:,} boxes": [crowd(count, frames)] for count, frames in CROWD_FRAMES.items()}
    inputs["MOT17-val"] = [stream_of(sequence) for sequence in CASES["MOT17-val"].open(args.data)]
    if "ratios" in args.tables:
        print_ratios(inputs, args.peers, args.repeats)
    if "latency" in args.tables:
        longest = max(inputs["MOT17-val"], key=len)
        print_latency({"MOT17-04": longest, "200 boxes": inputs["200 boxes"][0]}, args.repeats)
    if "memory" in args.tables:
        print_memory(*inputs["500 boxes"], *inputs["5,000 boxes"])
    if "replay" in args.tables:
        print_replay()
    if "start" in args.tables:
        print_first_start()


if __name__ == "__main__":
    main()
