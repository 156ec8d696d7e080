"""Each line of scripts.txt gives in a session what it gives in R, names and all."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import permformula as pf

HERE = Path(__file__).parent
SCENE, *LINES = (HERE / "scripts.txt").read_text(encoding="utf-8").splitlines()
STORED = json.loads((HERE / "scripts.json").read_text(encoding="utf-8"))
NUMBERS = "numbers <- function(t) unname(c(t$statistic, t$parameter, t$p.value, t$conf.int, t$est))"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("line", LINES)
def test_a_line_gives_what_r_gives(line):
    tables = {name: pf.dataset(name) for name in ("mtcars", "cars", "sleep")}
    tables["mtcars"] = tables["mtcars"].select_dtypes("number")
    session = pf.Session(tables)
    value = session.run(f"{NUMBERS}; {SCENE}; value <- {{ {line} }}")
    got = value.to_numpy().ravel("F") if isinstance(value, pd.DataFrame) else pd.Series(value)
    got, want = [None if pd.isna(own) else own for own in got], STORED[line]["values"]
    if any(isinstance(own, str) for own in want):
        assert got == want
    else:
        np.testing.assert_allclose(
            np.array(got, float).clip(-1e300, 1e300), np.array(want, float), 1e-7, 1e-12
        )
    names = session.run("if (length(dim(value)) == 2) colnames(value) else names(value)")
    assert ([] if names is None else list(pd.Series(names))) == STORED[line]["names"]
