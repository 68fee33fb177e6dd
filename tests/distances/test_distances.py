import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform

import meanmap as mm
from meanmap._kernels.inputs import KernelInputs
from meanmap._native import core
from support import oracles

UNIT_RBF = mm.RBF(1.0)


def compute_mmd_squared(X, Y, kernel=UNIT_RBF, biased=False):
    return mm.maximum_mean_discrepancy(X, Y, kernel, biased, squared=True)


@pytest.mark.parametrize(
    ("X", "Y", "unbiased", "biased"),
    [
        ([0, 1], [2, 3], 0.7689062081, 1.1623755484),
        (np.add([0, 1], 1e9), np.add([2, 3], 1e9), 0.7689062081, 1.1623755484),
        ([0, 1], [0, 1], -0.3934693403, 0),
        ([0, 1], [0, 1, 2], -0.2623128935, 0.1179332652),
        ([0, 1, 2], [0, 1], -0.2623128935, 0.1179332652),
    ],
)
def test_mmd_known_values(X, Y, unbiased, biased):
    assert compute_mmd_squared(X, Y) == pytest.approx(unbiased, abs=1e-10)
    assert compute_mmd_squared(X, Y, biased=True) == pytest.approx(biased, abs=1e-10)
    assert mm.maximum_mean_discrepancy(X, Y, UNIT_RBF) == pytest.approx(max(unbiased, 0) ** 0.5)


def test_single_row_requires_biased_estimate():
    assert compute_mmd_squared([0], [0, 1], biased=True) == pytest.approx(0.1967346701)
    with pytest.raises(ValueError, match="unbiased"):
        compute_mmd_squared([0], [0, 1])


def test_mmd_with_non_unit_gram_diagonal():
    assert compute_mmd_squared([0, 1], [1, 2], mm.Polynomial(3, 1.0, 1.0)) == 9.5


@pytest.mark.parametrize("kernel", oracles.KERNELS, ids=repr)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-6)])
@pytest.mark.usefixtures("thread_count")
def test_statistics_match_oracle(kernel, dtype, tolerance, rng):
    for m, n, d in [(4, 5, 1), (21, 257, 3), (531, 7, 18), (49, 97, 301)]:
        X, Y = ((rng.normal(size=(size, d)).round(1) / d**0.5).astype(dtype) for size in (m, n))
        atol = tolerance * oracles.compute_max_diagonal(kernel, X, Y)
        K = oracles.compute_gram(kernel, np.vstack([X, Y]))
        in_x = np.arange(m + n) < m
        assert_allclose(
            mm.witness_function(X, Y, Y, kernel),
            K[:m, m:].mean(0) - K[m:, m:].mean(0),
            rtol=0,
            atol=4 * atol,
        )
        Z = (X[:, :1] ** 2).astype(dtype)
        for biased in (False, True):
            assert compute_mmd_squared(X, Y, kernel, biased) == pytest.approx(
                oracles.compute_mmd_from_gram(K, in_x, biased), abs=atol
            )
            expected = oracles.compute_hsic_from_grams(
                K[:m, :m], oracles.compute_gram(UNIT_RBF, Z), biased
            )
            assert mm.hsic(X, Z, kernel, UNIT_RBF, biased) == pytest.approx(expected, abs=atol)


def test_large_sums_are_accurate_and_independent_of_thread_count(rng, check_thread_invariance):
    X, Y = rng.normal(size=(2700, 3)), rng.normal(size=(1100, 3))
    assert check_thread_invariance(lambda: compute_mmd_squared(X, Y)) == pytest.approx(
        oracles.compute_mmd_squared(UNIT_RBF, X, Y), abs=1e-14
    )
    check_thread_invariance(lambda: mm.witness_function(X, Y, X))
    check_thread_invariance(lambda: mm.hsic(X[:1100], Y))
    check_thread_invariance(lambda: mm.mmd_matrix([X, Y, *np.split(X, 27)]))
    check_thread_invariance(lambda: mm.kid(X, Y, 20, 500, rng=0))


def test_biased_mmd_of_permuted_sample_is_zero(rng):
    for n in (3, 50, 700):
        X = rng.normal(size=(n, 4))
        assert mm.maximum_mean_discrepancy(X, rng.permutation(X), biased=True) == 0


def test_default_bandwidth_is_pooled_and_ignores_witness_points(rng):
    X, Y = rng.normal(size=(30, 2)), rng.normal(2, size=(40, 2))
    kernel = mm.RBF(oracles.compute_median_distance(np.vstack([X, Y])))
    assert compute_mmd_squared(X, Y, None) == pytest.approx(
        oracles.compute_mmd_squared(kernel, X, Y)
    )
    t = np.vstack([X[:2], 1e3 * Y])
    assert_allclose(
        mm.witness_function(X, Y, t), mm.witness_function(X, Y, t, kernel), rtol=0, atol=1e-14
    )
    assert mm.witness_function(X, Y, np.empty((0, 2))).shape == (0,)


def test_linear_statistics_are_invariant_to_large_offset(rng):
    X, Y = rng.integers(100, size=(2, 600, 3)).astype(float)
    linear = mm.Linear()
    for biased in (False, True):
        assert compute_mmd_squared(X + 1e9, Y + 1e9, linear, biased) == pytest.approx(
            oracles.compute_mmd_squared(linear, X, Y, biased), rel=1e-10
        )
        assert mm.hsic(X + 1e9, Y - 1e9, linear, linear, biased) == pytest.approx(
            mm.hsic(X, Y, linear, linear, biased), rel=1e-10
        )


@pytest.mark.parametrize("scale", [1e-25, 1e15])
def test_float32_input_with_intermediates_outside_float32_range(scale, rng):
    X, Y = (rng.normal(size=(2, 120, 3)) * scale).astype(np.float32)
    for kernel in (mm.Polynomial(3, 1.0, 0.0), mm.RBF(scale), mm.Matern(1.0)):
        assert compute_mmd_squared(X, Y, kernel) == pytest.approx(
            oracles.compute_mmd_squared(kernel, X, Y),
            abs=1e-6 * oracles.compute_max_diagonal(kernel, X, Y),
        )


def test_delta_mmd_on_strings():
    assert compute_mmd_squared(
        ["a", "a", "b"], ["b", "c"], mm.Delta(), biased=True
    ) == pytest.approx(4 / 9 + 1 / 36 + 1 / 4)


class TestMatrix:
    @pytest.mark.parametrize("biased", [False, True])
    def test_all_pairs_use_one_bandwidth(self, biased, rng):
        samples = [rng.normal(k / 3, size=(n, 2)) for k, n in enumerate([2, 37, 600, 5, 250])]
        kernel = mm.RBF().resolve(*samples)
        expected = np.array(
            [[oracles.compute_mmd_squared(kernel, a, b, biased) for b in samples] for a in samples]
        )
        assert_allclose(
            mm.mmd_matrix(samples[:2], samples[2:], biased=biased, squared=True),
            expected[:2, 2:],
            atol=1e-13,
        )
        np.fill_diagonal(expected, 0)
        assert_allclose(
            mm.mmd_matrix(samples, biased=biased, squared=True), expected, rtol=0, atol=1e-13
        )
        distances = mm.mmd_matrix(iter(samples), biased=biased)
        assert_allclose(
            squareform(squareform(distances)), np.sqrt(expected.clip(0)), rtol=0, atol=1e-10
        )

    def test_accepts_single_sample_and_3d_array(self, rng):
        assert_array_equal(mm.mmd_matrix([[0, 1]]), [[0]])
        stack = rng.normal(size=(4, 9, 2))
        assert_array_equal(mm.mmd_matrix(stack), mm.mmd_matrix(list(stack)))

    def test_errors_name_the_sample(self):
        with pytest.raises(ValueError, match=r"others\[1\] has a missing value"):
            mm.mmd_matrix([[0, 1]], [[0, 1], [0, np.nan]])
        with pytest.raises(ValueError, match="others is empty"):
            mm.mmd_matrix([[0, 1]], [])


class TestHSIC:
    def test_known_values(self):
        x, y, k = [1, 1, -1, -1], [1, -1, 1, -1], mm.Linear()
        result = [mm.hsic(x, z, k, k, biased) for z in (y, x) for biased in (True, False)]
        assert_allclose(result, [0, -4 / 3, 1, 8 / 3], rtol=0, atol=1e-14)

    def test_constant_variable_gives_zero(self):
        assert mm.hsic([0, 1, 2, 3], [5] * 4) == mm.hsic([0, 1, 2, 3], [5] * 4, biased=True) == 0

    def test_each_variable_has_its_own_bandwidth(self, rng):
        X, Y = rng.normal(size=(50, 2)), rng.normal(size=50) * 1e3
        K, L = (oracles.compute_gram(mm.RBF(oracles.compute_median_distance(Z)), Z) for Z in (X, Y))
        assert mm.hsic(X, Y) == pytest.approx(oracles.compute_hsic_from_grams(K, L))

    def test_invalid_row_counts_raise(self):
        with pytest.raises(ValueError, match="at least 4"):
            mm.hsic([0, 1, 2], [0, 1, 2])
        with pytest.raises(ValueError, match="X has 4 rows but Y has 5"):
            mm.hsic(range(4), range(5))


class TestPublishedMetrics:
    def test_known_values(self):
        assert mm.kid([0, 1], [0, 1]) == (-3.5, 0)
        assert mm.cmmd([[1, 0]], [[0, 1]]) == pytest.approx(19.9003325017, abs=1e-9)

    # A small n_subsets is evaluated per subset, and a large one in one pass over all pairs.
    @pytest.mark.parametrize("n_subsets", [1, 4000])
    def test_kid_draws_subsets_without_replacement(self, n_subsets, rng):
        X, Y = rng.normal(size=(4, 30)), rng.normal(size=(3, 30))
        candidate_values = [
            oracles.compute_mmd_squared(mm.Polynomial(), np.delete(X, i, axis=0), Y)
            for i in range(4)
        ]
        mean, std = mm.kid(X, Y, n_subsets, rng=1)
        if n_subsets == 1:
            assert np.isclose(mean, candidate_values).any()
        else:
            assert mean == pytest.approx(
                np.mean(candidate_values), abs=4 * np.std(candidate_values) / n_subsets**0.5
            )
            assert std == pytest.approx(np.std(candidate_values), rel=0.05)

    @pytest.mark.parametrize("subset_count", [1, 60])
    def test_per_subset_and_single_pass_paths_agree(self, subset_count, rng):
        """Each subset omits one row of X, so its MMD² is one of 91 values that identify the row."""
        X, Y = rng.normal(size=(91, 200)), rng.normal(size=(90, 200))
        kernel = mm.Polynomial().resolve(X)
        candidate_values = [
            oracles.compute_mmd_squared(kernel, np.delete(X, i, axis=0), Y) for i in range(91)
        ]
        specs = KernelInputs(kernel, [X], None).make_specs()
        values = core.compute_subset_mmds(specs, X, Y, subset_count, 90, 0, False)
        assert np.abs(values[:, None] - candidate_values).min(axis=1).max() < 1e-12
        assert values[0] == pytest.approx(
            core.compute_subset_mmds(specs, X, Y, 61 - subset_count, 90, 0, False)[0]
        )

    @pytest.mark.parametrize("size", [30, 400])
    def test_kid_is_unbiased_for_full_sample_mmd(self, size, rng):
        X, Y = rng.normal(size=(700, 40)), rng.normal(0.2, size=(500, 40))
        mean, std = mm.kid(X, Y, 200, size, rng=0)
        assert mean == pytest.approx(
            oracles.compute_mmd_squared(mm.Polynomial(), X, Y), abs=4 * std / 200**0.5
        )
        assert_allclose(
            mm.kid(X.astype("f4"), Y.astype("f4"), 200, size, rng=0), (mean, std), atol=1e-6
        )

    def test_cmmd_normalizes_rows(self, rng):
        X, Y = rng.normal(size=(2, 40, 8))
        normalized = [Z / np.linalg.norm(Z, axis=1, keepdims=True) for Z in (X, Y)]
        expected = 1000 * oracles.compute_mmd_squared(mm.RBF(10), *normalized, biased=True)
        assert mm.cmmd(X * 1e99, Y * 1e-200) == pytest.approx(expected) == mm.cmmd(X, Y)
        with pytest.raises(ValueError, match="Y has only zeros in row 1"):
            mm.cmmd([[1, 0]], [[0, 1], [0, 0]])


def test_kid_std_does_not_overflow(rng):
    X = rng.normal(size=(40, 2))
    small, huge = (mm.kid(X * scale, X * scale, 9, 10, rng=0) for scale in (1e10, 1e30))
    assert huge == pytest.approx(np.multiply(small, 1e120))


@pytest.mark.once
def test_pair_limit_raises_before_computing():
    X, kernel = np.broadcast_to(np.arange(8.0), (2 * 10**7, 8)), mm.RBF(1)
    for call in (
        lambda: mm.maximum_mean_discrepancy(X, X, kernel),
        lambda: mm.witness_function(X, X, X, kernel),
        lambda: mm.maximum_mean_discrepancy(X, X),
        lambda: mm.hsic(X, X),
        lambda: mm.mmd_test(X, X, kernel, exact=True),
    ):
        with pytest.raises(ValueError, match=r"kernel values, and the limit is 1e\+14; \w"):
            call()
