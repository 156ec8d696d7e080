"""What a plan will do, in words. A result starts with the same lines."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from permformula.errors import big, counted, listing
from permformula.inference.exact import outcomes
from permformula.inference.tails import side_of
from permformula.plan.analysis import Analysis
from permformula.plan.question import Question
from permformula.results import display
from permformula.results.display import Report
from permformula.results.model_wording import references
from permformula.results.numbers import percent
from permformula.results.story import Story
from permformula.results.wording import story
from permformula.schemes.listing import Count

Lines = list[tuple[str, str]]
ADJUSTMENTS = {
    "maxT": "step-down maxT", "minP": "step-down minP", "holm": "Holm", "bonferroni": "Bonferroni",
    "fdr": "false discovery rate",
}  # fmt: skip
_METHODS = {"bca": "BCa", "se": "standard-error"}


def noun(question: Question, exact: bool = False) -> str:
    return question.scheme.exact_noun if exact else question.scheme.noun


def how_many(question: Question, count: Count, exact: bool) -> str:
    """As in "all 252 arrangements" or "1000 shuffles"."""
    return f"{'all ' if exact else ''}{big(count)} {noun(question, exact)}"


def title(analyses: list[Analysis]) -> str:
    question = analyses[0].question
    if not question.spec.infers:
        return "A summary, with no inference"
    if not question.test:
        return question.scheme.title or "Bootstrap interval"
    is_exact = all(own.exact for own in analyses if not own.problem)
    kind = question.scheme.exact_name if is_exact else question.scheme.test_name
    return f"{kind.capitalize()} test{' and interval' if question.interval else ''}"


def interval_name(question: Question) -> str:
    assert question.interval
    level = percent(question.interval.level)
    return f"middle {level}" if question.scheme.is_simulation else f"{level} interval"


def interval_method(question: Question, chosen: Iterable[str] = ()) -> str:
    """`chosen` are the methods that the statistic chose, once it has run."""
    assert question.interval
    if question.inverts:
        return "the effects that this test does not reject"
    if (method := question.interval.method) == "auto":
        return methods_text(chosen) or "by the method that suits the statistic"
    return f"{_METHODS.get(method, method)} method"


def methods_text(methods: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(part for own in methods for part in own.split("; ")))


def setting(analyses: list[Analysis], told: Story) -> Lines:
    """The null hypothesis, the data and the scheme."""
    question = analyses[0].question
    lines = [("Null hypothesis", told.null)] if question.test else []
    lines.append(("Data", _data(analyses, told)))
    return [*lines, ("Resampling", told.redrawn)] if told.redrawn else lines


def _data(analyses: list[Analysis], told: Story) -> str:
    question, live = analyses[0].question, [own for own in analyses if not own.problem]
    cases = {own.frame.cases - gaps for own in live for gaps in own.gaps.tolist()}
    data = _from_to(cases - {0}, "case" if question.counts else "row")
    if told.groups:
        sizes = [f"{name}: {size:,}" for name, size in told.groups]
        data += f" ({', '.join(sizes)})" if len(sizes) <= 8 else f" in {len(sizes):,} groups"
    for factor, kind in ((question.scheme.cluster, "cluster"), (question.scheme.within, "block")):
        if factor:
            data += f", {_from_to({len(own.frame[factor].levels) for own in live}, kind)}"
    each = ["pair"] if any(own.place.pair_number for own in analyses) else []
    if question.by:
        each.append(question.by.label)
    if each:
        data += f" for each {listing(each)}"
    data += "".join(f", where {condition.label}" for condition in question.spec.conditions)
    return data + _left_out(analyses)


def _from_to(counts: set[int], kind: str) -> str:
    most = counted(max(counts), kind)
    return f"{min(counts):,} to {most}" if len(counts) > 1 else most


def _left_out(analyses: list[Analysis]) -> str:
    """Levels of by() have rows of their own, but a level's responses and pairs share theirs."""
    total, varies = 0, False
    for _, group in groupby(analyses, lambda own: own.place.by):
        level = list(group)
        level = [own for own in level if not own.problem] or level
        counts = {int(own.frame.left_out) + gaps for own in level for gaps in own.gaps.tolist()}
        total += max(counts)
        varies |= len(counts) > 1
    if not total:
        return ""
    return f"; {'up to ' if varies else ''}{counted(total, 'row')} left out for missing values"


def notes(analyses: list[Analysis], told: Story) -> list[str]:
    spoiled = [own for own in analyses if own.problem][:10]
    first, *others = (own for own in analyses if not own.problem)
    usual = references(first)
    odd = [  # a level of by() may lack the first level of a factor
        f"In {own.place.level}, the reference level of {factor} is {level}."
        for own in others
        for factor, level in references(own).items()
        if own.place.level and level != usual.get(factor)
    ]
    problems = (f"{listing(own.terms)}: {own.problem}" for own in spoiled)
    return list(dict.fromkeys([*problems, *told.notes, *odd]))


def explained(formula: str, analyses: list[Analysis]) -> str:
    first = next(own for own in analyses if not own.problem)
    question, told = first.question, story(first)
    lines = [*setting(analyses, told), ("Statistic", told.measured)]
    if question.spec.infers and question.scheme.is_random:
        is_open = question.test and question.test.stopping and not first.exact
        count = f"{first.trial.resamples:,} random {noun(question)}"
        if first.exact:
            count = how_many(question, outcomes(first.sampler), exact=True)
        more = ", and more where the verdict is still open" if is_open else ""
        lines.append(("How many", f"{count}{more}"))
    if test := question.test:
        sides = {"greater": "large values", "less": "small values"}
        side = sides.get(side_of(first.trial, test), "values far out on either side")
        level = f"at the {percent(test.alpha)} level"
        lines.append(("Question", f"{side} count against the null hypothesis, {level}"))
    if question.interval:
        lines.append(("Interval", f"{interval_name(question)}, {interval_method(question)}"))
    return display.text(
        Report(f"Plan: {title(analyses).lower()}", formula, lines, notes=notes(analyses, told))
    )
