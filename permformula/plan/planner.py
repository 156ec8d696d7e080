"""The one loop: a Spec and its data, to an analysis for each frame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, count, islice

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data import frame as stages
from permformula.data.expressions import evaluate
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.errors import FormulaError, TooLittleError, listing, suggestion
from permformula.inference.exact import listed
from permformula.language.spec import Inner, Spec
from permformula.language.syntax import Expr
from permformula.plan.analysis import FEW_ARRANGEMENTS, Analysis, Place
from permformula.plan.null import at_null, inversion
from permformula.plan.question import Question, question_of
from permformula.plan.schemes.base import Scheme
from permformula.plan.schemes.gaps import across_gaps
from permformula.plan.signals import check_signal, is_along_signal, signals
from permformula.plan.typed import with_typed_counts
from permformula.plan.variables import is_binary

SPELLED_OUT = 100_000  # up to this many cases, counts simply become rows


def plan(spec: Spec, scope: Scope, draws: Array | None = None) -> list[Analysis]:
    with np.errstate(all="ignore"):
        analyses = _analyses(spec, scope, draws, count())
    _check_size(analyses)
    if spec.infers:
        _check_defined(analyses)
    return analyses


def _analyses(
    spec: Spec, scope: Scope, draws: Array | None, streams: Iterator[int]
) -> list[Analysis]:
    spec, scope = with_typed_counts(spec, scope.using(spec.table))
    question = question_of(spec, scope, draws)
    analyses = [
        analysis
        for level, frame in _frames(question, scope)
        for place, own in _pairs(question, level, frame)
        for analysis in _alike(question, own, place, streams)
    ]
    inner: dict[Expr, Analysis] = {
        e: _inner(e, question, scope, streams)
        for e in spec.statistic.walk()
        if isinstance(e, Inner)
    }
    groups = _all_groups(question, analyses, scope)
    return [
        ready
        for analysis in analyses
        for ready in _checked(
            replace(analysis, inner=inner) if inner else analysis, groups, len(analyses) == 1
        )
    ]


def _frames(question: Question, scope: Scope) -> Iterator[tuple[Place, Frame]]:
    """One for each level of by(), with the rows that have all that every response needs."""
    spec, scheme, variables = question.spec, question.scheme, question.variables
    read = [*variables, question.by] if question.by else variables
    columns, left_out = [*(expr for own in read for expr in own.exprs), *spec.conditions], 0
    scope = stages.with_outside_vectors(scope, [*columns, *filter(None, [question.counts])])
    if question.counts:
        scope, left_out = stages.with_counts(scope, question.counts, columns)
    for conditions in spec.filters:
        scope = stages.where(scope, conditions)
    assert scope.table
    table = Frame(scope, {}, scope.table.counts, left_out)
    levels = [("", table)]
    if question.by:
        # What no other row affects is read once, so that all the levels share its labels.
        table = table.evaluated([question.by, *(own for own in variables if own.is_rowwise(scope))])
        if (many := len(table[question.by].levels)) > limits.ANALYSES:
            raise question.by.expr.error(
                f"by() would make {many:,} analyses; the limit is {limits.ANALYSES:,}."
            )
        levels = list(table.split(question.by)) or [("", table.complete([question.by]))]
    subsets = [own.subset for own in question.statistic.fittings if own.subset]
    shared = [own for own in variables if not (own.is_several and own.has_own_gaps)]
    for at, (level, frame) in enumerate(levels):
        try:
            frame = frame.evaluated(variables)
        except TooLittleError as error:
            if len(levels) == 1:
                raise
            yield Place(level, by=at), replace(frame, problem=error.cause)
            continue
        if subsets:
            frame = replace(frame.complete(subsets), left_out=frame.left_out)
        frame = frame.complete(shared)
        if frame.counts is not None and (
            frame.cases <= SPELLED_OUT or scheme.needs_cases() or scheme.redone(frame)
        ):
            frame = frame.case_by_case(spec.steps["counts"].call)
        yield Place(level, by=at), frame.settled() if question.by or frame.whole else frame


def _pairs(question: Question, level: Place, frame: Frame) -> Iterator[tuple[Place, Frame]]:
    groups = question.statistic.groups
    if not question.pairwise or not groups or frame.problem or len(frame[groups].levels) < 2:
        yield level, frame
        return
    column = frame[groups]
    pairs: Iterator[tuple[int, int]] = combinations(range(len(column.levels)), 2)
    if ref := question.pairwise.keywords.get("ref"):
        name = str(evaluate(ref, frame.scope).as_labels().shown()[0])
        if name not in column.levels:
            error = ref.too_little(
                f'There is no group "{name}".', suggestion(name, column.levels, "groups")
            )
            if not question.by:
                raise error
            yield level, replace(frame, problem=error.cause)
            return
        first = column.levels.index(name)
        pairs = ((first, other) for other in range(len(column.levels)) if other != first)
    if len(chosen := list(pairs)) * (level.by + 1) > limits.ANALYSES:
        raise question.pairwise.error(
            f"This makes over {limits.ANALYSES:,} analyses, which is the limit."
        )
    joint = " / " if "ratio" in question.statistic.expr.functions else " - "
    for at, pair in enumerate(chosen):
        own = frame.take(np.flatnonzero((column.values == pair[0]) | (column.values == pair[1])))
        name = joint.join(column.levels[i] for i in pair[::-1])
        yield (
            replace(level, pair=name, pair_number=at),
            own.with_values({groups: own[groups].with_levels(pair)}).settled(),
        )


def _alike(
    question: Question, frame: Frame, place: Place, streams: Iterator[int]
) -> Iterator[Analysis]:
    """Responses that are present in the same rows share an analysis, and so their resamples."""

    def next_stream() -> int:
        return min(islice(streams, question.scheme.streams))

    stream, several = next_stream(), question.statistic.several
    if not several or frame.problem:
        yield Analysis(question, frame, place, stream, frame.problem)
        return
    present = ~np.logical_or.reduce([np.isnan(frame[own].values.T) for own in several])
    alike: dict[bytes, list[int]] = {b"": list(range(len(present)))}
    if not present.all():
        alike = {}
        for column, pattern in enumerate(np.packbits(present, axis=1)):
            alike.setdefault(pattern.tobytes(), []).append(column)
    is_split, taken = len(alike) > 1, set[int]()
    if is_split and (found := _across_gaps(question, frame, present)):
        scheme, together = found
        own = replace(frame.narrowed(together), among=(frame, np.arange(frame.length), stream))
        yield Analysis(replace(question, scheme=scheme), own, place, stream)
        taken = set(together.tolist())
    for columns in alike.values():
        own_stream = next_stream() if is_split and not question.scheme.skips_gaps else stream
        if columns[0] in taken:
            continue
        kept = np.flatnonzero(present[columns[0]])
        for window in _windows(question, frame, np.array(columns)):
            own = frame.narrowed(window)
            if len(kept) < frame.length:
                own = own.take(kept, frame.length - len(kept)).settled()
            if is_split:
                own = replace(own, among=(frame, kept, stream))
            yield Analysis(question, own, place, own_stream)


def _across_gaps(question: Question, frame: Frame, present: Array) -> tuple[Scheme, Array] | None:
    """The columns that can share one analysis, whatever rows they lack, and their scheme."""
    if question.null or question.interval:
        return None
    if len(_windows(question, frame, np.arange(len(present)))) > 1:
        return None
    return across_gaps(question.scheme, frame, present, FEW_ARRANGEMENTS)


def _windows(question: Question, frame: Frame, columns: Array) -> list[Array]:
    """Intervals and minP hold whole distributions, so they take many columns a few at a time."""
    size = len(columns)
    is_min_p = question.test and question.test.adjustment == "minP"
    if question.inverts:
        size = 1
    elif question.interval or question.is_default or is_min_p:
        size = max(1, 4_000_000 // question.scheme.resamples)
    kinds = [columns]
    if question.is_default:  # the mean of a column of 0s and 1s is a proportion
        is_share = is_binary(frame[question.statistic.several[0]].values.T)[columns]
        kinds = [columns[is_share], columns[~is_share]]
    return [own[start : start + size] for own in kinds for start in range(0, len(own), size)]


def _inner(expr: Inner, outer: Question, scope: Scope, streams: Iterator[int]) -> Analysis:
    """A second call in a course line has its own rows and its own draws."""
    spec = replace(expr.spec, infers=False)
    if spec.scheme and (
        outer.scheme.given is not None or (outer.interval and outer.interval.method == "bca")
    ):
        raise expr.error(
            "BCa and draws= need a line with one random call.", "Write mean(y) ~ g | resample()."
        )
    (analysis, *_) = _analyses(spec, scope.on(scope.argument), None, streams)
    if spec.scheme and analysis.question.scheme.makes_null != outer.scheme.makes_null:
        raise expr.error(
            "This line both shuffles and resamples.",
            "Keep shuffle() for a test, or resample() for an interval.",
        )
    return analysis


def _all_groups(question: Question, analyses: list[Analysis], scope: Scope) -> list[str]:
    """Those that every analysis must have, if all the rows of the result are to mean the same."""
    groups = question.statistic.groups
    if len(analyses) == 1 or not question.spec.groups or not groups or question.pairwise:
        return []
    frames = [own.frame for own in analyses if not own.problem]
    if not frames or (question.by and not groups.is_rowwise(frames[0].scope)):
        return []
    return list(dict.fromkeys(level for frame in frames for level in frame[groups].levels))


def _checked(analysis: Analysis, groups: list[str], is_alone: bool) -> list[Analysis]:
    """Builds its graph. Among several, one with too little data spoils only itself."""
    if analysis.problem:
        return [analysis]
    try:
        _check_rows(analysis, groups)
        if is_signal := is_along_signal(analysis.question):
            check_signal(analysis)
        if len(analysis.columns) > 1 and analysis.wants_exact and not listed(analysis.sampler):
            # Past listing, each column needs a shortcut of its own.
            columns = np.arange(len(analysis.columns))[:, None]
            each = (replace(analysis, frame=analysis.frame.narrowed(one)) for one in columns)
            return [ready for own in each for ready in _checked(own, groups, False)]
        ready = at_null(analysis)
        _ = ready.trial, ready.exact, analysis.question.inverts and inversion(ready)
        if is_signal:
            signals(ready)
    except TooLittleError as error:
        if is_alone:
            raise
        return [replace(analysis, problem=error.cause)]
    return [ready]


def _check_rows(analysis: Analysis, groups: list[str]) -> None:
    question, frame, statistic = analysis.question, analysis.frame, analysis.question.statistic
    if not frame.length and frame.left_out:
        raise statistic.expr.too_little("Every row lacks a value that the formula needs.")
    if not frame.length:
        raise statistic.expr.too_little("There are no rows.")
    ranked = [own.y for own in statistic.summaries if own.reads == "ranks"]
    for variable in statistic.variables:
        if variable not in ranked:
            frame.refuse_infinite(variable)
    if not statistic.groups or not question.spec.infers or "each" in statistic.expr.functions:
        return
    levels = frame[statistic.groups].levels
    if len(levels) < 2:
        raise statistic.groups.expr.too_little(
            f"There is only one group, {levels[0]}, so there is nothing to compare."
        )
    if absent := [name for name in groups if name not in levels]:
        raise statistic.groups.expr.too_little(f"There are no rows for {listing(absent)}.")


def _check_size(analyses: list[Analysis]) -> None:
    question = analyses[0].question
    if question.test and question.test.adjustment == "minP":
        held = sum(analysis.size for analysis in analyses)
    else:
        held = max(analysis.size for analysis in analyses) if question.interval else 0
    if held * question.scheme.resamples > limits.KEPT_VALUES:
        raise question.scheme.call.error(
            f"This would hold {held * question.scheme.resamples:,} values; the limit is "
            f"{limits.KEPT_VALUES:,}.",
            "Ask for fewer resamples.",
        )


def _check_defined(analyses: list[Analysis]) -> None:
    """Among several rows, an undefined one spoils only itself."""
    question, first = analyses[0].question, analyses[0]
    expr: Expr = question.statistic.expr
    observed = [analysis.trial.observed for analysis in analyses if not analysis.problem]
    if not observed:
        raise FormulaError(
            "No part of the analysis has enough data.",
            f"{listing(first.terms)}: {first.problem}",
            expr.span,
        )
    needs_finite = question.interval and not (question.inverts or question.is_default)
    if not any(
        np.count_nonzero(np.isfinite(own) if needs_finite else own == own) for own in observed
    ):
        raise expr.error(
            f"The statistic is {'infinite' if np.isinf(observed[0]).any() else 'undefined'} on the "
            "observed data.",
            "That happens when a group has a single row, when values do not vary, or on dividing "
            "by 0.",
        )
