"""`%%pf` cells, which share their names with the notebook."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from permformula.errors import FormulaError
from permformula.session.session import Session


class _Shared(Mapping[str, Any]):
    """The notebook's values, and the functions written in it; not those that it imported."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __getitem__(self, name: str) -> Any:
        value = self.names[name]
        is_own = inspect.isfunction(value) and value.__globals__ is self.names
        if name.startswith("_") or inspect.ismodule(value) or (callable(value) and not is_own):
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.names if name in self and name not in ("In", "Out"))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Cells:
    def __init__(self, names: dict[str, Any]) -> None:
        self.names, self.session = names, Session(_Shared(names))
        # By name: the session's value, what Python was given, and a copy to notice edits by.
        self.given: dict[str, tuple[Any, Any, Any]] = {}

    def run(self, line: str, cell: str | None = None) -> None:
        """Run a cell of a mosaic lesson: `%%pf`, and then the lines as they would be typed in R."""
        if cell is not None and line.strip():
            raise FormulaError(
                "%%pf stands alone on its line.", "Start the script on the next one."
            )
        own = self.session._interpreter.top.own
        for name, (_, given, copy) in list(self.given.items()):
            if self.names.get(name) is not given or (copy is not None and not copy.equals(given)):
                del self.given[name]
                own.pop(name, None)
        try:
            with warnings.catch_warnings():  # each once in a cell, and with no line of Python
                warnings.showwarning = lambda text, *_, **__: print(
                    f"Warning: {text}", file=sys.stderr
                )
                self.session.run(line if cell is None else cell)
        finally:
            self._share(own)

    def _share(self, own: dict[str, Any]) -> None:
        for name in self.given.keys() - own.keys():
            del self.given[name]
            self.names.pop(name, None)
        for name, value in own.items():
            if name not in self.given or self.given[name][0] is not value:
                given = self.session[name]
                is_table = isinstance(given, pd.DataFrame | pd.Series)
                self.names[name] = given.copy() if is_table else given
                self.given[name] = value, self.names[name], given if is_table else None


def register(shell: Any) -> None:
    shell.register_magic_function(Cells(shell.user_ns).run, "line_cell", "pf")
