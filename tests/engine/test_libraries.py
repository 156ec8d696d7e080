"""What the engine does with numba's cache and with the threads of BLAS."""

import importlib.util
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import permformula as pf
from permformula.engine import threads


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cache_file_that_was_cut_short_is_made_again(suffix, share, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    source = tmp_path / "doubling.py"
    source.write_text("from permformula.engine.jit import kernel\n@kernel\ndef f(x): return 2 * x")

    def loads():
        spec = importlib.util.spec_from_file_location("doubling", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        assert module.f(21) == 42
        return len(module.f.stats.cache_hits)

    assert loads() == 0
    (kept,) = tmp_path.rglob(f"*.{suffix}")
    kept.write_bytes(kept.read_bytes()[: int(share * kept.stat().st_size)])
    assert [loads(), loads()] == [0, 1]


def limits_seen(limit, workers):
    """By a user's function in a run; `limit` reads it."""
    seen = {}

    def f(values, axis):
        seen.setdefault(threading.get_ident(), set()).add(limit())
        time.sleep(0.002)
        return values.mean(axis)

    pf.run("f(y) | resample(20000)", {"y": np.arange(500.0)}, env={"f": f}, workers=workers)
    return list(seen.values())


def test_blas_has_one_thread_under_a_limit_that_another_thread_set():
    limits_seen(int, 1)  # which finds the libraries
    if not threads._blas_libraries(per_thread=False):
        pytest.skip("no BLAS here has one limit for the process")
    limit = threads._blas_libraries(per_thread=False)[0].get_num_threads
    before = limit()
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        assert other.submit(limits_seen, limit, 1).result() == [{1}]
        assert limit() == 2
    assert limit() == before


class LikeMKL(threading.local):
    internal_api, count = "mkl", 8

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


def test_a_limit_for_each_thread_is_set_in_each(monkeypatch):
    library = LikeMKL()
    monkeypatch.setattr(threads, "_loaded_blas", lambda: [library])
    monkeypatch.setattr(threads, "_blas_libraries", threads._blas_libraries.__wrapped__)
    seen = limits_seen(library.get_num_threads, 2)
    assert len(seen) > 1
    assert set().union(*seen) == {1}
    assert library.count == 8
