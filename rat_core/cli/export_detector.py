"""`rat export-detector`."""

from argparse import ArgumentParser, Namespace

from rat_core.cli import model_options, options

EXAMPLES = """
  rat export-detector facebook/detr-resnet-50 -o detr.onnx
  rat export-detector facebook/detr-resnet-50 -o fast.onnx --size 480
  rat track street.mp4 --detector detr.onnx -o results
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="a DETR or RT-DETR model on Hugging Face, or its folder"
    )
    options.add_output_option(parser, "FILE", "the ONNX file")
    parser.add_argument(
        "--size",
        type=options.whole_number(64),
        metavar="PX",
        help="resize images to this shortest side; less is faster and finds fewer small objects "
        "(default: the model's own)",
    )
    parser.add_argument("--force", action="store_true", help="replace a model that exists")


def run(args: Namespace) -> None:
    model_options.require_new_model(args.output, args.force)

    import transformers  # noqa: F401  (if it is missing, the advice names the extra that has all)

    from rat_core.runtime.pretrained import export_detector

    licence = export_detector(args.name, args.output, args.size)
    print(f"The detector is in {args.output}. The licence of its weights: {licence}")
