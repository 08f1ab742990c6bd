"""Which boxes each benchmark scores, decided by TrackEval's own preprocessing."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from trackeval.datasets import BDD100K, Kitti2DBox, MotChallenge2DBox

from rat_core.errors import InputError
from rat_core.evaluation.metrics import Overlaps, RowPair, Rows, box_ious, ground_similarities
from rat_core.formats.benchmarks import bdd, kitti, mot
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG
from rat_core.formats.table import BoxTable, first_repeat

_PEDESTRIAN = mot.CLASSES[0]
_BATCH = 200  # frames preprocessed at a time, as TrackEval holds each one's IoU matrix


class _MotRules(MotChallenge2DBox):  # type: ignore[misc]
    """The constructors of TrackEval's data sets read folders, so these set only the rules."""

    def __init__(self, benchmark: str) -> None:
        self.benchmark = benchmark
        self.do_preproc = True
        self.class_name_to_class_id = _numbered(mot.CLASSES)
        self.valid_class_numbers = list(self.class_name_to_class_id.values())


class _KittiRules(Kitti2DBox):  # type: ignore[misc]
    def __init__(self) -> None:
        self.max_occlusion = kitti.MAX_OCCLUSION
        self.max_truncation = kitti.MAX_TRUNCATION
        self.min_height = 25  # px
        self.class_name_to_class_id = _numbered(kitti.CLASSES)


class _BddRules(BDD100K):  # type: ignore[misc]
    def __init__(self) -> None:
        self.class_name_to_class_id = _numbered(bdd.CLASSES)


def scored_classes(benchmark: str) -> tuple[str, ...]:
    """The classes that a benchmark scores. Plain data and rigs take no account of class."""
    if benchmark in ("plain", RIG):
        return ("all",)
    by_benchmark = {"KITTI": ("car", "pedestrian"), "BDD100K": bdd.CLASSES}
    return by_benchmark.get(benchmark, (_PEDESTRIAN,))


def own_classes(sequence: Sequence) -> list[str]:
    """The classes of the true boxes, where the rules of MOT15 or DanceTrack score them as one."""
    if sequence.truth is None or scored_classes(sequence.benchmark) != (_PEDESTRIAN,):
        return []
    if sequence.benchmark in mot.CLASS_AWARE:
        return [_PEDESTRIAN]
    return np.unique(sequence.truth.classes[sequence.truth.scores != 0]).tolist()


def name_of_one_class(own: Iterable[str]) -> str:
    """What to call the class that `own_classes` make together."""
    first, *others = sorted(set(own)) or [""]
    return first if first and not first.isdecimal() and not others else "all"


def classes_to_score(
    benchmark: str, asked: Iterable[str] | None, tracked: Iterable[str], own_name: str = ""
) -> list[str]:
    """The classes asked for, or else all. KITTI ranks each class apart, so there those tracked.

    A benchmark's only class may also be asked for by its `own_name`.
    """
    available = scored_classes(benchmark)
    shown = (own_name,) if own_name and len(available) == 1 else available
    wanted = {name.lower() for name in asked or ()}
    if unknown := sorted(wanted - {name.lower() for name in available + shown}):
        raise InputError(f"{benchmark} scores {', '.join(shown)}; not {unknown[0]!r}")
    if not wanted and benchmark == "KITTI":
        wanted = set(tracked)
    return [name for name in available if name in wanted] or list(available)


def overlaps_by_class(sequence: Sequence, tracks: BoxTable) -> Iterator[tuple[str, Overlaps]]:
    """Each scored class, with the overlaps of the true boxes and track boxes that count for it."""
    if sequence.truth is None:
        raise InputError(f"{sequence.name} has no ground truth")
    by_distance = partial(ground_similarities, distance=sequence.distance)
    similarity = by_distance if sequence.benchmark == RIG else box_ious
    for name, rows in _scored_rows(sequence, sequence.truth, tracks).items():
        yield name, Overlaps(sequence.truth, tracks, rows, sequence.length, similarity)


def _scored_rows(sequence: Sequence, truth: BoxTable, tracks: BoxTable) -> dict[str, RowPair]:
    benchmark, length = sequence.benchmark, sequence.length
    rules, regions = None, np.zeros(len(truth), bool)  # regions to ignore are not objects
    if benchmark == "KITTI":
        rules, regions = _KittiRules(), np.char.lower(truth.classes) == "dontcare"
    elif benchmark == "BDD100K":
        rules, regions = _BddRules(), truth.scores == 0
    elif benchmark in mot.CLASS_AWARE and (truth.classes != _PEDESTRIAN).any():
        rules = _MotRules(benchmark)
    _check_fit(sequence, tracks, "results")
    _check_fit(sequence, truth[~regions] if regions.any() else truth, "ground truth")
    labelled = np.ones(length, bool) if sequence.labelled is None else sequence.labelled
    if rules is None or not length:
        rows = np.flatnonzero(truth.scores), np.flatnonzero(labelled[tracks.frames])
        return dict.fromkeys(scored_classes(benchmark), rows)

    classes = _class_numbers(truth, rules), _class_numbers(tracks, rules)
    if unknown := truth.classes[(classes[0] == 0) & ~regions].tolist():
        cause = f"the ground truth's class {unknown[0]!r} is not one of {benchmark}'s"
        raise InputError(f"{sequence.name}: {cause}")
    if isinstance(rules, _MotRules):
        classes[1][:] = 1
    elif len(tracks) and not classes[1].any():
        cause = f"the results have none of {benchmark}'s classes, only {tracks.labels[:5]}"
        raise InputError(f"{sequence.name}: {cause}")
    groups = (truth, ~regions), (truth, regions), (tracks, labelled[tracks.frames])
    by_frame = [_rows_by_frame(table, np.flatnonzero(mask), length) for table, mask in groups]
    kept: dict[str, Any] = {name: ([], []) for name in scored_classes(benchmark)}
    for start in range(0, length, _BATCH):
        raw = _raw_data(
            truth, tracks, classes, *(rows[start : start + _BATCH] for rows in by_frame)
        )
        for name, (true, found) in kept.items():
            data = rules.get_preprocessed_seq_data(raw, name)
            true.append(np.vstack(data["gt_dets"])[:, 4].astype(int))
            found.append(np.vstack(data["tracker_dets"])[:, 4].astype(int))
    return {name: (np.hstack(true), np.hstack(found)) for name, (true, found) in kept.items()}


def _rows_by_frame(table: BoxTable, rows: Rows, length: int) -> list[Rows]:
    return [rows[part] for part in table.slices(length, rows)]


def _check_fit(sequence: Sequence, table: BoxTable, what: str) -> None:
    if len(table) and not 0 <= table.frames[0] <= table.frames[-1] < sequence.length:
        raise InputError(f"{sequence.name} has {sequence.length} frames; the {what} go beyond them")
    if not np.isfinite(table.boxes).all():
        raise InputError(f"{sequence.name}: a box in the {what} is not finite")
    row = first_repeat(table.frames, table.ids)
    if row is not None:
        frame = sequence.frame_numbers[table.frames[row]]
        raise InputError(
            f"{sequence.name}, frame {frame}: id {table.ids[row]} is twice in the {what}"
        )


def _raw_data(
    truth: BoxTable,
    tracks: BoxTable,
    classes: RowPair,
    objects: list[Rows],
    regions: list[Rows],
    found: list[Rows],
) -> dict[str, Any]:
    """Some frames as TrackEval's file readers give them. A box's fifth column is its row."""
    ignored = [(truth.scores[rows] == 0).astype(int) for rows in objects]
    return {
        "seq": "",
        "num_timesteps": len(objects),
        "gt_ids": [np.arange(len(rows)) for rows in objects],  # preprocessing reads no identity
        "gt_dets": [np.column_stack([truth.boxes[rows], rows]) for rows in objects],
        "gt_classes": [classes[0][rows] for rows in objects],
        "gt_extras": [{"zero_marked": 1 - i, "truncation": i, "occlusion": i} for i in ignored],
        "gt_crowd_ignore_regions": [np.column_stack([truth.boxes[rows], rows]) for rows in regions],
        "tracker_ids": [np.arange(len(rows)) for rows in found],
        "tracker_dets": [np.column_stack([tracks.boxes[rows], rows]) for rows in found],
        "tracker_classes": [classes[1][rows] for rows in found],
        "tracker_confidences": [tracks.scores[rows] for rows in found],
        "similarity_scores": [
            box_ious(truth.boxes[true], tracks.boxes[rows])
            for true, rows in zip(objects, found, strict=True)
        ],
    }


def _class_numbers(table: BoxTable, rules: Any) -> Rows:
    """TrackEval's number for each row's class; 0 for one that the benchmark does not know."""
    known = rules.class_name_to_class_id
    return np.array([known.get(name.lower(), 0) for name in table.classes.flat], np.int64)


def _numbered(classes: tuple[str, ...]) -> dict[str, int]:
    return {name: number for number, name in enumerate(classes, start=1)}
