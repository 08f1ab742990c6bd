"""The associator of `Tracker3D`, from the simulator alone. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from rat_core.cli import model_options


def add_options(parser: ArgumentParser) -> None:
    model_options.add_round_options(parser, "the model in metres (unless given: as it was shipped)")


def train(args: Namespace) -> None:
    from rat_core.training import default_model, metres_model

    recipe = replace(metres_model.RECIPE, seed=args.seed, **model_options.given_round_sizes(args))
    default_model.train(recipe, args.output, args.device, metres_model.TASK)
