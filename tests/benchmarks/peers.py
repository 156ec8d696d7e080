"""Whole calls beside the peers' best, with a check that the answers agree."""

import shutil
import subprocess
import tempfile
import warnings
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import stats

import permformula as pf
from tests.benchmarks.jobs import every_job
from tests.benchmarks.timing import header, peak_megabytes, row, timed

ROUNDS, BUDGET = 2, 0.3  # seconds, for each runner in each round
SLOW, OUTLIER = 20, 1000  # a peer's milliseconds, from which the goal is higher; a ratio


@cache
def has_r(package):
    command = ["Rscript", "-e", f"library({'stats' if package == 'R' else package})"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def in_r(package, expression, data):
    if not has_r(package):
        raise ImportError(package)
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "d.csv"), index=False)
        script = f"""
            suppressPackageStartupMessages(library({"stats" if package == "R" else package}))
            d <- read.csv(commandArgs(TRUE), stringsAsFactors = TRUE)
            call <- function() {expression}
            times <- system.time(answer <- call())[["elapsed"]]
            times <- times[times > 5]  # so long a call needs no warming up, and no repeat
            while (sum(times) < {BUDGET}) {{
              start <- Sys.time(); call()
              times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
            }}
            cat(1000 * times, answer)"""
        Path(folder, "job.R").write_text(script)
        printed = subprocess.check_output(["Rscript", Path(folder, "job.R"), path], text=True)
    *times, answer = map(float, printed.split())
    return times, answer


def agree(job, table, answer):
    """Within five standard errors of the two simulations."""
    if "low" in table:
        return abs(answer - table.low[0]) <= job.within * table.standard_error[0]
    if "power" in table:
        return abs(answer - table.power[0]) <= 5 * 2**0.5 * table.standard_error[0]
    is_first = job.formula.startswith("anova") or "pvalue_adjusted" not in table
    ours = table.pvalue[0] if is_first else table.pvalue_adjusted.min()
    return (
        abs(answer - ours) <= 1e-6 + 5 * (2 * ours * (1 - ours) / float(table.resamples[0])) ** 0.5
    )


def verdict(job, ours, theirs):
    """Where the peer is quick, it is also enough to take at most twice our empty call."""
    goal = job.goal or (10 if theirs > SLOW else 5)
    if theirs / ours >= goal:
        return ""
    if theirs > SLOW or not job.empty:
        return f"under {goal}"
    empty = min(timed(partial(pf.run, job.empty, job.data, rng=1), ROUNDS * BUDGET)[0])
    return f"{'met' if ours <= 2 * empty else f'under {goal}'}: {ours / empty:.2f} empty calls"


def compared(job, absent):
    """Prints the job's row, and returns its ratio to the fastest peer."""
    call = partial(pf.run, job.formula, job.data, rng=1, env=job.env)
    call()  # compiles
    runners = {
        name: partial(timed, own, BUDGET) for name, own in {"ours": call, **job.python}.items()
    }
    runners |= {name: partial(in_r, name, code, job.data) for name, code in job.r.items()}
    times, answers = defaultdict(list), {}
    for _ in range(ROUNDS):  # in turn, so that a busy spell on the machine hits all alike
        for name, runner in runners.items():
            if name not in absent and min(times.get(name, [0])) < 1000:
                try:
                    took, answers[name] = runner()
                    times[name] += took
                except ImportError:
                    absent.add(name)
    result, ours = answers.pop("ours"), times.pop("ours")
    for name, answer in answers.items():
        assert agree(job, result.tidy(), answer), (
            f"{job.name}: {name} gives {answer}, and we give\n{result}"
        )
    if not times:
        return row(job.name, min(ours), np.median(ours), "", "", "", peak_megabytes(call))
    fastest = min(times, key=lambda name: min(times[name]))
    theirs = min(times[fastest])
    ratio = theirs / min(ours)
    row(
        job.name,
        min(ours),
        np.median(ours),
        f"{fastest} {theirs:,.1f}",
        ratio,
        verdict(job, min(ours), theirs),
        peak_megabytes(call),
    )
    return ratio


def main(word):
    warnings.simplefilter("ignore")
    header("Job", "Ours, ms", "Median", "Fastest peer, ms", "Ratio", "Goal", "Our peak, MB")
    absent = set()
    found = [compared(job, absent) for job in every_job() if word in job.name]
    if ratios := [ratio for ratio in found if ratio and ratio <= OUTLIER]:
        print(f"\nGeometric mean, of ratios up to {OUTLIER:,}: {stats.gmean(ratios):.1f}")
    if absent:
        print(f"Skipped, as they are not installed: {', '.join(sorted(absent))}.")
