"""Covariances, and matrices of correlations."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from permformula.session.coercion import as_flag, as_matrix, as_numbers, as_string, one_of
from permformula.session.template import Template, template
from permformula.session.values import Frame, Vector, check_size, matrix
from permformula.session.vocabulary import Dots, Site, word


def has_columns(value: Any) -> bool:
    if isinstance(value, Frame):
        return len(value.columns) > 1
    return isinstance(value, Vector) and len(value.axes) == 2 and value.shape[1] > 1


def of_each_pair(site: Site, own: Template) -> Vector:
    """The matrix of correlations or covariances."""
    is_cor = site.word == "cor"
    given = own.options("use", "method" if is_cor else "na.rm")
    cells = as_matrix(own.value)
    check_size(cells.shape[1] ** 2)
    table = pd.DataFrame(as_numbers(cells).reshape(cells.shape, order="F"))
    uses = ("everything", "all.obs", "complete.obs", "na.or.complete", "pairwise.complete.obs")
    if "use" in given:
        is_pairwise = one_of(as_string(given["use"]), uses) == uses[-1]
    else:
        is_pairwise = not ("na.rm" in given and as_flag(given["na.rm"]))
    table = table if is_pairwise else table.dropna()
    method = as_string(given["method"]) if "method" in given else "pearson"
    methods = ("pearson", "spearman", "kendall")
    pairs = table.corr(one_of(method, methods)) if is_cor else table.cov()
    return matrix(pairs.to_numpy(), [cells.axes[1]] * 2)


@word("cov")
def covariance(site: Site, dots: Dots) -> Any:
    own = template(site, dots)
    if has_columns(own.value):
        return of_each_pair(site, own)
    given = own.options("y", "use", "na.rm")
    if own.formula:
        values = [own.evaluate(part) for part in own.formula.args]
    else:
        values = [own.value, given.get("y")]
    pairs = np.array(list(map(as_numbers, values)))
    return np.cov(pairs[:, ~np.isnan(pairs).any(axis=0)])[0, 1]
