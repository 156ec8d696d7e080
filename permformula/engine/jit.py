"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _QuickCache(FunctionCache):
    """numba's own readies its whole compiler before it loads a kernel: a fifth of a short script.

    Machine code needs only the runtime. A kernel that is not found readies the compiler itself.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            try:
                return self._load_overload(sig, target_context)
            except (EOFError, UnpicklingError):  # a file was cut short: forget it, and compile
                self.flush()
        return None


def _compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    # Plain threads run these: numba's own `parallel=True` is safe under neither fork nor threads.
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    with suppress(RuntimeError):  # no folder is writable, so compile in each process
        compiled._cache = _QuickCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Keep its helpers in the same file: the cache watches no other."""
    return _compiled(function)


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, so that they run on vector units."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels alone. With no Python entry point it compiles much faster."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
