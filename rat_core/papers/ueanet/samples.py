"""Training samples: two frames of one video, seen through the same random zoom."""

from typing import NamedTuple

import cv2
import numpy as np

from rat_core.models.ueanet.architecture import Architecture
from rat_core.papers.ueanet.dataset import AnnotatedFrame, FrameDataset
from rat_core.papers.ueanet.identities import Identities
from rat_core.vision.detection.fitting import PADDING
from rat_core.vision.detection.ueanet import centre_cells

ZOOM = (0.6, 2.5)  # about the scale at which the image just fits
STRETCH = 1.15
MAX_GAP = 1.0  # s between the two frames
MIN_IN_VIEW = 0.3  # of a box; one with less is ignored
BLUR = 0.09  # box sizes: the deviation of the heatmap around a centre
MIN_BLUR = 0.5  # cells


class Sample(NamedTuple):
    """An image and its training targets. Maps are (channels, rows, columns)."""

    image: np.ndarray
    boxes: np.ndarray  # in cells
    heatmap: np.ndarray
    loss_mask: np.ndarray  # 0 where a false positive is ignored
    shapes: np.ndarray
    shape_weights: np.ndarray  # they sum to 1 over each object
    identity_cells: np.ndarray  # (N, 2) row, column
    identities: np.ndarray


def draw_pair(
    dataset: FrameDataset, identities: Identities, architecture: Architecture, seed: tuple[int, ...]
) -> list[Sample]:
    """A random frame and one from shortly before or after it, augmented alike."""
    generator = np.random.default_rng(seed)
    shares = np.sqrt([len(video) for video in dataset.videos])  # so that no video dominates
    video = dataset.videos[generator.choice(len(shares), p=shares / shares.sum())]
    first = int(generator.integers(video.start, video.stop))
    indices = first, _neighbour(dataset, video, first, generator)
    images = [dataset.image(dataset.frames[index]) for index in indices]
    warp = _random_warp(generator, images[0], dataset.frames[first], architecture.size)
    samples = []
    for index, image in zip(indices, images, strict=True):
        image = cv2.warpAffine(image, warp, architecture.size, borderValue=PADDING)
        labels = dataset.frames[index], identities.boxes[index], identities.labels[index]
        samples.append(_sample(_colour_jittered(generator, image), warp, architecture, *labels))
    return samples


def _neighbour(
    dataset: FrameDataset, video: range, index: int, generator: np.random.Generator
) -> int:
    """Near frames are drawn more often than far ones, as a tracker meets them more often."""
    gap, step = MAX_GAP * generator.random() ** 2, int(generator.choice([-1, 1]))
    other, stamp = index, dataset.frames[index].stamp
    step = step if index + step in video else -step
    while other + step in video and abs(dataset.frames[other].stamp - stamp) <= gap:
        other += step
    return other


def _random_warp(
    generator: np.random.Generator, image: np.ndarray, frame: AnnotatedFrame, size: tuple[int, int]
) -> np.ndarray:
    extent = np.array(image.shape[1::-1])
    scales = min(size / extent) * np.exp(generator.uniform(*np.log(ZOOM)))
    scales = scales * np.array([STRETCH ** generator.uniform(-1, 1), 1])
    focus = generator.random(2) * extent
    if len(frame.boxes) and generator.random() < 0.7:
        focus = generator.choice(frame.boxes).reshape(2, 2).mean(axis=0)
    slack = size - scales * extent
    shift = generator.uniform(0.1, 0.9, 2) * size - scales * focus
    warp = np.c_[np.diag(scales), np.clip(shift, np.minimum(slack, 0), np.maximum(slack, 0))]
    if generator.random() < 0.5:
        warp[0] = [-warp[0, 0], 0, size[0] - warp[0, 2]]
    return warp


def _colour_jittered(generator: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Any brightness, contrast and saturation, but little change of hue, which shows identity."""
    gain, saturation = np.exp(generator.uniform(-0.4, 0.4, 2))
    mixing = gain * (saturation * np.eye(3) + (1 - saturation) / 3)
    mixing *= generator.uniform(0.94, 1.06, (3, 1))
    return cv2.transform(image, np.c_[mixing, np.full(3, generator.uniform(-25, 25))])


def _sample(
    image: np.ndarray,
    warp: np.ndarray,
    architecture: Architecture,
    frame: AnnotatedFrame,
    identity_boxes: np.ndarray,
    identities: np.ndarray,
) -> Sample:
    stride = architecture.strides[0]
    shape = image.shape[0] // stride, image.shape[1] // stride
    boxes, ignored, identity_boxes = (
        _warped(each, warp) / stride for each in (frame.boxes, frame.ignored, identity_boxes)
    )
    shown, known = _in_view(boxes, shape), _in_view(identity_boxes, shape)
    sample = Sample(
        image,
        boxes[shown],
        np.zeros((len(architecture.classes), *shape), np.float32),
        np.ones((1, *shape), np.float32),
        np.zeros((4, *shape), np.float32),
        np.zeros((1, *shape), np.float32),
        np.stack(centre_cells(identity_boxes[known], shape), axis=1),
        identities[known],
    )
    for box in np.r_[ignored, boxes[~shown]].clip(0):
        (left, top), (right, bottom) = box[:2].astype(int), np.ceil(box[2:]).astype(int)
        sample.loss_mask[:, top:bottom, left:right] = 0
    _draw_objects(sample, frame.classes[shown])
    return sample


def _draw_objects(sample: Sample, classes: np.ndarray) -> None:
    """Fill in the targets. Every cell near a centre learns the box, which speeds up training."""
    shape = sample.heatmap.shape[1:]
    ys, xs = np.arange(shape[0])[:, None], np.arange(shape[1])
    for box, kind, row, column in zip(
        sample.boxes, classes, *centre_cells(sample.boxes, shape), strict=True
    ):
        (x, y), (width, height) = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        across = np.exp(-0.5 * ((xs - column) / max(BLUR * width, MIN_BLUR)) ** 2)
        bump = across * np.exp(-0.5 * ((ys - row) / max(BLUR * height, MIN_BLUR)) ** 2)
        rows, columns = np.nonzero((bump > 0.1) & (bump >= sample.heatmap.max(axis=0)))
        offsets = (x - columns - 0.5) / width, (y - rows - 0.5) / height
        sample.shapes[:, rows, columns] = np.broadcast_arrays(*offsets, *np.log([width, height]))
        sample.shape_weights[0, rows, columns] = bump[rows, columns] / bump[rows, columns].sum()
        np.maximum(sample.heatmap[kind], bump, out=sample.heatmap[kind])


def _warped(boxes: np.ndarray, warp: np.ndarray) -> np.ndarray:
    corners = boxes.reshape(-1, 2, 2) * warp.diagonal() + warp[:, 2]
    return np.sort(corners, axis=1).reshape(-1, 4)


def _in_view(boxes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    visible = np.clip(boxes, 0, shape[::-1] * 2)
    shares = (visible[:, 2:] - visible[:, :2]) / (boxes[:, 2:] - boxes[:, :2])
    return shares.prod(axis=1) > MIN_IN_VIEW
