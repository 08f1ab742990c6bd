"""The default model's loss on a batch of frames."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from rat_core.models.associator import AssociatorNetwork
from rat_core.models.encoder import gather
from rat_core.tracking.learned.graph import squashed
from rat_core.tracking.learned.layout import (
    NEIGHBOURS_PER_KIND,
    RELATION,
    RELATION_SIZE,
    SUBJECT,
    Graph,
)
from rat_core.tracking.learned.tokens import describe_relation
from rat_core.training.contrastive import info_nce
from rat_core.training.examples import Example

MARK_AREA = 0.6  # of its box, about the centre
MARKED_SHARE = 0.15  # of a batch's tokens; the spatial loss is a sample, as it is costly


@dataclass(frozen=True)
class LossWeights:
    real: float = 0.3
    box: float = 1.0
    temporal: float = 0.004
    spatial: float = 0.004


def losses(model: AssociatorNetwork, batch: Example, weights: LossWeights) -> dict[str, Tensor]:
    """The weighted terms, each a mean over the batch's tokens."""
    device = next(model.parameters()).device

    def tensor(array: np.ndarray) -> Tensor:
        values = torch.as_tensor(np.ascontiguousarray(array), device=device)
        return values.float() if values.is_floating_point() else values.long()

    graph = Graph(*map(tensor, batch.graph))
    pair = {name: tensor(batch.pair_targets[name]) for name in batch.pair_targets.dtype.names}
    token = {name: tensor(batch.token_targets[name]) for name in batch.token_targets.dtype.names}

    embedded = model.embed(graph.tokens)
    aligned = model.align(embedded, gather(embedded, graph.neighbours), graph.relations)
    pair_logits, token_logits = model.associate(
        aligned, graph.candidates, graph.pairs, graph.edge_index
    )
    (match, real, novel), pulls = pair_logits[:, :3].unbind(dim=1), pair_logits[:, 3:]
    is_tentative = (
        graph.tokens[graph.edge_index[:, 0], model.layout["tokens"].index("past.is_confirmed")] == 0
    )

    # A pair's other outputs count only if it is taken.
    taken = (
        pair["weight"]
        * pair["knows_truth"]
        * torch.maximum(pair["match"], match.detach().sigmoid())
    )
    sums = {
        "match": _cross_entropy(match, pair["match"], pair["weight"]),
        "real": weights.real * _cross_entropy(real, pair["real"], taken)
        + weights.real * _cross_entropy(token_logits[:, 0], token["real"], 0.5 * token["weight"]),
        "novel": weights.real * _cross_entropy(novel, pair["novel"], 2 * taken * is_tentative),
        "box": weights.box * (_box_error(pulls, pair) * taken * pair["real"]).sum(),
    }
    units = normalize(aligned, dim=1)
    if weights.temporal:
        sums["temporal"] = weights.temporal * _temporal(units, graph, pair["match"]).sum()
    if weights.spatial:
        sums["spatial"] = weights.spatial * _spatial(model, embedded, units, graph) / MARKED_SHARE
    return {name: total / len(aligned) for name, total in sums.items()}


def _cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")


def _box_error(pulls: Tensor, pair: dict[str, Tensor]) -> Tensor:
    """The mean error of the refined edges, in box sizes."""
    steady, smooth = pulls.clamp(max=20).exp().chunk(2, dim=1)
    refined = (steady * pair["steady"] + smooth * pair["smooth"]) / (1 + steady + smooth)
    return (refined - pair["truth"]).abs().mean(dim=1)


def _temporal(units: Tensor, graph: Graph, matches: Tensor) -> Tensor:
    """Tracks as anchors give the forward loss, and detections the backward one."""
    cosines = (gather(units, graph.edge_index[:, 0]) * gather(units, graph.edge_index[:, 1])).sum(
        dim=1
    )
    absent = cosines.new_zeros(1)
    cosines, matches = torch.cat([absent, cosines]), torch.cat([absent, matches])
    return info_nce(cosines[graph.candidates], matches[graph.candidates] > 0, graph.candidates > 0)


def _spatial(model: AssociatorNetwork, embedded: Tensor, units: Tensor, graph: Graph) -> Tensor:
    """A detection and its mark against the neighbouring detections and theirs, both ways.

    A mark is a token with no features of its own: it is encoded from how it lies to its box and
    to that box's neighbours. No token attends to marks, so tracking need not compute them.
    """
    count = int(MARKED_SHARE * len(units))
    own = torch.arange(count, device=units.device)
    rivals = graph.neighbours[:count, NEIGHBOURS_PER_KIND:]
    boxes = torch.cat([own[:, None], rivals], dim=1)
    relations = graph.relations[:count, NEIGHBOURS_PER_KIND:]
    relations = torch.cat([_mark_to_box().to(units.device).expand(count, 1, -1), relations], dim=1)
    blank = model.embed(graph.tokens.new_zeros(1, graph.tokens.shape[1])).expand(count, -1)
    marks = normalize(model.align(blank, gather(embedded, boxes), relations), dim=1)

    is_positive = (torch.arange(boxes.shape[1], device=units.device) == 0).expand_as(boxes)
    is_present = is_positive | ((boxes != own[:, None]) & (boxes < count))
    boxes = boxes.where(is_present, 0)
    from_marks = (marks[:, None] * gather(units, boxes)).sum(dim=2)
    from_boxes = (units[:count, None] * gather(marks, boxes)).sum(dim=2)
    both = info_nce(from_marks, is_positive, is_present) + info_nce(
        from_boxes, is_positive, is_present
    )
    return (both * (graph.tokens[:count, model.layout["tokens"].index("is_detection")] > 0)).sum()


@cache
def _mark_to_box() -> Tensor:
    """How any mark lies to its own box."""
    subjects = np.zeros(2, SUBJECT)
    half = np.sqrt(MARK_AREA)
    subjects["box"] = [(-half, -half, half, half), (-1, -1, 1, 1)]
    relation = np.zeros(RELATION_SIZE, np.float32)
    describe_relation(relation.view(RELATION)[0], subjects[0], subjects[1])
    return torch.as_tensor(squashed(relation))
