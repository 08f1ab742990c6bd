"""Kernels: functions that Numba compiles on first use, and that are then cached on disk.

This is the only package that uses Numba's internals. setup.py limits Numba to tested versions.
"""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, TypeVar, cast

import numba

from rat_core.kernels.cache import DiskCache
from rat_core.kernels.compiler import EntryCompiler, KernelCompiler
from rat_core.kernels.intrinsics import copy_record, flat_view, trailing_zeros

__all__ = [
    "Record",
    "Table",
    "borrowing_kernel",
    "copy_record",
    "flat_view",
    "kernel",
    "trailing_zeros",
]

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # one row of a structured array, whose columns kernels read as attributes
Table = Any  # a structured array


def kernel(function: Function) -> Function:
    """Compile a function on its first call. As in NumPy, division by zero raises no error."""
    return _compile(function, counts_references=True)


def borrowing_kernel(function: Function) -> Function:
    """Compile a function that is inlined into its callers and does no reference counting.

    Counting can cost more than a small function's work. The function must not allocate an array,
    return one, or get one back from a call. Its callees may allocate arrays for their own use.
    """
    return _compile(function, counts_references=False)


def _compile(function: Function, counts_references: bool) -> Function:
    """Make two builds: a cached one for Python to call, and one for other kernels to call.

    The second has no Python wrapper, which would take longer to compile than most kernels do.
    """
    if cast(Any, numba.config).DISABLE_JIT:
        return function
    options = {"_nrt": counts_references, "forceinline": not counts_references}
    jit = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True, **options)
    outer: Any = jit(pipeline_class=EntryCompiler)(function)
    inner = jit(pipeline_class=KernelCompiler, no_cpython_wrapper=True)(function)
    entry: Any = update_wrapper(partial(outer), function)
    entry._numba_type_ = numba.typeof(inner)
    entry.inner = inner  # its type refers to it only weakly
    entry.targetoptions = inner.targetoptions  # for the fingerprint
    outer._cache = DiskCache(entry)
    return cast(Function, entry)
