"""`rat compile`: fill the cache of kernels, by using each part of the package on a small input."""

import logging
from argparse import ArgumentParser, Namespace
from tempfile import TemporaryFile

from rat_core.errors import InputError

EXAMPLES = """
  rat compile                   everything
  rat compile camera metres     all that the nodes need with their default presets
  NUMBA_CACHE_DIR=/opt/kernels rat compile      for every user who sets the same variable
"""


def add_arguments(parser: ArgumentParser) -> None:
    parts = "; ".join(f"{name}: {what}" for name, (_, what) in PARTS.items())
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all. {parts}")


def run(args: Namespace) -> None:
    from rat_core.kernels import cache

    if unknown := [name for name in args.parts if name not in PARTS]:
        raise InputError(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    folder = cache.CACHE_FOLDER
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = f"cannot write to {folder} ({error.strerror})"
        raise InputError(f"{cause}; set NUMBA_CACHE_DIR to another folder") from error
    logging.getLogger(cache.__name__).addFilter(lambda record: record.msg != cache.COMPILING)
    for name in args.parts or PARTS:
        use, what = PARTS[name]
        print(f"Compiling {what}", flush=True)
        use()
    print(f"The kernels are in {folder}")


def _camera() -> None:
    import numpy as np

    from rat_core.formats.messages.cdr import warm_up
    from rat_core.formats.messages.detectors import READERS, warm_up_reader
    from rat_core.tracking.tracker import Tracker
    from rat_core.vision.detection.decoding import suppressed
    from rat_core.vision.detection.detected import Detected

    Tracker(backend="cpu")
    suppressed(Detected(np.ones((1, 4)), np.ones(1), np.ones(1)), 0.5)
    warm_up()
    for kind in READERS:
        warm_up_reader(kind)


def _metres() -> None:
    from rat_core.stream.pipeline import warm_up_metric
    from rat_core.tracking.tracker3d import Tracker3D

    warm_up_metric(Tracker3D(backend="cpu"))


def _presets() -> None:
    from rat_core.tracking.fusion.presets import PRESETS as PRESETS_3D
    from rat_core.tracking.settings import PRESETS
    from rat_core.tracking.tracker import Tracker
    from rat_core.tracking.tracker3d import Tracker3D

    for preset in PRESETS:
        Tracker(preset, backend="cpu")
    for preset in PRESETS_3D:
        Tracker3D(preset, backend="cpu")


def _offline() -> None:
    import numpy as np

    from rat_core import Tracker, Tracker3D, track_offline
    from rat_core.tracking.fusion.categories import mismatch

    mismatch(0, 0)  # needed only for links between classes
    stamps = np.r_[0:20, 60:80] / 10  # the gap gives it something to link
    for tracker, box in (Tracker, [0, 0, 40, 80]), (Tracker3D, [10, 0, 1, 4, 2, 2, 0]):
        frames = ({"boxes": [box], "scores": [0.9], "stamp": stamp} for stamp in stamps)
        track_offline(tracker(backend="cpu"), frames)


def _demo() -> None:
    from rat_core.simulation.demo import demo_drive

    demo_drive(seed=0, seconds=1)


def _training() -> None:
    import numpy as np

    from rat_core.simulation.clips import SCENARIOS, simulate_clip
    from rat_core.tracking.learned.associator import open_associator_model
    from rat_core.training.rollout import roll_out

    for scenario in SCENARIOS:
        roll_out(simulate_clip(0, scenario), open_associator_model(None), np.random.default_rng(0))


PARTS = {
    "camera": (_camera, "the default tracker and its messages"),
    "metres": (_metres, "tracking in metres and its messages"),
    "presets": (_presets, "the other presets"),
    "offline": (_offline, "offline tracking"),
    "demo": (_demo, "the demo's simulator"),
    "training": (_training, "the simulator and labels for training"),
}
