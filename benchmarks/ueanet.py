"""Train small UEANets on MOT15, and score them on frames that they never saw.

    python benchmarks/ueanet.py $RAT_DATA/MOT15 out/ueanet

A model that is already in the folder is only scored. Do not distribute these weights: the data
is for non-commercial use.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rat_core import Tracker
from rat_core.evaluation.scoring import score
from rat_core.formats.datasets import open_sequences
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable
from rat_core.models.ueanet.architecture import Architecture
from rat_core.papers.ueanet.inference import true_positives
from rat_core.papers.ueanet.recipe import Recipe
from rat_core.papers.ueanet.trainer import train
from rat_core.vision.detection.detected import Detected
from rat_core.vision.detector import open_detector

DEVELOP = ("PETS09-S2L1", "TUD-Campus")
REPORT = ("ETH-Sunnyday", "TUD-Stadtmitte")
SMALL = Architecture(size=(320, 256), strides=(8, 16))
PLAIN = replace(SMALL, attention="none", mlp="none")
BASE = Recipe(SMALL, epochs=10, batch_size=8, learning_rate=3e-4, freeze=4)
RUNS = {
    "pseudo-dfe": BASE,
    "true-dfe": replace(BASE, identities="true"),
    "pseudo-plain": replace(BASE, architecture=PLAIN),
}
METRICS = ("HOTA", "MOTA", "IDF1", "IDSW")
MIN_SCORE = 0.5  # the score at which recall and precision are given
GAP = 1.0  # s between the two views of the rank-1 test


class Inference(NamedTuple):
    """A model's outputs for each frame of a sequence."""

    sequence: Sequence
    truths: list[BoxTable]
    detected: list[Detected]
    embeddings: list[np.ndarray]  # at the true boxes


def infer(model: Path, sequence: Sequence) -> Inference:
    detector, truth = open_detector(model, "cpu"), sequence.truth
    video = Inference(sequence, truth[truth.scores != 0].split(sequence.length), [], [])
    for image, labelled in zip(sequence.images(range(sequence.length)), video.truths, strict=True):
        maps = detector.maps(image)
        video.detected.append(maps.detections())
        video.embeddings.append(maps.embeddings_of(labelled.boxes))
    return video


def detection_figures(videos: list[Inference]) -> list[float]:
    """Average precision at an overlap of 0.5, then recall and precision at the score MIN_SCORE."""
    frames = [both for video in videos for both in zip(video.detected, video.truths, strict=True)]
    scores = np.concatenate([found.scores for found, _ in frames])
    is_true = np.concatenate([true_positives(found.boxes, truth.boxes) for found, truth in frames])
    objects, ranked = sum(len(truth) for _, truth in frames), is_true[np.argsort(-scores)]
    precisions = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    average = np.maximum.accumulate(precisions[::-1])[::-1][ranked].sum() / objects
    kept = is_true[scores >= MIN_SCORE]
    return [100 * share for share in (average, kept.sum() / objects, kept.mean())]


def rank_one(videos: list[Inference]) -> list[float]:
    """How often a true box's nearest embedding GAP earlier is its own, and how often by chance."""
    hits, chances = [], []
    for video in videos:
        step = round(GAP * video.sequence.rate)
        for now in range(step, video.sequence.length):
            ids, earlier = video.truths[now].ids, video.truths[now - step].ids
            cosines = video.embeddings[now] @ video.embeddings[now - step].T
            for row in np.flatnonzero(np.isin(ids, earlier)):
                hits.append(earlier[cosines[row].argmax()] == ids[row])
                chances.append(1 / len(earlier))
    return [100 * np.mean(hits), 100 * np.mean(chances)]


def tracking_figures(videos: list[Inference], embeddings: bool = True, **keywords) -> list[float]:
    results = []
    for video in videos:
        tracker = Tracker(backend="cpu", **keywords)
        frames = [
            tracker.update(*found[:2], stamp, embeddings=found.embeddings if embeddings else None)
            for found, stamp in zip(video.detected, video.sequence.times, strict=True)
        ]
        columns = ([getattr(each, name) for each in frames] for name in ("boxes", "scores", "ids"))
        results.append((video.sequence, BoxTable.from_frames(*columns)))
    combined = score(results).combined
    return [combined[name] for name in METRICS]


def report(name: str, model: Path, videos: list[Inference]) -> None:
    def show(what: str, figures: list[float]) -> None:
        print(f"{name:26} {what:44}", *(f"{figure:6.1f}" for figure in figures), flush=True)

    show("AP50, recall, precision", detection_figures(videos))
    show("rank-1, by chance", rank_one(videos))
    trackers = {
        "ueanet": {"preset": "ueanet", "model": model},
        "embeddings alone": {"preset": "ueanet", "model": model, "rescue_overlap": 1},
        "shipped branch": {"preset": "ueanet"},
        "bytetrack": {"preset": "bytetrack", "embeddings": False},
    }
    for title, keywords in trackers.items():
        show(f"{title}: {', '.join(METRICS)}", tracking_figures(videos, **keywords))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of MOT15 sequences")
    parser.add_argument("models", type=Path, help="where the models go")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--bfloat16", action="store_true", help="only if the processor has it")
    args = parser.parse_args()
    sequences = {each.name: each for each in open_sequences(args.data)}
    cuts = [(sequences[name], sequences[name].length * 2 // 3) for name in DEVELOP]
    parts = {
        "last third": [each.between(cut, each.length) for each, cut in cuts],
        "other videos": [sequences[name] for name in REPORT],
    }
    for name in args.runs:
        model = args.models / f"{name}.onnx"
        if not model.exists():
            recipe = replace(RUNS[name], bfloat16=args.bfloat16)
            train(recipe, [each.between(0, cut) for each, cut in cuts], model)
        for part, videos in parts.items():
            report(f"{name}, {part}", model, [infer(model, each) for each in videos])


if __name__ == "__main__":
    main()
