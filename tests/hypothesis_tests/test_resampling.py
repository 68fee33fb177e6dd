"""Resampling units (bins, blocks and groups), in the exact and the linear-time tests."""

from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import meanmap as mm
from support import oracles
from support.assertions import assert_calibrated, assert_sampled_uniformly_from
from support.synthetic_data import (
    estimate_rejection_rate,
    sample_ar1,
    sample_ar1_pair,
    sample_repeated_measures,
    split_sorted_dataset,
)

UNIT_RBF = mm.RBF(1.0)
run_fast_mmd_test = partial(mm.mmd_test, n_resamples=99)


def test_unequal_groups_match_enumerated_null_distribution(rng):
    labels = np.repeat(range(7), [2, 5, 3, 2, 4, 3, 6])
    Z = rng.normal(size=(len(labels), 2))
    K = oracles.compute_gram(UNIT_RBF, Z)
    splits = [
        oracles.compute_mmd_from_gram(K, np.isin(labels, subset))
        for subset in combinations(range(7), 3)
    ]
    in_x = labels < 3
    result = mm.mmd_test(
        Z[in_x], Z[~in_x], UNIT_RBF, groups=(labels[in_x], labels[~in_x]), n_resamples=4000, rng=0
    )
    assert (result.resampled, result.n_units) == ("groups", 7)
    assert result.statistic == pytest.approx(splits[0])
    assert_sampled_uniformly_from(result.null_distribution, splits)


def test_paired_groups_swap_between_samples(rng):
    labels = np.concatenate([np.repeat(range(5), [1, 2, 3, 1, 2]), np.repeat(range(5), 2)])
    Z, in_x = rng.normal(size=(19, 2)), np.arange(19) < 9
    K = oracles.compute_gram(UNIT_RBF, Z)
    swaps = [
        oracles.compute_mmd_from_gram(K, in_x ^ np.array(s)[labels])
        for s in product([False, True], repeat=5)
    ]
    X, Y = (pd.DataFrame(Z[rows]).assign(who=labels[rows].astype(str)) for rows in (in_x, ~in_x))
    result = mm.mmd_test(X, Y, UNIT_RBF, groups="who", n_resamples=4000, rng=0)
    assert_sampled_uniformly_from(result.null_distribution, swaps)


@pytest.mark.once
@pytest.mark.parametrize(("m", "n"), [(333, 290), (1500, 70)])
@pytest.mark.parametrize(("kernel", "exact"), [(None, True), (UNIT_RBF, True), (UNIT_RBF, False)])
def test_binned_mmd_test_is_calibrated(m, n, kernel, exact, rng):
    def simulate_pvalue():
        X, Y = np.split(rng.standard_t(3, size=(m + n, 2)), [m])
        return mm.mmd_test(X, Y, kernel, n_resamples=39, rng=rng, exact=exact).pvalue

    assert_calibrated([simulate_pvalue() for _ in range(250)])


@pytest.mark.once
@pytest.mark.parametrize("exact", [True, False])
def test_binned_hsic_test_is_calibrated(exact, rng):
    test = partial(mm.hsic_test, n_resamples=39, rng=rng, exact=exact)
    assert_calibrated([test(*rng.normal(size=(2, 301))).pvalue for _ in range(250)])


@pytest.mark.once
def test_grouped_tests_are_calibrated(rng):
    labels = np.repeat(range(20), 5)
    pairs = [(sample_repeated_measures(rng), sample_repeated_measures(rng)) for _ in range(250)]
    assert_calibrated(
        [run_fast_mmd_test(*pair, groups=(labels, labels + 20), rng=rng).pvalue for pair in pairs]
    )
    assert_calibrated(
        [mm.hsic_test(*pair, groups=labels, n_resamples=39, rng=rng).pvalue for pair in pairs]
    )


@pytest.mark.once
@pytest.mark.parametrize(
    ("test", "sample_pair", "max_rate"),
    [
        (run_fast_mmd_test, lambda rng: np.split(sample_ar1(rng, 0.5, 400), 2), 0.1),
        (run_fast_mmd_test, partial(sample_ar1_pair, autocorrelation=0.8), 0.1),
        (run_fast_mmd_test, partial(sample_ar1_pair, autocorrelation=0.95), 0.15),
        (
            run_fast_mmd_test,
            partial(sample_ar1_pair, autocorrelation=0.9, row_counts=(1200, 60)),
            0.1,
        ),
        (
            run_fast_mmd_test,
            partial(sample_ar1_pair, autocorrelation=0.95, row_counts=(300, 40), column_count=10),
            0.1,
        ),
        (
            run_fast_mmd_test,
            partial(sample_ar1_pair, autocorrelation=0.95, row_counts=(450, 40), column_count=10),
            0.12,
        ),
        (
            mm.hsic_test,
            partial(sample_ar1_pair, autocorrelation=0.95, row_counts=(336, 336), column_count=1),
            0.12,
        ),
        (
            mm.hsic_test,
            lambda rng: (sample_repeated_measures(rng), sample_repeated_measures(rng)),
            0.12,
        ),
    ],
    ids=[
        "halves",
        "AR(0.8)",
        "AR(0.95)",
        "short batch",
        "few blocks",
        "few circular shifts",
        "two series",
        "repeated measures",
    ],
)
def test_false_positive_rate_under_serial_dependence(test, sample_pair, max_rate):
    assert estimate_rejection_rate(test, sample_pair, 150) <= max_rate
    assert estimate_rejection_rate(partial(test, dependence="none"), sample_pair, 30) > 0.3


@pytest.mark.once
def test_power_on_series_and_sorted_tables():
    power = estimate_rejection_rate(
        run_fast_mmd_test, lambda rng: np.add(sample_ar1_pair(rng, 0.8), [[[0]], [[0.8]]]), 50
    )
    assert power >= 0.8
    assert (
        estimate_rejection_rate(
            run_fast_mmd_test, partial(split_sorted_dataset, name="iris", shift=0.5), 100
        )
        >= 0.75
    )


def test_single_class_differs_from_table_sorted_by_class():
    wine = load_wine().data
    for rows in (slice(1, 60, 2), slice(61, 130, 2), slice(131, None, 2)):
        assert mm.mmd_test(wine[::2], wine[rows], rng=0).pvalue == 0.001


def test_high_dimensional_independent_rows_are_not_detected_as_serial(rng):
    unit_types = [
        run_fast_mmd_test(*rng.normal(size=(2, 30, 500)), mm.RBF(30)).resampled for _ in range(30)
    ]
    assert unit_types.count("blocks") <= 1


def test_result_reports_resampling_unit(rng):
    X, Y = sample_ar1_pair(rng, 0.9)
    assert mm.mmd_test(X, Y).resampled == mm.hsic_test(X, Y).resampled == "blocks"
    assert mm.mmd_test(X, Y, dependence="none").resampled == "rows"
    X, Y = rng.permutation(X), rng.permutation(Y)
    assert mm.mmd_test(X, Y, dependence="serial").resampled == "blocks"
    assert mm.mmd_test(X[X[:, 0].argsort()], Y[Y[:, 0].argsort()]).resampled == "rows"
    series = sample_ar1(rng, 0.9, 300)
    assert mm.hsic_test(X, series).resampled == "rows"
    assert mm.mmd_test(series, Y, UNIT_RBF, dependence="serial").mmd_squared == pytest.approx(
        oracles.compute_mmd_squared(UNIT_RBF, series, Y), abs=1e-12
    )


@pytest.mark.once
def test_linear_time_test_detects_shift_and_small_cluster(rng):
    X, Y = rng.normal(size=(2, 60_000, 5))
    assert not (unshifted := mm.mmd_test(X, Y, rng=0)).exact
    assert unshifted.pvalue > 0.01
    shifted = mm.mmd_test(X, Y + 0.02, UNIT_RBF, rng=0, exact=False)
    assert shifted.pvalue <= 0.005
    large_shift = mm.mmd_test(X, Y + 1, UNIT_RBF, rng=0, exact=False)
    assert large_shift.mmd_squared == pytest.approx(2 * 3**-2.5 * (1 - np.exp(-5 / 6)), rel=0.1)
    Y[:600] = 0.5 + 0.01 * Y[:600]
    assert mm.mmd_test(X, rng.permutation(Y), rng=0, exact=False).pvalue == 0.001
    assert mm.hsic_test(X[:, 0], X[:, 0] ** 2 + 30 * X[:, 1], rng=0).pvalue == 0.001


@pytest.mark.once
def test_detects_small_shift_in_millions_of_rows(rng):
    X = rng.standard_normal((3_300_000, 2), dtype=np.float32)
    assert mm.mmd_test(X[300_000:], X[:300_000] + 0.02, rng=0).pvalue == 0.001


@pytest.mark.parametrize("options", [{"exact": False}, {"dependence": "serial"}, {"groups": 0}])
def test_results_are_independent_of_thread_count(options, rng, check_thread_invariance):
    X, Y = rng.normal(size=(2, 1500, 3))
    X[:, 0], Y[:, 0] = rng.integers(60, size=(2, 1500))
    check_thread_invariance(lambda: run_fast_mmd_test(X, Y, rng=7, **options).null_distribution)
    check_thread_invariance(lambda: mm.hsic_test(X, Y[:, 1], rng=7, **options).null_distribution)


def test_polynomial_with_large_offset_error_suggests_centering(rng):
    X, Y = rng.normal([[0], [1]], size=(2, 200))
    with pytest.raises(ValueError, match="center both samples"):
        mm.mmd_test(X + 1e7, Y + 1e7, mm.Polynomial(), rng=0)
    assert mm.mmd_test(X, Y, mm.Polynomial(), rng=0).pvalue == 0.001


@pytest.mark.once
def test_pair_limit_raises_before_computing():
    X = np.broadcast_to(np.arange(20.0), (20_000_000, 20))
    with pytest.raises(ValueError, match="exact=False"):
        mm.mmd_test(X, X, exact=True)
    with pytest.raises(ValueError, match="random subset"):
        mm.maximum_mean_discrepancy(X, X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": (range(12), range(11))}, r"groups\[1\] has 11 labels but Y has 12 rows"),
        ({"groups": range(12)}, "groups has 12 items"),
        ({"groups": (range(12), [None, *range(11)])}, "missing group label at row 0"),
        ({"groups": ([0, 1] * 6, [2, 3] * 6)}, "too few to permute.*6 arrangements"),
        ({"groups": "who"}, "who"),
        ({"groups": (range(12), range(12)), "dependence": "serial"}, "one or the other"),
        ({"dependence": "blocks"}, "dependence must be one of"),
    ],
)
def test_invalid_groups_or_dependence_raise(options, message, rng):
    with pytest.raises(ValueError, match=message):
        mm.mmd_test(*rng.normal(size=(2, 12, 2)), **options)


def test_grouped_batch_matches_individual_test(rng):
    X, Y = rng.normal(size=(2, 60))
    labels = np.arange(60) // 3
    (batch,) = mm.mmd_test_batches(X, [Y], groups=[labels, labels + 20], rng=0)
    individual = mm.mmd_test(X, Y, groups=(labels, labels + 20), rng=0)
    assert batch.resampled == "groups"
    assert_allclose(batch.null_distribution, individual.null_distribution)


@pytest.mark.once
def test_random_subset_of_periodic_table_is_not_drift():
    def sample_pair(rng):
        panel = np.column_stack([np.tile(np.arange(12), 80), np.repeat(rng.normal(size=80), 12)])
        indices = rng.permutation(len(panel))[:60]
        return np.delete(panel, indices, axis=0), panel[indices]

    assert estimate_rejection_rate(run_fast_mmd_test, sample_pair, 60) <= 0.1


@pytest.mark.parametrize("singleton_count", [1, 100])
def test_short_groups_do_not_truncate_the_others(singleton_count, rng):
    groups = np.r_[np.arange(20).repeat(30), 20 + np.arange(singleton_count)]
    X = rng.normal(size=len(groups))
    assert mm.hsic_test(X, rng.normal(0.4 * X), groups=groups, rng=0).pvalue == 0.001


@pytest.mark.parametrize("shift", [0, 5])
def test_groups_in_very_unequal_samples(shift, rng):
    X, Y = rng.normal(size=100_000), rng.normal(shift, size=10)
    pvalue = mm.mmd_test(X, Y, groups=np.arange(100_010) // 2, rng=0).pvalue
    assert pvalue == 0.001 if shift else pvalue > 0.05


def test_series_too_short_for_blocks_raises(rng):
    X, Y = rng.normal(size=100), rng.normal(size=8)
    with pytest.raises(ValueError, match="Y has only 8 rows, and resampling a series needs 12"):
        mm.mmd_test(X, Y, dependence="serial")
    with pytest.raises(ValueError, match="X has only 8 rows"):
        mm.hsic_test(X[:8], Y, dependence="serial")
    assert mm.mmd_test(rng.normal(size=240), Y, dependence="serial").resampled == "blocks"
