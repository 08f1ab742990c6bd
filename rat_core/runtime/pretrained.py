"""Exporting a pretrained detector from Hugging Face to ONNX."""

import json
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
from huggingface_hub import ModelCard
from huggingface_hub.errors import EntryNotFoundError
from torch import Tensor

from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.runtime.storage import export_module

UNSTATED = "not stated; see the model's page"
_SAMPLE_SIZE = (320, 480)  # height, width


class _LogitsAndBoxes(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


def export_detector(name: str, path: Path, size: int | None = None) -> str:
    """Write a DETR-like detector, with its class names and preprocessing. Returns its licence.

    Args:
        name: A model on Hugging Face, or a folder that holds one. No code of its own is run.
        path: The ONNX file.
        size: The side, or the shortest side, that images are resized to; by default the model's.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network = transformers.AutoModelForObjectDetection.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False
        )
        processor = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        licence = _licence(name)
    except Exception as error:  # transformers and the hub's client raise a bit of everything
        raise InputError(f"cannot load the detector {name!r}: {error}") from error
    own = processor.get("size")
    own = dict(own) if isinstance(own, dict) else {"shortest_edge": own or 800}
    free: Any = None
    if own.get("height"):
        sample = (size, size) if size else (own["height"], own["width"])
    else:
        sample, free = _SAMPLE_SIZE, (dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC),)
        own["shortest_edge"] = size or own["shortest_edge"]
    module, inputs = _LogitsAndBoxes(network).eval(), {"pixel_values": torch.rand(1, 3, *sample)}
    graph = export_module(module, inputs, ["logits", "pred_boxes"], free)
    metadata = {
        "source": Path(name).name if Path(name).is_dir() else name,
        "license": licence,
        "names": json.dumps(network.config.id2label, ensure_ascii=False),
        "preprocessor_config": json.dumps(processor | {"size": own}),
    }
    onnx.helper.set_model_props(graph, metadata)
    with atomic_path(path) as scratch:
        scratch.write_bytes(graph.SerializeToString())
    return licence


def _licence(name: str) -> str:
    card = Path(name, "README.md")
    if Path(name).is_dir() and not card.is_file():
        return UNSTATED
    try:
        return str(ModelCard.load(card if card.is_file() else name).data.get("license") or UNSTATED)
    except EntryNotFoundError:
        return UNSTATED
