"""`rat reproduce`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rat_core.cli import options, running
from rat_core.cli.exit_codes import Exit
from rat_core.errors import InputError
from rat_core.papers.ratracker.experiments import DATA_SETS, TABLES
from rat_core.papers.ratracker.recipe import Recipe

EXAMPLES = """
  rat reproduce data -o paper                            the paper's whole schedule: many hours
  rat reproduce data -o paper --epochs 20 --batches 15   a short schedule; rerun to resume
  rat reproduce data -o paper --tables 1 lambda --seeds 1
"""


def add_arguments(parser: ArgumentParser) -> None:
    count = options.whole_number(1)
    folders = ", ".join(path for paths in DATA_SETS.values() for path in paths)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help=f"a folder that holds {folders}, or some of them")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for tables and models")
    add(
        "--tables",
        nargs="+",
        choices=TABLES,
        default=list(TABLES),
        metavar="NAME",
        help=f"some of {', '.join(TABLES)} (default: all)",
    )
    add("--seeds", type=count, default=3, metavar="N", help="models per row (default: 3)")
    add("--epochs", type=count, default=Recipe.epochs, metavar="N", help="(default: %(default)s)")
    add("--batches", type=count, metavar="N", help="per epoch (default: all)")
    add("--embeddings", type=Path, metavar="FILE", help="an ONNX Re-ID network (default: colour)")
    running.add_job_options(parser)


def run(args: Namespace) -> Exit:
    if args.embeddings and not args.embeddings.is_file():
        raise InputError(f"--embeddings: there is no file {args.embeddings}")

    from rat_core.papers.ratracker.reproduction import reproduce
    from rat_core.papers.ratracker.trials import Trial

    data, folder = args.data.resolve(), args.output.resolve()
    appearance = str(args.embeddings.resolve()) if args.embeddings else "colour"
    recipes = (Recipe(seed=n, epochs=args.epochs, batches=args.batches) for n in range(args.seeds))
    trials = [Trial(data, folder / "models", recipe, appearance) for recipe in recipes]
    with running.job_runner(args) as runner:
        text, outcomes = reproduce(trials, list(dict.fromkeys(args.tables)), folder, runner)
    print(f"{text}\nThese tables are in {args.output / 'tables.md'}")
    return running.exit_code(outcomes)
