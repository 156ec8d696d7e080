"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def _compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    # Plain threads run these: numba's own `parallel=True` is safe under neither fork nor threads.
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so compile in each process
        return numba.njit(**options)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Keep its helpers in the same file: the cache watches no other."""
    return _compiled(function)


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, so that they run on vector units."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels alone. With no Python entry point it compiles much faster."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
