"""In the course form, where the randomness stands decides the scheme."""

from dataclasses import replace

from permformula.language.arguments import bind
from permformula.language.spec import Spec, Step
from permformula.language.syntax import Call, Expr, Literal, Name, as_call, unbracketed

DRAWS = ("shuffle", "resample", "sample")
RANDOM = frozenset({*DRAWS, "swap", "relm", "rflip", "nflip"})


def draws_in(expr: Expr) -> list[Call]:
    return [call for e in expr.walk() if (call := as_call(e, *DRAWS))]


def read_draw(call: Call) -> tuple[Expr, bool, dict[str, Expr]]:
    """What is drawn from, whether with replacement, and any `size`, `within` or `p`."""
    if call.function == "shuffle":
        args = bind(call, ("x",), ("groups", "replace"), needs=1)
    else:
        args = bind(call, ("x", "size", "replace", "prob"), ("groups",), needs=1)
    again = args.pop("replace", Literal(call.span, call.function == "resample"))
    if again.text not in ("TRUE", "FALSE", "T", "F"):
        raise again.error("replace= is TRUE or FALSE.")
    if (source := args.pop("x")).functions & RANDOM:
        raise call.error("One draw cannot stand inside another.", "Keep one of them.")
    renamed = {{"groups": "within", "prob": "p"}.get(name, name): v for name, v in args.items()}
    return source, again.text.startswith("T"), renamed


def with_data(spec: Spec, data: Expr | None) -> Spec:
    """Read `data = ...`: a table's name, perhaps filtered, perhaps redrawn."""
    if data is None or isinstance(data, Name):
        return replace(spec, table=data)
    if (kept := as_call(data, "filter", "subset")) and kept.args and not data.functions & RANDOM:
        spec = replace(spec, filters=(kept.children[1:], *spec.filters))
        return with_data(spec, kept.args[0])
    if call := as_call(data, *DRAWS):
        return with_data(_schemed(spec, draw_step("draw rows", call)), read_draw(call)[0])
    if call := as_call(data, "swap"):
        args = bind(call, ("data", "which"), needs=2)
        which = args["which"]
        if as_call(which, "~"):
            which = which.call("c", *(Literal(which.span, name) for name in which.names))
        return with_data(_schemed(spec, Step("swap", call, {"which": which})), args["data"])
    raise data.error(
        "data = takes the name of a table.",
        'Write data = D, resample(D), sample(D, 30), swap(D, c("a", "b")) or filter(D, ...).',
    )


def with_columns_drawn(spec: Spec, *exprs: Expr) -> Spec:
    """Read any `shuffle(x)` or `resample(x)` in the response, which comes first, and the rest."""
    calls = [call for expr in exprs for call in draws_in(expr)]
    if not calls:
        return spec
    parts = (part for expr in exprs for part in expr.walk())
    if joined := next((e for e in parts if as_call(e, "c", "rep") and draws_in(e)), None):
        fix = "To evaluate it round by round, write do(1000) * { ... }."
        raise joined.error("Draws that are joined end to end are not the rows of a table.", fix)
    if not spec.model and (signed := _randomly_signed(exprs[0])):
        return _schemed(_replaced(spec, exprs[0], signed), Step("flip", exprs[0]))
    return _schemed(spec, draw_step("draw columns", calls[0]))


def draw_step(name: str, call: Call) -> Step:
    _, again, args = read_draw(call)
    if "p" in args and (not again or "within" in args):
        raise args["p"].error("prob= needs replace = TRUE, and no groups=.")
    return Step(name, call, args, again)


def _schemed(spec: Spec, step: Step) -> Spec:
    if spec.scheme:
        raise step.call.error(
            "The data is redrawn in two ways at once.",
            "Keep shuffle() for a test, or resample() for an interval.",
        )
    return replace(spec, scheme=step)


def _randomly_signed(response: Expr) -> Expr | None:
    """The `d` of `d * resample(c(-1, 1), n)`."""
    product = as_call(unbracketed(response), "*")
    for signs, values in (product.args, product.args[::-1]) if product else ():
        if (call := as_call(signs, *DRAWS)) and not draws_in(values):
            source, again, args = read_draw(call)
            is_one_a_row = "size" in args and args["size"].text != "1"
            is_fair = "p" not in args and source.text in ("c(-1, 1)", "c(1, -1)")
            if again and is_one_a_row and is_fair:
                return values
    return None


def _replaced(spec: Spec, old: Expr, new: Expr) -> Spec:
    def changed(expr: Expr) -> Expr:
        if expr is old:
            return new
        if isinstance(expr, Call):
            return expr.mapped(changed)
        return expr

    return replace(spec, statistic=changed(spec.statistic))
