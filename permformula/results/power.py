"""What `power()` returns."""

from __future__ import annotations

from dataclasses import replace
from itertools import count, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.engine.progress import Progress
from permformula.engine.runner import Engine
from permformula.errors import counted, printable
from permformula.plan.power import Simulation
from permformula.results import display, explanation
from permformula.results.display import Report
from permformula.results.numbers import percent, shown
from permformula.results.outcome import outcome
from permformula.results.wording import story

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Power:
    """How often a test rejects, for each effect and size of study."""

    def __init__(self, report: Report, seed: int, table: pd.DataFrame, effect: str) -> None:
        self.formula, self.seed = report.formula, seed
        self._report, self._table, self._effect = report, table, effect

    def tidy(self) -> pd.DataFrame:
        """A row for each effect and `n`, with `n` varying fastest."""
        return self._table.copy()

    def _column(self, name: str) -> Any:
        values = self._table.set_index(list(self._table.columns[:-2]))[name]
        return values.item() if len(values) == 1 else values

    @property
    def power(self) -> Any:
        return self._column("power")

    @property
    def standard_error(self) -> Any:
        return self._column("standard_error")

    def report(self) -> str:
        """One sentence for a paper."""
        lines, title = dict(self._report.lines), self._report.title
        rates = (
            f"{row['power']:.0%} at an effect of {shown(row['effect'])} and n = {row['n']:,}"
            + (f" for {row['term']}" if "term" in row else "")
            for row in self._table.to_dict("records")
        )
        return printable(
            f"The {title[0].lower()}{title[1:]} was {', '.join(rates)} "
            f"(statistic: {lines['Statistic']}; effect: {lines['Effect']}; {lines['Test']}), from "
            f"a pilot of {lines['Pilot']}; simulated studies: {lines['Studies']}."
        )

    def plot(self, ax: Axes | None = None) -> Any:
        """Draw the power curves, and return the matplotlib axes."""
        from permformula.results.curves import power_curves

        return power_curves(self._table, self._effect, ax)

    def __repr__(self) -> str:
        return display.text(self._report)

    def _repr_html_(self) -> str:
        return display.html(self._report)


def described(formula: str, simulation: Simulation) -> Report:
    analyses = [pilot.analysis for pilot in simulation.pilots]
    question, told = analyses[0].question, story(analyses[0])
    assert question.test
    if len(analyses) > 1:
        told = replace(told, groups=())  # their sizes are the first pilot's
    lines = dict(explanation.setting(analyses, told))
    population = simulation.pilots[0].population
    source = "its residuals, drawn with replacement" if population.law == "errors" else "its fit"
    sides = "" if question.test.alternative == "two-sided" else "one-sided, "
    return Report(
        f"Power of a {question.scheme.test_name} test",
        formula,
        [
            ("Pilot", lines["Data"]),
            ("Statistic", told.measured),
            ("Test", f"{told.redrawn}; {sides}at the {percent(question.test.alpha)} level"),
            ("Effect", population.effect),
            (
                "Studies",
                f"{simulation.runs:,} for each effect and n: the pilot's shares and {source}",
            ),
        ],
    )


def power(formula: str, seed: int, simulation: Simulation, engine: Engine) -> Power:
    pilots, effects, sizes = simulation.pilots, simulation.effects, simulation.sizes
    rates = _rejections(simulation, engine).transpose(2, 0, 3, 1).reshape(2, -1)
    points = product([pilot.name for pilot in pilots], effects, sizes)
    table = pd.DataFrame(list(points), columns=["term", "effect", "n"])
    table = table.assign(power=rates[0], standard_error=rates[1])
    cells = {
        "": table.term.tolist(),
        "effect": list(map(shown, table.effect)),
        "n": [f"{size:,}" for size in table.n],
        "power": [f"{rate:.1%}" for rate in table.power],
        "std. error": [f"{error:.1%}" for error in table.standard_error],
    }
    if len(pilots) == 1:
        del table["term"], cells[""]
    report = described(formula, simulation)
    name, studies = report.lines[-1]
    cases = min(pilot.analysis.frame.cases for pilot in pilots)
    note = (
        "Power is the share of studies that reject the null hypothesis; n is rows in all. It takes "
        f"the spread of the pilot's {counted(cases, 'row')} for the truth."
    )
    lines = [*report.lines[:-1], (name, f"{studies} (seed {seed})")]
    report = replace(report, lines=lines, table=cells, notes=[note])
    return Power(report, seed, table, pilots[0].population.effect)


def _rejections(simulation: Simulation, engine: Engine) -> Array:
    """Pilots by sizes, by the share that reject and its standard error, by effects."""
    pilots, sizes, runs = simulation.pilots, simulation.sizes, simulation.runs
    found = np.empty((len(pilots), len(sizes), 2, len(simulation.effects)))
    rng = np.random.default_rng(engine.key)
    streams = count()
    done = 0
    progress = Progress(len(pilots) * len(sizes) * runs, engine.progress, " studies")
    quiet = replace(engine, progress=False)
    try:
        for (i, pilot), (j, size) in product(enumerate(pilots), enumerate(sizes)):
            batches, shares = simulation.batches(pilot, size), []
            for own in batches:
                analysis = simulation.batch(pilot, size, own, rng, next(streams))
                rejects = outcome([analysis], quiet).columns["reject"]
                shares.append(rejects.reshape(-1, own).mean(axis=1))
                progress.show(done := done + own)
            rate = np.array(batches) @ shares / runs
            variance = rate * (1 - rate) / runs
            if not pilot.population.has_one_design and len(batches) > 1:
                between = np.array(batches) @ (shares - rate) ** 2 / (len(batches) - 1) / runs
                variance = np.maximum(variance, between)
            found[i, j] = rate, np.sqrt(variance)
    finally:
        progress.close()
    return found
