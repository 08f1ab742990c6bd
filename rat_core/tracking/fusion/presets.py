"""Which associator in metres a preset's name stands for."""

from pathlib import Path

from rat_core.errors import InputError
from rat_core.models.kinds import ASSOCIATOR_3D
from rat_core.runtime.backend import open_backend
from rat_core.runtime.model_file import SHIPPED, open_model
from rat_core.tracking.fusion.associator import Associator3D, LearnedAssociator3D

PRESETS = ("default", "learned", "rules")
DEFAULT_MODEL = SHIPPED / "metres.onnx"


def associator_for(preset: str, model: Path | str | None, backend: str) -> Associator3D:
    """A preset's associator, with `model` or its own network on that back end."""
    if preset not in PRESETS:
        raise InputError(
            f"there is no preset {preset!r} in metres; choose from {', '.join(PRESETS)}"
        )
    if preset == "learned" or (preset == "default" and model is not None):
        file = open_model(DEFAULT_MODEL if model is None else model, [ASSOCIATOR_3D])
        return LearnedAssociator3D(open_backend(backend, file), file)
    if model is not None:
        raise InputError(f"the preset {preset!r} has no network, so it cannot use {model}")
    return Associator3D()
