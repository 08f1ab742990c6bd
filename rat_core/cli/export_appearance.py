"""`rat export-appearance`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rat_core.cli import model_options, options

EXAMPLES = """
  rat export-appearance resnet18.a1_in1k -o people.onnx
  rat export-appearance resnet50.a1_in1k -o cars.onnx --size 96 96
  rat track MOT15 -o results --camera --appearance people.onnx
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "backbone", metavar="NAME", help="a pretrained timm model, or local-dir:FOLDER"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the ONNX file"
    )
    parser.add_argument(
        "--size",
        type=options.whole_number(32),
        nargs=2,
        default=(64, 128),
        metavar=("WIDTH", "HEIGHT"),
        help="of each crop (default: 64 128, for people)",
    )
    parser.add_argument(
        "--stride",
        type=options.whole_number(1),
        default=8,
        metavar="PX",
        help="cut the backbone where its features are this coarse. Raising it is slower, and "
        "sees more shape and less colour (default: 8)",
    )
    parser.add_argument("--force", action="store_true", help="replace a model that exists")


def run(args: Namespace) -> None:
    model_options.require_new_model(args.output, args.force)

    from rat_core.models.reid import Reid, ReidArchitecture
    from rat_core.runtime.storage import save_model

    network = Reid(ReidArchitecture(args.backbone, tuple(args.size), args.stride), pretrained=True)
    licence = network.backbone.pretrained_cfg.get("license") or "see the model's page"
    save_model(network, args.output, {"pretrained": args.backbone, "licence": licence})
    print(f"The network is in {args.output}. The licence of its weights: {licence}")
