"""Telling the usual exports of detectors apart, by their outputs and their description."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rat_core.vision.crops import SCALINGS
from rat_core.vision.detection import decoding
from rat_core.vision.detection.decoding import Decoder, Size
from rat_core.vision.detection.description import Description
from rat_core.vision.detection.detected import MIN_SCORE, Detected
from rat_core.vision.detection.fitting import LONGEST_EDGE, Fitting

EXPECTED = """\
  YOLOv8 and later        (1, 4 + classes, anchors)
  YOLOv5, YOLOX           (1, anchors, 5 + classes)
  YOLO with or after NMS  (1, boxes, 6)
  RT-DETR                 (1, queries, 4 + classes), (1, queries, 6), or labels, boxes and scores
  DETR, RT-DETR           logits (1, queries, classes) and boxes (1, queries, 4)"""

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_LARGEST_OFFSET = 32  # YOLOX's undecoded boxes stay below this, and boxes in pixels do not
_COCO_CLASSES, _COCO_LOGITS = 80, 91  # the DETR family keeps COCO's unused numbers
_DETR_EDGES = (800, LONGEST_EDGE)
_YOLOV5_OVERLAP, _YOLOV8_OVERLAP = 0.45, 0.7  # IoU; each framework's own default
# A softmax DETR gives high scores to doubtful boxes, and most of all when trained on COCO.
_DETR_SCORE, _COCO_DETR_SCORE = 0.5, 0.7


@dataclass(frozen=True)
class Layout:
    """How to feed and read one kind of export.

    Attributes:
        family: Its usual name.
        fitting: How it takes images.
        decode: Reads the outputs.
        outputs: The names of those that `decode` takes, in its order.
        classes: How many there are; 0 if the outputs do not show it.
        overlap: The IoU for non-maximum suppression; None if none is needed.
        min_score: The usual cut on its scores.
    """

    family: str
    fitting: Fitting
    decode: Decoder
    outputs: tuple[str, ...]
    classes: int = 0
    overlap: float | None = None
    min_score: float = MIN_SCORE


def recognise(
    outputs: dict[str, np.ndarray], size: Size, is_free: bool, description: Description
) -> Layout | None:
    """The layout of a graph, or None if it is unknown.

    Args:
        outputs: Its outputs for one blank image, without the batch axis.
        size: That image's width and height.
        is_free: Whether the graph takes other sizes too.
        description: What its file says.
    """
    tables = {name: values for name, values in outputs.items() if values.ndim == 2}
    boxes = next((name for name in tables if tables[name].shape[1] == 4 and "box" in name), None)
    boxes = boxes or next((name for name in tables if tables[name].shape[1] == 4), None)
    if boxes and {"labels", "scores"} < set(outputs):
        fitting = Fitting("stretch", size, antialias=True)
        is_ranked = outputs["labels"].shape == outputs["scores"].shape == tables[boxes].shape[:1]
        names = boxes, "scores", "labels"
        return Layout("RT-DETR", fitting, decoding.ranked_columns, names) if is_ranked else None
    if boxes:
        return _with_logits(tables, boxes, size, is_free, description)
    if len(tables) != 1:
        return None
    ((name, values),) = tables.items()
    # A mask's coefficients follow the scores, one for each channel of the prototypes.
    masks = [len(each) for each in outputs.values() if each.ndim == 3]
    extras = masks[0] if len(masks) == 1 else 0
    if keypoints := description.numbers("kpt_shape"):
        extras = int(np.prod(keypoints))
    stride = max(description.numbers("stride") or [32]) * is_free
    letterbox = Fitting("centre", size, stride)
    layout = _per_anchor(name, values, extras, letterbox, description)
    has_anchors = values.shape[1] in _strides_by_count(size)
    return layout if layout or has_anchors else _per_object(name, values, extras, letterbox)


def _strides_by_count(size: Size) -> dict[int, tuple[int, ...]]:
    """The strides of YOLO's feature maps, by the number of cells that they give together."""
    return {len(decoding.anchors(size, each)): each for each in _STRIDES}


def _per_anchor(
    name: str, values: np.ndarray, extras: int, letterbox: Fitting, description: Description
) -> Layout | None:
    """The YOLOs that leave suppression to the caller."""
    (height, width), named = values.shape, len(description.names)
    strides = _strides_by_count(letterbox.size)
    classes = height - 4 - extras
    if classes > 0 and width >= height and (width in strides or (classes == named and width > 6)):
        return _yolov8(name, values.T, classes, decoding.yolov8, letterbox)
    if height in strides and width - 4 - extras == (named or _COCO_CLASSES):
        return _yolov8(name, values, width - 4 - extras, decoding.yolov8_rows, letterbox)
    classes = width - 5 - extras
    if classes < 1 or not {height, height / 3} & set(strides):
        return None
    if not _are_fractions(values[:, 4 : 5 + classes]):
        return None
    decode = partial(decoding.yolov5, classes)
    # YOLOv5 has three anchors a cell. YOLOv6 has one, an objectness of 1, and YOLOv5's input.
    if height not in strides or (values[:, 4] == 1).all():
        return Layout("YOLOv5", letterbox, decode, (name,), classes, _YOLOV5_OVERLAP)
    if values[:, 2:4].min() < 0 or values[:, :4].max() < _LARGEST_OFFSET:
        decode = partial(decoding.yolox, strides[height])
    fitting = Fitting("corner", letterbox.size, deviation=(1, 1, 1), is_rgb=False)
    return Layout("YOLOX", fitting, decode, (name,), classes, _YOLOV5_OVERLAP)


def _yolov8(
    name: str, rows: np.ndarray, classes: int, decode: Callable[..., Detected], letterbox: Fitting
) -> Layout | None:
    """None unless the rows hold boxes in pixels, and then scores."""
    if not _are_fractions(rows[:, 4 : 4 + classes]) or 0 < rows[:, :4].max() < 2:
        return None
    return Layout("YOLOv8", letterbox, partial(decode, classes), (name,), classes, _YOLOV8_OVERLAP)


def _are_fractions(values: np.ndarray) -> bool:
    return bool(((values >= -1e-3) & (values <= 1.001)).all())


def _per_object(name: str, values: np.ndarray, extras: int, letterbox: Fitting) -> Layout | None:
    """Ultralytics' exports that have a row for each object."""
    if (width := values.shape[1] - extras) < 5 or not (np.abs(values[:, 4]) <= 1).all():
        return None
    is_ranked = width == 6 and (values[:, 5] % 1 == 0).all()
    in_fractions = values[:, :4].any() and _are_fractions(values[:, :4])
    stretch = Fitting("stretch", letterbox.size)
    if in_fractions and is_ranked:
        return Layout("RT-DETR", stretch, decoding.ranked_fractions, (name,))
    if in_fractions and _are_fractions(values[:, 4:]):
        return Layout("RT-DETR", stretch, decoding.query_scores, (name,), width - 4)
    return Layout("YOLO with NMS", letterbox, decoding.ranked, (name,)) if is_ranked else None


def _with_logits(
    tables: dict[str, np.ndarray], boxes: str, size: Size, is_free: bool, description: Description
) -> Layout | None:
    """DETR and its successors, with their class logits and boxes as two outputs."""
    others = [name for name in tables if name != boxes and len(tables[name]) == len(tables[boxes])]
    others = [name for name in others if "logits" in name] or others
    if len(others) != 1 or "labels" in others or np.abs(tables[boxes]).max() > 1:
        return None
    logits, named = tables[others[0]], len(description.names)
    width = logits.shape[1]
    # A softmax over a blank image gives most queries to its last class, "no object".
    sees_nothing = np.mean(logits[:, -1] > logits[:, :-1].max(axis=1, initial=0)) > 0.5
    is_softmax = width == named + 1 if named else width == _COCO_LOGITS + 1 or bool(sees_nothing)
    fitting = Fitting("stretch", size, antialias=True)
    is_detr = is_softmax or width == _COCO_LOGITS
    if is_detr:
        fitting = rescaled(fitting, "imagenet")
        fitting = replace(fitting, mode="shortest", size=_DETR_EDGES) if is_free else fitting
    fitting = _as_configured(fitting, is_free, description)
    decode = partial(decoding.query_logits, is_softmax)
    family = "DETR" if is_detr else "RT-DETR"
    layout = Layout(family, fitting, decode, (boxes, others[0]), width - is_softmax)
    cut = _COCO_DETR_SCORE if layout.classes == _COCO_LOGITS else _DETR_SCORE
    return replace(layout, min_score=cut) if is_softmax else layout


def _as_configured(fitting: Fitting, is_free: bool, description: Description) -> Fitting:
    """With the size and scaling that a Hugging Face image processor states."""
    config = description.preprocessor
    if config.get("do_normalize") and "image_mean" in config:
        mean, deviation = (tuple(255 * np.ones(3) * config[k]) for k in ("image_mean", "image_std"))
        fitting = replace(fitting, mean=mean, deviation=deviation)
    elif "do_normalize" in config:
        fitting = rescaled(fitting, "imagenet" if config["do_normalize"] else "unit")
    size = config.get("size", {}) if is_free else {}
    size = size if isinstance(size, dict) else {"shortest_edge": size}
    if size.get("shortest_edge"):
        edges = size["shortest_edge"], size.get("longest_edge") or LONGEST_EDGE
        return replace(fitting, mode="shortest", size=edges)
    if size.get("width"):
        return replace(fitting, mode="stretch", size=(size["width"], size["height"]))
    return fitting


def rescaled(fitting: Fitting, scaling: str) -> Fitting:
    """With red, green and blue scaled by one of `SCALINGS`."""
    mean, deviation = SCALINGS[scaling]
    return replace(fitting, mean=mean, deviation=deviation, is_rgb=True)
