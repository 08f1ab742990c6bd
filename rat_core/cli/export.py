"""`rat export`."""

from __future__ import annotations

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rat_core.cli import options
from rat_core.errors import InputError
from rat_core.files import atomic_path

if TYPE_CHECKING:
    from rat_core.runtime.model_file import ModelFile

EXAMPLES = """
  rat export -o default.onnx                       the graph that the default tracker runs
  rat export --model mine.onnx --precision fp16 -o half.onnx
  rat export --engine                              on the robot, so that the node starts at once
"""


def add_arguments(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="the ONNX file; weights go beside it"
    )
    what.add_argument(
        "--engine", action="store_true", help="build, check and cache the engine for this GPU"
    )
    parser.add_argument(
        "--model",
        default="default",
        metavar="MODEL",
        help="an ONNX file, or the name of a shipped model (default: default)",
    )
    parser.add_argument(
        "--precision", choices=("fp32", "fp16"), default="fp32", help="(default: fp32)"
    )
    parser.add_argument("--force", action="store_true", help="replace a model that exists")


def run(args: Namespace) -> None:
    from rat_core.runtime.backend import open_backend
    from rat_core.runtime.model_file import open_graph, shipped_models

    model = open_graph(shipped_models().get(args.model, args.model))
    parts = [(model, args.output)]
    if model.kind == "ueanet":
        from rat_core.tracking.staged.ueanet import branch_path

        parts.append(
            (open_graph(branch_path(model.path)), args.output and branch_path(args.output))
        )

    if args.engine:
        from rat_core.runtime.engine_cache import engine_folder

        for part, _ in parts:
            open_backend("tensorrt" if args.precision == "fp32" else "tensorrt-fp16", part)
        print(f"The engine agrees with the CPU, and is kept in {engine_folder()}")
        return
    for part, output in parts:
        if output.exists() and output.samefile(part.path):
            raise InputError(f"{output} is the model itself; choose another name")
        options.require_new_model(output, args.force)
    for part, output in parts:
        _write(part, output, args.precision)
    print(f"The graph is in {args.output}")


def _write(model: ModelFile, output: Path, precision: str) -> None:
    graph = model.graph
    if precision == "fp16":
        from rat_core.runtime.precision import to_half

        graph = to_half(graph)
    with atomic_path(output) as graph_file:
        graph_file.write_bytes(graph)
        if (weights := model.path.with_suffix(".safetensors")).exists():
            with atomic_path(output.with_suffix(".safetensors")) as weights_file:
                shutil.copyfile(weights, weights_file)
