"""Strata, absorbed effects and cluster-robust errors, against what experiments.R stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import permformula as pf

R = json.loads(Path(__file__).with_name("experiments.json").read_text())
TABLES = {name: pd.DataFrame(columns) for name, columns in R["tables"].items()}
TABLES["castle"] = pd.read_csv(Path(__file__).with_name("castle.csv"))


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_statistics_and_classical_pvalues(case):
    result = pf.run(case["formula"], TABLES[case["table"]].sample(frac=1, random_state=1), rng=1)
    found = result.tidy()
    order = [list(found.term).index(term) for term in case.get("terms", found.term)]
    assert len(order) == len(found)
    np.testing.assert_allclose(found.statistic[order], case["statistic"], rtol=1e-6)
    if "glm" not in case["formula"]:
        classical = np.ravel(result.classical_pvalue)[order]
        np.testing.assert_allclose(classical, case["classical"], rtol=1e-6)
    if "Error" in case["formula"]:
        np.testing.assert_allclose(found.pvalue[order], case["classical"], atol=0.1)
