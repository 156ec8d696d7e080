"""Where a name is looked up: a table's columns, a function's own names, the script's, Python's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from permformula.session.exchange import from_python
from permformula.session.values import Frame, Vector

ABSENT: Any = object()


class Names:
    def __init__(self, parent: Names | None, own: dict[str, Any] | None = None) -> None:
        self.parent, self.own = parent, own or {}

    def here(self, name: str) -> Any:
        return self.own.get(name, ABSENT)

    def listed(self) -> list[str]:
        return list(self.own)

    def outwards(self) -> Iterator[Names]:
        names: Names | None = self
        while names:
            yield names
            names = names.parent

    def find(self, name: str) -> Any:
        for names in self.outwards():
            if (value := names.here(name)) is not ABSENT:
                return value
        return ABSENT

    def within(self, table: Frame | None) -> Names:
        return self if table is None else Columns(self, table)


class Columns(Names):
    """Inside `mutate`, `with` or a formula, a column wins over any other name."""

    def __init__(self, parent: Names | None, table: Frame) -> None:
        super().__init__(parent)
        self.table = table

    def here(self, name: str) -> Any:
        if name in self.own:
            return self.own[name]
        column = self.table.find(name)
        return ABSENT if column is None else Vector(column)

    def listed(self) -> list[str]:
        return [*self.table.columns, *self.own]


class FromPython(Names):
    """`own` holds the values that have been converted so far."""

    def __init__(self, parent: Names | None, env: Mapping[str, Any]) -> None:
        super().__init__(parent)
        self.env = env

    def here(self, name: str) -> Any:
        if name not in self.own and name in self.env:
            self.own[name] = from_python(self.env[name])
        return self.own.get(name, ABSENT)

    def listed(self) -> list[str]:
        return list(self.env)
