"""The course form, rewritten in the words of the short form.

    do(1000) * diffmean(age ~ shuffle(sex))    is    diff(mean(age)) ~ sex | shuffle(1000)

This file handles `do`, and arithmetic on calls; `templates.py` handles each call.
"""

from collections.abc import Sequence
from dataclasses import replace

from permformula.language.arguments import bind
from permformula.language.mistakes import refuse_foreign_call
from permformula.language.redraws import DRAWS, RANDOM, draws_in
from permformula.language.spec import FollowUp, Inner, Spec, Step
from permformula.language.steps import with_steps
from permformula.language.syntax import Call, Expr, Literal, Name, as_call, unbracketed
from permformula.language.templates import OWN_WORDS, is_template, read_template

_SIGNS = {"do", "~", "$", "confint", *RANDOM, *OWN_WORDS}


def is_course_form(head: Expr) -> bool:
    refuse_foreign_call(head)
    if head.functions & _SIGNS:
        return True
    return any(isinstance(e, Call) and "data" in e.keywords for e in head.walk())


def lower(head: Expr, steps: Sequence[Expr]) -> Spec | FollowUp:
    if follow_up := as_call(head, "confint"):
        return _follow_up(follow_up, steps)
    repeats, body = _without_do(head)
    if "do" in body.functions:
        raise body.error("do() comes first, and once.", "Write do(1000) * mean(resample(y)).")
    spec = _combine(body, steps, repeated=bool(repeats))
    if repeats and not spec.scheme:
        raise body.error(
            "Nothing here is random, so every repeat would be the same.",
            "Put shuffle() around a column, or write data = resample(D).",
        )
    if not repeats and (scheme := next((s for s in steps if not as_call(s, "where")), None)):
        raise scheme.error(
            "A summary with the ~ inside the call makes no inference.",
            "Write mean(y) ~ g | shuffle(1000), or do(1000) * diffmean(y ~ shuffle(g)).",
        )
    if spec.scheme:
        args = spec.scheme.args | {"n": repeats or Literal(body.span, 1.0)}
        spec = replace(spec, scheme=replace(spec.scheme, args=args, is_once=not repeats))
    return with_steps(replace(spec, infers=bool(repeats)), steps)


def _follow_up(call: Call, steps: Sequence[Expr]) -> Spec | FollowUp:
    args = bind(call, ("object", "level", "method"), ("data", "parm"))
    if call.args and isinstance(call.args[0], Literal):  # confint(0.9), as the step is written
        args = bind(call, ("level", "method"), ("data",))
    result = args.pop("object", None) or args.pop("data", None)
    if result and "do" in result.functions:
        return lower(result, [call.call("confint", **args), *steps])
    if steps or (result and not isinstance(result, Name)):
        raise call.error(
            "confint() takes an earlier result.",
            'Write pf.run("confint(boot)", boot), or end the first formula with | confint().',
        )
    return FollowUp(Step("confint", call, args), result)


def _without_do(expr: Expr) -> tuple[Expr | None, Expr]:
    """`do(n) * a - b` parses as `(do(n) * a) - b`, so look down the left edge."""
    if as_call(expr, "do"):
        raise expr.error("do() needs something to repeat.", "Write do(1000) * mean(resample(y)).")
    if not isinstance(expr, Call) or not expr.is_operator or len(expr.args) < 2:
        return None, expr
    if expr.function == "*" and (do := as_call(expr.args[0], "do")):
        return bind(do, ("n",), needs=1)["n"], expr.args[1]
    repeats, first = _without_do(expr.args[0])
    return repeats, replace(expr, args=(first, *expr.args[1:]))


def _combine(body: Expr, steps: Sequence[Expr], repeated: bool) -> Spec:
    """The first random call leads; any other is an analysis of its own, drawn independently."""
    calls = {call: read_template(_counted(call, body)) for call in _templates(body)}
    if not calls:
        raise body.error("There is no summary here.", "Write, for example, mean(~ y, data = D).")
    if (drawn := next((c for c in calls if c.function in DRAWS), None)) and (
        repeated or drawn is not body
    ):
        raise drawn.error(
            "This draws data, but measures nothing.", "Write do(1000) * mean(resample(y))."
        )
    leader = next((call for call, spec in calls.items() if spec.scheme), next(iter(calls)))

    def rewritten(expr: Expr) -> Expr:
        if not isinstance(expr, Call):
            return expr
        if expr is leader:
            return calls[leader].statistic
        if expr not in calls:
            return expr.mapped(rewritten)
        if split := next((step for step in steps if as_call(step, "by")), None):
            raise split.error(
                "by() needs a line with one call.", "Write a line for each level, with where()."
            )
        return Inner(
            expr.span,
            with_steps(calls[expr], [s for s in steps if as_call(s, "where", "counts")]),
            expr,
        )

    spec, outer = replace(calls[leader], statistic=rewritten(body)), unbracketed(body)
    if outer is leader:
        # Of a whole fit, a shuffle tests the terms that it touches.
        is_fit = as_call(unbracketed(spec.statistic), "coef")
        is_shuffled = (
            is_fit and spec.model and any(map(draws_in, (*spec.model.responses, spec.model.terms)))
        )
        return replace(spec, statistic=body.call(".effect")) if is_shuffled else spec
    assert isinstance(outer, Call) and spec.presentation
    kind = outer.function if outer.function == "[" or not outer.is_operator else "result"
    return replace(spec, presentation=replace(spec.presentation, kind=kind))


def _counted(call: Call, body: Expr) -> Call:
    """Inside arithmetic, `rflip(n)` is the number of heads."""
    is_inner_toss = call.function == "rflip" and call is not unbracketed(body)
    return replace(call, function="nflip") if is_inner_toss else call


def _templates(expr: Expr) -> list[Call]:
    refuse_foreign_call(expr)
    if isinstance(expr, Call) and is_template(expr):
        return [expr]
    return [call for child in expr.children for call in _templates(child)]
