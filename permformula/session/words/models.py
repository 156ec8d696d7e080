"""Saved models, and what can be asked of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from permformula.errors import FormulaError
from permformula.language.syntax import Call, Expr, Name, is_dot
from permformula.session.coercion import needed, one_of
from permformula.session.fitting import fitted_model
from permformula.session.model import Model
from permformula.session.printing import figure, printed
from permformula.session.values import (
    Axis,
    Formula,
    Frame,
    RList,
    Vector,
    frame,
    labelled_matrix,
    matrix,
    named,
    rlist,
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
    if isinstance(object, RList):
        return object.get("coefficients")
    return vector(as_model(object).coefficients, object.names)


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
        "rstudent": standard * np.sqrt((own.df_residual - 1) / (own.df_residual - standard**2)),
        "cooks.distance": standard**2 * own.leverages / (1 - own.leverages) / own.rank,
    }
    return own.by_row(found[site.word])


_MEASURES = {
    "rsquared": lambda m: m.fit["r.squared"],
    "sigma": lambda m: m.fit["sigma"],
    "deviance": lambda m: m.deviance,
    "df.residual": lambda m: m.df_residual,
    "nobs": lambda m: len(m.rows),
    "logLik": lambda m: m.log_likelihood,
    "AIC": lambda m: m.aic(),
    "BIC": lambda m: m.aic(np.log(len(m.rows))),
    "formula": lambda m: m.formula,
    "model.frame": lambda m: frame(m.columns),
    "model.matrix": lambda m: matrix(
        m.matrix, [Axis(len(m.rows)), Axis(len(m.names), tuple(m.names))]
    ),
    "vcov": lambda m: labelled_matrix(
        m.dispersion * m.covariance_root @ m.covariance_root.T, m.names, m.names
    ),
}


@word(" ".join(_MEASURES))
def measure(site: Site, object: Any) -> Any:
    return _MEASURES[site.word](as_model(object))


def model_summary(model: Model) -> RList:
    is_linear = model.family == "gaussian"
    parts, lines = _linear_summary(model) if is_linear else _glm_summary(model)
    table = model.coefficient_table()
    shared = {
        "coefficients": table,
        "residuals": residuals(model, "pearson" if is_linear else "deviance"),
        "df": [model.rank, model.df_residual, len(model.coefficients)],
    }
    return rlist(
        shared | parts,
        "summary",
        lambda: "\n".join(["Coefficients:", printed(table, 4), "", *lines]),
    )


def _linear_summary(model: Model) -> tuple[dict[str, Any], list[str]]:
    fit, df = model.fit, model.df_residual
    sigma, share = fit["sigma"], fit["r.squared"]
    adjusted = 1 - (1 - share) * (df + model.rank - model.terms.intercept) / np.float64(df)
    parts: dict[str, Any] = {"sigma": sigma, "r.squared": share, "adj.r.squared": adjusted}
    lines = [f"Residual standard error: {figure(sigma, 4)} on {df} degrees of freedom"]
    if "F" in fit:
        f, tested = fit["F"], fit["numdf"]
        parts["fstatistic"] = named({"value": f, "numdf": tested, "dendf": df})
        pvalue = scipy.stats.f.sf(f, tested, df)
        lines += [
            f"Multiple R-squared: {figure(share, 4)}, Adjusted R-squared: {figure(adjusted, 4)}",
            f"F-statistic: {figure(f, 4)} on {tested} and {df} DF, p-value: {figure(pvalue, 4)}",
        ]
    return parts, lines


def _glm_summary(model: Model) -> tuple[dict[str, Any], list[str]]:
    null, deviance, aic = model.null_deviance, model.deviance, model.aic()
    null_df = len(model.rows) - model.terms.intercept
    lines = [
        f"    Null deviance: {figure(null, 5)} on {null_df} degrees of freedom",
        f"Residual deviance: {figure(deviance, 5)} on {model.df_residual} degrees of freedom",
        f"AIC: {figure(aic, 5)}",
    ]
    return {"deviance": deviance, "null.deviance": null, "aic": aic}, lines


@word("augment")
def augment(site: Site, x: Any) -> Frame:
    model = as_model(x)
    own = {".fitted": model.linear_predictor, ".resid": residuals(model), ".hat": model.leverages}
    own |= {
        ".cooksd": site.apply("cooks.distance", model),
        ".std.resid": site.apply("rstandard", model),
    }
    return frame(model.columns | own)


@word("glance")
def glance(x: Any) -> Frame:
    model = as_model(x)
    own: dict[str, Any] = {"null.deviance": model.null_deviance}
    if model.family == "gaussian" and "F" in (fit := model.fit):
        summary = model_summary(model)
        own = {name: summary.get(name) for name in ("r.squared", "adj.r.squared", "sigma")}
        own |= {
            "statistic": fit["F"],
            "p.value": scipy.stats.f.sf(fit["F"], fit["numdf"], fit["dendf"]),
            "df": fit["numdf"],
        }
    for name in ("logLik", "AIC", "BIC", "deviance", "df.residual", "nobs"):
        own[name] = _MEASURES[name](model)
    return frame(own)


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
