"""Models in the course form: columns shuffled one by one, and replicates with mosaic's names."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.design import design
from permformula.engine.graph import Node, as_observed
from permformula.language.redraws import DRAWS, draws_in, read_draw
from permformula.language.syntax import Call, Expr, as_call
from permformula.plan.models.study import ModelStudy
from permformula.plan.models.targets import Target
from permformula.plan.naming import column_name
from permformula.plan.part import Evaluate
from permformula.schemes.sample import moved
from permformula.schemes.samplers import Permute, Replace, Sampler
from permformula.statistics import combine
from permformula.statistics.classical import chi_square_tails, f_tails
from permformula.statistics.quantity import Quantity
from permformula.statistics.regression.measures import Measures
from permformula.statistics.regression.model import Refits
from permformula.statistics.regression.shuffled import response_moved


def shuffled_columns(study: ModelStudy) -> dict[str, tuple[Sampler, list[str]]]:
    """For each `shuffle(x)`, its sampler and the variables made from it; "" is the response."""
    variables, first = study.frame.variables, study.arrangement.sample.sampler
    named = {"": variables.model.responses[0]} | {
        key: variables.terms.variables[key] for key in variables.columns
    }
    found: dict[str, tuple[Sampler, list[str]]] = {}
    for key, expr in named.items():
        for call in draws_in(expr):
            _check_draw(call, expr, study)
            kind = Replace if read_draw(call)[1] else Permute
            found.setdefault(
                call.key, (kind(first.units, next(study.context.streams)) if found else first, [])
            )[1].append(key)
    return found


def _check_draw(call: Call, variable: Expr, study: ModelStudy) -> None:
    def outside(expr: Expr) -> bool:
        if as_call(expr, *DRAWS):
            return expr is not call
        return (
            any(map(outside, expr.children))
            if expr.children
            else study.context.scope.reads_table(expr)
        )

    if outside(variable):
        raise variable.error(
            "One variable cannot mix shuffled and other columns.", "Write shuffle(x) * z."
        )
    own, shared = read_draw(call)[2].get("within"), study.context.scheme.arg("within")
    if (own and own.key) != (shared and shared.key) or (
        study.context.draws is not None and call is not study.context.scheme.step.call
    ):
        raise call.error("All the shuffles in one model need the same groups=, and no draws=.")


def with_columns_shuffled(
    study: ModelStudy, draws: dict[str, tuple[Sampler, list[str]]]
) -> ModelStudy:
    """Each column of the design is a product of what moves with each shuffle, and what stays."""
    frame, model = study.frame, study.frame.fit()[1]
    basis, refits, factors = model.basis, Refits(model), list[Node]()

    def contribution(keys: set[str]) -> Array:
        return design(
            frame.variables.terms, frame.columns, frame.cases, only=frozenset(keys)
        ).matrix[basis.kept]

    for sampler, keys in draws.values():
        refits = response_moved(model, sampler) if "" in keys else refits
        factors += [moved(sampler, contribution(set(keys)))] if any(keys) else []
    if not factors:
        return replace(study, redrawn=refits, _refits={})
    still = contribution(set(frame.columns) - {key for _, keys in draws.values() for key in keys})
    shift, scale = (
        basis.shift[basis.kept, None],
        basis.scale[basis.kept, None] * (1 if basis.root_weights is None else basis.root_weights),
    )

    def rows(*parts: Array) -> Array:
        return basis.from_columns @ ((reduce(np.multiply, parts, still) - shift) * scale)

    return replace(
        study,
        redrawn=replace(refits, basis=Node(rows, *factors, roundings=0), _fits={}),
        _refits={},
    )


def spoken_of(
    study: ModelStudy, draws: dict[str, tuple[Sampler, list[str]]]
) -> tuple[ModelStudy, Target, Quantity]:
    """A shuffled response speaks of every term, a predictor of those that hold it."""
    keys, terms = (
        {key for _, own in draws.values() for key in own},
        study.frame.variables.terms.terms,
    )
    touched = [term for term in terms if "" in keys or term & keys]
    call, targets = study.context.scheme.step.call, study.targets()
    if not touched:
        raise call.error("The model has no terms for this shuffle to test.")
    target, kind = (
        targets.of_terms(touched, 3, call),
        getattr(study.context.spec.presentation, "kind", ""),
    )
    is_sequential = kind == "anova" and touched != terms[-1:]
    if (
        len(draws) == 1
        and (keys == {""} or all(term <= keys for term in touched))
        and not is_sequential
    ):
        study = replace(study, method="manly" if "" in keys else "draper_stoneman")  # no refits
    else:
        study = with_columns_shuffled(study, draws)
    if is_sequential:
        each = [targets.of_terms([term], 1, call) for term in touched]
        sequential = partial(study.measure(call.call("anova")), study.measures())
        return (
            study,
            target,
            combine.joined([sequential(t.hypothesis) for t in each], [t.name for t in each]),
        )
    if kind == "rsquared" and len(touched) == len(terms):
        measure = study.measure(call.call("rsquared"))
        return study, target, measure(study.measures(target), target.hypothesis)
    if len(target.hypothesis.tested) == 1 and study.shuffles and kind != "anova":
        target = targets.coefficient(target.hypothesis.columns[0], call)
        return study, target, study.measures(target).coefficient(target.hypothesis, robust=False)
    measures = study.measures(target)
    return (
        study,
        target,
        measures.f(target.hypothesis, False)
        if measures.model.is_linear
        else measures.deviance(target.hypothesis),
    )


def report(study: ModelStudy, kind: str, evaluate: Evaluate) -> pd.DataFrame:
    """What mosaic shows of each fit. The study must refit, not shuffle term by term."""
    measures, targets, call = study.measures(), study.targets(), study.context.spec.statistic
    if kind == "anova":
        return _sequential(study, measures, evaluate)
    each = [targets.coefficient(column, call) for column in range(len(targets.design.names))]
    names = [column_name(target.name) for target in each]
    quantities = [measures.coefficient(target.hypothesis, robust=False) for target in each]
    if kind == "summary" and not study.context.spec.infers:
        return _coefficient_table(quantities, targets.design.names)
    terms, model, freedoms = targets.terms.terms, measures.model, {}
    if kind != "coef" and model.is_linear:
        names, quantities = [*names, "sigma"], [*quantities, measures.sigma()]
        if terms:
            whole = targets.of_terms(terms, 3, call).hypothesis
            names += ["r.squared", "F"]
            quantities += [measures.r_squared(whole), measures.f(whole, robust=False)]
            freedoms = {"numdf": len(whole.tested), "dendf": model.freedom}
    values = evaluate(combine.side_by_side([quantity.node for quantity in quantities], axis=1))
    return pd.DataFrame(values[:, :, 0], columns=names).assign(**freedoms)


def _coefficient_table(quantities: list[Quantity], names: list[str]) -> pd.DataFrame:
    every = combine.joined(quantities, names)
    assert every.error and every.classical
    value, error = (as_observed(node).ravel() for node in (every.node, every.error()))
    pvalue = 2 * every.classical()[1].min(axis=0).ravel()
    return pd.DataFrame(
        {"Estimate": value, "Std. Error": error, "t value": value / error, "pval": pvalue}, names
    )


def _sequential(study: ModelStudy, measures: Measures, evaluate: Evaluate) -> pd.DataFrame:
    targets, model = study.targets(), measures.model
    each = [
        targets.of_terms([term], 1, study.context.spec.statistic) for term in targets.terms.terms
    ]
    sums = [
        measures.sum_of_squares(hypothesis).node
        for hypothesis in (*(t.hypothesis for t in each), None)
    ]
    squares = evaluate(combine.side_by_side(sums, axis=1))[:, :, 0]
    freedoms = np.array([*(len(target.hypothesis.tested) for target in each), model.freedom])
    with np.errstate(all="ignore"):
        means = squares / freedoms
        tests = np.where(np.arange(len(sums)) < len(each), 1, np.nan)
        f = tests * means / means[:, -1:]
    columns = {
        "df": freedoms + 0 * means,
        "SS": squares,
        "MS": means,
        "F": f,
        "pval": f_tails(f, freedoms, model.freedom)[0],
    }
    if not model.is_linear:
        columns = {
            "df": columns["df"],
            "deviance": squares * tests,
            "pval": chi_square_tails(squares * tests, freedoms)[0],
        }
    sources = [*(target.name for target in each), "Residuals"] * len(squares)
    return pd.DataFrame(
        {"source": sources} | {name: values.ravel() for name, values in columns.items()}
    )
