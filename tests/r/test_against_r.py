"""Against the numbers that reference.R stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import permformula as pf
from permformula.compiled import scope_of
from permformula.data.design import design
from permformula.data.expressions import evaluate
from permformula.language.models import expand
from permformula.language.parser import parse
from permformula.statistics.regression.basis import Basis

R = json.loads(Path(__file__).with_name("reference.json").read_text())
DATA = pd.DataFrame(R["data"])


@pytest.mark.parametrize("case", R["designs"], ids=lambda case: case["terms"])
def test_design_matrices_have_rs_columns(case):
    terms, scope = expand(parse(case["terms"])), scope_of(DATA, None)
    columns = {key: evaluate(expr, scope) for key, expr in terms.variables.items()}
    columns = {key: c if c.kind == "number" else c.as_labels() for key, c in columns.items()}
    found = design(terms, columns, len(DATA))
    assert found.names == case["names"]
    np.testing.assert_allclose(found.matrix @ np.sin(np.arange(1, 73)), case["sums"], atol=1e-9)
    assert Basis(found.matrix, terms.intercept).rank == case["rank"]


@pytest.mark.parametrize("case", R["statistics"], ids=lambda case: case["formula"])
def test_statistics_and_classical_pvalues(case):
    result = pf.run(case["formula"], DATA, rng=1)
    if case.get("statistic"):
        np.testing.assert_allclose(result.tidy().statistic, case["statistic"], rtol=2e-6)
    if case.get("classical"):
        np.testing.assert_allclose(np.ravel(result.classical_pvalue), case["classical"], rtol=2e-5)
    if "terms" in case:
        assert list(result.tidy().term) == case["terms"]


@pytest.mark.parametrize("case", R["exact"], ids=lambda case: case["formula"])
def test_exact_tests_are_coins(case):
    assert pf.run(case["formula"], DATA).pvalue == pytest.approx(case["pvalue"], rel=1e-9)


def test_the_inverted_rank_test_is_coins():
    result = pf.run("mean(rank(y)) ~ b | shuffle(all) | confint()", DATA)
    assert [result.statistic, *result.confidence_interval] == pytest.approx(R["shift"], abs=0.011)


@pytest.mark.parametrize("method", R["intervals"])
def test_intervals_are_boots(method):
    result = pf.run(f'mean(exp(x)) | resample(200000) | confint(method="{method}")', DATA, rng=1)
    assert list(result.confidence_interval) == pytest.approx(R["intervals"][method], abs=0.01)
