"""The functions that users call. The heavy libraries load at the first call, not at import."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from permformula.errors import FormulaError
from permformula.language.formula import read
from permformula.language.spec import FollowUp, Spec

if TYPE_CHECKING:
    import pandas as pd

    from permformula.compiled import Plan


def run(
    formula: str,
    data: Any = None,
    *,
    rng: Any = None,
    env: Mapping[str, Any] | None = None,
    draws: Any = None,
    workers: int | Executor | None = None,
    progress: bool | None = None,
) -> Any:
    """Run a formula, such as `mean(weight) ~ group | shuffle(1000)`.

    Parameters
    ----------
    formula
        In the short form or the course form.
    data
        A pandas, polars or Arrow table, a dict of columns, a file's path, or an earlier result.
    rng
        Whatever `numpy.random.default_rng` takes. `result.seed` repeats the run.
    env
        Values, tables and functions that the formula may name. A column wins over them.
    draws
        Row numbers, resamples by rows, to use in place of random draws.
    workers
        A number of threads, or an executor. By default, every core once the job gains by it.
    progress
        Whether to show a bar. By default, only on runs over a second in a terminal or notebook.

    Returns
    -------
    A `Result`; for a course line without `do`, a float, Series or DataFrame.

    Raises
    ------
    FormulaError
        For any problem with the formula, or with how it fits the data.
    """
    from permformula import compiled

    try:
        line = _read(formula)
        if isinstance(line, FollowUp):
            return compiled.follow_up(line, data, env)
        plan = compiled.Plan(formula, line, compiled.scope_of(data, env, formula), draws)
    except FormulaError:
        from permformula.session.line import needs_a_session, run_line

        if draws is not None or not needs_a_session(formula, env):
            raise
        try:
            return run_line(formula, data, env, rng=rng, workers=workers, progress=progress)
        except FormulaError as error:
            raise error from error.__cause__  # without the planner's refusal before it
    return plan.run(rng=rng, workers=workers, progress=progress)


def compile(formula: str, data: Any = None, *, env: Mapping[str, Any] | None = None) -> Plan:
    """Check a formula against its data. Print the plan to read it, and call its `run()`."""
    from permformula import compiled

    line = _read(formula)
    if isinstance(line, FollowUp):
        raise line.step.call.error("confint() of an earlier result has no plan.", "Use pf.run().")
    return compiled.Plan(formula, line, compiled.scope_of(data, env, formula))


def dataset(name: str) -> pd.DataFrame:
    """A bundled table: PlantGrowth, ToothGrowth, sleep, mtcars, cars or chickwts."""
    from permformula.data import sources

    return sources.dataset(name)


def _read(formula: str) -> Spec | FollowUp:
    if not isinstance(formula, str):
        raise FormulaError(
            f"The formula must be text, not a {type(formula).__name__}.",
            'The formula comes first: pf.run("mean(y) ~ g", data).',
        )
    return read(formula)
