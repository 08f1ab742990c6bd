"""`rat train`. Each kind of model has a module with `add_options(parser)` and `train(args)`."""

from argparse import ArgumentParser, Namespace

from rat_core.cli import (
    model_options,
    train_default,
    train_metres,
    train_ram,
    train_ueanet,
    train_ueanet_association,
)
from rat_core.tracking.settings import RAM_RULES

EXAMPLES = """
  rat train -o model.onnx                 the shipped weights; run it again to resume
  rat train -o quick.onnx --rounds 6      a weaker model, in a few minutes
  rat train metres -o metres.onnx         the shipped weights of Tracker3D
  rat train stram MOT17/train -o stram.onnx
  rat train ueanet MOT17/train -o ueanet.onnx --device cuda
"""
_TRAINERS = {
    "default": train_default,
    "metres": train_metres,
    **dict.fromkeys(RAM_RULES, train_ram),
    "ueanet": train_ueanet,
    "ueanet-association": train_ueanet_association,
}


def add_arguments(parser: ArgumentParser) -> None:
    """Each kind has options of its own. With no kind named, those of "default" apply."""
    model_options.add_training_options(parser)
    train_default.add_options(parser)
    kinds = parser.add_subparsers(
        dest="kind",
        metavar="KIND",
        help=f"{', '.join(_TRAINERS)}; `rat train KIND --help` gives its options",
    )
    parser.set_defaults(kind="default")
    for kind, trainer in _TRAINERS.items():
        its_parser = kinds.add_parser(kind, description=trainer.__doc__)
        # Defaults here would overwrite what was given before the kind's name.
        model_options.add_training_options(its_parser, with_defaults=False)
        trainer.add_options(its_parser)


def run(args: Namespace) -> None:
    model_options.require_new_model(args.output, args.force)
    _TRAINERS[args.kind].train(args)
    print(f"The model is in {args.output}")
