import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import Matern

import meanmap as mm
from meanmap._native import core
from support import oracles

SHAPES = [(1, 1, 1), (21, 3, 2), (257, 21, 7), (5, 499, 33), (250, 263, 131), (13, 50, 600)]


@pytest.mark.parametrize("kernel", oracles.KERNELS, ids=repr)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.usefixtures("thread_count")
def test_gram_matches_direct_differences(kernel, dtype, rng):
    for m, n, d in SHAPES:
        X, Y = ((rng.normal(size=(size, d)) / d**0.5).astype(dtype) for size in (m, n))
        Y[0] = X[0]
        tolerance = 1e-12 * oracles.compute_max_diagonal(kernel, X, Y)
        assert kernel(X, Y).dtype == np.float64
        assert_allclose(kernel(X, Y), oracles.compute_gram(kernel, X, Y), rtol=0, atol=tolerance)
        assert_allclose(kernel(X), oracles.compute_gram(kernel, X), rtol=0, atol=tolerance)


@pytest.mark.parametrize("kernel", oracles.KERNELS, ids=repr)
def test_gram_is_exactly_symmetric(kernel, rng, check_thread_invariance):
    X = rng.normal(size=(701, 5))
    K = check_thread_invariance(lambda: kernel(X))
    assert_array_equal(K, K.T)
    if kernel in oracles.DISTANCE_KERNELS:
        assert_array_equal(np.diag(K), 1)
        assert K.max() == 1


def generate_ill_conditioned_samples(rng):
    noise = rng.normal(size=(600, 4))
    yield "timestamps", noise + 1e9
    yield "distant clusters", noise + 1e6 * rng.integers(3, size=(600, 1))
    yield "moderately separated clusters", noise + 300 * rng.integers(2, size=(600, 1))
    yield "repeated rows", noise[rng.integers(20, size=600)]
    yield "nearly repeated rows", noise[rng.integers(200, size=600)] + 1e-7 * noise
    yield "heavy tails", rng.standard_cauchy(size=(600, 4)) ** 3
    yield "linear trend", noise + np.arange(600)[:, None] * 2.0
    yield (
        "high-dimensional distant clusters",
        rng.normal(size=(300, 300)) / 17 + 1e5 * rng.integers(2, size=(300, 1)),
    )
    yield (
        "high-dimensional repeated rows",
        (rng.normal(size=(150, 300)) * 10)[rng.integers(150, size=300)],
    )


@pytest.mark.parametrize("kernel", oracles.DISTANCE_KERNELS, ids=repr)
def test_accuracy_is_independent_of_offset_and_scale(kernel, rng):
    for name, X in generate_ill_conditioned_samples(rng):
        K = oracles.compute_gram(kernel, X)
        assert_allclose(kernel(X), K, rtol=0, atol=3e-12, err_msg=name)
        in_x = np.arange(len(X)) < 140
        result = mm.maximum_mean_discrepancy(X[:140], X[140:], kernel, squared=True)
        assert result == pytest.approx(oracles.compute_mmd_from_gram(K, in_x), abs=1e-11), name
        X_float32 = X.astype(np.float32)
        result = mm.maximum_mean_discrepancy(X_float32[:140], X_float32[140:], kernel, squared=True)
        assert result == pytest.approx(
            oracles.compute_mmd_squared(kernel, X_float32[:140], X_float32[140:]), abs=1e-6
        ), name


@pytest.mark.parametrize("kernel", oracles.DISTANCE_KERNELS, ids=repr)
@pytest.mark.parametrize("scale", [1e-99, 1e99])
def test_resolved_gram_is_invariant_to_extreme_scaling(kernel, scale, rng):
    X = rng.normal(size=(40, 3))
    unresolved = dataclasses.replace(kernel, sigma=None)
    assert_allclose(
        unresolved.resolve(X * scale)(X * scale), unresolved.resolve(X)(X), rtol=0, atol=1e-12
    )


@pytest.mark.parametrize("kernel", oracles.DISTANCE_KERNELS, ids=repr)
def test_outlier_at_the_magnitude_limit_does_not_affect_other_entries(kernel, rng):
    X = rng.normal(size=(40, 3))
    K = kernel(np.vstack([X, [[1e100, -1e100, 0], [-1e100, 1e100, 0]]]))
    assert_allclose(K[:40, :40], kernel(X), rtol=0, atol=1e-12)
    assert_allclose(K[40:], np.eye(42)[40:], atol=1e-99)


def test_tiny_values_keep_relative_accuracy():
    t = np.linspace(0, 37, 1001)
    assert_allclose(mm.RBF(1)([0], t)[0], np.exp(-(t**2) / 2), rtol=1e-12)
    assert mm.RBF(1)([0], [40]).item() == 0


def test_nearby_float32_values_avoid_cancellation():
    assert mm.RBF(1)(np.float32([10000]), np.float32([10001])).item() == pytest.approx(0.6065306597)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_matches_scikit_learn(nu, rng):
    X = rng.normal(size=(30, 3))
    assert_allclose(mm.Matern([1, 2, 3], nu)(X), Matern([1, 2, 3], nu=nu)(X), rtol=0, atol=1e-13)


@pytest.mark.parametrize("kernel_class", [mm.RBF, mm.Laplacian, mm.InverseMultiquadric])
def test_per_column_sigma_matches_oracle(kernel_class, rng):
    sigma = rng.uniform(5, 50, size=150)
    X = rng.normal(size=(60, 150))
    assert_allclose(
        kernel_class(sigma)(X), oracles.compute_gram(kernel_class(sigma), X), rtol=0, atol=1e-13
    )


def test_named_sigma_is_matched_to_columns(rng):
    frame = pd.DataFrame(rng.normal(size=(9, 2)), columns=["a", "b"])
    expected = mm.RBF([1, 5])(frame.to_numpy())
    for kernel in (mm.RBF({"b": 5, "a": 1}), mm.RBF(pd.Series({"a": 1, "b": 5}))):
        assert_allclose(kernel(frame[["b", "a"]], frame), expected, rtol=0, atol=1e-15)
        assert_allclose(eval(repr(kernel), vars(mm))(frame), expected, rtol=0, atol=1e-15)
    with pytest.raises(ValueError, match="different orders"):
        mm.RBF([1, 5])(frame, frame[["b", "a"]])
    with pytest.raises(ValueError, match="only sigma has 'c'"):
        mm.RBF({"a": 1, "c": 5})(frame)


@pytest.mark.parametrize(
    ("X", "Y", "expected"),
    [
        (["a", "bb"], ["bb", "b"], [[0, 0], [1, 0]]),
        (np.array(["a", "bb"]), np.array(["a"]), [[1], [0]]),
        ([2**62, 2**62 + 1], [2**62 + 1], [[0], [1]]),
        ([2**53 + 1, 2], [float(2**53), 2.0], [[0, 0], [0, 1]]),
        (np.uint64([2**64 - 1, 7]), np.int64([-1, 7]), [[0, 0], [0, 1]]),
        ([0.0, 1e-320], [-0.0], [[1], [0]]),
        ([1, "1"], [1.0], [[1], [0]]),
        ([["a", 1], ["a", 2]], [["a", 2]], [[0], [1]]),
        (np.int8([-1, 1]), np.array([-1], ">i4"), [[1], [0]]),
        (pd.Series(["x", "y"], dtype="category"), pd.Series(["y"]), [[0], [1]]),
        (pd.DataFrame({"i": [2**60, 2**60 + 1], "f": 0.5}), [[2**60, 0.5]], [[1], [0]]),
        (np.array(["2020-01-01"], "M8[D]"), np.array(["2020-01-01T00"], "M8[h]"), [[1]]),
    ],
)
def test_delta_compares_exactly(X, Y, expected):
    assert_array_equal(mm.Delta()(X, Y), expected)


@pytest.mark.parametrize(
    "labels", [["a", None], ["a", np.nan], [1.0, np.nan], pd.Series(["a", None])]
)
def test_delta_rejects_missing_labels(labels):
    with pytest.raises(ValueError, match=r"X has a missing value at row 1"):
        mm.Delta()(labels)


class TestMedianRule:
    def test_known_values(self):
        assert mm.RBF().resolve([0, 1, 3]).sigma == 2
        assert mm.RBF().resolve([0, 1], [3])([0], [2]).item() == pytest.approx(0.6065306597)
        assert mm.RBF().resolve([0] * 7 + [3]).sigma == 3
        assert mm.RBF().resolve([[5, 5]] * 4).sigma == 1
        assert mm.RBF().resolve([7]).sigma == 1
        assert mm.RBF(4).resolve([0, 1, 3]).sigma == 4

    @pytest.mark.parametrize(("n", "d"), [(2, 1), (5, 2), (100, 3), (483, 150), (2048, 2)])
    @pytest.mark.parametrize(("kernel_class", "order"), [(mm.Matern, 2), (mm.Laplacian, 1)])
    def test_is_exact_up_to_2048_rows(self, n, d, kernel_class, order, rng):
        for X in (rng.normal(size=(n, d)), rng.integers(3, size=(n, d))):
            assert kernel_class().resolve(X).sigma == pytest.approx(
                oracles.compute_median_distance(X, order), rel=1e-12
            )

    def test_is_accurate_on_ill_conditioned_samples(self, rng):
        for name, X in generate_ill_conditioned_samples(rng):
            assert mm.RBF().resolve(X).sigma == pytest.approx(
                oracles.compute_median_distance(X), rel=1e-11
            ), name

    @pytest.mark.parametrize("use_ranks", [False, True])
    def test_subsampled_median_is_invariant_to_row_and_column_order(
        self, use_ranks, rng, check_thread_invariance
    ):
        X = rng.normal(size=(5000, 3)).round(1) * [1, 2, 3]
        if use_ranks:
            X = X.argsort(axis=0).argsort(axis=0)
        sigma = check_thread_invariance(lambda: mm.RBF().resolve(X).sigma)
        shuffled = rng.permutation(X)
        assert mm.RBF().resolve(shuffled[1234:], shuffled[:1234]).sigma == sigma
        assert mm.RBF().resolve(X[:, [2, 0, 1]]).sigma == pytest.approx(sigma, rel=1e-12)
        assert mm.RBF().resolve(X * 3 + 100).sigma == pytest.approx(3 * sigma, rel=1e-12)
        assert sigma == pytest.approx(oracles.compute_median_distance(X), rel=0.03)

    def test_subsampling_does_not_alias_with_panel_data(self):
        panel = np.array([(day / 1e4, unit) for day in range(2048) for unit in range(8)])
        assert mm.RBF().resolve(panel).sigma == pytest.approx(2, rel=0.05)

    def test_finds_single_distinct_row(self):
        assert mm.RBF().resolve(np.r_[np.zeros(50_000), 3, np.zeros(50_000)]).sigma == 3


@pytest.mark.parametrize("kernel", [*oracles.KERNELS, mm.RBF(), mm.RBF([1, 2])], ids=repr)
def test_kernels_are_immutable_hashable_and_picklable(kernel):
    copy = pickle.loads(pickle.dumps(kernel))
    assert copy == kernel == eval(repr(kernel), vars(mm))
    assert hash(copy) == hash(kernel)
    assert kernel != mm.Laplacian(123)
    with pytest.raises(AttributeError):
        kernel.sigma = 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mm.RBF(0), ValueError, "sigma must be finite and positive"),
        (lambda: mm.RBF(np.nan), ValueError, "sigma"),
        (lambda: mm.RBF([1, -1]), ValueError, "sigma"),
        (lambda: mm.RBF([[1]]), ValueError, "shape"),
        (lambda: mm.RBF(1e-320), ValueError, "rescale"),
        (lambda: mm.RBF("median"), TypeError, "sigma must be a number"),
        (lambda: mm.Matern(nu=2), ValueError, "0.5, 1.5 or 2.5"),
        (lambda: mm.Polynomial(2.5), ValueError, "degree must be an integer"),
        (lambda: mm.Polynomial(0), ValueError, "degree must be at least 1"),
        (lambda: mm.Polynomial(coef0=-1), ValueError, "coef0"),
        (lambda: mm.RBF()([0, 1]), ValueError, "resolve"),
        (lambda: mm.RBF([1, 2])([[0, 1, 2]]), ValueError, "2 values but the data have 3 columns"),
        (lambda: mm.Polynomial()([1e100, 1]), np.linalg.LinAlgError, "overflow"),
        (lambda: mm.RBF(1)(np.zeros(2_000_000)), MemoryError, "32,000.00 GB.*maximum_mean"),
    ],
)
def test_invalid_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_median_rule_with_widely_different_scales(rng):
    small, large = rng.normal(size=(60, 2)), rng.normal(size=(30, 2)) * 1e99
    assert 1e98 < mm.RBF().resolve(small, large).sigma < 1e100


@pytest.mark.parametrize("kernel", oracles.KERNELS)
@pytest.mark.parametrize("order", "CF")
def test_gram_against_single_high_dimensional_row(kernel, order, rng):
    X = np.asarray(rng.normal(size=(250, 301)) / 20, order=order)
    expected = oracles.compute_gram(kernel, X, X[7:8])
    assert_allclose(kernel(X, X[7:8]), expected, rtol=0, atol=1e-13)
    assert_allclose(kernel(X[7:8], X).T, expected, rtol=0, atol=1e-13)


def test_named_bandwidths_compare_by_name():
    kernel = mm.RBF({"a": 1, "b": 2})
    assert mm.RBF({"b": 1, "a": 2}) != kernel != mm.RBF([1, 2])
    assert {kernel} == {mm.RBF({"b": 2, "a": 1})}


def test_robust_scale_is_median_of_nonzero_differences(rng):
    for n in (2, 3, 50, 701):
        X = rng.normal(size=(n, 5)) * [1, 1e-200, 1e200, 1, 0]
        X[:, 3] = X[:, 3].round()
        assert_allclose(
            core.compute_column_statistics(X).scales,
            [oracles.compute_median_distance(x, 1) for x in X.T],
        )
    assert core.compute_column_statistics(rng.normal(size=(50_000, 1))).scales == pytest.approx(
        0.954, rel=0.02
    )
