"""From trials to p-values."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from permformula.arrays import Array
from permformula.engine.runner import Engine
from permformula.inference import adjust
from permformula.inference.clusters import Signal
from permformula.inference.exact import Exact, outcomes, share_of
from permformula.inference.options import TestOptions
from permformula.inference.tails import Tails, merge, tails
from permformula.inference.trial import Trial
from permformula.records import record
from permformula.schemes.listing import Count, Listing
from permformula.statistics.combine import side_by_side

KEPT = 4_000_000  # more values than this are counted as they come, and not held
PILOT = 1000  # resamples that then set the common scale of maxT


@record
class Tested:
    tails: list[Tails]
    pvalue: Array
    extreme: list[Count]
    resamples: list[Count]
    undefined: list[Count]
    counts: Array  # as `Tails.count` gives them; shares, where an exact law gave those
    adjusted: Array | None = None
    values: Array | None = None  # the null distribution, if it was small enough to keep
    is_sure: Array | None = None  # of each verdict, where resamples were drawn to make it so
    in_signal: Array | None = None  # p-values adjusted for the row's own signal alone


def test(
    trials: Sequence[Trial], exacts: Sequence[Exact | None], options: TestOptions, engine: Engine
) -> Tested:
    """`exacts` has each trial's exact method, or None to draw at random."""
    first, several = exacts[0], len(trials) > 1 or len(trials[0].observed) > 1
    with np.errstate(all="ignore"):
        cuts = [tails(trial, options) for trial in trials]
        if all(exact is first for exact in exacts) and (
            first is None or isinstance(first, Listing)
        ):
            tested = _together(trials, cuts, first, options, engine, several)
        else:
            tested = _apart(trials, cuts, exacts, options, engine, several)
    if not several or tested.adjusted is not None:
        return tested
    return replace(tested, adjusted=adjust.by_formula(tested.pvalue, options.adjustment))


def test_signals(
    trials: Sequence[Trial],
    exacts: Sequence[Exact | None],
    signals: Sequence[Sequence[Signal]],
    options: TestOptions,
    engine: Engine,
) -> Tested:
    """Each trial has a signal for each of its items. Signals share the level, by Bonferroni."""
    each, total = [], sum(map(len, signals))
    with np.errstate(all="ignore"):
        for trial, exact, own in zip(trials, exacts, signals, strict=True):
            cuts, listing = tails(trial, options), exact if isinstance(exact, Listing) else None
            count = listing.count if listing else trial.resamples
            counter = partial(_with_signals, cuts, own)
            counts = engine.total(trial.null_node, count, listing, counter)
            one = _from_counts([trial], [cuts], counts, count, listing, options)
            extra = int(options.plus_one and not listing)
            shares = np.maximum(counts[3] + extra, bool(listing)) / (counts[4] + extra)
            each.append(replace(one, adjusted=np.where(np.isnan(one.pvalue), np.nan, shares)))
    within = np.concatenate([one.adjusted for one in each])
    return replace(_joined(each), adjusted=np.minimum(within * total, 1), in_signal=within)


def _with_signals(cuts: Tails, signals: Sequence[Signal], values: Array) -> Array:
    """Two more counts: those that reach each row's score, of those where its signal is defined."""
    each = [values[:, i :: len(signals)] for i in range(len(signals))]
    reached = [signal.count(own) for signal, own in zip(signals, each, strict=True)]
    defined = [np.count_nonzero((own == own).any(axis=1)) for own in each]
    return np.vstack(
        [cuts.count(values), np.transpose(reached).ravel(), np.resize(defined, values.shape[1])]
    )


def _together(
    trials: Sequence[Trial],
    cuts: list[Tails],
    listing: Listing | None,
    options: TestOptions,
    engine: Engine,
    several: bool,
) -> Tested:
    """All rows on the same resamples."""
    node, merged = side_by_side([trial.null_node for trial in trials]), merge(cuts)
    count = listing.count if listing else trials[0].resamples
    values = engine.collect(node, count, listing) if count * len(merged.upper) <= KEPT else None
    step_down = None
    counter: Callable[[Array], Array] = merged.count
    if several and options.adjustment == "maxT":
        pilot = min(PILOT, trials[0].resamples)
        step_down = adjust.max_t(
            trials, merged, lambda: engine.collect(node, pilot) if values is None else values
        )
        counter = partial(_with_step_down, merged, step_down)
    counts = engine.total(node, count, listing, counter) if values is None else counter(values)
    if several and options.adjustment == "minP":
        step_down, reached = _min_p(trials, cuts, count, listing, engine)
        counts = np.vstack([counts, reached])
    tested = replace(_from_counts(trials, cuts, counts, count, listing, options), values=values)
    if not step_down:
        return tested
    extra = int(options.plus_one and not listing)
    shares = (counts[3] + extra) / (count - counts[2] + extra)
    return replace(tested, adjusted=step_down.adjusted(shares, tested.pvalue))


def _from_counts(
    trials: Sequence[Trial],
    cuts: list[Tails],
    counts: Array,
    count: int,
    listing: Listing | None,
    options: TestOptions,
) -> Tested:
    merged = merge(cuts)
    defined, extra = count - counts[2], int(options.plus_one and not listing)
    # Where the observed data is not among the listed arrangements, it still counts as one.
    extreme = np.maximum(merged.extreme(counts), 1 if listing else 0)
    usable = (defined > 0) & ~np.isnan(np.concatenate([trial.observed for trial in trials]))
    pvalue = np.where(
        usable, np.minimum((extreme + extra) / (defined + extra) * (1 + merged.doubled), 1), np.nan
    )
    whole = np.array([extreme * usable, defined, counts[2]], np.int64).tolist()
    return Tested(cuts, pvalue, whole[0], whole[1], whole[2], counts[:3])


def _with_step_down(merged: Tails, step_down: adjust.StepDown, values: Array) -> Array:
    return np.vstack([merged.count(values), step_down.count(values)])


def _min_p(
    trials: Sequence[Trial], cuts: list[Tails], count: int, listing: Listing | None, engine: Engine
) -> tuple[adjust.StepDown, Array]:
    """Needs every row's whole distribution, so it holds them as small whole numbers."""
    ranks = [
        adjust.tail_counts(
            engine.collect(trial.null_node, count, listing), trial, own, bool(listing)
        )
        for trial, own in zip(trials, cuts, strict=True)
    ]

    def scores(rows: slice) -> Array:
        block = np.hstack([part[rows] for part in ranks])
        return np.where(block == np.iinfo(block.dtype).max, np.nan, block)

    own = scores(slice(count, None))[0]
    step_down = adjust.StepDown.of(own, np.zeros(len(own)), -np.ones(len(own)), 0, mirrored=False)
    blocks = (slice(start, min(start + 256, count)) for start in range(0, count, 256))
    return step_down, sum((step_down.count(scores(rows)) for rows in blocks), np.zeros(1))


def _apart(
    trials: Sequence[Trial],
    cuts: list[Tails],
    exacts: Sequence[Exact | None],
    options: TestOptions,
    engine: Engine,
    several: bool,
) -> Tested:
    """Each trial by its own method. A step-down adjustment then needs shared random resamples."""
    each = [
        _together([trial], [own], exact, options, engine, several=False)
        if exact is None or isinstance(exact, Listing)
        else _from_shares(trial, own, exact.shares(own))
        for trial, own, exact in zip(trials, cuts, exacts, strict=True)
    ]
    tested = _joined(each)
    if not several or options.adjustment not in ("maxT", "minP"):
        return tested
    shared = _together(trials, cuts, None, options, engine, several).adjusted
    assert shared is not None
    return replace(tested, adjusted=np.clip(shared, tested.pvalue, None))


def _joined(each: Sequence[Tested]) -> Tested:
    cuts, extreme, resamples, undefined = (
        [item for one in each for item in getattr(one, name)]
        for name in ("tails", "extreme", "resamples", "undefined")
    )
    pvalue = np.hstack([one.pvalue for one in each])
    counts = np.hstack([one.counts for one in each])
    return Tested(cuts, pvalue, extreme, resamples, undefined, counts)


def _from_shares(trial: Trial, own: Tails, shares: Array) -> Tested:
    total, extreme = outcomes(trial.sampler), own.extreme(shares)
    counts = [
        [share_of(total, share) for share in row.tolist()]
        for row in (extreme, 1 - shares[2], shares[2])
    ]
    pvalue = extreme / (1 - shares[2])
    if trial.sampler.permutes and total < 1e12:  # the counts are exact, so their ratio is too
        pvalue = np.array(counts[0], float) / np.array(counts[1], float)
    pvalue = np.minimum(np.maximum(pvalue * (1 + own.doubled), sys.float_info.min), 1)
    pvalue = np.where(np.isnan(trial.observed), np.nan, pvalue)
    return Tested([own], pvalue, counts[0], counts[1], counts[2], shares)
