"""Values as R prints them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import Column
from permformula.errors import printable
from permformula.results.result import Result
from permformula.session.exchange import Analysed
from permformula.session.values import Closure, Formula, Frame, RList, Tosses, Vector, described

if TYPE_CHECKING:
    from permformula.session.interpreter import Interpreter

WIDTH, MOST_VALUES, MOST_ROWS = 80, 1000, 60


def show(value: Any, interpreter: Interpreter) -> None:
    if hasattr(value, "layers"):
        interpreter.screen.plot(value)
    elif isinstance(value, Analysed):
        interpreter.screen.result(value.result)
    elif _is_an_inference(value):
        interpreter.screen.result(value.source)
    else:
        interpreter.screen.text(printed(value, interpreter.digits) + "\n")


def _is_an_inference(value: Any) -> bool:
    if not isinstance(value, Frame) or not isinstance(value.source, Result):
        return False
    return not value.source._is_a_few_rounds


def printed(value: Any, digits: int = 7) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, Tosses):
        return _tosses(value)
    if isinstance(value, Vector):
        return _array(value, digits) if len(value.axes) > 1 else _vector(value, digits)
    if isinstance(value, Frame):
        return _frame(value, digits)
    if isinstance(value, RList):
        return value.printed() if value.printed else _list(value, digits, "", [MOST_VALUES])
    if isinstance(value, Formula):
        return value.expr.key
    if isinstance(value, Closure):
        span = value.definition.span
        return span.source[span.start : span.end]
    return str(value) if hasattr(value, "parts") else f"<{described(value)}>"


def figures(values: Array, digits: int = 7) -> list[str]:
    """With the decimals that the neediest has, unless powers of ten are shorter."""
    parts = [f"{abs(v):.{digits - 1}e}".split("e") for v in values[np.isfinite(values)]]
    needs = [(max(len(m.replace(".", "").rstrip("0")), 1), int(e)) for m, e in parts] or [(1, 0)]
    decimals = max(max(count - 1 - power, 0) for count, power in needs)
    most = max(count for count, _ in needs)
    width = max(max(power, 0) for _, power in needs) + 1 + decimals + bool(decimals)
    form = f".{decimals}f" if width <= most + 4 + (most > 1) else f".{most - 1}e"
    words = {"nan": "NA", "inf": "Inf", "-inf": "-Inf"}
    return [words.get(own := format(v + 0.0, form), own) for v in values]


def figure(value: float, digits: int = 7) -> str:
    return figures(np.array([value], float), digits)[0]


def cells(column: Column, digits: int = 7, quote: bool = False) -> list[str]:
    if column.kind == "number" and not column.is_long:
        return figures(column.floats, digits)
    marks = '"' if quote and column.kind == "text" else ""
    gap = "NA" if marks or not column.has_levels else "<NA>"
    labels = column.as_labels().shown()
    return [gap if label is None else f"{marks}{printable(label)}{marks}" for label in labels]


def _vector(value: Vector, digits: int) -> str:
    if not len(value):
        kinds = {"number": "numeric", "text": "character"}
        return f"{kinds.get(value.column.kind, value.column.kind)}(0)"
    own = cells(value.column.take(np.arange(min(len(value), MOST_VALUES))), digits, quote=True)
    names = [printable(name) for name in (value.names or ())[:MOST_VALUES]]
    width = max(map(len, own + names))
    margin = 0 if names else len(str(len(own))) + 2
    across = max((WIDTH - margin) // (width + 1), 1)
    lines = [value.axes[0].title] if value.axes and value.axes[0].title else []
    pad = str.ljust if value.column.has_levels and not names else str.rjust
    for i in range(0, len(own), across):
        row = " ".join(pad(cell, width) for cell in own[i : i + across])
        if names:
            lines += [" ".join(name.rjust(width) for name in names[i : i + across]), row]
        else:
            lines.append(f"{f'[{i + 1}]':>{margin}} {row}".rstrip())
    if len(value) > MOST_VALUES:
        lines.append(f"... and {len(value) - MOST_VALUES:,} more")
    if value.column.kind == "factor":
        lines.append(printable("Levels: " + " ".join(value.column.levels[:50])))
    return "\n".join(lines)


def laid_out(rows: Sequence[str], columns: Sequence[Sequence[str]], corner: str = "") -> str:
    """Each column starts with its heading. Those that do not fit go below."""
    side = [printable(row) for row in (corner, *rows)]
    side = [row.ljust(max(map(len, side))) for row in side]
    blocks = [side]
    for column in columns:
        width = max(map(len, column)) + 1
        if len(blocks[-1][0]) + width > WIDTH + 20 and blocks[-1] is not side:
            blocks.append(side)
        blocks[-1] = [
            a + printable(b).rjust(width) for a, b in zip(blocks[-1], column, strict=True)
        ]
    return "\n".join(line.rstrip() for block in blocks for line in block)


def _array(value: Vector, digits: int) -> str:
    rows, columns, *others = value.axes
    if not len(value):
        return f"<{' x '.join(map(str, value.shape))} table>"
    places: Any = np.arange(len(value)).reshape(value.shape, order="F")[:MOST_ROWS, :MOST_ROWS]
    down = rows.labels or [f"[{i + 1},]" for i in range(len(places))]
    across = columns.labels or [f"[,{i + 1}]" for i in range(places.shape[1])]
    down = [f"  {label}" if rows.title else label for label in down[:MOST_ROWS]]
    blocks = []
    for layer in list(product(*(range(min(axis.length, MOST_ROWS)) for axis in others[:3])))[:60]:
        block = places[(slice(None), slice(None), *layer)]
        own = block.reshape(*places.shape[:2], -1)[:, :, 0]
        body = [
            [name, *cells(value.column.take(own[:, i]), digits, quote=True)]
            for i, name in enumerate(across[:MOST_ROWS])
        ]
        if layer:
            at = (
                f"{a.title} = {a.labels[i] if a.labels else i + 1}"
                for a, i in zip(others, layer, strict=False)
            )
            blocks.append(f", , {', '.join(at)}\n")
        if columns.title:
            blocks.append(" " * max(map(len, [rows.title, *down])) + f" {columns.title}")
        blocks.append(laid_out(down, body, rows.title))
    if places.size < len(value):
        blocks.append(f"... of {rows.length:,} rows and {columns.length:,} columns")
    return "\n".join(blocks)


def _frame(table: Frame, digits: int) -> str:
    top = table if table.length <= MOST_ROWS else table.take(np.arange(10))
    rows = top.row_names or [str(i + 1) for i in range(top.length)]
    columns = [[name, *cells(column, digits)] for name, column in top.columns.items()]
    more = f"\n... and {table.length - top.length:,} more rows" if top is not table else ""
    return laid_out(rows, columns) + more


def _list(value: RList, digits: int, path: str, room: list[int]) -> str:
    """`room` counts down, through all the lists inside it."""
    blocks: list[str] = []
    for i, item in enumerate(value.items):
        room[0] -= 1
        if room[0] < 0:
            return "\n".join([*blocks, "..."])
        own = path + (f"${value.names[i]}" if value.names and value.names[i] else f"[[{i + 1}]]")
        is_list = isinstance(item, RList) and not item.printed
        blocks.append(
            f"{own}\n{_list(item, digits, own, room) if is_list else printed(item, digits)}\n"
        )
    return "\n".join(blocks) or "list()"


def _tosses(value: Tosses) -> str:
    count, heads = len(value.heads), int(value.heads.sum())
    faces = ["H" if head else "T" for head in value.heads[:MOST_VALUES]]
    lines = [" ".join(faces[i : i + 40]) for i in range(0, len(faces), 40)]
    return "\n".join(
        [
            f"Tosses: {count:,}, each with a chance of {figure(value.chance, 4)} of heads",
            *lines,
            f"Heads: {heads:,} (a proportion of {figure(heads / max(count, 1), 4)})",
        ]
    )
