"""The `rat` command: it picks a subcommand, and turns a failure into one line and an exit code.

A subcommand is a module with `EXAMPLES`, `add_arguments(parser)` and `run(args)`. It imports slow
packages, such as NumPy, inside `run`, so that help comes at once.
"""

import argparse
import io
import multiprocessing
import os
import signal
import sys

from rat_core.cli import (
    adapt,
    compile,
    convert,
    demo,
    doctor,
    evaluate,
    export,
    export_appearance,
    export_detector,
    render,
    replay,
    reproduce,
    track,
    train,
    tune,
)
from rat_core.cli.exit_codes import Exit
from rat_core.errors import InputError, plain_interrupts
from rat_core.extras import EXTRA_OF_PACKAGE, install_command, is_installed

COMMANDS = {
    "demo": (demo, "Simulate a drive, track it, and show its scores and a video"),
    "track": (track, "Track a video with a detector, or recorded detections"),
    "evaluate": (evaluate, "Score results against ground truth"),
    "render": (render, "Draw tracks and their errors into a video"),
    "adapt": (adapt, "Fit the default model to your own recordings, without labels"),
    "train": (train, "Train a model"),
    "tune": (tune, "Search for the settings that score best on your data"),
    "export-detector": (export_detector, "Fetch a pretrained detector from Hugging Face, as ONNX"),
    "export-appearance": (
        export_appearance,
        "Make an appearance network from a pretrained timm backbone",
    ),
    "reproduce": (reproduce, "Repeat the experiments of the RATracker paper"),
    "convert": (convert, "Turn a sequence, with its ground truth and images, into a ROS 2 bag"),
    "replay": (replay, "Track a bag without ROS, and score it if there is ground truth"),
    "export": (export, "Write a model's ONNX graph, or build its TensorRT engine ahead of time"),
    "compile": (compile, "Compile the kernels now, so that no later start has to wait for them"),
    "doctor": (
        doctor,
        "Show what is installed, and whether each back end agrees and how fast it is",
    ),
}
_EPILOG = """\
`rat COMMAND --help` gives a command's options and examples.

exit codes: 0 done, 1 a fault in rat, 2 unusable input, 3 some inputs failed and the rest
finished, 4 an extra is not installed, 130 interrupted
"""


def main(arguments: list[str] | None = None) -> int:
    """Run `rat` with the given arguments, or those of the process. Return the exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    usual = signal.signal(signal.SIGTERM, _interrupt)
    try:
        args = _parser(chosen=arguments[:1]).parse_args(arguments)
        with plain_interrupts():
            code = args.run(args) or Exit.DONE
        sys.stdout.flush()
        return int(code)
    except BrokenPipeError:  # as after `rat ... | head`; Python would fail again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.PIPE_CLOSED
    except InputError as error:
        return _fail(str(error), Exit.BAD_INPUT)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(cause, Exit.BAD_INPUT)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in EXTRA_OF_PACKAGE or is_installed(package):  # not missing, but broken
            raise
        advice = f"this needs {package}; install it with: {install_command(package)}"
        return _fail(advice, Exit.MISSING_EXTRA)
    except KeyboardInterrupt:
        return _fail("interrupted", Exit.INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, usual)


def _interrupt(*_: object) -> None:
    """Treat `kill` like Ctrl-C, which reaches the workers too and leaves no scratch files."""
    for worker in multiprocessing.active_children():
        worker.terminate()
    raise KeyboardInterrupt


def _parser(chosen: list[str]) -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "rat", description="Multi-object tracking.", epilog=_EPILOG, formatter_class=layout
    )
    version = doctor.package_version("rat_tracker_ros") or "(not installed)"
    parser.add_argument("--version", action="version", version=f"rat {version}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary}.", formatter_class=layout
        )
        if name in chosen:
            module.add_arguments(command)
            examples = module.EXAMPLES.strip("\n").replace("%", "%%")
            command.epilog = f"examples:\n{examples}"
            command.set_defaults(run=module.run)
    return parser


def _fail(message: str, code: Exit) -> int:
    print(f"rat: error: {message}", file=sys.stderr)
    return code
