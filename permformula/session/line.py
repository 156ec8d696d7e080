"""One expression for `permformula.run`, where it needs a session's vocabulary."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from permformula.errors import FormulaError
from permformula.language.models import MODELS
from permformula.language.parser import parse_line
from permformula.language.steps import STEPS
from permformula.language.syntax import Call, Expr, Name, as_call, is_script_syntax
from permformula.session import planner
from permformula.session.exchange import to_python
from permformula.session.names import ABSENT, Columns
from permformula.session.pipes import without_pipes
from permformula.session.session import Session, evaluated, room_to_run
from permformula.session.short_form import ROW_BY_ROW
from permformula.session.vocabulary import WORDS

_OF_TABLES = (
    "$", "[", "[[", ".with_dot", "head", "tail", "names", "dim", "nrow", "ncol", "str", "glimpse",
    "inspect", "summary", "with", "subset", "count", "resample", "sample", "shuffle", "na.omit",
    "ggplot",
)  # fmt: skip
_KEEP_STATE = ("set.seed", "library", "require", "data", "attach")


def needs_a_session(formula: str, env: Any) -> bool:
    """Otherwise the planner's own refusal stands."""
    try:
        tree = parse_line(formula) if isinstance(formula, str) else None
    except FormulaError:
        return False
    if tree is None or as_call(tree, *_KEEP_STATE):
        return False
    own = (tree.functions & {*WORDS}) - planner.KNOWN - {*(env or ())}
    if as_call(tree, "~") or tree.functions & {*STEPS} - {*WORDS} - {"shuffle", "resample"}:
        return bool(own & ROW_BY_ROW)
    once = any(as_call(e, "do") and e.text == "do(1)" for e in tree.walk())
    # The planner has these words too, but for results and the short form.
    asks_a_model = any(
        call.children and call.children[0].functions & {*MODELS} and "do" not in call.functions
        for call in tree.walk()
        if as_call(call, "confint", "deviance", "predict")
    )
    return bool(own) or once or asks_a_model or any(map(is_script_syntax, tree.walk()))


def run_line(formula: str, data: Any, env: Mapping[str, Any] | None, **options: Any) -> Any:
    session, tree = Session(env, data=data, **options), without_pipes(parse_line(formula))
    interpreter = session._interpreter
    interpreter.reads_files = False
    table = next(
        (names.table for names in interpreter.top.outwards() if isinstance(names, Columns)), None
    )
    unknown = [name for name in _tables(tree) if interpreter.top.find(name.name) is ABSENT]
    if table and unknown:
        if others := [name for name in unknown if name.name != unknown[0].name]:
            cause = f"{unknown[0].name} and {others[0].name} cannot both be the one table given."
            raise others[0].error(cause, f'Pass it by name: env={{"{others[0].name}": table}}.')
        interpreter.top.own[unknown[0].name] = table
    with room_to_run():
        value = evaluated(interpreter, tree)
        interpreter.screen.flush()
    return to_python(value)


def _tables(tree: Expr) -> list[Name]:
    """The names that stand where a table would. Any other that is unknown is a mistake."""
    own, places = {".", "..."}, []
    for call in (expr for expr in tree.walk() if isinstance(expr, Call) and expr.children):
        own |= (
            {call.args[0].label} if call.function in ("<-", "for") else {*call.keywords} - {"data"}
        )
        if "data" in call.keywords:
            places.append(call.keywords["data"])
        elif call.function in ("rbind", "bind_rows"):
            places += call.args
        elif not call.is_operator and any(as_call(arg, "~") for arg in call.args[:2]):
            places += call.args[:2]
        elif _takes_a_table(call.function):
            places += call.args[:1]
    return [place for place in places if isinstance(place, Name) and place.name not in own]


def _takes_a_table(function: str) -> bool:
    kinds = (
        [kind for _, kind, _ in WORDS[function].parameters.values()] if function in WORDS else []
    )
    return function in _OF_TABLES or [kind for kind in kinds if kind != "Site"][:1] == ["Frame"]
