from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import meanmap as mm

euclidean_scorer, cosine_scorer = (
    mm.joint_probs_euclidean_scorer,
    mm.joint_probs_hilbert_schmidt_scorer,
)


def make_stub_regressor(values):
    return SimpleNamespace(predict=lambda X: values)


def test_scorers_match_formulas(rng):
    X, Y, predictions = rng.normal(1, size=(3, 50, 4))
    C, C_predicted = X.T @ Y / 50, X.T @ predictions / 50
    norm = np.linalg.norm
    assert euclidean_scorer(make_stub_regressor(predictions), X, Y) == pytest.approx(
        -norm(C - C_predicted)
    )
    expected = np.sum(C * C_predicted) / norm(C) / norm(C_predicted)
    assert cosine_scorer(make_stub_regressor(predictions), X, Y) == pytest.approx(expected)
    assert cosine_scorer(make_stub_regressor(predictions * 1e-200), X, Y * 1e99) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("scorer", [euclidean_scorer, cosine_scorer])
def test_scorers_do_not_broadcast_shapes(scorer, rng):
    X, y, predictions = rng.normal(size=(20, 3)), rng.normal(size=20), rng.normal(size=20)
    converters = [np.asarray, lambda v: v[:, None], pd.Series, pd.DataFrame]
    assert (
        len(
            {
                scorer(make_stub_regressor(f(predictions)), X, g(y))
                for f in converters
                for g in converters
            }
        )
        == 1
    )
    with pytest.raises(ValueError, match="same number of columns"):
        scorer(make_stub_regressor(predictions), X, X)
    with pytest.raises(ValueError, match=r"predict\(X\) has a missing value"):
        scorer(make_stub_regressor(predictions * np.nan), X, y)


def test_scorers_with_zero_moments():
    X, zero, one = np.eye(2), np.zeros(2), np.ones(2)
    assert cosine_scorer(make_stub_regressor(zero), X, zero) == 1
    assert (
        cosine_scorer(make_stub_regressor(zero), X, one)
        == cosine_scorer(make_stub_regressor(one), X, zero)
        == 0
    )
    assert euclidean_scorer(make_stub_regressor(one), X, one) == 0
