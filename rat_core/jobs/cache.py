"""The cache of finished jobs, so that a rerun can skip them.

It is in the user's cache folder, so that results folders hold only results. An entry is valid
while the call, its input files, its output file and this package are all unchanged.
"""

import hashlib
import io
import json
import pickle
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from rat_core.files import atomic_path, user_cache

_KEPT_FOR = 30 * 24 * 3600  # s


class CacheEntry:
    """One call's cached value. Create it before the call, as it records the inputs' state."""

    def __init__(
        self, call: Callable[[], Any], inputs: Iterable[Path], output: Path | None
    ) -> None:
        description = io.BytesIO()
        pickler = pickle.Pickler(description)
        pickler.fast = True  # equal arguments then give equal bytes; these are never loaded
        pickler.dump((call, output, _state_of(inputs), _package_state()))
        self._path = _folder() / f"{hashlib.sha256(description.getvalue()).hexdigest()}.json"
        self._outputs = [output] if output else []

    def load(self) -> Any:
        """What the call returned. Raises LookupError if it must be run."""
        with suppress(OSError, ValueError):
            record = json.loads(self._path.read_text(encoding="utf-8"))
            if record["output"] == _state_of(self._outputs):
                return record["value"]
        raise LookupError(self._path)

    def save(self, value: Any) -> None:
        """Store what the call returned, if the cache is writable."""
        record = {"output": _state_of(self._outputs), "value": value}
        with suppress(OSError), atomic_path(self._path) as scratch:
            scratch.write_text(json.dumps(record), encoding="utf-8")


def drop_old_entries() -> None:
    """Delete the entries that are over 30 days old."""
    with suppress(OSError):
        for path in _folder().glob("*.json"):
            if time.time() - path.stat().st_mtime > _KEPT_FOR:
                path.unlink()


def _folder() -> Path:
    return user_cache() / "jobs"


def _state_of(paths: Iterable[Path]) -> str:
    """A digest that changes when any file at or under the paths does, even by `cp -p`."""
    digest = hashlib.sha256()
    for top in paths:
        for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
            if path.is_file():
                status = path.stat()
                marks = (str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                digest.update(ascii(marks).encode())
    return digest.hexdigest()


@cache
def _package_state() -> str:
    package = Path(__file__).parent.parent
    return _state_of([*sorted(package.rglob("*.py")), *sorted(package.glob("weights/*.*"))])
