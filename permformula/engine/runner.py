"""Running jobs: on this thread, on several, or on an executor, with one answer from all."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node, Source
from permformula.engine.job import WORTH_A_THREAD, Job
from permformula.engine.progress import Progress
from permformula.engine.threads import share, usable_cores
from permformula.records import record


@record
class Engine:
    key: int
    workers: int | Executor | None = None
    progress: bool | None = False

    def collect(self, node: Node, count: int, source: Source | None = None) -> Array:
        """The node's value on every resample."""
        job, out = Job(node, count, self.key, source), list[Array]()

        def take(blocks: range, values: Array) -> None:
            if not out:
                out.append(np.empty((count, *values.shape[1:]), order="F"))
            out[0][blocks.start * job.block : blocks.stop * job.block] = values

        self._run(job, take)
        return out[0]

    def total(
        self,
        node: Node,
        count: int,
        source: Source | None,
        reduce: Callable[[Array], Array],
        first: int = 0,
    ) -> Array:
        """The sum over blocks of `reduce`, which counts: so the order of adding does not matter."""
        running = [np.zeros(1)]
        job = Job(node, count, self.key, source, reduce, first)
        self._run(job, lambda _, counts: running.append(running.pop() + counts))
        return running[0]

    def _run(self, job: Job, take: Callable[[range, Array], None]) -> None:
        progress, lock, done = Progress(job.count, self.progress), threading.Lock(), 0

        def finish(blocks: range, values: Array) -> None:
            nonlocal done
            with lock:
                take(blocks, values)
                done = min(job.count, done + len(blocks) * job.block)

        def finish_remote(blocks: range, values: Array) -> None:
            finish(blocks, values)
            progress.show(done)

        try:
            if isinstance(self.workers, Executor):
                from permformula.engine.remote import spread

                spread(job, self.workers, finish_remote)
            else:
                gains = job.count * job.cost > WORTH_A_THREAD and not job.is_serial
                share(
                    lambda number: finish(range(number, number + 1), job.run_block(number)),
                    job.blocks,
                    self.workers or (usable_cores() if gains else 1),
                    lambda: progress.show(done),
                )
        finally:
            progress.close()
