"""Keeping compiled kernels on disk, for every installation with the same code and tools."""

import logging
import pickle
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from rat_core.files import atomic_path, user_cache
from rat_core.fingerprint import fingerprint
from rat_core.kernels.compiler import EntryCompiler

_log = logging.getLogger(__name__)
_config: Any = numba.config  # its names are made at run time
CACHE_FOLDER = Path(_config.CACHE_DIR or user_cache(), "kernels")
COMPILING = (
    "Compiling the tracker's kernels, which can take a minute. Later starts load them from "
    f"{CACHE_FOLDER}, and `rat compile` puts them all there ahead of time"
)
_VERSIONS = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
_TOOLCHAIN = _VERSIONS, fingerprint(EntryCompiler), bool(_config.BOUNDSCHECK)
_CHECKSUM_SIZE = sha256().digest_size


class DiskCache(NullCache):
    """A file with a checksum for each build of a kernel. A damaged file is built again.

    Numba's own cache loads damaged machine code, and processes race on its shared index.
    """

    def __init__(self, entry: Any) -> None:
        self._entry = entry

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # a full refresh would load all that only compiling needs
        path = self._path(signature, context)
        with suppress(OSError):
            content = path.read_bytes()
            checksum, build = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
            if checksum == _checksum(path, build):
                return CompileResult._rebuild(context, *pickle.loads(build))
        _warn_once(COMPILING)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        path, build = self._path(signature, result.target_context), dumps(result._reduce())
        try:
            with atomic_path(path) as scratch:
                scratch.write_bytes(_checksum(path, build) + build)
        except OSError as error:
            _warn_once(
                f"Cannot write to {CACHE_FOLDER} ({error.strerror}), so kernels are compiled at "
                "every start; set NUMBA_CACHE_DIR to another folder"
            )

    def _path(self, signature: Any, context: Any) -> Path:
        arguments = [_describe_type(each) for each in signature]
        key = fingerprint(self._entry), arguments, context.codegen().magic_tuple(), _TOOLCHAIN
        return (
            CACHE_FOLDER
            / f"{self._entry.__name__}-{sha256(repr(key).encode()).hexdigest()[:24]}.nbc"
        )


def _describe_type(kind: Any) -> Any:
    """A Numba type's name, with the field names that it leaves out for named tuples."""
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    members = [_describe_type(member) for member in cast(Any, kind)]
    return fingerprint(getattr(kind, "instance_class", tuple)), members


def _checksum(path: Path, build: bytes) -> bytes:
    return sha256(path.name.encode() + build).digest()


@cache
def _warn_once(message: str) -> None:
    _log.warning(message)
