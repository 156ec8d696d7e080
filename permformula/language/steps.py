"""The steps after the bars."""

from collections.abc import Sequence
from dataclasses import replace

from permformula.errors import suggestion
from permformula.language.arguments import bind
from permformula.language.mistakes import instead_of
from permformula.language.spec import Spec, Step
from permformula.language.syntax import Call, Expr, Literal, Name

# name: (arguments that may go unnamed, arguments that must be named)
SCHEMES = {
    "shuffle": (("n",), ("within", "cluster", "replace", "method", "along", "until")),
    "flip": (("n",), ("cluster", "weights", "until")),
    "swap": ((), ("n", "cluster", "until")),
    "resample": (("n",), ("within", "cluster", "block", "method", "weights")),
    "simulate": (("n", "p"), ()),
    "jackknife": ((), ("cluster",)),
}
OTHERS = {
    "test": (("alternative", "null", "alpha", "two_sided", "plus_one"), ("method",)),
    "confint": (("level", "method"), ()),
    "adjust": (("method",), ("threshold", "adjacency")),
    "power": (("effect", "n", "runs"), ()),
    "where": (("condition",), ()),
    "by": (("column",), ()),
    "counts": (("column",), ()),
}
STEPS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {**SCHEMES, **OTHERS}


def read_step(expr: Expr) -> Step:
    if isinstance(expr, Name) and expr.name in STEPS:
        raise expr.error(f"The step {expr.name} needs brackets.", f"Write {expr.name}().")
    if isinstance(expr, Name):
        raise expr.error(
            "A bare column after the bar could mean two things.",
            f"To shuffle only inside each {expr.text}, write shuffle(within={expr.text}). "
            f"To repeat the analysis for each, write by({expr.text}).",
        )
    if not isinstance(expr, Call) or expr.is_operator:
        raise expr.error(
            "Only a step, such as shuffle(1000), can follow a bar.",
            "To keep some rows write where(condition). Put an 'or' in brackets: (a | b).",
        )
    if expr.function not in STEPS:
        fix = instead_of(expr.function) or suggestion(expr.function, STEPS, "steps")
        raise expr.error(f"There is no step called {expr.function}.", fix)
    if expr.function == "swap":  # any number of columns
        names = expr.call("c", *(Literal(arg.span, arg.label) for arg in expr.args))
        args = bind(expr.call("swap", **expr.keywords), *STEPS["swap"])
        return Step("swap", expr, args | {"which": names})
    needs = int(expr.function in ("where", "by", "counts"))
    return Step(expr.function, expr, bind(expr, *STEPS[expr.function], needs=needs))


def with_steps(spec: Spec, written: Sequence[Expr]) -> Spec:
    conditions = []
    for step in map(read_step, written):
        if step.name == "where":
            conditions.append(step.args["condition"])
        elif step.name in SCHEMES and spec.scheme:
            raise step.call.error(
                "The data is already redrawn by "
                f"{getattr(spec.scheme.call, 'function', 'flip')}(), "
                "and a formula has one scheme.",
                "Remove one. For a test and an interval together, add test() and confint().",
            )
        elif step.name in SCHEMES:
            spec = replace(spec, scheme=step)
        elif step.name in spec.steps:
            raise step.call.error(f"{step.name}() is given twice.", "Join the two into one.")
        else:
            spec = replace(spec, steps=spec.steps | {step.name: step})
    return replace(spec, filters=(*spec.filters, tuple(conditions))) if conditions else spec
