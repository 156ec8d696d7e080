"""`swap()`: a row's other versions have some of its columns in other orders."""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

import numpy as np

from permformula.data.column import numbers
from permformula.data.expressions import evaluate, whole_column_calls
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Dot, Numbers, Variable
from permformula.errors import listing
from permformula.language.spec import Step
from permformula.language.syntax import Call, Expr, Name, as_call, operands, unbracketed
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.flip import Flip, traded
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.records import cached_property, record
from permformula.rounding import midranks, tie_codes
from permformula.schemes.draws import Draw
from permformula.statistics.quantity import Quantity


@record
class Swap(Flip):
    """Some columns trade places inside each row."""

    names: tuple[Name, ...] = ()

    verb, noun, test_name, can_shift = "swap", "swaps", "permutation", False
    rereads, draws_are = True, ""

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        which = step.args["which"]
        if tilde := as_call(which, "~"):
            written = [expr.label for expr in operands(tilde.args[-1], "+")]
        else:
            written = [str(name) for name in evaluate(which, scope).shown()]
        if not 2 <= len(set(written)) == len(written) <= 5:
            raise which.error(
                "swap() takes 2 to 5 different columns.", "Write swap(before, after, n=10000)."
            )
        names = tuple(Name(which.span, name) for name in written)
        return cls(step, statistic, *how_many(step, scope, can_list=len(names) == 2), names=names)

    @cached_property
    def swapped(self) -> list[Variable]:
        return [Variable((name,)) for name in self.names]

    @property
    def variables(self) -> list[Variable]:
        return [*super().variables, *self.swapped]

    def check(self) -> None:
        read = {name for y in self.statistic.responses for expr in y.exprs for name in expr.names}
        if not self.statistic.right and not read & {".", *(name.name for name in self.names)}:
            raise self.call.error(
                "The statistic reads none of these columns, so no swap changes it."
            )
        if self.statistic.right or any(isinstance(y, Dot) for y in self.statistic.responses):
            raise self.call.error(
                "swap() is for named columns of paired values, with no groups.",
                "Write mean(after) - mean(before) | swap(before, after). With a row for each "
                "measurement, write shuffle(within=id).",
            )

        if self.trades_ranks:
            self._check_ranked()

    def _is_swapped(self, y: Variable) -> bool:
        return any(name.name in expr.names for expr in y.exprs for name in self.names)

    @cached_property
    def _scores(self) -> list[Variable]:
        """What `auc` reads for its order alone."""
        return [own.y for own in self.statistic.summaries if own.second and own.reads == "ranks"]

    @cached_property
    def trades_ranks(self) -> bool:
        """So that the scores' scales do not matter, as in Venkatraman and Begg (1996)."""
        return any(map(self._is_swapped, self._scores))

    def _check_ranked(self) -> None:
        for y in filter(self._is_swapped, self.statistic.responses):
            if y not in self._scores or not all(isinstance(expr, Name) for expr in y.exprs):
                raise y.expr.error(
                    "Under auc(), swap() trades the columns' ranks, so they may only stand as "
                    "scores, by their bare names.",
                    "Compute the scores first, and write auc(won, a) - auc(won, b) | swap(a, b).",
                )

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        if self.trades_ranks:
            values = (frame.read(Numbers(own.exprs, "auc()")) for own in self.swapped)
            ranks = (numbers(midranks(tie_codes(own.floats, own.noise))) for own in values)
            frame = frame.changed(
                {name.name: own for name, own in zip(self.names, ranks, strict=True)},
                stale=[*filter(self._is_swapped, self._scores), *self.swapped],
            ).evaluated([*self._scores, *self.swapped])
        return super().arrange(frame, stream, shift)

    def _scopes(self, scope: Scope) -> list[Scope]:
        """With the columns in each of their other orders."""
        assert scope.table
        orders = list(permutations(evaluate(name, scope) for name in self.names))[1:]
        names = [name.name for name in self.names]
        return [
            scope.on(scope.table.with_values(dict(zip(names, order, strict=True))))
            for order in orders
        ]

    def redone(self, frame: Frame) -> list[Variable]:
        """A row's versions cannot be listed if they depend on which other rows are swapped."""
        held, scope = self.held(), frame.scope
        exprs = (expr for y in self.statistic.responses for expr in y.exprs)
        calls = [call for expr in exprs for call in whole_column_calls(expr, scope, held)]
        if calls and frame.rows is not None:  # they also read the rows that are left out
            return self.statistic.responses
        args = [arg for call in calls if call.function != "length" for arg in call.children]
        is_steady = all(
            evaluate(arg, swapped).equals(evaluate(arg, scope))
            for arg in args
            for swapped in self._scopes(scope)
        )
        has_labels = any(frame[y].has_levels for y in self.statistic.responses)
        return self.statistic.responses if has_labels or not is_steady else []

    def versions(self, frame: Frame, shift: float) -> list[Frame]:
        found = [
            frame.with_values({y: frame.read(y, scope) for y in self.statistic.responses}).scored()
            for scope in self._scopes(frame.scope)
        ]
        responses = self.statistic.responses
        gaps = np.any([frame[own].missing for own in (*responses, *self.swapped)], axis=0)
        if any((own[y].missing & ~gaps).any() for own in found for y in responses):
            raise self.call.error(
                "Some rows have no value once they are swapped.", "Leave them out with where()."
            )
        return found

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        picks = self.picks(arrangement, *draws)
        resamples, rows = np.indices(picks.shape).reshape(2, -1)
        stack = arrangement.data.redrawn(rows, resamples=resamples, size=len(picks))
        columns = traded([stack[own] for own in self.swapped], self.names, picks.ravel(), self.call)
        stale = [*self.statistic.responses, *self.swapped]
        return stack.changed(columns, stale).evaluated(stale)

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        """A difference or ratio of one summary of the two columns turns over when all rows do."""
        outer = as_call(unbracketed(self.statistic.expr), "-", "/")
        if (
            outer
            and len(self.names) == len(outer.args) == 2
            and self._mirrored(outer.args[0]).key == outer.args[1].key
        ):
            is_ratio = outer.function == "/"
            return replace(quantity, neutral=float(is_ratio), is_ratio=is_ratio)
        return replace(quantity, neutral=None)

    def _mirrored(self, expr: Expr) -> Expr:
        if isinstance(expr, Call):
            return expr.mapped(self._mirrored)
        other = {a.key: b for a, b in zip(self.names, self.names[::-1], strict=True)}
        return other.get(expr.key, expr)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        values = "ranks" if self.trades_ranks else "values"
        return f"the {values} of each row trade places at random{self.restrictions}"

    def hypothesis(self, words: Words, arrangement: Arrangement) -> tuple[str, str]:
        names = listing(name.label for name in self.names)
        names = f"the ranks of {names}" if self.trades_ranks else names
        finding = words.sided(f"{names} are not interchangeable")
        return f"{names} are interchangeable in each row", finding
