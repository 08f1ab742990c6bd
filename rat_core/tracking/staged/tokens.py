"""A RAM's inputs: one token per object, and the nearest objects of each role to attend to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rat_core.geometry.boxes import Box, box_in_row, centre, iou, size
from rat_core.kernels import Record, kernel
from rat_core.tracking.staged.pairs import nearest_boxes
from rat_core.tracking.table import NONE

# The sets that each rule's encoder takes, in order. The paper calls them H, C and M.
ROLES = {
    "tram": ("detections", "tracks"),
    "sram": ("detections", "marks"),
    "stram": ("detections", "tracks", "marks"),
}
NEIGHBOURS_PER_ROLE = 3  # a token is the nearest of its own role

# A box is given as waves of its centre and log size, each half as long as the one before.
CENTRE_WAVES, LONGEST_CENTRE_WAVE = 8, 64.0  # the frame's usual box sizes
LOUDEST_CENTRE_WAVE = 4.0  # the box's own sizes; waves much longer or shorter are muted
SIZE_WAVES, LONGEST_SIZE_WAVE = 4, 6.4
BOX_FEATURES = 4 * (CENTRE_WAVES + SIZE_WAVES)

_OFFSETS = ("x", "y", "width", "height")
_RELATIONS = ("present", "overlap", *_OFFSETS, *(f"{name}_gap" for name in _OFFSETS))
RELATION = np.dtype([(name, "f4") for name in _RELATIONS])
RELATION_SIZE = len(_RELATIONS)
LAYOUT = {
    "roles": {rule: list(roles) for rule, roles in ROLES.items()},
    "neighbours_per_role": NEIGHBOURS_PER_ROLE,
    "centre_waves": [CENTRE_WAVES, LONGEST_CENTRE_WAVE, LOUDEST_CENTRE_WAVE],
    "size_waves": [SIZE_WAVES, LONGEST_SIZE_WAVE],
    "relations": list(_RELATIONS),
}


class Objects(NamedTuple):
    """One role's set. Embeddings, if given, are what is encoded; boxes then say who is near."""

    boxes: np.ndarray | None
    embeddings: np.ndarray | None = None

    @property
    def rows(self) -> np.ndarray:
        return self.boxes if self.embeddings is None else self.embeddings  # type: ignore[return-value]


class Graph(NamedTuple):
    tokens: np.ndarray  # (N, roles * (features + 1)): zero but for its role's block
    queries: np.ndarray  # (Q,) the tokens whose aligned features are wanted
    neighbours: np.ndarray  # (Q, K)
    relations: np.ndarray  # (Q, K, RELATION_SIZE); zero where there is no neighbour


def describe(sets: Sequence[Objects], asked: int, unit: Box | None = None) -> Graph:
    """One frame, from a set for each role. The first `asked` sets are to be aligned.

    Aligned boxes can be compared only if they were measured against the same `unit`.
    """
    starts = np.cumsum([0, *(len(each.rows) for each in sets)])
    features = np.concatenate([each.rows for each in sets])
    count = starts[asked]
    if sets[0].embeddings is None:
        nearest = _nearest(features, starts, count)
        relations = _relations(features, nearest).reshape(*nearest.shape, RELATION_SIZE)
        features = _waves(features, unit or usual_box(features))
    else:
        if sets[0].boxes is None:
            nearest = _most_alike(features, starts, count)
        else:
            nearest = _nearest(np.concatenate([each.boxes for each in sets]), starts, count)
        relations = np.zeros((*nearest.shape, RELATION_SIZE), np.float32)
        relations[..., _RELATIONS.index("present")] = nearest != NONE
    neighbours = np.maximum(nearest, 0).astype(np.int32)
    return Graph(
        _by_role(features, starts), np.arange(count, dtype=np.int32), neighbours, relations
    )


def join(graphs: Sequence[Graph]) -> Graph:
    """Several frames as one graph, in which no token sees another frame's."""
    firsts = [0]
    for graph in graphs:
        firsts.append(firsts[-1] + len(graph.tokens))
    shifted = [
        (graph.tokens, graph.queries + first, graph.neighbours + first, graph.relations)
        for graph, first in zip(graphs, firsts, strict=False)
    ]
    return Graph(*map(np.concatenate, zip(*shifted, strict=True)))


@kernel
def usual_box(boxes: np.ndarray) -> Box:
    """The boxes' mean corner and geometric mean size, which stand in for the image's."""
    left = top = log_width = log_height = 0.0
    for row in range(len(boxes)):
        box = box_in_row(boxes, row)
        width, height = size(box)
        left, top = left + box.left / len(boxes), top + box.top / len(boxes)
        log_width += np.log(width) / len(boxes)
        log_height += np.log(height) / len(boxes)
    return Box(left, top, left + np.exp(log_width), top + np.exp(log_height))


@kernel
def _waves(boxes: np.ndarray, unit: Box) -> np.ndarray:
    """Plain coordinates cannot resolve a small box in a wide scene; waves do at any scale."""
    features = np.empty((len(boxes), BOX_FEATURES), np.float32)
    unit_width, unit_height = size(unit)
    half = BOX_FEATURES // 2
    for row in range(len(boxes)):
        box = box_in_row(boxes, row)
        (x, y), (width, height) = centre(box), size(box)
        _axis_waves(features[row, :half], (x - unit.left) / unit_width, width / unit_width)
        _axis_waves(features[row, half:], (y - unit.top) / unit_height, height / unit_height)
    return features


@kernel
def _axis_waves(features: np.ndarray, position: float, extent: float) -> None:
    phase = np.exp(2j * np.pi * position / LONGEST_CENTRE_WAVE)
    ratio = LOUDEST_CENTRE_WAVE * extent / LONGEST_CENTRE_WAVE
    for wave in range(CENTRE_WAVES):
        volume = (2 / (ratio + 1 / ratio)) ** 2
        features[2 * wave], features[2 * wave + 1] = volume * phase.real, volume * phase.imag
        phase, ratio = phase * phase, 2 * ratio
    phase = np.exp(2j * np.pi * np.log(extent) / LONGEST_SIZE_WAVE)
    for wave in range(CENTRE_WAVES, CENTRE_WAVES + SIZE_WAVES):
        features[2 * wave], features[2 * wave + 1] = phase.real / 2, phase.imag / 2
        phase *= phase


@kernel
def _by_role(features: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """In blocks, each ending in a 1, so that one matrix is a linear layer for each role."""
    roles, width = len(starts) - 1, features.shape[1]
    tokens = np.zeros((len(features), roles * (width + 1)), np.float32)
    for role in range(roles):
        for row in range(starts[role], starts[role + 1]):
            for column in range(width):
                tokens[row, role * (width + 1) + column] = features[row, column]
            tokens[row, role * (width + 1) + width] = 1
    return tokens


@kernel
def _nearest(boxes: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
    nearest = np.empty((count, (len(starts) - 1) * NEIGHBOURS_PER_ROLE), np.int64)
    for role in range(len(starts) - 1):
        others = boxes[starts[role] : starts[role + 1]]
        found = nearest_boxes(boxes[:count], others, NEIGHBOURS_PER_ROLE)
        for row in range(count):
            for slot in range(NEIGHBOURS_PER_ROLE):
                other = NONE if found[row, slot] == NONE else starts[role] + found[row, slot]
                nearest[row, role * NEIGHBOURS_PER_ROLE + slot] = other
    return nearest


def _most_alike(embeddings: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
    nearest = np.full((count, len(starts) - 1, NEIGHBOURS_PER_ROLE), NONE)
    for role, others in enumerate(np.split(embeddings, starts[1:-1])):
        order = np.argsort(-embeddings[:count] @ others.T, kind="stable")[:, :NEIGHBOURS_PER_ROLE]
        nearest[:, role, : order.shape[1]] = starts[role] + order
    return nearest.reshape(count, -1)


@kernel
def _relations(boxes: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    values = np.zeros(nearest.size * RELATION_SIZE, np.float32)
    for index, relation in enumerate(values.view(RELATION)):
        row, slot = divmod(index, nearest.shape[1])
        if nearest[row, slot] != NONE:
            _relate(relation, box_in_row(boxes, row), box_in_row(boxes, nearest[row, slot]))
    return values


@kernel
def _relate(relation: Record, box: Box, other: Box) -> None:
    (x, y), (other_x, other_y) = centre(box), centre(other)
    (width, height), (other_width, other_height) = size(box), size(other)
    across, down = width + other_width, height + other_height
    relation.present, relation.overlap = 1, 4 * iou(box, other)
    relation.x, relation.y = _offset(other_x - x, across), _offset(other_y - y, down)
    relation.width = _offset(other_width - width, across)
    relation.height = _offset(other_height - height, down)
    relation.x_gap, relation.y_gap = abs(relation.x), abs(relation.y)
    relation.width_gap, relation.height_gap = abs(relation.width), abs(relation.height)


@kernel
def _offset(difference: float, two_sizes: float) -> float:
    """About 1 for a tenth of a box, and never more than 4."""
    return 4 * difference / (abs(difference) + 0.15 * two_sizes)
