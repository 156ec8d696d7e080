"""The leaves of a statistic that measure a model: `t(x)`, `anova(.)`, `predict(x=9)`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.engine.graph import Node
from permformula.language.syntax import Call
from permformula.plan import general, soundness
from permformula.plan.distances import Sites
from permformula.plan.models import Fit
from permformula.plan.prediction import points
from permformula.plan.schemes.arrangement import Arrangement
from permformula.plan.schemes.base import Scheme
from permformula.plan.statistic import Measure
from permformula.plan.terms import Target
from permformula.records import cached_property, record
from permformula.statistics import combine
from permformula.statistics.permanova import Gower, gower, permanova
from permformula.statistics.quantity import Quantity, UnfitError
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.measures import Measures, Robust
from permformula.statistics.regression.model import Refits


@record
class Refitting:
    """One model under one scheme."""

    fit: Fit
    scheme: Scheme
    arrangement: Arrangement
    stacked: Node | None  # on the general path
    is_strict: bool = False  # it refuses what the data cannot support; a course line is as in R

    @cached_property
    def refits(self) -> Refits:
        if self.stacked:
            return general.refits(self.fit, self.stacked, self.scheme.cluster)
        return self.scheme.refits(self.fit, self.arrangement)

    @cached_property
    def clusters(self) -> Clusters | None:
        cluster = self.scheme.cluster
        if not cluster:
            return None
        found = Clusters.of(self.fit.frame[cluster].values)
        absorbed = self.fit.regression.basis.absorbed
        if absorbed and absorbed.other_size * found.count > limits.DESIGN_CELLS:
            raise cluster.expr.error(
                f"There are {found.count:,} clusters, and {absorbed.other_size:,} absorbed levels "
                f"besides the largest factor's. The limit of their product is "
                f"{limits.DESIGN_CELLS:,}."
            )
        return found

    def robust(self, measure: Measure) -> Robust:
        """Under cluster=, a coefficient is tested by a cluster-robust t."""
        if isinstance(measure.robust, str) and not self.clusters:
            raise measure.call.keywords["robust"].error(
                f"{measure.robust} errors are for clusters, and the scheme names none.",
                "Add cluster= to it, as in flip(cluster=id); or write robust=TRUE.",
            )
        is_tested = measure.call.function == "coef" and self.scheme.makes_null
        if measure.robust is None and is_tested and self.clusters:
            return "CR1" if self.scheme.trades_clusters else True
        return measure.robust or False

    @cached_property
    def _type_3(self) -> Refitting:
        return replace(self, fit=replace(self.fit, sum_to_zero=True))

    def for_measure(self, measure: Measure) -> Refitting:
        return self._type_3 if measure.type == 3 else self

    @cached_property
    def drawn(self) -> Target | None:
        """The terms that a course line's `shuffle(x)` touches."""
        terms = self.scheme.touched(self.fit.fitting)
        return self.fit.targets.of_terms(terms, 3, self.scheme.call) if terms else None

    def measures(self, target: Target | None = None) -> Measures:
        """With no target, all the terms are refitted alike."""
        shuffled = None
        if target and (self.scheme.statistic.lone or not self.drawn):
            shuffled = self.scheme.shuffled(self.fit, target, self.arrangement)
        model = shuffled.model if shuffled else self.fit.regression  # perhaps of one stratum
        return Measures(model, self.refits, shuffled, self.clusters)

    def targets(self, measure: Measure) -> list[Target]:
        call, found = measure.call, self.fit.targets
        if call.function == "predict":
            return []
        if call.function == ".effect":
            assert self.drawn
            columns = self.drawn.hypothesis.columns
            return [found.coefficient(columns[0], call) if len(columns) == 1 else self.drawn]
        if call.function in ("t", "coef"):
            return found.coefficients(
                call, with_intercept=bool(self.drawn) or not self.scheme.makes_null
            )
        targets = found.joint(call, measure.type)
        if call.function == "anova" and self.drawn and self.scheme.statistic.lone:
            return [target for target in targets if target.terms[0] in self.drawn.terms]
        return targets

    def quantity(
        self, measure: Measure, shift: float | None = None, item: int | None = None
    ) -> Quantity:
        """Against the null value `shift`; with `item`, of that one target alone."""
        targets = self.targets(measure)
        self._refuse_relabelled(measure.call, targets)
        if measure.call.function == "predict":
            return self._predicted(measure.call)
        targets = targets if item is None else [targets[item]]
        try:
            if self.is_strict:
                self._check(measure, targets, shift)
            each = [
                self._against(measure, own, shift) if shift else self._measured(measure, own)
                for own in targets
            ]
        except UnfitError as error:
            raise measure.call.error(*error.args) from None
        joined = combine.joined(each, [target.name for target in targets])
        if shift:
            return replace(joined, neutral=each[0].neutral, classical=None)
        if measure.call.function == "rsquared" and self.drawn and self.scheme.statistic.lone:
            # R-squared rises and falls with the F of the drawn terms, so it tests those.
            return replace(
                joined, classical=self.measures().f(self.drawn.hypothesis, False).classical
            )
        return joined

    def _check(self, measure: Measure, targets: list[Target], shift: float | None) -> None:
        name, measures = measure.call.function, self.measures()
        if name in ("t", "coef"):
            soundness.check_finite(targets, measures)
        for target in targets:
            if name == "coef" or (name == "t" and (shift or not self.scheme.makes_null)):
                soundness.check_level_sizes(self.fit, target)
        if (sandwich := measures.sandwich(self.robust(measure))) and not shift:
            # Among several, a jackknife error that is undefined spoils only its own row.
            for target in () if sandwich.is_jackknife and targets[1:] else targets:
                soundness.check_robust(target, measures, self.scheme, sandwich)

    def _measured(self, measure: Measure, target: Target) -> Quantity:
        name, measures = measure.call.function, self.measures(target)
        hypothesis = (measures.shuffled or target).hypothesis
        if isinstance(self.fit.fitting.response, Sites):
            sampler, is_share = self.arrangement.sampler, name == "rsquared"
            return permanova(self._gower, measures, hypothesis, sampler, is_share)
        if name == "t":
            return measures.t(hypothesis, self.robust(measure), keeps_infinity=bool(self.fit.shift))
        if name == "coef":
            return measures.coefficient(hypothesis, self.robust(measure))
        if name == ".effect" and hypothesis.coefficient is not None:
            return measures.rescaled_t(hypothesis, robust=False)
        if not measures.model.is_linear:
            return measures.deviance(hypothesis)
        if name == "rsquared":
            return measures.r_squared(hypothesis)
        return measures.f(hypothesis, self.robust(measure))

    @cached_property
    def _gower(self) -> Gower:
        response = self.fit.fitting.response
        assert isinstance(response, Sites)
        found = gower(response.distances(self.fit.frame, needs_all=False))
        if not found.total > 0:
            raise response.written.too_little("All the distances are 0.")
        return found

    def _against(self, measure: Measure, target: Target, null: float) -> Quantity:
        """A test against a value is a test against 0, with that much effect as an offset."""
        fit = replace(self.fit, shift=(target.hypothesis.columns[0], null))
        quantity = replace(self, fit=fit)._measured(measure, target)
        if measure.call.function == "t":
            return quantity
        assert quantity.value is not None
        return replace(
            quantity,
            node=Node(np.add, quantity.node, null),
            value=quantity.value + null,
            neutral=None if quantity.neutral is None else null,
        )

    def _refuse_relabelled(self, call: Call, targets: list[Target]) -> None:
        """Each resample has other clusters, so no one cluster's coefficient carries over."""
        terms = self.fit.fitting.terms.terms
        for variable in self.scheme.cluster_terms(self.fit.frame):
            own = [
                t.name
                for t in targets
                if t.hypothesis.coefficient is not None
                and t.terms[0] | {variable.expr.key} in terms
            ]
            if own or call.function == "predict":
                raise call.error(
                    f"{own[0] if own else 'A prediction'} belongs to one level of "
                    f"{variable.expr.label}, and each resample draws others.",
                    "Name the coefficients that all the clusters share, as in coef(x).",
                )

    def _predicted(self, call: Call) -> Quantity:
        if self.scheme.makes_null:
            raise call.error(
                "A prediction has no null hypothesis to shuffle under.",
                "For an interval, write | resample().",
            )
        (rows, offsets, names), measures = points(call, self.fit), self.measures()
        if not all(map(measures.model.basis.reaches, rows)):
            raise call.error(
                "The model cannot predict there: some of its columns are tied, and these values "
                "break the tie."
            )
        each = [measures.prediction(row, offset) for row, offset in zip(rows, offsets, strict=True)]
        return replace(combine.joined(each, names), per="item")
