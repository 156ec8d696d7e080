"""`simulate()`: cases drawn afresh, under stated shares."""

from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.errors import counted, listing
from permformula.language.syntax import Expr, as_call
from permformula.plan.columns.study import Study
from permformula.plan.columns.values import Values
from permformula.plan.context import Context
from permformula.plan.settings import numbers
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Units
from permformula.schemes.tables import Multinomial


def simulated(
    study: Study, values: Values, counts: Array | None, stream: int
) -> tuple[Sample, Values, Array]:
    """A sample with one row for each level, the values of those rows, and their shares."""
    context, leaf = study.context, study.leaves[0]
    stated = context.scheme.arg("p") or leaf.call.keywords.get("p")
    codes, labels = values.matrix[0].astype(np.int64), values.labels
    if labels is None:
        shares, levels = _chance(stated, context), 2
    else:
        given = numbers(stated, context.scope, "p") if stated else ()
        if len(given) != len(labels.levels):
            # A category stays if any row names it: with a count of 0, or in another level of by().
            named = study.values[0].matrix[0][study.rows.spelled(study.rows.kept)]
            used = np.isin(np.arange(len(labels.levels)), np.append(named, codes))
            labels, codes = labels.with_levels(np.flatnonzero(used)), used.cumsum()[codes] - 1
        shares, levels = _shares(stated, given, labels.levels), len(labels.levels)
    tallies = np.bincount(codes, counts, levels).astype(np.int64)
    units = Units(np.zeros(levels, np.int8), counts=tallies)
    sample = Sample(Multinomial(units, stream, shares[None]), units.labels, 1, mixes=True)
    return sample, replace(values, matrix=np.arange(float(levels))[None], labels=labels), shares


def _chance(stated: Expr | None, context: Context) -> Array:
    null = context.settings.test.null if context.settings.test else None
    given = numbers(stated, context.scope, "p") if stated else (0.5 if null is None else null,)
    place = stated or context.scheme.step.call
    if len(given) != 1 or not 0 <= given[0] <= 1:
        raise place.error(
            "The chance of a success must be one number from 0 to 1.", "For 30%, write 0.3."
        )
    if null not in (None, given[0]):
        raise place.error("p= and test(null=) state different chances.", "Keep p= only.")
    return np.array([1 - given[0], given[0]])


def _shares(stated: Expr | None, given: tuple[float, ...], levels: tuple[str, ...]) -> Array:
    if not stated:
        return np.full(len(levels), 1 / len(levels))
    named = list(typed.keywords) if (typed := as_call(stated, "c")) and not typed.args else []
    if len(given) != len(levels) or (named and set(named) != set(levels)):
        cause = (
            f"p needs a share for each of the {counted(len(levels), 'level')}: {listing(levels)}."
        )
        raise stated.error(cause, "Write, for example, p=c(0.5, 0.25, 0.25).")
    if min(given) <= 0 or abs(sum(given) - 1) > 1e-6:
        cause = f"The shares must each be above 0 and add up to 1; these add up to {sum(given):g}."
        raise stated.error(cause, "Ratios can be divided by their sum: p=c(9, 3, 3, 1) / 16.")
    return np.array([given[named.index(level)] for level in levels] if named else given) / sum(
        given
    )
