"""Weights, strata and clusters, against the numbers that survey.R stored."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import permformula as pf

R = json.loads(Path(__file__).with_name("survey.json").read_text())
DATA = pd.DataFrame(R["data"])


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_a_survey_has_rs_estimates_errors_and_limits(case):
    formula = f"{case['formula']} | resample(20000, within=stratum, cluster=unit)"
    result = pf.run(formula, DATA, rng=1)
    assert result.statistic == pytest.approx(case["statistic"])
    if "error" in case:
        assert result.standard_error == pytest.approx(case["error"], rel=0.02)
    assert list(result.confidence_interval) == pytest.approx(
        case["limits"], abs=0.25 * np.ptp(case["limits"])
    )


def test_the_scale_of_the_weights_does_not_matter():
    for statistic in ("mean(y, weights=W)", "prop(won, weights=W)", "median(y, weights=W)"):
        small, large = (
            pf.run(statistic.replace("W", w), DATA, rng=1).confidence_interval
            for w in ("w / 1e6", "w * 1e6")
        )
        assert list(small) == pytest.approx(list(large))


def test_weights_travel_with_their_rows_in_a_shuffle():
    data, gaps = DATA.head(9).assign(g=list("aaaabbbbb")), []
    for rows in map(list, combinations(range(9), 4)):
        a, b = data.iloc[rows], data.drop(rows)
        gaps.append(np.average(b.y, weights=b.w) - np.average(a.y, weights=a.w))
    found = pf.run("mean(y, weights=w) ~ g | shuffle(all)", data)
    assert found.pvalue == pytest.approx(np.mean(np.abs(gaps) >= abs(gaps[0]) - 1e-12))
    assert found.classical_pvalue is None


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("mean(y, weights=w - 20)", "0 or more"),
        ("mean(y, weights=g)", "numbers"),
        ("sd(y, weights=w)", "weights"),
        ("mean(y, trim=0.1, weights=w)", "takes no weights"),
        ("prop(won, weights=w) | simulate()", "simulate"),
        ("mean(y, weights=w) ~ g | shuffle(within=stratum)", "no sampling weights"),
    ],
)
def test_weights_that_make_no_sense_are_refused(formula, words):
    with pytest.raises(pf.FormulaError, match=words):
        pf.run(formula, DATA)
