"""A checked analysis, ready to run."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.course import values
from permformula.data.scope import Scope, table_for
from permformula.engine.runner import Engine
from permformula.engine.threads import one_blas_thread
from permformula.errors import FormulaError
from permformula.language.spec import FollowUp, Spec
from permformula.plan.planner import plan
from permformula.plan.power import simulation
from permformula.results import display
from permformula.results.explanation import explained
from permformula.results.follow_up import confint
from permformula.results.outcome import outcome
from permformula.results.power import Power as Power
from permformula.results.power import described, power
from permformula.results.result import Result


class Plan:
    """A formula that has been checked against its data. Print it to read what it will do."""

    def __init__(self, formula: str, spec: Spec, scope: Scope, draws: Any = None) -> None:
        self.formula, self._spec, self._scope = formula, spec, scope
        with self._blas:
            if spec.infers:
                self._analyses = plan(spec, scope, _as_draws(draws))
            else:
                self._analyses = values.prepared(spec, scope)
            step = spec.steps.get("power")
            self._simulation = step and simulation(self._analyses, step, scope)

    @property
    def _blas(self) -> AbstractContextManager[None]:
        """Models and users' functions call BLAS anywhere; the rest need not pay for the switch."""
        if self._spec.model or self._spec.models or self._scope.env:
            return one_blas_thread
        return nullcontext()

    def run(
        self,
        *,
        rng: Any = None,
        draws: Any = None,
        workers: int | Executor | None = None,
        progress: bool | None = None,
    ) -> Any:
        """The arguments are those of `permformula.run`."""
        if draws is not None:
            return Plan(self.formula, self._spec, self._scope, draws).run(
                rng=rng, workers=workers, progress=progress
            )
        if not (
            workers is None
            or isinstance(workers, Executor)
            or (isinstance(workers, int | np.integer) and workers >= 1)
        ):
            raise FormulaError(
                f"workers= is a number of threads, 1 or more, or an executor; not {workers!r}."
            )
        seed = _seed(rng)
        key = int.from_bytes(hashlib.sha256(hex(seed).encode()).digest()[:8], "little") >> 1
        engine = Engine(key, workers, progress)
        with self._blas, np.errstate(all="ignore"):
            if self._simulation:
                return power(self.formula, seed, self._simulation, engine)
            if not self._spec.infers:
                return values.value(self._analyses[0], self._scope, engine.key)
            return Result(self.formula, seed, outcome(self._analyses, engine))

    def __repr__(self) -> str:
        if self._simulation:
            return display.text(described(self.formula, self._simulation))
        return explained(self.formula, self._analyses)


def scope_of(data: Any, env: Mapping[str, Any] | None, formula: str = "") -> Scope:
    if env is not None and not (
        isinstance(env, Mapping) and all(isinstance(name, str) for name in env)
    ):
        raise FormulaError(
            "env= must be a dict from names to values.", 'For example: env={"mu0": 98.6}.'
        )
    table = None if data is None else table_for(data, formula, env or {})
    return Scope(table, dict(env or {}), table)


def follow_up(line: FollowUp, data: Any, env: Mapping[str, Any] | None) -> pd.DataFrame:
    scope = scope_of(None, env)
    earlier = scope.env.get(line.result.label, data) if line.result else data
    if not isinstance(earlier, Result):
        raise line.step.call.error(
            "confint() takes an earlier result.",
            'Write boot = pf.run("do(1000) * ...", data), and then pf.run("confint(boot)", boot).',
        )
    with one_blas_thread:
        return confint(line, earlier._outcome, scope)


def _seed(rng: Any) -> int:
    """A whole number that repeats the run, whatever kind of generator was given."""
    if rng is None:
        return secrets.randbits(32)
    if isinstance(rng, int | np.integer) and rng >= 0:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError) as error:
        raise FormulaError(
            f"rng= takes a whole number, 0 or more, or a NumPy generator; not {rng!r}."
        ) from error


def _as_draws(draws: Any) -> Array | None:
    if draws is None:
        return None
    try:
        draws = np.array(draws)
    except ValueError:  # rows of different lengths
        draws = np.empty(0)
    if draws.ndim != 2 or draws.dtype.kind not in "iu" or not draws.size:
        raise FormulaError("draws= must be a table of whole numbers, with a row for each resample.")
    return draws
