"""Which associator a preset's name stands for."""

from pathlib import Path

from rat_core.errors import InputError
from rat_core.runtime.backend import open_backend
from rat_core.tracking.associator import Associator
from rat_core.tracking.learned.associator import LearnedAssociator, open_associator_model
from rat_core.tracking.settings import LEARNED, PRESETS
from rat_core.tracking.staged.associator import StagedAssociator
from rat_core.tracking.staged.ram import Ram
from rat_core.tracking.staged.ueanet import open_ueanet


def associator_for(preset: str, model: Path | str | None, backend: str) -> Associator:
    """A preset's associator, with `model` or its own network on that back end."""
    if preset not in PRESETS:
        raise InputError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    if preset == "ueanet":
        return open_ueanet(model, backend, by_boxes=associator_for("bytetrack", None, backend))
    if preset in LEARNED:
        file = open_associator_model(model)
        return LearnedAssociator(open_backend(backend, file), file)
    return _staged(preset, model, backend)


def _staged(preset: str, model: Path | str | None, backend: str) -> StagedAssociator:
    backbone, _, rule = preset.partition("-")
    if not rule:
        if model is not None:
            raise InputError(f"the preset {preset!r} has no network, so it cannot use {model}")
        return StagedAssociator(backbone)
    ram = Ram(rule if model is None else model, backend)
    if ram.rule != rule:
        raise InputError(f"{model} is a {ram.rule.upper()}: use the preset {backbone}-{ram.rule}")
    return StagedAssociator(backbone, ram)
