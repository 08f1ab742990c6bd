"""Copying a model to a new file, in either precision, and building its engine ahead of time."""

from pathlib import Path

from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.models.kinds import UEANET
from rat_core.runtime.backend import open_backend
from rat_core.runtime.model_file import ModelFile, branch_path, open_graph, weights_path


def build_engines(model: ModelFile, precision: str) -> None:
    """Build, check and cache the TensorRT engine of each of the model's graphs."""
    for part in _with_branch(model):
        open_backend("tensorrt" if precision == "fp32" else "tensorrt-fp16", part)


def destinations(model: ModelFile, output: Path) -> list[tuple[ModelFile, Path]]:
    """Each of the model's graphs, and where it goes if the first goes to `output`."""
    pairs = list(zip(_with_branch(model), (output, branch_path(output)), strict=False))
    for part, path in pairs:
        if path.exists() and path.samefile(part.path):
            raise InputError(f"{path} is the model itself; choose another name")
    return pairs


def write_copy(model: ModelFile, output: Path, precision: str) -> None:
    """Write one graph in "fp32" or "fp16", and beside it the PyTorch weights if it has any."""
    graph = model.graph
    if precision == "fp16":
        from rat_core.runtime.precision import to_half  # needs the onnx package

        graph = to_half(graph)
    with atomic_path(output) as graph_file:
        graph_file.write_bytes(graph)
        if weights_path(model.path).exists():
            with atomic_path(weights_path(output)) as weights_file:
                weights_file.write_bytes(weights_path(model.path).read_bytes())


def _with_branch(model: ModelFile) -> list[ModelFile]:
    return [model, open_graph(branch_path(model.path))] if model.kind == UEANET else [model]
