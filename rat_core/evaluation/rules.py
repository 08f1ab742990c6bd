"""Each benchmark's own preprocessing, run by TrackEval on tables in memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from trackeval.datasets import BDD100K, Kitti2DBox, MotChallenge2DBox

from rat_core.errors import InputError
from rat_core.formats.benchmarks import bdd, kitti, mot
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable, first_repeat

ROW = 4  # after its corners, each box carries its row in the table through the preprocessing
MAX_IDS = 20_000  # true and tracked together; TrackEval's IDF1 takes 24 bytes times its square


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
    """The classes that a benchmark scores. Plain data is scored without regard to class."""
    by_benchmark = {"KITTI": ("car", "pedestrian"), "BDD100K": bdd.CLASSES, "plain": ("all",)}
    return by_benchmark.get(benchmark, ("pedestrian",))


def classes_to_score(
    benchmark: str, asked: Iterable[str] | None, tracked: Iterable[str]
) -> list[str]:
    """Those asked for, else all. KITTI's classes are separate tasks: there, those tracked."""
    available = scored_classes(benchmark)
    wanted = {name.lower() for name in asked or ()}
    if unknown := sorted(wanted - set(available)):
        raise InputError(f"{benchmark} scores {', '.join(available)}; not {unknown[0]!r}")
    if not wanted and benchmark == "KITTI":
        wanted = set(tracked)
    return [name for name in available if name in wanted] or list(available)


def preprocess(sequence: Sequence, tracks: BoxTable) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each scored class, with what TrackEval's metrics take for it."""
    truth, benchmark = sequence.truth, sequence.benchmark
    if truth is None:
        raise InputError(f"{sequence.name} has no ground truth")
    _check_fit(sequence, tracks, "results")
    if benchmark == "KITTI":
        rules, regions = _KittiRules(), np.char.lower(truth.classes) == "dontcare"
    elif benchmark == "BDD100K":
        rules, regions = _BddRules(), truth.scores == 0
    else:
        rules = _MotRules(benchmark if benchmark in ("MOT16", "MOT17", "MOT20") else "MOT15")
        regions = np.zeros(len(truth), bool)
    _check_fit(sequence, truth[~regions], "ground truth")
    raw = _raw_data(rules, sequence, truth, regions, tracks)
    for name in scored_classes(benchmark):
        data = rules.get_preprocessed_seq_data(raw, "pedestrian" if name == "all" else name)
        if (count := data["num_gt_ids"] + data["num_tracker_ids"]) > MAX_IDS:
            cause = f"{count} true and tracked ids, and at most {MAX_IDS} can be scored"
            raise InputError(f"{sequence.name} has {cause}; split the sequence")
        yield name, data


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
    rules: Any, sequence: Sequence, truth: BoxTable, regions: NDArray[np.bool_], tracks: BoxTable
) -> dict[str, Any]:
    """What TrackEval's own file readers would return."""
    length = sequence.length
    truth_classes = _class_numbers(truth, rules)
    track_classes = _class_numbers(tracks, rules)
    unknown = truth.classes[(truth_classes == 0) & ~regions].tolist()
    if unknown and getattr(rules, "benchmark", None) != "MOT15":
        cause = f"the ground truth's class {unknown[0]!r} is not one of {sequence.benchmark}'s"
        raise InputError(f"{sequence.name}: {cause}")
    if isinstance(rules, _MotRules):
        track_classes[:] = 1
    elif len(tracks) and not track_classes.any():
        raise InputError(
            f"{sequence.name}: the results have none of {sequence.benchmark}'s classes, "
            f"only {tracks.labels[:5]}"
        )

    object_rows, region_rows = (
        [rows[part] for part in truth[rows].slices(length)]
        for rows in (np.flatnonzero(~regions), np.flatnonzero(regions))
    )
    track_rows = tracks.slices(length)
    if sequence.labelled is not None:
        for frame in np.flatnonzero(~sequence.labelled):
            track_rows[frame] = slice(0)
    truth_boxes, track_boxes = (
        np.column_stack([table.boxes, np.arange(len(table))]) for table in (truth, tracks)
    )
    # TrackEval makes an array as long as the largest id.
    truth_ids, track_ids = (np.unique(t.ids, return_inverse=True)[1] for t in (truth, tracks))
    scored = (truth.scores != 0).astype(int)
    return {
        "seq": sequence.name,
        "num_timesteps": length,
        "gt_ids": [truth_ids[rows] for rows in object_rows],
        "gt_dets": [truth_boxes[rows] for rows in object_rows],
        "gt_classes": [truth_classes[rows] for rows in object_rows],
        "gt_extras": [
            {"zero_marked": kept, "truncation": 1 - kept, "occlusion": 1 - kept}
            for kept in (scored[rows] for rows in object_rows)
        ],
        "gt_crowd_ignore_regions": [truth_boxes[rows] for rows in region_rows],
        "tracker_ids": [track_ids[rows] for rows in track_rows],
        "tracker_dets": [track_boxes[rows] for rows in track_rows],
        "tracker_classes": [track_classes[rows] for rows in track_rows],
        "tracker_confidences": [tracks.scores[rows] for rows in track_rows],
        "similarity_scores": [
            rules._calculate_box_ious(truth.boxes[true], tracks.boxes[found], "x0y0x1y1")
            for true, found in zip(object_rows, track_rows, strict=True)
        ],
    }


def _class_numbers(table: BoxTable, rules: Any) -> NDArray[np.int64]:
    """TrackEval's number for each row's class; 0 for one that the benchmark does not know."""
    names, rows = np.unique(table.classes, return_inverse=True)
    numbers = [rules.class_name_to_class_id.get(name.lower(), 0) for name in names.tolist()]
    return np.array(numbers, np.int64)[rows]


def _numbered(classes: tuple[str, ...]) -> dict[str, int]:
    return {name: number for number, name in enumerate(classes, start=1)}
