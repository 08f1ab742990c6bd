"""What the network was asked in one frame, with the right answers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rat_core.tracking.learned.layout import Graph

PAIR_TARGET = np.dtype(
    [
        ("match", "f4"),
        ("real", "f4"),  # how well the detection fits its object, from 0 to 1
        ("novel", "f4"),  # the same if no confirmed track has that object, else 0
        # Edges less the detection's, in its sizes:
        ("steady", "f4", 4),
        ("smooth", "f4", 4),
        ("truth", "f4", 4),
        ("weight", "f4"),
        ("knows_truth", "f4"),  # 0 if only `match` is known
    ]
)
TOKEN_TARGET = np.dtype([("real", "f4"), ("weight", "f4")])


class Example(NamedTuple):
    """One frame, or several joined into one graph."""

    graph: Graph
    pair_targets: Any
    token_targets: Any


def compact(example: Example) -> Example:
    """In half precision, which is ample for squashed inputs."""
    arrays = [a.astype(np.float16) if a.dtype == np.float32 else a for a in example.graph]
    return example._replace(graph=Graph(*arrays))


def join(examples: Sequence[Example]) -> Example:
    graphs = [example.graph for example in examples]
    joined = Graph(*(np.concatenate(arrays) for arrays in zip(*graphs, strict=True)))
    tokens = np.array([len(graph.tokens) for graph in graphs])
    pairs = np.array([len(graph.pairs) for graph in graphs])
    first_tokens, first_pairs = np.cumsum(tokens) - tokens, np.cumsum(pairs) - pairs
    joined.neighbours[:] += np.repeat(first_tokens, tokens)[:, None]
    joined.edge_index[:] += np.repeat(first_tokens, pairs)[:, None]
    joined.candidates[:] += np.repeat(first_pairs, tokens)[:, None] * (joined.candidates > 0)
    return Example(
        joined,
        _join_records([example.pair_targets for example in examples]),
        _join_records([example.token_targets for example in examples]),
    )


def _join_records(tables: Sequence[np.ndarray]) -> np.ndarray:
    """As plain floats, since NumPy compares the fields of every pair of record arrays."""
    return np.concatenate([table.view(np.float32) for table in tables]).view(tables[0].dtype)
