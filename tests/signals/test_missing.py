"""Many columns that lack different rows share one analysis, and give what separate ones would."""

import numpy as np
import pandas as pd
import pytest

import permformula as pf

RNG = np.random.default_rng(0)
COLUMNS = pd.DataFrame(RNG.normal(1e6, size=(36, 12)).round(1)).add_prefix("v")
COLUMNS = COLUMNS.mask(RNG.random(COLUMNS.shape) < 0.1)
DATA = COLUMNS.assign(g=RNG.permutation(list("aab") * 12), h=RNG.permutation(list("pqr") * 12))
DATA = DATA.assign(v3=DATA.v3.mask(DATA.index > 9), v4=np.nan, v5=RNG.random(36))


@pytest.mark.parametrize(
    "formula",
    [
        "mean({}) ~ g",
        "t({}) ~ g | shuffle(300)",
        "t({}, var.equal=TRUE) ~ g | shuffle(300)",
        "F({}) ~ h | shuffle(300)",
        "F({}, var.equal=FALSE) ~ h | shuffle(300)",
        "mean({}) ~ h | shuffle(300)",
        "pairwise(mean({})) ~ h | shuffle(300)",
        "mean({}) ~ g | shuffle(300) | by(h)",
    ],
)
def test_the_dot_gives_what_the_named_columns_give(formula):
    dot, named = (pf.run(formula.format(y), DATA, rng=1) for y in (".", ", ".join(COLUMNS)))
    assert len(dot._outcome.analyses) < len(named._outcome.analyses)
    exactly = ["term", "n", "extreme", "resamples", "pvalue"]
    pd.testing.assert_frame_equal(dot.tidy()[exactly], named.tidy()[exactly])
    np.testing.assert_allclose(dot.replicates, named.replicates, atol=1e-7)
    np.testing.assert_allclose(dot.classical_pvalue, named.classical_pvalue, atol=1e-7)
    assert str(dot).split("Data")[1].split("Resampling")[0] in str(named)


def test_a_replicate_is_the_statistic_of_its_sample():
    data = DATA.drop(columns=["v3", "v4"])
    result = pf.run("t(.) ~ g | shuffle(5)", data, rng=1)
    again = pf.run("t(.) ~ g | shuffle(1)", result.sample(4)).statistic
    np.testing.assert_allclose(again, result.replicates.iloc[4], atol=1e-7)
