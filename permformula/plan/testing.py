"""The tests of all the analyses of a plan, which are one family."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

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
    options = analyses[0].question.test
    assert options
    trials, exacts = [own.trial for own in analyses], [own.exact for own in analyses]
    if options.adjustment in ALONG_SIGNALS:
        return test_signals(trials, exacts, list(map(signals, analyses)), options, engine)
    tested = test(trials, exacts, options, engine)
    if not options.stopping:
        return tested
    narrowed = partial(_rows, analyses)
    return continued(tested, trials, _is_drawn(analyses), narrowed, options, engine)


def check_floor(analyses: Sequence[Analysis], tested: Tested) -> None:
    question = analyses[0].question
    if question.test and question.test.adjusts_verdict and tested.adjusted is not None:
        refuse_too_few(tested, _is_drawn(analyses), question.scheme, question.test)


def _is_drawn(analyses: Sequence[Analysis]) -> Array:
    """For each row, whether its resamples are random."""
    return np.repeat([not own.exact for own in analyses], [own.size for own in analyses])


def _rows(analyses: Sequence[Analysis], at: int, rows: Array) -> Node:
    """These rows under the null hypothesis. The other responses cost nothing."""
    analysis = analyses[at]
    if len(rows) == len(analysis.trial.observed):
        return analysis.trial.null_node
    items = len(analysis.trial.observed) // len(analysis.columns)
    columns, places = np.unique(rows // items, return_inverse=True)
    if len(columns) < len(analysis.columns):
        analysis = replace(analysis, frame=analysis.frame.narrowed(columns))
    if items == 1:
        return analysis.trial.null_node
    wanted = places * items + rows % items
    return Node(lambda values: values[:, wanted], analysis.trial.null_node)
