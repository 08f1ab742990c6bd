"""Giving a sequence a detector, which then supplies its detections from its images."""

import logging
from dataclasses import replace
from functools import partial

from rat_core.errors import InputError
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import DetectorOptions, ReadOptions
from rat_core.formats.video import Image
from rat_core.vision.detection.detected import Detected, Detector
from rat_core.vision.detector import chosen_classes, of_classes, open_detector

_PEOPLE = {"person": "pedestrian", "pedestrian": "pedestrian"}
_ROAD = _PEOPLE | {"car": "car", "truck": "truck"}
# What a benchmark calls the detectors' usual classes. Its results files can hold no others.
_BENCHMARK_CLASSES = {
    **dict.fromkeys(("MOT15", "MOT16", "MOT17", "MOT20", "DanceTrack"), _PEOPLE),
    "KITTI": _ROAD | {name: name for name in ("van", "cyclist", "tram")},
    "BDD100K": _ROAD | {name: name for name in ("rider", "bus", "train", "motorcycle", "bicycle")},
}

_log = logging.getLogger(__name__)


def with_detector(sequence: Sequence, chosen: DetectorOptions, options: ReadOptions) -> Sequence:
    """The sequence, with its detections made by the `chosen` detector as its frames are read."""
    if sequence.images is None:
        raise InputError(f"{sequence.name}: --detector needs images, and there are none")
    detector = open_detector(chosen.path, chosen.backend, chosen.scaling)
    usual = _BENCHMARK_CLASSES.get(chosen.results or sequence.benchmark, {})
    notes = [f"{chosen.path.name} is read as {detector}"]
    if options.classes:
        names = {n: usual.get(n.lower(), n) for n in chosen_classes(detector, options.classes)}
    else:
        names = {n: usual[n.lower()] for n in detector.classes if n.lower() in usual}
        if 0 < len(names) < len(detector.classes):
            notes.append(f"the benchmark keeps only {', '.join(names)}, unless given --classes")
        elif usual and not names and len(detector.classes) != 1:
            notes.append("every class is kept, as none has the benchmark's name; try --classes")
    _log.warning("%s: %s", sequence.name, "; ".join(notes))
    detect = partial(_detect, detector, options.min_score, names, options.label)
    return replace(sequence, detections=None, detector=detect)


def _detect(
    detector: Detector,
    min_score: float | None,
    names: dict[str, str],
    label: str | None,
    image: Image,
) -> Detected:
    found = detector.detect(image, min_score)
    found = of_classes(found, names) if names else found
    if label:
        found.classes[[name is None or name.isdecimal() for name in found.classes]] = label
    return found
