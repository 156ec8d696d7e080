import numpy as np
import pytest

from permformula.engine.graph import as_observed, evaluate
from permformula.schemes.gaps import SampleWithGaps
from permformula.schemes.samplers import Permute
from permformula.schemes.units import Units


@pytest.mark.parametrize("sizes", [(5, 9), (1, 2, 1, 6), (30, 3, 40)])
@pytest.mark.parametrize("missing", [0.05, 0.6])
def test_each_column_skips_its_missing_rows_in_the_shared_shuffle(sizes, missing):
    rng, labels = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    features = rng.integers(1, 99, (2, 12, len(labels))) * 1.0
    present, sampler = rng.random(features.shape[1:]) > missing, Permute(Units(labels, len(sizes)))
    node = SampleWithGaps(sampler, labels, len(sizes), True, present=present).sums(features)
    draw = sampler.draw(1, 0, 40)
    found = np.concatenate([evaluate(node, lambda _: draw), as_observed(node)])
    for sums, order in zip(found, [*draw.indices, np.arange(len(labels))], strict=True):
        for c, own in enumerate(present):
            for k, values in enumerate(features[:, c]):
                wanted = np.bincount(labels[own], values[order[own[order]]], len(sizes))
                assert sums[:, k, c].tolist() == wanted.tolist()
