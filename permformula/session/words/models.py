"""Saved models, and what can be asked of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.data.column import numbers
from permformula.errors import FormulaError
from permformula.language.syntax import Call, Expr, Literal, Name, is_dot
from permformula.session.coercion import needed, one_of
from permformula.session.model import MEANS, Model, fitted_model
from permformula.session.printing import figure, printed
from permformula.session.values import (
    Axis,
    Bundle,
    Formula,
    Frame,
    Vector,
    bundle,
    frame,
    labelled_matrix,
    matrix,
    named,
    vector,
)
from permformula.session.vocabulary import Dots, Site, matched, word


def as_model(value: Any) -> Model:
    if not isinstance(value, Model):
        raise needed("a model, such as lm(y ~ x, data = D)", value)
    return value


def _arguments(call: Call) -> dict[str, Expr]:
    family = ["family"] if call.function == "glm" else []
    return matched(call, ["formula", *family, "data", "subset", "weights", "offset"])[0]


@word("lm aov glm")
def fit(site: Site, dots: Dots) -> Model:
    given = _arguments(site.call)
    if "formula" not in given:
        raise site.call.error(f"{site.word}() lacks a formula.", "Write lm(y ~ x, data = D).")
    return fitted_model(site, given)


@word("relm")
def refit(site: Site, model: Any) -> Model:
    return as_model(model).redrawn(site)


@word("coef coefficients")
def coefficients(object: Any) -> Any:
    if isinstance(object, Bundle):
        return object.get("coefficients")
    return vector(as_model(object).coefficients, object.design[1])


@word("fitted fitted.values")
def fitted(object: Any) -> Vector:
    return as_model(object).by_row(object.fitted)


@word("resid residuals")
def residuals(object: Any, type: str = "deviance") -> Vector:
    model = as_model(object)
    raw, kind = model.response - model.fitted, one_of(type, ("deviance", "pearson", "response"))
    if kind == "pearson":
        raw = raw * np.sqrt(model.weights / model.variances)
    elif kind == "deviance" and model.family != "gaussian":
        raw = np.sign(raw) * np.sqrt(model.deviances(model.fitted))
    return model.by_row(raw)


@word("hatvalues rstandard rstudent cooks.distance")
def influence(site: Site, model: Any) -> Vector:
    own = as_model(model)
    kind = "pearson" if site.word == "cooks.distance" or own.family == "gaussian" else "deviance"
    standard = residuals(own, kind).column.floats / np.sqrt(own.dispersion * (1 - own.leverages))
    if site.word == "rstudent" and own.family != "gaussian":
        raise FormulaError("rstudent() takes a linear model.", "Use rstandard().")
    found = {
        "hatvalues": own.leverages,
        "rstandard": standard,
        "rstudent": standard * np.sqrt((own.freedom - 1) / (own.freedom - standard**2)),
        "cooks.distance": standard**2 * own.leverages / (1 - own.leverages) / own.rank,
    }
    return own.by_row(found[site.word])


_MEASURES = {
    "rsquared": lambda m: m.fit["r.squared"],
    "sigma": lambda m: m.fit["sigma"],
    "deviance": lambda m: m.deviance,
    "df.residual": lambda m: m.freedom,
    "nobs": lambda m: len(m.rows),
    "logLik": lambda m: m.log_likelihood,
    "AIC": lambda m: m.criterion(),
    "BIC": lambda m: m.criterion(np.log(len(m.rows))),
    "formula": lambda m: m.formula,
    "model.frame": lambda m: frame(m.columns),
    "model.matrix": lambda m: matrix(
        m.design[0], [Axis(len(m.rows)), Axis(len(m.design[1]), tuple(m.design[1]))]
    ),
    "vcov": lambda m: labelled_matrix(m.dispersion * m.root @ m.root.T, m.design[1], m.design[1]),
}


@word(" ".join(_MEASURES))
def measure(site: Site, object: Any) -> Any:
    return _MEASURES[site.word](as_model(object))


def _quantile(model: Model, level: float) -> float:
    from scipy import stats

    if not 0 < level < 1:
        raise FormulaError("level is between 0 and 1.", "For 95%, write 0.95.")
    law = stats.t(model.freedom) if model.family == "gaussian" else stats.norm
    return law.ppf((1 + level) / 2)


@word("predict")
def predict(
    site: Site,
    object: Any,
    newdata: Frame | None = None,
    interval: str = "none",
    level: float = 0.95,
    type: str = "link",
    se_fit: bool = False,
) -> Any:
    model = as_model(object)
    if newdata is None:
        points, linear, names = model.design[0], model.linear, model.by_row(model.linear).names
    else:
        points, offset = model.at(site, newdata)
        linear = points @ np.nan_to_num(model.coefficients) + offset
        names = newdata.row_names or tuple(map(str, range(1, newdata.length + 1)))
    scaled = MEANS[model.family if one_of(type, ("link", "response")) == "response" else "gaussian"]
    kind, values, errors = (
        one_of(interval, ("none", "confidence", "prediction")),
        scaled(linear),
        model.errors_at(points),
    )
    found = vector(values, names)
    if kind == "prediction" and model.family != "gaussian":
        raise FormulaError("Only a linear model has prediction intervals.")
    if kind != "none":
        reach = _quantile(model, level) * np.sqrt(
            errors**2 + model.dispersion * (kind == "prediction")
        )
        ends = scaled(linear[:, None] + np.outer(reach, [0, -1, 1]))
        found = labelled_matrix(ends, names or (), ["fit", "lwr", "upr"])
    if not se_fit:
        return found
    slopes = 1.0
    if scaled is not MEANS["gaussian"]:
        slopes = values * (1 - values) if model.family == "binomial" else values
    return bundle({"fit": found, "se.fit": vector(errors * slopes, names), "df": model.freedom})


def model_interval(model: Model, level: float, is_wald: bool) -> Vector:
    errors = model.errors_at(np.eye(len(model.coefficients)))
    z = _quantile(model, level)
    ends = model.coefficients[:, None] + np.outer(errors, [-z, z])
    if model.family != "gaussian" and not is_wald:
        for i in np.flatnonzero(~np.isnan(model.coefficients)):
            ends[i] = [_profile_end(model, int(i), end, z) for end in ends[i]]
    headings = [f"{50 * (1 + sign * level):.4g} %" for sign in (-1, 1)]
    return labelled_matrix(ends, model.design[1], headings)


def _profile_end(model: Model, which: int, start: float, z: float) -> float:
    """The profile likelihood limit: held there, a coefficient raises the deviance by z squared."""
    from scipy.optimize import newton

    span, points = model.call.span, model.design[0]
    free = [i for i in np.flatnonzero(~np.isnan(model.coefficients)) if i != which]
    columns = model.columns | {f"#{i}": numbers(points[:, i]) for i in free}
    offset = model.call.call("offset", Name(span, "#offset"))
    terms = offset.call("+", Literal(span, 0.0), *(Name(span, f"#{i}") for i in free), offset)
    call = replace(model.call, args=(terms.call("~", model.call.args[0].children[0], terms),))

    def excess(value: float) -> float:
        held = value * points[:, which] + model.offset(model.columns)
        refit = replace(model, call=call, columns=columns | {"#offset": numbers(held)})
        deviance = refit.deviance if free else model.deviances(MEANS[model.family](held)).sum()
        return np.sqrt(max(deviance - model.deviance, 0)) - z

    reach = start - model.coefficients[which]
    try:
        return newton(excess, start, x1=start + reach / 10, tol=abs(reach) * 1e-7)
    except (RuntimeError, FormulaError):  # the data set no limit on this side
        return np.nan


def model_summary(model: Model) -> Bundle:
    from scipy import stats

    parts: dict[str, Any] = {
        "coefficients": model.coefficient_table(),
        "residuals": residuals(model, "pearson" if model.family == "gaussian" else "deviance"),
        "df": [model.rank, model.freedom, len(model.coefficients)],
    }
    if model.family == "gaussian":
        fit = model.fit
        adjusted = 1 - (1 - fit["r.squared"]) * (
            model.freedom + model.rank - model.terms.intercept
        ) / np.float64(model.freedom)
        parts |= {"sigma": fit["sigma"], "r.squared": fit["r.squared"], "adj.r.squared": adjusted}
        lines = [
            f"Residual standard error: {figure(fit['sigma'], 4)} on {model.freedom} degrees of "
            "freedom"
        ]
        if "F" in fit:
            parts["fstatistic"] = named(
                {"value": fit["F"], "numdf": fit["numdf"], "dendf": fit["dendf"]}
            )
            pvalue = stats.f.sf(fit["F"], fit["numdf"], fit["dendf"])
            lines += [
                f"Multiple R-squared: {figure(fit['r.squared'], 4)}, Adjusted R-squared: "
                f"{figure(adjusted, 4)}",
                f"F-statistic: {figure(fit['F'], 4)} on {fit['numdf']} and {fit['dendf']} DF, "
                f"p-value: {figure(pvalue, 4)}",
            ]
    else:
        parts |= {
            "deviance": model.deviance,
            "null.deviance": model.null_deviance,
            "aic": model.criterion(),
        }
        lines = [
            f"    Null deviance: {figure(model.null_deviance, 5)} on "
            f"{len(model.rows) - model.terms.intercept} degrees of freedom",
            f"Residual deviance: {figure(model.deviance, 5)} on {model.freedom} degrees of freedom",
            f"AIC: {figure(parts['aic'], 5)}",
        ]
    return bundle(
        parts,
        "summary",
        lambda: "\n".join(["Coefficients:", printed(parts["coefficients"], 4), "", *lines]),
    )


@word("augment")
def augment(site: Site, x: Any) -> Frame:
    model = as_model(x)
    own = {".fitted": model.linear, ".resid": residuals(model), ".hat": model.leverages}
    own |= {
        ".cooksd": site.apply("cooks.distance", model),
        ".std.resid": site.apply("rstandard", model),
    }
    return frame(model.columns | own)


@word("glance")
def glance(x: Any) -> Frame:
    from scipy import stats

    model = as_model(x)
    own: dict[str, Any] = {"null.deviance": model.null_deviance}
    if model.family == "gaussian" and "F" in (fit := model.fit):
        summary = model_summary(model)
        own = {name: summary.get(name) for name in ("r.squared", "adj.r.squared", "sigma")}
        own |= {
            "statistic": fit["F"],
            "p.value": stats.f.sf(fit["F"], fit["numdf"], fit["dendf"]),
            "df": fit["numdf"],
        }
    return frame(
        own
        | {
            name: _MEASURES[name](model)
            for name in ("logLik", "AIC", "BIC", "deviance", "df.residual", "nobs")
        }
    )


@word("update")
def update(
    site: Site, object: Any, formula: Formula | None = None, data: Expr | None = None
) -> Model:
    """In the new formula, a dot stands for that side of the old one."""
    model = as_model(object)
    sides = list(model.formula.expr.args)
    if formula:

        def filled(expr: Expr, old: Expr) -> Expr:
            if is_dot(expr):
                return old if old is sides[0] else old.call("(", old)
            return expr.mapped(lambda part: filled(part, old)) if isinstance(expr, Call) else expr

        new = [Name(site.call.span, "."), *formula.expr.args][-2:]
        sides = [filled(*pair) for pair in zip(new, sides, strict=True)]
    given = _arguments(model.written) | {"formula": site.call.call("~", *sides)}
    given["data"] = data or site.known(model.table, "data")
    return fitted_model(replace(site, call=site.call.call(model.written.function, **given)), given)
