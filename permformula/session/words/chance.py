"""Drawing from data, and tossing coins. Under `do`, most of this runs on the kernels instead."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from permformula.arrays import Array
from permformula.data.column import numbers
from permformula.errors import FormulaError
from permformula.language.syntax import Expr
from permformula.session.coercion import as_count, as_numbers, as_vector
from permformula.session.indexing import matrix_rows
from permformula.session.model import Model
from permformula.session.template import template
from permformula.session.values import (
    Formula,
    Frame,
    RList,
    Tosses,
    Vector,
    check_size,
    frame,
    joined,
    size_of,
    vector,
)
from permformula.session.vocabulary import Count, Dots, Site, word
from permformula.session.words.verbs import group_rows


@word("set.seed set.rseed", quiet=True, ignored="kind sample.kind")
def set_seed(site: Site, seed: int) -> None:
    site.interpreter.stream = np.random.default_rng(seed % 2**64)


def _drawn(site: Site, count: int, size: int, again: bool, chances: Array | None = None) -> Array:
    if (held := site.interpreter.held_still) is not None and size == count and chances is None:
        held.add("resample" if again else "shuffle")
        return np.arange(count)
    if size > count and (not again or not count):
        raise FormulaError(
            f"{size:,} cannot be drawn from {count:,} without putting them back.",
            "Add replace = TRUE, or use resample().",
        )
    if chances is None:
        if again and count:
            return site.rng.integers(count, size=size)
        return site.rng.choice(count, size, False)
    if len(chances) != count or not (chances >= 0).all() or not 0 < chances.sum() < np.inf:
        raise FormulaError(f"prob needs a chance for each of the {count:,} values, 0 or more.")
    return site.rng.choice(count, size, again, chances / chances.sum())


@word("sample resample deal sample.int", ignored="invisibly.return drop.unused.levels")
def sample(
    site: Site,
    x: Any,
    size: Count | None = None,
    replace_: bool | None = None,
    prob: Array | None = None,
    groups: Expr | None = None,
    orig_ids: bool = True,
    shuffled: list[str] | None = None,
) -> Any:
    again = site.word == "resample" if replace_ is None else replace_
    if isinstance(x, Model):
        return x.redrawn_table(site)
    is_a_number = isinstance(x, Vector) and len(x) == 1 and x.column.kind == "number"
    if is_a_number and x.column.floats[0] >= 1:  # sample(6) draws from 1:6
        x = vector(np.arange(as_count(x)) + 1)
    if isinstance(x, Vector) and len(x.axes) == 2:
        rows = _drawn(site, x.shape[0], x.shape[0] if size is None else size, again, prob)
        return matrix_rows(x, rows, drop=True)
    x = x if isinstance(x, Frame | RList) else as_vector(x)
    count = x.length if isinstance(x, Frame) else len(x)
    if groups is None:
        rows = _drawn(site, count, count if size is None else size, again, prob)
    else:
        labels = as_vector(site.value(groups, x if isinstance(x, Frame) else None))
        if len(labels) != count or size not in (None, count) or prob is not None:
            raise groups.error("groups needs a label for each row, and no size or prob.")
        rows = np.arange(count)
        for own in group_rows(Frame({"g": labels.column}, count, groups=("g",))):
            rows[own] = own[_drawn(site, len(own), len(own), again)]
    if not isinstance(x, Frame):
        return x.take(rows)
    table = x.take(rows)
    columns = {n: table.column(n).take(site.rng.permutation(len(rows))) for n in shuffled or ()}
    if orig_ids:
        columns["orig.id"] = numbers(rows + 1)
    return table.holding({**table.columns, **columns})


@word("shuffle", ignored="orig.ids")
def shuffle(
    site: Site,
    x: Any,
    replace_: bool = False,
    prob: Array | None = None,
    groups: Expr | None = None,
) -> Any:
    return sample(site, x, None, replace_, prob, groups)


@word("sample_n slice_sample sample_frac")
def sample_rows(
    site: Site,
    tbl: Frame,
    size: float | None = None,
    replace_: bool = False,
    n: Count | None = None,
    prop: float | None = None,
) -> Frame:
    if site.word == "sample_frac":
        prop = 1 if size is None else size
    drawn = []
    for rows in group_rows(tbl):
        if prop is None:
            count = next(k for k in (n, size, 1) if k is not None)
        elif site.word == "sample_frac":  # which rounds, where slice_sample() rounds down
            count = round(prop * len(rows))
        else:
            count = prop * len(rows) + 1e-9
        check_size(count)
        drawn.append(rows[_drawn(site, len(rows), int(count), replace_)])
    return tbl.take(np.concatenate(drawn))


@word("rdata")
def random_data(site: Site, dots: Dots, replace_: bool = True) -> Any:
    own = template(site, dots)
    values = [own.evaluate(e) for e in (own.first, *(e for _, e in own.rest))]
    if own.formula:
        values[0] = own.evaluate(own.formula.args[-1])
    size, x = sorted(values, key=size_of)
    return sample(site, x, as_count(size), replace_)


@word("swap")
def swap(site: Site, data: Frame, which: Any) -> Frame:
    """Within each row, the values of these columns change places at random."""
    names = which.expr.names if isinstance(which, Formula) else as_vector(which).strings
    cells = np.arange(data.length * len(names)).reshape(len(names), -1)
    values = joined([data.column(name) for name in names])
    moved = map(values.take, site.rng.permuted(cells, axis=0))
    return data.holding({**data.columns, **dict(zip(names, moved, strict=True))})


@word("rflip nflip", ignored="quiet verbose")
def rflip(
    site: Site, n: Count = 1, prob: float = 0.5, summarize: bool = False, summarise: bool = False
) -> Any:
    if not 0 <= prob <= 1:
        raise FormulaError("prob is a chance, from 0 to 1.")
    if site.word == "nflip" or summarize or summarise:
        count = site.rng.binomial(n, prob)
        table = frame({"n": n, "heads": count, "tails": n - count, "prob": prob})
        return count if site.word == "nflip" else table
    heads = site.rng.random(n) < prob
    return Tosses(numbers(heads.sum()), heads=heads, chance=prob)


@word("rspin")
def rspin(site: Site, n: Count, probs: Array, labels: list[str] | None = None) -> Frame:
    counts = site.rng.multinomial(n, probs / probs.sum())
    return frame(dict(zip(labels or map(str, range(1, len(probs) + 1)), counts, strict=True)))


@word("rmultinom")
def rmultinom(site: Site, n: Count, size: int, prob: Vector) -> Vector:
    check_size(n * len(prob))
    counts = site.rng.multinomial(size, as_numbers(prob) / as_numbers(prob).sum(), n)
    own = site.apply("matrix", counts.ravel(), len(prob))
    return replace(own, axes=(replace(own.axes[0], labels=prob.names), own.axes[1]))


@word("jitter")
def jitter(site: Site, x: Array, factor: float = 1, amount: float | None = None) -> Array:
    gaps = np.diff(np.unique(x[np.isfinite(x)]))
    reach = amount or factor * (gaps.min() if len(gaps) else 0.1) / 5
    return x + site.rng.uniform(-reach, reach, len(x))
