"""The tests of all the analyses of a plan, which are one family."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from permformula.arrays import Array
from permformula.engine.graph import Node
from permformula.engine.runner import Engine
from permformula.inference.options import ALONG_SIGNALS
from permformula.inference.sequential import continued
from permformula.inference.testing import Tested, test, test_signals
from permformula.plan.analysis import Analysis
from permformula.plan.signals import signals
from permformula.plan.stopping import refuse_too_few


def tests_of(analyses: Sequence[Analysis], engine: Engine) -> Tested:
    question, options = analyses[0].question, analyses[0].question.test
    assert options
    trials, exacts = [own.trial for own in analyses], [own.exact for own in analyses]
    if options.adjustment in ALONG_SIGNALS:
        return test_signals(trials, exacts, list(map(signals, analyses)), options, engine)
    tested = test(trials, exacts, options, engine)
    if not options.stopping and not options.adjusts_verdict:
        return tested
    is_drawn = np.repeat([not own for own in exacts], [len(own.observed) for own in trials])
    if options.stopping:
        tested = continued(
            tested, trials, is_drawn, lambda at, rows: _rows(analyses[at], rows), options, engine
        )
    if question.scheme.makes_null:
        refuse_too_few(tested, is_drawn, question.scheme, options)
    return tested


def _rows(analysis: Analysis, rows: Array) -> Node:
    """These rows under the null hypothesis. The other responses cost nothing."""
    if len(rows) == len(analysis.trial.observed):
        return analysis.trial.null_node
    items = len(analysis.trial.observed) // len(analysis.columns)
    columns, at = np.unique(rows // items, return_inverse=True)
    if len(columns) < len(analysis.columns):
        analysis = replace(analysis, frame=analysis.frame.narrowed(columns))
    if items == 1:
        return analysis.trial.null_node
    wanted = at * items + rows % items
    return Node(lambda values: values[:, wanted], analysis.trial.null_node)
