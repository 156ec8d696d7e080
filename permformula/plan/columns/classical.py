"""The textbook test that goes with a plain summary; t, F and the like bring their own."""

from __future__ import annotations

from permformula.arrays import Array
from permformula.language.syntax import Expr, as_call, unbracketed
from permformula.plan.columns.setup import Setup
from permformula.plan.columns.study import Study
from permformula.statistics import comparisons
from permformula.statistics.classical import binomial_tails
from permformula.statistics.quantity import Classical, Quantity


def plain_summary(study: Study) -> str:
    """The summary's name, where the statistic is just that or its difference between groups."""
    expr: Expr = unbracketed(study.context.spec.statistic)
    if outer := as_call(expr, "diff", ".gap"):
        expr = outer.args[0].children[0] if as_call(outer.args[0], "each") else outer.args[0]
    leaf = study.leaves[0]
    return (
        leaf.call.function
        if expr is leaf.call and leaf.statistic and not leaf.options.get("trim")
        else ""
    )


def classical_test(study: Study, setup: Setup, quantity: Quantity) -> Classical | None:
    name, groups = plain_summary(study), setup.sample.groups
    if name not in ("mean", "prop") or not study.context.settings.test:
        return quantity.classical
    null, ranked = (
        study.context.settings.test.null or 0.0,
        as_call(study.leaves[0].columns[0], "rank"),
    )

    def test() -> tuple[str, Array]:
        inputs = setup.inputs()
        if setup.shares is not None:
            counts = setup.sample.sampler.units.cases
            return "exact binomial test", binomial_tails(counts[1], counts.sum(), setup.shares[1])
        if groups > 1 and (name == "prop" or ranked):
            names = (
                ("z test, with no continuity correction", "chi-square test")
                if name == "prop"
                else ("Wilcoxon z test", "Kruskal-Wallis test")
            )
            return names[groups > 2], comparisons.score_tails(
                inputs, setup.cases, setup.cases - bool(ranked)
            )
        mu = null * (study.context.scheme.name != "shuffle")  # a shuffle has taken it out already
        own = comparisons.f(inputs) if groups > 2 else comparisons.t(inputs, mu=mu)
        assert own.classical
        return own.classical()

    is_plain = name == "mean" or groups > 1 or setup.shares is not None
    return (
        test
        if is_plain
        and not (null and name == "prop" and setup.shares is None)
        and len(quantity.items) == 1
        else None
    )
