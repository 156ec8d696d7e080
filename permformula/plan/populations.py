"""What a pilot table says about the population that a future study would draw on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.data.frame import Frame
from permformula.data.variables import Variable
from permformula.language.spec import Step
from permformula.language.syntax import Expr
from permformula.plan.analysis import Analysis
from permformula.plan.distances import Sites
from permformula.plan.schemes.shuffle import unranked
from permformula.plan.statistic import Statistic
from permformula.records import record

_NO_VARIATION = "The pilot has no variation about its fit to simulate from."
_FROM_NULL = "distance from the null value"


@record
class Population:
    """A row's mean is `base + (null + effect) * direction`; for a glm, its linear predictor is."""

    base: Array  # for each row of the pilot, with the pilot's own effect taken out
    direction: Array
    effect: str  # what the effect is, in words
    keys: list[Array]  # a study's rows spread evenly over these; the last one matters most
    errors: Array | None = None  # drawn with replacement
    spreads: Array | None = None  # multiply each row's errors
    law: str = "errors"  # or "shares", "binomial" or "poisson"
    groups: Array | None = None  # where no other column varies from row to row
    is_ranked: bool = False
    is_correlation: bool = False  # the effect is one; the direction has the errors' spread
    null: float = 0.0  # effects are counted from here

    @property
    def has_one_design(self) -> bool:
        return self.groups is not None

    def design(self, size: int, rng: np.random.Generator) -> Array:
        """A systematic sample of the pilot's rows, which keeps its shares."""
        count = len(self.base)
        order = np.lexsort([rng.random(count), *self.keys])
        start = 0.5 if self.has_one_design else rng.random()
        return order[((np.arange(size) + start) * count / size).astype(np.int64).clip(0, count - 1)]

    def responses(self, rows: Array, effects: Array, runs: int, rng: np.random.Generator) -> Array:
        """Effects and then runs, by rows."""
        effects = self.null + effects
        if self.is_correlation:
            effects = effects / np.sqrt(1 - effects**2)
        means = (self.base[rows] + effects[:, None] * self.direction[rows])[:, None]
        shape = (runs, len(rows))
        if self.law == "poisson":
            values = rng.poisson(np.exp(means), (len(effects), *shape)) * 1.0
        elif self.law == "binomial":
            values = (rng.logistic(size=shape) < means) * 1.0
        elif self.law == "shares":
            values = (rng.random(shape) < means) * 1.0
        else:
            assert self.errors is not None and self.spreads is not None
            values = means + self.spreads[rows] * rng.choice(self.errors, shape)
        if self.is_ranked:
            from scipy.stats import rankdata

            values = rankdata(values, axis=2)
        return values.reshape(-1, len(rows))

    def check(self, effects: Array, size: int, step: Step) -> None:
        effects = self.null + effects
        means = self.base + np.array([[effects.min()], [effects.max()]]) * self.direction
        if self.law == "shares" and not 0 <= means.min() <= means.max() <= 1:
            raise step.args["effect"].error(
                f"The first group's share is {self.base[0]:.3g}, so this effect would take "
                "another's outside 0 to 1."
            )
        if self.is_correlation and np.abs(effects).max() >= 1:
            raise step.args["effect"].error("This effect takes the correlation outside -1 to 1.")
        if self.law == "poisson" and means.max() > 30:
            raise step.args["effect"].error("This effect would make counts of over 10 trillion.")
        if self.groups is not None:
            drawn = self.groups[self.design(size, np.random.default_rng(0))]
            if np.bincount(drawn, minlength=self.groups.max() + 1).min() < 2:
                raise step.call.error(f"A study of {size} rows leaves a group fewer than two.")


def population_of(analysis: Analysis, place: Expr) -> Population:
    statistic, frame = analysis.question.statistic, analysis.frame.case_by_case(place)
    found = None
    if statistic.lone and _is_plain(statistic.variables[0], frame):
        if not statistic.measures:
            found = _of_columns(analysis, frame, place)
        elif statistic.is_just("t", "coef", "F", "anova", "deviance"):
            found = _of_model(replace(analysis, frame=frame), place)
    if not found:
        raise place.error(
            "power() cannot tell how an effect would move this statistic.",
            "It takes a mean, median, t, F, mean rank, slope, correlation or coefficient, or the "
            "proportions of groups.",
        )
    if found.errors is not None and np.ptp(found.errors) <= 1e-12 * np.abs(found.errors).max():
        raise place.error(_NO_VARIATION)
    stated = (own.options.get("mu") for own in statistic.summaries)
    if not (null := analysis.question.null or next(stated, None)):
        return found
    if found.is_correlation and statistic.summaries[0].options["method"] != "pearson":
        raise place.error("In power(), a null value other than 0 is for Pearson's correlation.")
    if found.effect == _FROM_NULL:
        return replace(found, null=null)
    return replace(found, null=null, effect=f"{found.effect}, less the null value of {null:g}")


def _is_plain(response: Variable, frame: Frame) -> bool:
    """Whether each row has a value of its own; or one column is the ranks of such values."""
    if isinstance(response, Sites) or (response.scores and response.is_several):
        return False
    if call := response.scores.get(0):
        return not call.keywords and Variable(call.args).is_rowwise(frame.scope)
    return response.is_rowwise(frame.scope)


def _of_columns(analysis: Analysis, frame: Frame, place: Expr) -> Population | None:
    statistic, quantity = analysis.question.statistic, analysis.measured
    if (
        len(statistic.responses) > 1
        or statistic.weights
        or frame[statistic.responses[0]].has_levels
    ):
        return None
    y, (labels, groups) = unranked(frame, statistic), statistic.grouping(frame)
    if statistic.x:
        return _of_line(statistic, y, frame[statistic.x].floats)
    by_means = statistic.is_just("mean", "t", "F", "prop")
    if not by_means and not (quantity.is_location or statistic.is_just("median")):
        return None
    is_binary = np.isin(y, (0, 1)).all() and not statistic.is_ranked
    if groups == 1 and (is_binary or statistic.is_ranked):
        return None
    sizes = np.bincount(labels)
    means = np.bincount(labels, y) / sizes
    direction, effect = _pattern(means, frame[statistic.groups].levels if statistic.groups else ())
    if is_binary:
        if not 0 < y.mean() < 1:
            raise place.error(_NO_VARIATION)
        base = np.full(len(y), means[direction.argmin()])
        return Population(base, direction[labels], effect, [labels], law="shares", groups=labels)
    residuals = y - means[labels]
    variances = np.bincount(labels, residuals**2) / (sizes - 1)
    if by_means and not statistic.is_ranked and (variances > 0).all():
        # Each group keeps its own spread. The shape of the errors is learnt from all of them.
        spreads = np.sqrt(variances)[labels]
        errors = residuals / spreads * np.sqrt(sizes / (sizes - 1))[labels]
    else:
        spreads, errors = np.ones(len(y)), residuals * np.sqrt(len(y) / max(len(y) - groups, 1))
    if groups == 1 and not by_means:  # its statistic is then 0 on the errors
        errors = (y - analysis.trial.observed[0]) * np.sqrt(len(y) / max(len(y) - 1, 1))
    found = Population(np.zeros(len(y)), direction[labels], effect, [labels], errors, spreads)
    return replace(found, groups=labels, is_ranked=statistic.is_ranked)


def _pattern(means: Array, names: tuple[str, ...]) -> tuple[Array, str]:
    """What an effect of 1 adds to each group, and that in words."""
    if len(means) == 1:
        return np.ones(1), _FROM_NULL
    if len(means) == 2:
        return np.arange(2.0), f"difference, {names[1]} minus {names[0]}"
    if not np.ptp(means):
        return np.linspace(0, 1, len(means)), "gap between the first group and the last"
    words = "gap between the lowest and highest groups, the others placed as in the pilot"
    return (means - means.min()) / np.ptp(means), words


def _of_line(statistic: Statistic, y: Array, x: Array) -> Population | None:
    if not statistic.is_just("slope", "cor") or statistic.is_ranked:
        return None
    x, count = x - x.mean(), len(x)
    errors = (y - y.mean() - x * (x @ y) / (x @ x)) * np.sqrt(count / max(count - 2, 1))
    found = Population(np.zeros(count), x, "slope", [x], errors, np.ones(count))
    if statistic.is_just("slope"):
        return found
    direction = x * errors.std() / x.std()
    return replace(found, direction=direction, effect="Pearson correlation", is_correlation=True)


def _of_model(analysis: Analysis, place: Expr) -> Population:
    measure, (target,) = analysis.question.statistic.measures[0], analysis.targets
    fitting, refitting = measure.fitting, analysis.refitting(measure)
    fit, family = refitting.fit, fitting.model.family
    if len(target.hypothesis.columns) > 1:
        raise place.error(
            f"The effect is one coefficient, and {target.name} has several.",
            "Name one of them, or write F(y) ~ g for groups alone.",
        )
    if family != "gaussian" and (fitting.weights or fitting.failures):
        raise place.error("In power(), a glm needs a row for each case, with no weights.")
    matrix, column, model = fit.design.matrix, target.hypothesis.columns[0], fit.regression
    direction, offset = matrix[column], fitting.offset(fit.frame)
    # The reference group, or else the average row, stays as it is in the pilot.
    direction = (
        direction
        if np.isin(direction, (0, 1)).all()
        else direction - direction.mean() * fitting.terms.intercept
    )
    keys = [direction, *(own.values for own in fit.columns.values() if own.has_levels)]
    own = fit.targets.coefficient(column, place).hypothesis
    if abs(own.tested[0] @ target.hypothesis.tested[0]) < 1 - 1e-9:
        raise place.error(
            f"The effect is one coefficient, but this test of {target.name} also responds to "
            "those of other terms.",
            f"Write t({target.name}), or leave out the terms that contain it or follow it.",
        )
    estimate = refitting.measures().observed(own, False)[0].item()
    words = f"coefficient of {fit.design.names[column]}"
    if family != "gaussian":
        if not np.isfinite(estimate):
            raise place.error("The pilot's fit is infinite, so there is nothing to simulate from.")
        fitted = model.coordinates[0] @ model.basis.rows + offset
        return Population(fitted - estimate * direction, direction, words, keys, law=family)
    roots = np.ones(model.cases) if model.basis.root_weights is None else model.basis.root_weights
    errors = model.residuals[0] / model.units[0] * (model.unexplained[0] > 0)
    fitted = fit.frame.matrix(fitting.response)[0] - errors / roots
    errors = (errors - errors.mean()) * np.sqrt(model.cases / model.freedom)
    return Population(fitted - estimate * direction, direction, words, keys, errors, 1 / roots)
