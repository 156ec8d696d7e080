"""Histograms, frequency polygons and dot plots: one set of bins for every group and panel."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from permformula import limits
from permformula.arrays import Array
from permformula.errors import FormulaError
from permformula.results.bins import abreast, grid_step


def edges(values: Array, settings: dict[str, Any]) -> Array:
    if isinstance(breaks := settings.get("breaks"), list):
        return np.unique(breaks)
    low, high = values.min(), values.max()
    span, width = high - low, settings.get("binwidth")
    centre, boundary = settings.get("center"), settings.get("boundary")
    if width is None:
        bins = settings.get("bins", 25) or np.ceil(1.5 * np.log2(len(values)) + 1)
        width = span / max(bins - 1, 1) or 1
        if step := span and grid_step(values, span):
            # Each bar takes as many points of the grid, or some would stand out for no reason.
            width = step * max(round(width / step), 1)
            boundary = low - step / 2 if centre is None and boundary is None else boundary
        elif settings.get("pretty"):
            choices = 10 ** np.floor(np.log10(width)) * np.array([1, 2, 5, 10])
            width, boundary = choices[np.argmin(np.abs(np.log(choices / width)))], 0
    if not 0 < width < np.inf or span / width > 50 * limits.PLOT_PARTS:
        raise FormulaError(f"Bins of width {width:g} cannot cover values from {low:g} to {high:g}.")
    boundary = (centre or 0) - width / 2 if boundary is None else boundary
    first = np.floor((low - boundary) / width + 1e-7)
    last = max(np.ceil((high - boundary) / width - 1e-7), first + 1)
    return boundary + width * np.arange(first, last + 1)


def binned(table: pd.DataFrame, settings: dict[str, Any]) -> tuple[pd.DataFrame, list[str]]:
    """Each row with the ends of its bin, which holds its right end; and the panels' columns."""
    table = table[np.isfinite(table["x"])]
    if table.empty:
        raise FormulaError("There are no values to draw.")
    ends = edges(table["x"].to_numpy(float), settings)
    table = table[table["x"].between(ends[0] - 1e-7 * np.ptp(ends), ends[-1] + 1e-7 * np.ptp(ends))]
    nudge = np.diff(ends).min() * (1e-7 if settings.get("closed") == "left" else -1e-7)
    slots = np.searchsorted(ends[1:-1], table["x"] + nudge)
    panels = [name for name in table if name[-1].isdigit()]
    return table.assign(xmin=ends[slots], xmax=ends[slots + 1], every=0), [*panels, "every"]


def bars(table: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    """With `ymin` and `ymax`: groups are stacked, the last level lowest."""
    rows, panels = binned(table, settings)
    groups = [name for name in ("fill", "color", "group") if name in rows]
    found = rows.groupby([*panels, "xmin", "xmax", *groups], observed=True, dropna=False).size()
    found = found.reset_index(name="y").iloc[::-1]
    kind = settings.get("height.as", "count")
    if kind != "count":
        # A cut-off colours parts of one distribution, so the parts share its area.
        is_whole = settings.get("shares_area") or _are_apart(rows, groups)
        totals = found.groupby(
            panels if is_whole else [*panels, *groups], observed=True, dropna=False
        )["y"].transform("sum")
        found["y"] = (
            found["y"]
            / totals
            * (100 if kind == "percent" else 1 / (found["xmax"] - found["xmin"]))
        )
    found["ymax"] = found["y"]
    if settings.get("position", "stack") == "stack":
        found["ymax"] = found.groupby([*panels, "xmin"], observed=True, dropna=False)["y"].cumsum()
    return found.assign(ymin=found["ymax"] - found["y"]).drop(columns="every")


def _are_apart(rows: pd.DataFrame, groups: list[str]) -> bool:
    """Whether, along x, the colour changes no more than twice."""
    return (
        bool(groups)
        and int(np.count_nonzero(np.diff(pd.factorize(rows.sort_values("x")[groups[0]])[0]))) <= 2
    )


def polygon(table: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    found = bars(table, settings | {"position": "identity", "shares_area": False})
    keys = [name for name in found if name not in ("xmin", "xmax", "y", "ymin", "ymax")]
    width, middles = found["xmax"] - found["xmin"], (found["xmin"] + found["xmax"]) / 2
    # Beside each bar stands a zero, unless another bar does.
    parts = [
        found.assign(x=middles + side * width, y=found["y"] * (not side)) for side in (0, -1, 1)
    ]
    points = pd.concat(parts, ignore_index=True)
    points["slot"] = np.rint((points["x"] - middles.min()) / width.min() * 2)
    return points.drop_duplicates([*keys, "slot"])[[*keys, "x", "y"]]


def dots(table: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    """One for each value. `attrs` has the size that suits them."""
    rows, panels = binned(table, settings)
    rows = rows.sort_values(
        [name for name in ("color", "fill", "x") if name in rows], ascending=False
    )
    places = rows.groupby([*panels, "xmin"], observed=True, dropna=False).cumcount().to_numpy()
    width = rows["xmax"] - rows["xmin"]
    tallest, stacks = places.max() + 1, np.ptp(rows["xmin"]) / width.min() + 1
    aside, heights, across = abreast(places, tallest, stacks)
    found = rows.assign(x=rows["xmin"] + (0.5 + aside) * width, y=heights)
    found = found.drop(columns=["xmin", "xmax", "every"])
    found.attrs["size"] = np.clip(130 / max(tallest / across, stacks * across / 1.5), 1.6, 5)
    return found
