"""Running a job on an executor that may live in other processes or on other machines."""

import pickle
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from typing import Any

import cloudpickle
import numpy as np

from permformula.arrays import Array
from permformula.engine.job import Job
from permformula.engine.threads import one_blas_thread, usable_cores


def run_span(job: Job | bytes, blocks: range) -> Array:
    job = job if isinstance(job, Job) else pickle.loads(job)
    assert isinstance(job, Job)
    with one_blas_thread:
        results = map(job.run_block, blocks)
        return sum(results, start=np.zeros(1)) if job.reduce else np.concatenate(list(results))


def spread(job: Job, executor: Executor, take: Callable[[range, Array], None]) -> None:
    """Hand each finished span of blocks to `take`."""
    shipped: Any = cloudpickle.dumps(job)  # plain pickle cannot carry a user's lambda
    if client := getattr(executor, "_client", None):
        # As a Dask future, the job travels once to each worker, and is rebuilt if workers die.
        # The executor's options say which workers may hold it.
        options = getattr(executor, "_kwargs", {}) | {"pure": False}
        shipped = client.submit(pickle.loads, shipped, **options)
        tasks = 8 * max(1, sum(client.nthreads().values()))
    else:  # here it travels with every task, so each worker gets one
        tasks = getattr(executor, "_max_workers", None) or usable_cores()
    step = -(-job.blocks // tasks)
    spans = [range(first, min(first + step, job.blocks)) for first in range(0, job.blocks, step)]
    pending = {executor.submit(run_span, shipped, span): span for span in spans}
    try:
        while pending:
            for future in wait(pending, timeout=0.25, return_when=FIRST_COMPLETED).done:
                take(pending.pop(future), future.result())
    finally:
        for future in pending:
            future.cancel()
