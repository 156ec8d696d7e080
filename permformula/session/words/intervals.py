"""`confint()` of a bootstrap, a model or a test."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from permformula.arrays import Array
from permformula.data.column import numbers
from permformula.errors import FormulaError
from permformula.language.syntax import Literal, Name
from permformula.results.follow_up import NO_INTERVAL_UNDER_NULL
from permformula.results.result import Result
from permformula.session import planner
from permformula.session.coercion import as_frame, as_numbers, checked_level, one_of
from permformula.session.exchange import table_from_python
from permformula.session.indexing import matrix_rows, places
from permformula.session.model import INVERSE_LINKS, Model
from permformula.session.names import Names
from permformula.session.repeats import collected
from permformula.session.stacking import stacked
from permformula.session.values import Frame, RList, Vector, frame, labelled_matrix
from permformula.session.vocabulary import Site, word

_METHODS = {"percentile": "percentile", "quantile": "percentile", "stderr": "se", "se": "se",
            "reverse": "basic", "basic": "basic", "bca": "bca", "studentized": "studentized",
            "bootstrap-t": "studentized"}  # fmt: skip


@word("confint confint.default", ignored="margin.of.error")
def confint(
    site: Site,
    object: Any,
    parm: Vector | None = None,
    level: Array | None = None,
    method: list[str] | None = None,
    df: float | None = None,
) -> Any:
    levels = [0.95] if level is None else level.tolist()
    if parm and parm.column.kind == "number" and (parm.column.floats % 1).any():
        raise FormulaError("The second argument picks quantities.", "Write level = 0.9.")
    if isinstance(object, Model):
        ends = model_interval(object, levels[0], site.word == "confint.default")
        return matrix_rows(ends, _chosen(parm, ends.axes[0].labels or ()))
    if isinstance(object, RList) and object.kind == "test":
        return _of_test(object, level)
    table = frame({"result": object}) if isinstance(object, Vector) else as_frame(object)
    methods = dict.fromkeys(
        _METHODS.get(m) or _METHODS[one_of(m, tuple(_METHODS))] for m in method or ()
    )
    found = stacked(
        [_of_replicates(site, table, own, m, df) for m in [*methods] or [""] for own in levels]
    )
    names = Vector(found.columns["name"]).strings
    distinct = tuple(dict.fromkeys(names))
    wanted = [distinct[at] for at in _chosen(parm, distinct)]
    return found.take(
        np.array([i for own in wanted for i, name in enumerate(names) if name == own])
    )


def _chosen(parm: Vector | None, names: tuple[str, ...]) -> Array:
    wanted = places(parm, len(names), names)
    if (wanted >= len(names)).any():
        raise FormulaError("The result has no such quantity.", f"It has {', '.join(names)}.")
    return wanted


def _of_test(test: RList, level: Array | None) -> Frame:
    if (ends := test.get("conf.int")) is None:
        raise FormulaError("This test gives no interval.")
    if level is not None and as_numbers(test.get("conf.level")) != level:
        raise FormulaError("The level belongs to the test.", "Give it there: conf.level = 0.9.")
    estimate, (low, high) = test.get("estimate"), ends.column.floats
    own = dict(zip(estimate.names, estimate.column.floats, strict=True))
    return frame(own | {"lower": low, "upper": high, "level": test.get("conf.level")})


def _of_replicates(site: Site, table: Frame, level: float, method: str, df: float | None) -> Frame:
    if method == "studentized" and {"mean", "sd", "n"} <= {*table.columns} and table.repeated:
        return _bootstrap_t(site, table, level)
    if isinstance(table.source, Result) and "heads" not in table.columns and df is None:
        options = {"level": level} | ({"method": method} if method else {})
        typed = {name: Literal(site.call.span, value) for name, value in options.items()}
        return table_from_python(planner.interval(site.call, table.source, typed))
    checked_level(level, "level")
    if method in ("bca", "studentized"):
        raise FormulaError(f"A {method} interval cannot come from a do() run round by round.")
    observed, rows = _observed(site, table), []
    for name, column in table.columns.items():
        if column.kind == "number" and name not in (".row", ".index", "numdf", "dendf", "n"):
            values = column.floats[~column.missing]
            own = observed.find(name) if observed and observed.length == 1 else None
            estimate = values.mean() if own is None else own.floats[0]
            low, high = _ends(values, estimate, level, method, df or np.inf)
            row = {"name": name, "lower": low, "upper": high, "level": level}
            rows.append(frame(row | {"method": method or "percentile", "estimate": estimate}))
    if not rows:
        raise FormulaError("confint() takes the result of do(), a model or a test.")
    return stacked(rows)


def _bootstrap_t(site: Site, table: Frame, level: float) -> Frame:
    """From `do(n) * favstats(...)`, which keeps each resample's mean and standard deviation."""
    if (observed := _observed(site, table)) is None:
        raise FormulaError("A bootstrap-t interval needs resamples of one table.")
    mean, sd = observed.column("mean").floats, observed.column("sd").floats
    means, sds = table.column("mean").floats, table.column("sd").floats
    low, high = mean - sd * np.nanquantile((means - mean) / sds, [(1 + level) / 2, (1 - level) / 2])
    ends = {"name": "mean", "lower": low, "upper": high, "level": level}
    return frame(ends | {"method": "studentized", "estimate": mean})


def _observed(site: Site, table: Frame) -> Frame | None:
    """The body of the `do`, with the data held still. A simulation has no observed value."""
    if not table.repeated:
        return None
    repeated, interpreter = table.repeated, site.interpreter
    now, held = [(names, names.own) for names, _ in repeated.then], set[str]()
    draws, interpreter.held_still = interpreter.draws, held
    try:
        for names, own in repeated.then:  # the data may have changed since
            names.own = dict(own)
        value = interpreter.value(repeated.body, Names(repeated.names))
    finally:
        interpreter.held_still = None
        for names, own in now:
            names.own = own
    if held == {"shuffle"}:
        raise FormulaError(*NO_INTERVAL_UNDER_NULL)
    return collected([value], repeated.body) if interpreter.draws == draws else None


def _ends(values: Array, estimate: float, level: float, method: str, df: float) -> Array:
    tails = np.array([1 - level, 1 + level]) / 2
    if method == "se":
        return estimate + scipy.stats.t.ppf(tails, df) * values.std(ddof=1)
    ends = np.quantile(values, tails)
    return 2 * estimate - ends[::-1] if method == "basic" else ends


def model_interval(model: Model, level: float, is_wald: bool) -> Vector:
    errors = model.standard_errors_at(np.eye(len(model.coefficients)))
    z = model.critical_value(level)
    ends = model.coefficients[:, None] + np.outer(errors, [-z, z])
    if model.family != "gaussian" and not is_wald:
        for i in np.flatnonzero(~np.isnan(model.coefficients)):
            ends[i] = [_profile_end(model, int(i), end, z) for end in ends[i]]
    headings = [f"{50 * (1 + sign * level):.4g} %" for sign in (-1, 1)]
    return labelled_matrix(ends, model.names, headings)


def _profile_end(model: Model, which: int, start: float, z: float) -> float:
    """The profile likelihood limit: held there, a coefficient raises the deviance by z squared."""
    span, points = model.call.span, model.matrix
    free = [i for i in np.flatnonzero(~np.isnan(model.coefficients)) if i != which]
    columns = {f"#{i}": numbers(points[:, i]) for i in free}
    offset = model.call.call("offset", Name(span, "#offset"))
    terms = offset.call("+", Literal(span, 0.0), *(Name(span, f"#{i}") for i in free), offset)

    def excess(value: float) -> float:
        held = value * points[:, which] + model.offset(model.columns)
        refit = model.with_terms(terms, columns | {"#offset": numbers(held)})
        deviance = (
            refit.deviance if free else model.deviances(INVERSE_LINKS[model.family](held)).sum()
        )
        return np.sqrt(max(deviance - model.deviance, 0)) - z

    reach = start - model.coefficients[which]
    try:
        return scipy.optimize.newton(excess, start, x1=start + reach / 10, tol=abs(reach) * 1e-7)
    except (RuntimeError, FormulaError):  # the data set no limit on this side
        return np.nan
