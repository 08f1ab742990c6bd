"""`rat export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rat_core.cli import model_options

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
    from rat_core.runtime import export
    from rat_core.runtime.engine_cache import engine_folder
    from rat_core.runtime.model_file import open_graph, shipped_models

    model = open_graph(shipped_models().get(args.model, args.model))
    if args.engine:
        export.build_engines(model, args.precision)
        print(f"The engine agrees with the CPU, and is kept in {engine_folder()}")
        return
    parts = export.destinations(model, args.output)
    for _, output in parts:
        model_options.require_new_model(output, args.force)
    for part, output in parts:
        export.write_copy(part, output, args.precision)
    print(f"The graph is in {args.output}")
