"""The one way kernels are compiled.

Numba's cache does not notice a change to a callee in another file, so a kernel and the
functions it calls share a file.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """A full disk or an exceeded quota then costs only another compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes millions of lasting objects, which the collector would search in vain."""
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _compile(function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy", no_cfunc_wrapper=True, no_rewrites=True)
    compiled = numba.njit(**options)(function)
    if hasattr(compiled, "compile"):  # Not under NUMBA_DISABLE_JIT.
        compiled.compile = _without_collection()(compiled.compile)
    # As cache=True does, which has no setting for this. It raises if no folder is writable.
    with suppress(RuntimeError):
        compiled._cache = _OptionalCache(function)
    return compiled


def kernel(function: Function) -> Function:
    """Compile with sums free to vectorise. Full fastmath would drop the tests for NaN."""
    return _compile(function, fastmath={"reassoc", "contract"})


def strict_kernel(function: Function) -> Function:
    """Compile with the arithmetic in the order written, where rounding depends on it."""
    return _compile(function, fastmath=False)
