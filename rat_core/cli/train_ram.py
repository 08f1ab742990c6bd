"""A module of RATracker. Without DATA it learns from the simulator, as the shipped ones did."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from rat_core.cli import options
from rat_core.errors import InputError
from rat_core.papers.ratracker.recipe import SIMULATOR_CLIPS, SIMULATOR_RECIPE, Recipe

_COUNT = options.whole_number(1)
_RECIPE_OPTIONS = {
    "width": (_COUNT, "of the aligned features"),
    "epochs": (_COUNT, "the learning rate falls tenfold after every ten"),
    "batches": (_COUNT, "per epoch"),
    "batch_size": (_COUNT, "pairs of frames per step"),
    "learning_rate": (float, "AdamW's at the start"),
    "temperature": (float, "of the contrastive loss"),
    "iou_threshold": (float, "for a temporal positive; use 0.5 for fast objects or slow cameras"),
    "intersection_threshold": (float, "the share of a mark that its positive must cover"),
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, nargs="?", metavar="DATA", help="a sequence or a folder of them"
    )
    parser.add_argument(
        "--unsupervised", action="store_true", help="learn from ByteTrack's output, not from labels"
    )
    parser.add_argument(
        "--embeddings",
        metavar="SOURCE",
        help="encode embeddings in place of boxes: colour or an ONNX file, as for --appearance",
    )
    parser.add_argument(
        "--clips", type=_COUNT, metavar="N", help=f"to simulate (default: {SIMULATOR_CLIPS})"
    )
    group = parser.add_argument_group("recipe")
    for name, (kind, meaning) in _RECIPE_OPTIONS.items():
        usual, simulated = getattr(Recipe, name), getattr(SIMULATOR_RECIPE, name)
        default = f"{'all' if usual is None else usual}"
        default += "" if usual == simulated else f"; without DATA, {simulated}"
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=kind, metavar="N", help=f"{meaning} (default: {default})")
    options.add_data_options(parser)


def train(args: Namespace) -> None:
    given = {name: value for name in _RECIPE_OPTIONS if (value := getattr(args, name)) is not None}
    start = Recipe() if args.data else SIMULATOR_RECIPE
    recipe = replace(start, rule=args.kind, seed=args.seed, **given)
    _check(args)

    from rat_core.formats.datasets import find_sources
    from rat_core.papers.ratracker import fitting
    from rat_core.papers.ratracker.examples import recorded_examples
    from rat_core.papers.ratracker.simulated import simulated_examples

    if args.data:
        needs = {"with_detections": args.unsupervised, "with_truth": not args.unsupervised}
        sources = find_sources(args.data, options.read_options(args, **needs))
        sequences = (each.open() for each in sources)
        examples = recorded_examples(sequences, args.unsupervised, args.embeddings)
        source = "tracks" if args.unsupervised else "annotations"
    else:
        examples, source = simulated_examples(args.seed, args.clips or SIMULATOR_CLIPS), "simulator"
    fitting.train(examples, recipe, source, args.output, args.device)


def _check(args: Namespace) -> None:
    if args.embeddings == "none":
        raise InputError("--embeddings takes colour or an ONNX file; leave it out for boxes")
    if args.data and args.clips:
        raise InputError("--clips is for the simulator, so it cannot go with DATA")
    for name in ("unsupervised", "embeddings", "iou_threshold"):
        if not args.data and getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} needs DATA")
