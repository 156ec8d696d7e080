"""The vocabulary. Each module registers its words; SciPy's parts and plotnine load on first use."""

import string
from calendar import month_abbr, month_name

import numpy as np

from permformula.session import plots  # noqa: F401
from permformula.session.values import NA, Vector, rlist, text, vector
from permformula.session.vocabulary import WORDS
from permformula.session.words import (  # noqa: F401
    anova,
    applying,
    calculating,
    chance,
    classical,
    closures,
    columns,
    control,
    covariance,
    distributions,
    grouped,
    intervals,
    loading,
    looking,
    matrices,
    models,
    numerical,
    prediction,
    proportions,
    reshaping,
    sorting,
    strings,
    summaries,
    tables,
    tallies,
    testing,
    vectors,
    verbs,
)

_CARDS = [rank + suit for suit in "CDHS" for rank in [*map(str, range(2, 11)), *"JQKA"]]
_KNITR = rlist({"set": WORDS["set"]})
CONSTANTS = {
    "opts_chunk": _KNITR, "opts_knit": _KNITR, "knit_hooks": _KNITR,
    "NULL": None, "T": vector(True), "F": vector(False), "pi": vector(np.pi),
    **dict.fromkeys(("NaN", "NA_real_", "NA_integer_"), vector(np.nan)),
    "NA_character_": Vector(text([None])), "NA_logical_": Vector(NA),
    "letters": vector([*string.ascii_lowercase]), "LETTERS": vector([*string.ascii_uppercase]),
    "month.name": vector(month_name[1:]), "month.abb": vector(month_abbr[1:]),
    "Cards": vector(_CARDS), "cards": vector(_CARDS),
}  # fmt: skip
