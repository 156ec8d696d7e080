"""Tokens whose meaning depends on where they stand: line ends, `=` and R's keywords.

No word is reserved, so `repeat` or `function` can still be the name of a column.
"""

from collections.abc import Iterable, Iterator

from lark import Token

_VALUE_ENDS = frozenset({"NAME", "NUMBER", "STRING", "RPAR", "RSQB", "RBRACE"})
_KEYWORDS = {
    ("if", "("): "IF", ("for", "("): "FOR", ("while", "("): "WHILE",
    ("function", "("): "FUNCTION", ("repeat", "{"): "REPEAT",
}  # fmt: skip
_HEADS = ("IF", "FOR", "WHILE", "FUNCTION")


def in_context(lexed: Iterable[Token], is_script: bool) -> Iterator[Token]:
    """Outside a script, only the text between braces is a series of statements."""
    tokens, line_ends = _without_line_ends(lexed)
    opened = ["block" if is_script else "line"]  # what each open bracket holds
    after_value, last = False, ""
    for i, token in enumerate(tokens):
        kind = token.type
        if kind == "NAME":
            following = str(tokens[i + 1]) if i + 1 < len(tokens) else ""
            kind = _KEYWORDS.get((str(token), following), kind)
            if after_value and token == "else":
                kind = "ELSE"
            elif after_value and token == "in" and opened[-1] == "FOR":
                kind = "IN"
        elif kind == "EQUALS" and opened[-1] in ("block", "statement"):
            kind = "ASSIGN"
        if i in line_ends and after_value and opened[-1] == "block" and kind not in ("ELSE", "BAR"):
            yield line_ends[i]
            after_value = False
        closed = ""
        if kind == "LBRACE":
            opened.append("block")
        elif kind == "LPAR" and last in _HEADS:
            opened.append(last)
        elif kind in ("LPAR", "LSQB"):
            is_whole = not after_value and opened[-1] == "block" and kind == "LPAR"
            opened.append("statement" if is_whole else "arguments")
        elif kind in ("RPAR", "RSQB", "RBRACE") and len(opened) > 1:
            closed = opened.pop()
        after_value, last = kind in _VALUE_ENDS and closed not in _HEADS, kind
        token.type = kind
        yield token


def _without_line_ends(lexed: Iterable[Token]) -> tuple[list[Token], dict[int, Token]]:
    """The other tokens, and the line end before each that has one."""
    tokens, line_ends = list[Token](), dict[int, Token]()
    for token in lexed:
        if token == "\n":
            line_ends[len(tokens)] = token
        else:
            tokens.append(token)
    return tokens, line_ends
