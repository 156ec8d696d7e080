"""Cases whose answers were found independently; each one's `how` says by what means."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import permformula as pf

HERE = Path(__file__).parent
CASES = json.loads((HERE / "cases.json").read_text(encoding="utf-8"))


def squared_variation(values):
    with np.errstate(invalid="ignore"):
        return values.var(ddof=1) / values.mean() ** 2


def run(case):
    data = case["data"]
    if isinstance(data, dict):
        data = pd.DataFrame(data)
        for name, levels in case.get("levels", {}).items():
            data[name] = pd.Categorical(data[name], levels)
    elif data:
        data = HERE / data
    env = {"spread": np.ptp, "cv2": squared_variation}
    return pf.run(case["formula"], data, rng=20, env=env, draws=case.get("draws"))


@pytest.mark.parametrize("case", [c for c in CASES if "expect" in c], ids=lambda c: c["id"])
def test_numbers(case):
    result = run(case)
    for key, (wanted, tolerance) in case["expect"].items():
        summary, _, column = key.rpartition(":")
        if summary:
            found = result.replicates[column].agg(summary)
        else:
            found = result.null_distribution if key == "null_distribution" else result.tidy()[key]
        assert np.shape(np.ravel(found)) == np.shape(np.ravel(wanted))
        assert np.allclose(np.array(found, float), wanted, rtol=1e-9, atol=np.array(tolerance)), key


@pytest.mark.parametrize("case", [c for c in CASES if "error" in c], ids=lambda c: c["id"])
def test_refusals(case):
    with pytest.raises(pf.FormulaError) as caught:
        run(case)
    assert all(word in caught.value.cause + caught.value.fix for word in case["error"])
