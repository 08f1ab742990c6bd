"""`rat doctor`: the installed versions, and each back end's speed and agreement with the CPU."""

from __future__ import annotations

import json
import os
import platform
from argparse import ArgumentParser, Namespace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rat_core.cli import options
from rat_core.errors import InputError
from rat_core.extras import is_installed
from rat_core.runtime.names import BACKENDS

if TYPE_CHECKING:
    from rat_core.runtime.model_file import ModelFile

EXAMPLES = """
  rat doctor                         every back end; the first run builds TensorRT's engines
  rat doctor --backend tensorrt      exits with an error if that one cannot run
  rat doctor --model mine.onnx --json
"""
PACKAGES = (
    "rat_tracker_ros",
    "numpy",
    "numba",
    "onnxruntime",
    "tensorrt",
    "cuda-bindings",
    "torch",
    "onnx",
    "rosbags",
    "trackeval",
)
NAMED = [name for name in BACKENDS if not name.startswith("auto")]
_ROW = "  {:<15}{:>8}{:>14}{:>16}{:>22}"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        nargs="+",
        choices=NAMED,
        metavar="NAME",
        help=f"only these, each of which must run: {', '.join(NAMED)}",
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="instead of the shipped model")
    parser.add_argument(
        "--frames",
        type=options.whole_number(1),
        default=100,
        metavar="N",
        help="frames timed at each size (default: 100)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")


def run(args: Namespace) -> None:
    from rat_core.runtime.backend import absence, open_backend
    from rat_core.tracking.learned.associator import open_associator_model

    model = open_associator_model(args.model)
    backends: dict[str, Any] = {}
    for name in args.backend or NAMED:
        try:
            backends[name] = _examine(name, model, args.frames)
        except InputError as error:
            if args.backend:
                raise
            backends[name] = {"error": str(error)}
    auto = open_backend("auto", model)
    reason = auto.fallback or absence("tensorrt") or "it is installed, and passes its self-check"
    report = {
        "versions": _versions(),
        "backends": backends,
        "auto": {"backend": auto.name, "reason": reason},
    }
    print(json.dumps(report, indent=2) if args.json else _as_text(report))


def _examine(name: str, model: ModelFile, frames: int) -> dict[str, Any]:
    from rat_core.cli.backend_timing import CROWDS, measure
    from rat_core.runtime.backend import CpuBackend, open_backend

    backend = open_backend(name, model)
    crowds = [measure(backend, CpuBackend(model), objects, frames) for objects in CROWDS]
    if backend.fallback:  # the figures would be the CPU's
        raise InputError(backend.fallback)
    return {
        "cuda_graphs": getattr(backend, "is_captured", None),
        "crowds": [crowd._asdict() for crowd in crowds],
    }


def package_version(name: str) -> str | None:
    """Return the version of an installed Python distribution, or None if there is none."""
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _versions() -> dict[str, str | None]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "ros": _ros(),
        "gpu": _gpu(),
        **{package: package_version(package) for package in PACKAGES},
    }


def _ros() -> str | None:
    """The distribution's name if one is sourced. A ROS from wheels has none, so rclpy's version."""
    if not is_installed("rclpy"):
        return None
    return os.environ.get("ROS_DISTRO") or f"rclpy {package_version('rclpy') or ''}".strip()


def _gpu() -> str | None:
    if not is_installed("cuda.bindings"):
        return "not looked for, as that needs cuda-bindings"
    from rat_core.runtime.cudart import gpu_name

    try:
        return gpu_name()
    except RuntimeError:
        return None


def _as_text(report: dict[str, Any]) -> str:
    lines = ["Versions"]
    lines += [f"  {name:<17}{found or 'not found'}" for name, found in report["versions"].items()]
    lines += ["", "Median microseconds per frame"]
    lines += [_ROW.format("back end", "objects", "network", "whole tracker", "difference from CPU")]
    notes = []
    for name, found in report["backends"].items():
        if "error" in found:
            notes.append(found["error"])
            continue
        if found["cuda_graphs"] is False:
            notes.append(f"{name} runs without CUDA graphs")
        for crowd in found["crowds"]:
            times = (f"{crowd[column]:,.0f}" for column in ("network_us", "frame_us"))
            difference = "" if name == "cpu" else f"{crowd['disagreement']:.1e}"
            lines.append(_ROW.format(name, crowd["objects"], *times, difference).rstrip())
    notes.append("auto uses {backend}: {reason}".format(**report["auto"]))
    return "\n".join([*lines, "", *notes])
