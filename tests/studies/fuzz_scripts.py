"""Generated and mutated scripts. Only a value or a FormulaError may come out.

python -m tests.studies.fuzz_scripts [COUNT] [SEED]
"""

# ruff: noqa: E501
import contextlib
import io
import random
import re
import sys
import traceback
import warnings
from collections import Counter
from unittest.mock import patch

import permformula as pf
from permformula.session.words import WORDS
from tests.studies.fuzz import TABLES, generated, mutated

NAMES = sorted(name for name in WORDS if name.replace(".", "_").isidentifier())
RULES = {
    "SCRIPT": ["LINE", "LINE\nLINE", "LINE; LINE\nLINE"],
    "LINE": [*["VALUE"] * 4, "TARGET <- VALUE", "TARGET = VALUE", "VALUE -> v", "f <- FUNCTION", "FORMULA", "if (VALUE) LINE", "if (VALUE) { SCRIPT } else LINE", "for (i in VALUE) { SCRIPT }", "while (VALUE) { LINE; break }", "repeat { LINE }", "next", "return(VALUE)", "v <<- VALUE"],
    "TARGET": ["v", "D", "v[ATOM]", "D$z", "D[ATOM, ATOM]", "l[[ATOM]]", "names(v)", "M[ATOM, ]"],
    "VALUE": [*["ATOM"] * 3, *["CALL"] * 6, "VALUE OP VALUE", "-VALUE", "(LINE)", "{ SCRIPT }", "ATOM[VALUE]", "ATOM[ATOM, ]", "ATOM[[ATOM]]", "CALL$y", "VALUE %>% CALL", "VALUE |> CALL", "do(3) * VALUE", "f(VALUE)"],
    "CALL": ["WORD(ATOM)", "WORD(VALUE)", "WORD(ATOM, ATOM)", "WORD(ATOM, VALUE, KEY = ATOM)", "WORD(y ~ g, data = D)", "WORD(~ y, D)", "WORD(D, KEY = VALUE)", "WORD()"],
    "FUNCTION": ["function(x) VALUE", "function(x, ...) { SCRIPT }", "\\(x = ATOM) x"],
    "ATOM": ["v", "v", "D", "D", "M", "l", "fit", "y", "g", "D$y", "D$g", "1", "2", "0", "-1", "0.5", "1e308", "NA", "NULL", "TRUE", "'a'", "1:3", "c()", ".", "mean", "y ~ x", "null"],
    "KEY": ["data", "n", "size", "x", "groups", "fill", "na.rm", "level", "by"],
    "OP": ["+", "*", "/", "^", ":", "==", "<", "&", "||", "|", "%in%", "%*%", "~"],
}  # fmt: skip
SYMBOL = re.compile(rf"\b({'|'.join(RULES)}|WORD|FORMULA)\b")
SCENE = "v <- c(a = 1, b = 2.5, c = 4); M <- matrix(1:4, 2); l <- list(y = 1, 'b'); f <- sqrt"
FITS = "fit <- lm(y ~ x, data = D); null <- do(20) * mean(~ y, data = resample(D))"


def script(rng, symbol="SCRIPT", depth=0):
    if symbol in ("WORD", "FORMULA"):
        return rng.choice(NAMES) if symbol == "WORD" else generated(rng)
    choices = RULES[symbol] if depth < 6 else RULES[symbol][:1]
    return SYMBOL.sub(lambda found: script(rng, found[0], depth + 1), rng.choice(choices))


def fuzz(count, seed):
    """How many ran and were refused, and an example of each kind of crash. Nothing is drawn."""
    rng, outcomes, crashes = random.Random(seed), Counter(), {}
    scene = pf.Session({"D": TABLES[0]}, rng=1)
    scene.run(FITS)
    with (
        warnings.catch_warnings(),
        contextlib.redirect_stdout(io.StringIO()),
        patch("permformula.limits.ROUNDS", 30),
        patch("permformula.session.screens.Screen.draw"),
    ):
        warnings.simplefilter("ignore")
        for _ in range(count):
            text, table = script(rng), rng.randrange(len(TABLES))
            text = mutated(rng, text) if rng.random() < 0.3 else text
            env = {"D": TABLES[table], "fit": scene["fit"], "null": scene["null"]}
            try:
                pf.Session(env, rng=1).run(f"{SCENE}\n{text}")
                outcomes["ran"] += 1
            except pf.FormulaError as error:
                assert str(error)
                outcomes["refused"] += 1
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                place = next(f for f in frames[::-1] if "permformula" in f.filename)
                outcomes["crashed"] += 1
                crashes[f"{place.filename}:{place.lineno}"] = f"{text!r} on {table}: {error!r}"
    return outcomes, crashes


if __name__ == "__main__":
    totals, found = fuzz(*map(int, [*sys.argv[1:], *("100000", "0")[len(sys.argv) - 1 :]]))
    print(dict(totals), *(f"{place}\n    {example}" for place, example in found.items()), sep="\n")
    sys.exit(bool(found))
