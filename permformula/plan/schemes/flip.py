"""`flip()` and `swap()`: each row has other versions of itself, which are listed after it."""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column, numbers
from permformula.data.expressions import evaluate, whole_column_calls
from permformula.data.frame import Frame
from permformula.data.functions import concatenated
from permformula.data.scope import Scope
from permformula.data.variables import Dot, Numbers, Variable
from permformula.errors import listing
from permformula.language.spec import Step
from permformula.language.syntax import Call, Expr, Name, as_call, operands, quoted, unbracketed
from permformula.plan.schemes.base import Arrangement, Scheme, Words, how_many
from permformula.plan.statistic import Statistic
from permformula.records import cached_property, record
from permformula.rounding import midranks, tie_codes
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler, Units
from permformula.statistics.quantity import Quantity


@record
class Flip(Scheme):
    """Random signs for paired differences, or for values about a centre (Fisher, 1935)."""

    verb, noun, test_name = "flip", "sign flips", "sign-flip"
    is_random = makes_null = can_shift = True

    @classmethod
    def of(cls, step: Step, statistic: Statistic, scope: Scope) -> Scheme:
        return cls(step, statistic, *how_many(step, scope, can_list=True))

    def check(self) -> None:
        if self.statistic.right:
            raise self.call.error(
                "flip() is for one column of paired differences, with no groups.",
                "Write mean(after - before) | flip(). With a row for each measurement, write "
                "shuffle(within=id).",
            )
        if paired := [own.call for own in self.statistic.summaries if own.second]:
            raise self.call.error(
                f"{paired[0].function}() reads two columns together, which have no sign to flip.",
                "To test whether they are related, write shuffle(). To compare two scores, write "
                "auc(won, a) - auc(won, b) | swap(a, b).",
            )
        if not self.negates_all():
            names = list(dict.fromkeys(n for y in self.statistic.responses for n in y.expr.names))
            pair = ", ".join(map(quoted, names[:2])) if len(names) > 1 else "before, after"
            raise self.call.error(
                "flip() changes the signs of one column of differences, and this statistic "
                "combines several columns.",
                f"To trade paired values inside each row, write swap({pair}).",
            )
        for own in self.statistic.summaries:
            if own.reads == "labels":
                raise own.call.error(
                    "flip() changes the signs of one column of differences.",
                    "Write mean(after - before) | flip().",
                )

    def negates_all(self) -> bool:
        """Whether each quantity is of one column, or of one that is a difference of two sums."""
        expr, summaries = unbracketed(self.statistic.expr), self.statistic.summaries
        if gap := as_call(expr, "-"):
            sides = [own for own in summaries if own.call in gap.args and own.is_built_in]
            kinds = {(own.call.function, bool(own.options.get("trim"))) for own in sides}
            if len(sides) == 2 and kinds in ({("mean", False)}, {("sum", False)}):
                return True
        quantities = expr.children if as_call(expr, "c") else [expr]
        for quantity in quantities:
            leaves = [
                own for own in summaries if own.call in quantity.walk() and own.reads != "presence"
            ]
            if len({tuple(e.key for e in y.exprs) for own in leaves for y in own.variables}) > 1:
                return False
        return True

    def unfit_draws(self, draws: Array) -> str:
        return "must hold only 1 and -1 for random signs" if (np.abs(draws) != 1).any() else ""

    def needs_cases(self) -> bool:
        return True

    def null_value(self, null: float | None) -> float | None:
        stated = (own.options.get("mu") for own in self.statistic.summaries)
        return null or next(stated, None) or null

    def stated(self, arrangement: Arrangement, null: float | None) -> dict[str, Any]:
        return {"mu": null} if null else {}

    def versions(self, frame: Frame, shift: float) -> list[Frame]:
        """The other versions of every row."""
        values = {}
        for own in self.statistic.summaries:
            for y in own.variables:
                if frame[y].has_levels:
                    raise y.expr.error(f"{y.expr.label} holds labels, which have no sign to flip.")
                # `after > before` mirrors to `before > after`, so a tie counts for neither side.
                turned = tuple(filter(None, map(_turned, y.exprs)))
                if own.reads == "successes" and len(turned) == len(y.exprs):
                    values[y] = frame.read(replace(y, exprs=turned))
                else:
                    ends = 1 if own.reads == "successes" else 2 * shift
                    values[y] = replace(frame[y], values=ends - frame[y].floats)
        return [frame.with_values(values)]

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        frame, labels = frame.holding(self.held()), np.zeros(frame.length, np.int8)
        versions = [frame, *self.versions(frame, shift)]
        sampler: Sampler
        if self.given is not None:
            order, clusters, sampler = (
                None,
                None,
                self.as_given(samplers.Flip(Units(labels)), frame),
            )
        else:
            order, clusters, units = self.units(frame, labels, 1, self.sort_keys(frame))
            count = len(versions)
            sampler = (
                samplers.Choose(units, stream, count) if count > 2 else samplers.Flip(units, stream)
            )
        listed = {
            y: _listed([version[y].take(order) for version in versions], self.call)
            for y in (*self.statistic.responses, *self.statistic.weights)
        }
        units_listed = None
        if clusters is not None:
            units_listed = (
                clusters + len(sampler.units) * np.arange(len(versions))[:, None]
            ).ravel()
        sample = Sample(sampler, np.tile(labels, len(versions)), 1, True, units_listed)
        return Arrangement(frame, replace(frame, values=listed), sample, order, clusters)

    def picks(self, arrangement: Arrangement, draw: Draw) -> Array:
        """The version of each row: resamples by rows, in the table's order."""
        weights = draw.weights(0)
        picks = weights.reshape(len(weights), -1, len(arrangement.sample.sampler.units)).argmax(
            axis=1
        )
        picks = picks if arrangement.clusters is None else picks[:, arrangement.clusters]
        return picks[:, arrangement.rows.argsort()]

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        data, (picks,) = arrangement.data, self.picks(arrangement, *draws)
        places = picks * data.length + arrangement.rows.argsort()
        pair = as_call(unbracketed(self.statistic.responses[0].expr), "-", "<", ">", "<=", ">=")
        names = (
            [arg for arg in pair.args if isinstance(arg, Name) and arg.name in data.table]
            if pair
            else []
        )
        if len(names) == 2:  # show a negated difference as two values that have traded places
            data = data.changed(
                _traded(
                    [evaluate(name, data.alone().scope) for name in names], names, picks, self.call
                )
            )
        return data.with_values(
            {y: arrangement.frame[y].take(places) for y in self.statistic.responses}
        )

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        if as_call(unbracketed(self.statistic.expr), "mean", "median", "sum"):
            return quantity if quantity.is_linear else replace(quantity, neutral=shift)
        return super().centred(quantity, arrangement, shift)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        return (
            f"each value of {words.y} is mirrored or not, by the toss of a coin{self.restrictions}"
        )

    def hypothesis(self, words: Words, arrangement: Arrangement) -> tuple[str, str]:
        claim = f"symmetric about {words.null or 0:g}"
        if self.statistic.summaries[0].reads == "successes":
            claim = "as likely as its opposite"
        return f"{words.y} is {claim}", words.sided(f"{words.y} is not {claim}")


@record
class Swap(Flip):
    """Some columns trade places inside each row."""

    names: tuple[Name, ...] = ()

    verb, noun, test_name, can_shift = "swap", "swaps", "permutation", False
    rereads = True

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

    def unfit_draws(self, draws: Array) -> str:
        return Scheme.unfit_draws(self, draws)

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
        traded = _traded([stack[own] for own in self.swapped], self.names, picks.ravel(), self.call)
        stale = [*self.statistic.responses, *self.swapped]
        return stack.changed(traded, stale).evaluated(stale)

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
        return f"{names} are interchangeable in each row", words.sided(
            f"{names} are not interchangeable"
        )


def _turned(expr: Expr) -> Expr | None:
    comparison = as_call(unbracketed(expr), "<", ">", "<=", ">=")
    return replace(comparison, args=comparison.args[::-1]) if comparison else None


def _listed(columns: list[Column], place: Expr) -> Column:
    if len({(column.kind, column.levels) for column in columns}) > 1:
        return concatenated(columns, Call(place.span, "swap", ()))
    return replace(columns[0], values=np.concatenate([column.values for column in columns]))


def _traded(
    columns: list[Column], names: Any, picks: Array, place: Expr
) -> dict[Expr | str, Column]:
    """The columns, with each row's values in the order that it picks."""
    orders, every = np.array(list(permutations(range(len(columns))))), _listed(columns, place)
    rows = np.arange(len(picks))
    return {
        name.name: every.take(orders[picks, at] * len(picks) + rows)
        for at, name in enumerate(names)
    }
