"""Which associator in metres a preset's name stands for."""

from pathlib import Path

from rat_core.errors import InputError
from rat_core.tracking.fusion.associator import Associator3D

PRESETS = ("default", "rules")


def associator_for(preset: str, model: Path | str | None, backend: str) -> Associator3D:
    """A preset's associator, with `model` or its own network on that back end."""
    if preset not in PRESETS:
        raise InputError(
            f"there is no preset {preset!r} in metres; choose from {', '.join(PRESETS)}"
        )
    if model is not None:
        raise InputError(f"the preset {preset!r} has no network, so it cannot use {model}")
    return Associator3D()
