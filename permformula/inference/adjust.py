"""P-values adjusted for testing several rows at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import kernel
from permformula.inference.tails import Tails
from permformula.inference.trial import Trial
from permformula.records import record


def by_formula(pvalues: Array, method: str) -> Array:
    """Holm, Bonferroni, or Benjamini and Hochberg's false discovery rate. NaN is not a test."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    ordered, tests, adjusted = pvalues[order], len(order), np.full(len(pvalues), np.nan)
    if method == "holm":
        adjusted[order] = np.maximum.accumulate(ordered * np.arange(tests, 0, -1))
    elif method == "fdr":
        adjusted[order] = np.minimum.accumulate((ordered * tests / np.arange(1, tests + 1))[::-1])[
            ::-1
        ]
    else:
        adjusted[order] = ordered * tests
    return np.minimum(adjusted, 1)


def critical_pvalue(pvalues: Array, method: str | None, alpha: float) -> float:
    """The rows that are rejected are those below this. With no method, none is adjusted."""
    if method is None:
        return alpha
    tests = max(int(np.sum(~np.isnan(pvalues))), 1)
    found = int(np.sum(by_formula(pvalues, method) < alpha))
    if method == "fdr":
        return alpha * max(found, 1) / tests
    return alpha / max(tests - found, 1) if method == "holm" else alpha / tests


@kernel
def _fill_step_down(
    values: Array,
    order: Array,
    centres: Array,
    factors: Array,
    mirrored: bool,
    cuts: Array,
    out: Array,
) -> None:
    """Count how often the top score among a row and all weaker rows reaches that row's own."""
    tops = np.full(values.shape[1], -np.inf)
    for j in range(len(order)):
        row, centre, factor, cut, reached = order[j], centres[j], factors[j], cuts[j], 0
        for b in range(len(tops)):
            score = (values[row, b] - centre) * factor
            score = abs(score) if mirrored else score
            tops[b] = top = score if score > tops[b] else tops[b]
            reached += (top >= cut) & (score == score)
        out[row] = reached


@record
class StepDown:
    """Westfall and Young's (1993) procedure. A value's score is `(value - centre) * factor`."""

    order: Array  # the rows that have a score, weakest first; the next three follow it
    centres: Array
    factors: Array
    cuts: Array
    mirrored: bool  # the score's size counts, and not its sign
    on_log: bool = False

    @classmethod
    def of(
        cls, observed: Array, centre: Array, factor: Array, room: Array | float, mirrored: bool
    ) -> StepDown:
        own = (observed - centre) * factor
        own = (np.abs(own) if mirrored else own) - room
        order = np.argsort(own)[: np.count_nonzero(~np.isnan(own))]
        return cls(order.astype(np.uint32), centre[order], factor[order], own[order], mirrored)

    def count(self, values: Array) -> Array:
        rows = np.ascontiguousarray((_logged(values) if self.on_log else values).T)
        counts = np.zeros(len(rows))
        _fill_step_down(
            rows, self.order, self.centres, self.factors, self.mirrored, self.cuts, counts
        )
        return counts

    def adjusted(self, shares: Array, pvalues: Array) -> Array:
        """No row does better than a stronger one, or than it does unadjusted."""
        strongest_first, adjusted = self.order[::-1], pvalues.copy()
        adjusted[strongest_first] = np.fmax.accumulate(shares[strongest_first])
        return np.maximum(adjusted, pvalues)


def _logged(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0))


def max_t(trials: Sequence[Trial], tails: Tails, null: Callable[[], Array]) -> StepDown:
    """Scores are distances from the centre, in null standard deviations.

    Where those are not known, they are measured on the resamples that `null` gives.
    """
    observed = np.concatenate([trial.observed for trial in trials])
    room = np.concatenate([trial.tolerance for trial in trials])
    centre, quantity = np.where(tails.doubled, np.nan, tails.centre), trials[0].quantity
    if tails.on_log:
        observed, room, centre = _logged(observed), room / np.abs(observed), _logged(centre)
    is_centred = quantity.is_size or not np.isnan(centre).any()
    if quantity.spread is not None and len(trials) == 1 and is_centred:
        centre, spread = np.nan_to_num(centre), trials[0].per_row(quantity.spread)
    else:
        values = np.vstack([_logged(null()) if tails.on_log else null(), observed])
        known = np.isfinite(values)
        mean = values.sum(axis=0, where=known) / known.sum(axis=0)
        centre = np.where(np.isnan(centre), mean, centre)
        spread = np.sqrt(((values - centre) ** 2).sum(axis=0, where=known) / known.sum(axis=0))
    room = np.where(np.isfinite(room), room, 0)
    factor = np.where(spread > room, -1 if tails.side == "less" else 1, np.nan) / spread
    found = StepDown.of(observed, centre, factor, room / spread + 1e-10, tails.side == "two-sided")
    return replace(found, on_log=tails.on_log)


def tail_counts(values: Array, trial: Trial, tails: Tails, listed: bool) -> Array:
    """For minP: how many resamples are at least as extreme as each one; the observed comes last.

    The observed counts as one of them, unless they are `listed` in full and so have it already.
    """
    values = np.vstack([values, trial.observed]).T
    counts = np.empty(values.shape, np.min_scalar_type(2 * values.shape[1] + 1))
    for j, (row, room) in enumerate(zip(values, trial.tolerance, strict=True)):
        centre, doubled = tails.centre[j], tails.doubled[j]
        if tails.side == "two-sided" and not doubled:
            row = np.abs(np.log(np.maximum(row / centre, 0)) if tails.on_log else row - centre)
            room = room / abs(trial.observed[j]) if tails.on_log and room else room
        order = np.argsort(row)[: np.count_nonzero(row == row)]
        ordered, counts[j] = row[order], np.iinfo(counts.dtype).max
        if not len(order):
            continue
        starts = np.flatnonzero(np.append(True, np.diff(ordered) > room))  # of runs of ties
        lengths = np.diff(starts, append=len(order))
        weights = np.add.reduceat((order < len(row) - listed).astype(np.int64), starts)
        above, below = weights[::-1].cumsum()[::-1], weights.cumsum()
        own = 2 * np.minimum(above, below) if doubled else below if tails.side == "less" else above
        counts[j, order] = own.repeat(lengths)
    return counts.T
