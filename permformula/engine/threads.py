"""The threads that all runs share."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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

    helpers = [_pool().submit(work, lambda: None) for _ in range(min(threads, count) - 1)]
    work(tick)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


class _Blas:
    """BLAS's thread count is one setting for the whole process, so runs count who needs it low."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limit: Any = None


_blas = _Blas()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our threads already fill the cores, and BLAS's own would change the order of sums."""
    with _blas.lock:
        if not _blas.users:
            _blas.limit = _libraries().limit(limits=1)
        _blas.users += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.users -= 1
            if not _blas.users:
                _blas.limit.restore_original_limits()


def _start_afresh() -> None:
    """A forked child has its parent's pool and locks, but none of its threads."""
    global _blas
    _blas = _Blas()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
