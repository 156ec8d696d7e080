"""Drawing more resamples for the rows whose verdict is still open.

The resamples double at each look. A row stops when confidence limits on all the p-values settle its
verdict (Gandy and Hahn, 2014), or when it has enough extreme resamples to know its p-value closely
(Besag and Clifford, 1991). The looks depend on the counts alone, so a seed gives one answer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.engine.runner import Engine
from permformula.inference.adjust import by_formula, critical_pvalue
from permformula.inference.options import Stopping, TestOptions
from permformula.inference.tails import Tails, merge
from permformula.inference.testing import Tested
from permformula.inference.trial import Trial
from permformula.records import record
from permformula.statistics.combine import side_by_side

LOOKS = 20  # the most that doubling allows below the limit on resamples
FEWEST_EXTREME = 20  # a row that is not rejected still gets a p-value within a quarter or so

Count = Callable[[Array, int, int], Array]  # rows, first resample and how many, to `Tails.count`
Narrowed = Callable[[int, Array], Node]  # a trial and some of its rows, to their null node


@record
class Stopped:
    counts: Array  # as `Tails.count` gives them
    drawn: Array
    pvalue: Array
    is_sure: Array


def continued(
    tested: Tested,
    trials: Sequence[Trial],
    is_drawn: Array,
    narrowed: Narrowed,
    options: TestOptions,
    engine: Engine,
) -> Tested:
    """A test whose first look is `tested`, on as many more resamples as its verdicts need."""
    assert options.stopping
    lengths = [len(trial.observed) for trial in trials]
    is_final = ~is_drawn | np.isnan(tested.pvalue)
    tails, starts = merge(tested.tails), np.cumsum([0, *lengths])
    owner = np.arange(len(trials)).repeat(lengths)

    def count(rows: Array, first: int, size: int) -> Array:
        owners = np.unique(owner[rows]).tolist()
        node = side_by_side([narrowed(i, rows[owner[rows] == i] - starts[i]) for i in owners])
        return engine.total(node, size, None, tails.of_rows(rows).count, first)

    drawn = np.repeat([trial.resamples for trial in trials], lengths)
    with np.errstate(all="ignore"):
        first = Stopped(tested.counts, drawn, tested.pvalue, is_final)
        last = run_until_settled(tails, first, count, options.stopping, options)
    changed = np.flatnonzero(last.drawn > drawn)
    if not len(changed):
        return replace(tested, is_sure=last.is_sure)
    whole = np.array([tested.extreme, tested.resamples, tested.undefined], object)
    now = np.array([tails.extreme(last.counts), last.drawn - last.counts[2], last.counts[2]])
    whole[:, changed] = now[:, changed].astype(np.int64)
    extreme, resamples, undefined = whole.tolist()
    adjusted = None if tested.adjusted is None else by_formula(last.pvalue, options.adjustment)
    counts = extreme, resamples, undefined, last.counts
    return Tested(tested.tails, last.pvalue, *counts, adjusted, is_sure=last.is_sure)


def run_until_settled(
    tails: Tails, first: Stopped, count: Count, stopping: Stopping, options: TestOptions
) -> Stopped:
    """Rows that are sure in `first` are exact or undefined, and stay as they are."""
    from scipy.special import betaincinv

    counts, drawn, pvalue = first.counts.copy(), first.drawn.copy(), first.pvalue.copy()
    is_sure, rows, sides = first.is_sure.copy(), np.flatnonzero(~first.is_sure), 1 + tails.doubled
    low, high, extra = pvalue.copy(), pvalue.copy(), int(options.plus_one)
    method = options.adjustment if options.adjusts_verdict else None
    risk = stopping.risk / (2 * LOOKS * max(len(rows), 1)) if stopping.overall else stopping.risk
    missed: list[tuple[Array, Array]] = []  # at each earlier look: what would have stopped a row
    while len(rows):
        extreme, defined = tails.extreme(counts)[rows], (drawn - counts[2])[rows]
        least = betaincinv(np.maximum(extreme, 1), defined - extreme + 1, risk) * (extreme > 0)
        most = betaincinv(extreme + 1, np.maximum(defined - extreme, 1e-9), 1 - risk)
        low[rows], high[rows] = (np.minimum(limit * sides[rows], 1) for limit in (least, most))
        share = (extreme + extra) / (defined + extra)
        for stopper, size in missed:
            share += _allowance(stopper[rows], size[rows], extreme, defined) * extra
        pvalue[rows] = np.minimum(share * sides[rows], 1)

        strict, lenient = (critical_pvalue(p, method, options.alpha) for p in (high, low))
        rejected, kept = high[rows] < strict, low[rows] >= lenient
        is_sure[rows] = rejected | kept
        done = rejected | (kept & (extreme >= FEWEST_EXTREME)) | (extreme >= stopping.enough)
        rows, start = rows[~done], int(drawn[rows[0]])
        more = min(start, stopping.most - start)
        if not len(rows) or more <= 0:
            break
        size = drawn - counts[2]
        stopper = np.full(len(size), -1.0)
        stopper[rows] = _most_that_rejects(size[rows], strict / sides[rows], risk)
        missed.append((stopper, size))
        counts[:, rows] += count(rows, start, more)
        drawn[rows] += more
    return Stopped(counts, drawn, pvalue, is_sure)


def _most_that_rejects(size: Array, level: Array, risk: float) -> Array:
    """Extreme resamples; -1 where even none would leave the verdict open."""
    from scipy.special import bdtrik

    return np.where((1 - level) ** size < risk, np.floor(bdtrik(risk, size, level)), -1)


def _allowance(stopper: Array, size: Array, extreme: Array, defined: Array) -> Array:
    """What keeps a p-value valid, though an earlier look would have stopped at a small count.

    It is the null chance of such a stop where going on would have given a larger count than ours.
    That is the mean of the positive part of a difference of two order statistics of uniform values.
    They are taken as normal and independent, which errs on the safe side (Clark, 1961).
    """
    from scipy.special import ndtr

    earlier, own = (stopper + 1) / (size + 1), (extreme + 1) / (defined + 1)
    spread = np.sqrt(earlier / size + own / defined)
    z = (earlier - own) / spread
    return (stopper >= 0) * spread * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
