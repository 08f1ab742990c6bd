"""`rat train default`."""

from argparse import ArgumentParser, Namespace

from rat_core.cli import model_options


def add_options(parser: ArgumentParser) -> None:
    model_options.add_round_options(parser, "the default model (unless given: as it was shipped)")


def train(args: Namespace) -> None:
    from rat_core.training import default_model

    recipe = default_model.Recipe(args.seed, **model_options.given_round_sizes(args))
    default_model.train(recipe, args.output, args.device)
