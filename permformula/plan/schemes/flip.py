"""`flip()`: each row has other versions of itself, which are listed after it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.expressions import evaluate
from permformula.data.frame import Frame
from permformula.data.functions import concatenated
from permformula.data.scope import Scope
from permformula.language.spec import Step
from permformula.language.syntax import Call, Expr, Name, as_call, quoted, unbracketed
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Sampler
from permformula.schemes.units import Units
from permformula.statistics.quantity import Quantity


@record
class Flip(Scheme):
    """Random signs for paired differences, or for values about a centre (Fisher, 1935)."""

    verb, noun, test_name, draws_are = "flip", "sign flips", "sign-flip", "signs"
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
            order = None
            clusters = None
            sampler = self.as_given(samplers.Flip(Units(labels)), frame)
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
        picks = weights.reshape(len(weights), -1, len(arrangement.units)).argmax(axis=1)
        picks = picks if arrangement.clusters is None else picks[:, arrangement.clusters]
        return arrangement.in_table_order(picks)

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        data, (picks,) = arrangement.data, self.picks(arrangement, *draws)
        places = picks * data.length + arrangement.rows.argsort()
        pair = as_call(unbracketed(self.statistic.responses[0].expr), "-", "<", ">", "<=", ">=")
        sides = pair.args if pair else ()
        names = [arg for arg in sides if isinstance(arg, Name) and arg.name in data.table]
        if len(names) == 2:  # show a negated difference as two values that have traded places
            columns = [evaluate(name, data.alone().scope) for name in names]
            data = data.changed(traded(columns, names, picks, self.call))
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


def _turned(expr: Expr) -> Expr | None:
    comparison = as_call(unbracketed(expr), "<", ">", "<=", ">=")
    return replace(comparison, args=comparison.args[::-1]) if comparison else None


def _listed(columns: list[Column], place: Expr) -> Column:
    if len({(column.kind, column.levels) for column in columns}) > 1:
        return concatenated(columns, Call(place.span, "swap", ()))
    return replace(columns[0], values=np.concatenate([column.values for column in columns]))


def traded(
    columns: list[Column], names: Sequence[Name], picks: Array, place: Expr
) -> dict[Expr | str, Column]:
    """The columns, with each row's values in the order that it picks."""
    orders, every = np.array(list(permutations(range(len(columns))))), _listed(columns, place)
    rows = np.arange(len(picks))
    return {
        name.name: every.take(orders[picks, at] * len(picks) + rows)
        for at, name in enumerate(names)
    }
