"""Which of a file's tables a formula means."""

from collections.abc import Collection, Mapping

from permformula.errors import FormulaError, listing


def choose_table(
    tables: Mapping[str, Collection[str]],
    names: Collection[str],
    file: str,
    noun: str,
    fix: str,
    first_wins: bool,
) -> str:
    """Of `tables`, given by their columns, the one that has the formula's `names`."""
    if not tables:
        raise FormulaError(f"{file} is empty, or holds no table.")
    wanted = {name.casefold() for name in names} - {"."}
    found = {key: wanted & set(map(str.casefold, columns)) for key, columns in tables.items()}
    needed = set().union(*found.values())
    fitting = [key for key in tables if found[key] == needed]
    if wanted and not needed and len(tables) > 1:
        fitting = []
    if len(fitting) == 1 or (first_wins and next(iter(tables)) in fitting):
        return fitting[0]
    if fitting:
        raise FormulaError(
            f"In {file}, the {noun}s {listing(fitting)} could each be the table meant.", fix
        )
    contents = (f"{key} ({listing(columns, most=6)})" for key, columns in tables.items())
    raise FormulaError(
        f"No {noun} of {file} has all the formula's columns.",
        f"The {noun}s are {listing(contents)}.",
    )
