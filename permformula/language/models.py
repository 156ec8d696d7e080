"""`lm(...)`, `glm(...)`, and the algebra of R's model formulas."""

from collections.abc import Iterable, Sequence

from permformula import limits
from permformula.language.arguments import bind
from permformula.language.spec import Model
from permformula.language.syntax import (
    Call,
    Expr,
    Literal,
    Name,
    as_call,
    is_dot,
    operands,
    unbracketed,
)
from permformula.records import record

MODELS = ("lm", "glm", "aov")
_LINKS = {"gaussian": "identity", "binomial": "logit", "poisson": "log"}

Term = frozenset[str]  # the keys of the variables that are multiplied


def read_model(call: Call) -> tuple[Model, dict[str, Expr]]:
    """The model, and all its arguments by name."""
    positional = ("formula", "family", "data") if call.function == "glm" else ("formula", "data")
    args = bind(call, positional, ("weights", "subset", "offset"), needs=1)
    formula = as_call(args["formula"], "~")
    if not formula or len(formula.args) != 2:
        raise args["formula"].error("A model needs a response and terms.", "Write lm(y ~ x).")
    response, terms = formula.args
    if "offset" in args:
        first, *absorbed = operands(terms, "|")
        first = first.call("+", first, args["offset"].call("offset", args["offset"]))
        terms = terms.call("|", first, *absorbed) if absorbed else first
    several = as_call(response, "cbind")
    responses = several.children if several and several.children else (response,)
    family = _family(args["family"]) if "family" in args else "gaussian"
    return Model(call, responses, terms, family, args.get("weights"), args.get("subset")), args


def _family(expr: Expr) -> str:
    name, link = expr.label.strip('"'), None
    if isinstance(expr, Call):
        name, link = expr.function, bind(expr, ("link",)).get("link")
    if name not in _LINKS or (link and link.label.strip('"') != _LINKS[name]):
        fix = "Write family=binomial (logit link), family=poisson (log link), or use lm()."
        raise expr.error(f"The family {expr.text} is not supported.", fix)
    return name


@record
class Terms:
    """The right side of a model, expanded and ordered as R's `terms()` does."""

    variables: dict[str, Expr]  # by key, in order of appearance
    terms: list[Term]
    intercept: bool
    offsets: list[Expr]
    idle_powers: list[Call]  # x^2 means just x, which is seldom what was meant
    absorbed: list[tuple[Expr, ...]]  # after a bar: the columns whose cells make each factor
    error: "Terms | None"  # of aov's Error(), the units first

    def ordered(self, term: Term) -> list[str]:
        return sorted(term, key=list(self.variables).index) if len(term) > 1 else list(term)

    def label(self, term: Term) -> str:
        return ":".join(self.variables[key].text for key in self.ordered(term))


def expand(formula: Expr, dot: Sequence[str] = ()) -> Terms:
    """`dot` lists the columns that a dot stands for."""
    formula, *after = operands(formula, "|")
    if after[1:]:
        raise after[1].error("A model takes one bar.", "Write lm(y ~ x | id + year).")
    absorbed = [_absorbed(expr) for part in after for expr in operands(part, "+")]
    algebra = _Algebra(dot)
    terms = sorted(algebra.terms(formula, adding=True), key=len)
    if absorbed and algebra.error:
        raise algebra.error.error("A model takes Error() or absorbed effects, not both.")
    return Terms(
        algebra.variables,
        terms,
        algebra.intercept or bool(absorbed),
        algebra.offsets,
        algebra.idle_powers,
        absorbed,
        _strata(algebra.error) if algebra.error else None,
    )


def _strata(call: Call) -> Terms:
    found = expand(call.args[0])
    is_plain = not (found.absorbed or found.error or found.offsets)
    if not (is_plain and found.terms and all(found.terms[0] <= term for term in found.terms)):
        raise call.error(
            "Error() takes one kind of unit, and what varies inside each.",
            "Write Error(id), Error(id / (A * B)) or Error(block / plot).",
        )
    return found


def _absorbed(expr: Expr) -> tuple[Expr, ...]:
    """`state:year`, or fixest's `state^year`, is a level for each cell."""
    if cells := as_call(unbracketed(expr), ":", "^"):
        return tuple(part for arg in cells.args for part in _absorbed(arg))
    if isinstance(expr, Literal) or is_dot(expr) or (isinstance(expr, Call) and expr.is_operator):
        raise expr.error(
            "After a model's bar come only the factors to absorb.",
            "Write lm(y ~ x | id + year), or id:year for their cells.",
        )
    return (expr,)


class _Algebra:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.variables: dict[str, Expr] = {}
        self.offsets: list[Expr] = []
        self.idle_powers: list[Call] = []
        self.intercept = True
        self.error: Call | None = None

    def terms(self, expr: Expr, adding: bool) -> list[Term]:
        if isinstance(expr, Literal):
            if expr.value not in (0, 1):
                fix = "Write a column's name without quotes, and arithmetic inside I(): I(2 * x)."
                raise expr.error(f"{expr.text} is not a model term.", fix)
            self.intercept = adding == bool(expr.value)
            return []
        if is_dot(expr):
            return self._distinct(expr, (self._variable(Name(expr.span, n)) for n in self.dot))
        if offset := as_call(expr, "offset"):
            self.offsets.append(bind(offset, ("x",), needs=1)["x"])
            return []
        if operation := as_call(expr, "(", "+", "-", "*", ":", "/", "^", "%in%"):
            return self._distinct(expr, self._operate(operation, adding))
        if error := as_call(expr, "Error"):
            if self.error or not adding or len(error.args) != 1 or error.keywords:
                raise error.error("A model adds one Error() term.", "Write + Error(id / (A * B)).")
            self.error = error
            return []
        if as_call(expr, "|", "~"):
            raise expr.error(
                "A model has no random effects.",
                "For repeated measures write aov(y ~ A + Error(id / A)). For an effect for each "
                "id, write lm(y ~ x | id) | flip(cluster=id).",
            )
        return [self._variable(expr)]

    def _variable(self, expr: Expr) -> Term:
        self.variables.setdefault(expr.key, expr)
        return frozenset({expr.key})

    def _operate(self, call: Call, adding: bool) -> Iterable[Term]:
        if call.function in "(+":
            return (term for arg in call.args for term in self.terms(arg, adding))
        if call.function == "-":
            kept = self.terms(call.args[0], adding) if len(call.args) == 2 else []
            removed = set(self.terms(call.args[-1], not adding))
            return (term for term in kept if term not in removed)
        if inner := next((e for e in call.walk() if as_call(e, "Error")), None):
            raise inner.error(
                "Error() is added to the terms.", "Write A * B + Error(id / (A * B))."
            )
        left = self.terms(call.args[0], adding)
        if call.function == "^":
            return self._power(call, left)
        right = self.terms(call.args[1], adding)
        if call.function == "%in%":
            return (term.union(*right) for term in left)
        if call.function == "/":
            return left + [term.union(*left) for term in right]
        crossed = self._distinct(call, (a | b for a in left for b in right))
        return crossed if call.function == ":" else left + right + crossed

    def _power(self, call: Call, base: list[Term]) -> list[Term]:
        power = call.args[1].value if isinstance(call.args[1], Literal) else None
        if not isinstance(power, float) or power < 1 or not power.is_integer():
            fix = f"For arithmetic, write I({call.text})."
            raise call.error("In a model, ^ takes a whole number: the order of interactions.", fix)
        if len(base) == 1 and power > 1:
            self.idle_powers.append(call)
        terms = base
        for _ in range(min(int(power), len(base)) - 1):
            terms = self._distinct(call, (a | b for a in base for b in terms))
        return terms

    @staticmethod
    def _distinct(expr: Expr, terms: Iterable[Term]) -> list[Term]:
        found: dict[Term, None] = {}
        for term in terms:
            found[term] = None
            if len(found) > limits.TERMS:
                cause = f"This expands to more than {limits.TERMS:,} terms, which is the limit."
                raise expr.error(cause, "Leave out the higher interactions: (a + b + c)^2.")
        return list(found)
