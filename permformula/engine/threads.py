"""The threads that all runs share."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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


class _OneBlasThread:
    """Our threads already fill the cores, and BLAS's own would change the order of sums.

    Its thread count is one setting for the whole process, so this counts who needs it low.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.before = threading.Lock(), 0, list[int]()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [library.get_num_threads() for library in _blas_libraries()]
                _set_blas_threads([1] * len(self.before))
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                _set_blas_threads(self.before)


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
        if hasattr(library, "clear_controlling_thread"):  # or no other thread could set it again
            library.clear_controlling_thread()


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


one_blas_thread = _OneBlasThread()


def _start_afresh() -> None:
    """A forked child has its parent's pool and locks, but none of its threads."""
    one_blas_thread.lock, one_blas_thread.users = threading.Lock(), 0
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
