"""Long runs, overload, pile-ups, dying writers and fuzzing. Fails at the first broken promise.

python benchmarks/stress.py [--only CHECK ...] [--scale 0.1]
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from stress_offline import long_recordings
from stress_writers import dying_writers
from tables import Findings, figure, heading, row
from worker import megabytes

from rat_core import Tracker
from rat_core.simulation.crowd import RATE, crowd

FAMILIES = ("default", "bytetrack", "ocsort", "bytetrack-stram")
FUZZER = Path(__file__).parent.parent / "tools" / "fuzz.py"
MOST_GROWTH = 2.0  # MB


def long_run(scale: float) -> Findings:
    """Every two seconds the objects are replaced, by ones of a class never seen before."""
    frames, visit = round(1_000_000 * scale), crowd(3, 60)
    tracker, sizes, highest_id = Tracker(backend="cpu"), [], 0
    for frame in range(frames):
        generation, (boxes, scores, _) = frame // len(visit), visit[frame % len(visit)]
        classes = [f"class {generation}"] * len(boxes)
        tracks = tracker.update(boxes + generation % 5 * 700, scores, frame / RATE, classes=classes)
        if frame % (frames // 10) == 0:
            sizes.append(megabytes("VmRSS"))
        highest_id = max([highest_id, *tracks.ids.tolist()])
    early, late = sizes[1], megabytes("VmRSS")
    assert late - early < MOST_GROWTH and highest_id > frames // len(visit)
    outcome = f"{early:.1f} MB after a tenth, {late:.1f} MB at the end"
    yield f"{frames:,} frames, {highest_id:,} ids", outcome


def pile_up(scale: float) -> Findings:
    """The boxes differ too much to be merged as duplicates."""
    rng = np.random.default_rng(0)
    boxes = np.array([400, 400, 500, 600]) + rng.uniform(-45, 45, (5000, 4))
    for preset in FAMILIES:
        tracker, slowest = Tracker(preset, backend="cpu"), 0.0
        for frame in range(max(round(10 * scale), 3)):
            started = time.process_time()
            tracks = tracker.update(boxes, rng.uniform(0.7, 1, len(boxes)), frame / RATE)
            slowest = max(slowest, time.process_time() - started)
            assert len(set(tracks.ids)) == len(tracks) and np.isfinite(tracks.boxes).all()
            boxes += rng.normal(0, 0.5, boxes.shape)
        yield f"5,000 boxes on one spot, `{preset}`", f"slowest frame {figure(1000 * slowest)} ms"


def live_nodes(scale: float) -> Findings:
    import stress_nodes  # here, so that ROS is no part of the other checks' memory

    for check in (stress_nodes.camera_node, stress_nodes.fusion_load, stress_nodes.fusion_faults):
        yield from check(scale)


def fuzzing(scale: float) -> Findings:
    seconds = max(round(60 * scale), 1)
    for target in ("message", "image", "geometry", "mcap", "text"):
        command = [sys.executable, FUZZER, target, f"-max_total_time={seconds}"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout + done.stderr[-3000:]
        runs = int(re.findall(r"Done (\d+) runs", done.stderr)[0])
        yield f"Fuzzing `{target}` for {seconds} s", f"{runs:,} inputs, no fault"


def main() -> None:
    every = long_run, pile_up, long_recordings, live_nodes, dying_writers, fuzzing
    checks = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each check's length")
    args = parser.parse_args()
    heading("Stress", "Outcome")
    for name in args.only:
        for finding in checks[name](args.scale):
            row(*finding)


if __name__ == "__main__":
    main()
