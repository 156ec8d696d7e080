"""A plan in words."""

from __future__ import annotations

from decimal import Decimal

from permformula.arrays import Array
from permformula.language.syntax import Expr
from permformula.plan.settings import Scheme
from permformula.records import record


@record
class Story:
    measured: str  # "mean of weight: trt minus ctrl"
    redrawn: str = ""  # what happens in one resample
    null: str = ""
    finding: str = ""  # what a small p-value is evidence of
    groups: tuple[tuple[str, int], ...] = ()
    notes: tuple[str, ...] = ()
    picture: tuple[Expr | None, Expr | None] = (
        None,
        None,
    )  # the columns to draw the data by: across, and up
    is_classical: bool = True  # whether the classical test answers the same question


def big(count: int | Decimal) -> str:
    if count < 10_000:
        return str(count)
    return f"{count:,}" if count < 10**15 else f"about {Decimal(count):.3g}".replace("e+", "e")


def sized(names: tuple[str, ...], sizes: Array) -> tuple[tuple[str, int], ...]:
    return tuple(zip(names, sizes.tolist(), strict=True)) if any(names) else ()


def restrictions(scheme: Scheme) -> str:
    within, cluster = scheme.arg("within"), scheme.arg("cluster")
    words = f", keeping the rows of each {cluster.label} together" if cluster else ""
    words += f", in runs of {scheme.block} neighbouring rows" if scheme.block else ""
    return words + (f", within each {within.label}" if within else "")


def rows_redrawn(scheme: Scheme, grouped: bool) -> str:
    """For the schemes that draw whole rows."""
    if scheme.name == "jackknife":
        cluster = scheme.arg("cluster")
        return f"each {cluster.label if cluster else 'row'} is left out in turn"
    how = "without" if scheme.name == "sample" else "with"
    words = f"{f'{scheme.size:,} ' if scheme.size else ''}rows are drawn {how} replacement"
    return words + ", each group keeping its size" * grouped + restrictions(scheme)
