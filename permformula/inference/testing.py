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
from permformula.inference.exact import Exact, outcomes, share_of
from permformula.inference.options import TestOptions
from permformula.inference.tails import Tails, tails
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
    adjusted: Array | None = None
    values: Array | None = None  # the null distribution, if it was small enough to keep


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


def _merged(cuts: Sequence[Tails]) -> Tails:
    if len(cuts) == 1:
        return cuts[0]
    fields = (
        np.concatenate([getattr(c, name) for c in cuts])
        for name in ("upper", "lower", "doubled", "centre")
    )
    upper, lower, doubled, centre = fields
    return Tails(upper, lower, doubled, centre, cuts[0].on_log, cuts[0].side)


def _together(
    trials: Sequence[Trial],
    cuts: list[Tails],
    listing: Listing | None,
    options: TestOptions,
    engine: Engine,
    several: bool,
) -> Tested:
    """All rows on the same resamples."""
    node, merged = side_by_side([trial.null_node for trial in trials]), _merged(cuts)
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
    defined, extra = count - counts[2], int(options.plus_one and not listing)
    # Where the observed data is not among the listed arrangements, it still counts as one.
    extreme = np.maximum(merged.extreme(counts), 1 if listing else 0)
    usable = (defined > 0) & ~np.isnan(np.concatenate([trial.observed for trial in trials]))
    pvalue = np.where(
        usable, np.minimum((extreme + extra) / (defined + extra) * (1 + merged.doubled), 1), np.nan
    )
    adjusted = (
        step_down.adjusted((counts[3] + extra) / (defined + extra), pvalue) if step_down else None
    )
    whole = (
        numbers.astype(np.int64).tolist() for numbers in (extreme * usable, defined, counts[2])
    )
    return Tested(cuts, pvalue, *whole, adjusted=adjusted, values=values)  # type: ignore[misc]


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
    pvalue, adjusted = np.concatenate([one.pvalue for one in each]), None
    if several and options.adjustment in ("maxT", "minP"):
        shared = _together(trials, cuts, None, options, engine, several).adjusted
        assert shared is not None
        adjusted = np.clip(shared, pvalue, None)
    extreme, resamples, undefined = (
        [count for one in each for count in getattr(one, name)]
        for name in ("extreme", "resamples", "undefined")
    )
    return Tested(cuts, pvalue, extreme, resamples, undefined, adjusted)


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
    return Tested([own], np.where(np.isnan(trial.observed), np.nan, pvalue), *counts)  # type: ignore[arg-type]
