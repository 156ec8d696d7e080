"""The threads that all runs share."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache
from typing import Any


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(32, usable_cores()), thread_name_prefix="permformula")


def share(task: Callable[[int], None], count: int, threads: int, tick: Callable[[], None]) -> None:
    """Run tasks 0 to `count`. The caller works too; between tasks it ticks and hears Ctrl-C."""
    waiting, stopped = iter(range(count)), False

    def work(between: Callable[[], None]) -> None:
        nonlocal stopped
        try:
            while not stopped and (number := next(waiting, None)) is not None:
                task(number)
                between()
        except BaseException:
            stopped = True
            raise

    limit = one_blas_thread if one_blas_thread.own.users else nullcontext()

    def assist() -> None:
        with limit:  # as the caller has it
            work(lambda: None)

    helpers = [_pool().submit(assist) for _ in range(min(threads, count) - 1)]
    work(tick)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
            tick()


class _Limit:
    """Holds some BLAS libraries to one thread, for as long as anyone needs that."""

    def __init__(self, per_thread: bool) -> None:
        self.per_thread, self.lock = per_thread, threading.Lock()
        self.users, self.before = 0, list[int]()

    def hold(self) -> None:
        with self.lock:
            if not self.users:
                libraries = _blas_libraries(self.per_thread)
                self.before = [library.get_num_threads() for library in libraries]
                self._set([1] * len(libraries))
            self.users += 1

    def release(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._set(self.before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(_blas_libraries(self.per_thread), counts, strict=True):
            # threadpoolctl heeds only the thread that last set OpenBLAS, until it is let go.
            let_go = getattr(library, "clear_controlling_thread", lambda force: None)
            let_go(force=True)
            library.set_num_threads(count)
            let_go(force=True)


class _OwnLimit(_Limit, threading.local):
    """Each thread has its own."""


class _OneBlasThread:
    """Our threads already fill the cores, and BLAS's own would change the order of sums."""

    def __init__(self) -> None:
        self.shared, self.own = _Limit(per_thread=False), _OwnLimit(per_thread=True)

    def __enter__(self) -> None:
        self.shared.hold()
        self.own.hold()

    def __exit__(self, *_: object) -> None:
        self.own.release()
        self.shared.release()


@cache
def _blas_libraries(per_thread: bool) -> list[Any]:
    """MKL, and OpenBLAS on OpenMP, have a limit for each thread; the rest, one for the process."""

    def is_per_thread(library: Any) -> bool:
        kind = library.internal_api
        return kind == "mkl" or (kind == "openblas" and library.threading_layer == "openmp")

    return [library for library in _loaded_blas() if is_per_thread(library) == per_thread]


@cache
def _loaded_blas() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


one_blas_thread = _OneBlasThread()


def _start_afresh() -> None:
    """A forked child has its parent's pool and locks, but none of its threads."""
    one_blas_thread.shared.lock, one_blas_thread.shared.users = threading.Lock(), 0
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
