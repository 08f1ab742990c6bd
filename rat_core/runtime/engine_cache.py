"""Keeping built engines on disk, for processes that may start together or die at any moment."""

import fcntl
import hashlib
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from rat_core.errors import GpuError
from rat_core.files import atomic_path, user_cache
from rat_core.runtime.signature import Signature

Engine = TypeVar("Engine")
_log = logging.getLogger(__name__)
ENGINE_FORMAT = 2  # raise it when engines are built or stored in another way
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def engine_folder() -> Path:
    return user_cache() / "engines"


def engine_path(graph: bytes, signature: Signature, version: str, gpu: str, precision: str) -> Path:
    inputs = [(port.name, port.shape) for port in signature.inputs]
    digest = hashlib.sha256(graph + repr((ENGINE_FORMAT, inputs, signature.sizes)).encode())
    name = f"{digest.hexdigest()[:16]}-trt{version}-{gpu}-{precision}.engine"
    return engine_folder() / re.sub(r"[^\w.-]+", "_", name)


def cached_engine(
    path: Path, build: Callable[[], bytes], load: Callable[[bytes], Engine | None]
) -> Engine:
    """Load the engine at `path`, or build it. `load` gives None for one that is stale."""
    if (engine := _load_stored(path, load)) is not None:
        return engine
    with _build_lock(path):
        if (engine := _load_stored(path, load)) is not None:  # another process was first
            return engine
        _log.warning("Building a TensorRT engine, which may take minutes, once: %s", path)
        built = build()
        if (engine := load(built)) is None:
            raise GpuError("TensorRT cannot load the engine that it has just built")
        try:
            with atomic_path(path) as scratch:
                scratch.write_bytes(built + hashlib.sha256(built).digest())
        except OSError as error:
            _log.warning("The engine cannot be kept, so every start will build it: %s", error)
        return engine


def _load_stored(path: Path, load: Callable[[bytes], Engine | None]) -> Engine | None:
    """The stored engine if its checksum holds; TensorRT itself does not detect damage."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    built, checksum = stored[:-_CHECKSUM_SIZE], stored[-_CHECKSUM_SIZE:]
    return load(built) if hashlib.sha256(built).digest() == checksum else None


@contextmanager
def _build_lock(path: Path) -> Iterator[None]:
    """A lock for one build at a time, as each times the GPU. It ends with its process."""
    with ExitStack() as held:
        with suppress(OSError):  # a read-only cache has nothing to wait for
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = held.enter_context(path.with_name("build.lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
