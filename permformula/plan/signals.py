"""Responses that are a signal: `adjust("cluster")` and `adjust("tfce")`."""

from __future__ import annotations

import numpy as np
import pandas as pd

from permformula.errors import big, listing
from permformula.inference.clusters import ClusterMass, Enhanced, Signal, chain
from permformula.inference.exact import listed, outcomes
from permformula.inference.options import ALONG_SIGNALS
from permformula.inference.tails import side_of
from permformula.plan.analysis import Analysis
from permformula.plan.distances import is_reordered
from permformula.plan.question import Question


def is_along_signal(question: Question) -> bool:
    return question.test is not None and question.test.adjustment in ALONG_SIGNALS


def check_signal(analysis: Analysis) -> None:
    """A signal's columns have the same rows and the same resamples."""
    question, frame = analysis.question, analysis.frame
    step, names = question.spec.steps["adjust"], question.statistic.names
    assert question.test
    if len(names) < 2:
        raise step.call.error(
            "This adjustment is for a signal, which takes several columns.",
            "Put each time point in a column, and write t(.) for them all.",
        )
    if not question.scheme.makes_null:
        raise step.call.error(
            "A signal is tested by shuffles or sign flips.",
            "Write t(.) ~ g | shuffle(), or t(.) | flip() for one sample.",
        )
    if question.interval:
        raise step.call.error(
            "A test of a signal gives no interval.", "Ask for confint() in a formula of its own."
        )
    if frame.among:
        every = frame.among[0]
        gaps = np.isnan(every[question.statistic.several[0]].values)
        lacking = np.flatnonzero(gaps[~gaps.all(axis=1)].sum(axis=0))
        raise step.call.error(
            "A signal must be complete, but values are missing in "
            f"{listing((names[c] for c in lacking), most=5)}.",
            "Fill the gaps, or leave those rows out with where().",
        )
    adjacency = question.test.adjacency
    if adjacency is not None and adjacency.shape != (len(names), len(names)):
        raise step.args["adjacency"].error(
            f"The adjacency is {adjacency.shape[0]:,} by {adjacency.shape[1]:,}, "
            f"but the signal has {len(names):,} columns.",
            "It needs a row and a column for each, in the table's order. A dot stands for every "
            "numeric column that the formula does not name.",
        )
    given = frame.scope.env.get(step.args["adjacency"].label) if adjacency is not None else None
    if isinstance(given, pd.DataFrame) and any(is_reordered(own, names) for own in given.axes):
        name = step.args["adjacency"].label
        raise step.args["adjacency"].error(
            f"The labels of {name} are the signal's columns, but in another order.",
            f"Put it in the table's order: {name}.loc[columns, columns].",
        )
    if analysis.wants_exact and not listed(analysis.sampler):
        raise question.scheme.call.error(
            f"There are {big(outcomes(analysis.sampler))} arrangements: too many to go through.",
            f"Write {question.scheme.verb}(10000).",
        )


def signals(analysis: Analysis) -> list[Signal]:
    """One for each item of the statistic, such as the terms of a model."""
    test = analysis.question.test
    trial = analysis.trial
    step = analysis.question.spec.steps["adjust"]
    assert test
    quantity, items = trial.quantity, len(trial.quantity.items)
    classical = _classical_points(analysis)
    centre = trial.per_row(0.0) if quantity.is_size or classical else trial.centre
    if quantity.is_ratio or np.isnan(centre).any():
        raise step.call.error(
            "Clusters need a statistic that lies around a known value where there is no effect.",
            "Write t(.), F(.), or a difference such as mean(.) ~ g.",
        )
    if quantity.is_size and test.alternative == "less":
        raise step.call.error(
            "This statistic is never below 0, so it has no clusters on the lower side.",
            'Remove "less", or write t() for an effect with a sign.',
        )
    thresholds = classical if test.threshold is None else [test.threshold] * items
    if test.adjustment == "cluster" and not thresholds:
        raise step.call.error(
            "This statistic has no classical 5% point to serve as the threshold of a cluster.",
            'Write t(.) or F(.), or give one in its own units: adjust("cluster", threshold=0.5).',
        )
    adjacency = chain(len(analysis.columns)) if test.adjacency is None else test.adjacency
    found: list[Signal] = []
    for item in range(items):
        own = slice(item, None, items)
        side = side_of(trial, test)
        parts = trial.observed[own], trial.tolerance[own], centre[own], side, adjacency
        is_enhanced = test.adjustment == "tfce"
        found.append(Enhanced(*parts) if is_enhanced else ClusterMass(*parts, thresholds[item]))
    return found


def _classical_points(analysis: Analysis) -> list[float]:
    """Two-sided, at 5%. They depend on the design alone, so Welch's t gets that of Student's."""
    from scipy.special import chdtri, fdtri

    statistic, cases = analysis.question.statistic, analysis.frame.cases
    if statistic.measures:
        if not statistic.is_just("t", "F", "anova", "deviance"):
            return []
        refitting, points = analysis.refitting(statistic.measures[0]), []
        for target in analysis.targets:
            model, rank = refitting.measures(target).model, len(target.hypothesis.tested)
            points.append(
                fdtri(rank, model.freedom, 0.95) if model.is_linear else chdtri(rank, 0.05)
            )
        return [point**0.5 for point in points] if statistic.is_just("t") else points
    if not statistic.is_just("t", "F", "cor"):
        return []
    groups = statistic.grouping(analysis.frame)[1]
    if blocks := analysis.inputs(statistic.summaries[0]).blocks:
        cases = len(blocks.codes) - len(blocks.sizes) + 1  # each block's mean is taken out
    if statistic.is_just("t"):
        return [fdtri(1, cases - groups, 0.95) ** 0.5]
    if statistic.is_just("F"):
        return [fdtri(groups - 1, cases - groups, 0.95)]
    if statistic.is_just("cor") and statistic.summaries[0].options["method"] != "kendall":
        return [(1 + (cases - 2) / fdtri(1, cases - 2, 0.95)) ** -0.5]
    return []
