"""Kernels: functions that Numba compiles on first use, and that are then cached on disk.

This is the only module that uses Numba's internals. setup.py limits Numba to tested versions.
"""

import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import intrinsic

from rat_core.files import atomic_path, user_cache
from rat_core.fingerprint import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # one row of a structured array, whose columns kernels read as attributes
Table = Any  # a structured array

_log = logging.getLogger(__name__)
_config: Any = numba.config  # its names are made at run time
CACHE_FOLDER = Path(_config.CACHE_DIR or user_cache(), "kernels")
COMPILING = (
    "Compiling the tracker's kernels, which can take a minute. Later starts load them from "
    f"{CACHE_FOLDER}, and `rat compile` puts them all there ahead of time"
)
_TOOLCHAIN = sys.version_info[:2], numba.__version__, np.__version__, bool(_config.BOUNDSCHECK)
_CHECKSUM_SIZE = sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile a function on its first call. As in NumPy, division by zero raises no error."""
    return _compile(function, counts_references=True)


def borrowing_kernel(function: Function) -> Function:
    """Compile a function that is inlined into its callers and does no reference counting.

    Counting can cost more than a small function's work. The function must not allocate an array,
    return one, or get one back from a call. Its callees may allocate arrays for their own use.
    """
    return _compile(function, counts_references=False)


def _copy_record(typing: Any, target: Record, source: Record) -> Any:
    def generate(context: Any, builder: Any, signature: Any, records: Any) -> None:
        size = context.get_constant(numba.intp, target.size)
        cgutils.raw_memmove(builder, records[0], records[1], size, 1)

    return (numba.void(target, source), generate) if target == source else None


# copy_record(target, source), for kernels only. Numba's own assignment copies byte by byte.
copy_record: Callable[[Record, Record], None] = cast(Any, intrinsic(_copy_record))


def _compile(function: Function, counts_references: bool) -> Function:
    """Make two builds: a cached one for Python to call, and one for other kernels to call.

    The second has no Python wrapper, which would take longer to compile than most kernels do.
    """
    if _config.DISABLE_JIT:
        return function
    jit = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True, _nrt=counts_references)
    outer: Any = jit()(function)
    inner = jit(no_cpython_wrapper=True, forceinline=not counts_references)(function)
    entry: Any = update_wrapper(partial(outer), function)
    entry._numba_type_ = numba.typeof(inner)
    entry.inner = inner  # its type refers to it only weakly
    entry.targetoptions = inner.targetoptions  # for the fingerprint
    outer._cache = _DiskCache(entry)
    return cast(Function, entry)


class _DiskCache(NullCache):
    """A file with a checksum for each build of a kernel. A damaged file is built again.

    Numba's own cache loads damaged machine code, and processes race on its shared index.
    """

    def __init__(self, entry: Any) -> None:
        self._entry = entry

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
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
