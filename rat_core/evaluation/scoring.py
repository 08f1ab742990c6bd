"""Scoring tracks against ground truth: HOTA, CLEAR and identity metrics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.evaluation.fusing import as_scored
from rat_core.evaluation.matching import match_overlaps
from rat_core.evaluation.metric_errors import UNITS, matched_errors, median_errors
from rat_core.evaluation.metrics import METRICS, Fields
from rat_core.evaluation.rules import (
    classes_to_score,
    name_of_one_class,
    overlaps_by_class,
    own_classes,
    scored_classes,
)
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.datasets import find_sources
from rat_core.formats.results import locate_results, read_results
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG, ReadOptions
from rat_core.formats.table import BoxTable

PERCENTAGES = ("HOTA", "DetA", "AssA", "MOTA", "IDF1")
COUNTS = {"IDSW": "IDSW", "FP": "CLR_FP", "FN": "CLR_FN", "MT": "MT", "ML": "ML"}

Summary = dict[str, float]
Measurement = dict[str, Any]  # one sequence's Fields by class and what they cover, as plain JSON


@dataclass(frozen=True)
class Scores:
    """One run's scores. Ratios are in percent."""

    benchmark: str
    fields: Mapping[str, Mapping[str, Fields]]  # by sequence, then by class
    notes: tuple[str, ...] = ()  # what was interpolated or left out
    errors: Mapping[str, float] = field(default_factory=dict)  # medians, of tracks in metres

    @property
    def classes(self) -> list[str]:
        """The classes that were scored."""
        return list(next(iter(self.fields.values())))

    @property
    def combined(self) -> Summary:
        """All sequences and classes, each box counting equally."""
        return _summary(self._pooled())

    @property
    def class_average(self) -> Summary:
        """Each class counting equally, as in BDD100K's mHOTA and mMOTA."""
        return _summary(_combine("combine_classes_class_averaged", self._by_class()))

    @property
    def by_class(self) -> dict[str, Summary]:
        """Each class over all sequences."""
        return {name: _summary(fields) for name, fields in self._by_class().items()}

    @property
    def by_sequence(self) -> dict[str, Summary]:
        """Each sequence over all classes."""
        return {name: _summary(_pool(classes)) for name, classes in self.fields.items()}

    @property
    def curves(self) -> dict[str, list[float]]:
        """HOTA, DetA and AssA at each IoU threshold, and those thresholds as "alpha"."""
        pooled = self._pooled()
        curves = {name: (100 * pooled[name]).tolist() for name in ("HOTA", "DetA", "AssA")}
        return {"alpha": METRICS[0].array_labels.tolist(), **curves}

    def to_json(self) -> dict[str, Any]:
        """Everything, ready for `json.dumps`."""
        sequences = {
            name: {**summary, "classes": {c: _summary(f) for c, f in self.fields[name].items()}}
            for name, summary in self.by_sequence.items()
        }
        return {
            "benchmark": self.benchmark,
            "notes": list(self.notes),
            **({"median_errors": dict(self.errors)} if self.errors else {}),
            "combined": self.combined,
            "class_average": self.class_average,
            "classes": self.by_class,
            "sequences": sequences,
        }

    def _by_class(self) -> dict[str, Fields]:
        return {
            name: _combine("combine_sequences", {s: f[name] for s, f in self.fields.items()})
            for name in self.classes
        }

    def _pooled(self) -> Fields:
        return _pool(self._by_class())


def score(
    runs: Iterable[tuple[Sequence, BoxTable]], classes: Iterable[str] | None = None
) -> Scores:
    """Score each sequence's tracks against its ground truth.

    Args:
        runs: Each sequence with its tracks, as `track_sequence` or `track_sensors` gives them.
        classes: The classes to score. By default all; for KITTI, those that were tracked.
    """
    measurements: dict[str, Measurement] = {}
    for sequence, tracks in runs:
        if sequence.name in measurements:
            raise InputError(f"two sequences are called {sequence.name}")
        measurements[sequence.name] = measure(sequence, tracks)
    return combine(measurements, classes)


def score_folders(data: Path | str, results: Path | str, **options: Any) -> Scores:
    """Score saved results. The keywords are those of `ReadOptions`."""
    sources = find_sources(data, ReadOptions(with_detections=False, with_warps=False, **options))
    files = locate_results(Path(results), sources)
    sequences = (source.open() for source in sources)
    return score((sequence, read_results(files[sequence.name], sequence)) for sequence in sequences)


def measure(sequence: Sequence, tracks: BoxTable) -> Measurement:
    """Compute one sequence's metrics by class, for `combine`."""
    tracks, fields, errors = as_scored(sequence, tracks), {}, {}
    for name, overlaps in overlaps_by_class(sequence, tracks):
        results = (result for metric in METRICS for result in metric.score(overlaps).items())
        fields[name] = {key: np.asarray(value).tolist() for key, value in results}
        if tracks.in_metres or kitti_sensors.has_3d_box(tracks).any():
            errors[name] = matched_errors(sequence, match_overlaps(sequence, tracks, [overlaps]))
    return {
        "benchmark": sequence.benchmark,
        "fields": fields,
        "errors": errors,
        "distance": sequence.distance,
        "tracked": tracks.labels,
        "own_classes": own_classes(sequence),
        "frames": sequence.length,
        "unlabelled": 0 if sequence.labelled is None else int((~sequence.labelled).sum()),
    }


def combine(
    measurements: Mapping[str, Measurement],
    classes: Iterable[str] | None = None,
    notes: Iterable[str] = (),
) -> Scores:
    """Combine the measurements of a run's sequences, given by name."""
    if not measurements:
        raise InputError("there are no sequences to score")
    benchmarks = sorted({measurement["benchmark"] for measurement in measurements.values()})
    available = scored_classes(benchmarks[0])
    if any(scored_classes(benchmark) != available for benchmark in benchmarks):
        raise InputError(f"{' and '.join(benchmarks)} score different classes; score them apart")
    tracked = {name for measurement in measurements.values() for name in measurement["tracked"]}
    own_name = name_of_one_class(c for each in measurements.values() for c in each["own_classes"])
    chosen = classes_to_score(benchmarks[0], classes, tracked, own_name)
    titles = chosen if len(available) > 1 else [own_name]
    left_out = sorted({*available, *(tracked if len(available) > 1 else ())} - {"", *chosen})
    notes = list(notes)
    if left_out:
        notes.append(f"Scored: {', '.join(chosen)}. Not scored: {', '.join(left_out)}.")
    if unlabelled := sum(each["unlabelled"] for each in measurements.values()):
        frames = sum(each["frames"] for each in measurements.values())
        notes.append(f"{unlabelled} of {frames} frames have no ground truth and are not scored.")
    if benchmarks == [RIG]:
        distance = next(iter(measurements.values()))["distance"]
        notes.append(f"Similarity is 1 - distance / {distance:g} m, on the ground plane.")
    errors = median_errors(m["errors"].get(c, {}) for m in measurements.values() for c in chosen)
    if errors:
        listed = ", ".join(f"{name} {value:.2f} {UNITS[name]}" for name, value in errors.items())
        notes.append(f"Median errors of matched tracks: {listed}.")
    fields = {
        sequence: {
            title: {key: np.asarray(value) for key, value in measurement["fields"][name].items()}
            for name, title in zip(chosen, titles, strict=True)
        }
        for sequence, measurement in measurements.items()
    }
    return Scores(", ".join(benchmarks), fields, tuple(notes), errors)


def _combine(method: str, parts: Mapping[str, Fields]) -> Fields:
    return {
        key: value for metric in METRICS for key, value in getattr(metric, method)(parts).items()
    }


def _pool(classes: Mapping[str, Fields]) -> Fields:
    if len(classes) == 1:
        return next(iter(classes.values()))
    return _combine("combine_classes_det_averaged", classes)


def _summary(fields: Fields) -> Summary:
    percentages = {name: 100 * float(np.mean(fields[name])) for name in PERCENTAGES}
    return percentages | {name: int(fields[key]) for name, key in COUNTS.items()}
