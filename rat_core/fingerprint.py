"""A hash of everything that goes into a compiled function.

Numba builds a function's callees and constants into it, but its own cache notices changes to the
function's file alone. This hash follows them into any module, and ignores all other edits.
"""

from collections.abc import Iterator
from hashlib import sha256
from inspect import getfile, isclass, isfunction, ismodule, unwrap
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

_LIBRARIES = ("builtins", "math", "numba", "numpy")  # their versions stand for their code


def fingerprint(function: Any) -> str:
    """Return a hash of a kernel's code, and of the constants and kernels that it uses."""
    return sha256(repr(_describe(function, (), set())).encode()).hexdigest()


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Any:
    """Nested tuples that are the same in every process. `names` are those that the caller uses."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return [_describe(each, names, seen) for each in (type(value), *value)]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, CodeType):
        constants = _describe(value.co_consts, names, seen)
        return value.co_code, value.co_names, value.co_varnames, constants
    if ismodule(value):
        if _is_library(value.__name__) or (value, names) in seen:
            return value.__name__
        seen.add((value, names))
        return _describe_members(vars(value), names, seen)
    if not (callable(value) and hasattr(value, "__qualname__")):
        return repr(value)

    name = getattr(unwrap(value), "__module__", None) or "builtins", value.__qualname__
    if _is_library(name[0]) or value in seen:
        return name
    seen.add(value)
    if isclass(value) and issubclass(value, tuple):
        return name, getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
    if isclass(value) or isfunction(value):  # Numba is taught these elsewhere in their module
        return name, Path(getfile(value)).read_bytes()
    return name, getattr(value, "targetoptions", None), _describe_function(unwrap(value), seen)


def _describe_function(function: FunctionType, seen: set[Any]) -> Any:
    code = function.__code__
    names = tuple(dict.fromkeys(_names(code)))
    constants = tuple(None if each is function.__doc__ else each for each in code.co_consts)
    closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
    own = code.replace(co_consts=constants), function.__defaults__, closure
    return _describe(own, names, seen), _describe_members(function.__globals__, names, seen)


def _describe_members(members: dict[str, Any], names: tuple[str, ...], seen: set[Any]) -> Any:
    return [(name, _describe(members[name], names, seen)) for name in names if name in members]


def _names(code: CodeType) -> Iterator[str]:
    """The global and attribute names in a function and in those nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
