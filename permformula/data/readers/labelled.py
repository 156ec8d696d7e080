"""SPSS and Stata files, whose codes have value labels."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd


def read_spss(path: Path, names: Collection[str]) -> pd.DataFrame:
    import pyreadstat

    frame, about = pyreadstat.read_sav(str(path))
    formats = about.original_variable_types
    if timed := [name for name in frame if str(formats[name]).startswith(("TIME", "DTIME"))]:
        # pyreadstat makes times of day of them, so 25 hours would be 1.
        seconds, _ = pyreadstat.read_sav(str(path), usecols=timed, disable_datetime_conversion=True)
        for name in seconds.columns[((seconds < 0) | (seconds >= 86_400)).any()]:
            frame[name] = pd.to_timedelta(seconds[name], unit="s").dt.round("us")
    return with_value_labels(frame.replace("", None), about.variable_value_labels)


def read_stata(path: Path, names: Collection[str]) -> pd.DataFrame:
    import pyreadstat

    frame, about = pyreadstat.read_dta(str(path))
    stored = about.readstat_variable_types
    singles = [name for name in frame.select_dtypes(float) if stored[name] == "float"]
    frame = frame.astype(dict.fromkeys(singles, "float32"))  # so that 36.4 is not 36.4000015
    return with_value_labels(frame.replace("", None), about.variable_value_labels)


def with_value_labels(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> pd.DataFrame:
    """Labels become levels, in the order of their codes.

    A column with labels for only some of its values, such as the ends of a scale, keeps its codes.
    """
    codes = {}
    for name, labelled in labels.items():
        used = sorted(frame[name].dropna().unique().tolist())
        if not used or not set(used) <= set(labelled):
            continue
        spelled = {code: labelled[code] for code in used}
        if len(set(spelled.values())) < len(used):  # two codes with one label are still two
            spelled = {code: f"{label} ({_code(code)})" for code, label in spelled.items()}
        frame[name] = pd.Categorical(frame[name].map(spelled), list(spelled.values()), True)
        if not isinstance(used[0], str):
            codes[name] = {label: code for code, label in spelled.items()}
    frame.attrs["permformula"] = {"codes": codes}
    return frame


def _code(code: Any) -> str:
    return str(code).removesuffix(".0")
