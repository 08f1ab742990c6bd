"""Long runs, overload, pile-ups, dying writers and fuzzing. Fails at the first broken promise.

python benchmarks/stress.py [--only CHECK ...] [--scale 0.1]
"""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cases import RAT, messages_of, write_bag, write_sequence
from tables import figure, heading, row
from worker import megabytes

from rat_core import Tracker
from rat_core.formats.messages.cdr import read_detections, read_header
from rat_core.simulation.crowd import RATE, crowd

Findings = Iterator[tuple[str, str]]  # what was done, and what came of it

FAMILIES = ("default", "bytetrack", "ocsort", "bytetrack-stram")
FUZZER = Path(__file__).parent.parent / "tools" / "fuzz.py"
MOST_GROWTH = 2.0  # MB
ROOM = 20_000  # bytes that a file may have on the "full disk"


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


def live_node(scale: float) -> Findings:
    from node_probe import TRACKER_NODE, NodeProbe, start_ros

    start_ros()
    rate = 10 * RATE
    messages = messages_of(crowd(30, round(30 * scale * rate)))
    with NodeProbe(TRACKER_NODE) as probe:
        sent, started = {}, time.perf_counter()
        for number, message in enumerate(messages):
            probe.listen_until(started + number / rate)
            sent[read_header(message)] = time.perf_counter()
            probe.publisher.publish(message)
        last = read_header(messages[-1])
        probe.wait(lambda: probe.answers and read_header(probe.answers[-1][1]) == last)
        delays = [1000 * (came - sent[read_header(data)]) for came, data in probe.answers]
        p50, p99 = map(figure, np.percentile(delays, [50, 99]))
        outcome = f"{len(delays):,} of {len(sent):,} answered; p50 {p50} ms, p99 {p99} ms"
        yield f"The node at {rate:.0f} Hz, 30 boxes", outcome

        loops, lap, ids_so_far = max(round(30 * scale), 3), messages[:90], set()
        for _ in range(loops):
            probe.restart_publisher()
            probe.answers.clear()
            probe.publisher.publish(lap[0])  # one stamp that goes back is only a late one
            answers = [probe.ask(message)[1] for message in lap[1:]]
            ids = set(read_detections(answers[-1], with_ids=True).ids)
            assert len(ids) > 20 and not ids & ids_so_far
            ids_so_far |= ids
        size = megabytes("VmHWM", probe.process.pid)
        outcome = f"one frame lost each time, no id used again; {size:.0f} MB at most"
        yield f"{loops} restarts of the publisher, each from the first stamp", outcome


def dying_writers(scale: float) -> Findings:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_sequence(folder / "crowd", 100, 600)
        write_bag(folder / "bag", crowd(100, 600))
        commands = {
            "track": [folder / "crowd", "-o", "out"],
            "convert": [folder / "crowd", "out"],
            "replay": [folder / "bag", "-o", "out"],
            "render": [folder / "crowd", "-o", "out.mp4"],
        }
        fates = {
            "gets SIGTERM while writing": partial(_signal_while_writing, signal.SIGTERM),
            "gets SIGKILL while writing": partial(_signal_while_writing, signal.SIGKILL),
            "runs out of room": _run_out_of_room,
        }
        for command, arguments in commands.items():
            for what, fate in fates.items():
                with TemporaryDirectory() as place:
                    outcome = fate([*RAT, command, *arguments], Path(place))
                    left = [file for file in _files(Path(place)) if ".writing-" not in str(file)]
                    assert not left, f"rat {command} left {left}"
                yield f"`rat {command}` {what}", f"{outcome}; no output"


def _signal_while_writing(number: int, command: list, place: Path) -> str:
    with subprocess.Popen(
        command, cwd=place, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        while not _files(place):
            assert process.poll() is None, "it ended before it was seen to write"
            time.sleep(0.002)
        os.killpg(process.pid, number)
    assert number == signal.SIGKILL or not _files(place)
    return "a hidden scratch folder stays" if _files(place) else "no scratch files"


def _run_out_of_room(command: list, place: Path) -> str:
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (ROOM, ROOM))
    done = subprocess.run(command, cwd=place, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode > 1 and "Traceback" not in done.stderr, done.stderr
    assert not _files(place)
    return f"an error message, exit code {done.returncode}"


def _files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def fuzzing(scale: float) -> Findings:
    seconds = max(round(60 * scale), 1)
    for target in ("message", "image", "geometry", "mcap", "text"):
        command = [sys.executable, FUZZER, target, f"-max_total_time={seconds}"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout + done.stderr[-3000:]
        runs = int(re.findall(r"Done (\d+) runs", done.stderr)[0])
        yield f"Fuzzing `{target}` for {seconds} s", f"{runs:,} inputs, no fault"


def main() -> None:
    checks = {
        each.__name__: each for each in (long_run, pile_up, live_node, dying_writers, fuzzing)
    }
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
