"""Text to syntax tree."""

import re
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, UnexpectedInput

from permformula import limits
from permformula.errors import FormulaError, Span
from permformula.language.mistakes import script_syntax_error, syntax_error
from permformula.language.syntax import (
    KEYWORDS,
    Call,
    Expr,
    Literal,
    Name,
    as_call,
    is_left_out,
    is_script_syntax,
)
from permformula.language.tokens import in_context

_CONSTANTS: dict[str, Any] = {"TRUE": True, "FALSE": False, "NA": None, "Inf": float("inf")}
_STATEMENT = re.compile(r"[{;\n\\]|<-|->|\b(?:if|else|for|while|function)\b")
AGAIN = "\0"  # sets a name apart from the same one earlier in its call
_REPEATS_NAMES = ("c", "list", "mutate", "transmute", "summarise", "summarize", "fct_recode")
_ESCAPE = re.compile(
    r"\\([uU]\{[0-9a-fA-F]{1,8}\}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|x[0-9a-fA-F]{1,2}|.)"
)
_CHAINS = ("+", "|")  # kept flat, so that a model with a thousand terms is not a deep tree


def grammar() -> str:
    return files("permformula.language").joinpath("formula.lark").read_text(encoding="utf-8")


@cache
def _parser(has_statements: bool) -> Lark:
    """Without the rules for statements, the tables take half as long to build."""
    less = "" if has_statements else "%override ?statement: formula\n%override start: statement?"
    return Lark(grammar() + less, parser="lalr", lexer="basic")


def parse(source: str) -> Expr:
    """One expression in the planner's own syntax: no pipes, braces or functions."""
    expr = parse_line(source)
    if found := next(filter(is_script_syntax, expr.walk()), None):
        raise script_syntax_error(found)
    return expr


@lru_cache(maxsize=4)
def parse_line(source: str) -> Expr:
    """One expression, whatever lines it runs over."""
    if len(source) > limits.FORMULA_LENGTH:
        raise FormulaError(
            f"The formula has {len(source):,} characters; the limit is {limits.FORMULA_LENGTH:,}.",
            "A dot stands for many columns at once: mean(.) ~ group.",
        )
    found = _statements(source, is_script=False)
    if len(found) != 1 or as_call(found[0], "<-", "<<-"):
        raise syntax_error(source, None, is_script=False)
    return found[0]


def parse_script(source: str) -> list[Expr]:
    if len(source) > limits.SCRIPT_LENGTH:
        raise FormulaError(
            f"The script has {len(source):,} characters; the limit is {limits.SCRIPT_LENGTH:,}."
        )
    return _statements(source, is_script=True)


def _statements(source: str, is_script: bool) -> list[Expr]:
    parser = _parser(is_script or bool(_STATEMENT.search(source))).parse_interactive(source)
    try:
        for token in in_context(parser.lexer_thread.lex(None), is_script):
            parser.feed_token(token)
        tree = parser.feed_eof()
    except UnexpectedInput as error:
        raise syntax_error(source, error, is_script) from None
    # Children come first, in a loop, so no depth of brackets can exhaust the stack.
    builder, built = _Builder(source, is_script), dict[int, Any]()
    for branch in tree.iter_subtrees():
        children = (built.get(id(child), child) for child in branch.children)
        built[id(branch)] = getattr(builder, branch.data)(*children)
    return built[id(tree)]


def _identifier(token: Token) -> str:
    if token.startswith("`"):
        return token[1:-1]
    if token.type == "STRING":
        return _ESCAPE.sub(_unescaped, token[1:-1])
    return str(token.rpartition("::")[2])


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) == 1:
        return {"n": "\n", "t": "\t"}.get(escape[1], escape[1])
    code = int(escape[1][1:].strip("{}"), 16)
    return "\ufffd" if code > 0x10FFFF or 0xD800 <= code < 0xE000 else chr(code)


class _Builder:
    """One method for each rule of the grammar."""

    def __init__(self, source: str, is_script: bool) -> None:
        self.source, self.is_script = source, is_script
        self.synonyms = {"**": "^"} if is_script else {"**": "^", "||": "|", "&&": "&"}

    def _span(self, first: Any, last: Any) -> Span:
        start: Any = first.start_pos if isinstance(first, Token) else first.span.start
        end: Any = last.end_pos if isinstance(last, Token) else last.span.end
        return Span(self.source, start, end)

    def _call(self, first: Any, last: Any, function: str, /, *args: Expr, **keywords: Expr) -> Call:
        call = Call(self._span(first, last), self.synonyms.get(function, function), args, keywords)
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

    def member_call(self, table: Expr, dollar: Token, name: Token, *rest: Any) -> Expr:
        args, keywords = self._sorted(rest[1])
        given = self._call(rest[0], rest[2], "list", *args, **keywords)
        return self._call(table, rest[2], "do.call", self.member(table, dollar, name), given)

    def index(self, whole: Expr, _: Token, items: list[Any], close: Token) -> Expr:
        args, keywords = self._sorted(items)
        return self._call(whole, close, "[", whole, *args, **keywords)

    def element(self, whole: Expr, *parts: Any) -> Expr:
        args, keywords = self._sorted(parts[2])
        return self._call(whole, parts[-1], "[[", whole, *args, **keywords)

    def brackets(self, start: Token, inner: Expr, close: Token) -> Expr:
        return self._call(start, close, "(", inner)

    def braces(self, start: Token, statements: list[Expr], close: Token) -> Expr:
        return self._call(start, close, "{", *statements)

    def start(self, *statements: Expr) -> list[Expr]:
        return list(statements)

    def keyword(self, name: Token, _: Token, value: Expr) -> tuple[Token, Expr]:
        return name, value

    def arguments(self, *parts: Any) -> list[Any]:
        """An argument that is left out, as in `D[1, ]`, is a name with no letters."""
        items: list[Any] = []
        for before, part in zip((None, *parts), parts, strict=False):
            if not isinstance(part, Token):
                items.append(part)
            elif before is None or isinstance(before, Token):
                items.append(Name(self._span(part, part), ""))
        if parts and isinstance(parts[-1], Token):
            items.append(Name(self._span(parts[-1], parts[-1]), ""))
        return items

    def _sorted(self, items: list[Any], function: str = "") -> tuple[list[Expr], dict[str, Expr]]:
        keywords: dict[str, Expr] = {}
        for name, value in (item for item in items if isinstance(item, tuple)):
            key = _identifier(name)
            if key in keywords and not (self.is_script and function in _REPEATS_NAMES):
                raise self.name(name).error(f"{name}= is given twice.", "Remove one of them.")
            keywords[f"{key}{AGAIN}{len(keywords)}" if key in keywords else key] = value
        return [item for item in items if isinstance(item, Expr)], keywords

    def call(self, function: Token, _: Token, items: list[Any], close: Token) -> Expr:
        if not re.match(r"[\w.]", _identifier(function)) or _identifier(function) in KEYWORDS:
            raise self.name(function).error(f"{function} is not the name of a function.")
        args, keywords = self._sorted(items, _identifier(function))
        if (gap := next(filter(is_left_out, args), None)) and not self.is_script:
            raise gap.error(
                "Something is missing beside this comma.", "Add it, or remove the comma."
            )
        args = [arg for arg in args if not is_left_out(arg)]
        return self._call(function, close, _identifier(function), *args, **keywords)

    def head(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    def headed(self, head: tuple[Any, ...], body: Expr) -> Expr:
        """`x <- body`, `if (x) body`, `function(x) body` and the loops."""
        first = head[0]
        if isinstance(first, Expr):
            return self._call(first, body, "<<-" if head[1] == "<<-" else "<-", first, body)
        if first.type == "FOR":
            return self._call(first, body, "for", self.name(head[2]), head[4], body)
        if first.type != "FUNCTION":
            return self._call(first, body, str(first), *head[2:3], body)
        parameters = {}  # each with its default, which may be left out
        for item in head[2]:
            if isinstance(item, tuple):
                parameters[_identifier(item[0])] = item[1]
            elif isinstance(item, Name) and item.name:
                parameters[item.name] = Name(item.span, "")
            else:
                raise item.error("A function's arguments are names.", "Write function(x, n = 10).")
        return self._call(first, body, "function", body, **parameters)

    def branches(self, head: tuple[Any, ...], yes: Expr, _: Token, no: Expr) -> Expr:
        return self._call(head[0], no, "if", head[2], yes, no)

    def assigned_right(self, value: Expr, _: Token, name: Token) -> Expr:
        return self._call(value, name, "<-", self.name(name), value)
