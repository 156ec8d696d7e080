"""One statistic of one fitted model, under one scheme."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial

from permformula.language.arguments import bind
from permformula.language.spec import Inner
from permformula.language.syntax import Call, Expr
from permformula.plan import settings
from permformula.plan.arrangement import Arrangement
from permformula.plan.context import Context
from permformula.plan.models import redrawing
from permformula.plan.models.frame import Frame
from permformula.plan.models.prediction import points
from permformula.plan.models.targets import Target, Targets
from permformula.plan.statistic import COMBINERS, build, unknown_statistic
from permformula.records import record
from permformula.statistics import STATISTICS, combine
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.basis import Hypothesis
from permformula.statistics.regression.measures import Measures
from permformula.statistics.regression.model import Refits
from permformula.statistics.regression.shuffled import Shuffled

# name: the arguments that it takes by name
MEASURES = {
    "t": ("robust",), "coef": ("robust",), "F": ("robust", "type"), "anova": ("robust", "type"),
    "rsquared": (), "deviance": ("type",), "predict": (),
}  # fmt: skip


def find_measures(expr: Expr) -> list[Call]:
    if not isinstance(expr, Call):
        return []
    if expr.function in MEASURES:
        return [expr]
    inside = [call for child in expr.children for call in find_measures(child)]
    inner = any(isinstance(part, Inner) for part in expr.walk())
    if expr.function in STATISTICS and not inside and not inner:
        raise expr.error(
            f"{expr.function}() is a statistic on columns, not on a model.",
            f"On a model, write one of {', '.join(MEASURES)}; for example t(x) ~ lm(y ~ x + z).",
        )
    if not expr.is_operator and expr.function not in COMBINERS:
        raise unknown_statistic(expr, list(MEASURES))
    return inside


@record
class ModelStudy:
    context: Context
    frame: Frame
    arrangement: Arrangement
    method: str
    redrawn: Refits | None = None  # where the course form shuffles single columns
    seen: list[Target] = field(default_factory=list)  # the targets met, in order
    _refits: dict[bool, Refits] = field(default_factory=dict)

    @property
    def shuffles(self) -> bool:
        return self.context.scheme.makes_null and self.redrawn is None

    def targets(self, sum_to_zero: bool = False) -> Targets:
        design, model = self.frame.fit(sum_to_zero)
        return Targets(self.frame.variables.terms, design, model.basis)

    def shuffled(self, target: Target, sum_to_zero: bool = False) -> Shuffled:
        model = self.frame.fit(sum_to_zero)[1]
        return redrawing.shuffled(
            self.frame, model, target, self.arrangement, self.method, self.context
        )

    def measures(self, target: Target | None = None, sum_to_zero: bool = False) -> Measures:
        model = self.frame.fit(sum_to_zero)[1]
        if sum_to_zero not in self._refits:
            self._refits[sum_to_zero] = self.redrawn or redrawing.refits(
                model, self.arrangement, self.context
            )
        shuffled = self.shuffled(target, sum_to_zero) if target and self.shuffles else None
        return Measures(model, self._refits[sum_to_zero], shuffled)

    def quantity(self) -> Quantity:
        statistic = self.context.spec.statistic
        leaves: dict[Expr, Callable[[], Quantity]] = {
            c: partial(self._measured, c) for c in find_measures(statistic)
        }
        return build(statistic, leaves, self.context)

    def _measured(self, call: Call) -> Quantity:
        if call.function == "predict":
            return self._predicted(call)
        options, scope = (
            bind(call.call(call.function, **call.keywords), (), MEASURES[call.function]),
            self.context.scope,
        )
        kind = 2
        if "type" in options:
            kind = {'"I"': 1, '"II"': 2, '"III"': 3}.get(options["type"].text) or settings.whole(
                options["type"], scope, "type", 3
            )
        found = self.targets(kind == 3)
        if call.function in ("t", "coef"):
            targets = found.coefficients(call, with_intercept=not self.shuffles)
        else:
            targets = found.joint(call, kind)
        self.seen.extend(targets)
        measure = self.measure(call)
        each = [measure(self.measures(target, kind == 3), target.hypothesis) for target in targets]
        return combine.joined(each, [target.name for target in targets])

    def measure(self, call: Call) -> Callable[[Measures, Hypothesis], Quantity]:
        robust = "robust" in call.keywords and settings.flag(
            call.keywords["robust"], self.context.scope, "robust"
        )
        name, is_linear = call.function, self.frame.variables.model.family == "gaussian"
        if name in ("t", "coef"):
            return partial(Measures.t if name == "t" else Measures.coefficient, robust=robust)
        if is_linear and name == "deviance":
            raise call.error(
                "deviance() is for a logistic or Poisson glm().", "For lm(), write F()."
            )
        if is_linear:
            return Measures.r_squared if name == "rsquared" else partial(Measures.f, robust=robust)
        if name not in ("deviance", "anova") or robust:
            raise call.error(
                f"{name}{'(robust=TRUE)' if robust else '()'} is for lm().",
                "For a glm, write deviance().",
            )
        return Measures.deviance

    def _predicted(self, call: Call) -> Quantity:
        if self.context.scheme.makes_null:
            raise call.error(
                "A prediction has no null hypothesis to shuffle under.",
                "For an interval, write | resample().",
            )
        rows, offsets, names = points(call, self.frame)
        basis, measures = self.frame.fit()[1].basis, self.measures()
        if not all(map(basis.reaches, rows)):
            raise call.error(
                "The model cannot predict there: some of its columns are tied, "
                "and these values break the tie."
            )
        each = [measures.prediction(row, offset) for row, offset in zip(rows, offsets, strict=True)]
        return replace(combine.joined(each, names), per="item")
