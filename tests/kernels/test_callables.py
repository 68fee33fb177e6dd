import threading
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise

import meanmap as mm
from support import oracles

KERNEL = mm.RBF(1.5)


def compute_rbf_gram(A, B):
    return oracles.compute_gram(KERNEL, A, B)


def test_callable_matches_equivalent_native_kernel(rng):
    X, Y = rng.normal(size=(2, 520, 2))
    calls = [
        lambda k: mm.maximum_mean_discrepancy(X, Y[:90], k, squared=True),
        lambda k: mm.maximum_mean_discrepancy(X, Y[:90], k, biased=True),
        lambda k: mm.witness_function(X, Y, X[:7], k),
        lambda k: mm.mmd_matrix([X[:9], Y[:20], X[30:]], kernel_fn=k),
        lambda k: mm.hsic(X, Y, KERNEL, k, biased=True),
        lambda k: mm.mmd_test(X, Y, k, n_resamples=20, rng=0).null_distribution,
        lambda k: mm.mmd_test(X, Y[:9], [mm.Laplacian(), k], n_resamples=20, rng=0).statistic,
        lambda k: mm.mmd_test_batches(X, np.split(Y[:90], 9), k, rng=0)[3].statistic,
        lambda k: mm.hsic_test(X, Y, k, k, n_resamples=9, rng=0).null_distribution,
        lambda k: mm.Embedding(X, None, k).herd(5),
        lambda k: mm.ConditionalEmbedding(k, k, 1e-3).fit(X, Y).predict(Y[:5]),
    ]
    for call in calls:
        assert_allclose(call(compute_rbf_gram), call(KERNEL), atol=1e-9)


def test_callable_receives_bounded_tiles_on_calling_thread(rng):
    recorded_calls = set()

    def record_call(A, B):
        recorded_calls.add((max(len(A), len(B)) <= 480, threading.get_ident()))
        values = A @ B.T
        A[:] = B[:] = 0
        return values

    X, Y = rng.normal(size=(2, 3000, 2))
    expected = mm.maximum_mean_discrepancy(X, Y, mm.Linear(), squared=True)
    assert mm.maximum_mean_discrepancy(X, Y, record_call, squared=True) == pytest.approx(expected)
    assert recorded_calls == {(True, threading.get_ident())}


def test_callable_may_reenter_library(rng):
    X, Y = rng.normal(size=(2, 600, 2))
    assert mm.hsic(X, Y, KERNEL.__call__, KERNEL) == pytest.approx(mm.hsic(X, Y, KERNEL, KERNEL))


def test_callable_exception_propagates(rng):
    def raise_on_large_tile(A, B):
        if len(A) > 100:
            raise KeyError("mine")
        return A @ B.T

    with pytest.raises(KeyError, match="mine"):
        mm.maximum_mean_discrepancy(*rng.normal(size=(2, 600, 2)), raise_on_large_tile)


@pytest.mark.parametrize(
    ("kernel_fn", "message"),
    [
        (lambda A, B: mm.RBF().resolve(A, B)(A, B), "own bandwidth"),
        (lambda A, B: (A - A.mean(0)) @ (B - B.mean(0)).T, "depending on the other rows"),
        (lambda A, B: A @ (B + 1).T, "not symmetric"),
        (lambda A, B: (A * B).sum(axis=1), "must return their Gram matrix"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), "kernel_fn returned has a missing value"),
    ],
)
def test_invalid_kernel_function_raises(kernel_fn, message, rng):
    with pytest.raises(ValueError, match=message):
        mm.maximum_mean_discrepancy(*rng.normal(size=(2, 50, 2)), kernel_fn)


@pytest.mark.parametrize("kernel_fn", ["rbf", 1.0, mm.RBF])
def test_non_kernel_object_raises(kernel_fn):
    with pytest.raises(TypeError, match="kernel_fn"):
        mm.maximum_mean_discrepancy([0, 1], [2, 3], kernel_fn)


@pytest.mark.parametrize(
    ("kernel_fn", "is_native"),
    [
        (pairwise.rbf_kernel, True),
        (partial(pairwise.rbf_kernel, gamma=0.2), True),
        (pairwise.laplacian_kernel, True),
        (partial(pairwise.laplacian_kernel, gamma=2), True),
        (pairwise.polynomial_kernel, True),
        (partial(pairwise.polynomial_kernel, degree=2, gamma=0.1, coef0=0), True),
        (pairwise.linear_kernel, True),
        (partial(pairwise.rbf_kernel, gamma=0.0), False),
        (partial(pairwise.polynomial_kernel, degree=1.5, coef0=50), False),
        (partial(pairwise.polynomial_kernel, coef0=-1), False),
        (pairwise.cosine_similarity, False),
    ],
)
def test_scikit_learn_kernel_functions_keep_their_parameters(kernel_fn, is_native, rng):
    Z = rng.normal(size=(70, 3))
    result = mm.mmd_test(Z[:30], Z[30:], kernel_fn, n_resamples=1)
    assert result.statistic == pytest.approx(
        oracles.compute_mmd_from_gram(kernel_fn(Z, Z), np.arange(70) < 30), abs=1e-11
    )
    assert isinstance(result.kernel, mm.Kernel) == is_native


def test_fit_invokes_callable_only_on_calling_thread(rng):
    recorded_calls = set()

    def record_call(A, B):
        recorded_calls.add(threading.get_ident())
        return KERNEL(A, B)

    X = rng.normal(size=(900, 30))
    mm.ConditionalEmbedding(record_call, record_call).fit(X, X[:, 0]).predict(X)
    assert recorded_calls == {threading.get_ident()}
