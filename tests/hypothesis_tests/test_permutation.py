import dataclasses
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_wine

import meanmap as mm
from meanmap._native import core
from meanmap._validation import draw_seed
from support import oracles
from support.assertions import assert_calibrated, assert_sampled_uniformly_from

UNIT_RBF = mm.RBF(1.0)


def test_known_pvalues():
    assert mm.mmd_test(range(20), range(100, 120), UNIT_RBF, n_resamples=99).pvalue == 0.01
    for seed in range(10):
        for kernel in (UNIT_RBF, None, mm.Linear()):
            assert mm.mmd_test([2, 2, 2], [2, 2, 7], kernel, rng=seed).pvalue == 1
    result = mm.hsic_test([0, 1, 2, 3], [5] * 4)
    assert (result.statistic, result.pvalue) == (0, 1)


@pytest.mark.parametrize(("m", "n"), [(2, 2), (3, 4), (5, 3), (2, 19)])
def test_mmd_null_distribution_matches_enumerated_splits(m, n, rng):
    X, Y = rng.normal(size=(m, 2)), rng.normal(size=(n, 2))
    result = mm.mmd_test(X, Y, UNIT_RBF, n_resamples=9000, rng=1)
    assert_sampled_uniformly_from(
        result.null_distribution, oracles.enumerate_split_mmds(UNIT_RBF, X, Y)
    )
    assert result.pvalue == (1 + np.sum(result.null_distribution > result.statistic - 1e-12)) / 9001


def test_batch_null_distribution_matches_enumerated_splits(rng):
    reference = rng.normal(size=(9, 2))
    batches = [rng.normal(size=(size, 2)) for size in [2, 3, 2, 4, 3] * 8]
    results = mm.mmd_test_batches(reference, batches, UNIT_RBF, n_resamples=6000, rng=1)
    for batch, result in zip(batches[:5], results, strict=False):
        assert_sampled_uniformly_from(
            result.null_distribution, oracles.enumerate_split_mmds(UNIT_RBF, reference, batch)
        )


def test_hsic_null_distribution_matches_enumerated_permutations(rng):
    X, Y = rng.normal(size=(2, 5, 2))
    K, L = oracles.compute_gram(UNIT_RBF, X), oracles.compute_gram(UNIT_RBF, Y)
    enumerated = [
        oracles.compute_hsic_from_grams(K, L[np.ix_(p, p)])
        for p in itertools.permutations(range(5))
    ]
    result = mm.hsic_test(X, Y, UNIT_RBF, UNIT_RBF, n_resamples=6000, rng=1)
    assert result.statistic == pytest.approx(enumerated[0])
    assert_sampled_uniformly_from(result.null_distribution, enumerated)


def compute_resampled_mmds(kernel, X, Y, resample_count, seed):
    """Return the observed MMD² and that of each resample, from the seed's unit assignment."""
    seed = draw_seed(seed)
    plan = core.plan_rows(len(X), len(Y), 0, seed, 0)
    x, y = core.assign_units(plan.x, 0, len(X))[0], core.assign_units(plan.y, 0, len(Y))[0]
    units = np.concatenate([x, plan.x.movable_units + 1 + y])
    permutations = core.draw_two_sample_permutations(plan.counts, resample_count, seed)
    x_masks = [np.isin(units, marked) for marked in permutations]
    assert len({mask.sum() for mask in x_masks} - {len(X), len(Y)}) == 0
    K = oracles.compute_gram(kernel, np.vstack([X, Y]))
    return np.array([oracles.compute_mmd_from_gram(K, mask) for mask in x_masks])


# The sizes cover single-row units, bins with remainder rows, and a mostly fixed reference.
@pytest.mark.parametrize(("m", "n"), [(41, 39), (301, 257), (30, 730), (731, 2), (700, 1003)])
@pytest.mark.parametrize("kernel", [UNIT_RBF, mm.Polynomial()], ids=repr)
def test_resampled_statistics_match_oracle_across_tiles(m, n, kernel, rng):
    X, Y = rng.normal(size=(m, 3)), rng.normal(size=(n, 3))
    result = mm.mmd_test(X, Y, kernel, n_resamples=12, rng=3, dependence="none")
    assert result.statistic == result.mmd_squared
    expected = compute_resampled_mmds(kernel, X, Y, 12, 3)
    assert_allclose([result.statistic, *result.null_distribution], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", [150, 12])
def test_kernel_list_uses_max_standardized_statistic(n, rng):
    X, Y = rng.normal(size=(260, 2)).round(), rng.normal(0, 1.5, size=(n, 2)).round()
    kernels = [mm.RBF(0.3), mm.RBF(3), mm.Laplacian(1), mm.RBF([1, 2]), mm.Delta(), mm.Linear()]
    values = np.array([compute_resampled_mmds(kernel, X, Y, 40, 5) for kernel in kernels])
    standardized = stats.zscore(values, axis=1)
    result = mm.mmd_test(X, Y, kernels, n_resamples=40, rng=5, dependence="none")
    assert_allclose(
        [result.statistic, *result.null_distribution], standardized.max(axis=0), rtol=0, atol=1e-9
    )
    best = standardized[:, 0].argmax()
    assert (result.kernel, result.mmd_squared) == (kernels[best], pytest.approx(values[best, 0]))


def test_constant_kernel_scores_zero_and_narrow_kernel_rejects(rng):
    X, Y = rng.normal(size=(2, 30, 2))
    for constant in (mm.RBF(1e12), mm.RBF(1e-9)):
        result = mm.mmd_test(X, Y, [constant], rng=0)
        assert (result.statistic, result.pvalue) == (0, 1)
    assert mm.mmd_test(range(20), range(100, 120), [mm.RBF(0.04)], rng=0).pvalue == 0.001


def test_default_kernel_standardizes_column_scales(rng):
    X, Y = rng.normal(size=(2, 80, 4)) * [1, 1e6, 0, 0]
    Y[:, 0] += 1.5
    X[0, 3] = 1
    pooled = np.vstack([X, Y])
    sigma = oracles.compute_robust_scales(pooled) * oracles.compute_median_distance(
        pooled / oracles.compute_robust_scales(pooled)
    )
    result = mm.mmd_test(X, Y, rng=0)
    log2_ratios = np.log2(sigma / result.kernel.sigma)
    assert_allclose(log2_ratios, round(log2_ratios[0]), rtol=0, atol=1e-9)
    assert result.pvalue == 0.001 < 0.05 < mm.mmd_test(X, Y, mm.RBF(), rng=0).pvalue
    A, B = (pd.DataFrame(Z, columns=list("abcd")) for Z in (X, Y))
    frame_result = mm.mmd_test(A[list("dcba")], B, rng=0)
    assert mm.maximum_mean_discrepancy(A, B, frame_result.kernel, squared=True) == pytest.approx(
        result.mmd_squared
    )


@pytest.mark.once
def test_default_test_detects_shifted_wine_column(rng):
    wine, rejection_count = load_wine().data, 0
    for trial in range(26):
        X, Y = np.split(rng.permutation(wine)[:160], 2)
        Y[:, trial % 13] += wine[:, trial % 13].std()
        rejection_count += mm.mmd_test(X, Y, n_resamples=199, rng=rng).pvalue <= 0.05
    assert rejection_count >= 22


@pytest.mark.parametrize(("m", "n"), [(20, 20), (6, 60)])
@pytest.mark.parametrize("kernel", [None, mm.RBF(), [mm.Laplacian(), mm.Linear()]], ids=str)
@pytest.mark.parametrize("ties", [False, True])
def test_mmd_test_is_calibrated(m, n, kernel, ties, rng):
    def simulate_pvalue():
        Z = rng.integers(3, size=m + n) / 7 if ties else rng.standard_t(3, size=(m + n, 2))
        return mm.mmd_test(Z[:m], Z[m:], kernel, n_resamples=39, rng=rng).pvalue

    assert_calibrated([simulate_pvalue() for _ in range(500)], ties=ties)


@pytest.mark.parametrize("ties", [False, True])
def test_hsic_test_is_calibrated(ties, rng):
    draw_sample = (
        (lambda: rng.integers(3, size=25) / 7) if ties else (lambda: rng.normal(size=(25, 2)))
    )
    assert_calibrated(
        [
            mm.hsic_test(draw_sample(), draw_sample(), n_resamples=39, rng=rng).pvalue
            for _ in range(600)
        ],
        ties=ties,
    )


@pytest.mark.parametrize("ties", [False, True])
def test_batches_with_shared_reference_are_calibrated(ties, rng):
    def simulate_pvalues():
        Z = rng.integers(3, size=330) / 7 if ties else rng.normal(size=(330, 2))
        reference, *batches = np.split(Z, np.cumsum([150] + [5, 10, 15] * 6)[:-1])
        return [
            r.pvalue for r in mm.mmd_test_batches(reference, batches, n_resamples=39, rng=rng)[:3]
        ]

    for column in np.transpose([simulate_pvalues() for _ in range(300)]):
        assert_calibrated(column, ties=ties)


def test_batches_of_unequal_sizes_match_individual_tests(rng):
    reference = rng.normal(size=(900, 2))
    sizes = [40, 2, 1000, 75, 300, 41, 60, 50, 33, 20]
    batches = [rng.normal(k == 3, size=(size, 2)) for k, size in enumerate(sizes)]
    results = mm.mmd_test_batches(reference, batches, mm.RBF(), rng=0, dependence="none")
    for batch, result in zip(batches, results, strict=True):
        individual = mm.mmd_test(reference, batch, result.kernel, rng=1, dependence="none")
        assert result.kernel.sigma == pytest.approx(
            oracles.compute_median_distance(reference), rel=0.1
        )
        assert result.statistic == pytest.approx(individual.statistic, abs=1e-13)
        assert stats.ks_2samp(result.null_distribution, individual.null_distribution).pvalue > 1e-4
    adjusted = [result.adjusted_pvalue for result in results]
    assert_allclose(adjusted, stats.false_discovery_control([result.pvalue for result in results]))
    assert adjusted[3] <= 0.01


@pytest.mark.once
def test_batches_are_accurate_with_large_resample_count(rng):
    reference, batches = rng.normal(size=(700, 2)), list(rng.normal(size=(70, 50, 2)))
    results = mm.mmd_test_batches(reference, batches, n_resamples=19_999, rng=0)
    for k in (0, 69):
        assert results[k].mmd_squared == pytest.approx(
            oracles.compute_mmd_squared(results[k].kernel, reference, batches[k])
        )
        assert stats.ks_2samp(*np.array_split(results[k].null_distribution, [18_500])).pvalue > 1e-4


@pytest.mark.parametrize(("batch_count", "resample_count"), [(1, 999), (50, 1999), (501, 19_999)])
def test_default_resample_count_scales_with_batch_count(batch_count, resample_count):
    assert (
        mm.mmd_test_batches([0, 1, 2], [[0, 1]] * batch_count, UNIT_RBF)[0].n_resamples
        == resample_count
    )


@pytest.mark.parametrize("n", [500, 211, 47])
def test_binned_hsic_statistic_matches_full_sample_hsic(n, rng):
    X, Y = rng.normal(size=(2, n, 2)) * [1, 1e3]
    result = mm.hsic_test(X, Y, n_resamples=30, rng=0)
    assert result.statistic == pytest.approx(mm.hsic(X, Y, result.kernel_x, result.kernel_y))
    assert_allclose(
        result.kernel_y.sigma,
        oracles.compute_robust_scales(Y)
        * oracles.compute_median_distance(Y / oracles.compute_robust_scales(Y)),
    )


def test_seeded_results_are_independent_of_thread_count(rng, check_thread_invariance):
    X, Y = rng.normal(size=(2, 700, 3))
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    check_thread_invariance(lambda: mm.mmd_test(X, Y, n_resamples=199, rng=7).null_distribution)
    check_thread_invariance(lambda: mm.hsic_test(X, Y, n_resamples=99, rng=7).null_distribution)
    check_thread_invariance(
        lambda: [r.null_distribution for r in mm.mmd_test_batches(X, np.split(Y, 20), rng=7)]
    )
    assert (
        mm.mmd_test(X, Y, UNIT_RBF).null_distribution[0]
        != mm.mmd_test(X, Y, UNIT_RBF).null_distribution[0]
    )
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_results_are_frozen_picklable_and_have_short_repr(rng):
    X, Y = rng.normal(size=(2, 20, 300))
    for result in (mm.mmd_test(X, Y), mm.hsic_test(X, Y), mm.mmd_test_batches(X, [Y])[0]):
        copy = pickle.loads(pickle.dumps(result))
        assert_array_equal(copy.null_distribution, result.null_distribution)
        assert repr(copy) == repr(result)
        assert f"pvalue={result.pvalue:.4g}" in repr(result)
        assert len(repr(result)) < 200
        assert not copy.null_distribution.flags.writeable
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.pvalue = 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_resamples": 0}, ValueError, "n_resamples must be at least 1"),
        ({"n_resamples": 10**13}, MemoryError, "use fewer resamples"),
        ({"kernel_fn": []}, ValueError, "empty list"),
        ({"kernel_fn": [UNIT_RBF, "rbf"]}, TypeError, r"kernel_fn\[1\]"),
        ({"rng": "seed"}, TypeError, "rng must be"),
    ],
)
def test_invalid_options_raise(options, error, message):
    with pytest.raises(error, match=message):
        mm.mmd_test([0, 1], [2, 3], **options)
