"""Our assignment solver beside `lap`, on the problems that the default tracker meets.

    python benchmarks/assignment.py $RAT_DATA

Only the calls are timed: `lap` is not charged for building its matrices. Its sparse solver gets
the square problem in which each row and column has a spare partner, so that it may go unmatched.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import lap
import numpy as np
from cases import CASES, stream_of
from contenders import Stream
from scipy.sparse import bmat, csr_matrix, identity
from tables import figure, heading, row

from rat_core import Tracker
from rat_core.runtime.backend import CpuBackend
from rat_core.simulation.crowd import crowd
from rat_core.tracking.assignment import assign
from rat_core.tracking.learned.associator import LearnedAssociator, open_associator_model
from rat_core.tracking.learned.layout import LAYOUT

CROWD_FRAMES = {200: 30, 1000: 10, 5000: 4}
MATCH = LAYOUT["pair_outputs"].index("match")


def problems_of(stream: Stream) -> list[tuple]:
    """The arguments of `assign` for each frame: the network's pairs, and their logits."""
    problems = []

    class Recorder(LearnedAssociator):
        def score(self, graph, table, track_rows, detections):
            logits, tracks = super().score(graph, table, track_rows, detections), len(track_rows)
            rows, tokens = graph.edge_index.T.astype(np.int64, order="C")
            gains = logits[0][: len(rows), MATCH].astype(float)
            problems.append((rows, tokens - tracks, gains, tracks, len(detections)))
            return logits

    tracker = Tracker(Recorder(CpuBackend(open_associator_model(None))))
    problems.clear()
    for frame in stream:
        tracker.update(*frame)
    return [problem for problem in problems if len(problem[0])]


def timed(solve: Callable, *arguments: object, **keywords: object) -> tuple[float, object]:
    started = time.perf_counter()
    result = solve(*arguments, **keywords)
    return time.perf_counter() - started, result


def solve_each_way(problem: tuple) -> tuple[float, float, float]:
    """Seconds for ours, `lapjv` and `lapmod`, which must all find the same total."""
    rows, columns, gains, row_count, column_count = problem
    ours, chosen = timed(assign, *problem)
    best = gains[chosen[chosen >= 0]].sum()

    matrix = csr_matrix((np.maximum(gains, 0), (rows, columns)), (row_count, column_count))
    matrix.eliminate_zeros()
    dense = matrix.toarray()
    dense_time, (loss, *_) = timed(lap.lapjv, -dense, extend_cost=True)
    assert np.isclose(-loss, best)

    base, is_pair = gains.max() + 1, matrix.sign()  # lapmod takes no negative costs
    blocks = [
        [base * is_pair - matrix, base * identity(row_count)],
        [base * identity(column_count), base * is_pair.T],
    ]
    square, size = bmat(blocks, format="csr").sorted_indices(), row_count + column_count
    arguments = size, square.data, square.indptr, square.indices
    sparse_time, (partners, _) = timed(lap.lapmod, *arguments, return_cost=False)
    matched = np.flatnonzero(partners[:row_count] < column_count)
    assert np.isclose(dense[matched, partners[matched]].sum(), best)
    return ours, dense_time, sparse_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    sequences = CASES["MOT17-val"].open(parser.parse_args().data)
    inputs = {"MOT17-val": [stream_of(sequence)[:100] for sequence in sequences]}
    inputs |= {f"{count:,} boxes": [crowd(count, frames)] for count, frames in CROWD_FRAMES.items()}
    heading("Median us (times ours)", "`assign`", "`lap.lapjv`", "`lap.lapmod`")
    for name, streams in inputs.items():
        problems = [problem for stream in streams for problem in problems_of(stream)]
        ours, *theirs = 1e6 * np.median([solve_each_way(each) for each in problems], axis=0)
        row(name, figure(ours), *(f"{figure(each)} ({figure(each / ours)})" for each in theirs))


if __name__ == "__main__":
    main()
