"""One seed gives one answer, wherever and however the blocks are run."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import permformula as pf

RNG = np.random.default_rng(0)
DATA = (
    pd.DataFrame(RNG.normal(size=(700, 14))).add_prefix("v").assign(g=RNG.choice(["a", "b"], 700))
)
FORMULAS = [
    "mean(v0) ~ g | shuffle(30000)",
    "mean(.) ~ g | shuffle(3000)",
    "median(v0) | resample(3000)",
    "prop(v0 > 0) | resample(30000)",
    "coef(v1) ~ lm(v0 ~ v1 + v2) | resample(1000)",
]
LOCAL = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def answer(formula, **options):
    result = pf.run(formula, DATA, rng=9, **options)
    return result.replicates.to_numpy().tobytes(), result.tidy().to_json(double_precision=15)


@pytest.mark.parametrize("formula", FORMULAS)
def test_threads_and_executors_agree(formula):
    with ThreadPoolExecutor(3) as executor:
        assert (
            answer(formula, workers=1)
            == answer(formula, workers=5)
            == answer(formula, workers=executor)
        )


def test_a_longer_run_begins_with_the_shorter():
    short, long = (
        pf.run(f"t(v0) ~ g | shuffle({n})", DATA, rng=1).null_distribution for n in (7, 5000)
    )
    assert (long[:7] == short).all()


def test_calls_from_several_threads():
    with ThreadPoolExecutor(5) as callers:
        assert list(callers.map(answer, FORMULAS * 2)) == list(map(answer, FORMULAS * 2))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_and_a_process_pool():
    wanted = answer(FORMULAS[0], workers=2)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        assert pool.submit(answer, FORMULAS[0], workers=2).result(60) == wanted
        returned = pool.submit(pf.run, FORMULAS[4], DATA, rng=9).result(60)
        assert returned.replicates.to_numpy().tobytes() == answer(FORMULAS[4])[0]
        own = {"env": {"f": lambda v: v.max()}}
        assert answer("f(v0) ~ g | shuffle(900)", workers=pool, **own) == answer(
            "f(v0) ~ g | shuffle(900)", **own
        )


def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    victim, arrivals, caller = tmp_path / "killed", tmp_path / "arrivals", os.getpid()

    def arrive(kind):
        with arrivals.open("a") as log:
            print(os.getpid(), file=log)
        return kind()

    def deadly(values, axis, calls=[]):  # noqa: B006
        calls.append(1)
        if os.getpid() != caller and len(calls) == 6 and not victim.exists():
            victim.touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return values.mean(axis)

    class Tracked:
        def __call__(self, values, axis):
            return deadly(values, axis)

        def __reduce__(self):
            return arrive, (type(self),)

    formula, env = "f(v0) ~ g | shuffle(20000)", {"f": Tracked()}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert answer(formula, env=env, workers=client.get_executor()) == answer(
            formula, env=env, workers=1
        )
        assert answer(FORMULAS[1], workers=client.get_executor()) == answer(FORMULAS[1], workers=1)
    assert victim.exists()
    received = arrivals.read_text().split()
    # Once for each worker, and once more to make up for the loss; not for each of the 16 tasks.
    assert 2 <= len(received) <= len(set(received)) + 2


def test_dask_sends_the_data_only_to_the_workers_named():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(n_workers=3, processes=False, protocol="tcp", **LOCAL) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = list(cluster.workers.values())
        for chosen in workers:
            before = [worker.state.executed_count for worker in workers]
            pf.run(FORMULAS[0], DATA, workers=client.get_executor(workers=[chosen.address]))
            used = [w for w, n in zip(workers, before, strict=True) if w.state.executed_count > n]
            assert used == [chosen]


def test_seeds():
    first = pf.run(FORMULAS[0], DATA)
    assert (
        pf.run(FORMULAS[0], DATA, rng=first.seed).null_distribution == first.null_distribution
    ).all()
    generator = np.random.default_rng(1)
    seeds = [
        pf.run(FORMULAS[0], DATA, rng=rng).seed
        for rng in (generator, generator, np.random.default_rng(1))
    ]
    assert seeds[0] == seeds[2] != seeds[1]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_the_run_and_its_helpers():
    calls = []

    def slow(values, axis):
        calls.append(threading.get_ident())
        if len(calls) == 8:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.005)
        return values.mean(axis)

    with pytest.raises(KeyboardInterrupt):
        pf.run("f(v0) | resample(10000000)", DATA, env={"f": slow}, workers=2)
    time.sleep(0.1)
    assert len(calls) < 100


def test_progress_is_silent_unless_wanted(capsys):
    pf.run(FORMULAS[0], DATA)
    assert capsys.readouterr() == ("", "")
    pf.run(FORMULAS[0], DATA, progress=True)
    assert "resamples" in capsys.readouterr().err
