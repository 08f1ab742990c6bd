"""UEANet: a detector with embeddings, trained on videos with labelled boxes.

Run it again to resume. For several GPUs:
torchrun --nproc-per-node 4 -m rat_core.cli train ueanet DATA --device cuda
"""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from rat_core.cli import model_options, options
from rat_core.errors import InputError
from rat_core.models.ueanet.architecture import ATTENTION_NAMES, MLP_NAMES, STRIDES, Architecture
from rat_core.papers.ueanet.recipe import IDENTITIES, Recipe


def add_options(parser: ArgumentParser) -> None:
    count = options.whole_number(1)
    group = parser.add_argument_group("data")
    group.add_argument(
        "data", type=Path, nargs="*", metavar="DATA", help="sequences with images and ground truth"
    )
    group.add_argument("--simulate", type=count, metavar="N", help="add N simulated videos")
    group.add_argument("--fps", type=float, help="frames per second, in place of the data's own")
    group.add_argument(
        "--share", type=float, default=1.0, help="learn from this first part of each (default: 1)"
    )
    group.add_argument("--classes", nargs="+", metavar="CLASS", help="detect only these")

    def declare(name: str, meaning: str, **kind: Any) -> None:
        default = getattr(defaults, name.replace("-", "_"))
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        group.add_argument(f"--{name}", help=f"{meaning} (default: {shown})", **kind)

    defaults: Any = Architecture()
    group = parser.add_argument_group("network")
    declare("backbone", "a convolutional timm model", metavar="NAME")
    declare("attention", "in the feature enhancers", choices=ATTENTION_NAMES)
    declare("mlp", "in the feature enhancers and the association branch", choices=MLP_NAMES)
    declare("size", "that images are fitted into", type=count, nargs=2, metavar=("W", "H"))
    declare("strides", "of the output and the last stage", type=int, nargs=2, metavar="N")
    declare("channels", "after the backbone", type=count, metavar="N")
    declare("embedding-size", "numbers per detection", type=count, metavar="N")

    defaults, group = Recipe(), parser.add_argument_group("training")
    declare("identities", "from ByteTrack before each epoch, or the labelled", choices=IDENTITIES)
    declare("epochs", "each draws as many frames as there are", type=count, metavar="N")
    declare("batch-size", "frames per step, over all processes", type=count, metavar="N")
    declare("learning-rate", "the backbone's; other layers take ten times", type=float, metavar="R")
    declare("freeze", "keep the backbone up to this stride", type=int, choices=(0, *STRIDES))
    group.add_argument("--bfloat16", action="store_true", help="faster where the hardware has it")
    group.add_argument(
        "--no-pretrained", dest="pretrained", action="store_false", help="download no weights"
    )


def train(args: Namespace) -> None:
    recipe = Recipe(Architecture(**_given(args, Architecture, "classes")), **_given(args, Recipe))
    if not (args.data or args.simulate):
        raise InputError("name the videos to learn from, or try it out with --simulate 8")
    if not 0 < args.share <= 1:
        raise InputError(f"--share must be above 0 and at most 1, not {args.share}")

    from rat_core.papers.ueanet import trainer
    from rat_core.papers.ueanet.dataset import training_videos
    from rat_core.runtime.model_file import branch_path

    model_options.require_new_model(branch_path(args.output), args.force)
    videos = training_videos(args.data, args.simulate or 0, args.share, args.fps)
    trainer.train(recipe, videos, args.output, args.device)


def _given(args: Namespace, kind: type, *skipped: str) -> dict[str, Any]:
    values = {each.name: getattr(args, each.name, None) for each in fields(kind)}
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None and name not in skipped
    }
