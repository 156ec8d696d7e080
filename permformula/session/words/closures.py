"""Words that make a function."""

from __future__ import annotations

from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.errors import FormulaError
from permformula.language.syntax import Call, Name, as_call
from permformula.session.model import Model
from permformula.session.names import ABSENT
from permformula.session.values import Closure, Formula
from permformula.session.vocabulary import Dots, Site, word


@word("Vectorize")
def vectorize(site: Site, FUN: Any, dots: Dots) -> Closure:
    given = Name(site.call.span, "...")
    body = site.call.call("mapply", site.known(FUN), given)
    return Closure(
        Call(site.call.span, "function", (body,), {"...": Name(given.span, "")}), site.names
    )


@word("makeFun")
def make_function(site: Site, object: Any, dots: Dots) -> Closure:
    """Of a model, or of a formula such as `a * x^2 ~ x`."""
    span = site.call.span
    if isinstance(object, Formula):
        *left, right = object.expr.args
        free = [name for name in left[0].names if object.names.find(name) is ABSENT]
        defaults = dict.fromkeys([*right.names, *free], Name(span, "")) | dict(dots)
        return Closure(Call(span, "function", (left[0],), defaults), object.names)
    if not isinstance(object, Model):
        raise FormulaError("makeFun() takes a model or a formula.")
    parameters = object.predictors
    points = site.call.call("tibble", **{name: Name(span, name) for name in parameters})
    body = site.call.call(
        "predict", site.known(object), points, Name(span, "..."), type=site.known("response")
    )
    response = object.formula.expr.args[0]
    if as_call(response, "log") and len(response.children) == 1:  # back to the scale of the data
        body = body.call("exp", body)
    elif as_call(response, "sqrt"):
        body = body.call("^", body, site.known(2))
    elif logarithm := as_call(response, "log10", "log2"):
        body = body.call("^", site.known(10 if logarithm.function == "log10" else 2), body)
    defaults = dict.fromkeys([*parameters, "..."], Name(span, ""))
    return Closure(Call(span, "function", (body,), defaults), site.names)


@word("ecdf")
def empirical_distribution(site: Site, x: Array) -> Closure:
    known, q = np.sort(x[~np.isnan(x)]), Name(site.call.span, "q")
    body = q.call("/", q.call("findInterval", q, site.known(known)), site.known(len(known)))
    return Closure(q.call("function", body, q=Name(q.span, "")), site.names)
