"""Embeddings for the boxes in an image, from the built-in descriptor or from a network."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rat_core.errors import InputError
from rat_core.models.kinds import APPEARANCE, UEANET
from rat_core.runtime.backend import open_backend
from rat_core.runtime.model_file import open_graph
from rat_core.vision.appearance.colour import colour_histograms
from rat_core.vision.appearance.network import CropNetwork
from rat_core.vision.crops import checked_image, visible_parts
from rat_core.vision.detection.ueanet import UeanetDetector


@dataclass(frozen=True)
class Appearance:
    """Computes embeddings of `size` numbers. It can be copied and pickled."""

    embed: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of a checked image and boxes inside it
    size: int
    is_generic: bool  # not trained to tell identities apart, so all its rows have much in common

    def __call__(self, image: ArrayLike, boxes: ArrayLike) -> np.ndarray:
        """A unit embedding for each of (N, 4) boxes in a BGR or mono image; zeros if outside it."""
        pixels, boxes = checked_image(image), np.asarray(boxes, np.float64).reshape(-1, 4)
        rows, parts = visible_parts(boxes, pixels)
        embeddings = np.zeros((len(boxes), self.size), np.float32)
        if len(rows):
            embeddings[rows] = unit_rows(self.embed(pixels, parts))
        return embeddings


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each row at length 1, or zeros if it has no direction."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        units = rows / lengths[:, None]
    units[~((lengths > 0) & (lengths < np.inf))] = 0
    return units.astype(np.float32, copy=False)


def open_appearance(
    source: Path | str = "colour", backend: str = "auto", scaling: str = "imagenet"
) -> Appearance:
    """Load an appearance model, and run it once so that the first frame is not slow.

    Args:
        source: "colour" for the built-in descriptor, or the path of an ONNX file.
        backend: Where a network runs; one of `runtime.names.BACKENDS`.
        scaling: The pixel values that a network not made by `rat` takes; a key of `SCALINGS`.
    """
    if source == "colour":
        return _warmed_up(colour_histograms, is_generic=True)
    if not Path(source).is_file():
        raise InputError(
            f"appearance must be colour, none or an ONNX file, and there is no file {str(source)!r}"
            "; `rat export-appearance` makes one from a timm model's name"
        )
    model = open_graph(source)
    if model.kind == UEANET:
        return _warmed_up(_IdentityBranch(model, open_backend(backend, model)), is_generic=False)
    if model.kind not in (None, APPEARANCE):
        raise InputError(f"{model.path} is a {model.kind!r} model, which gives no embeddings")
    return _warmed_up(CropNetwork(model, backend, scaling), is_generic=model.kind == APPEARANCE)


class _IdentityBranch(UeanetDetector):
    """A UEANet as an embedding function that, like `CropNetwork`, reports a GPU fault."""

    __call__ = UeanetDetector.embed

    @property
    def fallback(self) -> str | None:
        return self.backend.fallback


def _warmed_up(
    embed: Callable[[np.ndarray, np.ndarray], np.ndarray], is_generic: bool
) -> Appearance:
    blank, box = checked_image(np.zeros((8, 8, 3), np.uint8)), np.array([[0.0, 0.0, 8.0, 8.0]])
    return Appearance(embed, embed(blank, box).shape[1], is_generic)
