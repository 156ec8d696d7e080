"""Data frames that R has saved."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.data.readers.choice import choose_table
from permformula.data.readers.labelled import with_value_labels
from permformula.errors import FormulaError

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def read_rds(path: Path, names: Collection[str]) -> pd.DataFrame:
    frame = _objects(path)
    if not isinstance(frame, pd.DataFrame):
        raise FormulaError(f"{path.name} holds no data frame.", "In R, save as.data.frame() of it.")
    return frame


def read_rda(path: Path, names: Collection[str]) -> pd.DataFrame:
    frames = {str(k): v for k, v in _objects(path).items() if isinstance(v, pd.DataFrame)}
    columns = {key: list(frame.columns) for key, frame in frames.items()}
    fix = "In R, save the one you mean with saveRDS()."
    return frames[choose_table(columns, names, path.name, "data frame", fix, first_wins=False)]


def _objects(path: Path) -> Any:
    import rdata

    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _frame,
        "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D"),
        "POSIXct": _moments,
        "difftime": _durations,
        "integer64": _long_integers,
        "haven_labelled": _labelled,
    }
    read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
        warnings.filterwarnings("ignore", "Missing constructor")  # a tibble is a data frame too
        return read(path, constructor_dict=classes, default_encoding="utf-8")


class _Labelled(NamedTuple):
    values: pd.Series
    labels: dict[Any, str]


def _frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    """Without row names, nor columns that are matrices or tables themselves."""
    labels = {str(name): c.labels for name, c in columns.items() if isinstance(c, _Labelled)}
    vectors = {str(name): _vector(column) for name, column in columns.items()}
    frame = pd.DataFrame({name: v for name, v in vectors.items() if v is not None})
    return with_value_labels(frame, labels)


def _vector(column: Any) -> pd.Series | None:
    if isinstance(column, _Labelled):
        return column.values
    if isinstance(column, list):
        return pd.Series(column, dtype=object)
    if getattr(column, "ndim", 0) == 2 and column.shape[1] == 1:  # as scale() leaves it
        return pd.Series(np.asanyarray(column).ravel())
    if getattr(column, "ndim", 0) != 1:
        return None
    series = pd.Series(column)
    return series.mask(series.isna()) if series.dtype.kind == "f" else series  # an ordinary NaN


def _floats(values: Any) -> Array:
    return pd.Series(values).to_numpy(float)


def _moments(seconds: Any, attributes: Mapping[str, Any]) -> pd.DatetimeIndex:
    zone = str(attributes.get("tzone", [""])[0]) or "tzlocal()"  # as R shows them
    return pd.to_datetime(_floats(seconds), unit="s", utc=True).round("us").tz_convert(zone)


def _durations(amounts: Any, attributes: Mapping[str, Any]) -> pd.TimedeltaIndex:
    seconds = _floats(amounts) * _SECONDS[attributes["units"][0]]
    return pd.to_timedelta(seconds, unit="s").round("us")


def _long_integers(bits: Any, attributes: Mapping[str, Any]) -> Any:
    values = np.asarray(bits, float).view(np.int64)
    return pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min)


def _labelled(codes: Any, attributes: Mapping[str, Any]) -> _Labelled:
    """What haven keeps of an SPSS or Stata column."""
    values = pd.Series(codes)
    declared = values.isin(list(attributes.get("na_values", ())))
    if "na_range" in attributes:
        declared |= values.between(*attributes["na_range"])
    named = attributes.get("labels")
    if isinstance(named, np.ndarray) and named.size:  # it has lost its names
        raise ValueError("its value labels need rdata 1.1, and so Python 3.11 or later")
    labels = {} if named is None else {c: str(n) for n, c in named.to_series().items()}
    return _Labelled(values.mask(declared), labels)
