"""One table gives one answer in every format. tests/r/saved_files.R wrote the files in saved/."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata

import permformula as pf
from permformula.data.files import read_file
from permformula.data.sources import as_table

SAVED = Path(__file__).with_name("saved")
LABELS = ["control", "Zoë", "low dose", "a,b", "x;y", "None", "it's", "T", "20 mg", 'say "hi"']


def random_table(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(12, 70))
    size, places = 10.0 ** rng.integers(-1, 7), int(rng.integers(1, 7))
    table = pd.DataFrame({
        "y": rng.normal(size * rng.integers(3), size, rows).round(places),
        "x": rng.integers(-5, 5000, rows),
        "g": rng.choice(LABELS, 2, replace=False)[np.arange(rows) % 2].astype(object),
        "day": pd.Timestamp("2023-12-20") + pd.to_timedelta(rng.permutation(rows) * 3, unit="D"),
    })  # fmt: skip
    for name in ("y", "g", "day"):
        table[name] = table[name].mask(rng.random(rows) < rng.choice([0, 0.1]))
    return table[list(rng.permutation(table.columns))]


def text(**options):
    return lambda table, path: table.to_csv(path, **{"index": False, **options})


def like_r(table, path):
    table.set_axis([f"r{i}" for i in table.index]).to_csv(
        path, sep=" ", index_label=False, na_rep="NA"
    )


def as_money(table, path):
    shown = table.assign(y=table.y.map("${:,.6f}".format, "ignore"), x=table.x.map("{:,}".format))
    shown.to_csv(path, index=False)


def for_r(table):
    labels = {"g": table.g, "day": table.day.dt.strftime("%Y-%m-%d")}
    return table.assign(**{n: c.astype("string[python]") for n, c in labels.items()})


def for_spss(table):
    codes, levels = pd.factorize(table.g, sort=False)
    order = sorted(range(2), key=lambda i: levels[i].casefold())
    coded = table.assign(g=np.where(codes < 0, 99.0, np.argsort(order)[codes]))
    return coded, {"g": {float(code): levels[i] for code, i in enumerate(order)}}


def sav(table, path):
    coded, labels = for_spss(table)
    pyreadstat.write_sav(coded, str(path), variable_value_labels=labels, missing_ranges={"g": [99]})


WRITERS = {
    "plain.csv": text(),
    "windows.csv": text(encoding="cp1252", lineterminator="\r\n", date_format="%m/%d/%Y"),
    "quoted.csv": text(quoting=1, na_rep="NA", index=True),
    "european.csv": text(sep=";", decimal=",", float_format="%.6f", date_format="%d.%m.%Y"),
    "money.csv": as_money,
    "unicode.txt": text(sep="\t", encoding="utf-16"),
    "bars.txt": text(sep="|"),
    "spaces.dat": text(sep=" ", na_rep="NA"),
    "row names.txt": like_r,
    "book.xlsx": partial(pd.DataFrame.to_excel, index=False),
    "offset.xlsx": partial(pd.DataFrame.to_excel, startrow=2, startcol=1),
    "pandas.parquet": pd.DataFrame.to_parquet,
    "indexed.parquet": lambda table, path: table.set_index(["g", "x"]).to_parquet(path),
    "polars.parquet": lambda t, path: (
        pl.from_pandas(t).cast({"g": pl.Categorical}).write_parquet(path)
    ),
    "spss.sav": sav,
    "stata.dta": lambda table, path: table.to_stata(
        path, write_index=False, version=118, convert_dates={"day": "td"}
    ),
    "one.rds": lambda table, path: rdata.write_rds(path, for_r(table)),
    "named.rda": lambda table, path: rdata.write_rda(path, {"d": for_r(table)}),
}
FORMULAS = [
    "mean(y) ~ g | shuffle(50)",
    'median(x) | where(day > "2024-01-01") | resample(50)',
    "slope(y) ~ day | shuffle(50)",
]


@pytest.mark.parametrize("name", WRITERS)
def test_random_tables_give_one_answer_in_every_format(name, tmp_path):
    if name.endswith((".rds", ".rda")) and not hasattr(rdata, "write_rds"):
        pytest.skip("this version of rdata writes no files")
    for seed in range(5):
        table = random_table([seed, len(name)])
        WRITERS[name](table, path := tmp_path / name)
        for formula in FORMULAS:
            wanted, found = (pf.run(formula, data, rng=1).tidy() for data in (table, path))
            pd.testing.assert_frame_equal(found, wanted, rtol=1e-11)


def needs_named_vectors(file):
    if sys.version_info < (3, 11) and file in ("tibble.rds", "several.RData"):
        with pytest.raises(pf.FormulaError, match=r"Python 3\.11"):
            read_file(SAVED / file)
        pytest.skip("this rdata drops the names of value labels")


def shown(file, name, names=()):
    values = as_table(read_file(SAVED / file, names)).column(name)
    return [None if gap else v for v, gap in zip(values.shown(), values.missing, strict=True)]


@pytest.mark.parametrize(
    "file",
    [
        "spaces.txt",
        "commas.csv",
        "semicolons.csv",
        "tibble.rds",
        "several.RData",
        "survey.sav",
        "survey.dta",
    ],
)
def test_files_that_r_wrote(file):
    needs_named_vectors(file)
    wanted = {
        "y": [150, 250, None, 300, 500],
        "k": [1, None, 3, 4, 5],
        "arm": ["placebo", "placebo", None, "drug", "drug"],
        "name": ["Zoë", "Al Bo", None, 'say "hi"', "Cy"],
        "day": ["2024-01-01", "2024-01-05", None, "2024-01-20", "2024-02-01"],
    }
    assert {name: shown(file, name, wanted) for name in wanted} == wanted


def test_the_classes_of_r():
    needs_named_vectors("tibble.rds")
    assert shown("tibble.rds", "won") == [True, False, None, True, True]
    assert shown("tibble.rds", "at")[0] == "2024-01-01 23:30:00-05:00"
    assert shown("tibble.rds", "wait") == [0.5, 1.5, None, 2, 10]
    assert shown("tibble.rds", "id")[1:3] == [1700000000000000001, None]
    assert shown("tibble.rds", "z")[3] == 0


@pytest.mark.parametrize("file", ["tibble.rds", "survey.sav", "survey.dta"])
def test_value_labels_are_levels_in_order_and_missing_codes_are_missing(file):
    needs_named_vectors(file)
    assert shown(file, "agree") == ["no", "yes", None, "maybe", "yes"]
    assert as_table(SAVED / file).column("agree").levels == ("no", "maybe", "yes")
    assert pf.run("mean(as.numeric(Agree))", SAVED / file).statistic == 6.25
    assert pf.run("mean(y) ~ arm", SAVED / file).statistic == 200


@pytest.mark.parametrize("file", ["survey.sav", "survey.dta"])
def test_a_scale_labelled_at_its_ends_stays_numbers(file):
    assert shown(file, "ends") == [1, 2, 3, 4, 5]


def test_r_files_without_one_clear_table():
    needs_named_vectors("several.RData")
    with pytest.raises(pf.FormulaError, match="data frames other and d could each be"):
        read_file(SAVED / "several.RData", ["k"])
    with pytest.raises(pf.FormulaError, match="holds no data frame"):
        read_file(SAVED / "vector.rds")


@pytest.mark.parametrize("ordered", [True, False])
def test_level_order_is_the_same_from_every_source(ordered, tmp_path):
    order, cells = ["mid", "low", "top"], ["top", "mid", "low", None]
    codes = pa.array([2, 0, 1, None], pa.int8())
    arrow = pa.table({"g": pa.DictionaryArray.from_arrays(codes, order, ordered=ordered)})
    polars = pl.DataFrame({"g": cells}).cast({"g": pl.Enum(order) if ordered else pl.Categorical})
    backed = arrow.to_pandas(types_mapper=pd.ArrowDtype)
    pq.write_table(arrow, tmp_path / "arrow.parquet")
    polars.write_parquet(tmp_path / "polars.parquet")
    backed.to_parquet(tmp_path / "backed.parquet")
    for source in (arrow, polars, backed, *tmp_path.iterdir()):
        column = as_table(source).column("g")
        assert list(column.levels) == (order if ordered else sorted(order)), source
        assert column.shown().tolist() == cells


def test_parquet_keeps_a_categorical_and_an_index_and_reads_only_what_is_named(tmp_path):
    table = pd.DataFrame({"g": pd.Categorical(["a", "b"], ["b", "a"]), "Y": [1, 2], "z": [3, 4]})
    table.rename_axis("visit").to_parquet(path := tmp_path / "table.parquet")
    assert as_table(path).column("g").levels == ("b", "a")
    assert read_file(path, ["y", "visit"]).to_dict("list") == {"Y": [1, 2], "visit": [0, 1]}
    assert list(pf.run("mean(y) | resample(9)", path).sample(0)) == ["y", "visit"]
    assert list(pf.run("resample(D)", path))[:3] == ["g", "Y", "z"]
    table.set_axis([7, 3]).to_parquet(path)
    assert list(read_file(path, [".", "g"])) == ["g", "Y", "z"]
