"""What a result says about having had enough resamples, or too few."""

from __future__ import annotations

import numpy as np

from permformula.errors import big, counted, listing
from permformula.inference.options import BY_FORMULA
from permformula.results.explanation import noun
from permformula.results.numbers import percent
from permformula.results.outcome import Outcome


def stopping_notes(outcome: Outcome) -> list[str]:
    tested, options, name = outcome.tested, outcome.question.test, noun(outcome.question)
    if not tested or not options:
        return []
    if all(own.exact for own in outcome.live):
        return _too_few_arrangements(outcome)
    if tested.is_sure is None or not options.stopping:
        return []
    counts, notes = outcome.columns["resamples"][outcome.columns["pvalue"] >= 0].tolist(), []
    if min(counts) < max(counts):
        notes.append(
            f"Each row got the {name} that its verdict needed: {min(counts):,} to {max(counts):,}."
        )
    if not options.stopping.overall:
        return notes
    notes += _adjusted_too_soon(outcome)
    unsure = np.flatnonzero(~outcome.by_row(tested.is_sure, True))
    if not len(unsure):
        risk = percent(options.stopping.risk)
        return [
            *notes,
            f"It stopped when sure. The risk that more {name} would decide otherwise "
            f"is under {risk}.",
        ]
    which = (
        f" for {listing(outcome.terms[row] for row in unsure)}" if len(outcome.terms) > 1 else ""
    )
    why = "the p-value is too near the level to tell"
    if max(outcome.columns["extreme"][unsure].tolist()) < options.stopping.enough:
        why = f"that takes more than {options.stopping.most:,} {name}"
    return [*notes, f"The verdict is not sure{which}: {why}."]


def _adjusted_too_soon(outcome: Outcome) -> list[str]:
    """A row that is rejected early keeps a p-value that may be far above its true one."""
    options, columns = outcome.question.test, outcome.columns
    assert options
    if options.adjusts_verdict or "pvalue_adjusted" not in columns:
        return []
    if not (columns["reject"] & (columns["pvalue_adjusted"] >= options.alpha)).any():
        return []
    return [
        "Rows stopped at their unadjusted verdicts, so the adjusted p-values may be much too "
        "large. With adjust(), they get as many as the adjusted verdicts need."
    ]


def _too_few_arrangements(outcome: Outcome) -> list[str]:
    """Where the design itself leaves no p-value small enough to survive an adjustment."""
    options, columns = outcome.question.test, outcome.columns
    assert options
    is_search = options.adjusts_verdict and options.adjustment in BY_FORMULA
    tests, most = int(np.sum(columns["pvalue"] >= 0)), max(columns["resamples"].tolist())
    if not is_search or columns["reject"].any() or tests < 2 or most > tests / options.alpha:
        return []
    return [
        f"With only {big(most)} arrangements, no row could stand out alone among "
        f"{counted(tests, 'test')}, however large its effect. That takes more rows."
    ]
