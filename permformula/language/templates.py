"""Each `stat(formula, data)` of the course form as a Spec.

Functions whose names start with a dot are ours: they choose levels as mosaic does.
"""

from collections.abc import Callable
from dataclasses import replace

from permformula.language.arguments import bind
from permformula.language.models import MODELS, read_model
from permformula.language.redraws import (
    DRAWS,
    RANDOM,
    draw_step,
    read_draw,
    with_columns_drawn,
    with_data,
)
from permformula.language.spec import Presentation, Spec, Step
from permformula.language.syntax import Call, Expr, Literal, Name, as_call, is_dot, operands
from permformula.records import record


@record
class Slots:
    """The parts of `stat(y ~ g | h, ...)`; `~ y | g` and `~ y, groups = g` fill the same ones."""

    call: Call
    response: Expr
    groups: tuple[Expr, ...]
    options: dict[str, Expr]

    def number(self, value: float) -> Expr:
        return Literal(self.call.span, float(value))

    def of(self, function: str, *args: Expr, **keywords: Expr) -> Expr:
        return self.call.call(function, self.response, *args, **keywords)

    def each(self, summary: Expr) -> Expr:
        return self.call.call("each", summary) if self.groups else summary

    def several(self, **summaries: Expr) -> Expr:
        return self.call.call("c", **{name: self.each(s) for name, s in summaries.items()})

    def successes(self, function: str) -> Expr:
        if "success" in self.options:
            return self.of(function, success=self.options["success"])
        return self.call.call(function, self.of(".success"))


def _summary(slots: Slots) -> Expr:
    function = {"iqr": "IQR"}.get(slots.call.function, slots.call.function)
    return slots.each(slots.of(function, **slots.options))


def _favstats(slots: Slots) -> Expr:
    q1, q3 = (slots.of("quantile", slots.number(p)) for p in (0.25, 0.75))
    low, middle, high, mean, sd, n = map(slots.of, ("min", "median", "max", "mean", "sd", "length"))
    return slots.several(min=low, Q1=q1, median=middle, Q3=q3, max=high, mean=mean, sd=sd, n=n)


def _quantiles(slots: Slots) -> Expr:
    quarters = slots.call.call("c", *(slots.number(i / 4) for i in range(5)))
    return slots.each(slots.of("quantile", next(iter(slots.options.values()), quarters)))


def _central(slots: Slots) -> Expr:
    call, level = slots.call.call, slots.options.get("p", slots.number(0.95))
    low, high = (call("/", call(s, slots.number(1), level), slots.number(2)) for s in "-+")
    return slots.several(lower=slots.of("quantile", low), upper=slots.of("quantile", high))


def _share_below(slots: Slots) -> Expr:
    if "q" not in slots.options:
        raise slots.call.error("pdata() lacks the value to compare with.", "Write pdata(~ x, 3).")
    upper = slots.options.get("lower.tail", slots.call).text in ("FALSE", "F")
    return slots.each(slots.call.call("prop", slots.of(">" if upper else "<=", slots.options["q"])))


def _share_plus_one(slots: Slots) -> Expr:
    call, one = slots.call.call, slots.number(1)
    count, total = slots.successes("count"), slots.of("length")
    return slots.each(call("/", call("+", count, one), call("+", total, one)))


def _percent(slots: Slots) -> Expr:
    return slots.each(slots.call.call("*", slots.number(100), slots.successes("prop")))


# name: (the statistic, options that may follow the formula unnamed, options that must be named)
_Row = tuple[Callable[[Slots], Expr], tuple[str, ...], tuple[str, ...]]
_PLAIN = ("median", "sd", "var", "IQR", "iqr", "sum", "min", "max", "MAD", "SAD")
_TEMPLATES: dict[str, _Row] = {
    **dict.fromkeys(_PLAIN, (_summary, (), ())),
    "mean": (_summary, (), ("trim",)),
    "range": (lambda s: s.several(min=s.of("min"), max=s.of("max")), (), ()),
    "favstats": (_favstats, (), ()),
    "quantile": (_quantiles, ("probs",), ()),
    "qdata": (_quantiles, ("p",), ()),
    "cdata": (_central, ("p",), ()),
    "pdata": (_share_below, ("q",), ("lower.tail",)),
    "prop": (lambda s: s.each(s.successes("prop")), (), ("success",)),
    "count": (lambda s: s.each(s.successes("count")), (), ("success",)),
    "prop1": (_share_plus_one, (), ("success",)),
    "perc": (_percent, (), ("success",)),
    "diffmean": (lambda s: s.call.call(".gap", s.of("mean")), (), ()),
    "diffprop": (lambda s: s.call.call(".gap", s.successes("prop")), (), ("success",)),
    "cor": (lambda s: s.of("cor", **s.options), (), ("method",)),
}
_OF_TABLES = ("tally", "chisq", "relrisk", "oddsRatio")
_OF_MODELS = ("coef", "coefficients", "rsquared", "anova", "relm", "summary", "msummary")
_SHARED = {"mean", "median", "sd", "var", "IQR", "sum", "min", "max", "quantile", "prop", "count"}
_SHARED |= {"cor", "chisq", "MAD", "SAD", "range"}
_OF_SHARES = ("prop", "count", "prop1", "perc", "diffprop")
WORDS = frozenset({*_TEMPLATES, *_OF_TABLES, *_OF_MODELS})
OWN_WORDS = frozenset({*_TEMPLATES, *_OF_TABLES} - _SHARED)  # unknown to the short form


def is_template(call: Call) -> bool:
    """Whether this call reads the data itself, rather than the results of other calls."""
    first = call.children[0] if call.children else None
    if call.function in (*MODELS, *_OF_MODELS, *_OF_TABLES, *RANDOM):
        return True
    if call.is_operator or first is None:
        return False
    if as_call(first, "~") or "data" in call.keywords:
        return True
    if call.function in ("cdata", "qdata", "pdata"):
        return True
    if call.function in _TEMPLATES:
        return not _is_summarised(first)
    return call.function not in ("diff", "abs", "c") and bool(as_call(first, *DRAWS))


def _is_summarised(expr: Expr) -> bool:
    def reads_columns(part: Expr) -> bool:
        if as_call(part, *_TEMPLATES):
            return False
        return isinstance(part, Name) or any(map(reads_columns, part.children))

    return "~" in expr.functions or bool(expr.functions & {*_TEMPLATES} and not reads_columns(expr))


def read_template(call: Call) -> Spec:
    if call.function in (*MODELS, *_OF_MODELS):
        return _model(call)
    if call.function in _OF_TABLES:
        return _table(call)
    if call.function in ("rflip", "nflip"):
        return _tosses(call)
    if call.function == "swap":
        raise call.error(
            "swap() redraws the data of a summary.",
            'Write mean(~ (a - b), data = swap(D, c("a", "b"))).',
        )
    if call.function in DRAWS:
        scheme, source = draw_step("draw rows", call), read_draw(call)[0]
        return Spec(call, scheme=scheme, table=source, presentation=Presentation("data"))
    build, unnamed, named = _TEMPLATES.get(call.function, (_summary, (), tuple(call.keywords)))
    slots, spec = _slots(_usual_order(call), unnamed, named)
    if call.function in ("diffmean", "diffprop", "cor") and not slots.groups:
        fix = f"Write {call.function}(y ~ x)."
        raise call.error(f"{call.function}() needs two columns.", fix)
    groups = slots.groups
    if call.function in _OF_SHARES:
        groups = tuple(group.call(".true_first", group) for group in groups)
    spec = replace(spec, statistic=build(slots), groups=groups)
    return with_columns_drawn(spec, slots.response, *spec.groups)


def _usual_order(call: Call) -> Call:
    """Courses also write `cor(x, y)`, `cor(~ x + y)` and `cdata(0.95, x)`."""
    args = call.args
    tilde = as_call(call.args[0], "~") if call.args else None
    if call.function == "cor" and len(args) > 1 and not tilde:
        args = (call.call("~", *args[:2]), *args[2:])
    elif call.function == "cor" and tilde and len(tilde.args) == 1:
        args = (tilde.call("~", *operands(tilde.args[0], "+")[:2]), *args[1:])
    elif call.function.endswith("data") and len(args) > 1 and not args[0].names:
        args = (args[1], args[0], *args[2:])
    return replace(call, args=args)


def _slots(call: Call, unnamed: tuple[str, ...], named: tuple[str, ...]) -> tuple[Slots, Spec]:
    args = bind(call, ("x", *unnamed, "data"), (*named, "groups", "na.rm", "use"), needs=1)
    formula = as_call(args["x"], "~")
    right, *given = operands(formula.args[-1], "|") if formula else (args["x"],)
    two_sided = formula and len(formula.args) == 2
    response = formula.args[0] if formula and two_sided else right
    parts = [right, *given] if two_sided else given
    if "groups" in args:
        parts.append(args["groups"])
    groups = tuple(term for part in parts for term in operands(part, "+") if term.text != "1")
    quiet = "use" in args or args.get("na.rm", call).text in ("TRUE", "T")
    quiet |= call.function in ("favstats", "tally")
    options = {k: v for k, v in args.items() if k not in ("x", "data", "groups", "na.rm", "use")}
    spec = Spec(call, presentation=Presentation(call.function, options | {"of": response}, quiet))
    return Slots(call, response, groups, options), with_data(spec, args.get("data"))


def _table(call: Call) -> Spec:
    """`tally(...)`, or a statistic of one."""
    inner = as_call(call.args[0], "tally") if len(call.children) == 1 and call.args else None
    slots, spec = _slots(inner or call, (), ("format", "margins", "p"))
    rows, *joint = operands(slots.response, "+")
    if joint and slots.groups:
        rows, joint = call.call("interaction", *(e.call(".tally", e) for e in (rows, *joint))), []
    columns, options = (*joint, *slots.groups), dict(slots.options)
    if call.function == "tally":
        options = {k: v for k, v in options.items() if k == "format"}
        options["joint"] = Literal(call.span, not slots.groups)
        statistic = call.call("tally", rows.call(".tally", rows), **options)
        columns = tuple(column.call(".tally", column) for column in columns)
    elif call.function == "chisq":
        if "p" in options and not as_call(rows, "c"):
            rows = rows.call(".true_first", rows)
        statistic = call.call("chisq", rows, **{k: v for k, v in options.items() if k == "p"})
    elif len(columns) != 1:
        raise call.error(f"{call.function}() needs a 2 by 2 table.", "Give it tally(~ a + b).")
    else:
        summary = "prop" if call.function == "relrisk" else "odds"
        rows, columns = columns[0].call(".first", columns[0]), (rows.call(".table", rows),)
        statistic = call.call("ratio", call.call(summary, rows))
    assert spec.presentation
    presentation = Presentation(
        call.function, spec.presentation.options | options, call.function == "tally"
    )
    spec = replace(spec, statistic=statistic, groups=columns, presentation=presentation)
    return with_columns_drawn(spec, rows, *columns)


def _tosses(call: Call) -> Spec:
    args = bind(call, ("n", "prob"))
    tosses = args.get("n", Literal(call.span, 1.0))
    chance = args.get("prob", Literal(call.span, 0.5))
    function = "prop" if call.function == "rflip" else "count"
    statistic = call.call(function, Literal(call.span, 0.0), n=tosses)
    scheme = Step("toss", call, {"p": chance})
    return Spec(statistic, scheme=scheme, presentation=Presentation(call.function))


def _model(call: Call) -> Spec:
    """`lm(...)`, perhaps inside `relm()`, perhaps inside `coef()`, `anova()` and the like."""
    fitted: Expr = call
    if call.function not in (*MODELS, "relm"):
        fitted = bind(call, ("model",), needs=1)["model"]
    model_call, refit = _refitted(fitted)
    model, args = read_model(model_call)
    data, dot = args.get("data"), Name(call.span, ".")
    if data and as_call(data, "relm"):  # lm(y ~ x, data = relm(lm(y ~ x, data = D)))
        source, refit = _refitted(data)
        source_model, args = read_model(source)
        subsets = {own.subset and own.subset.key for own in (source_model, model)}
        if source_model.terms.key != model.terms.key or (model.subset and len(subsets) > 1):
            raise data.error("relm() must refit the same model.", "Write relm(lm(y ~ x)).")
        model = replace(model, subset=source_model.subset)
    kind = {"coefficients": "coef", "msummary": "summary"}.get(call.function, call.function)
    statistic = call.call("rsquared" if kind == "rsquared" else "coef", dot)
    if kind == "anova":
        statistic = call.call("anova", dot, type=Literal(call.span, 1.0))
    presentation = Presentation("lm" if kind in (*MODELS, "relm") else kind, keeps_quiet=True)
    spec = Spec(statistic, model=model, scheme=refit, presentation=presentation)
    most = 2 if model.family == "binomial" else 1  # successes and failures
    if len(model.responses) > most or is_dot(model.responses[0]):
        raise model.call.error(
            "Here a model takes one response.", "For several, write t(x) ~ lm(cbind(a, b) ~ x)."
        )
    return with_columns_drawn(with_data(spec, args.get("data")), *model.responses, model.terms)


def _refitted(expr: Expr) -> tuple[Call, Step | None]:
    step = None
    if relm := as_call(expr, "relm"):
        step = Step("relm", relm, replace=True)
        expr = bind(relm, ("model",), needs=1)["model"]
    if not (call := as_call(expr, *MODELS)):
        fix = "A fit cannot be kept under a name, so write it here: lm(y ~ x, data = D)."
        raise expr.error("A model is needed here.", fix)
    return call, step
