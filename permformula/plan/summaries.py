"""The leaves of a statistic that read columns: `mean(y)`, `chisq(answer)`, a user's `f(y)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.expressions import evaluate
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.users import guarded, python_value
from permformula.data.variables import Dot, Scores, Variable
from permformula.language.arguments import bind
from permformula.language.spec import Spec
from permformula.language.syntax import Call, Expr, is_dot
from permformula.plan import options
from permformula.plan.variables import (
    Argument,
    Categories,
    Ordered,
    Presence,
    Ratings,
    SamplingWeights,
    Successes,
    is_binary,
)
from permformula.records import record
from permformula.rounding import tie_codes
from permformula.schemes.sample import Sample
from permformula.statistics import STATISTICS, blocked
from permformula.statistics.combine import REDUCERS
from permformula.statistics.custom import custom
from permformula.statistics.quantity import Quantity, TooFewError, UnfitError
from permformula.statistics.table import Inputs, Second


@record
class Summary:
    """A row of the table of statistics, on a column or on each of several."""

    call: Call
    variables: tuple[Variable, ...]
    options: dict[str, Any] = field(default_factory=dict)
    weights: SamplingWeights | None = field(default=None, kw_only=True)

    is_built_in = True

    @property
    def y(self) -> Variable:
        return self.variables[0]

    @property
    def reads(self) -> str:
        return STATISTICS[self.call.function].reads if self.is_built_in else "anything"

    @property
    def is_quantile(self) -> bool:
        return self.is_built_in and STATISTICS[self.call.function].sorts

    @property
    def sorts(self) -> bool:
        return self.is_quantile or (self.is_built_in and bool(self.options.get("trim")))

    @property
    def second(self) -> Variable | None:
        """The other column, of a statistic that reads two together."""
        is_read = self.is_built_in and STATISTICS[self.call.function].second
        return self.variables[1] if is_read and len(self.variables) > 1 else None

    @property
    def takes_fractions(self) -> bool:
        return self.is_built_in and STATISTICS[self.call.function].takes_fractions

    def inputs(
        self, frame: Frame, sample: Sample, groups: tuple[str, ...], x: Array | None
    ) -> Inputs:
        column, y = frame[self.y], frame.matrix(self.y)
        if self.reads == "ranks":
            y = np.array([tie_codes(row, column.noise) for row in y])
        if self.second:
            other = frame[self.second]
            return Inputs(
                sample, groups, y, column.noise, column.levels, other.floats, other.levels
            )
        weights = frame[self.weights].floats if self.weights else None
        return Inputs(sample, groups, y, column.noise, column.levels, x, weights=weights)

    def quantity(self, frame: Frame, inputs: Inputs, stated: dict[str, Any]) -> Quantity:
        """What the null hypothesis has `stated` overrides the options of the same name."""
        own = self.options | {name: v for name, v in stated.items() if name in self.options}
        name, blocks = self.call.function, inputs.blocks
        if blocks and self.weights:
            raise self.weights.expr.error(
                "A comparison inside blocks takes no sampling weights.",
                "For a survey's strata, write resample(within=) | test().",
            )
        try:
            if blocks and self.is_built_in and name in blocked.IN_BLOCKS:
                return blocked.IN_BLOCKS[name](inputs, blocks, **own)
            if blocks:
                blocked.refuse_uneven(blocks, name)
            return self.built(frame, inputs, own)
        except TooFewError as error:
            raise self.call.too_little(*error.args) from None
        except UnfitError as error:
            raise self.call.error(*error.args) from None

    def built(self, frame: Frame, inputs: Inputs, options: dict[str, Any]) -> Quantity:
        return STATISTICS[self.call.function].build(inputs, **options)


@record
class Function(Summary):
    """Arrays in, a number out. With several `variables` it takes them together."""

    function: Callable[..., Any] = np.mean
    extras: tuple[Any, ...] = ()
    is_batched: bool = False

    is_built_in = False

    def built(self, frame: Frame, inputs: Inputs, options: dict[str, Any]) -> Quantity:
        each = [
            [frame[v].shown()] if frame[v].has_levels else frame.matrix(v) for v in self.variables
        ]
        columns = list(zip(*each, strict=True))
        return custom(inputs.sample, inputs.group_names, self._called, columns, self.is_batched)

    def _called(self, *arrays: Array, **axis: int) -> Array:
        result = np.asarray(
            guarded(self.function, self.call, *arrays, *self.extras, **self.options, **axis)
        )
        if result.dtype.kind not in "biuf" or result.size != (len(arrays[0]) if axis else 1):
            raise self.call.error(
                f"{self.call.function}() must return one number for each array it is given."
            )
        return result.reshape(-1 if axis else ())


def summary(call: Call, spec: Spec, scope: Scope) -> Summary:
    if not call.args:
        raise call.error(f"{call.function}() needs a column.", f"Write {call.function}(y).")
    if function := scope.function(call.function):
        return _users_function(call, function, spec, scope)
    if call.function not in STATISTICS:
        y = _dot(call, call.args, spec, scope) or Scores(call.args, f"{call.function}()")
        return Function(call, (y,), {}, partial(REDUCERS[call.function], keepdims=False), (), True)
    statistic, columns, keywords = STATISTICS[call.function], call.args, dict(call.keywords)
    keywords.pop("na.rm", None)  # missing values are always left out
    if statistic.unnamed and len(columns) > 1 and statistic.unnamed not in keywords:
        columns, keywords[statistic.unnamed] = columns[:-1], columns[-1]
    if keywords:
        success = ["success"] if (statistic.second or statistic).reads == "successes" else []
        weighs = ["weights"] if statistic.weighs else []
        bind(call.call(call.function, **keywords), (), [*statistic.options, *success, *weighs])
    chosen = {
        name.replace(".", "_"): options.like(default, keywords.get(name), scope, name)
        for name, default in statistic.options.items()
    }
    if statistic.second:
        return Summary(call, _together(call, statistic.second, spec, scope), chosen)
    weights = SamplingWeights((keywords["weights"],), "weights=") if "weights" in keywords else None
    return Summary(call, (_response(call, columns, spec, scope),), chosen, weights=weights)


def _together(call: Call, second: Second, spec: Spec, scope: Scope) -> tuple[Variable, Variable]:
    own, other = call.args[:-1], call.args[-1:]
    if second.comes_first:
        other, own = call.args[:1], call.args[1:]
    if not own or any(map(is_dot, call.args[:1] + other)) or (own[1:] and not second.comes_first):
        raise call.error(f"{call.function}() needs two columns.", f"Write {second.usage}.")
    if second.reads == "ratings":
        return Ratings(own, f"{call.function}()"), Ratings(other, f"{call.function}()")
    return _response(call, own, spec, scope), Successes(other, call)


def _response(call: Call, columns: tuple[Expr, ...], spec: Spec, scope: Scope) -> Variable:
    reads = STATISTICS[call.function].reads
    if dot := _dot(call, columns, spec, scope, allowed=reads != "labels"):
        if reads == "successes" and not (binary := is_binary(dot.matrix)).all():
            raise call.error(
                f"The column {dot.names[binary.argmin()]} holds values other than 0 and 1."
            )
        return dot
    if reads == "labels":
        shares = (spec.scheme and spec.scheme.args.get("p")) or call.keywords.get("p")
        return Categories(columns, len(evaluate(shares, scope)) if shares else 0, spec.infers)
    if reads == "successes":
        return Successes(columns, call)
    if reads == "ranks":
        return Ordered(columns, f"{call.function}()")
    return Presence(columns) if reads == "presence" else Scores(columns, f"{call.function}()")


def _dot(
    call: Call, columns: tuple[Expr, ...], spec: Spec, scope: Scope, allowed: bool = True
) -> Dot | None:
    if not any(map(is_dot, columns)):
        return None
    if len(columns) > 1 or not allowed:
        raise call.error("A dot stands alone, for all the numeric columns.", "Write mean(.) ~ g.")
    return Dot.of(columns[0], scope, spec.mentioned)


def _users_function(call: Call, function: Callable[..., Any], spec: Spec, scope: Scope) -> Function:
    try:
        parameters = dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # some built-in functions do not say
        parameters = {}
    columns = tuple(
        arg
        for arg in call.args
        if not all(map(scope.is_constant, arg.names)) or len(evaluate(arg, scope)) > 1
    )
    if not columns:
        raise call.error(f"{call.function}() needs a column.", f"Write {call.function}(y).")
    extras = tuple(python_value(evaluate(arg, scope)) for arg in call.args if arg not in columns)
    keywords = {name: python_value(evaluate(arg, scope)) for name, arg in call.keywords.items()}
    required = [
        p for p in parameters.values()
        if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        and p.name not in ("axis", *keywords)
    ]  # fmt: skip
    together, use = len(required) - len(extras) > 1, f"{call.function}()"
    variables: tuple[Variable, ...] = (Argument(columns, use),)
    if dot := _dot(call, columns, spec, scope, allowed=not together):
        variables = (dot,)
    elif together:
        variables = tuple(Argument((column,), use) for column in columns)
    return Function(call, variables, keywords, function, extras, "axis" in parameters)
