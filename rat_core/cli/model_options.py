"""Options of the commands that write a model."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from rat_core.cli.options import require_suffix, whole_number
from rat_core.errors import InputError

_ROUND_SIZES = {
    "rounds": "rounds of tracking and training",
    "clips": "clips tracked in each round",
    "steps": "optimiser steps in each round",
}


def add_training_options(parser: ArgumentParser, *, with_defaults: bool = True) -> None:
    """Where a new model is trained and written."""
    add = partial(parser.add_argument, default=SUPPRESS)
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the ONNX file; its weights go beside it (default: model.onnx)",
    )
    add("--seed", type=whole_number(0), help="(default: 0)")
    add("--device", help="cpu, cuda or cuda:N (default: cpu)")
    add("--force", action="store_true", help="replace a model that exists")
    if with_defaults:
        parser.set_defaults(output=Path("model.onnx"), seed=0, device="cpu", force=False)


def add_round_options(parser: ArgumentParser, title: str) -> None:
    """How much the default model learns, from the simulator or from the user's data."""
    group = parser.add_argument_group(title)
    for name, meaning in _ROUND_SIZES.items():
        group.add_argument(f"--{name}", type=whole_number(1), metavar="N", help=meaning)


def given_round_sizes(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _ROUND_SIZES if getattr(args, name)}


def require_new_model(path: Path, force: bool) -> None:
    """Refuse to replace an existing model, unless `force` is set."""
    require_suffix(path, "-o", ".onnx")
    for file in (path, path.with_suffix(".safetensors")):
        if file.exists() and not force:
            raise InputError(f"{file} exists; choose another name, or pass --force to replace it")
