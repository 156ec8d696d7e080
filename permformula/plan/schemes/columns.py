"""The course form's `shuffle(x)` and `resample(x)`: columns that are each drawn on their own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.data.expressions import evaluate, reads_rows, sight, whole_column_calls
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Variable
from permformula.errors import listing
from permformula.language.models import Term
from permformula.language.redraws import DRAWS, draws_in, read_draw
from permformula.language.spec import Step
from permformula.language.syntax import Call, Expr, as_call
from permformula.plan.models import Fit, Fitting
from permformula.plan.schemes.arguments import how_many
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.rows import DrawRows
from permformula.plan.schemes.shuffle import Shuffle
from permformula.plan.schemes.terms import ShuffleModel
from permformula.plan.schemes.words import Words
from permformula.plan.statistic import Statistic
from permformula.plan.terms import Target
from permformula.records import record
from permformula.schemes import samplers
from permformula.schemes.draws import Draw
from permformula.schemes.sample import Sample
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.shuffled import Shuffled


def scheme_for_columns(step: Step, statistic: Statistic, scope: Scope) -> Scheme:
    """One drawn column is often a scheme of the short form, which has kernels."""
    drawn = [own for own in statistic.variables if any(map(draws_in, own.exprs))]
    exprs = [expr for own in drawn for expr in own.exprs]
    calls = list(dict.fromkeys(call for expr in exprs for call in draws_in(expr)))
    beside = tuple(part for expr in exprs for part in _fixed_parts(expr))
    is_alone = len(calls) == 1 and not any(len(evaluate(part, scope)) > 1 for part in beside)
    is_alone &= not statistic.measures
    on_right, is_whole = statistic.right in drawn, not ({"size", "p"} & set(step.args))
    grouping = statistic.groups.exprs if statistic.groups else ()
    groups = [expr.spelled(frozenset({".true_first"})) for expr in grouping]
    by_group = step.replace and [step.args.get("within", step.call).key] == groups
    if is_alone and (not statistic.right or (by_group and is_whole and not on_right)):
        return replace(DrawRows.of(step, statistic, scope), parts_held=(*beside, calls[0]))
    if not is_whole or any({"size", "p"} & set(read_draw(call)[2]) for call in calls):
        raise step.call.error(
            "A column that is paired with another must be drawn whole.", "Remove its size or prob=."
        )
    counts = how_many(step, scope, can_list=False)
    wholes = [call for e in exprs for call in whole_column_calls(e, scope, (*beside, *calls))]
    # Permuting a column and then ranking or scaling it is permuting its ranks or scores.
    commutes = not any(step.replace or sight(call, scope) == "cases" for call in wholes)
    if is_alone and commutes and not (on_right and (step.replace or len(groups) > 1)):
        counts = how_many(step, scope, can_list=not step.replace)
        return Shuffle(step, statistic, *counts, moves_groups=on_right)
    sets = _independent(calls, step, in_model=bool(statistic.measures))
    is_plain = len(sets) == 1 and not wholes and not any(reads_rows(part, scope) for part in beside)
    return DrawColumns(
        step, statistic, *counts, calls=sets, drawn=drawn, beside=beside, is_plain=is_plain
    )


def _independent(calls: list[Call], step: Step, in_model: bool) -> list[list[Call]]:
    """The calls of each draw. In a model, a column has one, however many terms it stands in."""
    shared = "within" in step.args and step.args["within"].key
    sets: dict[str | Call, list[Call]] = {}
    for call in calls:
        _, again, args = read_draw(call)
        if ("within" in args and args["within"].key) != shared:
            raise call.error("All the columns that are drawn in one line need the same groups=.")
        if again != step.replace and not in_model:
            raise call.error(
                "This line both shuffles and resamples.", "Use shuffle() alone for a test."
            )
        sets.setdefault(call.key if in_model else call, []).append(call)
    return list(sets.values())


def _fixed_parts(expr: Expr) -> Iterator[Expr]:
    """The largest parts that are not drawn."""
    if not draws_in(expr):
        yield expr
    elif not as_call(expr, *DRAWS):
        for child in expr.children:
            yield from _fixed_parts(child)


@record
class DrawColumns(Scheme):
    _: KW_ONLY
    calls: list[list[Call]]  # those of each independent draw
    drawn: list[Variable]
    beside: tuple[Expr, ...]
    is_plain: bool  # one column is drawn, and nothing else enters its variables

    verb, is_random, assumes_one_spread, draws_are = "shuffle", True, True, "rows"

    def __post_init__(self) -> None:
        self.streams = len(self.calls)
        is_paired = bool(self.statistic.right or self.statistic.measures)
        self.makes_null = is_paired or not self.step.replace
        if not self.step.replace:
            self.noun, self.test_name, self.draws_are = "shuffles", "permutation", "permutations"

    def check_test(self, step: Step) -> None:
        if self.makes_null and "null" in step.args and step.args["null"].text != "0":
            raise step.call.error(
                "A shuffled column tests only for no effect.",
                "Write coef(x) ~ lm(y ~ x) | shuffle() | test(null=1).",
            )

    def check_interval(self, step: Step) -> None:
        super().check_interval(step)
        if "method" in step.args and step.args["method"].text.lower() in ('"bca"', '"studentized"'):
            raise step.call.error(
                "This method needs whole rows to be drawn.", "Write data = resample(D)."
            )

    def with_given(self, draws: Array) -> Scheme:
        if len(self.calls) > 1:
            raise self.call.error(
                "draws= cannot stand in for several columns that are drawn apart."
            )
        return super().with_given(draws)

    def needs_cases(self) -> bool:
        return True

    def held(self) -> list[Expr]:
        return [*self.beside, *(call for calls in self.calls for call in calls)]

    def redone(self, frame: Frame) -> list[Variable]:
        return self.drawn

    def arrange(self, frame: Frame, stream: int, shift: float = 0.0) -> Arrangement:
        labels = np.zeros(frame.length, np.int8)
        order, _, units = self.units(frame, labels, 1)
        each: list[samplers.Sampler] = [
            (samplers.Replace if read_draw(calls[0])[1] else samplers.Permute)(units, stream + at)
            for at, calls in enumerate(self.calls)
        ]
        if self.given is not None:
            order, each = None, [self.as_given(each[0], frame)]
        else:
            self.check_varies(units, 1)
        sample = Sample(each[0], labels, 1, True, moves="y")
        return Arrangement(frame, frame.take(order), sample, order, others=tuple(each[1:]))

    def apply(self, arrangement: Arrangement, *draws: Draw) -> Frame:
        data, taken = arrangement.data, [arrangement.taken(draw) for draw in draws]
        resamples, rows = np.indices(taken[0].shape).reshape(2, -1)
        stack = data.redrawn(rows, resamples=resamples, size=len(taken[0]))
        values: dict[Expr | str, Column] = {}
        others = [e for own in self.statistic.variables if own not in self.drawn for e in own.exprs]
        staying = {name for expr in (*others, *self.beside) for name in expr.names}
        for calls, own in zip(self.calls, taken, strict=True):
            column = evaluate(calls[0], data.alone().scope).take(own.ravel())
            values |= dict.fromkeys(calls, column)
            name = read_draw(calls[0])[0].label
            if data.scope.is_column(name) and name not in staying:
                values[name] = column
        return stack.changed(values, stale=self.drawn)

    def touched(self, fitting: Fitting) -> list[Term]:
        """A drawn response speaks of every term, and a predictor of those that hold it."""
        keys = {key for key, own in fitting.predictors.items() if own in self.drawn}
        found = [
            term for term in fitting.terms.terms if fitting.response in self.drawn or term & keys
        ]
        if not found:
            raise self.call.error("The model has no terms for this shuffle to test.")
        return found

    def shuffled(self, fit: Fit, target: Target, arrangement: Arrangement) -> Shuffled | None:
        """The kernel's shortcut, where just what is tested moves."""
        fitting = fit.fitting
        keys = {key for key, own in fitting.predictors.items() if own in self.drawn}
        if not self.is_plain or fitting.weights or target.terms != self.touched(fitting):
            return None
        if len(target.hypothesis.given) + len(target.hypothesis.tested) < fit.regression.basis.rank:
            return None
        if self.drawn == [fitting.response] and len(fitting.with_response) == 1:
            method = "manly"
        elif len(keys) == len(self.drawn) and all(term <= keys for term in target.terms):
            method = "draper_stoneman"
        else:
            return None
        short_form = ShuffleModel(self.step, self.statistic, given=self.given, method=method)
        return short_form.shuffled(fit, target, arrangement)

    def centred(self, quantity: Quantity, arrangement: Arrangement, shift: float) -> Quantity:
        """With no effect, a drawn term's coefficients scatter about 0; no other's need to."""
        if not self.statistic.measures:
            return replace(quantity, neutral=None, classical=None)
        if self.statistic.lone:
            return quantity
        fit = Fit(self.statistic.fittings[0], arrangement.data)
        drawn = {
            fit.design.names[at]
            for term in self.touched(fit.fitting)
            for at in fit.design.spans[term]
        }
        is_known = (
            not fit.fitting.offsets and not set(quantity.items) & set(fit.design.names) - drawn
        )
        return quantity if is_known else replace(quantity, neutral=None)

    def describe(self, words: Words, arrangement: Arrangement) -> str:
        names = listing(calls[0].label for calls in self.calls)
        how = "drawn with replacement" if self.step.replace else "shuffled"
        if len(self.calls) > 1:
            return f"{names} are each {how} on their own{self.restrictions}"
        return f"{names} is {how}{self.restrictions}"

    def hypothesis(self, words: Words, arrangement: Arrangement) -> tuple[str, str]:
        if not self.makes_null:
            return super().hypothesis(words, arrangement)
        finding = words.sided("the values in a row are related")
        return "which values share a row is down to chance", finding
