"""Every sampler draws what it promises: all outcomes equally often, and the exact moments."""

import math
from collections import Counter
from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from scipy import stats

from permformula.schemes import masks, randomness, samplers, tables
from permformula.schemes.listing import Listing
from permformula.schemes.units import Units

DRAWS = 60_000


def grouped(*sizes, **more):
    return Units(np.arange(len(sizes)).repeat(sizes), len(sizes), **more)


def outcomes(draw):
    if hasattr(draw, "indices") and draw.groups == 1:
        return Counter(map(bytes, draw.members(0)))
    return Counter(map(bytes, np.hstack([draw.weights(g) for g in range(draw.groups)])))


EQUALLY_LIKELY = {
    "masks, balanced": (masks.Deal(grouped(4, 4)), 70),
    "masks, lopsided": (masks.Deal(grouped(9, 2)), 55),
    "masks, across words": (masks.Deal(grouped(128, 2)), math.comb(130, 2)),
    "masks, a full word": (masks.Deal(grouped(2, 62)), math.comb(64, 2)),
    "masks, four groups": (masks.Deal(grouped(2, 1, 3, 2)), 1680),
    "masks in strata that share words": (
        masks.Deal(
            Units(
                np.repeat([0, 1, 1, 2, 0, 0, 1, 2, 2], [61, 1, 1, 2, 1, 1, 1, 1, 1]),
                3,
                np.repeat([0, 1, 2, 3], [62, 4, 3, 1]),
            )
        ),
        62 * 12 * 6,
    ),
    "selected": (masks.Select(grouped(4, 4)), 70),
    "selected, across words": (masks.Select(grouped(2, 66)), math.comb(68, 2)),
    "selected, four groups": (masks.Select(grouped(2, 1, 3, 2)), 1680),
    "selected in strata": (
        masks.Select(
            Units(
                np.array([0, 1, 1, 2, 2, 0, 0, 1, 2, 1]), 3, np.repeat([0, 1, 2, 3], [4, 1, 3, 2])
            )
        ),
        12 * 3 * 2,
    ),
    "pairs": (masks.SwapPairs(Units(np.arange(12) % 2, 2, np.arange(12) // 2)), 64),
    "permutation": (samplers.Permute(grouped(5)), 120),
    "permutation in strata": (
        samplers.Permute(grouped(7, strata=np.array([0, 0, 0, 1, 1, 2, 2]))),
        24,
    ),
    "bootstrap": (samplers.Replace(grouped(4)), 256),
    "bootstrap in strata": (samplers.Replace(grouped(5, strata=np.array([0, 0, 0, 1, 1]))), 108),
    "bootstrap in tiles": (samplers.ReplaceInTiles(grouped(5)), 5**5),
    "bootstrap in tiles and strata": (
        samplers.ReplaceInTiles(grouped(5, strata=np.array([0, 0, 0, 1, 1]))),
        108,
    ),
    "subsample": (samplers.Subsample(grouped(6), 0, 3), 120),
    "blocks": (samplers.Blocks(grouped(5), 0, 2), 125),
    "signs": (samplers.Flip(grouped(7)), 128),
    "versions": (samplers.Choose(grouped(3), 0, 6), 216),
}


@pytest.mark.parametrize("name", EQUALLY_LIKELY)
def test_every_outcome_is_equally_likely(name):
    sampler, count = EQUALLY_LIKELY[name]
    seen = outcomes(sampler.draw(7, 0, DRAWS))
    assert count - 20 * (count > 5000) <= len(seen) <= count
    assert stats.chisquare([*seen.values()] + [0] * (count - len(seen))).pvalue > 1e-3


def dealt(table, draws=DRAWS):
    """Shuffled tables with this one's margins: groups by kinds by resamples."""
    groups, kinds = np.indices(np.shape(table)).reshape(2, -1)
    units = Units(groups, len(table), counts=np.ravel(table))
    return tables.Hypergeometric(units, 0, kinds).draw(7, 0, draws).cells


@pytest.mark.parametrize(
    "table",
    [
        [[2, 4], [7, 6]],
        [[40, 1], [3, 1]],
        [[1, 0], [0, 1]],
        [[90, 60], [110, 300]],
        [[16_000, 16_700], [16_300, 16_500]],  # both sides of the table of factorials
        [[3, 2], [400_000, 700_000]],
    ],
    ids=str,
)
def test_counts_follow_the_hypergeometric_law(table):
    law = stats.hypergeom(np.sum(table), sum(table[0]), table[0][0] + table[1][0])
    edges = np.unique(law.ppf([0.002, *np.linspace(0.02, 0.98, 30), 0.998]))
    edges = edges[edges < law.support()[1]]
    found = np.bincount(edges.searchsorted(dealt(table)[0, 0]), minlength=len(edges) + 1)
    assert stats.chisquare(found, DRAWS * np.diff([0, *law.cdf(edges), 1])).pvalue > 1e-3


def test_whole_tables_follow_their_exact_law():
    table = np.array([[2, 0, 1], [1, 2, 1], [1, 1, 3]])
    seen, found = np.unique(dealt(table).transpose(2, 0, 1), axis=0, return_counts=True)
    chances = stats.random_table(table.sum(axis=1), table.sum(axis=0)).pmf(seen.astype(int))
    assert chances.sum() == pytest.approx(1, abs=2e-4)
    assert stats.chisquare(found, DRAWS * chances / chances.sum()).pvalue > 1e-3


def test_a_few_cases_beside_the_most_that_floats_can_count():
    cells = dealt([[2**52 - 2, 2], [2**52 - 1, 1]])
    assert (cells.sum(axis=1) == 2**52).all()
    found = np.bincount(cells[0, 1].astype(int))
    assert stats.chisquare(found, DRAWS * np.array([1, 3, 3, 1]) / 8).pvalue > 1e-3


def test_the_hat_covers_every_small_hypergeometric_law():
    """If it does, the ratio of uniforms is exact."""
    for cases in (*range(2, 40), 150):
        for good, taken in combinations_with_replacement(range(1, cases // 2 + 1), 2):
            mode, middle, width = randomness.hat.py_func(good, cases, taken)
            ways = [
                math.comb(good, x) * math.comb(cases - good, taken - x) for x in range(good + 1)
            ]
            assert ways[int(mode)] == max(ways)
            for x, own in enumerate(ways):
                assert math.sqrt(own / max(ways)) * max(middle - x, x + 1 - middle) <= width / 2


@pytest.mark.parametrize("sizes", [(37, 4990), (1700, 3327), (300, 27, 4700)])
@pytest.mark.parametrize(
    "kind",
    [masks.Deal, masks.Select, samplers.Permute, samplers.Replace, samplers.ReplaceInTiles],
)
def test_large_lopsided_sums_have_the_exact_mean_and_variance(kind, sizes):
    n, k, draws = sum(sizes), sizes[0], 4000
    y = np.arange(n) ** 2.0  # any preference for a stretch of rows shows in the mean
    sums = kind(grouped(*sizes)).draw(3, 0, draws).sums(y[None])[:, 0, 0]
    variance = k * y.var() * (1 if issubclass(kind, samplers.Replace) else (n - k) / (n - 1))
    assert abs(sums.mean() - k * y.mean()) < 4 * math.sqrt(variance / draws)
    assert sums.var() / variance == pytest.approx(1, abs=4 * math.sqrt(2 / draws))


@pytest.mark.parametrize("kind", [masks.Select, masks.Deal])
def test_lopsided_strata_have_the_exact_mean_and_variance(kind):
    lengths, taken = np.array([3, 4000, 70, 1, 950]), np.array([1, 37, 69, 1, 0])
    strata = np.arange(5).repeat(lengths)
    place = np.arange(len(strata)) - (lengths.cumsum() - lengths)[strata]
    y = (place / lengths[strata]) ** 2
    sampler = kind(Units((place >= taken[strata]).astype(int), 2, strata))
    sums = sampler.draw(3, 0, 4000).sums(y[None])[:, 0, 0]
    each = [(y[strata == s], k, n) for s, (k, n) in enumerate(zip(taken, lengths, strict=True))]
    variance = sum(k * own.var() * (n - k) / max(n - 1, 1) for own, k, n in each)
    mean = sum(k * own.mean() for own, k, _ in each)
    assert abs(sums.mean() - mean) < 4 * math.sqrt(variance / 4000)
    assert sums.var() / variance == pytest.approx(1, abs=4 * math.sqrt(2 / 4000))


@pytest.mark.parametrize("scale", [1, 10**4, 10**9])
def test_large_counts_have_the_exact_mean_and_variance(scale):
    counts = np.array([300, 5_000, 70_000, 900_000, 40, 11_000]) * scale
    found = dealt(counts.reshape(2, 3), 4000)[0, 1]
    n, k, share = float(counts.sum()), float(counts[:3].sum()), counts[1::3].sum() / counts.sum()
    variance = k * share * (1 - share) * (n - k) / (n - 1)
    assert abs(found.mean() - k * share) < 4 * math.sqrt(variance / 4000)
    assert found.var() / variance == pytest.approx(1, abs=4 * math.sqrt(2 / 4000))


def test_tiles_draw_every_row_equally_often_and_hide_their_order():
    drawn = samplers.ReplaceInTiles(grouped(1130)).draw(7, 0, 2000).members(0)
    assert stats.chisquare(np.bincount(drawn.ravel(), minlength=1130)).pvalue > 1e-3
    assert stats.chisquare(np.bincount(drawn[:, :20].ravel() // 113)).pvalue > 1e-3
    in_first_tile = (drawn < 256).sum(axis=1)
    assert in_first_tile.var() == pytest.approx(256 * (1 - 256 / 1130), rel=4 * math.sqrt(2 / 2000))


def test_bounded_integers_reject_rather_than_favour():
    """Without rejection, every third value below 3 * 2**30 would come twice as often."""
    out = samplers.Dice(np.zeros(2000), np.full(2000, 3 * 2**30)).thrown(1, 0, 30)
    assert stats.chisquare(np.bincount(out.ravel() % 3)).pvalue > 1e-3


@pytest.mark.parametrize(
    "sampler",
    [
        masks.Deal(grouped(300, 340)),
        masks.Select(grouped(100, 50, 61)),
        samplers.ReplaceInTiles(grouped(700, 1130, strata=np.repeat([0, 1], [700, 1130]))),
    ],
)
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_band_of_weights_holds_the_cases_asked_for(sampler, share):
    first = 700 * isinstance(sampler, samplers.Replace)
    units, case = slice(first, len(sampler.units)), np.floor([(sampler.sizes[1] - 1) * share])
    skipped, before, band = sampler.draw(7, 3, 50).weights_around(1, units, case, case + 1)
    whole = sampler.draw(7, 3, 50).weights(1)[:, units]
    assert band.shape[1] < whole.shape[1]
    assert (band == whole[:, skipped:][:, : band.shape[1]]).all()
    assert (before == whole[:, :skipped].sum(axis=1)).all()
    assert (before <= case).all() and (before + band.sum(axis=1) > case).all()


@pytest.mark.parametrize("name", EQUALLY_LIKELY)
def test_a_resample_does_not_depend_on_its_batch(name):
    sampler = EQUALLY_LIKELY[name][0]
    among_many, alone = sampler.draw(7, 0, 600), sampler.draw(7, 255, 3)
    assert (among_many.weights(0)[255:258] == alone.weights(0)).all()


def test_listing_gives_each_arrangement_once_from_any_start():
    units = Units(np.array([0, 1, 1, 2, 0, 0, 1]), 3, np.array([0, 0, 0, 0, 1, 1, 1]))
    listing = Listing(samplers.Permute(units))
    assert listing.count == len(outcomes(listing.draw(0, 0, 36))) == 12 * 3
    for start, group in product(range(36), range(3)):
        assert (
            listing.draw(0, start, 1).weights(group) == listing.draw(0, 0, 36).weights(group)[start]
        ).all()


def test_a_table_does_not_depend_on_its_batch():
    units = Units(np.arange(6) // 2, 3, counts=np.array([30, 5, 70, 90, 4, 11]))
    sampler = tables.Hypergeometric(units, 0, np.arange(6) % 2)
    assert (sampler.draw(7, 290, 3).cells == sampler.draw(7, 0, 600).cells[:, :, 290:293]).all()


def test_the_bootknife_sets_one_unit_aside_in_each_stratum():
    units = grouped(6, strata=np.array([0, 0, 0, 1, 1, 2]))
    seen = outcomes(samplers.Bootknife(units).draw(7, 0, DRAWS))
    law = Counter(
        bytes(np.array([*first, *second, 5], np.uint32))
        for aside in range(3)
        for first in product({0, 1, 2} - {aside}, repeat=3)
        for second in ((3, 3), (4, 4))
    )
    assert set(seen) == set(law)
    expected = [law[outcome] * DRAWS / law.total() for outcome in seen]
    assert stats.chisquare(list(seen.values()), expected).pvalue > 1e-3


def test_dirichlet_weights_have_beta_margins_in_each_stratum():
    sampler = samplers.Dirichlet(grouped(7, strata=np.repeat([0, 1], [3, 4])))
    weights = sampler.draw(7, 0, DRAWS).weights(0)
    np.testing.assert_allclose(np.add.reduceat(weights, [0, 3], axis=1), [[3, 4]] * DRAWS)
    for column, size in zip(weights.T, [3] * 3 + [4] * 4, strict=True):
        assert stats.kstest(column / size, stats.beta(1, size - 1).cdf).pvalue > 1e-3
    np.testing.assert_array_equal(sampler.draw(7, 11, 2).weights(0), weights[11:13])
