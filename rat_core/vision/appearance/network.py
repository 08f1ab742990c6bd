"""Running an ONNX network that turns crops into embeddings: `rat`'s, or anyone's Re-ID model."""

import numpy as np

from rat_core.errors import InputError
from rat_core.models.kinds import APPEARANCE, APPEARANCE_LAYOUT
from rat_core.runtime.backend import open_backend
from rat_core.runtime.model_file import ModelFile
from rat_core.runtime.signature import fixed_length
from rat_core.vision.crops import SCALINGS, rgb_crops

FREE_SIZE = (256, 128)  # height and width, for a network that takes any
BATCH = 32  # the most that the GPU back ends are built for
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


class CropNetwork:
    """Embeds image crops. Their size, axis order, type and batch size are read from the graph."""

    def __init__(self, model: ModelFile, backend: str, scaling: str) -> None:
        if model.kind == APPEARANCE:
            model.check_layout(APPEARANCE_LAYOUT)
        self._path = model.path
        shape, self._type = _crop_input(model)
        self._fixed_batch, self._channels_first = shape[0], shape[1] == 3
        height, width = shape[2:] if self._channels_first else shape[1:3]
        self._size = width or FREE_SIZE[1], height or FREE_SIZE[0]
        scaling = (
            "unit" if model.kind == APPEARANCE else "bytes" if self._type is np.uint8 else scaling
        )
        mean, deviation = np.array(SCALINGS[scaling], np.float32)
        self._levels = ((np.arange(256) - mean[:, None]) / deviation[:, None]).astype(self._type)
        blank = np.zeros((1, self._size[1], self._size[0], 3), np.uint8)
        self._backend = open_backend(backend, model, example=[self._as_input(blank)])

    @property
    def fallback(self) -> str | None:
        return self._backend.fallback

    def __call__(self, pixels: np.ndarray, parts: np.ndarray) -> np.ndarray:
        step = self._fixed_batch or BATCH
        batches = (parts[start : start + step] for start in range(0, len(parts), step))
        return np.concatenate([self._run(rgb_crops(pixels, each, self._size)) for each in batches])

    def _run(self, crops: np.ndarray) -> np.ndarray:
        batch = self._as_input(crops)
        try:
            output = self._backend.run([batch])[0]
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise InputError(
                f"{self._path} fails on crops of shape {batch.shape}: {error}"
            ) from error
        if np.ndim(output) < 2 or len(output) != len(batch):
            raise InputError(f"{self._path} must give a row for each crop, not {np.shape(output)}")
        return output[: len(crops)].reshape(len(crops), -1).astype(np.float32)

    def _as_input(self, crops: np.ndarray) -> np.ndarray:
        shape = self._fixed_batch or len(crops), 3, *crops.shape[1:3]
        planes: np.ndarray = np.zeros(shape, self._type)
        for channel, levels in enumerate(self._levels):
            planes[: len(crops), channel] = levels.take(crops[..., channel])
        return planes if self._channels_first else np.moveaxis(planes, 1, 3).copy()


def _crop_input(model: ModelFile) -> tuple[list[int], type]:
    """The input's shape, with 0 for a free dimension, and its type."""
    inputs = model.session.get_inputs()
    if len(inputs) == 1 and inputs[0].type in _TYPES:
        shape = [fixed_length(side) for side in inputs[0].shape]
        if len(shape) == 4 and 3 in (shape[1], shape[3]):
            return shape, _TYPES[inputs[0].type]
    found = ", ".join(f"{each.type} {each.shape}" for each in inputs)
    raise InputError(
        f"{model.path} must take one input of floats or bytes, (N, 3, height, width) or "
        f"(N, height, width, 3), but takes {found or 'none'}"
    )
