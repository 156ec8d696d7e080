"""Columns of Arrow and polars, as pandas holds them."""

from __future__ import annotations

from typing import Any

import pandas as pd


def from_arrow(values: Any) -> pd.Series:
    """Only the order of an ordered dictionary is the user's own. Integers with gaps stay whole."""
    if getattr(values.type, "ordered", True) is False:
        values = values.cast(values.type.value_type)
    if values.null_count and "int" in str(values.type)[:4]:
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    return values.to_pandas()


def from_polars(values: Any) -> pd.Series:
    kind = type(getattr(values, "dtype", None)).__name__
    if kind in ("Int128", "UInt128", "Object"):  # which Arrow lacks
        return pd.Series(values.to_list(), dtype=object)
    if kind in ("Int64", "UInt64") and values.null_count():
        return from_arrow(values.to_arrow())
    return (values.cast(str) if kind == "Categorical" else values).to_pandas()
