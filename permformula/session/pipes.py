"""`x %>% f(y)` is `f(x, y)`. Pipes are rewritten first, so that the planner sees through them."""

from dataclasses import replace

from permformula.language.syntax import Call, Expr, Name, as_call, unbracketed

PIPES = ("%>%", "|>", "%$%", "%<>%")


def without_pipes(expr: Expr) -> Expr:
    if not isinstance(expr, Call) or expr.functions.isdisjoint(PIPES):
        return expr
    expr = expr.mapped(without_pipes)
    if expr.function not in PIPES:
        return expr
    left, right = expr.args
    if expr.function == "%$%":
        return expr.call("with", left, right)
    piped = _piped(expr, left, right)
    return expr.call("<-", left, piped) if expr.function == "%<>%" else piped


def _piped(pipe: Call, left: Expr, right: Expr) -> Expr:
    mark = "_" if pipe.function == "|>" else "."
    if isinstance(right, Name):
        return right.call(right.name, left)
    if as_call(unbracketed(right), "function"):
        return pipe.call("do.call", right, pipe.call("list", left))
    if as_call(right, "$", "[", "[[") and _uses(right, mark):
        return pipe.call(".with_dot", left, right, Name(pipe.span, mark))
    if not isinstance(right, Call) or (right.is_operator and right.function != "{"):
        raise right.error("A pipe leads into a call.", "Write D %>% head(3).")
    places = [arg for arg in right.children if isinstance(arg, Name) and arg.name == mark]
    if right.function != "{" and _uses(right, mark) == len(places) <= 1:
        if places:
            return right.mapped(lambda arg: left if arg is places[0] else arg)
        return replace(right, args=(left, *right.args))
    if right.function != "{" and not places:
        right = replace(right, args=(Name(left.span, mark), *right.args))
    return pipe.call(".with_dot", left, right, Name(pipe.span, mark))


def _uses(expr: Expr, mark: str) -> int:
    """In a formula, a dot stands for columns and not for what is piped."""
    if isinstance(expr, Name):
        return int(expr.name == mark)
    return 0 if as_call(expr, "~") else sum(_uses(child, mark) for child in expr.children)
