"""`power()`: studies simulated from a pilot table, many at once as the columns of one analysis."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.data.column import Column
from permformula.data.frame import Frame
from permformula.data.scope import Scope
from permformula.data.variables import Variable
from permformula.errors import TooLittleError
from permformula.language.spec import Step
from permformula.plan import options
from permformula.plan.analysis import Analysis
from permformula.plan.null import at_null
from permformula.plan.populations import Population, population_of
from permformula.plan.statistic import Statistic
from permformula.records import cached_property, record

RUNS = 1000
BATCH_VALUES = 2_000_000
# The runs of a batch share their shuffles, and their predictors where those are drawn too.
# These keep what that adds to the error of the simulation small.
BATCH_RUNS, RESAMPLES_PER_RUN, RUNS_PER_DESIGN = 250, 8, 25


@record
class Runs(Variable):
    """The responses of a batch of studies."""

    count: int

    @property
    def is_several(self) -> bool:
        return True

    @cached_property
    def names(self) -> list[str]:
        return [""] * self.count


@record
class Pilot:
    analysis: Analysis  # of one response
    population: Population
    name: str  # among several pilots


@record
class Simulation:
    pilots: list[Pilot]
    effects: tuple[float, ...]
    sizes: tuple[int, ...]
    runs: int

    def batches(self, pilot: Pilot, size: int) -> list[int]:
        """The runs in each."""
        most = BATCH_RUNS if pilot.population.has_one_design else RUNS_PER_DESIGN
        most = min(most, pilot.analysis.question.scheme.resamples // RESAMPLES_PER_RUN)
        each = max(1, min(most, BATCH_VALUES // (size * len(self.effects))))
        return [min(each, self.runs - done) for done in range(0, self.runs, each)]

    def batch(
        self, pilot: Pilot, size: int, runs: int, rng: np.random.Generator, stream: int
    ) -> Analysis:
        """Its columns are the runs of each effect in turn. They share errors, for smooth curves."""
        analysis, population = pilot.analysis, pilot.population
        question, rows = analysis.question, population.design(size, rng)
        values = population.responses(rows, np.array(self.effects), runs, rng)
        old = question.statistic.variables[0]
        new = Runs(old.exprs, len(values))
        frame = analysis.frame.case_by_case(question.statistic.expr)
        others = {variable: own for variable, own in frame.values.items() if variable != old}
        frame = replace(frame, values=others, columns=None).take(rows).alone().settled()
        frame = frame.with_values({new: Column("number", values.T, names=tuple(new.names))})
        statistic = _reading(question.statistic, new)
        assert question.test
        question = replace(
            question,
            statistic=statistic,
            scheme=replace(question.scheme, statistic=statistic),
            test=replace(question.test, adjustment="holm"),  # the cheapest; verdicts ignore it
        )
        try:
            ready = at_null(
                Analysis(question, frame, analysis.place, stream * question.scheme.streams)
            )
            _ = ready.trial
        except TooLittleError as error:
            step = question.spec.steps["power"]
            raise step.call.error(f"A study of {size:,} rows is too small. {error.cause}") from None
        return ready


def _reading(statistic: Statistic, response: Variable) -> Statistic:
    return replace(
        statistic,
        summaries=[replace(own, variables=(response,)) for own in statistic.summaries],
        measures=[
            replace(own, fitting=replace(own.fitting, response=response))
            for own in statistic.measures
        ],
    )


def simulation(analyses: list[Analysis], step: Step, scope: Scope) -> Simulation:
    _check(analyses[0], step)
    args, pilots = step.args, list[Pilot]()
    for analysis in analyses:
        if analysis.problem:
            raise step.call.error(f"{analysis.terms[0]}: {analysis.problem}")
        if len(analysis.items) > 1:
            raise step.call.error("power() is for one test at a time.", "Name one term.")
        for at, name in enumerate(analysis.terms):
            own = replace(analysis, frame=_of_response(analysis, at), shift=None)
            pilots.append(Pilot(own, population_of(own, step.call), name))
    effects = options.numbers(args["effect"], scope, "effect")
    sizes = options.numbers(args["n"], scope, "n") if "n" in args else (analyses[0].frame.cases,)
    if not all(size == int(size) and 2 <= size <= limits.STUDY_ROWS for size in sizes):
        raise args.get("n", step.call).error(
            f"n counts rows: a whole number from 2 to the limit of {limits.STUDY_ROWS:,}."
        )
    if not 0 < len(pilots) * len(effects) * len(sizes) <= limits.ANALYSES:
        raise step.call.error(f"power() takes from 1 point to the limit of {limits.ANALYSES:,}.")
    runs = options.whole(args["runs"], scope, "runs", limits.STUDY_ROWS) if "runs" in args else RUNS
    found = Simulation(pilots, effects, tuple(map(int, sizes)), runs)
    for pilot in pilots:
        pilot.population.check(np.array(effects), min(found.sizes), step)
        found.batch(pilot, min(found.sizes), 1, np.random.default_rng(0), 0)
    return found


def _of_response(analysis: Analysis, at: int) -> Frame:
    """On the rows that it has: responses that lack different ones may share an analysis."""
    frame = analysis.frame.narrowed(np.array([at]))
    if not analysis.gaps[at]:
        return frame
    gaps = np.isnan(frame.matrix(analysis.question.statistic.variables[0])[0])
    return frame.take(np.flatnonzero(~gaps), int(gaps.sum())).settled()


def _check(analysis: Analysis, step: Step) -> None:
    question, call = analysis.question, step.call
    if "effect" not in step.args:
        raise call.error(
            "power() needs the effect to look for, in the units of the response.",
            "Give the smallest that would matter, as in power(effect=2, n=c(20, 40)).",
        )
    if not question.test or question.interval or question.spec.presentation:
        raise call.error(
            "power() is for a test, with no interval.",
            "Write, for example, mean(y) ~ g | shuffle(999) | power(effect=2).",
        )
    if question.pairwise or "adjust" in question.spec.steps:
        raise call.error(
            "power() is for one test at a time.",
            "To allow for others, lower its level: test(alpha=0.01).",
        )
    if question.scheme.rereads:
        raise call.error(
            "power() simulates one response, not the columns that it is made from.",
            "For pairs, write mean(after - before) | flip().",
        )
    has_units = any(own.effects or own.strata for own in question.statistic.fittings)
    if has_units or question.scheme.is_restricted or question.scheme.given is not None:
        raise call.error(
            "power() simulates independent rows, with no blocks, clusters, units or draws=.",
            "For blocks, write coef(g) ~ lm(y ~ g + block). For clusters, give their means.",
        )
