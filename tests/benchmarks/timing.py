import os
import subprocess
import sys
import tempfile
import time
import tracemalloc


def timed(call, budget=1.0, most=200):
    """The milliseconds of a few warm calls, and the answer."""
    start = time.perf_counter()
    answer, first, times = call(), time.perf_counter() - start, []
    if first > 10:  # so long a call needs no warming up, and no repeat
        return [1000 * first], answer
    while len(times) < most and (sum(times) < budget or (len(times) < 3 and sum(times) < 1)):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return [1000 * seconds for seconds in times], answer


def best(call, budget=1.0, most=200):
    times, answer = timed(call, budget, most)
    return min(times), answer


def seconds(*arguments, most=8, kept_kernels=True):
    """Of a whole Python process."""

    def call():
        with tempfile.TemporaryDirectory() as empty:
            env = os.environ | ({} if kept_kernels else {"NUMBA_CACHE_DIR": empty})
            subprocess.run([sys.executable, *arguments], env=env, check=True, capture_output=True)

    return best(call, 12, most)[0] / 1000


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def row(*cells):
    text = (
        f"{c:,.0f}"
        if isinstance(c, float) and c >= 100
        else f"{c:.3g}"
        if isinstance(c, float)
        else c
        for c in cells
    )
    print(f"| {' | '.join(map(str, text))} |", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))
