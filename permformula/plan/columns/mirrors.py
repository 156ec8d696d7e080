"""`flip()` and `swap()`: each row has other versions of itself, which are listed after it."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from permformula.arrays import Array
from permformula.data.expressions import evaluate, whole_column_calls
from permformula.data.scope import Scope
from permformula.language.syntax import Expr, Name, as_call, unbracketed
from permformula.plan.arrangement import Arrangement
from permformula.plan.columns.leaves import Leaf
from permformula.plan.columns.study import Piece, Study
from permformula.plan.columns.values import Values, read
from permformula.plan.context import Context
from permformula.plan.rows import Rows
from permformula.schemes.sample import Sample
from permformula.schemes.samplers import Choose, Flip, Given


def swapped_names(context: Context) -> list[str]:
    which = context.scheme.step.args["which"]
    names = [str(name) for name in evaluate(which, context.scope).shown()]
    for name in names:
        context.scope.lookup(Name(which.span, name))
    if not 2 <= len(set(names)) == len(names) <= 5:
        raise which.error(
            "swap() takes the names of 2 to 5 different columns.", 'Write c("a", "b").'
        )
    return names


def versions(
    study: Study, piece: Piece, used: Array | None, values: list[Values], about: float
) -> list[list[Values]]:
    """For each leaf, its values and then their other versions."""
    found = []
    for leaf, own in zip(study.leaves, values, strict=True):
        scope = study.scope_for(leaf.columns, used) or study.rows.scope
        reread = _other_versions(leaf, study.rows, scope)
        mirrored = replace(own, matrix=(1 if leaf.reads == "successes" else 2 * about) - own.matrix)
        found.append(
            [own, *([study.chosen(leaf, other, piece, used) for other in reread] or [mirrored])]
        )
    if any(np.isnan(own.matrix).any() for each in found for own in each):
        raise study.context.scheme.step.call.error(
            "Some rows lack a value to swap with.", "Leave them out with where()."
        )
    return found


def _other_versions(leaf: Leaf, rows: Rows, scope: Scope) -> list[Values]:
    """Those that have to be read from the table; none where the values can just be mirrored."""
    context = rows.context
    if context.scheme.name == "swap":
        names = [Name(leaf.call.span, name) for name in swapped_names(context)]
        orders = list(permutations(map(rows.column, names)))[1:]
        scopes = [
            replace(scope, stand_ins={n.key: c for n, c in zip(names, o, strict=True)})
            for o in orders
        ]
        _refuse_changing_wholes(leaf, scope, scopes)
        return [read(leaf, rows, swapped) for swapped in scopes]
    if leaf.reads in ("labels", "pairs"):
        raise leaf.call.error(
            "flip() changes the signs of one column of differences.",
            "Write mean(after - before) | flip().",
        )
    # `after > before` mirrors to `before > after`, so a tie counts for neither side.
    turned = tuple(filter(None, map(_turned, leaf.columns)))
    if leaf.reads != "successes" or len(turned) < len(leaf.columns):
        return []
    return [read(replace(leaf, columns=turned), rows, scope)]


def _refuse_changing_wholes(leaf: Leaf, scope: Scope, swapped: list[Scope]) -> None:
    """A row's versions cannot be listed if they depend on which other rows are swapped."""
    for call in whole_column_calls(leaf.columns, scope):
        if call.function == "length":  # no swap changes it
            continue
        given = {arg: evaluate(arg, scope) for arg in call.children}
        if not all(evaluate(arg, own).equals(given[arg]) for own in swapped for arg in given):
            raise call.error(
                "This depends on how all the other rows are swapped.",
                "Take it of something that a swap leaves as it is, as in rank(abs(b - a)).",
            )


def _turned(expr: Expr) -> Expr | None:
    comparison = as_call(unbracketed(expr), "<", ">", "<=", ">=")
    return replace(comparison, args=comparison.args[::-1]) if comparison else None


def with_versions(arrangement: Arrangement, versions: int) -> Sample:
    single, clusters = arrangement.sample, arrangement.unit_of_row
    units, stream = single.sampler.units, single.sampler.stream
    sampler = (
        single.sampler
        if isinstance(single.sampler, Given)
        else Flip(units, stream)
        if versions == 2
        else Choose(units, stream, versions)
    )
    if clusters is not None:
        clusters = np.concatenate([clusters, clusters + len(units)])
    return Sample(sampler, np.tile(single.labels, versions), 1, True, clusters)
