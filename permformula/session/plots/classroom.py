"""Demonstrations: intervals that cover or miss, and a statistic among its simulated values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.results.style import COUNTED, ESTIMATE, QUIET
from permformula.session.coercion import as_matrix, as_number, as_numbers, one_of
from permformula.session.plots.layers import layer_of, usual, with_trimmings
from permformula.session.plots.plot import Plot
from permformula.session.printing import figure, printed
from permformula.session.repeats import check_rounds
from permformula.session.values import Frame, RList, Vector, frame, vector
from permformula.session.vocabulary import Count, Dots, Site, word

MOST_DRAWN = 200


def _keywords(items: RList | None) -> dict[str, Any]:
    return items.by_name if items else {}


@word("CIsim")
def simulated_intervals(
    site: Site,
    n: Array,
    samples: Count = 100,
    rdist: Any = "rnorm",
    args: RList | None = None,
    plot: str | None = None,
    estimand: float = 0,
    conf_level: float = 0.95,
    method: Any = "t.test",
    method_args: RList | None = None,
    verbose: bool = True,
) -> Frame | Plot:
    check_rounds(samples * len(n))
    sizes, found = np.tile(n, samples), []
    for size in sizes:
        drawn = site.apply(rdist, size, **_keywords(args))
        test = site.apply(method, drawn, **{"conf.level": conf_level}, **_keywords(method_args))
        found.append([*as_numbers(test.get("conf.int")), as_number(test.get("estimate"))])
    lower, upper, estimates = np.reshape(found, (-1, 3)).T
    cover = Column("factor", (upper >= estimand) * 1 + (lower > estimand), ("Low", "Yes", "High"))
    order = np.arange(samples).repeat(len(n)) + 1
    table = frame(
        {
            "n": sizes,
            "sample": order,
            "estimand": estimand,
            "lower": lower,
            "upper": upper,
            "estimate": estimates,
            "cover": cover,
        }
    )
    if verbose:
        shares = site.apply("prop.table", site.apply("table", n=sizes, cover=cover), 1)
        site.interpreter.screen.text(f"Interval coverage:\n{printed(shares)}\n")
    kind = one_of(
        plot or ("draw" if samples <= MOST_DRAWN else "none"),
        ("draw", "horizontal", "return", "none"),
    )
    picture = _intervals(table, estimand, conf_level).with_options(coord_flip=kind == "horizontal")
    if kind in ("draw", "horizontal"):
        site.interpreter.screen.plot(picture)
    site.interpreter.hides_next = kind != "return"
    return picture if kind == "return" else table


def _intervals(table: Frame, estimand: float, level: float) -> Plot:
    own, sizes = table.columns, table.columns["n"].as_labels()
    misses = own["cover"].values != 1
    shared = {"x": own["sample"], "color": Column("factor", misses * 1, ("covers", "misses"))}
    shared["panel0"] = replace(sizes, levels=tuple(f"n = {size}" for size in sizes.levels))
    layers = (
        layer_of("linerange", ymin=own["lower"], ymax=own["upper"], **shared),
        layer_of("point", {"size": 0.8}, y=own["estimate"], **shared),
        layer_of("hline", yintercept=estimand),
    )
    title = (
        f"{np.sum(~misses):,} of {table.length:,} intervals at the {100 * level:g}% level cover "
        f"{figure(estimand, 4)}"
    )
    labels = {"x": "sample", "y": "estimate", "color": "", "title": title}
    return Plot(layers, labels, {"color": {"covers": ESTIMATE, "misses": COUNTED}})


@word("statTally")
def tally_statistic(
    site: Site,
    sample: Vector,
    rdata: Any,
    FUN: Any,
    *,
    dots: Dots,
    alternative: str = "default",
    center: float | None = None,
) -> Plot:
    """`rdata` has a column, or a row, for each simulated sample."""
    simulated = as_matrix(rdata)
    if len(sample) not in simulated.shape:
        raise FormulaError(f"rdata needs {len(sample)} values for each simulated sample.")
    observed = as_number(site.apply(FUN, sample))
    values = as_numbers(
        site.apply("apply", simulated, 2 if simulated.shape[0] == len(sample) else 1, FUN)
    )
    values = values[np.isfinite(values)]
    middle = np.median(values) if center is None else center
    side = one_of(alternative, ("default", "two.sided", "less", "greater"))
    if side == "default":
        side = "less" if observed < middle else "greater"
    slack = 1e-12 * np.abs(values).max()
    beyond = {
        "less": values <= observed + slack,
        "greater": values >= observed - slack,
        "two.sided": np.abs(values - middle) >= abs(observed - middle) - slack,
    }[side]
    words = {"less": "as small or smaller", "greater": "as large or larger"}.get(
        side, f"as far from {figure(middle, 4)}"
    )
    count, total = beyond.sum() + 1, len(values) + 1
    site.interpreter.screen.text(
        f"The statistic of the data is {figure(observed, 4)}. Quantiles of the simulated ones:\n"
        f"{printed(site.apply('quantile', values, [0.5, 0.9, 0.95, 0.99]), 4)}\n"
        f"Of the {total:,} samples (the data and {total - 1:,} simulated), {count:,} "
        f"({count / total:.2%}) have a statistic {words}.\n"
    )
    bars = layer_of("histogram", {"bins": 30}, x=values, fill=vector(beyond).column)
    plot = Plot(
        (bars, layer_of("vline", xintercept=observed)),
        {"x": "statistic"},
        {"legend": "none", "fill": {"FALSE": QUIET, "TRUE": COUNTED}},
    )
    return with_trimmings(site, plot, usual(dots))
