"""Commands that die while they write must leave no output."""

import os
import resource
import signal
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import RAT, write_bag, write_sequence
from stress_offline import lidar_frames
from tables import Findings

from rat_core.formats.bags.sensors import detections_3d
from rat_core.formats.bags.storage import BagWriter
from rat_core.formats.messages.cdr import Header
from rat_core.formats.messages.types import DETECTIONS_3D_TYPE
from rat_core.simulation.crowd import crowd

ROOM = 20_000  # bytes that a file may have on the "full disk"


def dying_writers(scale: float) -> Findings:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_sequence(folder / "crowd", 100, 600)
        write_bag(folder / "bag", crowd(100, 600))
        _write_lidar_bag(folder / "lidar")
        commands = {
            "track": [folder / "crowd", "-o", "out"],
            "convert": [folder / "crowd", "out"],
            "replay": [folder / "bag", "-o", "out"],
            "render": [folder / "crowd", "-o", "out.mp4"],
            "track --offline": [folder / "crowd", "-o", "out"],
            "replay --offline": [folder / "bag", "-o", "out"],
            "replay --offline --fuse": [folder / "lidar", "-o", "out"],
        }
        fates = {
            "gets SIGTERM while writing": partial(_signal_while_writing, signal.SIGTERM),
            "gets SIGKILL while writing": partial(_signal_while_writing, signal.SIGKILL),
            "runs out of room": _run_out_of_room,
        }
        for command, arguments in commands.items():
            for what, fate in fates.items():
                with TemporaryDirectory() as place:
                    outcome = fate([*RAT, *command.split(), *arguments], Path(place))
                    left = [file for file in _files(Path(place)) if ".writing-" not in str(file)]
                    assert not left, f"rat {command} left {left}"
                yield f"`rat {command}` {what}", f"{outcome}; no output"


def _signal_while_writing(number: int, command: list, place: Path) -> str:
    with subprocess.Popen(
        command, cwd=place, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        while not _files(place):
            assert process.poll() is None, "it ended before it was seen to write"
            time.sleep(0.002)
        os.killpg(process.pid, number)
    assert number == signal.SIGKILL or not _files(place)
    return "a hidden scratch folder stays" if _files(place) else "no scratch files"


def _run_out_of_room(command: list, place: Path) -> str:
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (ROOM, ROOM))
    done = subprocess.run(command, cwd=place, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode > 1 and "Traceback" not in done.stderr, done.stderr
    assert not _files(place)
    return f"an error message, exit code {done.returncode}"


def _files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _write_lidar_bag(path: Path) -> None:
    with BagWriter(path) as bag:
        for frame in lidar_frames(600):
            header = Header(round((1 + frame["stamp"]) * 1e9), "odom")
            message = detections_3d(header, frame["boxes"], frame["scores"], frame["classes"])
            bag.write("/detections_3d", DETECTIONS_3D_TYPE, header.stamp_ns, message)
