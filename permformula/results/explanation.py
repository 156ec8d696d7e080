"""What a plan will do, in words. A result starts with the same lines."""

from __future__ import annotations

from itertools import groupby

from permformula.errors import counted
from permformula.inference.exact import outcomes
from permformula.inference.tails import side_of
from permformula.plan.context import Context
from permformula.plan.part import Part
from permformula.plan.story import big
from permformula.results import display
from permformula.results.display import Report
from permformula.results.numbers import percent

Lines = list[tuple[str, str]]
ADJUSTMENTS = {
    "maxT": "step-down maxT", "minP": "step-down minP", "holm": "Holm", "bonferroni": "Bonferroni",
    "fdr": "false discovery rate",
}  # fmt: skip
_METHODS = {"bca": "BCa", "se": "standard-error"}


def noun(context: Context, exact: bool = False) -> str:
    scheme = context.scheme
    if exact:
        return "possible outcomes" if scheme.name == "simulate" else "arrangements"
    names = {
        "shuffle": "shuffles",
        "flip": "sign flips",
        "swap": "swaps",
        "simulate": "simulations",
        "sample": "samples",
    }
    return "resamples" if scheme.replace else names.get(scheme.name, "resamples")


def is_simulation(context: Context) -> bool:
    """The draws show a sampling distribution; they are no bootstrap of this sample."""
    scheme = context.scheme
    return scheme.name == "sample" or scheme.marked("unobserved") or bool(scheme.size)


def title(context: Context, parts: list[Part]) -> str:
    scheme, settings = context.scheme, context.settings
    if not context.spec.infers:
        return "A summary, with no inference"
    if scheme.name == "jackknife":
        return "Jackknife"
    if is_simulation(context):
        return "Sampling distribution"
    if not settings.test:
        return "Bootstrap interval"
    kinds = {
        "shuffle": "permutation",
        "flip": "sign-flip",
        "swap": "permutation",
        "simulate": "simulation",
    }
    kind = "bootstrap" if scheme.replace else kinds.get(scheme.name, "bootstrap")
    if all(part.exact for part in parts if part.trial):
        kind = "exact" if scheme.name == "simulate" else f"exact {kind}"
    return f"{kind.capitalize()} test{' and interval' * bool(settings.interval)}"


def interval_name(context: Context) -> str:
    options = context.settings.interval
    assert options
    if is_simulation(context):
        return f"middle {percent(options.level)}"
    return f"{percent(options.level)} interval"


def interval_method(context: Context) -> str:
    assert context.settings.interval
    method = context.settings.interval.method
    if context.settings.inverts:
        return "the effects that this test does not reject"
    method = "se" if context.scheme.name == "jackknife" else method
    return f"{_METHODS.get(method, method)} method"


def setting(context: Context, parts: list[Part]) -> Lines:
    """The null hypothesis, the data and the scheme."""
    first = next(part for part in parts if part.trial)
    story, spec, cases = first.story, context.spec, sorted({part.cases for part in parts})
    lines = [("Null hypothesis", story.null)] if context.settings.test else []
    unit = "case" if "counts" in spec.steps else "row"
    data = (
        counted(cases[0], unit)
        if len(cases) == 1
        else f"{cases[0]:,} to {counted(cases[-1], unit)}"
    )
    if story.groups:
        sizes = [f"{name}: {size:,}" for name, size in story.groups]
        data += f" ({', '.join(sizes)})" if len(sizes) <= 8 else f" in {len(sizes):,} groups"
    data += "".join(f", where {condition.label}" for condition in spec.conditions)
    data += " for each pair" * any(part.labels.pair for part in parts)
    if "by" in spec.steps:
        data += f" for each {spec.steps['by'].args['column'].label}"
    by_level = [{p.left_out for p in own} for _, own in groupby(parts, lambda part: part.labels.by)]
    if left_out := sum(map(max, by_level)):
        most = "up to " * any(len(counts) > 1 for counts in by_level)
        data += f"; {most}{counted(left_out, 'row')} left out for missing values"
    return [
        *lines,
        ("Data", data),
        *[("Resampling", story.redrawn)] * bool(spec.scheme or spec.infers),
    ]


def notes(parts: list[Part]) -> list[str]:
    first = next(part for part in parts if part.trial)
    told = [*[part for part in parts if not part.trial][:10], first]
    return list(dict.fromkeys(note for part in told for note in part.story.notes))


def explained(formula: str, context: Context, parts: list[Part]) -> str:
    first, test = next(part for part in parts if part.trial), context.settings.test
    assert first.trial
    lines = [*setting(context, parts), ("Statistic", first.story.measured)]
    if context.spec.infers and context.scheme.name != "jackknife":
        count = (
            f"all {big(outcomes(first.trial.sampler))}"
            if first.exact
            else f"{first.trial.resamples:,} random"
        )
        lines.append(("How many", f"{count} {noun(context, bool(first.exact))}"))
    if test:
        side = {"greater": "large values", "less": "small values"}.get(
            side_of(first.trial, test), "values far out on either side"
        )
        lines.append(
            (
                "Question",
                f"{side} count against the null hypothesis, at the {percent(test.alpha)} level",
            )
        )
    if context.settings.interval:
        lines.append(("Interval", f"{interval_name(context)}, {interval_method(context)}"))
    return display.text(
        Report(f"Plan: {title(context, parts).lower()}", formula, lines, notes=notes(parts))
    )
