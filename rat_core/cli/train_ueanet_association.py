"""The association branch that the preset ueanet ships, trained on the simulator alone."""

from argparse import ArgumentParser, Namespace

from rat_core.cli import options


def add_options(parser: ArgumentParser) -> None:
    count = options.whole_number(1)
    parser.add_argument("--clips", type=count, default=80, metavar="N", help="(default: 80)")
    parser.add_argument("--steps", type=count, default=1500, metavar="N", help="(default: 1500)")


def train(args: Namespace) -> None:
    from rat_core.papers.ueanet import any_embeddings

    any_embeddings.train(args.output, args.clips, args.steps, args.seed, args.device)
