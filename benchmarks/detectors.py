"""From pixels to tracks: HOTA with a detector, and what decoding and tracking add to a frame.

    rat export-detector facebook/detr-resnet-50 -o detr.onnx --size 480
    python benchmarks/detectors.py --detector detr.onnx --data DATA    # DATA/MOT15, DATA/KITTI-clip

Without options it only times the decoders, on made-up outputs of each family's usual size.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tables import figure, heading, row

from rat_core import Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import combine, measure
from rat_core.formats.datasets import open_sequences
from rat_core.formats.source import DetectorOptions
from rat_core.simulation.crowd import crowd
from rat_core.vision.detection import decoding
from rat_core.vision.detection.exported import decoded
from rat_core.vision.detection.fitting import Fitting
from rat_core.vision.detection.layouts import Layout

SIZE, CLASSES, ANCHORS = (640, 640), 80, 8400
COPIES = 10  # anchors that fire on each object
STRICTER = 0.9  # the cut in DETR's model card


def accuracy(data, detector):
    heading("HOTA", "The detector", f"The same, from {STRICTER}", "The data's own detections")
    for folder in ("MOT15", "KITTI-clip"):
        measured = {}
        own = open_sequences(data / folder)
        filmed = open_sequences(data / folder, detector=DetectorOptions(detector))
        for recorded, sequence in zip(own, filmed, strict=True):
            runs = measured[sequence.name] = _runs(sequence, recorded)
            row(sequence.name, *(_hota({"": run}, folder) for run in runs))
        by_run = ({name: runs[n] for name, runs in measured.items()} for n in range(3))
        row(f"All of {folder}", *(_hota(each, folder) for each in by_run))


def _runs(sequence, recorded):
    seen = []

    def detect(image):
        seen.append(sequence.detector(image))
        return seen[-1]

    def again(image):
        found = seen.pop(0)
        return found.rows(found.scores > STRICTER)

    inputs = replace(sequence, detector=detect), replace(sequence, detector=again), recorded
    return [measure(each, track_sequence(Tracker(), each, camera=True)) for each in inputs]


def _hota(measurements, folder):
    return f"{combine(measurements, ['car'] if 'KITTI' in folder else None).combined['HOTA']:.1f}"


def outputs_of(family, boxes):
    """What a network of this family might give for these boxes."""
    random = np.random.default_rng(0)
    centred = np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
    if family == "DETR":
        logits, parts = np.zeros((300, CLASSES + 1), "f4"), np.zeros((300, 4), "f4")
        logits[:, -1], logits[: len(boxes), 0], parts[: len(boxes)] = 9, 12, centred / SIZE[0]
        return [parts, logits]
    rows = np.zeros((ANCHORS * (3 if family == "YOLOv5" else 1), 5 + CLASSES), "f4")
    fired = random.choice(len(rows), len(boxes) * COPIES, replace=False)
    rows[fired, :4], rows[fired, 4:6] = np.repeat(centred, COPIES, axis=0), 0.9
    return [rows] if family == "YOLOv5" else [np.delete(rows, 4, axis=1).T.copy()]


def overhead():
    heading("CPU ms a frame", "Objects", "Decoding", "Tracking", "Both")
    fitting = Fitting("stretch", SIZE)
    placement, names = fitting.place(1920, 1080), [str(number) for number in range(CLASSES)]
    for family, decode, overlap in (
        ("YOLOv8", partial(decoding.yolov8, CLASSES), 0.7),
        ("YOLOv5", partial(decoding.yolov5, CLASSES), 0.45),
        ("DETR", partial(decoding.query_logits, True), None),
    ):
        layout = Layout(family, fitting, decode, (), CLASSES, overlap)
        for objects in (20, 200):
            tracker, times, frames = Tracker(), [], list(crowd(objects, 100))
            extent = max(boxes.max() for boxes, _, _ in frames)
            for boxes, _, stamp in frames:
                outputs = outputs_of(family, boxes * SIZE[0] / extent)
                start = time.process_time()
                found = decoded(layout, outputs, placement, (1920, 1080), 0.1, names)
                middle = time.process_time()
                tracker.update(found.boxes, found.scores, stamp, classes=found.classes)
                times.append((middle - start, time.process_time() - middle))
            parts = 1000 * np.median(times, axis=0)
            row(family, objects, *map(figure, (*parts, parts.sum())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detector", type=Path)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    overhead()
    if args.detector and args.data:
        accuracy(args.data, args.detector)
