"""Running a detector that another framework exported to ONNX."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rat_core.errors import InputError
from rat_core.runtime.backend import Backend, CpuBackend, open_backend, require_runtime
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.signature import fixed_length
from rat_core.vision.crops import SCALINGS, checked_image
from rat_core.vision.detection.decoding import Size, suppressed
from rat_core.vision.detection.description import class_names, describe
from rat_core.vision.detection.detected import Detected
from rat_core.vision.detection.fitting import Placement
from rat_core.vision.detection.layouts import EXPECTED, Layout, recognise, rescaled

USUAL_SIDE = 640  # px, for a graph that takes any size and names none
_IMAGE_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_OTHER_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, **_IMAGE_TYPES}
_SIZES, _MASK = "orig_target_sizes", "pixel_mask"  # the inputs that may come beside the image
_TASKS = ("detect", "segment", "pose")  # as Ultralytics calls them
_NAN_STEP = 97  # a NaN spreads through a network, so a sample of its outputs shows one
_COMPARED = 20  # detections whose scores a GPU must get right


class ExportedDetector:
    """A `Detector` for YOLO, YOLOX, DETR and RT-DETR. Arguments are those of `open_detector`."""

    def __init__(self, model: ModelFile, backend: str, scaling: str | None = None) -> None:
        if scaling not in (None, *SCALINGS):
            raise InputError(f"the scaling must be one of {', '.join(SCALINGS)}, not {scaling!r}")
        require_runtime(backend, model)
        self._model, self._backend_name = model, backend
        self._image = self._image_input()
        description = describe(model)
        if (task := description.metadata.get("task", "detect")) not in _TASKS:
            raise InputError(f"{model.path} is for the task {task!r}, and gives no upright boxes")
        height, width = (fixed_length(side) for side in self._image.shape[2:])
        usual = description.numbers("imgsz") or [USUAL_SIDE]
        self._canvas: Size | None = None
        size, is_free = (width or usual[-1], height or usual[0]), not (width and height)

        self.backend: Backend = CpuBackend(model)
        outputs = self._blank_outputs(size)
        layout = recognise(outputs, size, is_free, description)
        if layout is None:
            raise self._refusal({name: (1, *values.shape) for name, values in outputs.items()})
        if description.names and layout.classes not in (0, len(description.names)):
            count = len(description.names)
            raise InputError(f"{model.path} has {layout.classes} classes, but {count} names")
        self.layout: Layout = layout
        self.classes = class_names(description.names, layout.classes)
        self._fitting = rescaled(layout.fitting, scaling) if scaling else layout.fitting
        self._used = [list(outputs).index(name) for name in layout.outputs]
        if not is_free:
            self._prepare(size)

    def __str__(self) -> str:
        names = ", ".join([*self.classes[:3], *["..."] * (len(self.classes) > 3)]) or "numbered"
        return f"{self.layout.family} (classes {names}; usual lowest score {self.layout.min_score})"

    def detect(self, image: np.ndarray, min_score: float | None = None) -> Detected:
        """The detections that score more than `min_score`, with their classes' names."""
        image = checked_image(image)
        min_score = self.layout.min_score if min_score is None else min_score
        image_size = image.shape[1::-1]
        placement = self._fitting.place(*image_size)
        if placement.canvas != self._canvas:
            self._prepare(placement.canvas)
        self._fitting.fill(self._planes, self._fitting.resized(image, placement))
        outputs = self._chosen(self._run(self._inputs))
        return decoded(self.layout, outputs, placement, image_size, min_score, self.classes)

    def _prepare(self, canvas: Size) -> None:
        """Make the inputs for one size. A GPU's engine is built for that size alone."""
        inputs = self._blank_inputs(canvas)
        planes = inputs[[each.name for each in self._ports].index(self._image.name)][0]
        noise = np.random.default_rng(0).integers(0, 256, (*canvas[::-1], 3), np.uint8)
        self._fitting.fill(planes, noise)
        compared = partial(self._best_scores, canvas)
        self.backend = open_backend(self._backend_name, self._model, inputs, compared)
        self._inputs, self._planes, self._canvas = inputs, planes, canvas

    def _chosen(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The outputs that the layout reads, for the first image of the batch."""
        return [outputs[place][0] for place in self._used]

    def _best_scores(self, canvas: Size, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What a GPU must agree on, where rounding may reorder rows of nearly equal scores."""
        if self.layout.overlap or self.layout.family == "DETR":  # rows in a fixed order
            return self._chosen(outputs)
        scores = self.layout.decode(self._chosen(outputs), canvas, 0.0).scores
        return [np.sort(np.r_[np.zeros(_COMPARED), scores])[-_COMPARED:]]

    @property
    def _ports(self) -> list[Any]:
        return list(self._model.session.get_inputs())

    def _image_input(self) -> Any:
        images = [each for each in self._ports if each.name not in (_SIZES, _MASK)]
        if len(images) == 1 and images[0].type in _IMAGE_TYPES:
            shape = images[0].shape
            is_known = all(each.type in _OTHER_TYPES for each in self._ports)
            if is_known and len(shape) == 4 and fixed_length(shape[1]) in (0, 3):
                return images[0]
        raise self._refusal({each.name: each.shape for each in self._model.session.get_outputs()})

    def _blank_inputs(self, canvas: Size) -> list[np.ndarray]:
        """A black image, in the first place of the batch."""
        batch, inputs = fixed_length(self._image.shape[0]) or 1, []
        for port in self._ports:
            kind: Any = _OTHER_TYPES[port.type]
            if port.name == _SIZES:
                inputs.append(np.tile(np.array(canvas, kind), (batch, 1)))
            elif port.name == _MASK:
                sides = zip(port.shape[1:], canvas[::-1], strict=False)
                inputs.append(
                    np.ones((batch, *(fixed_length(own) or side for own, side in sides)), kind)
                )
            else:
                inputs.append(np.zeros((batch, 3, *canvas[::-1]), kind))
        return inputs

    def _blank_outputs(self, size: Size) -> dict[str, np.ndarray]:
        inputs, names = self._blank_inputs(size), self._model.session.get_outputs()
        outputs = dict(zip((each.name for each in names), self._run(inputs), strict=True))
        if not all(np.shape(each)[:1] == (len(inputs[0]),) for each in outputs.values()):
            raise self._refusal({name: np.shape(values) for name, values in outputs.items()})
        return {name: values[0] for name, values in outputs.items()}

    def _run(self, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        try:
            outputs = self.backend.run(inputs)
        except Exception as error:  # ONNX Runtime's errors share no other base class
            shapes = ", ".join(str(each.shape) for each in inputs)
            raise InputError(f"{self._model.path} fails on inputs of {shapes}: {error}") from error
        # Decoding would find nothing, and a failed detector would pass for a clear view.
        if any(np.isnan(np.ravel(each)[::_NAN_STEP]).any() for each in outputs):
            raise InputError(f"{self._model.path} gives NaN; if it is in FP16, try FP32")
        return outputs

    def _refusal(self, outputs: dict[str, Any]) -> InputError:
        takes = ", ".join(f"{each.name} {tuple(each.shape)} {each.type}" for each in self._ports)
        gives = ", ".join(f"{name} {tuple(shape)}" for name, shape in outputs.items())
        return InputError(
            f"{self._model.path} is not a known layout of detector: it takes {takes}, and gives "
            f"{gives}. Expected floats (1, 3, height, width), and upright boxes as one of:\n"
            + EXPECTED
        )


def decoded(
    layout: Layout,
    outputs: Sequence[np.ndarray],
    placement: Placement,
    image_size: tuple[int, ...],
    min_score: float,
    names: Sequence[str],
) -> Detected:
    """One image's outputs as detections in its own pixels, with named classes, best first."""
    found = layout.decode(outputs, placement.canvas, min_score)
    found = found.rows(np.isfinite(found.boxes).all(axis=1))
    found = suppressed(found, layout.overlap) if layout.overlap else found
    boxes = placement.in_image(found.boxes, image_size)
    classes = [names[n] if 0 <= n < len(names) else str(n) for n in found.classes.tolist()]
    found = Detected(boxes, found.scores.astype(float).round(7), np.array(classes, object))
    found = found.rows((boxes[:, 2:] > boxes[:, :2]).all(axis=1))  # not in the padding
    return found.rows(np.argsort(-found.scores, kind="stable"))
