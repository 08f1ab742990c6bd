"""The decorator that compiles a function with Numba and keeps the result on disk."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from inspect import getfile
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.extending import intrinsic
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # one row of a structured array, whose columns kernels read as attributes
Table = Any  # a structured array

_log = logging.getLogger(__name__)
_config: Any = numba.config  # its names are made at run time


def kernel(function: Function) -> Function:
    """Compile on first call. Division follows NumPy: no exceptions, and no checks in loops."""
    return _compiled(function, counts_references=True)


def borrowing_kernel(function: Function) -> Function:
    """A kernel that owns no array: it makes none, returns none, and no call returns it one.

    So it need not count references, which can cost more than its work, and becomes part of its
    caller. It may call kernels that make arrays for their own use.
    """
    return _compiled(function, counts_references=False)


def _copy_record(typing: Any, target: Record, source: Record) -> Any:
    def generate(context: Any, builder: Any, signature: Any, records: Any) -> None:
        size = context.get_constant(numba.intp, target.size)
        cgutils.raw_memmove(builder, records[0], records[1], size, 1)

    return (numba.void(target, source), generate) if target == source else None


# For kernels only: (target, source). Numba's own assignment spells a record out byte by byte.
copy_record: Callable[[Record, Record], None] = cast(Any, intrinsic(_copy_record))


def _compiled(function: Function, counts_references: bool) -> Function:
    """Python calls a cached build. Kernels call one without the wrapper for Python, which most
    never need and which takes longer to compile than they do."""
    if _config.DISABLE_JIT:
        return function
    jit = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True, _nrt=counts_references)
    entry: Any = update_wrapper(partial(_cached(jit, function)), function)
    inner = jit(no_cpython_wrapper=True, forceinline=not counts_references)(function)
    entry._numba_type_ = numba.typeof(inner)
    entry.inner = inner  # its type refers to it only weakly
    return cast(Function, entry)


def _cached(jit: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    users_folder = _config.CACHE_DIR
    root = _cache_root(users_folder)
    if root:
        _config.CACHE_DIR = str(root / _digest(Path(getfile(function)).parent))
    try:
        return jit(cache=bool(root))(function)
    finally:
        _config.CACHE_DIR = users_folder


@cache
def _cache_root(users_folder: str) -> Path | None:
    root = Path(users_folder or user_cache_path("rat_tracker_ros"), "kernels")
    try:
        root.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=root).close()
    except OSError as error:
        advice = "so kernels are compiled at every start; set NUMBA_CACHE_DIR to another folder"
        _log.warning("Cannot write to %s (%s), %s", root, error.strerror, advice)
        return None
    return root


@cache
def _digest(package: Path) -> str:
    """Numba misses edits to a callee in another file, so the folder is named after all of them."""
    here = Path(__file__)
    folders = package, here.parent / "geometry", here.parent / "tracking"
    files = sorted({here, *(file for folder in folders for file in folder.glob("*.py"))})
    sources = [file.read_bytes() for file in files]
    compiled = b"".join(source for source in sources if b"numpy" in source or b"kernel\n" in source)
    return hashlib.sha256(compiled + bytes([bool(_config.BOUNDSCHECK)])).hexdigest()[:16]
