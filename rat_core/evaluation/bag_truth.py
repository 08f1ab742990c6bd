"""Finding the ground truth for a bag: on one of its topics, or in a file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rat_core.errors import InputError
from rat_core.evaluation.statistics import GAP_PERIODS
from rat_core.formats.bags.folder import is_bag
from rat_core.formats.bags.sequence import read_sequence
from rat_core.formats.bags.storage import DETECTIONS_TYPE, BagReader
from rat_core.formats.benchmarks import bdd, mot
from rat_core.formats.datasets import find_sources
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import ReadOptions
from rat_core.formats.text import plain
from rat_core.formats.text.columns import BoxFile

_TRUTH_ALONE = ReadOptions(with_detections=False, with_warps=False)


def open_truth(bag: BagReader, frames: str, truth: str | Path) -> Sequence:
    """The sequence to score against. `frames` is the topic that has a message for each frame."""
    if isinstance(truth, str):
        return read_sequence(bag, frames, bag.find_topic(DETECTIONS_TYPE, truth))
    is_sequence = truth.is_dir() or truth.parent.name == "label_02" or truth.suffix == bdd.SUFFIX
    if is_sequence or is_bag(truth):
        sources = find_sources(truth, _TRUTH_ALONE)
        if len(sources) > 1:
            raise InputError(f"{truth} holds {len(sources)} sequences; --truth takes one")
        sequence = sources[0].open()
        if sequence.truth is None:
            raise InputError(f"{truth} has no ground truth")
        return sequence
    return _with_rows_of(truth, read_sequence(bag, frames, None))


def _with_rows_of(file: Path, sequence: Sequence) -> Sequence:
    """A file alone has no frames of its own: its rows belong to the bag's messages."""
    try:
        if file.suffix.lower() == plain.SUFFIX and plain.has_header(file):
            truth, benchmark = plain.read_results(file, sequence), "plain"
            numbered = "frame" in BoxFile(file)
        else:
            known = sequence.benchmark if sequence.benchmark.startswith(("MOT", "Dance")) else None
            (truth, benchmark), numbered = mot.read_truth(file, sequence.length, known), True
    except InputError as error:
        hint = f"its frames are the bag's {sequence.length:,} messages, in order"
        raise InputError(f"{error} ({hint})") from None
    if numbered and truth.end < sequence.length:
        steps = np.diff(sequence.times[: truth.end])
        if len(steps) and steps.max() > GAP_PERIODS / sequence.rate:
            raise InputError(
                f"{file} numbers its frames, but the bag lacks messages for some, so the numbers "
                "cannot be trusted; give the truth as CSV with a stamp column"
            )
    return replace(sequence, truth=truth, benchmark=benchmark)
