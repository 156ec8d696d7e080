"""How many resamples a test gets, where that depends on what they show."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from permformula import limits
from permformula.arrays import Array
from permformula.data.scope import Scope
from permformula.errors import counted
from permformula.inference.options import BY_FORMULA, Stopping, TestOptions
from permformula.inference.tails import merge
from permformula.inference.testing import KEPT, Tested
from permformula.language.spec import Spec
from permformula.plan import options
from permformula.plan.schemes.base import Scheme

SURE = Stopping(enough=10_000, risk=0.001, overall=True)
FIRST_WHEN_SURE, FIRST_OF_MANY = 250, 1000  # resamples at the first look


def with_stopping(
    spec: Spec, scheme: Scheme, test: TestOptions, columns: int, scope: Scope
) -> tuple[Scheme, TestOptions]:
    """The scheme then has the resamples of the first look."""
    is_counted = "n" in scheme.step.args or scheme.given is not None
    if not (until := scheme.step.args.get("until")):
        is_search = test.adjusts_verdict and test.adjustment in BY_FORMULA
        if is_counted or not is_search or not scheme.makes_null:
            return scheme, test
        if columns * scheme.resamples > KEPT and "confint" not in spec.steps:
            scheme = replace(scheme, resamples=FIRST_OF_MANY)
        return scheme, replace(test, stopping=Stopping())
    options.choice(until, scope, "until", ["sure"])
    if scheme.exact == "always" or scheme.given is not None:
        raise until.error("These resamples are all given, so until= has no say.", "Remove it.")
    if "confint" in spec.steps:
        raise until.error(
            "until= stops at a verdict, which is too soon for an interval.",
            f"Give a number, as in {scheme.verb}(10000).",
        )
    if test.adjustment not in BY_FORMULA:
        if "adjust" in spec.steps and "method" in spec.steps["adjust"].args:
            raise until.error(
                "With until=, each row stops on its own, but this adjustment needs them together.",
                f'Give a number, as in {scheme.verb}(10000), or write adjust("holm").',
            )
        test = replace(test, adjustment="holm")
    most = scheme.resamples if is_counted else limits.RESAMPLES
    scheme = replace(scheme, resamples=min(FIRST_WHEN_SURE, most))
    return scheme, replace(test, stopping=replace(SURE, most=most))


def refuse_too_few(tested: Tested, is_drawn: Array, scheme: Scheme, test: TestOptions) -> None:
    """Where nothing is found only because no p-value can be small enough, say how many it takes."""
    assert tested.adjusted is not None
    if test.adjustment not in BY_FORMULA or (tested.adjusted < test.alpha).any():
        return
    drawn = np.where(is_drawn, np.array(tested.resamples, object), 0).astype(float)
    # A p-value that is read off an interval has counted nothing, and doubles its smaller tail.
    doubled = merge(tested.tails).doubled if tested.extreme else test.alternative == "two-sided"
    floors = (1 + doubled) / (drawn + 1)
    at_floor = is_drawn & np.isclose(tested.pvalue, floors, rtol=1e-3, atol=0)
    if not at_floor.any():
        return
    tests = int(np.sum(tested.pvalue >= 0))
    needed = math.ceil(round((floors * (drawn + 1))[at_floor].max() * tests / test.alpha, 6))
    fix = "Test by shuffle() or flip() with no number"
    if scheme.makes_null:
        fix = "Leave the number out"
    fix += ", and each row gets as many as its verdict needs."
    if needed <= limits.RESAMPLES:
        fix += f" Or write {scheme.verb}({needed})."
    raise scheme.call.error(
        f"{drawn[at_floor].max():,.0f} {scheme.noun} are too few for {counted(tests, 'test')}: "
        f"{counted(int(at_floor.sum()), 'row')} had none as extreme, and still no p-value is small "
        "enough to survive the adjustment.",
        fix,
    )
