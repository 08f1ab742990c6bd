"""Offline tracking beside online tracking: accuracy, the links to check, time and memory.

    python benchmarks/offline.py $RAT_DATA               the report split
    python benchmarks/offline.py $RAT_DATA --develop     for tuning
    python benchmarks/offline.py --minutes 6 60          a crowd of 50 at 30 Hz, at each length

An identity error is a place where a track passes from one true object to another, each matched for
three frames or more. A link shows it if it is on that track within a quarter of a second. The first
tenth is that of each sequence's own list.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import groupby, pairwise
from math import ceil
from pathlib import Path

import metres
import numpy as np
from cases import CASES, Case
from tables import heading, row

from rat_core import Tracker, track_offline
from rat_core.evaluation.fusing import as_scored
from rat_core.evaluation.matching import UNMATCHED, match
from rat_core.evaluation.offline import Labels
from rat_core.evaluation.running import TrackerSetup
from rat_core.evaluation.scoring import score
from rat_core.formats.sequence import Sequence
from rat_core.simulation.crowd import RATE, labelled_crowd

REPORT = CASES | {"MOT17-val, DPM": Case("MOT17-val", "dpm")}
DEVELOP = {"MOT17-train": Case("MOT17-train"), "every 4th frame": Case("MOT17-train", every=4)}
LEAST_RUN, SLACK = 3, 0.25  # frames, s
OBJECTS = 50


def error_ranks(sequence: Sequence, labels: Labels, classes: list[str]) -> list[float]:
    """For each identity error, the place in the list of the first link that shows it, or inf."""
    tracks, links, times = as_scored(sequence, labels.tracks), labels.links, sequence.times
    matching = match(sequence, tracks, classes)
    found = matching.partner != UNMATCHED
    own, objects = tracks[matching.partner[found]], matching.truth.ids[found]
    ranks = []
    for track in np.unique(own.ids):
        rows = np.flatnonzero(own.ids == track)
        runs = (list(run) for _, run in groupby(rows, objects.__getitem__))
        for first, second in pairwise(run for run in runs if len(run) >= LEAST_RUN):
            if objects[first[0]] != objects[second[0]]:
                start, end = times[own.frames[[first[-1], second[0]]]] + [-SLACK, SLACK]
                near = (times[links["after"]] >= start) & (times[links["before"]] <= end)
                ranks.append(min(np.flatnonzero(near & (links["id"] == track)), default=np.inf))
    return ranks


def compare(name: str, sequences: list[Sequence], setup: TrackerSetup) -> None:
    online, offline, seconds = [], [], np.zeros(2)
    replace(setup, offline=True).track(sequences[0].between(0, min(sequences[0].length, 20)))
    for sequence in sequences:
        trackers, started = (setup.build(), setup.build()), time.process_time()
        online.append(setup.track(sequence, trackers[0]))
        halfway = time.process_time()
        offline.append(setup.label(sequence, trackers[1]))
        seconds += halfway - started, time.process_time() - halfway
    runs = online, [labels.tracks for labels in offline]
    scores = [score(zip(sequences, run, strict=True)) for run in runs]
    classes = list(scores[1].classes)
    hotas = (
        " / ".join(f"{each.by_class[label]['HOTA']:.1f}" for label in classes) for each in scores
    )
    counts = np.zeros(4, int)
    for sequence, labels in zip(sequences, offline, strict=True):
        ranks, links = np.array(error_ranks(sequence, labels, classes)), len(labels.links)
        counts += links, len(ranks), np.isfinite(ranks).sum(), (ranks < ceil(links / 10)).sum()
    row(name, *hotas, f"{seconds[1] / seconds[0]:.1f}", *counts)


def long_run(minutes: float) -> tuple[str, ...]:
    """CPU seconds and the peak memory of the library call, in a process that has done no more."""

    def frames(count: int):
        for index, (boxes, scores, _) in enumerate(labelled_crowd(OBJECTS, count)):
            yield {"boxes": boxes, "scores": scores, "stamp": index / RATE}

    track_offline(Tracker(), frames(20))
    tracker, started = Tracker(), time.process_time()
    boxes = len(track_offline(tracker, frames(round(60 * RATE * minutes))))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{boxes:,}", f"{time.process_time() - started:.1f}", f"{peak:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--cases", nargs="+", help="only those with one of these in their names")
    parser.add_argument("--minutes", type=float, nargs="+", default=[])
    args = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return any(part in name for part in args.cases or [""])

    if args.data:
        columns = "Links", "Identity errors", "At a link", "In the first tenth"
        heading("Case", "Online HOTA", "Offline HOTA", "Time, as a multiple", *columns)
        for name, case in (DEVELOP if args.develop else REPORT).items():
            if is_wanted(name):
                compare(name, case.open(args.data), TrackerSetup({}))
        for name, rig in metres.CASES.items():
            if is_wanted(name) and (rig.develop or not args.develop):
                setup = TrackerSetup({}, depth=rig.depth, in_metres=True)
                compare(name, metres.open_case(args.data, rig, args.develop), setup)
    if args.minutes:
        heading("Minutes", "Boxes", "CPU time (s)", "Peak memory (GB)")
    for minutes in args.minutes:
        with ProcessPoolExecutor(1) as process:
            row(minutes, *process.submit(long_run, minutes).result())


if __name__ == "__main__":
    main()
