"""Dates, times of day and durations as people write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

import pandas as pd

from permformula.arrays import Array

DAY = pd.Timedelta(days=1)

_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d?:\d\d.*)?")
_ZONE = re.compile(r"(?<=\d) ?(Z|UTC|[-+]\d\d:?\d\d(:\d\d)?|(?<=:\d\d)[-+]\d\d)$")
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](\d\d){1,2}|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d\d?:\d\d.*)?"
)
_DAYS = (
    "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y",
)  # fmt: skip
_HOURS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_CLOCK = re.compile(r"\d+:[0-5]\d:[0-5]\d(\.\d+)?")
_SHORT_CLOCK = re.compile(r"\d+:[0-5]\d")
_SPAN = re.compile(
    r"-?\d+ days?,? \+?\d+:\d\d:\d\d(\.\d+)?|-?([\d.]+ ?(day|hour|min|minute|sec|second)s? ?)+"
)


def looks_like_date(label: str) -> bool:
    return bool(_DATE.fullmatch(label))


def is_clock(label: str) -> bool:
    """With seconds, perhaps after days. 1:20 alone may be a dilution, and 7 days a treatment."""
    return label.count(":") == 2 and bool(_CLOCK.fullmatch(label) or _SPAN.fullmatch(label))


def has_zone(label: str) -> bool:
    return ":" in label and bool(_ZONE.search(label))


def read_dates(labels: Sequence[str], local: bool = False) -> pd.DatetimeIndex | None:
    """None unless all are dates, and in one way only: 01/02/2024 needs a 13/02/2024 beside it.

    Those with a time zone come as UTC, or if `local`, as the clock there showed them.
    """
    if not labels:
        return None
    if all(map(_ISO.fullmatch, labels)):
        if local and has_zone(labels[0]):
            labels = [_ZONE.sub("", label) if ":" in label else label for label in labels]
        return _as_format(labels, "ISO8601")
    if not all(map(_DATE.fullmatch, labels)):
        return None
    tried = (_as_format(labels, day + hour) for day, hour in product(_DAYS, _HOURS))
    found = [dates for dates in tried if dates is not None]
    return found[0] if found and all(map(found[0].equals, found)) else None


def _as_format(labels: Sequence[str], form: str) -> pd.DatetimeIndex | None:
    with suppress(ValueError):
        return pd.to_datetime(list(labels), format=form, utc=True).tz_localize(None)
    return None


def read_durations(labels: Sequence[str]) -> Array | None:
    """In days; a time of day is the time since midnight. None unless all are such."""
    if not labels or not all(
        _CLOCK.fullmatch(label) or _SHORT_CLOCK.fullmatch(label) or _SPAN.fullmatch(label)
        for label in labels
    ):
        return None
    with suppress(ValueError, OverflowError):
        spans = [f"{label}:00" if _SHORT_CLOCK.fullmatch(label) else label for label in labels]
        return in_days(pd.to_timedelta(spans))
    return None


def in_days(spans: pd.TimedeltaIndex) -> Array:
    return (spans / DAY).to_numpy(float)


def as_spans(days: Array) -> pd.TimedeltaIndex:
    return pd.to_timedelta(days, unit="D").round("us")


def duration_labels(days: Array) -> list[str]:
    longest = abs(days).max(initial=0)
    if longest > pd.Timedelta.max.days:
        return [f"{value:.15g} days" for value in days]
    spans = as_spans(days) if longest > 1 else pd.to_timedelta((days * DAY.value).round())
    return [label.removeprefix("0 days ") for label in spans.astype(str)]
