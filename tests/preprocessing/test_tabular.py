"""The Tabular kernel and its feature encoding."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import meanmap as mm
from support import oracles
from support.synthetic_data import sample_sales


def test_tabular_equals_rbf_on_documented_encoding(rng):
    X = sample_sales(rng, 80, missing_fraction=0.1)[["price", "payment"]]
    price = X.price.to_numpy()
    robust_scale = oracles.compute_robust_scales(price[~np.isnan(price), None])
    encoded = np.column_stack(
        [X.price.fillna(X.price.median()) / robust_scale, X.price.isna(), pd.get_dummies(X.payment)]
    ).astype(float)
    expected = np.exp(-cdist(encoded, encoded, "sqeuclidean") / 8)
    assert_allclose(mm.Tabular(2).resolve(X)(X), expected, rtol=0, atol=1e-12)


def test_resolved_kernel_pickles_and_accepts_new_categories_and_missing_values(rng):
    X, Y = (
        sample_sales(rng, 100),
        sample_sales(rng, 50, missing_fraction=0.2).replace({"cash": "cheque"}),
    )
    kernel = mm.Tabular().resolve(X)
    copy = pickle.loads(pickle.dumps(kernel))
    assert copy == kernel != mm.Tabular().resolve(Y)
    assert_array_equal(copy(X, Y.iloc[:, ::-1]), kernel(X, Y))
    assert mm.maximum_mean_discrepancy(X, Y, kernel, squared=True) == pytest.approx(
        oracles.compute_mmd_from_gram(kernel(pd.concat([X, Y])), np.arange(150) < 100)
    )
    assert mm.Embedding(X, None, kernel).distance(mm.Embedding(Y, None, kernel)) == pytest.approx(
        mm.maximum_mean_discrepancy(X, Y, kernel, biased=True)
    )


def test_text_column_error_suggests_tabular(rng):
    with pytest.raises(ValueError, match=r"the text 'ca.*Tabular\(\)"):
        mm.maximum_mean_discrepancy(sample_sales(rng, 20), sample_sales(rng, 20))
