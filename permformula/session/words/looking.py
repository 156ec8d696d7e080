"""Looking at values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.session.coercion import as_rlist, as_vector
from permformula.session.exchange import Analysed
from permformula.session.indexing import matrix_rows
from permformula.session.model import Model
from permformula.session.printing import WIDTH, cells, figure, printed, show
from permformula.session.stacking import stacked
from permformula.session.values import Frame, RList, Vector, frame, named, rlist
from permformula.session.vocabulary import Count, Dots, Site, Values, word
from permformula.session.words.matrices import cross_table
from permformula.session.words.models import model_summary
from permformula.session.words.vectors import class_of


@word("head tail")
def head_or_tail(site: Site, x: Any, n: int = 6) -> Any:
    x = x.table if isinstance(x, Analysed) else x
    x = x if isinstance(x, Frame | RList) else as_vector(x)
    count = x.length if isinstance(x, Frame) else len(x)
    if isinstance(x, Vector):
        count = x.shape[0]
    rows = np.arange(count)[:n] if site.word == "head" else np.arange(count)[::-1][:n][::-1]
    if isinstance(x, Vector) and len(x.axes) == 2:
        return matrix_rows(x, rows)
    if isinstance(x, Frame) and site.word == "tail" and not x.row_names:
        return replace(x.take(rows), row_names=tuple(map(str, rows + 1)))
    return x.take(rows)


@word("print print.data.frame", quiet=True)
def print_value(site: Site, x: Any, dots: Dots, digits: Count | None = None) -> Any:
    if digits is None:
        show(x, site.interpreter)
    else:
        site.interpreter.screen.text(printed(x, min(max(digits, 1), 17)) + "\n")
    return x


@word("kable pander xtable View view kable_styling datatable noquote")
def as_it_is(x: Any, dots: Dots) -> Any:
    return x


@word("cat message", quiet=True)
def cat(site: Site, values: Values, sep: str = " ", fill: bool = False) -> None:
    if any(name == "file" for name, _ in values):
        raise site.call.error("A script cannot write a file.", "Remove file=.")
    words = []
    for _, value in values:
        own = as_vector(value)
        if own.column.kind == "number":
            words += [figure(v, site.interpreter.digits) for v in own.column.floats]
        else:
            words += own.strings
    line = site.apply("paste", np.array(words, object), collapse=sep if site.word == "cat" else "")
    site.interpreter.screen.text(line.strings[0] + ("\n" if fill or site.word == "message" else ""))


@word("str glimpse", quiet=True)
def glimpse(site: Site, x: Any, dots: Dots) -> Any:
    x = getattr(x, "parts", x)
    parts = as_rlist(x) if isinstance(x, Frame | RList) else RList((x,), ("",))
    lines = [f"Rows: {x.length:,}", f"Columns: {len(parts)}"] if isinstance(x, Frame) else []
    width = max(map(len, parts.names or ()), default=0)
    for name, item in parts.pairs[:1000]:
        if isinstance(item, Vector):
            first = cells(item.column.take(np.arange(min(len(item), 30))), 4, True)
        else:
            first = []
        line = f"$ {name:<{width}} <{class_of(item)}> {', '.join(first)}"
        lines.append(line if len(line) <= WIDTH else line[: WIDTH - 3] + "...")
    site.interpreter.screen.text("\n".join(lines) + "\n")
    return x


@word("inspect skim")
def inspect(site: Site, object: Any) -> RList:
    table = object if isinstance(object, Frame) else frame({"x": object})
    kinds: dict[str, list[Frame]] = {"categorical": [], "quantitative": []}
    for name, column in table.columns.items():
        if column.kind == "number" and not column.missing.all():
            kinds["quantitative"].append(
                frame({"name": name, **site.apply("favstats", column).columns})
            )
            continue
        counts, gaps = cross_table([("", Vector(column))]), column.missing.sum()
        shares = zip(counts.names or (), counts.grid / counts.grid.sum(), strict=True)
        top = sorted(shares, key=lambda item: -item[1])[:3]
        spread = ", ".join(f"{label[:15]} ({share:.1%})" for label, share in top)
        if len(counts) > 3:
            spread += " ..."
        own = {"name": name, "levels": len(counts), "n": len(column) - gaps, "missing": gaps}
        kinds["categorical"].append(frame(own | {"distribution": spread}))
    found = {kind: stacked(rows) for kind, rows in kinds.items() if rows}
    return rlist(
        found,
        "summary",
        lambda: "\n\n".join(f"{k} variables:\n{printed(t)}" for k, t in found.items()),
    )


@word("summary msummary")
def summary(site: Site, object: Any, dots: Dots) -> Any:
    if isinstance(object, Model):
        if object.written.function != "aov":
            return model_summary(object)
        table = site.apply("anova", object)
        return RList((table,), None, "summary", lambda: printed(table, 4))
    if isinstance(object, RList) or not isinstance(object, Frame | Vector):
        return object
    if isinstance(object, Vector):
        return _of_column(site, object.column)
    found = {name: _of_column(site, column) for name, column in object.columns.items()}
    return rlist(
        found, "summary", lambda: "\n\n".join(f"{n}\n{printed(v, 4)}" for n, v in found.items())
    )


def _of_column(site: Site, column: Column) -> Vector:
    gaps = {"NA's": column.missing.sum()} if column.missing.any() else {}
    if column.kind != "number" or column.missing.all():
        counts = cross_table([("", Vector(column))])
        return named(dict(list(zip(counts.names or (), counts.grid, strict=True))[:100]) | gaps)
    own = site.apply("favstats", column).columns
    names = {
        "Min.": "min",
        "1st Qu.": "Q1",
        "Median": "median",
        "Mean": "mean",
        "3rd Qu.": "Q3",
        "Max.": "max",
    }
    return named({name: own[key].floats[0] for name, key in names.items()} | gaps)


@word("stem", quiet=True)
def stem(site: Site, x: Array) -> None:
    values = np.sort(x[np.isfinite(x)])
    power = int(np.floor(np.log10((np.ptp(values) or abs(values[0]) or 1) / 25)))
    leaves: dict[str, str] = {}
    for own in np.rint(values / 10.0**power).astype(int):
        name = f"{'-' if own < 0 else ''}{abs(own) // 10}"
        leaves[name] = leaves.get(name, "") + str(abs(own) % 10)
    first, last = np.floor(np.rint(values[[0, -1]] / 10.0**power) / 10).astype(int)
    stems = [str(at) if at >= 0 else f"-{-at - 1}" for at in range(first - 1, last + 1)]
    stems = stems if stems[0] in leaves else stems[1:]
    lines = [f"{name:>5} | {leaves.get(name, '')[:WIDTH]}" for name in stems]
    site.interpreter.screen.text(
        "\n".join([f"Each leaf is a digit of {10.0**power:g}s", *lines, ""])
    )
