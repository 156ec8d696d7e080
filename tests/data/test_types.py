"""Dates, durations, long whole numbers and T and F, in comparisons and arithmetic."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import permformula as pf
from permformula.compiled import scope_of
from permformula.data.expressions import evaluate
from permformula.data.files import read_text
from permformula.language.parser import parse

NAN = np.nan
LONG = 1_700_000_000_000_000_000
DAYS = [dt.date(2024, 1, 20), dt.date(2024, 1, 5), None, dt.date(2023, 12, 31)]
DATA = {
    "day": DAYS,
    "at": pd.to_datetime(["2024-01-20 12:00", "2024-01-05 00:00", None, "2024-01-01 06:00"]),
    "zoned": pd.to_datetime(["2024-03-09 23:30", "2024-03-10 23:30"] * 2).tz_localize("EST5EDT"),
    "utc": pd.to_datetime(["2024-03-10 04:30"] * 4, utc=True),
    "wait": pd.to_timedelta(["2 days", "10 days", None, "90min"]),
    "clock": [dt.time(9, 5), dt.time(14, 30), None, dt.time(0, 0, 1)],
    "typed": ["9:05", "14:30", None, "0:00"],
    "either": ["01/02/2024", "03/04/2024"] * 2,
    "slip": ["2024-01-01", "2024-01-02", "soon", "2024-01-03"],
    "won": ["T", "F", None, "T"],
    "ok": [True, False, True, True],
    "g": ["a", "b", "a", "b"],
    "zip": ["01", "02", "10", "10"],
    "dose": [0.1, 0.2, 0.1, 0.5],
    "id": [LONG, LONG + 1, None, LONG + 2],
    "first": [LONG] * 4,
}  # fmt: skip


def value(text, data=DATA):
    return evaluate(parse(text), scope_of(data, {"second": LONG + 1}))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('day >= "2024-01-05"', [1, 1, NAN, 0]),
        ('"5 Jan 2024" == day', [0, 1, NAN, 0]),
        ('day %in% c("2024-01-05", "2023-12-31")', [0, 1, 0, 1]),
        ("day == at", [0, 1, NAN, 0]),
        ('at <= "2024-01-05"', [0, 1, NAN, 1]),
        ("at - day", [0.5, 0, NAN, 1.25]),
        ('day - "2024-01-01"', [19, 4, NAN, -1]),
        ('day + 5 == "2024-01-10"', [0, 1, NAN, 0]),
        ('day + wait > "2024-01-15"', [1, 0, NAN, 0]),
        ('at - day >= "12 hours"', [1, 0, NAN, 1]),
        ('zoned < "2024-03-10"', [1, 0, 1, 0]),
        ("(zoned - utc) * 24", [0, 23, 0, 23]),
        ('wait > "5 days"', [0, 1, NAN, 0]),
        ('wait == "90 minutes"', [0, 0, NAN, 1]),
        ('wait + "10 minutes" == "100 minutes"', [0, 0, NAN, 1]),
        ("wait > 2", [0, 1, NAN, 0]),
        ('clock < "10:00"', [1, 0, NAN, 1]),
        ('typed < "10:00"', [1, 0, NAN, 1]),
        ("(clock - typed) * 86400", [0, 0, NAN, 1]),
        ('either == "01/02/2024"', [1, 0, 1, 0]),
        ("won == TRUE", [1, 0, NAN, 1]),
        ("won == F", [0, 1, NAN, 0]),
        ('won == "T"', [1, 0, NAN, 1]),
        ("!won | !ok", [0, 1, NAN, 0]),
        ("won * 2", [2, 0, NAN, 2]),
        ('ok == "TRUE"', [1, 0, 1, 1]),
        ("zip == 1", [1, 0, 0, 0]),
        ('dose == "10%"', [1, 0, 1, 0]),
        ("id == first", [1, 0, NAN, 0]),
        ("id >= second", [0, 1, NAN, 1]),
        ("id %in% second", [0, 1, 0, 0]),
        (f'id == "{LONG + 2}"', [0, 0, NAN, 1]),
        ("id - first", [0, 1, NAN, 2]),
        (f"id != {LONG + 1}", [1, 0, NAN, 1]),
        (f"id %in% c({LONG + 1}, 5, NA)", [0, 1, 1, 0]),
        (f"ifelse(is.na(id), {LONG + 7}, id) - {LONG}", [0, 1, 7, 2]),
        ("rank(id)", [1, 2, NAN, 3]),
        ("max(id) - id", [2, 1, NAN, 0]),
        ("day - min(day)", [20, 5, NAN, 0]),
        ("day - median(day)", [15, 0, NAN, -5]),
        ("zoned == max(zoned)", [0, 1, 0, 1]),
        ("at - mean(at, within=g)", [0, 1.875, NAN, -1.875]),
        ("as.numeric(day)", [19742, 19727, NAN, 19722]),
        ("as.numeric(c('$1,200.50', 'none', '$3'))", [1200.5, NAN, 3]),
        ("as.numeric(c('1,5', 'k.A.', '2'))", [1.5, NAN, 2]),
        ("as.numeric(c('1,234', '2,500'), dec=',')", [1.234, 2.5]),
        ("as.numeric(c('1.234', '12'), dec=',')", [1234, 12]),
        ("sqrt(c('9 days', '4 days'))", [3, 2]),
        ("-id %% 2", [0, 1, NAN, 0]),
    ],
)
def test_values(text, wanted):
    np.testing.assert_allclose(value(text).floats, wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g == 1", "can never be equal"),
        ("g == TRUE", "can never be equal"),
        ("g %in% c(1, 2)", "can never be equal"),
        ('ok == "yes"', "without quotes"),
        ('dose != "high"', "without quotes"),
        ("day == 2024-01-05", "in quotes"),
        ("day > 2024", "is not a date"),
        ('day == "soon"', "is not a date"),
        ('day < "2024-02-30"', "no date"),
        ("day > wait", "is not a date"),
        ('wait == "long"', "is not a duration"),
        ("clock > 12", "bare number"),
        ('either > "2024-01-01"', "day, month and year"),
        ('either == "2024-02-01"', "day, month and year"),
        ('slip > "2024-01-01"', 'row 3 has "soon"'),
        ("day + at", "neither a date nor a duration"),
        ("day + 1e30", "too far off"),
        ("as.numeric(c('1,234', 'none'))", "decimals or thousands"),
        ("as.numeric(c('1.5', '2,5'))", "one decimal mark"),
        ("as.numeric(c('1,5', '2'), dec='.')", "is no number"),
        ("as.numeric(c('1', '(2)'))", "negative"),
        ("day * 2", "holds dates"),
    ],
)
def test_what_could_never_hold_is_refused(text, message):
    with pytest.raises(pf.FormulaError, match=message):
        value(text)


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        pd.to_datetime(DAYS),
        np.array(DAYS, "datetime64[D]"),
        pa.array(DAYS),
        pd.Series(DAYS, dtype="date32[pyarrow]"),
        pl.Series(DAYS),
        *(
            [day and day.strftime(form) for day in DAYS]
            for form in ("%Y-%m-%d", "%Y-%m-%dT00:00", "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y")
        ),
    ],
)
def test_dates_from_any_source(days):
    column = value("day", {"day": days})
    assert (column.kind, column.levels) == ("date", ("2023-12-31", "2024-01-05", "2024-01-20"))
    assert column.values.tolist() == [2, 1, -1, 0]


@pytest.mark.parametrize(
    "source",
    [
        list,
        pd.to_timedelta,
        lambda spans: [s and str(s) for s in spans],
        pa.array,
        pl.Series,
        lambda s: pd.Series(s, dtype=object),
    ],
)
def test_durations_from_any_source(source):
    spans = source([dt.timedelta(10), dt.timedelta(hours=6), None, dt.timedelta(2)])
    assert pf.run("mean(wait)", {"wait": spans}).statistic == pytest.approx(12.25 / 3)
    assert value("factor(wait)", {"wait": spans}).levels == (
        "06:00:00",
        "2 days 00:00:00",
        "10 days 00:00:00",
    )


IDS = [LONG + 1, None, LONG + 2, LONG + 1]


@pytest.mark.parametrize(
    "ids",
    [
        IDS,
        pd.array(IDS, "Int64"),
        pd.array(IDS, "uint64[pyarrow]"),
        pa.array(IDS),
        np.ma.masked_equal([i or 0 for i in IDS], 0),
        pl.Series(IDS),
        pl.Series(IDS, dtype=pl.Int128),
        [i and Decimal(i) for i in IDS],
        read_text("".join(f"{i or ''},0\n" for i in ["id", *IDS]).encode(), "table").id,
    ],
)
def test_long_identifiers_with_gaps_stay_distinct(ids):
    assert value("factor(id)", {"id": ids}).shown().tolist() == [i and str(i) for i in IDS]
    assert value("is.na(id)", {"id": ids}).floats.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("start", [2**63 + 5, 10**25])
def test_longer_identifiers_stay_distinct(start):
    table = read_text(f"id,y\n{start},1\n{start + 1},2\n,3\n".encode(), "table")
    assert pf.run("mean(y ~ id, na.rm=TRUE)", table).to_dict() == {str(start): 1, str(start + 1): 2}


@pytest.mark.parametrize(
    ("y", "g"),
    [
        (np.array([1, 2, 4, 7], ">f8"), np.array([1, 1, 2, 2], ">i4")),
        (np.array([1, 2, 4, 7], ">f4"), np.array([b"a", b"a", b"b", b"b"])),
        (pd.arrays.SparseArray([1, 2, 4, 7]), pd.arrays.SparseArray(["a", "a", "b", "b"])),
        (pd.arrays.SparseArray([1, 2, 4, 7, NAN]), [b"a", b"a", b"b\xff", b"b\xff", None]),
        (pd.array([1, 2, 4, 7, pd.NA], object), pd.array(["a", "a", "b", "b", pd.NA], object)),
        (
            pd.array([1, 2, 4, 7, pd.NA], object),
            pd.array([False, False, True, True, pd.NA], object),
        ),
    ],
)
@pytest.mark.parametrize("formula", ["mean(y) ~ g", "mean(.) ~ g"])
@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_unusual_columns(y, g, formula, table):
    result = pf.run(formula, table({"y": y, "g": g}), rng=1)
    assert result.tidy().statistic.tolist() == [4]
    assert len(result.sample(0)) == 4


@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        ("slope(y) ~ day", 0.5),
        ("coef(day) ~ lm(y ~ day)", 0.5),
        ('predict(day="2024-03-11") ~ lm(y ~ day) | resample(99)', 7),
        ('predict(day="2024-03-11") ~ lm(y ~ poly(day, 1)) | resample(99)', 7),
        ("mean(day - min(day)) | where(won) | resample(99)", 3),
        ("prop(won) | resample(99)", 2 / 3),
        ("prop(won, success=FALSE) | resample(99)", 1 / 3),
    ],
)
def test_dates_as_predictors_and_t_as_true(formula, wanted):
    days = ["2024-02-26", "2024-02-28", "2024-03-01", "2024-03-03", "2024-03-05", "2024-03-07"]
    data = {"day": days, "y": [0, 1, 2, 3, 4, 5], "won": list("TTTTFF")}
    assert pf.run(formula, data, rng=1).statistic == pytest.approx(wanted)


def test_the_shortest_and_longest_durations_stay_distinct():
    data = {"a": pd.to_timedelta([100, 300]), "b": pd.to_timedelta([200, 200])}
    assert value("a > b", data).floats.tolist() == [0, 1]
    assert len(value("factor(a)", data).levels) == 2
    assert value("factor(a + c(1e9, Inf))", data).levels == ("1000000000 days", "inf days")


def test_mosaic_counts_t():
    assert pf.run("prop(~ won)", {"won": list("TTTF")}) == 0.75


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ('coef(lm(y ~ day, data=D))["day"]', 0.5),
        ('predict(lm(y ~ day, data=D), data.frame(day="2024-01-11"))', 5),
        ("length(unique(D$id))", 3),
        (f"sum(D$id == {LONG + 1})", 1),
        ('as.numeric("1.234", dec=",")', 1234),
    ],
)
def test_a_session_reads_columns_the_same_way(line, wanted):
    days = ["2024-01-01", "2024-01-03", "2024-01-05"]
    table = pd.DataFrame({"day": days, "y": [0, 1, 2], "id": [LONG, LONG + 1, LONG + 2]})
    assert np.ravel(pf.Session(env={"D": table}).run(line)) == pytest.approx([wanted])
