"""The temporal, spatial and spatial-temporal losses (Liu et al., 2024, equations 4 to 6)."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rat_core.models.encoder import gather
from rat_core.training.contrastive import info_nce


def two_way_loss(
    features: Tensor,
    firsts: ArrayLike,
    other_firsts: ArrayLike,
    positives: Sequence[np.ndarray],
    temperature: float,
) -> Tensor:
    """InfoNCE summed over the anchors of both sets, in each of several frames.

    Frame `i` has a mask `positives[i]`, and its two sets begin at the rows `firsts[i]` and
    `other_firsts[i]` of `features`. The frames are padded to one size, and the padding is neither
    anchor nor sample.
    """
    counts = np.array([mask.shape for mask in positives])
    padded = np.zeros((len(positives), *counts.max(axis=0)), bool)
    for whole, mask in zip(padded, positives, strict=True):
        whole[: mask.shape[0], : mask.shape[1]] = mask
    is_positive = torch.as_tensor(padded, device=features.device)
    ones, is_one = _padded(features, firsts, counts[:, 0])
    others, is_other = _padded(features, other_firsts, counts[:, 1])
    cosines = ones @ others.mT
    forward = info_nce(cosines, is_positive, is_other[:, None], temperature)
    backward = info_nce(cosines.mT, is_positive.mT, is_one[:, None], temperature)
    return (forward * is_one).sum() + (backward * is_other).sum()


def _padded(features: Tensor, firsts: ArrayLike, counts: np.ndarray) -> tuple[Tensor, Tensor]:
    slots = np.arange(counts.max())
    is_real = slots < counts[:, None]
    rows = torch.as_tensor((np.array(firsts)[:, None] + slots) * is_real, device=features.device)
    return gather(features, rows), torch.as_tensor(is_real, device=features.device)
