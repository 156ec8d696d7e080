"""One piece of a plan: some rows of the result that share their resamples."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import field, replace

import numpy as np
import pandas as pd

from permformula import limits
from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.errors import FormulaError, listing
from permformula.inference import exact as exacts
from permformula.inference.exact import Exact
from permformula.inference.trial import Trial
from permformula.plan.context import Context, TooLittleError
from permformula.plan.rows import Subset
from permformula.plan.story import Story, big
from permformula.records import cached_property, record
from permformula.schemes.draws import Draw
from permformula.schemes.listing import log_arrangements
from permformula.schemes.samplers import Sampler
from permformula.statistics.quantity import Classical, Quantity

FEW_ARRANGEMENTS = 100_000
Evaluate = Callable[[Node], Array]  # on the resamples, or on the observed data


def _no_table(_: object) -> pd.DataFrame:
    raise FormulaError("The resamples of this line are not tables of their own.")


@record
class Labels:
    """A part has a row for each item of each of its columns. Empty names are left out."""

    level: str  # of by()
    names: Sequence[str]
    items: Sequence[str]
    columns: Array  # these three put the rows of all parts in order
    by: int = 0
    pair: int = 0

    def __len__(self) -> int:
        return len(self.names) * len(self.items)

    @property
    def terms(self) -> list[str]:
        return [
            ": ".join(filter(None, (self.level, name, item)))
            for name in self.names
            for item in self.items
        ]

    @property
    def places(self) -> Array:
        """Sort keys, the last of them first."""
        columns = self.columns.repeat(len(self.items))
        return np.array(np.broadcast_arrays(self.pair, columns, self.by))


@record
class Inversion:
    shifted: Callable[
        [int, float], tuple[Trial, Exact | None]
    ]  # for a row, with this effect taken out
    estimates: Array
    scales: Array  # guesses at half the intervals' widths
    are_guesses: bool  # the estimates must be found from the test itself


@record
class Part:
    labels: Labels
    cases: int
    left_out: int
    tell: Callable[[], Story]
    trial: Trial | None = None  # None where there was too little data
    exact: Exact | None = None
    resampled: Callable[[Callable[[Sampler], Draw]], pd.DataFrame] = _no_table
    inversion: Inversion | None = None
    rows_drawn: Callable[[Draw], list[Array]] | None = None  # of the table, in each resample
    classical: Classical | None = None
    on_cases: Callable[[], Trial] | None = None  # for BCa, where the trial redraws residuals
    welch: Callable[[], Trial] | None = None
    report: Callable[[Evaluate], pd.DataFrame] | None = None  # where mosaic shows more than we test
    aliases: dict[str, str] = field(default_factory=dict)

    @cached_property
    def story(self) -> Story:
        return self.tell()


def spoiled(labels: Labels, cases: int, subset: Subset, error: TooLittleError) -> Part:
    note = f"{listing(labels.terms)}: {error.cause}"
    return Part(labels, cases, subset.wanted - cases, lambda: Story("", notes=(note,)))


def trial_of(quantity: Quantity, sampler: Sampler, context: Context) -> Trial:
    """After `resample`, a test moves the distribution to the null value."""
    resamples = context.scheme.resamples if context.draws is None else len(context.draws)
    if (
        not context.spec.model
        and quantity.is_linear
        and any(map(context.scheme.arg, ("within", "cluster")))
    ):
        quantity = replace(quantity, spread=None)  # the rows' spread no longer tells the null's
    trial, test = Trial(quantity, sampler, resamples), context.settings.test
    if not test or context.scheme.makes_null:
        return trial
    if quantity.pivot:
        return replace(trial, null=quantity.pivot())
    step = context.spec.steps["test"].call
    if quantity.is_size:
        cause = (
            "This statistic only grows with any effect, so its bootstrap cannot be moved to a null."
        )
        raise step.error(cause, "Write shuffle(), or shuffle(replace=TRUE) for a bootstrap test.")
    null = quantity.neutral if test.null is None else test.null
    if null is None:
        raise step.error("The test needs the value to test.", "Write, for example, test(null=0).")
    if quantity.is_ratio and np.any(null <= 0):
        raise step.error("The null value of a ratio must be above 0.", "No effect is test(null=1).")
    seen = trial.observed.reshape(-1, len(quantity.items)).T
    node = Node(
        (lambda v: v / seen * null) if quantity.is_ratio else (lambda v: v - seen + null),
        quantity.node,
    )
    return Trial(replace(quantity, neutral=null), sampler, resamples, node)


def wants_exact(sampler: Sampler, context: Context) -> bool:
    wanted = context.scheme.exact
    if context.draws is not None or wanted == "never":
        return False
    return wanted == "always" or log_arrangements(sampler) <= math.log10(FEW_ARRANGEMENTS) + 1e-9


def exact_method(trial: Trial, context: Context) -> Exact | None:
    """The quickest that can finish."""
    sampler = trial.sampler
    if not wants_exact(sampler, context):
        return None
    every = exacts.listed(sampler)
    if every and every.count * len(sampler.units) < 100_000:
        return every
    if found := exacts.by_tables(trial) or exacts.by_one_sum(trial) or every:
        return found
    if context.scheme.exact == "if few":
        return None
    name = context.scheme.name
    raise context.scheme.step.call.error(
        f"There are {big(exacts.outcomes(sampler))} arrangements: too many to go through, and this "
        "statistic has no shortcut on this data.",
        f"Write {name}(100000): its p-value is within about 0.003 of the exact one.",
    )


def windows(columns: Array, context: Context) -> list[Array]:
    """Intervals and minP hold whole distributions, so they take many columns a few at a time."""
    settings = context.settings
    holds_all = settings.interval or (settings.test and settings.test.adjustment == "minP")
    size = max(1, 4_000_000 // context.scheme.resamples) if holds_all else len(columns)
    size = 1 if settings.inverts else size
    return [columns[start : start + size] for start in range(0, len(columns), size)]


def check_size(parts: list[Part], context: Context) -> None:
    settings = context.settings
    rows = [len(part.labels) for part in parts]
    held = (
        sum(rows)
        if settings.test and settings.test.adjustment == "minP"
        else max(rows) * bool(settings.interval)
    )
    if held * context.scheme.resamples > limits.KEPT_VALUES:
        cause = (
            f"This would hold {held * context.scheme.resamples:,} values; "
            f"the limit is {limits.KEPT_VALUES:,}."
        )
        raise context.scheme.step.call.error(cause, "Ask for fewer resamples.")
