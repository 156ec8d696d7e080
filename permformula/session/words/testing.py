"""What the classical tests share: how they take their data, and what they give back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import FormulaError
from permformula.records import record
from permformula.session.coercion import as_numbers, as_vector, one_of
from permformula.session.model import Model
from permformula.session.printing import figure, figures, printed
from permformula.session.template import variables_of
from permformula.session.values import (
    Formula,
    Frame,
    RList,
    Vector,
    named,
    rlist,
    rows_by_level,
    vector,
)
from permformula.session.vocabulary import Site, word
from permformula.session.words.columns import with_levels

_RELATIONS = {"two-sided": "not equal to", "less": "less than", "greater": "greater than"}


def side_of(alternative: str) -> str:
    return one_of(alternative.replace("-", "."), ("two.sided", "less", "greater")).replace(".", "-")


def test_result(
    site: Site,
    method: str,
    pvalue: float,
    statistic: Mapping[str, float],
    parameter: Mapping[str, float] | None = None,
    *,
    side: str = "",
    null: Mapping[str, float] | None = None,
    estimate: Mapping[str, float] | None = None,
    interval: tuple[Any, float] | None = None,
    **others: Any,
) -> RList:
    """R's htest."""
    parts = {
        "statistic": statistic,
        "parameter": parameter,
        "estimate": estimate,
        "null.value": null,
    }
    own: dict[str, Any] = {name: named(part) for name, part in parts.items() if part}
    own |= {
        "p.value": pvalue,
        "method": method,
        "alternative": (side or "two-sided").replace("-", "."),
    }
    if interval:
        own |= {"conf.int": np.array(interval[0], float), "conf.level": interval[1]}

    def text() -> str:
        numbers = [f"{k} = {figure(v, 5)}" for k, v in {**statistic, **(parameter or {})}.items()]
        numbers.append(
            "p-value < 2.2e-16" if pvalue < 2.2e-16 else f"p-value = {figure(pvalue, 4)}"
        )
        data = " and ".join(arg.text for arg in (site.call.args or site.call.children[:1])[:2])
        data += f", with success = {others['success']}" if others.get("success") else ""
        lines = ["", f"\t{method}", "", f"data:  {data}", ", ".join(numbers)]
        for name, value in (null or {}).items():
            lines.append(
                f"alternative hypothesis: true {name} is {_RELATIONS[side]} {figure(value)}"
            )
        if interval:
            lines += [
                f"{100 * interval[1]:g} percent confidence interval:",
                " " + " ".join(figures(own["conf.int"])),
            ]
        return "\n".join(
            [*lines, *(["sample estimates:", printed(own["estimate"])] if estimate else []), ""]
        )

    return rlist(own | others, "test", text)


@record
class Sides:
    """The variables of a test: `y ~ g`, `~ y`, `~ y | g`, or values."""

    response: Vector
    groups: Vector | None

    def split(self) -> dict[str, Column]:
        if self.groups is None or len(self.groups) != len(self.response):
            raise FormulaError("This test needs a group for each value.", "Write y ~ g.")
        labels = self.groups.column.as_labels().without_unused()
        rows = rows_by_level(labels)
        return dict(zip(labels.levels, map(self.response.column.take, rows), strict=True))


def sides_of(site: Site, x: Any, y: Any, data: Frame | None) -> Sides | None:
    """None where there is no formula. The table may stand before it or after."""
    if isinstance(y, Formula):
        x, y = y, x
    if not isinstance(x, Formula):
        return None
    names = x.names.within(y if isinstance(y, Frame) else data)
    values = [as_vector(site.interpreter.value(part, names)) for part in variables_of(x.expr)]
    if len(values) > 2 or len(set(map(len, values))) != 1:
        raise x.expr.error(f"{site.word}() takes one variable, or two of one length.")
    return Sides(values[0], values[1] if len(values) > 1 else None)


def true_first(values: Vector) -> Vector:
    """In a formula of counts, mosaic puts TRUE before FALSE."""
    if values.column.kind != "logical":
        return values
    return Vector(with_levels(values.column.as_labels(), ["TRUE", "FALSE"]))


def samples_of(site: Site, x: Any, y: Any, data: Frame | None, paired: bool) -> dict[str, Array]:
    """One sample or two, by name, with no missing values. Pairs give their differences."""
    if sides := sides_of(site, x, y, data):
        found = {"x": sides.response.column} if sides.groups is None else sides.split()
        if len(found) != 2 and sides.groups is not None:
            raise FormulaError(f"{site.word}() compares two groups, but there are {len(found)}.")
        samples = {name: as_numbers(Vector(column)) for name, column in found.items()}
    else:
        samples = {name: as_numbers(own) for name, own in (("x", x), ("y", y)) if own is not None}
    if not samples:
        raise FormulaError(f"{site.word}() lacks its data.", f"Write {site.word}(y ~ g, data = D).")
    if paired:
        if len(samples) != 2 or len(set(map(len, samples.values()))) != 1:
            raise FormulaError("A paired test needs two samples of one size.")
        samples = {"x": np.subtract(*samples.values())}
    return {name: values[~np.isnan(values)] for name, values in samples.items()}


@word("pval stat", ignored="verbose digits")
def part_of_test(site: Site, x: Any) -> Vector:
    table = site.apply("anova", x) if isinstance(x, Model) else x
    table = table.items[0] if isinstance(table, RList) and table.kind == "summary" else table
    if isinstance(table, Frame) and "F value" in table.columns:
        name, column = ("F", "F value") if site.word == "stat" else ("p.value", "Pr(>F)")
        values = table.column(column).floats[:-1]
        return vector(values, [name] if len(values) == 1 else (table.row_names or ())[:-1])
    if not isinstance(x, RList) or x.kind != "test":
        raise FormulaError(
            f"{site.word}() takes a test.", f"Write {site.word}(t.test(~ y, data = D))."
        )
    if site.word == "stat":
        return x.get("statistic")
    return replace(x.get("p.value"), names=("p.value",))
