"""A formula to its Spec: tells the two forms apart, and reads the short one."""

from collections.abc import Sequence
from functools import lru_cache

from permformula.language import course
from permformula.language.mistakes import EXAMPLE
from permformula.language.models import MODELS, read_model
from permformula.language.parser import parse
from permformula.language.redraws import RANDOM, with_data
from permformula.language.spec import Fitted, FollowUp, Model, Spec
from permformula.language.steps import STEPS, with_steps
from permformula.language.syntax import Call, Expr, Literal, Name, as_call, operands


@lru_cache(maxsize=512)
def read(source: str) -> Spec | FollowUp:
    return read_tree(parse(source))


def read_tree(tree: Expr) -> Spec | FollowUp:
    if tilde := as_call(tree, "~"):
        return _compared(tilde)
    head, *steps = operands(tree, "|")
    if _holds_models(head, steps):
        return with_steps(_with_models(head), steps)
    only_reads = "$" in head.functions and head.functions.isdisjoint(
        {"~", "do", "confint", *RANDOM}
    )
    if course.is_course_form(head) and not (only_reads and _infers(steps)):
        return course.lower(head, steps)
    return with_steps(Spec(head), steps)


def column_names(source: str) -> tuple[str, ...]:
    """Those in a formula that may be of columns. A dot is among them if it needs every column."""
    tree, line = parse(source), read(source)
    names, others = list(tree.names), {"all"}
    for call in (expr for expr in tree.walk() if isinstance(expr, Call)):
        options = [call.keywords[key] for key in ("data", "family") if key in call.keywords]
        if call.function == "$":
            names.append(call.args[1].text[1:-1])
            options.append(call.args[0])
        others.update(option.name for option in options if isinstance(option, Name))
    if isinstance(line, Spec):
        others.update(line.table.names if line.table else ())
        if line.presentation and line.presentation.kind == "data":
            names.append(".")
    return tuple(name for name in dict.fromkeys(names) if name not in others)


def _compared(tilde: Call) -> Spec:
    """`STATISTIC ~ GROUPS or MODEL | STEP ...`"""
    if len(tilde.args) == 1:
        raise tilde.error("There is no statistic before the ~.", f"For example: {EXAMPLE}")
    statistic, (right, *steps) = tilde.args[0], operands(tilde.args[1], "|")
    _check_order(statistic, right)
    if not (call := as_call(right, *MODELS)):
        return with_steps(Spec(statistic, groups=operands(right, "+")), steps)
    model, args = read_model(call)
    return with_steps(Spec(statistic, model=model, table=args.get("data")), steps)


def _holds_models(head: Expr, steps: Sequence[Expr]) -> bool:
    """As in `coef(lm(m ~ x))["x"] * coef(lm(y ~ x + m))["m"] | resample()`."""
    has_models = bool(head.functions & {*MODELS})
    return _infers(steps) and has_models and head.functions.isdisjoint({"do", *RANDOM})


def _infers(steps: Sequence[Expr]) -> bool:
    return any(not as_call(step, "where") for step in steps)


def _with_models(head: Expr) -> Spec:
    models: dict[Call, Model] = {}
    tables: dict[str, Expr] = {}

    def measured(expr: Expr) -> Expr:
        call = as_call(expr, "coef", "coefficients", "rsquared", "anova", "t")
        if not call or not (fit := as_call(next(iter(call.args), None), *MODELS)):
            return expr.mapped(measured) if isinstance(expr, Call) else expr
        name = "coef" if call.function == "coefficients" else call.function
        kind = {"type": Literal(call.span, 1.0)} if name == "anova" else {}
        measure = Fitted(call.span, name, (Name(call.span, "."),), kind | call.keywords, call)
        models[measure], args = read_model(fit)
        tables.update({args["data"].key: args["data"]} if "data" in args else {})
        return measure

    statistic = measured(head)
    if len(tables) > 1:
        raise head.error("The models of one statistic must share their table.", "Leave data= out.")
    return with_data(Spec(statistic, models=models), next(iter(tables.values()), None))


def _check_order(statistic: Expr, right: Expr) -> None:
    if as_call(statistic, "~"):
        raise right.error("There is a second ~.", "To group by two columns, write ~ a + b.")
    if as_call(statistic, "|"):
        raise statistic.error("Steps come last.", f"For example: {EXAMPLE}")
    if "do" in statistic.functions:
        fix = "Write do(1000) * diffmean(y ~ shuffle(g)), or mean(y) ~ g | shuffle(1000)."
        raise statistic.error("With do(), the ~ goes inside the call.", fix)
    if step := next((e for e in right.walk() if as_call(e, *STEPS)), None):
        fix = f"Put it after a bar, as in {EXAMPLE}"
        raise step.error("A step cannot stand in the groups or the model.", fix)
