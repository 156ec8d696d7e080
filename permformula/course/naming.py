"""The names of a result's rows, and of the columns of its replicates."""

from __future__ import annotations

import re

import pandas as pd

from permformula.arrays import Array
from permformula.language.syntax import unbracketed
from permformula.plan.analysis import Analysis

_MOSAIC = {"chisq": "X.squared", "relrisk": "RR", "oddsRatio": "OR", "rflip": "prop", "iqr": "IQR"}


def terms(analyses: list[Analysis]) -> list[str]:
    return [term or _lone_name(analysis) for analysis in analyses for term in analysis.terms]


def _lone_name(analysis: Analysis) -> str:
    spec = analysis.question.spec
    if not spec.presentation:
        return unbracketed(spec.statistic).text
    kind = spec.presentation.kind
    if kind in ("diff", "[", "$") and not analysis.problem:
        return analysis.trial.quantity.items[0] or "result"
    return _MOSAIC.get(kind, kind)


def column_name(coefficient: str) -> str:
    return "Intercept" if coefficient == "(Intercept)" else re.sub(r"[^\w.]", ".", coefficient)


def replicates(values: Array, names: list[str], analysis: Analysis) -> pd.DataFrame:
    spec = analysis.question.spec
    kind = spec.presentation.kind if spec.presentation else ""
    if kind == "rflip":
        tosses = analysis.frame.cases
        heads = (values[:, 0] * tosses).round().astype(int)
        return pd.DataFrame(
            {"n": tosses, "heads": heads, "tails": tosses - heads, "prop": heads / tosses}
        )
    if spec.presentation and spec.model and len(names) == 1:
        names = [column_name(names[0]) if kind == "[" else kind]
    return pd.DataFrame(values, columns=names)
