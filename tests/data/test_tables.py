"""What should change nothing, changes nothing."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import permformula as pf

DATA = pd.DataFrame({
    "y": [36.4, 36.2, 36.3, None, 36.8, 36.5, 36.7, 36.7, 37.0],
    "x": [3, 1, 4, 1, 5, 9, 2, 6, 5],
    "g": ["control"] * 4 + ["Treated", "Treated", None, "Treated", "Treated"],
})  # fmt: skip
FORMULAS = [
    "mean(y) ~ g",
    "median(y) ~ g",
    "t(x) ~ lm(y ~ x + g)",
    "mean(.) ~ g",
    "mean(y - 36.5) | flip()",
]
FORMS = {
    "rows reversed": lambda d: d[::-1],
    "repeated index": lambda d: d.set_axis([7] * len(d)),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "narrow": lambda d: d.astype({"y": "float32", "x": "uint8"}),
    "decimals": lambda d: d.assign(y=[None if v != v else Decimal(str(v)) for v in d.y]),
    "categorical": lambda d: d.assign(g=pd.Categorical(d.g, ["unused", "control", "Treated"])),
    "relabelled": lambda d: d.assign(g=d.g.map({"control": "école", "Treated": "Fac"})),
    "lists": lambda d: d.to_dict("list"),
    "series out of step": lambda d: {"y": d.y, "x": d.x.set_axis(range(9, 0, -1)), "g": d.g},
    "polars": pl.from_pandas,
    "polars lazy": lambda d: pl.from_pandas(d).lazy(),
    "polars categorical": lambda d: pl.from_pandas(d[::-1]).cast({"g": pl.Categorical}),
    "polars enum": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["control", "Treated"])}),
    "arrow": lambda d: pa.Table.from_pandas(d),
    "arrow dictionary": lambda d: pa.Table.from_pandas(FORMS["categorical"](d)),
    "arrow, all encoded": lambda d: pa.table(
        {n: pa.array(c).dictionary_encode("encode") for n, c in d[::-1].items()}
    ),
    "polars columns": lambda d: FORMS["polars categorical"](d).to_dict(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("formula", FORMULAS)
def test_the_form_of_a_table_changes_nothing(form, formula):
    wanted, found = (pf.run(formula, data, rng=1) for data in (DATA, FORMS[form](DATA)))
    columns = ["term", "statistic", "n", "pvalue"]
    pd.testing.assert_frame_equal(found.tidy()[columns], wanted.tidy()[columns], rtol=1e-12)
    assert found.sample(0).shape == wanted.sample(0).shape


def test_an_ordered_arrow_dictionary_keeps_its_order():
    levels = pd.Categorical(["low", "high"] * 2, ["low", "high"], ordered=True)
    assert pf.run("diffmean(y ~ g)", pa.table({"y": [1, 10, 3, 20], "g": levels})) == 13


def test_categories_that_read_the_same_are_one():
    levels = pd.Categorical([1, "1", "\u00e9", "e\u0301"], ["\u00e9", 1, "1", "e\u0301"])
    means = pf.run("mean(y ~ g)", {"y": [1, 3, 10, 20], "g": levels})
    assert list(means.items()) == [("\u00e9", 15), ("1", 2)]


@pytest.mark.parametrize("formula", [*FORMULAS, "clobber(y) ~ g", "mean(clobber_all(y))"])
def test_the_input_is_never_modified(formula):
    def clobber(values):
        values[:] = 0
        return values

    data = DATA.copy(deep=True)
    result = pf.run(formula, data, env={"clobber": lambda v: clobber(v)[0], "clobber_all": clobber})
    drawn = result.sample(0)
    drawn.iloc[:, 0] = 0
    pd.testing.assert_frame_equal(data, DATA)


def test_a_result_is_safe_from_later_edits():
    data = DATA.copy()
    result = pf.run("mean(y) ~ g | resample(20)", data, rng=1)
    before = result.sample(3)
    data["y"] = 0.0
    pd.testing.assert_frame_equal(result.sample(3), before)


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        ([10, 9, 100], ["9", "10", "100"]),
        ([True, False], ["FALSE", "TRUE"]),
        (["b", "Zoo", "Äpfel"], ["Äpfel", "b", "Zoo"]),
    ],
)
def test_level_order(labels, order):
    data = {"g": labels * 2, "y": np.arange(2 * len(labels))}
    assert list(pf.run("mean(y ~ g)", data).index) == order
