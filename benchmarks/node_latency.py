"""Message in to message out over DDS, beside a plain typed rclpy node around pyxtrackers.

    python benchmarks/node_latency.py .venv-peers    # two minutes

Each node runs in its own process, and they take turns. The probe sends and receives serialised
bytes, so its own share is the same for all. Delays are in milliseconds. Also measured: start-up,
memory, idle CPU.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
from cases import messages_of
from node_probe import PEER_NODE, TRACKER_NODE, NodeProbe, start_ros
from tables import figure, heading, row
from worker import megabytes

from rat_core.simulation.crowd import RATE, crowd

IDLE = 4.0  # seconds
TURN = 30  # frames at each pace
PRESETS, PEER = ("default", "bytetrack"), "Typed rclpy + pyxtrackers"
DELAYS = ("p50", "p99", "Back to back, p50", "Back to back, p99")
FIGURES = (*DELAYS, "First frame", "Idle CPU (%)", "Ready (s)", "Memory (MB)")


def delays(probe: NodeProbe, messages: Iterator[bytes], period: float) -> list[float]:
    """Those of the next `TURN` messages, sent `period` seconds apart."""
    found = []
    for message in islice(messages, TURN):
        since = time.perf_counter()
        found.append(1000 * (probe.ask(message)[0] - since))
        time.sleep(max(since + period - time.perf_counter(), 0))
    return found


def measure(commands: dict[str, list[str]], count: int, turns: int) -> dict[str, np.ndarray]:
    """Each node's `FIGURES`."""
    messages = messages_of(crowd(count, 2 * TURN * turns))
    with ExitStack() as stack:
        probes = [stack.enter_context(NodeProbe(command)) for command in commands.values()]
        feeds = [(probe, iter(messages)) for probe in probes]
        found = np.concatenate(
            [
                [[delays(*feed, period) for period in (1 / RATE, 0)] for feed in feeds]
                for _ in range(turns)
            ],
            axis=2,
        )
        busy = [probe.cpu_seconds() for probe in probes]
        time.sleep(IDLE)
        return {
            name: np.r_[
                np.percentile(own, [50, 99], axis=1).T.flat,
                own[0, 0],
                100 * (probe.cpu_seconds() - before) / IDLE,
                probe.ready,
                megabytes("VmHWM", probe.process.pid),
            ]
            for name, probe, own, before in zip(commands, probes, found, busy, strict=True)
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peers", type=Path, help="the peers' virtual environment")
    parser.add_argument("--boxes", type=int, nargs="+", default=[30, 200])
    parser.add_argument("--turns", type=int, default=8, help=f"of {TURN} frames at each pace")
    args = parser.parse_args()
    start_ros()
    (packages,) = args.peers.glob("lib/*/site-packages")
    nodes = {
        **{f"`{name}`": [*TRACKER_NODE, "--ros-args", "-p", f"preset:={name}"] for name in PRESETS},
        PEER: [*PEER_NODE, "typed", str(packages)],
        "Echo": [*PEER_NODE, "echo"],
    }
    results = {count: measure(nodes, count, args.turns) for count in args.boxes}
    heading("Boxes", "Node", *FIGURES)
    for count, own in results.items():
        for name, figures in own.items():
            row(count, name, *map(figure, figures))
    heading("Boxes", "Times faster than the peer", *DELAYS)
    for count, own in results.items():
        for name in (name for name in own if name != PEER):
            row(count, name, *map(figure, (own[PEER] / own[name])[: len(DELAYS)]))


if __name__ == "__main__":
    main()
