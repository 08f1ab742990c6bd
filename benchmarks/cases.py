"""What the benchmarks track: the real cases, and the made-up crowd as messages and files."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagWriter
from rat_core.formats.datasets import open_sequences
from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.formats.sequence import Sequence
from rat_core.simulation.crowd import RATE, Stream, labelled_crowd

SCORE_CUT = 0.1
RAT = [sys.executable, "-m", "rat_core.cli"]


class Case(NamedTuple):
    folder: str
    detections: str | None = None
    every: int = 1

    def open(self, data: Path, min_score: float | None = SCORE_CUT) -> list[Sequence]:
        found = open_sequences(data / self.folder, detections=self.detections, min_score=min_score)
        return [sequence.every(self.every) for sequence in found]


CASES = {
    "MOT17-val": Case("MOT17-val"),
    "every 3rd frame": Case("MOT17-val", every=3),
    "every 6th frame": Case("MOT17-val", every=6),
    "MOT20-01": Case("MOT20"),
    "DanceTrack-val": Case("DanceTrack-val"),
    "KITTI cars": Case("KITTI", "yolox_car"),
    "KITTI pedestrians": Case("KITTI", "yolox_pedestrian"),
}


def stream_of(sequence: Sequence) -> Stream:
    return [(frame.boxes, frame.scores, frame.stamp) for frame in sequence.frames()]


def messages_of(stream: Stream) -> list[bytes]:
    return [
        write_detections(
            Header(round(stamp * 1e9), "camera"), boxes, scores, ["person"] * len(boxes)
        )
        for boxes, scores, stamp in stream
    ]


def write_bag(path: Path, stream: Stream) -> None:
    with BagWriter(path) as bag:
        for frame in stream:
            bag.write("/detections", DETECTIONS_TYPE, round(frame[2] * 1e9), *messages_of([frame]))


def write_sequence(folder: Path, count: int, frames: int) -> None:
    """A crowd as a MOTChallenge sequence. Its ground truth is its detections, by person."""
    boxes, scores, people = map(np.concatenate, zip(*labelled_crowd(count, frames), strict=True))
    numbers = np.repeat(np.arange(1, frames + 1), count)
    sides = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    for name, ids, last in (("det", -np.ones_like(people), scores), ("gt", people, scores > 0)):
        (folder / name).mkdir(parents=True)
        table = np.column_stack([numbers, ids, sides, last])
        np.savetxt(folder / name / f"{name}.txt", table, "%d,%d" + ",%.2f" * 5)
    info = f"frameRate={RATE}\nseqLength={frames}\nimWidth=1280\nimHeight=1280\n"
    (folder / "seqinfo.ini").write_text(f"[Sequence]\n{info}")
