"""The contrastive regularisation of RATracker (Liu et al., 2024, equations 4 to 6)."""

import torch
from torch import Tensor

TEMPERATURE = 0.1


def info_nce(
    cosines: Tensor, is_positive: Tensor, is_present: Tensor, temperature: float = TEMPERATURE
) -> Tensor:
    """Each anchor's InfoNCE loss. An anchor without a positive is its own, at a cosine of 1.

    Args:
        cosines: (..., samples) between each anchor and the samples.
        is_positive: A mask of that shape, with at most one sample for each anchor.
        is_present: A mask that is false for padding.
    """
    logits = (cosines / temperature).masked_fill(~is_present, -torch.inf)
    is_positive = is_positive & is_present
    itself = torch.where(is_positive.any(dim=-1, keepdim=True), -torch.inf, 1 / temperature)
    logits = torch.cat([logits, itself], dim=-1)
    is_target = torch.cat([is_positive, itself.isfinite()], dim=-1)
    return logits.logsumexp(dim=-1) - logits.where(is_target, 0).sum(dim=-1)
