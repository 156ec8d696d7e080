"""The robust covariance of each refit, from its own residuals and leverages."""

from __future__ import annotations

import numpy as np

from permformula.arrays import Array
from permformula.engine.jit import summing_kernel
from permformula.engine.threads import one_blas_thread
from permformula.records import record
from permformula.statistics.regression.clusters import Clusters
from permformula.statistics.regression.designs import Designs
from permformula.statistics.regression.solving import add_cluster_changes


@summing_kernel
def _square_left_out(
    residuals: Array,
    variances: Array,
    counts: Array,
    outside: Array,
    forms: Array,
    lone: Array,
    found: Array,
) -> None:
    """`forms` become HC3's squares. `lone` gets the cases that decide their own fit."""
    for b in range(len(found)):
        drawn, variance = counts[b % len(counts)], variances[b % len(variances)]
        residual, form, absorbed, total = residuals[b], forms[b], outside[b % len(outside)], 0.0
        for i in range(len(drawn)):
            free = drawn[i] * (1 - absorbed[i])
            left = free - form[i] * variance[i]  # the count times 1 minus the leverage
            score = residual[i] * (left > 1e-10) / max(left, 1e-10)
            form[i], lone[b, i] = drawn[i] * score * score, free * (left <= 1e-10)
            total += lone[b, i]
        found[b] = total


@record
class Residuals:
    """Of one response's fits. One entry of `variances` or `counts` may serve every resample."""

    designs: Designs
    inverses: Array  # of the information
    residuals: Array  # resamples by cases, times their weights
    variances: Array
    counts: Array

    def hc3(self, absorbed: Array) -> tuple[Array, Array]:
        """The covariance, and the directions that one case decides. `absorbed` is a leverage."""
        designs, inverses = self.designs, self.inverses
        squares, found = designs.forms(inverses), np.empty(len(inverses))
        alone = np.empty(squares.shape)
        _square_left_out(
            self.residuals, self.variances, self.counts, absorbed, squares, alone, found
        )
        lone, which = np.zeros(inverses.shape), np.flatnonzero(found > 1e-6)
        with one_blas_thread:
            if len(which):
                own = inverses[which]
                lone[which] = own @ designs.of(which).gram(alone[which]) @ own
            return inverses @ designs.gram(squares) @ inverses, lone

    def by_cluster(
        self, clusters: Clusters, labels: Array | None, is_jackknife: bool
    ) -> tuple[Array, Array, Array]:
        """The same for CR3, or CR0; and the number of clusters.

        `labels` are each resample's own, where its cases are not the data's.
        """
        parts = [self.designs.whole, self.residuals, self.variances, self.counts]
        if labels is None:
            *parts, labels = map(clusters.together, [*parts, clusters.codes[None]])
        matrices = self.designs.gram(self.variances) if is_jackknife else self.inverses
        shape = self.inverses.shape
        out = np.zeros(shape), np.zeros(shape), np.zeros(shape[0])
        add_cluster_changes(
            *parts,
            np.require(labels, np.int64, ["C", "W"]),
            np.ascontiguousarray(matrices),
            is_jackknife,
            *out,
        )
        return out
