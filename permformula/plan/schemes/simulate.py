"""`simulate()`: cases drawn afresh, under stated shares."""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.table import Table
from permformula.errors import counted, listing
from permformula.language.spec import Step
from permformula.language.syntax import Expr, as_call
from permformula.plan import options
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.rows import expected
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.records import record
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.schemes.tables import Multinomial
from permformula.schemes.units import Units
from permformula.statistics.quantity import Quantity


@record
class Simulation(Arrangement):
    """A row for each level."""

    shares: Array = field(kw_only=True)


@record
class Simulate(Scheme):
    written: Expr | None = None
    shares: tuple[float, ...] = ()

    verb, noun, exact_noun, test_name = "simulate", "simulations", "possible outcomes", "simulation"
    is_random = makes_null = True

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        first = statistic.summaries[0] if statistic.summaries else None
        columns = {expr.key for y in statistic.responses for expr in y.exprs}
        is_one_column = len(columns) == len(statistic.names) == 1 and not statistic.right
        if (
            not first
            or first.reads not in ("successes", "labels")
            or not is_one_column
            or statistic.measures
            or statistic.weights
        ):
            raise step.call.error(
                "simulate() draws one proportion, or one column of categories, under stated "
                "shares.",
                "To compare groups write shuffle(); for a mean, resample() | test(null=0).",
            )
        resamples, exact = how_many(step, scope, can_list=True)
        written = step.args.get("p") or first.call.keywords.get("p")
        shares = options.numbers(written, scope, "p") if written else ()
        return cls(
            step,
            statistic,
            resamples,
            "never" if exact == "if few" else exact,
            written=written,
            shares=shares,
        )

    @property
    def exact_name(self) -> str:
        return "exact"

    def with_null(self, null: float | None) -> Scheme:
        if self.statistic.summaries[0].reads == "labels":
            return self
        shares, place = self.shares or (0.5 if null is None else null,), self.written or self.call
        if len(shares) != 1 or not 0 <= shares[0] <= 1:
            raise place.error(
                "The chance of a success must be one number from 0 to 1.", "For 30%, write 0.3."
            )
        if null not in (None, shares[0]):
            raise place.error("p= and test(null=) state different chances.", "Keep p= only.")
        return replace(self, shares=shares)

    def null_value(self, null: float | None) -> float | None:
        return None

    def needs_cases(self) -> bool:
        return False

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        column = frame[self.statistic.responses[0]]
        if column.has_levels:
            shares = self._of_levels(column.levels)
        else:
            shares = np.array([1 - self.shares[0], self.shares[0]])
        counts = np.bincount(
            frame.matrix(self.statistic.responses[0])[0].astype(np.int64), frame.counts, len(shares)
        )
        units = Units(np.zeros(len(shares), np.int8), counts=counts.astype(np.int64))
        codes = np.arange(len(shares), dtype=np.int64 if column.has_levels else float)
        each = replace(column, values=codes.reshape(-1, *column.values.shape[1:]))
        levels = Frame(
            frame.scope.on(Table(len(shares))),
            dict.fromkeys(self.statistic.responses, each),
            units.counts,
        )
        sample = Sample(Multinomial(units, stream, shares[None]), units.labels, 1, mixes=True)
        return Simulation(frame, levels, sample, shares=shares)

    def _of_levels(self, levels: tuple[str, ...]) -> Array:
        if not self.written:
            return np.full(len(levels), 1 / len(levels))
        typed, shares = as_call(self.written, "c"), self.shares
        named = list(typed.keywords) if typed and not typed.args else []
        if len(shares) != len(levels) or (named and set(named) != set(levels)):
            raise self.written.error(
                f"p needs a share for each of the {counted(len(levels), 'level')}: "
                f"{listing(levels)}.",
                "Write, for example, p=c(0.5, 0.25, 0.25).",
            )
        if min(shares) <= 0 or abs(sum(shares) - 1) > 1e-6:
            raise self.written.error(
                "The shares must each be above 0 and add up to 1; these add up to "
                f"{sum(shares):g}.",
                "Ratios can be divided by their sum: p=c(9, 3, 3, 1) / 16.",
            )
        return np.array(
            [shares[named.index(level)] for level in levels] if named else shares
        ) / sum(shares)

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        return replace(arrangement.frame, counts=draws[0].weights(0)[0])

    def stated(self, arrangement: Arrangement, null: float | None) -> dict[str, Any]:
        assert isinstance(arrangement, Simulation)
        return {"p": tuple(arrangement.shares)}

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        if as_call(self.statistic.expr, "odds"):
            return replace(
                quantity, neutral=self.shares[0] / max(1 - self.shares[0], 1e-300), is_ratio=True
            )
        return super().centred(quantity, arrangement, shift)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        cases = f"{arrangement.data.cases:,} new cases are drawn"
        if any(column.has_levels for column in arrangement.frame.values.values()):
            return f"{cases} with those shares"
        return f"{cases}, each a success with chance {self.shares[0]:g}"

    def hypothesis(self, words: Words, arrangement: Arrangement) -> tuple[str, str]:
        assert isinstance(arrangement, Simulation)
        if levels := arrangement.frame[self.statistic.responses[0]].levels:
            each = zip(arrangement.shares, levels, strict=True)
            shares = listing(f"{share:.3g} ({name})" for share, name in each)
            return f"the true shares are {shares}", "the shares are different"
        return (
            f"the chance of a success is {self.shares[0]:g}",
            f"the chance is {words.unlike} {self.shares[0]:g}",
        )


@record
class Tosses(Simulate):
    """mosaic's `rflip()`: there is no data yet."""

    title, is_simulation, is_observed, makes_null = "Sampling distribution", True, False, False

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        return expected(quantity)
