"""The curve that theory draws over a histogram of resamples."""

import numpy as np

from permformula.arrays import Array
from permformula.plan.classical import classical_test
from permformula.results.outcome import Outcome


def theory_curve(
    outcome: Outcome, row: int, values: Array, weights: Array
) -> tuple[Array, Array, str]:
    """Places, densities and a name: the classical test's law if it is of this very statistic.

    Otherwise it is the normal curve with the resamples' mean and standard deviation.
    """
    from scipy import stats

    index, own = outcome.locate(row)
    analysis, observed = outcome.live[index], outcome.trials[index].observed
    with np.errstate(all="ignore"):
        found = classical_test(analysis) if outcome.tested else None
    name, statistic, freedoms = getattr(found and found[1], "law", ("", np.empty(0), ()))
    x = np.linspace(values.min(), values.max(), 300)
    if np.size(statistic) == len(observed) and np.isclose(
        np.ravel(statistic, "F")[own], observed[own]
    ):
        shapes = [np.broadcast_to(df, np.shape(statistic)).ravel("F")[own] for df in freedoms]
        law = {"t": stats.t, "F": stats.f, "chi-square": stats.chi2}[name](*shapes)
        return x, law.pdf(x), f"{name}({', '.join(f'{df:.4g}' for df in shapes)})"
    if analysis.trial.quantity.is_size:
        raise ValueError("Theory has no curve for this statistic. It has for t, F and chisq.")
    mean = np.average(values, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return x, stats.norm.pdf(x, mean, spread or np.nan), f"normal({mean:.3g}, {spread:.3g})"
