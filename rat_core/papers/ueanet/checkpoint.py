"""The state of an interrupted training, in one safetensors file."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from rat_core.errors import InputError
from rat_core.files import atomic_path


class Checkpoint:
    """A file beside `output`, named by a hash of `about`: the recipe and the data."""

    def __init__(self, output: Path, about: dict[str, Any]) -> None:
        digest = hashlib.sha256(json.dumps(about).encode()).hexdigest()[:8]
        self.path = output.with_name(f"{output.stem}.training-{digest}.safetensors")

    def save(
        self, epochs: int, model: nn.Module, optimiser: torch.optim.Optimizer, classifier: Tensor
    ) -> None:
        tensors = {"epochs": torch.tensor(epochs), "classifier": classifier}
        tensors |= {f"model/{name}": value for name, value in model.state_dict().items()}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        with atomic_path(self.path) as scratch:
            save_file({name: each.cpu().contiguous() for name, each in tensors.items()}, scratch)

    def restore(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[int, Tensor]:
        """The number of epochs done, and the identity classifier."""
        try:
            tensors = load_file(self.path)
        except SafetensorError as error:
            raise InputError(f"{self.path} is damaged; remove it to start afresh") from error
        model.load_state_dict({name: tensors[f"model/{name}"] for name in model.state_dict()})
        state = optimiser.state_dict()
        parameters = [each for group in optimiser.param_groups for each in group["params"]]
        for key, value in tensors.items():
            if key.startswith("optimiser/"):
                _, index, name = key.split("/")
                if value.ndim:  # a fused optimiser takes moments to be laid out like their weights
                    value = torch.empty_like(parameters[int(index)]).copy_(value)
                state["state"].setdefault(int(index), {})[name] = value
        optimiser.load_state_dict(state)
        return int(tensors["epochs"]), tensors["classifier"]
