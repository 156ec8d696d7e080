"""What a formula asks for, before any data is seen. Both forms of the language become this."""

from __future__ import annotations

from dataclasses import field

from permformula.language.syntax import Call, Expr
from permformula.records import cached_property, record


@record
class Step:
    """One `| name(...)`, its arguments matched to their names but not yet evaluated."""

    name: str
    call: Expr
    args: dict[str, Expr] = field(default_factory=dict)


@record
class Model:
    call: Call
    responses: tuple[Expr, ...]
    terms: Expr
    family: str = "gaussian"
    weights: Expr | None = None
    subset: Expr | None = None  # as in R, it applies once the terms are worked out

    @property
    def parts(self) -> list[Expr]:
        return [*self.responses, self.terms, *filter(None, [self.weights])]


@record
class Presentation:
    """How to name and arrange the values, where they are shown as mosaic shows them."""

    kind: str  # the outermost function: "mean", "tally", "lm" ..., or "result" after arithmetic
    options: dict[str, Expr] = field(default_factory=dict)
    keeps_quiet: bool = False  # about rows with missing values


@record
class Spec:
    statistic: Expr
    groups: tuple[Expr, ...] = ()
    model: Model | None = None
    scheme: Step | None = None
    steps: dict[str, Step] = field(default_factory=dict)  # test, confint, adjust, by, counts
    filters: tuple[tuple[Expr, ...], ...] = ()  # in turn; the conditions of one see the same rows
    table: Expr | None = None  # `data =`
    presentation: Presentation | None = None
    infers: bool = True  # otherwise the answer is a plain value

    @property
    def conditions(self) -> list[Expr]:
        subset = [self.model.subset] if self.model and self.model.subset else []
        return [condition for conditions in self.filters for condition in conditions] + subset

    @cached_property
    def mentioned(self) -> frozenset[str]:
        """Every name in the formula; a dot stands for none of them."""
        steps = (*self.steps.values(), *filter(None, [self.scheme]))
        parts = [self.statistic, *self.groups, *self.conditions]
        parts += [arg for step in steps for arg in step.args.values()]
        parts += [self.model.call] if self.model else []
        return frozenset(name for part in parts for name in part.names)


@record
class Inner(Expr):
    """A whole analysis used as a number: the second part of `mean(resample(a)) - mean(b)`."""

    spec: Spec
    original: Expr

    def spelled(self, hidden: frozenset[str]) -> str:
        return self.original.spelled(hidden)


@record
class FollowUp:
    """`confint(...)` of an earlier result."""

    step: Step
    result: Expr | None
