"""Text to syntax tree."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, UnexpectedInput

from permformula import limits
from permformula.errors import FormulaError, Span
from permformula.language.mistakes import syntax_error
from permformula.language.syntax import Call, Expr, Literal, Name, as_call

_CONSTANTS: dict[str, Any] = {"TRUE": True, "FALSE": False, "NA": None, "Inf": float("inf")}
_SYNONYMS = {"**": "^", "||": "|", "&&": "&"}
_CHAINS = ("+", "|")  # kept flat, so that a model with a thousand terms is not a deep tree


def grammar() -> str:
    return files("permformula.language").joinpath("formula.lark").read_text(encoding="utf-8")


@cache
def _parser() -> Lark:
    return Lark(grammar(), parser="lalr", lexer="basic")


def parse(source: str) -> Expr:
    if len(source) > limits.FORMULA_LENGTH:
        raise FormulaError(
            f"The formula has {len(source):,} characters; the limit is {limits.FORMULA_LENGTH:,}.",
            "A dot stands for many columns at once: mean(.) ~ group.",
        )
    try:
        tree = _parser().parse(source)
    except UnexpectedInput as error:
        raise syntax_error(source, error) from None
    # Children come first, in a loop, so no depth of brackets can exhaust the stack.
    builder, built = _Builder(source), dict[int, Any]()
    for branch in tree.iter_subtrees():
        children = (built.get(id(child), child) for child in branch.children)
        built[id(branch)] = getattr(builder, branch.data)(*children)
    return built[id(tree)]


def _identifier(token: Token) -> str:
    if token.startswith("`"):
        return token[1:-1]
    if token.type == "STRING":
        escapes = {"n": "\n", "t": "\t"}
        return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), token[1:-1])
    return str(token.rpartition("::")[2])


class _Builder:
    """One method for each rule of the grammar."""

    def __init__(self, source: str) -> None:
        self.source = source

    def _span(self, first: Any, last: Any) -> Span:
        start: Any = first.start_pos if isinstance(first, Token) else first.span.start
        end: Any = last.end_pos if isinstance(last, Token) else last.span.end
        return Span(self.source, start, end)

    def _call(self, first: Any, last: Any, function: str, /, *args: Expr, **keywords: Expr) -> Call:
        call = Call(self._span(first, last), _SYNONYMS.get(function, function), args, keywords)
        if call.depth > limits.NESTING:
            raise call.error(
                f"The formula is nested too deeply; the limit is {limits.NESTING} levels.",
                "Compute part of it as a column first.",
            )
        return call

    def name(self, token: Token) -> Expr:
        if token in _CONSTANTS:
            return Literal(self._span(token, token), _CONSTANTS[token])
        return Name(self._span(token, token), _identifier(token))

    def number(self, token: Token) -> Expr:
        digits = token.rstrip("L")
        whole = int(digits) if digits.isdigit() and 15 < len(digits) <= 20 else None
        return Literal(self._span(token, token), float(digits), whole)

    def string(self, token: Token) -> Expr:
        return Literal(self._span(token, token), _identifier(token))

    def unary(self, operator: Token, operand: Expr) -> Expr:
        return self._call(operator, operand, str(operator), operand)

    def binary(self, left: Expr, operator: Token, right: Expr) -> Expr:
        chain = as_call(left, operator) if operator in _CHAINS else None
        if chain and len(chain.args) > 1:
            longer = Call(self._span(left, right), chain.function, (*chain.args, right))
            vars(longer)["depth"] = max(chain.depth, right.depth + 1)  # spares a walk per term
            return longer
        return self._call(left, right, str(operator), left, right)

    def member(self, table: Expr, _: Token, column: Token) -> Expr:
        return self._call(table, column, "$", table, self.string(column))

    def index(self, whole: Expr, _: Token, position: Expr, close: Token) -> Expr:
        return self._call(whole, close, "[", whole, position)

    def brackets(self, start: Token, inner: Expr, close: Token) -> Expr:
        return self._call(start, close, "(", inner)

    def keyword(self, name: Token, _: Token, value: Expr) -> tuple[Token, Expr]:
        return name, value

    def call(self, function: Token, _: Token, *rest: Any) -> Expr:
        if not re.match(r"[\w.]", _identifier(function)):
            raise self.name(function).error(f"{function} is not the name of a function.")
        keywords: dict[str, Expr] = {}
        for name, value in (item for item in rest if isinstance(item, tuple)):
            if _identifier(name) in keywords:
                raise self.name(name).error(f"{name}= is given twice.", "Remove one of them.")
            keywords[_identifier(name)] = value
        args = [item for item in rest if isinstance(item, Expr)]
        return self._call(function, rest[-1], _identifier(function), *args, **keywords)
