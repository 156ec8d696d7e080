"""The names of a result's rows, and of the columns of its replicates."""

from __future__ import annotations

import re

import pandas as pd

from permformula.arrays import Array
from permformula.language.spec import Spec
from permformula.language.syntax import Call, unbracketed
from permformula.plan.part import Part

_MOSAIC = {"chisq": "X.squared", "relrisk": "RR", "oddsRatio": "OR", "rflip": "prop", "iqr": "IQR"}


def terms(parts: list[Part], spec: Spec) -> list[str]:
    names = [term for part in parts for term in part.labels.terms]
    return [name or _lone_name(parts[0], spec) for name in names]


def _lone_name(part: Part, spec: Spec) -> str:
    if not spec.presentation:
        return unbracketed(spec.statistic).text
    statistic, kind = unbracketed(spec.statistic), spec.presentation.kind
    if kind in ("diff", "[", "$") and part.trial and isinstance(statistic, Call):
        return part.trial.quantity.items[0] or "result"
    return _MOSAIC.get(kind, kind)


def column_name(coefficient: str) -> str:
    return "Intercept" if coefficient == "(Intercept)" else re.sub(r"[^\w.]", ".", coefficient)


def replicates(values: Array, names: list[str], parts: list[Part], spec: Spec) -> pd.DataFrame:
    kind = spec.presentation.kind if spec.presentation else ""
    if kind == "rflip":
        tosses = parts[0].cases
        heads = (values[:, 0] * tosses).round().astype(int)
        return pd.DataFrame(
            {"n": tosses, "heads": heads, "tails": tosses - heads, "prop": heads / tosses}
        )
    if spec.presentation and spec.model and len(names) == 1:
        names = [column_name(names[0]) if kind == "[" else kind]
    return pd.DataFrame(values, columns=names)
