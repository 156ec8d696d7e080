"""What mosaic shows of a fitted model, which is more than a line tests."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.course.naming import column_name
from permformula.engine.graph import Node, as_observed
from permformula.plan.analysis import Analysis
from permformula.plan.measures import Refitting
from permformula.statistics import combine
from permformula.statistics.classical import chi_square_tails, f_tails
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.basis import Hypothesis
from permformula.statistics.regression.measures import Measures

Evaluate = Callable[[Node], Array]  # on the resamples, or on the observed data
WHOLE_FITS = ("lm", "coef", "anova", "summary")


def has_report(analysis: Analysis) -> bool:
    presentation = analysis.question.spec.presentation
    return bool(
        presentation and analysis.question.statistic.measures and presentation.kind in WHOLE_FITS
    )


def report(analysis: Analysis, evaluate: Evaluate) -> pd.DataFrame:
    spec, measure = analysis.question.spec, analysis.question.statistic.measures[0]
    assert spec.presentation
    refitting, kind = analysis.refitting(measure), spec.presentation.kind
    if kind == "anova":
        return _sequential(refitting, evaluate)
    measures, targets = refitting.measures(), refitting.fit.targets
    each = [targets.coefficient(column, measure.call) for column in targets.design.shown]
    quantities = [measures.coefficient(target.hypothesis, robust=False) for target in each]
    if kind == "summary" and not spec.infers:
        return _coefficient_table(quantities, [target.name for target in each])
    nodes = [
        (column_name(target.name), own.node) for target, own in zip(each, quantities, strict=True)
    ]
    freedoms = {}
    if kind != "coef" and measures.model.is_linear:
        nodes.append(("sigma", measures.sigma().node))
        if targets.terms.terms:
            whole = targets.whole(measure.call).hypothesis
            nodes += [
                ("r.squared", measures.r_squared(whole).node),
                ("F", measures.f(whole, robust=False).node),
            ]
            counts = _freedoms(measures, [whole], evaluate).T
            freedoms = dict(zip(("numdf", "dendf"), counts, strict=True))
    values = evaluate(combine.side_by_side([node for _, node in nodes], axis=1))
    return pd.DataFrame(values[:, :, 0], columns=[name for name, _ in nodes]).assign(**freedoms)


def _freedoms(measures: Measures, each: list[Hypothesis], evaluate: Evaluate) -> Array:
    """Of each hypothesis and of the residuals, by resamples: one may lack rows, or a level."""
    counts = [
        *(measures.tested_rank(measures.refits, own) for own in each),
        measures.refits.freedom,
    ]
    nodes = [Node(np.add, count, np.zeros((1, 1, 1))) for count in counts]  # some are constants
    return np.nan_to_num(evaluate(combine.side_by_side(nodes, axis=1))[:, :, 0]).round().astype(int)


def _coefficient_table(quantities: list[Quantity], names: list[str]) -> pd.DataFrame:
    every = combine.joined(quantities, names)
    assert every.error and every.classical
    value, error = (as_observed(node).ravel() for node in (every.node, every.error()))
    pvalue = 2 * every.classical()[1].min(axis=0).ravel()
    columns = {"Estimate": value, "Std. Error": error, "t value": value / error, "pval": pvalue}
    return pd.DataFrame(columns, names)


def _sequential(refitting: Refitting, evaluate: Evaluate) -> pd.DataFrame:
    measures, targets = refitting.measures(), refitting.fit.targets
    each = [
        targets.of_terms([term], 1, refitting.scheme.statistic.expr) for term in targets.terms.terms
    ]
    sums = [measures.sum_of_squares(own).node for own in (*(t.hypothesis for t in each), None)]
    squares = evaluate(combine.side_by_side(sums, axis=1))[:, :, 0]
    freedoms = _freedoms(measures, [t.hypothesis for t in each], evaluate) * 1.0
    tests = np.where(np.arange(len(sums)) < len(each), 1, np.nan)
    with np.errstate(all="ignore"):
        means = squares / freedoms
        f = tests * means / means[:, -1:]
    if measures.model.is_linear:
        columns = {
            "SS": squares,
            "MS": means,
            "F": f,
            "pval": f_tails(f, freedoms, freedoms[:, -1:])[0],
        }
    else:
        columns = {
            "deviance": squares * tests,
            "pval": chi_square_tails(squares * tests, freedoms)[0],
        }
    sources = [*(target.name for target in each), "Residuals"] * len(squares)
    return pd.DataFrame(
        {"source": sources, "df": freedoms.ravel()}
        | {name: own.ravel() for name, own in columns.items()}
    )
