"""Tables of analysis of variance, and tidy tables of anything fitted."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np
import scipy

from permformula.errors import FormulaError
from permformula.session.coercion import as_frame
from permformula.session.exchange import Analysed
from permformula.session.model import Model
from permformula.session.printing import printed
from permformula.session.repeats import culled
from permformula.session.values import Frame, RList, frame, labelled_matrix, rlist, rows_by_level
from permformula.session.vocabulary import Dots, Site, Values, word
from permformula.session.words.intervals import model_interval
from permformula.session.words.models import as_model

_HEADINGS = {"df": "Df", "SS": "Sum Sq", "MS": "Mean Sq", "F": "F value", "pval": "Pr(>F)"}
_TIDY = {
    "Df": "df", "Sum Sq": "sumsq", "Mean Sq": "meansq", "F value": "statistic", "Pr(>F)": "p.value",
    "Estimate": "estimate", "Std. Error": "std.error", "t value": "statistic",
    "z value": "statistic", "Pr(>|t|)": "p.value", "Pr(>|z|)": "p.value", "lower": "conf.low",
    "upper": "conf.high",
}  # fmt: skip


@word("anova")
def anova(values: Values, test: str = "") -> Frame:
    models = [as_model(value) for _, value in values]
    if len(models) != 1:
        return _compared(models)
    table = models[0].asked("anova")
    if models[0].family == "gaussian":
        return frame(
            {new: table[old].to_numpy() for old, new in _HEADINGS.items()}, table["source"]
        )
    # The first row is that of the null model, and each term takes its share from the row above.
    df, deviance, pvalues = (table[name].to_numpy(float) for name in ("df", "deviance", "pval"))
    used, gained, pvalues = (np.append(np.nan, own[:-1]) for own in (df, deviance, pvalues))
    left = {
        "Resid. Df": df[::-1].cumsum()[::-1],
        "Resid. Dev": models[0].null_deviance - np.nancumsum(gained),
    }
    columns = {"Df": used, "Deviance": gained, **left, "Pr(>Chi)": pvalues}
    return frame(columns, ["NULL", *table["source"][:-1]])


def _compared(models: list[Model]) -> Frame:
    if len({(len(model.rows), model.family, model.response_name) for model in models}) != 1:
        raise FormulaError("These models must be fitted to the same rows and the same response.")
    dfs, deviances = np.array([(model.df_residual, model.deviance) for model in models]).T
    used, gained = (-np.diff(values, prepend=np.nan) for values in (dfs, deviances))
    if models[0].family != "gaussian":
        own = {"Resid. Df": dfs, "Resid. Dev": deviances, "Df": used, "Deviance": gained}
        return frame(own | {"Pr(>Chi)": scipy.stats.chi2.sf(gained * np.sign(used), abs(used))})
    f = gained / used / models[np.argmin(dfs)].dispersion
    own = {"Res.Df": dfs, "RSS": deviances, "Df": used, "Sum of Sq": gained, "F": f}
    return frame(own | {"Pr(>F)": scipy.stats.f.sf(f, abs(used), dfs.min())})


@word("TukeyHSD")
def tukey(site: Site, dots: Dots, conf_level: float = 0.95) -> RList:
    """Tukey and Kramer's intervals, for a model with one factor."""
    model = site.value(dots[0][1])
    if not isinstance(model, Model):
        model = site.value(site.call.call("lm", *(expr for _, expr in dots)))
    (key, groups), *others = model.variables.items()
    if others or not groups.has_levels or model.family != "gaussian" or np.ptp(model.weights):
        raise FormulaError("TukeyHSD() takes a linear model with one factor, and no weights.")
    found = scipy.stats.tukey_hsd(*(model.response[rows] for rows in rows_by_level(groups)))
    ends = found.confidence_interval(conf_level)
    pairs = list(combinations(range(len(groups.levels)), 2))
    rows = [
        [own[j, i] for own in (found.statistic, ends.low, ends.high, found.pvalue)]
        for i, j in pairs
    ]
    names = [f"{groups.levels[j]}-{groups.levels[i]}" for i, j in pairs]
    table = labelled_matrix(np.array(rows), names, ["diff", "lwr", "upr", "p adj"])
    heading = (
        f"Tukey's comparisons of means, {100 * conf_level:g}% family-wise confidence "
        f"level\n\n${key}\n"
    )
    return rlist({key: table}, "summary", lambda: heading + printed(table))


@word("tidy")
def tidy(x: Any, conf_int: bool = False, conf_level: float = 0.95) -> Frame:
    if isinstance(x, Analysed):
        return as_frame(x.parts)
    if isinstance(x, RList) and x.kind == "test":
        own = dict(as_frame(culled(x)).columns)
        for part in ("statistic", "parameter"):
            if values := x.get(part):
                own = {part if name == values.names[0] else name: c for name, c in own.items()}
        estimates = [] if (e := x.get("estimate")) is None else e.column.floats
        first = {"estimate": np.subtract.reduce(estimates)} if len(estimates) in (1, 2) else {}
        if len(estimates) > 1:
            first |= {f"estimate{i + 1}": value for i, value in enumerate(estimates)}
        return frame(first | {_TIDY.get(name, name): column for name, column in own.items()})
    if isinstance(x, Model):
        table = anova([("", x)]) if x.written.function == "aov" else as_frame(x.coefficient_table())
    else:
        table = as_frame(x.items[0] if isinstance(x, RList) and x.kind == "summary" else x)
    own = {_TIDY.get(name, name): column for name, column in table.columns.items()}
    if conf_int:
        ends = as_frame(model_interval(as_model(x), conf_level, False)).columns.values()
        own |= dict(zip(("conf.low", "conf.high"), ends, strict=True))
    return frame(({"term": table.row_names} if table.row_names else {}) | own)
