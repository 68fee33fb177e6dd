"""Samples that differ only in numeric precision are not reported as drift."""

import numpy as np
import pytest
from scipy import stats

import meanmap as mm


@pytest.mark.parametrize("quantize", [lambda X: X.astype("f2"), lambda X: X.round(6)])
def test_rounded_embeddings_are_not_drift(quantize, rng):
    X = rng.normal(0, 0.05, size=(300, 96))
    X[:, :3] = 1e-8 * X[:, :3] + [0, 1e-7, -3e-9]
    assert mm.mmd_test(X, quantize(X), rng=0).pvalue > 0.9


def test_float32_cast_of_discrete_values_is_not_drift(rng):
    prices = rng.choice([0.1, 0.35, 1.99], size=(300, 2))
    assert mm.mmd_test(prices, prices.astype("f4"), rng=0).pvalue > 0.9


@pytest.mark.parametrize("number_format", ["%g", "%.4g", "%.2f"])
def test_tied_values_with_fewer_digits_are_not_drift(number_format, rng):
    X, Y = rng.choice(rng.lognormal(4, size=20), size=(2, 1500))
    result = mm.mmd_test(X, np.char.mod(number_format, Y).astype(float), rng=0)
    assert result.changes[0].distance == pytest.approx(stats.ks_2samp(X, Y).statistic)
    assert result.pvalue > 0.01


def test_common_precision_uses_coarser_rounding_and_keeps_real_changes(rng):
    X, Y = rng.integers(30, size=(2, 600)) / 70
    for coarse in (X.round(4), X.astype("f2")):
        assert mm.mmd_test(coarse, np.char.mod("%g", Y).astype(float), rng=0).pvalue > 0.01
    X, Y = np.maximum(rng.integers(-5, 5, size=(2, 1000)), 0)
    X, Y = np.take([0, 0.5, 1, 2, 10], X), np.take([0, 0.5, 1.45, 2.45, 14.5], Y)
    assert mm.mmd_test(X, Y, rng=0).pvalue == 0.001
