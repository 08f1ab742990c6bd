"""`rat adapt`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rat_core.cli import model_options, options
from rat_core.errors import InputError

EXAMPLES = """
  rat adapt bags/ -o ours.onnx                        detections alone are enough
  rat adapt MOT17/train -o ours.onnx --ignore-truth
  rat track bags/ -o results --model ours.onnx
"""


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_argument(parser)
    model_options.add_training_options(parser)
    parser.add_argument("--model", type=Path, metavar="FILE", help="start from this one")
    parser.add_argument("--ignore-truth", action="store_true", help="use the detections alone")
    model_options.add_round_options(parser, "effort")
    options.add_data_options(parser)


def run(args: Namespace) -> None:
    from rat_core.formats.datasets import find_sources
    from rat_core.tracking.learned.associator import DEFAULT_MODEL
    from rat_core.training.adaptation.adapt import Adaptation, adapt

    first = (args.model or DEFAULT_MODEL).resolve()
    if first.with_suffix(".onnx") == args.output.resolve():
        raise InputError(f"{args.output} is the model to start from; write the new one elsewhere")
    model_options.require_new_model(args.output, args.force)
    sources = find_sources(args.data, options.read_options(args, with_truth=not args.ignore_truth))
    recipe = Adaptation(args.seed, **model_options.given_round_sizes(args))
    sequences = [source.open() for source in sources]
    outcome = adapt(sequences, args.output, recipe, args.model, args.device)

    before, *rounds = (f"{score:.2f}" for score in outcome.scores)
    print(f"On held-back frames, {outcome.measure}: {before} before, then {', '.join(rounds)}")
    if outcome.chosen:
        print(f"The model from round {outcome.chosen} is in {args.output}")
    else:
        print(f"No round did better, so {args.output} has the weights that it started from")
