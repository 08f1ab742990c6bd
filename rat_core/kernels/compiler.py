"""Numba's compiler, without the work that kernels do not need. It takes half as long.

Numba optimises every function and turns it into machine code, and does so again inside each of its
callers. Here that is done only for entries, the kernels that Python calls.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, SimpleNamespace
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.targetconfig import ConfigStack

# These serve `with`, `literal_unroll`, array expressions and the like.
_UNUSED_PASSES = {
    "LiteralPropagation",
    "dead_branch_prune",
    "find_literally",
    "inline_inlinables",
    "literal_unroll",
    "nopython_rewrites",
    "rewrite_semantic_constants",
    "with_lifting",
}
_scalar_signatures: dict[Any, Any] = {}


class KernelCompiler(Compiler):
    """The pipeline of a kernel that other kernels call."""

    state: Any

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags = _KernelFlags(self.state.flags)

    def define_pipelines(self) -> Any:
        (pipeline,), unused = super().define_pipelines(), _UNUSED_PASSES
        if not any(isinstance(each, CodeType) for each in self.state.func_id.code.co_consts):
            unused = unused | {"inline_closure_likes"}
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in unused]
        pipeline.finalize()
        return [pipeline]


class EntryCompiler(KernelCompiler):
    """The pipeline of an entry. Its callees are compiled while it runs, under Numba's lock."""

    def compile_extra(self, function: Any) -> Any:
        typing = self.state.typingctx
        resolve = partial(_resolve_once, typing.resolve_function_type)
        with (
            _overridden(self.state.targetctx.codegen(), "_library_class", _new_library),
            _overridden(typing, "resolve_function_type", resolve),
            _without_collection(),
        ):
            return super().compile_extra(function)


class _KernelFlags(Flags):
    """Numba compares flags to type any operator, and kernels' flags differ only in this one."""

    def __hash__(self) -> int:
        return hash(self.nrt)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _KernelFlags) and self.nrt == other.nrt


class _CalleeLibrary(JITCodeLibrary):
    """Code that is only ever linked into other code, and so stays LLVM's intermediate form."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _new_library(codegen: Any, name: str) -> JITCodeLibrary:
    is_callee = ConfigStack().top().no_cpython_wrapper
    return (_CalleeLibrary if is_callee else JITCodeLibrary)(codegen, name)


def _resolve_once(resolve: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    """Numba searches all of NumPy's loops for the type of each `a + b`."""
    if keywords or not all(isinstance(each, types.Number | types.Boolean) for each in arguments):
        return resolve(function, arguments, keywords)
    key = function, *arguments
    if key not in _scalar_signatures:
        _scalar_signatures[key] = resolve(function, arguments, keywords)
    return _scalar_signatures[key]


@contextmanager
def _overridden(instance: Any, name: str, value: Any) -> Iterator[None]:
    setattr(instance, name, value)
    try:
        yield
    finally:
        delattr(instance, name)


@contextmanager
def _without_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
