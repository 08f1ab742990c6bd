"""Running the network between epochs: to calibrate its scores, and to detect."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch.nn import functional

from rat_core.geometry.boxes import Box, iou
from rat_core.models.ueanet.detector import Ueanet
from rat_core.papers.ueanet.dataset import AnnotatedFrame, FrameDataset
from rat_core.papers.ueanet.objective import maps_of
from rat_core.papers.ueanet.samples import Sample
from rat_core.vision.detection.detected import MIN_SCORE, Detected
from rat_core.vision.detection.ueanet import ImageMaps, centre_cells, fit_image

BATCH = 8
MIN_PEAK = 0.05  # weaker peaks are left out of the calibration
TRUE_OVERLAP = 0.5


def detect_frames(
    network: Ueanet, dataset: FrameDataset, frames: list[AnnotatedFrame], bfloat16: bool
) -> list[Detected]:
    """Boxes are in the pixels of each frame's stored image."""
    images = (dataset.image(frame) for frame in frames)
    return list(_detect(network, images, MIN_SCORE, bfloat16))


def calibrate(network: Ueanet, samples: list[Sample], bfloat16: bool) -> None:
    """Make each score the probability that its box is true, by Platt's scaling.

    The focal loss leaves scores far below that, and trackers' thresholds assume probabilities.
    """
    network.calibration.copy_(torch.tensor([1.0, 0.0]))
    found = _detect(network, (sample.image for sample in samples), MIN_PEAK, bfloat16)
    outcomes = [_outcomes(*both) for both in zip(found, samples, strict=True)]
    scores, is_true = torch.from_numpy(np.concatenate(outcomes)).double().T
    inputs = torch.stack([scores.logit(1e-6), torch.ones_like(scores)], dim=1)
    start_line = torch.tensor([1.0, 0.0], dtype=torch.float64)
    line = start_line.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([line], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        error = functional.binary_cross_entropy_with_logits(inputs @ line, is_true, reduction="sum")
        total = error + (line - start_line).square().sum() / 2  # for when there are few peaks
        total.backward()
        return total

    optimiser.step(loss)
    if line[0] > 0:  # otherwise the network is still untrained
        network.calibration.copy_(line.detach())


@torch.no_grad()
def _detect(
    network: Ueanet, images: Iterator[np.ndarray], min_score: float, bfloat16: bool
) -> Iterator[Detected]:
    size, stride = network.architecture.size, network.architecture.strides[0]
    while batch := list(islice(images, BATCH)):
        fitted, scales = zip(*(fit_image(image, size) for image in batch), strict=True)
        heatmap, *others = maps_of(network.eval(), list(fitted), bfloat16)
        outputs = (maps.cpu().numpy() for maps in (network.scores(heatmap), *others))
        for image, scale, scores, shapes, embeddings in zip(batch, scales, *outputs, strict=True):
            maps = ImageMaps(scores, shapes, embeddings, stride / scale, image.shape[1::-1])
            yield maps.detections(min_score)


def true_positives(boxes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Whether each of (N, 4) boxes, in order, matches a true box that no earlier one matched."""
    unmatched, is_true = [Box(*box) for box in truth], np.zeros(len(boxes), bool)
    for index, box in enumerate(boxes):
        overlaps = [iou(Box(*box), other) for other in unmatched]
        is_true[index] = max(overlaps, default=0) >= TRUE_OVERLAP
        if is_true[index]:
            del unmatched[np.argmax(overlaps)]
    return is_true


def _outcomes(found: Detected, sample: Sample) -> np.ndarray:
    """Rows of a score and whether its box is true."""
    boxes = found.boxes * sample.heatmap.shape[1] / len(sample.image)  # in cells
    is_true = true_positives(boxes, sample.boxes)
    is_counted = sample.loss_mask[0][centre_cells(boxes, sample.heatmap.shape[1:])] > 0
    return np.c_[found.scores, is_true][is_true | is_counted]
