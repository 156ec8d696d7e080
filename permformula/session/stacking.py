"""Tables, one below another."""

from collections.abc import Sequence
from typing import Any

from permformula.data.column import Column
from permformula.session.coercion import as_frame
from permformula.session.values import NA, Frame, Vector, check_size, joined, recycled


def stacked(parts: Sequence[Any]) -> Frame:
    """Columns are matched by name, and gaps are missing. A vector is one row."""
    tables = [_row(part) if isinstance(part, Vector) else as_frame(part) for part in parts]
    names = dict.fromkeys(name for table in tables for name in table.columns)
    length = sum(table.length for table in tables)
    check_size(length * len(names))

    def column(name: str) -> Column:
        return joined(
            [t.columns[name] if name in t.columns else recycled(NA, t.length) for t in tables]
        )

    aliases = tables[0].aliases if tables else {}
    return Frame({name: column(name) for name in names}, length, aliases=aliases)


def _row(values: Vector) -> Frame:
    names = [name or f"V{i + 1}" for i, name in enumerate(values.names or [""] * len(values))]
    return Frame({name: values.element(i).column for i, name in enumerate(names)}, 1)
