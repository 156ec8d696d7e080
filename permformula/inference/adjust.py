"""P-values adjusted for testing several rows at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import kernel
from permformula.inference.tails import Tails
from permformula.inference.trial import Trial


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


@kernel
def _add_step_down(scores: Array, order: Array, cuts: Array, out: Array) -> None:
    """Count how often the top score among a row and all weaker rows reaches that row's own."""
    for b in range(scores.shape[0]):
        top = -np.inf
        for j in range(len(order)):
            score = scores[b, order[j]]
            top = score if score > top else top
            out[j] += (top >= cuts[j]) & (score == score)


@dataclass(frozen=True, eq=False)
class StepDown:
    """Westfall and Young's (1993) procedure, on scores where more is more extreme."""

    order: Array  # the rows that have a score, weakest first
    cuts: Array
    rows: int

    @classmethod
    def of(cls, observed: Array) -> StepDown:
        order = np.argsort(observed, kind="stable")[: np.count_nonzero(~np.isnan(observed))]
        return cls(order.astype(np.uint32), observed[order], len(observed))

    def count(self, scores: Array) -> Array:
        reached, counts = np.zeros(len(self.order), np.int64), np.zeros(self.rows)
        _add_step_down(np.ascontiguousarray(scores), self.order, self.cuts, reached)
        counts[self.order] = reached
        return counts

    def adjusted(self, shares: Array, pvalues: Array) -> Array:
        """No row does better than a stronger one, or than it does unadjusted."""
        strongest_first, adjusted = self.order[::-1], pvalues.copy()
        adjusted[strongest_first] = np.fmax.accumulate(shares[strongest_first])
        return np.maximum(adjusted, pvalues)


def max_t(
    trials: Sequence[Trial], tails: Sequence[Tails], null: Callable[[], Array]
) -> tuple[StepDown, Callable[[Array], Array]]:
    """The procedure, and scores for it: distances from the centre, in null standard deviations.

    Where those are not known, they are measured on the resamples that `null` gives.
    """

    def joined(values: Callable[[Trial, Tails], Array | float]) -> Array:
        return np.concatenate(
            [
                trial.per_row(0) + values(trial, own)
                for trial, own in zip(trials, tails, strict=True)
            ]
        )

    on_log, side = tails[0].on_log, tails[0].side
    observed, room = (
        joined(lambda trial, _: trial.observed),
        joined(lambda trial, _: trial.tolerance),
    )
    centre = joined(lambda _, own: np.where(own.doubled, np.nan, own.centre))

    def unlogged(values: Array) -> Array:
        return np.log(np.maximum(values, 0)) if on_log else values

    spread = trials[0].quantity.spread
    if on_log:
        observed, room, centre = unlogged(observed), room / np.abs(observed), unlogged(centre)
    if (
        spread is not None
        and len(trials) == 1
        and ((side == "greater" and trials[0].quantity.is_size) or not np.isnan(centre).any())
    ):
        centre, spread = np.nan_to_num(centre), trials[0].per_row(spread)
    else:
        values = np.vstack([unlogged(null()), observed])
        known = np.isfinite(values)
        centre = np.where(
            np.isnan(centre), values.sum(axis=0, where=known) / known.sum(axis=0), centre
        )
        spread = np.sqrt(((values - centre) ** 2).sum(axis=0, where=known) / known.sum(axis=0))
    factor = np.where(spread > np.nan_to_num(room), -1 if side == "less" else 1, np.nan) / spread

    def scores(values: Array) -> Array:
        values = unlogged(values)
        values = (values - centre if centre.any() else values) * factor
        return np.abs(values, out=values) if side == "two-sided" else values

    own = (observed - centre) * factor
    own = np.abs(own) if side == "two-sided" else own
    return StepDown.of(own - np.nan_to_num(room * np.abs(factor), posinf=0) - 1e-10), scores


def tail_counts(values: Array, trial: Trial, tails: Tails) -> Array:
    """For minP: how many resamples are at least as extreme as each one; the observed comes last."""
    values = np.vstack([values, trial.observed]).T
    counts = np.empty(values.shape, np.min_scalar_type(2 * values.shape[1] + 1))
    for j, (row, room) in enumerate(zip(values, trial.tolerance, strict=True)):
        centre, doubled = tails.centre[j], tails.doubled[j]
        if tails.side == "two-sided" and not doubled:
            row = np.abs(np.log(np.maximum(row / centre, 0)) if tails.on_log else row - centre)
            room = room / abs(trial.observed[j]) if tails.on_log and room else room
        order = np.argsort(row)[: np.count_nonzero(row == row)]
        ordered, counts[j] = row[order], np.iinfo(counts.dtype).max
        starts = np.flatnonzero(np.append(True, np.diff(ordered) > room))  # of runs of ties
        lengths = np.diff(starts, append=len(order))
        above, below = len(order) - starts, starts + lengths
        own = 2 * np.minimum(above, below) if doubled else below if tails.side == "less" else above
        counts[j, order] = own.repeat(lengths)
    return counts.T
