"""Matching the arguments of a call to the names of its parameters."""

from collections.abc import Sequence

from permformula.errors import counted, suggestion
from permformula.language.syntax import Call, Expr


def bind(
    call: Call, positional: Sequence[str], named: Sequence[str] = (), *, needs: int = 0
) -> dict[str, Expr]:
    """Named arguments first, then the others in order, as in R. The first `needs` are required."""
    known = (*positional, *named)
    for name, value in call.keywords.items():
        if name not in known:
            fix = suggestion(name, known, "arguments") or "Remove it."
            if call.function == "where":
                fix = f"To compare, write == : where({name} == {value.text})."
            raise value.error(f"{call.function}() has no argument called {name}.", fix)
    free = [name for name in positional if name not in call.keywords]
    if len(call.args) > len(free):
        raise call.args[len(free)].error(
            f"{call.function}() takes at most {counted(len(free), 'unnamed argument')} here.",
            f"Give it by name, such as {named[0]}=..." if named else "Remove this one.",
        )
    bound = dict(zip(free, call.args, strict=False)) | call.keywords
    if any(name not in bound for name in positional[:needs]):
        usage = f"{call.function}({', '.join(positional[:needs])})"
        raise call.error(f"{call.function}() lacks an argument.", f"Write {usage}.")
    return bound
