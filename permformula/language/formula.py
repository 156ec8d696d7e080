"""A formula to its Spec: tells the two forms apart, and reads the short one."""

from functools import lru_cache

from permformula.errors import FormulaError
from permformula.language import course
from permformula.language.mistakes import EXAMPLE
from permformula.language.models import MODELS, read_model
from permformula.language.parser import parse
from permformula.language.spec import FollowUp, Spec
from permformula.language.steps import STEPS, with_steps
from permformula.language.syntax import Call, Expr, as_call, operands


@lru_cache(maxsize=512)
def read(source: str) -> Spec | FollowUp:
    tree = parse(source)
    if tilde := as_call(tree, "~"):
        return _compared(tilde)
    head, *steps = operands(tree, "|")
    if course.is_course_form(head):
        return course.lower(head, steps)
    return with_steps(Spec(head), steps)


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


def _check_order(statistic: Expr, right: Expr) -> None:
    problem: FormulaError | None = None
    if as_call(statistic, "~"):
        problem = right.error("There is a second ~.", "To group by two columns, write ~ a + b.")
    elif as_call(statistic, "|"):
        problem = statistic.error("Steps come last.", f"For example: {EXAMPLE}")
    elif "do" in statistic.functions:
        fix = "Write do(1000) * diffmean(y ~ shuffle(g)), or mean(y) ~ g | shuffle(1000)."
        problem = statistic.error("With do(), the ~ goes inside the call.", fix)
    elif step := next((e for e in right.walk() if as_call(e, *STEPS)), None):
        fix = f"Put it after a bar, as in {EXAMPLE}"
        problem = step.error("A step cannot stand in the groups or the model.", fix)
    if problem:
        raise problem
