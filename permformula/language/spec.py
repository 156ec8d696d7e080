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
    replace: bool = False  # a course line's draw is with replacement
    is_once: bool = False  # it stands in a line with no do()


@record
class Model:
    call: Call
    responses: tuple[Expr, ...]
    terms: Expr
    family: str = "gaussian"
    weights: Expr | None = None
    subset: Expr | None = None  # as in R, it applies once the terms are worked out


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
    model: Model | None = None  # on the right of the ~
    models: dict[Call, Model] = field(default_factory=dict)  # inside the statistic, by measure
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

    @property
    def arranging(self) -> list[Expr]:
        """The columns that its steps split, count or restrict by."""
        steps = list(self.steps.values())
        if self.scheme and not self.presentation:
            steps.append(self.scheme)
        return [
            arg
            for step in steps
            for name, arg in step.args.items()
            if name in ("within", "cluster", "along", "column")
        ]

    @cached_property
    def mentioned(self) -> frozenset[str]:
        """Every name in the formula; a dot stands for none of them."""
        steps = (*self.steps.values(), *filter(None, [self.scheme]))
        parts = [self.statistic, *self.groups, *self.conditions]
        parts += [arg for step in steps for arg in step.args.values()]
        parts += [model.call for model in (self.model, *self.models.values()) if model]
        return frozenset(name for part in parts for name in part.names)


@record
class Inner(Expr):
    """A whole analysis used as a number: the second part of `mean(resample(a)) - mean(b)`."""

    spec: Spec
    original: Expr

    def spelled(self, hidden: frozenset[str]) -> str:
        return self.original.spelled(hidden - {"shuffle", "resample", "sample"})


@record
class Fitted(Call):
    """A measure of a model that stands inside the statistic, named as it was written."""

    written: Expr = field(default=None)  # type: ignore[assignment]

    def spelled(self, hidden: frozenset[str]) -> str:
        return self.written.spelled(hidden)


@record
class FollowUp:
    """`confint(...)` of an earlier result."""

    step: Step
    result: Expr | None
