"""What images and warps add to the default tracker's accuracy, and what they cost on one core.

    python benchmarks/camera.py $RAT_DATA [--develop] [--network looks.onnx]

One HOTA figure on videos this short moves by a point or two with any small change. So beside the
run on the detections as they are, there is the mean of runs that each leave out a few at random.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tables import heading, row

from rat_core import Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.formats.datasets import find_sources, open_sequences
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import ReadOptions
from rat_core.formats.table import BoxTable
from rat_core.vision import motion
from rat_core.vision.appearance.embedder import open_appearance
from rat_core.vision.crops import checked_image

DEVELOP, REPORT = ("PETS09-S2L1", "TUD-Campus"), ("ETH-Sunnyday", "TUD-Stadtmitte")
LEFT_OUT = 0.02  # of the detections, in each further run
HIDDEN = (2.5, 6.0)  # s
FULL_HD, BOXES = (1920, 1080), 20


class NoiseFed:
    """The default tracker, given embeddings that mean nothing."""

    def __init__(self) -> None:
        self._tracker, self._generator = Tracker(), np.random.default_rng(0)

    def update(self, boxes: Any, scores: Any, *args: Any, **keywords: Any) -> Any:
        noise = self._generator.normal(size=(len(boxes), 64))
        return self._tracker.update(boxes, scores, *args, embeddings=noise, **keywords)


def thinned(sequence: Sequence, seed: int) -> Sequence:
    """Seed 0 keeps every detection."""
    assert sequence.detections is not None
    kept = np.random.default_rng(seed).random(len(sequence.detections.scores)) >= LEFT_OUT
    return replace(sequence, detections=sequence.detections[kept]) if seed else sequence


def hota_cell(runs: list[list[Any]]) -> str:
    figures = [score(results).combined["HOTA"] for results in runs]
    return f"{figures[0]:.1f}" + (f" ({np.mean(figures[1:]):.1f})" if figures[1:] else "")


def video_table(root: Path, names: tuple[str, ...], network: Path | None, repeats: int) -> None:
    videos = [open_sequences(root / name)[0] for name in names]
    groups = {"Develop pair": DEVELOP, "Report pair": REPORT, "All four": DEVELOP + REPORT}
    groups = {title: group for title, group in groups.items() if set(group) <= set(names)}
    cases: dict[str, tuple[Callable[[], Any], bool]] = {
        "Boxes alone": (Tracker, False),
        "Boxes and random embeddings": (NoiseFed, False),
        "`--camera --appearance none`": (lambda: Tracker(appearance="none"), True),
        "`--camera`": (Tracker, True),
    }
    if network:
        cases[f"`--camera --appearance {network.name}`"] = lambda: Tracker(appearance=network), True
    heading("MOT15, HOTA", *groups, "Frames/s")
    for title, (make, camera) in cases.items():
        runs, started = [], time.process_time()
        for seed in range(repeats + 1):
            given = [thinned(video, seed) for video in videos]
            runs.append([(each, track_sequence(make(), each, camera=camera)) for each in given])
        rate = len(runs) * sum(video.length for video in videos) / (time.process_time() - started)
        cells = [
            hota_cell([[pair for pair in run if pair[0].name in group] for run in runs])
            for group in groups.values()
        ]
        row(title, *cells, f"{rate:.0f}" if camera else "")


def recall_table(video: Sequence, repeats: int) -> None:
    """Hides each person now and then, by taking their detections away."""
    heading(f"{video.name}, hidden for {HIDDEN[0]:g} to {HIDDEN[1]:g} s", "Same id afterwards")
    trials = [hidden(video, seed) for seed in range(repeats + 1)]
    for title, camera in (("Boxes alone", False), ("`--camera`", True)):
        kept = []
        for sequence, spells in trials:
            tracks = track_sequence(Tracker(), sequence, camera=camera)
            for before, after in spells:
                first, second = usual_id(tracks, before), usual_id(tracks, after)
                kept.append(first is not None and first == second)
        row(title, f"{sum(kept)} of {len(kept)}")


def hidden(video: Sequence, seed: int) -> tuple[Sequence, list[tuple[BoxTable, BoxTable]]]:
    """The video with spells of hiding, and each one's true boxes in the second before and after."""
    assert video.truth is not None and video.detections is not None
    generator, spells = np.random.default_rng(seed), []
    is_kept = np.ones(len(video.detections.scores), bool)
    for identity in np.unique(video.truth.ids):
        person = video.truth[video.truth.ids == identity]
        times = video.times[person.frames]
        for start in np.arange(times[0] + generator.uniform(3, 8), times[-1] - 8, 16):
            end = start + generator.uniform(*HIDDEN)
            is_kept &= ~is_on(video.detections, person[(times > start) & (times < end)])
            spells.append(
                (person[abs(times - start + 0.5) < 0.5], person[abs(times - end - 1) < 0.5])
            )
    return replace(video, detections=video.detections[is_kept]), spells


def is_on(table: BoxTable, person: BoxTable) -> np.ndarray:
    """Which rows have their centre in the person's box of the same frame."""
    centres = (table.boxes[:, None, :2] + table.boxes[:, None, 2:]) / 2
    inside = ((centres > person.boxes[:, :2]) & (centres < person.boxes[:, 2:])).all(axis=2)
    return (inside & (table.frames[:, None] == person.frames)).any(axis=1)


def usual_id(tracks: BoxTable, person: BoxTable) -> int | None:
    ids = tracks.ids[is_on(tracks, person)]
    return int(np.bincount(ids).argmax()) if len(ids) else None


def warp_table(root: Path, repeats: int) -> None:
    sources = find_sources(root, ReadOptions(with_warps=True, min_score=0.1))
    sequences = [source.open() for source in sources]
    heading(f"{root.name}, HOTA", "Boxes alone", "`--warps`")
    for preset in ("default", "bytetrack"):
        cells = []
        for warps in (False, True):
            given = ([thinned(each, seed) for each in sequences] for seed in range(repeats + 1))
            runs = [
                [(each, track_sequence(Tracker(preset), each, warps=warps)) for each in run]
                for run in given
            ]
            cells.append(hota_cell(runs))
        row(f"`{preset}`", *cells)


def cost_table(video: Sequence, network: Path | None) -> None:
    """A real video enlarged to 1080p, with a pan added."""
    images = [
        checked_image(np.roll(cv2.resize(frame.image, FULL_HD), 10 * frame.index, axis=1))
        for frame in video.frames(images=True)
        if frame.image is not None and frame.index < 40
    ]
    corners = np.random.default_rng(0).uniform(0, (1800, 800), (BOXES, 2))
    boxes = np.hstack([corners, corners + np.array([80, 200])])
    thumbnails = [motion.make_thumbnail(images[0], boxes)]

    def find_warp(image: np.ndarray) -> None:
        thumbnails.append(motion.make_thumbnail(image, boxes))
        before, after = thumbnails[-2:]
        if not before or not after or motion.estimate_warp(before, after) is None:
            raise RuntimeError("no warp was found, so its time would mean nothing")

    tracker, colour, stamps = Tracker(), open_appearance(), iter(range(len(images)))
    steps: dict[str, Callable[[np.ndarray], Any]] = {
        "The warp": find_warp,
        "The colour descriptor": lambda image: colour(image, boxes),
        "`update` with both": lambda image: tracker.update(
            boxes, np.full(BOXES, 0.9), next(stamps) / 30, image=image
        ),
    }
    if network:
        looks = open_appearance(network, "cpu")
        steps[f"`{network.name}`"] = lambda image: looks(image, boxes)
    heading(f"1080p, {BOXES} boxes", "Median ms")
    for title, step in steps.items():
        costs = []
        for image in images:
            started = time.process_time()
            step(image)
            costs.append(time.process_time() - started)
        row(title, f"{1000 * np.median(costs):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="holds MOT15, MOT17-train and MOT17-val")
    parser.add_argument("--develop", action="store_true", help="only the data kept for choices")
    parser.add_argument("--network", type=Path, help="an appearance network to measure as well")
    parser.add_argument("--repeats", type=int, default=4, help="further runs (default: 4)")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    Tracker()  # compiling is no part of any frame's time
    names = DEVELOP if args.develop else DEVELOP + REPORT
    video_table(args.data / "MOT15", names, args.network, args.repeats)
    warp_table(args.data / ("MOT17-train" if args.develop else "MOT17-val"), args.repeats)
    (pets,) = open_sequences(args.data / "MOT15" / DEVELOP[0])
    recall_table(pets, args.repeats)
    cost_table(pets, args.network)


if __name__ == "__main__":
    main()
