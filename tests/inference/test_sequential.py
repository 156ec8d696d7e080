"""The stopping rule, on counts drawn from known p-values."""

import numpy as np
import pytest

from permformula.inference import options
from permformula.inference.adjust import by_formula, critical_pvalue
from permformula.inference.sequential import Stopped, run_until_settled
from permformula.inference.tails import Tails


def settled(truth, first, stopping, seed=0, **asked):
    rng, none = np.random.default_rng(seed), np.zeros(len(truth))

    def count(rows, _, size):
        return np.array([rng.binomial(size, truth[rows]), none[rows], none[rows]])

    counts = count(np.arange(len(truth)), 0, first)
    start = Stopped(counts, np.full(len(truth), first), (counts[0] + 1) / (first + 1), none > 0)
    tails = Tails(none, none, none > 0, none, False, "greater")
    return run_until_settled(tails, start, count, stopping, options.TestOptions(**asked))


@pytest.mark.parametrize("stopping", [options.Stopping(), options.Stopping(risk=1e-4, enough=2000)])
def test_the_p_value_is_valid_at_every_level(stopping):
    truth = (np.arange(100_000) + 0.5) / 1_000_000  # the lowest tenth of a uniform distribution
    pvalues = np.sort(settled(truth, 250, stopping).pvalue)
    levels = np.unique(pvalues[pvalues < 0.06])
    shares = pvalues.searchsorted(levels, "right") / 1_000_000
    assert (shares < levels + 3 * np.sqrt(levels / 1_000_000)).all()
    assert np.mean(pvalues < 0.05) / 10 > 0.048


def test_a_sure_verdict_is_the_true_one():
    truth = np.random.default_rng(1).uniform(0, 0.15, 3000)
    last = settled(truth, 250, options.Stopping(enough=10_000, risk=0.001, overall=True))
    assert ((last.pvalue < 0.05) != (truth < 0.05))[last.is_sure].mean() <= 0.001
    assert last.is_sure[np.abs(truth - 0.05) > 0.004].all()
    assert np.median(last.drawn) < 5000


@pytest.mark.parametrize("method", ["fdr", "holm", "bonferroni"])
def test_effort_goes_to_the_open_rows(method):
    truth = np.append(np.full(15, 1e-9), np.random.default_rng(2).uniform(0.001, 1, 5000))
    last = settled(truth, 1000, options.Stopping(), adjustment=method, adjusts_verdict=True)
    assert np.flatnonzero(by_formula(last.pvalue, method) < 0.05).tolist() == list(range(15))
    assert last.drawn[15:].mean() < 1500


def test_many_modest_p_values_are_found_together():
    truth = np.append(np.full(200, 4e-4), np.random.default_rng(2).uniform(0, 1, 9800))
    last = settled(truth, 1000, options.Stopping(), adjustment="fdr", adjusts_verdict=True)
    assert (by_formula(last.pvalue, "fdr")[:200] < 0.05).all()


@pytest.mark.parametrize("method", ["fdr", "holm", "bonferroni"])
def test_the_critical_p_value_gives_the_adjusted_verdicts(method):
    rng = np.random.default_rng(3)
    for power in np.arange(200) % 20 + 1:
        p = rng.random(8) ** power
        assert ((p < critical_pvalue(p, method, 0.05)) == (by_formula(p, method) < 0.05)).all()
