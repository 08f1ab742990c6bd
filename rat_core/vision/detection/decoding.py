"""Reading the boxes in a detector's outputs.

A decoder takes the outputs for one image, the input's width and height, and the lowest score. It
returns boxes in the input's pixels, with classes as numbers.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from rat_core.geometry.boxes import box_in_row, iou, store_in_row
from rat_core.kernels import kernel
from rat_core.vision.detection.detected import Detected

Size = tuple[int, int]
Decoder = Callable[[Sequence[np.ndarray], Size, float], Detected]

MAX_LOG_SIZE = 8.0
MAX_CANDIDATES = 10_000  # for suppression, whose cost grows with their square


def yolov8(classes: int, outputs: Sequence[np.ndarray], size: Size, min_score: float) -> Detected:
    """A column for each anchor: centre, size, class scores, and then any mask or keypoints."""
    columns = outputs[0]
    rows = columns[:, columns[4 : 4 + classes].max(axis=0) > min_score].T
    return _best_class(_corners(rows[:, :4]), rows[:, 4 : 4 + classes], min_score)


def yolov8_rows(
    classes: int, outputs: Sequence[np.ndarray], size: Size, min_score: float
) -> Detected:
    """The same, transposed."""
    return yolov8(classes, [outputs[0].T], size, min_score)


def yolov5(classes: int, outputs: Sequence[np.ndarray], size: Size, min_score: float) -> Detected:
    """A row for each anchor: centre, size, objectness, class scores, and then any mask."""
    rows = outputs[0][outputs[0][:, 4] > min_score]
    return _best_class(_corners(rows[:, :4]), rows[:, 4:5] * rows[:, 5 : 5 + classes], min_score)


def yolox(
    strides: tuple[int, ...], outputs: Sequence[np.ndarray], size: Size, min_score: float
) -> Detected:
    """Rows as YOLOv5's, but the centre is in cells from the anchor, and the size is a logarithm."""
    likely = np.flatnonzero(outputs[0][:, 4] > min_score)
    rows, cells = outputs[0][likely].astype(float), anchors(size, strides)[likely]
    centred = np.c_[rows[:, :2] + cells[:, :2], np.exp(np.minimum(rows[:, 2:4], MAX_LOG_SIZE))]
    return _best_class(_corners(centred * cells[:, 2:]), rows[:, 4:5] * rows[:, 5:], min_score)


def ranked(outputs: Sequence[np.ndarray], size: Size, min_score: float) -> Detected:
    """A row for each detection: corners, score and class."""
    rows = outputs[0][outputs[0][:, 4] > min_score]
    return Detected(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


def ranked_fractions(outputs: Sequence[np.ndarray], size: Size, min_score: float) -> Detected:
    """As `ranked`, but with centre and size, in fractions of the input."""
    found = ranked(outputs, size, min_score)
    return _distinct(found._replace(boxes=_corners(found.boxes) * (size * 2)))


def ranked_columns(outputs: Sequence[np.ndarray], size: Size, min_score: float) -> Detected:
    """Three outputs: corners, scores and classes."""
    boxes, scores, classes = outputs
    return _distinct(Detected(boxes, scores, classes.astype(np.int64)).rows(scores > min_score))


def query_scores(outputs: Sequence[np.ndarray], size: Size, min_score: float) -> Detected:
    """A row for each query: centre and size in fractions of the input, and class scores."""
    rows = outputs[0]
    return _best_class(_corners(rows[:, :4]) * (size * 2), rows[:, 4:], min_score)


def query_logits(
    is_softmax: bool, outputs: Sequence[np.ndarray], size: Size, min_score: float
) -> Detected:
    """Two outputs: such boxes, and class logits. A softmax's last class is "no object"."""
    from scipy.special import expit, softmax

    boxes, logits = outputs[0], outputs[1].astype(np.float32)
    scores = softmax(logits, axis=1)[:, :-1] if is_softmax else expit(logits)
    return _best_class(_corners(boxes) * (size * 2), scores, min_score)


def suppressed(found: Detected, overlap: float, across_classes: bool = False) -> Detected:
    """Without boxes whose IoU with a better one, by default of their class, is over `overlap`."""
    best = np.argsort(-found.scores, kind="stable")[:MAX_CANDIDATES]
    boxes = np.ascontiguousarray(found.boxes[best], float)
    classes = found.classes[best].astype(np.int64) * (not across_classes)
    count = _suppress(boxes, classes, best, overlap)
    return found.rows(best[:count])


@kernel
def _suppress(boxes: np.ndarray, classes: np.ndarray, rows: np.ndarray, overlap: float) -> int:
    """Move the entries that are kept to the front of each array, and return their number."""
    kept = 0
    for candidate in range(len(boxes)):
        box = box_in_row(boxes, candidate)
        for other in range(kept):
            if boxes[other, 0] >= box.right or boxes[other, 2] <= box.left:
                continue
            is_rival = classes[other] == classes[candidate]
            if is_rival and iou(box, box_in_row(boxes, other)) > overlap:
                break
        else:
            store_in_row(boxes, kept, box)
            classes[kept], rows[kept] = classes[candidate], rows[candidate]
            kept += 1
    return kept


@cache
def anchors(size: Size, strides: tuple[int, ...]) -> np.ndarray:
    """The column, row and stride of each cell of the feature maps, (N, 3)."""
    maps = []
    for stride in strides:
        rows, columns = np.indices((-(-size[1] // stride), -(-size[0] // stride))).reshape(2, -1)
        maps.append(np.c_[columns, rows, np.full(len(rows), stride)])
    return np.concatenate(maps)


def _corners(centred: np.ndarray) -> np.ndarray:
    centres, halves = centred[:, :2].astype(float), centred[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def _best_class(boxes: np.ndarray, class_scores: np.ndarray, min_score: float) -> Detected:
    classes = class_scores.argmax(axis=1)
    scores = class_scores[np.arange(len(classes)), classes]
    return Detected(boxes, scores, classes).rows(scores > min_score)


def _distinct(found: Detected) -> Detected:
    """RT-DETR lists a box once for each likely class, best first. One object has one class."""
    return found.rows(np.unique(found.boxes, axis=0, return_index=True)[1])
