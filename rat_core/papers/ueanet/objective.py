"""The joint loss of equation 7: detection + identity embedding + data association."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rat_core.models.ueanet.association import AssociationBranch
from rat_core.models.ueanet.detector import Maps, Ueanet
from rat_core.papers.ueanet.samples import Sample
from rat_core.tracking.staged.ueanet_pairs import LEAST_DISTANCE, PRESENT, TOP_PAIRS
from rat_core.vision.detection.ueanet import as_input

SHAPE_WEIGHT = 2.0
COSINE_SCALE = 10.0  # turns the cosine to an identity's centroid into a logit
OWN_TRACK_SHARE = 0.85  # of detections find their own track among the candidates
TERMS = ("detection", "identity", "association")


class Embedded(NamedTuple):
    embeddings: Tensor  # (N, size), of unit length
    identities: Tensor


class JointLoss(nn.Module):
    """`classifier` has a row for each identity: the fully connected layer before the softmax."""

    def __init__(self, network: Ueanet, branch: AssociationBranch, classifier: Tensor) -> None:
        super().__init__()
        self.network, self.branch = network, branch
        self.classifier = nn.Parameter(functional.normalize(classifier))

    def forward(self, samples: list[Sample], bfloat16: bool) -> Tensor:
        """The three TERMS. Each even sample and the one after it are frames of one video."""
        maps = maps_of(self.network, [sample.image for sample in samples], bfloat16)
        embedded = [_embedded(*both) for both in zip(maps.embeddings, samples, strict=True)]
        terms = (
            detection_loss(maps, samples),
            self._identity_loss(embedded),
            self._association_loss(embedded),
        )
        return torch.stack(terms)

    def _identity_loss(self, embedded: list[Embedded]) -> Tensor:
        embeddings, identities = (torch.cat(column) for column in zip(*embedded, strict=True))
        logits = COSINE_SCALE * embeddings @ functional.normalize(self.classifier).T
        total = functional.cross_entropy(logits, identities, reduction="sum")
        return total / max(len(identities), 1)

    def _association_loss(self, embedded: list[Embedded]) -> Tensor:
        found = [_top_pairs(sample, embedded[index ^ 1]) for index, sample in enumerate(embedded)]
        products, present, same = (torch.cat(column) for column in zip(*found, strict=True))
        distances = (1 - products.sum(dim=2)).clamp(min=0) + LEAST_DISTANCE
        usual = (distances.detach().log() * same).sum().div(same.sum().clamp(min=1)).exp()
        pairs = torch.cat([torch.stack([present, distances / usual], dim=2), products], dim=2)
        return association_loss(self.branch, pairs * present[..., None], same)


def maps_of(network: Ueanet, images: list[np.ndarray], bfloat16: bool) -> Maps:
    device = network.calibration.device
    batch = torch.from_numpy(as_input(images)).to(device, memory_format=torch.channels_last)
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        return network.maps(batch)


def detection_loss(maps: Maps, samples: list[Sample]) -> Tensor:
    """CenterNet's (Zhou et al., 2019): a focal loss on the heatmap, and L1 on offset and size."""
    heatmap, loss_mask, shapes, shape_weights = (
        torch.from_numpy(np.stack([getattr(sample, name) for sample in samples])).to(
            maps.heatmap.device
        )
        for name in ("heatmap", "loss_mask", "shapes", "shape_weights")
    )
    is_centre, probability = heatmap == 1, maps.heatmap.sigmoid()
    missed = (1 - probability) ** 2 * functional.softplus(-maps.heatmap)
    false = probability**2 * functional.softplus(maps.heatmap) * (1 - heatmap) ** 4 * loss_mask
    box_error = ((maps.shapes - shapes).abs() * shape_weights).sum()
    total = torch.where(is_centre, missed, false).sum() + SHAPE_WEIGHT * box_error
    return total / is_centre.sum().clamp(min=1)


def association_loss(branch: AssociationBranch, pairs: Tensor, same: Tensor) -> Tensor:
    """Two-class cross-entropy over the pairs that are present."""
    present = pairs[..., PRESENT].detach()
    losses = functional.binary_cross_entropy_with_logits(branch(pairs), same, reduction="none")
    return (losses * present).sum() / present.sum().clamp(min=1)


def _embedded(embeddings: Tensor, sample: Sample) -> Embedded:
    rows, columns = torch.from_numpy(sample.identity_cells).to(embeddings.device).T
    identities = torch.from_numpy(sample.identities).to(embeddings.device)
    return Embedded(functional.normalize(embeddings[:, rows, columns].T), identities)


def _top_pairs(now: Embedded, before: Embedded) -> tuple[Tensor, Tensor, Tensor]:
    """Each detection's best pairs: their products, and whether they exist and are one identity.

    Candidates are left out at random, as the tracker's motion gate leaves out most of them.
    """
    earlier = functional.pad(before.embeddings, (0, 0, 0, TOP_PAIRS))
    same = now.identities[:, None] == functional.pad(before.identities, (0, TOP_PAIRS), value=-1)
    shares = torch.rand(len(same), 1, device=same.device).expand(same.shape)
    offered = torch.rand_like(shares) < torch.where(same, OWN_TRACK_SHARE, shares)
    offered[:, -TOP_PAIRS:] = False
    cosines = (now.embeddings @ earlier.T).masked_fill(~offered, -torch.inf)
    top = cosines.topk(TOP_PAIRS, dim=1).indices
    present, same = offered.gather(1, top), (same & offered).gather(1, top)
    return now.embeddings[:, None] * earlier[top], present.float(), same.float()
