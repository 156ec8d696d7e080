"""The clusters of a signal: as a table, and in words."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from permformula.arrays import Array
from permformula.errors import counted
from permformula.inference.clusters import ClusterMass, Signal
from permformula.plan.signals import signals
from permformula.records import record
from permformula.results.display import Report
from permformula.results.explanation import how_many
from permformula.results.numbers import percent, shown, shown_p
from permformula.results.outcome import Outcome

MOST_SHOWN = 12


@record
class Trace:
    """One signal of a result, with the p-values of its columns."""

    name: str
    signal: Signal
    pvalues: Array  # within this signal
    adjusted: Array  # for the other signals too


@record
class Cluster:
    columns: Array
    mass: float
    pvalue: float
    adjusted: float


def traces(outcome: Outcome) -> list[Trace]:
    tested, found, start = outcome.tested, [], 0
    assert tested and tested.in_signal is not None and tested.adjusted is not None
    for analysis in outcome.live:
        for at, (item, signal) in enumerate(zip(analysis.items, signals(analysis), strict=True)):
            rows = slice(start + at, start + analysis.size, len(analysis.items))
            name = ": ".join(filter(None, (analysis.place.level, item)))
            found.append(Trace(name, signal, tested.in_signal[rows], tested.adjusted[rows]))
        start += analysis.size
    return found


def clusters_of(trace: Trace, alpha: float) -> list[Cluster]:
    """TFCE has no threshold, so its clusters are the significant columns that are neighbours."""
    signal = trace.signal
    if not isinstance(signal, ClusterMass):
        kept = np.where(trace.adjusted < alpha, signal.observed, signal.centre)
        signal = ClusterMass(kept, 0 * signal.room, signal.centre, signal.side, signal.adjacency, 0)
    return [
        Cluster(columns, mass, trace.pvalues[columns].min(), trace.adjusted[columns].min())
        for columns, mass in signal.clusters()
    ]


def cluster_table(outcome: Outcome) -> pd.DataFrame:
    options, names, each = outcome.question.test, outcome.question.statistic.names, traces(outcome)
    assert options
    rows = []
    for trace in each:
        for own in clusters_of(trace, options.alpha):
            columns = tuple(names[column] for column in own.columns)
            where = trace.name, columns[0], columns[-1], len(columns)
            verdict = own.pvalue, own.adjusted, own.adjusted < options.alpha
            rows.append((*where, own.mass, *verdict, columns))
    headings = ["signal", "first", "last", "size", "mass", "pvalue", "pvalue_adjusted", "reject"]
    table = pd.DataFrame(rows, columns=[*headings, "columns"]).astype({"reject": bool})
    return table if len(each) > 1 else table.drop(columns=["signal", "pvalue_adjusted"])


def with_clusters(outcome: Outcome, report: Report) -> Report:
    question = outcome.question
    table = cluster_table(outcome)
    each = traces(outcome)
    options, first = question.test, outcome.live[0]
    assert options
    found, level = int(table.reject.sum()), f"at the {percent(options.alpha)} level"
    columns = counted(len(question.statistic.names), "column")
    near = "in the table's order" if options.adjacency is None else "joined by the adjacency"
    every = how_many(question, outcome.source(first)[1], bool(first.exact))
    largest = f"the largest in each of {every}"
    lines, notes = [*report.lines, ("Signal", f"{columns}, {near}")], list(report.notes)
    if masses := [own.signal for own in each if isinstance(own.signal, ClusterMass)]:
        cuts = " or ".join(dict.fromkeys(shown(own.threshold, 3) for own in masses))
        lines += [
            ("Clusters", f"neighbours of one sign past {cuts}; the mass is their sum"),
            ("p-values", f"each cluster's mass against {largest}"),
        ]
        verdict = f"{found} of {counted(len(table), 'cluster')} significant {level}"
        if not len(table):
            verdict = "no column passes the threshold"
    else:
        lines += [
            ("Clusters", "neighbours that are significant after threshold-free enhancement"),
            ("p-values", f"each column's score against {largest}; a cluster shows its smallest"),
        ]
        verdict = f"{counted(found, 'cluster')} significant {level}"
    if found:
        verdict += ": reject the null hypothesis"
        notes.append("A cluster shows that there is an effect, but not where it starts or ends.")
    else:
        verdict += ": do not reject the null hypothesis"
    if len(each) > 1:
        notes.append(f"The verdicts are adjusted for {len(each)} signals (Bonferroni).")
    if len(table) > MOST_SHOWN:
        notes.append(f"These are the {MOST_SHOWN} strongest of {len(table):,}; .clusters has all.")
        table = table.loc[table.mass.abs().nlargest(MOST_SHOWN).index].sort_index()
    cells = _cells(table, options.alpha) if len(table) else {}
    return replace(report, lines=[*lines, ("Verdict", verdict)], table=cells, notes=notes)


def _cells(table: pd.DataFrame, alpha: float) -> dict[str, list[str]]:
    places = [
        a if a == b else f"{a} to {b}" for a, b in zip(table["first"], table["last"], strict=True)
    ]
    if "signal" in table:
        places = [f"{name}: {own}" for name, own in zip(table.signal, places, strict=True)]
    cells = {
        "": places,
        "columns": [f"{size:,}" for size in table["size"]],
        "mass": list(map(shown, table.mass)),
        "p-value": [shown_p(p, alpha) for p in table.pvalue],
    }
    if "pvalue_adjusted" in table:
        cells["adjusted"] = [shown_p(p, alpha) for p in table.pvalue_adjusted]
    return cells | {"verdict": ["reject" if own else "do not reject" for own in table.reject]}
