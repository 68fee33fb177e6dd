"""The limits on the magnitudes and the scales of data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import meanmap as mm

LEVELS = [0.1, 0.5, 0.9]
CALLS = {
    "distance": mm.maximum_mean_discrepancy,
    "test": mm.mmd_test,
    "independence": mm.hsic_test,
    "features": lambda X, Z: mm.ConditionalEmbedding().fit(Z, X),
    "targets": lambda X, Z: mm.ConditionalEmbedding(kernel_y=mm.RBF(1)).fit(X, Z),
    "prediction": lambda X, Z: mm.ConditionalEmbedding().fit(X, X.a).predict_quantiles(Z, LEVELS),
}


@pytest.mark.parametrize("value", [1.797e308, -1e160, 1.1e100])
@pytest.mark.parametrize("name", CALLS)
def test_value_above_the_limit_raises_with_its_row_and_column(name, value, rng):
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=["a", "b"])
    Z = X.assign(b=X.b.mask(X.index == 7, value))
    with pytest.raises(
        ValueError, match=r"at row 7, column 'b'; magnitudes are limited to 1e\+100"
    ):
        CALLS[name](X, Z)


@pytest.mark.parametrize("name", ["test", "independence", "features", "targets"])
def test_scale_below_the_limit_raises_with_its_column(name, rng):
    X = pd.DataFrame(rng.normal(size=(50, 2)) * [1, 1e-305], columns=["a", "b"])
    with pytest.raises(ValueError, match=r"in column 'b' typically differ by .* limited to 1e-100"):
        CALLS[name](X if name == "test" else X[["a"]], X)


@pytest.mark.parametrize("y_scale", [1e-98, 1e98])
@pytest.mark.parametrize("x_scale", [1e-98, 1e98])
def test_results_scale_with_the_data_within_the_limits(x_scale, y_scale, rng):
    X = rng.normal(size=(300, 2))
    y = rng.normal(np.sin(2 * X[:, 0]), 0.2)

    def compute_results(a, b):
        model = mm.ConditionalEmbedding().fit(a * X, b * y)
        return [
            *model.predict_quantiles(a * X[:5], LEVELS).ravel() / b,
            *model.posterior(mm.Embedding(a * X[:9]), b * y[0]).mean() / a,
            mm.mmd_test(a * X[:150], a * X[150:], rng=0).pvalue,
        ]

    assert_allclose(compute_results(x_scale, y_scale), compute_results(1, 1), atol=5e-3)


@pytest.mark.parametrize("scale", [1e-98, 1])
@pytest.mark.parametrize("outlier_count", [1, 5, 60])
def test_outliers_at_the_limit_leave_the_median_intact(scale, outlier_count, rng):
    X = rng.normal(size=(300, 2))
    y = scale * rng.normal(X[:, 0], 0.1)
    y[:outlier_count], X[-outlier_count:, 1] = 1e100, -1e100
    quantiles = mm.ConditionalEmbedding().fit(X, y).predict_quantiles([[0.0, 0.0]], LEVELS)
    assert np.isfinite(quantiles).all()
    assert abs(quantiles[0, 1] / scale) < 0.2
