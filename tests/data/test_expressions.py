import numpy as np
import pytest

from permformula.compiled import scope_of
from permformula.data.expressions import evaluate
from permformula.language.parser import parse

NAN = np.nan
DATA = {
    "x": [1, 2, 4, None],
    "g": ["a", "b", "a", None],
    "big": np.array([2**62] * 4),
    "größe.cm": [1.1, 3.3, 0.1, 7],
}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("-2^2 + 2^3^2", [508]),
        ("-7 %% 3", [2]),
        ("7 %/% 2", [3]),
        ("0.3 %% 0.1", [0]),
        ("1:3 * 2", [2, 4, 6]),
        ("big * 4", [2.0**64] * 4),
        ("1.4 - 1.1 == 3.6 - 3.3", [1]),
        ("0.3 / 0.1 >= 3", [1]),
        ("!x > 1", [1, 0, 0, NAN]),
        ("x > 1 | TRUE", [1] * 4),
        ("x > 1 & FALSE", [0] * 4),
        ("x > 1 & TRUE", [0, 1, 1, NAN]),
        ("g == 'a'", [1, 0, 1, NAN]),
        ('g %in% c("b", "z")', [0, 1, 0, 0]),
        ("x %in% c(2, NA)", [0, 1, 0, 1]),
        ("is.na(g)", [0, 0, 0, 1]),
        ("ifelse(is.na(x), 0, x)", [1, 2, 4, 0]),
        ("rank(größe.cm + c(0.3, 0.3, 1.3, 0) - größe.cm)", [2.5, 2.5, 4, 1]),
        ("log(x, 2)", [0, 1, 2, NAN]),
        ("round(c(0.5, 1.5, -2.567), 0)", [0, 2, -3]),
        ("scale(x, scale=FALSE) * 3", [-4, -1, 5, NAN]),
        ("as.numeric(c('1.5', 'oops'))", [1.5, NAN]),
        ("as.numeric(factor(g))", [1, 2, 1, NAN]),
        ("sign(`x` - k)", [-1, 0, 1, NAN]),
        ("x - mean(c(1, 3))", [-1, 0, 2, NAN]),
        ("twice(x)", [2, 4, 8, NAN]),
    ],
)
def test_numbers(text, wanted):
    scope = scope_of(DATA, {"k": 2, "x": 99, "twice": lambda v: 2 * v})
    np.testing.assert_allclose(evaluate(parse(text), scope).floats, wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("cut(x, c(0, 2, 10))", ["(0,2]", "(0,2]", "(2,10]", None]),
        ("cut(x, c(1, 2, 4), right=FALSE, include.lowest=TRUE)", ["[1,2)", "[2,4]", "[2,4]", None]),
        ("ifelse(x > 1, 'hi', g)", ["a", "hi", "hi", None]),
        ("interaction(g, x > 1)", ["a.FALSE", "b.TRUE", "a.TRUE", None]),
        ("factor(x, levels=c(4, 1), labels=c('four', 'one'))", ["one", None, "four", None]),
        ("toupper(relevel(g, 'b'))", ["A", "B", "A", None]),
    ],
)
def test_labels(text, wanted):
    assert evaluate(parse(text), scope_of(DATA, None)).shown().tolist() == wanted
