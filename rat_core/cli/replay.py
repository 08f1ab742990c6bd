"""`rat replay`."""

from __future__ import annotations

import json
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rat_core.cli import options, running
from rat_core.errors import InputError
from rat_core.extras import install_command, is_installed
from rat_core.formats.bags.folder import STORAGES, is_bag, maker_of, name_bags, require_bag
from rat_core.tracking.settings import DECLARED

if TYPE_CHECKING:
    from rat_core.evaluation.replay import Truth
    from rat_core.evaluation.scoring import Scores
    from rat_core.jobs.runner import Job, Outcome

EXAMPLES = """
  rat replay drive -o tracked                      scored, if it has a ground-truth topic
  rat replay drive -o tracked --truth gt.txt --json
  rat replay drive -o tracked --detections /front/detections --config tracker.yaml
  rat replay drive -o tracked --config fusion.yaml several sensors, in metres
  rat replay drive --tracks /other_tracker/tracks  evaluate tracks that are in the bag already
  rat replay fleet/ -o tracked/ --scheduler tcp://127.0.0.1:8786
"""
KEYWORDS = ("preset", "model", "backend", *(setting.name for setting in DECLARED))
ONE_CAMERA = ("detections", "images", "embeddings", "camera_info", "letterbox", "debug_image")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "bags", type=Path, nargs="+", metavar="BAG", help="bags, or folders of them"
    )
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument(
        "-o", "--output", type=Path, metavar="BAG", help="the new bag, or a folder for several"
    )
    job.add_argument(
        "--tracks", metavar="TOPIC", help="track nothing; evaluate the tracks on this topic"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--storage", choices=STORAGES.values(), help="of the new bag (default: the input's)"
    )
    parser.add_argument("--debug-image", action="store_true", help="write debug_image too")
    options.add_offline_option(parser)

    group = parser.add_argument_group("input")
    group.add_argument("--detections", metavar="TOPIC", help="needed if there are several")
    group.add_argument(
        "--fuse",
        action="store_true",
        help="track every sensor in metres, as the fusion node does; this is the default "
        "if --config lists sensors, or if the bag has only 3D boxes or was converted from a rig",
    )
    group.add_argument("--camera", action="store_true", help="give the tracker each frame's image")
    group.add_argument("--images", metavar="TOPIC", help="the same, from this topic")
    group.add_argument("--embeddings", metavar="TOPIC", help="a 32FC1 image, a row per detection")
    group.add_argument("--camera-info", metavar="TOPIC", help="needed if the choice is unclear")
    group.add_argument(
        "--letterbox",
        type=_size,
        nargs=2,
        metavar=("NETWORK", "IMAGE"),
        help="map boxes from a centred letterbox to image pixels, as in 640x640 1920x1080",
    )

    group = parser.add_argument_group("scores")
    truth = group.add_mutually_exclusive_group()
    truth.add_argument(
        "--truth",
        metavar="WHICH",
        help="a topic, a file or a sequence's folder (default: a topic named like /ground_truth)",
    )
    truth.add_argument("--no-score", action="store_true", help="give the statistics alone")
    options.add_classes_option(parser)
    running.add_job_options(parser)
    options.add_tracker_options(parser)
    parser.set_defaults(warps=False)


def run(args: Namespace) -> int:
    if args.offline and (args.tracks or args.debug_image):
        raise InputError("--offline writes labels alone; leave out --tracks and --debug-image")
    bags, truth = _bags(args), _truth(args)
    truth_files = (truth.source,) if truth and isinstance(truth.source, Path) else ()
    if truth_files and len(bags) > 1:
        raise InputError(f"{args.truth} is the truth of one bag, and there are {len(bags)}")
    make_jobs = _evaluation_jobs if args.tracks else _replay_jobs
    jobs = make_jobs(args, bags, truth, truth_files)
    with running.job_runner(args) as runner:
        outcomes = runner.run(jobs, "Replaying")

    done = [outcome for outcome in outcomes if outcome.error is None]
    for outcome in done:
        for warning in outcome.value["warnings"]:
            print(f"rat: warning: {outcome.name}: {warning}", file=sys.stderr)
    code = running.exit_code(outcomes)
    if args.json:
        print(json.dumps(_as_json(jobs, outcomes, _scores(outcomes, args.classes)), indent=2))
    else:
        _print_text(jobs, outcomes, args.classes)
    return code


def _size(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"(\d+)[x,](\d+)", text, re.IGNORECASE)):
        raise ArgumentTypeError(f"expected a size like 640x480, not {text!r}")
    return float(match[1]), float(match[2])


def _bags(args: Namespace) -> dict[str, Path]:
    """The inputs by name. An earlier run's outputs are not among them, wherever they lie."""
    from rat_core.evaluation.replay import MAKER

    named = []
    for path in map(Path.resolve, args.bags):
        found = name_bags(path, skip=lambda bag: bool(args.output) and maker_of(bag) == MAKER)
        if not found:
            require_bag(path)
        named += found
    name, count = Counter(name for name, _ in named).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} bags are called {name}; give the folder that holds them all")
    return dict(named)


def _truth(args: Namespace) -> Truth | None:
    from rat_core.evaluation.replay import Truth

    if args.no_score:
        return None
    if args.truth is None:
        advice = f"that needs trackeval; install it with: {install_command('trackeval')}"
        return Truth(why_unused=None if is_installed("trackeval") else advice)
    import trackeval  # noqa: F401  (a missing extra should show before any work is done)

    path = Path(args.truth)
    if path.suffix and not path.exists():  # a topic's name has no dot
        raise InputError(f"{path} does not exist")
    return Truth(path.resolve() if path.exists() else args.truth)


def _evaluation_jobs(
    args: Namespace, bags: dict[str, Path], truth: Truth | None, files: tuple[Path, ...]
) -> list[Job]:
    from rat_core.evaluation.replay import evaluate_bag
    from rat_core.jobs.runner import Job

    return [
        Job(name, partial(evaluate_bag, bag, args.tracks, truth), (bag, *files))
        for name, bag in bags.items()
    ]


def _replay_jobs(
    args: Namespace, bags: dict[str, Path], truth: Truth | None, files: tuple[Path, ...]
) -> list[Job]:
    from rat_core.evaluation.replay import Replay, replay_bag
    from rat_core.jobs.runner import Job, refuse_overwrite

    output = args.output.resolve()
    refuse_overwrite(output, tuple(bags.values()))
    args.camera = args.camera or bool(args.images)
    fusion = _fusion_parameters(args, bags)
    if fusion is None:
        setup, values = options.tracker_setup(args), _parameters(args)
    else:
        unset = {
            n: fusion[n] for n in KEYWORDS if fusion.get(n, "") != "" and vars(args)[n] is None
        }
        flags = Namespace(**vars(args) | unset | {"config": None})
        setup, values = options.tracker_setup(flags, in_metres=True), fusion
        args.jobs = flags.jobs
    topics = args.detections, args.images, args.embeddings, args.camera_info
    replay = Replay(setup, truth, *topics, values, args.debug_image, args.storage, setup.in_metres)
    alone = len(args.bags) == 1 and is_bag(args.bags[0])
    if not alone and maker_of(output):
        raise InputError(f"{output} is a bag; with several inputs, -o takes a folder")
    targets = {name: output if alone else output / name for name in bags}
    return [
        Job(
            name,
            partial(replay_bag, bag, targets[name], replay),
            (bag, *files, *setup.files),
            targets[name],
        )
        for name, bag in bags.items()
    ]


def _fusion_parameters(args: Namespace, bags: dict[str, Path]) -> dict[str, Any] | None:
    """The values given for the fusion node; None if one camera is to be tracked in its image."""
    from rat_core.stream.bag import wants_fusion
    from rat_core.stream.fusion_parameters import resolve_fusion

    for_one = [name for name in ONE_CAMERA if getattr(args, name)]
    if for_one and args.fuse:
        option = for_one[0].replace("_", "-")
        raise InputError(f"--{option} is for one camera; with --fuse, --config names the topics")
    values = None if for_one else wants_fusion(list(bags.values()), args.config, args.fuse)
    if values is not None:
        resolve_fusion(values)
    return values


def _parameters(args: Namespace) -> dict[str, Any]:
    """The node's parameters, so that one file configures both."""
    from rat_core.formats.config import read_parameters
    from rat_core.stream.parameters import OPTIONS, resolve

    values = read_parameters(args.config, OPTIONS, args.detections) if args.config else {}
    if args.letterbox:
        network, image = args.letterbox
        values |= {"letterbox.network_size": network, "letterbox.image_size": image}
        values["letterbox.centred"] = True
    return resolve(values)


def _scores(outcomes: list[Outcome], classes: list[str] | None) -> Scores | None:
    scored = {o.name: o.value["measurement"] for o in outcomes if "measurement" in (o.value or {})}
    if not scored:
        return None
    from rat_core.evaluation.scoring import combine

    partial_note = f"Only {len(scored)} of the {len(outcomes)} bags are in these scores."
    return combine(scored, classes, [partial_note] if len(scored) < len(outcomes) else [])


def _as_json(jobs: list[Job], outcomes: list[Outcome], scores: Scores | None) -> dict[str, Any]:
    bags = {}
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.error is None:
            report = {key: value for key, value in outcome.value.items() if key != "measurement"}
            output = job.output and str(job.output)
            bags[job.name] = {"output": output, "skipped": outcome.skipped, **report}
        else:
            bags[job.name] = {"error": outcome.error}
    return {**(scores.to_json() if scores else {}), "bags": bags}


def _print_text(jobs: list[Job], outcomes: list[Outcome], classes: list[str] | None) -> None:
    from rat_core.evaluation.statistics import format_statistics

    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.error is not None:
            continue
        report, target = outcome.value, f" -> {job.output}" if job.output else ""
        print(f"{job.name}: {report['topic']}{target}" + outcome.skipped * " (skipped: done)")
        lines = format_statistics(report["statistics"])
        lines += [report["note"]] if "note" in report else []
        if job.output and not outcome.skipped:
            speed = report["statistics"]["seconds"] / report["tracking_seconds"]
            lines.append(f"speed          {speed:,.0f} times real time")
        print("\n".join(f"  {line}" for line in lines))
    if scores := _scores(outcomes, classes):
        from rat_core.evaluation.reports.tables import format_table

        print(f"\n{format_table(scores)}")
