"""Muon for the hidden matrices and AdamW for the rest, with a state that safetensors can hold."""

import torch
from torch import Tensor, nn

WARM_UP = 0.02  # of the training
COOL_DOWN = 0.6
WEIGHT_DECAY = 0.02


class Optimiser:
    """Muon and AdamW, with a warm-up to `learning_rate` and a linear decay."""

    def __init__(self, model: nn.Module, learning_rate: float) -> None:
        self._parameters, self._peak = list(model.parameters()), learning_rate
        is_hidden = [each.ndim == 2 and min(each.shape) >= 16 for each in self._parameters]
        hidden = [each for each, chosen in zip(self._parameters, is_hidden, strict=True) if chosen]
        rest = [
            each for each, chosen in zip(self._parameters, is_hidden, strict=True) if not chosen
        ]
        self._parts = [
            torch.optim.Muon(hidden, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, weight_decay=0, foreach=True),
        ]

    def step(self, loss: Tensor, progress: float) -> None:
        """`progress` runs from 0 to 1 over the whole training."""
        rate = self._peak * min(0.05 + progress / WARM_UP, 1, 0.01 + (1 - progress) / COOL_DOWN)
        for part in self._parts:
            part.zero_grad()
            part.param_groups[0]["lr"] = rate
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        for part in self._parts:
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self._parts)
            for index, entries in part.state_dict()["state"].items()
            for name, value in entries.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        saved = [part.state_dict() for part in self._parts]
        for key, value in state.items():
            number, index, name = key.split(".")
            saved[int(number)]["state"].setdefault(int(index), {})[name] = value
        for part, each in zip(self._parts, saved, strict=True):
            part.load_state_dict(each)
