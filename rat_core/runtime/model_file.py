"""Reading model files: an ONNX graph whose metadata says what it is and how it was trained.

The same weights lie beside it in a safetensors file, for PyTorch.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import onnxruntime

from rat_core.errors import InputError
from rat_core.runtime.migration import from_format_1

MODEL_FORMAT = 2
METADATA_KEY = "rat_tracker"
SHIPPED = Path(__file__).parent.parent / "weights"


@dataclass(frozen=True)
class ModelFile:
    """A model in memory. Copies and pickles carry its contents, and do not read `path` again.

    Attributes:
        path: Where it was read from.
        graph: The ONNX file's contents.
        about: Its format, kind, layout, architecture and recipe; empty if `rat` did not make it.
        weights: The safetensors file's contents, once `with_weights` has read them.
        threads: How many its CPU session uses. Small graphs gain nothing from more than one.
    """

    path: Path
    graph: bytes = field(repr=False)
    about: dict[str, Any]
    weights: bytes | None = field(default=None, repr=False)
    threads: int = 1

    @property
    def kind(self) -> str | None:
        return self.about.get("kind")

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        return cpu_session(self.graph, self.threads)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.path, self.graph, self.about, self.weights, self.threads
        return ModelFile, fields  # without the session

    def check_layout(self, layout: dict[str, Any]) -> None:
        """Raise InputError unless the model's inputs and outputs are exactly those of `layout`."""
        if self.about.get("layout") != layout:
            raise InputError(f"{self.path} expects other inputs than this release computes")

    def with_weights(self) -> "ModelFile":
        """The same model, with the PyTorch weights that lie beside it."""
        if self.weights is not None:
            return self
        return replace(self, weights=_read(weights_path(self.path), "weights"))


def shipped_models() -> dict[str, Path]:
    """The path of each model in the package, by name."""
    return {path.stem: path for path in sorted(SHIPPED.glob("*.onnx"))}


def weights_path(model: Path) -> Path:
    return model.with_suffix(".safetensors")


def branch_path(model: Path) -> Path:
    """Where a trained UEANet keeps its association branch."""
    return model.with_suffix(".association.onnx")


def open_model(path: Path | str, kinds: Sequence[str] = ()) -> ModelFile:
    """Load a model made by `rat`, which must be of one of `kinds` if any are given."""
    model = open_graph(path)
    if not model.about:
        raise InputError(f"{model.path} is an ONNX model, but not one made by `rat`")
    if kinds and model.kind not in kinds:
        needed = " or ".join(kinds)
        raise InputError(f"{model.path} is a {model.kind!r} model, where {needed} is needed")
    return model


def open_graph(path: Path | str, threads: int = 1) -> ModelFile:
    """Load any ONNX file, to run on `threads` when it runs on the CPU."""
    path = Path(path)
    if path.suffix == ".safetensors":
        path = path.with_suffix(".onnx")
    if path.suffix.lower() in (".pt", ".pth", ".engine"):
        raise InputError(f"{path} is not an ONNX model; export it to ONNX with its framework first")
    graph = _with_external_data(_read(path, "model"), path)
    try:
        session = cpu_session(graph, threads)
    except Exception as error:  # ONNX Runtime's errors share no other base class
        raise InputError(f"{path} is not an ONNX model, or is damaged: {error}") from error
    metadata = session.get_modelmeta().custom_metadata_map
    if METADATA_KEY not in metadata:
        return ModelFile(path, graph, {}, threads=threads)
    try:
        about = json.loads(metadata[METADATA_KEY])
        version, _ = about["format"], about["kind"]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} has damaged metadata") from error
    if version not in (1, MODEL_FORMAT):
        readable = f"this release reads 1 to {MODEL_FORMAT}"
        raise InputError(f"{path} has model format {version}; {readable}")
    return ModelFile(path, graph, from_format_1(about) if version == 1 else about, threads=threads)


@lru_cache(maxsize=8)
def cpu_session(graph: bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    """An ONNX Runtime session on the CPU."""
    onnxruntime.disable_telemetry_events()  # in case it was loaded before this package
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # cores are shared
    options.enable_mem_pattern = False  # it would keep a plan for every shape ever seen
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _with_external_data(graph: bytes, path: Path) -> bytes:
    """The graph, with the weights that an exporter put in MODEL.onnx.data or MODEL.onnx_data."""
    if not any(Path(f"{path}{end}").is_file() for end in (".data", "_data")):
        return graph
    import onnx

    try:
        return bytes(onnx.load(path).SerializeToString())
    except Exception as error:  # protobuf's and onnx's errors share no other base class
        raise InputError(f"{path} or the weights beside it are damaged: {error}") from error


def _read(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from error
