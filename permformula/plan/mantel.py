"""The leaf `cor(dist(a, b)) ~ dist(lat, lon)`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.language.arguments import bind
from permformula.language.spec import Spec
from permformula.language.syntax import Call
from permformula.plan import options
from permformula.plan.distances import Sites, sites
from permformula.plan.summaries import Summary
from permformula.records import record
from permformula.statistics.mantel import mantel
from permformula.statistics.quantity import Quantity, UnfitError
from permformula.statistics.table import Inputs


@record
class Mantel(Summary):
    other: Sites | None = None
    is_two_sided: bool = False  # only where that is asked for

    def quantity(self, frame: Frame, inputs: Inputs, stated: dict[str, Any]) -> Quantity:
        assert isinstance(self.y, Sites) and self.other
        if frame.length < 3:
            raise self.call.too_little("A correlation of distances needs three rows or more.")
        moving, fixed = (own.distances(frame, True).pairs() for own in (self.y, self.other))
        try:
            found = mantel(
                inputs.sample.sampler, moving, fixed, self.options["method"] != "pearson"
            )
        except UnfitError as error:
            raise self.call.too_little(*error.args) from None
        if not self.is_two_sided:
            return found
        # Over all the shuffles its mean is 0, but not over those inside blocks.
        is_free = inputs.sample.sampler.units.strata is None
        return replace(found, is_size=False, neutral=0.0 if is_free else None)


def mantel_leaf(call: Call, spec: Spec, scope: Scope) -> Mantel | None:
    """None where neither side of a correlation is a set of distances."""
    if call.function != "cor" or scope.function("cor") or len(call.args) != 1 or not spec.groups:
        return None
    y, x = (sites(expr, spec, scope) for expr in (call.args[0], spec.groups[0]))
    if not y and not x:
        return None
    if not y or not x or len(spec.groups) > 1:
        raise call.error(
            "Mantel's test takes one set of distances on each side of the ~.",
            "Write cor(dist(a, b)) ~ dist(x). For terms, write anova(.) ~ lm(dist(a, b) ~ x + z).",
        )
    written = bind(call, ("x",), ("method",)).get("method")
    method = (
        options.choice(written, scope, "method", ("pearson", "spearman")) if written else "pearson"
    )
    tests = options.test_options(spec.steps, scope)
    is_stated = "test" in spec.steps and "alternative" in spec.steps["test"].args
    return Mantel(call, (y,), {"method": method}, x, is_stated and tests.alternative == "two-sided")
