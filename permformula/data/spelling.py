"""A file's columns under the formula's spelling of their names."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

import pandas as pd

from permformula.data.sources import FileTable


def file_table(path: str | os.PathLike[str], names: Sequence[str], taken: set[str]) -> FileTable:
    """`taken` are the names that have a meaning without being columns."""
    from permformula.data.files import read_file

    frame = read_file(path, names)
    table = _respelled(frame, names, taken)
    if frame.attrs["permformula"].get("partial") and not all(
        name in table or name in taken for name in names
    ):
        return _respelled(read_file(path), names, taken)  # so that the error can list every column
    return table


def _respelled(frame: pd.DataFrame, names: Sequence[str], taken: Collection[str]) -> FileTable:
    """A name with no other meaning is the one column that it matches but for letter case.

    The column is renamed, so that a dot knows to leave it out.
    """
    columns: dict[str, list[str]] = {}
    for column in frame.columns:
        columns.setdefault(column.casefold(), []).append(column)
    spelled, aliases = {name: name for name in names if name in frame}, {}
    for name in names:
        matches = columns.get(name.casefold(), [])
        if name not in frame and name not in taken and len(matches) == 1:
            aliases[name] = spelled.setdefault(matches[0], name)
    notes = frame.attrs["permformula"]
    codes = {spelled.get(name, name): own for name, own in notes.get("codes", {}).items()}
    renamed = frame.set_axis([spelled.get(name, name) for name in frame.columns], axis=1)
    renamed.attrs["permformula"] = notes | {"codes": codes}
    table = FileTable(renamed)
    table.aliases = aliases
    return table
