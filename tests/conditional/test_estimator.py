import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_diabetes
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import meanmap as mm
from support import oracles

UNIT_RBF = mm.RBF(1.0)


@pytest.mark.once
@parametrize_with_checks([mm.ConditionalEmbedding(), mm.ConditionalEmbeddingClassifier()])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def sample_regression_data(rng, n, d):
    X = rng.normal(size=(n, d))
    return X, np.column_stack([np.sin(2 * X[:, 0]), X[:, -1]]) + 0.2 * rng.normal(size=(n, 2)) + 5


def shift_to_unit_sum(weights):
    return weights + (1 - weights.sum(axis=-1, keepdims=True)) / weights.shape[-1]


@pytest.mark.parametrize(
    ("n", "d", "kernel"),
    [
        (1, 1, UNIT_RBF),
        (90, 5, UNIT_RBF),
        (900, 1, UNIT_RBF),
        (900, 2, UNIT_RBF),
        (300, 3, mm.Polynomial()),
    ],
)
@pytest.mark.parametrize("ridge", [1e-4, 1.0])
def test_low_rank_fit_matches_dense_solve(n, d, kernel, ridge, rng):
    X, Y = sample_regression_data(rng, n, d)
    model = mm.ConditionalEmbedding(kernel, UNIT_RBF, ridge / n, trend=False).fit(X, Y)
    assert model.rank_ == n if n < 100 else model.rank_ < n / 2
    assert model.residual_ < 1e-13
    X_new = np.vstack([X[:5], rng.normal(size=(40, d)) * 2.5])
    ridge_weights = oracles.solve_ridge(
        oracles.compute_gram(kernel, X), ridge, oracles.compute_gram(kernel, X, X_new)
    ).T
    atol = 1e-6 * max(1, np.abs(ridge_weights).max())
    assert_allclose(model.weights(X_new), shift_to_unit_sum(ridge_weights), atol=atol)
    assert_allclose(model.predict(X_new), shift_to_unit_sum(ridge_weights) @ Y, atol=5 * atol)


@pytest.mark.parametrize(("n", "d"), [(60, 3), (900, 1)])
def test_trend_matches_universal_kriging(n, d, rng):
    X, Y = sample_regression_data(rng, n, d)
    model = mm.ConditionalEmbedding(UNIT_RBF, UNIT_RBF, 0.1 / n, trend=True).fit(X, Y)
    X_new = rng.normal(size=(20, d)) * 3
    expected = oracles.compute_kriging_weights(UNIT_RBF, 0.1, X, X_new)
    assert_allclose(model.weights(X_new), expected, rtol=0, atol=1e-6)
    assert_allclose(model.predict(X_new), expected @ Y, rtol=0, atol=1e-6)


def test_rank_limited_fit_matches_nystrom_estimator(rng):
    X, Y = sample_regression_data(rng, 400, 4)
    model = mm.ConditionalEmbedding(UNIT_RBF, UNIT_RBF, 1e-3, max_rank=70, trend=False).fit(X, Y)
    pivots = model.__getstate__()["fit"]["model"]["mean"]["regression"]["pivot_rows"]

    def compute_nystrom_gram(A, B):
        return UNIT_RBF(A, pivots) @ np.linalg.solve(UNIT_RBF(pivots), UNIT_RBF(pivots, B))

    X_new = rng.normal(size=(20, 4))
    expected = shift_to_unit_sum(
        oracles.solve_ridge(compute_nystrom_gram(X, X), 0.4, compute_nystrom_gram(X, X_new)).T
    )
    assert model.rank_ == 70
    assert model.residual_ == pytest.approx(1 - np.trace(compute_nystrom_gram(X, X)) / 400)
    assert_allclose(model.weights(X_new), expected, atol=1e-9)
    assert_allclose(model.predict(X_new), expected @ Y, atol=1e-9)


def test_outliers_do_not_exhaust_max_rank(rng):
    X = np.vstack([rng.normal(size=(5000, 1)), rng.uniform(10, 1e5, size=(200, 1))])
    model = mm.ConditionalEmbedding(UNIT_RBF, UNIT_RBF, 1e-6, max_rank=60).fit(
        X, np.sin(2 * X[:, 0])
    )
    assert_allclose(model.predict([[-1], [0.5]]), np.sin([-2, 1]), atol=0.02)


def test_results_are_independent_of_thread_count(rng, check_thread_invariance):
    X, Y = sample_regression_data(rng, 1700, 2)

    def fit_and_predict():
        model = mm.ConditionalEmbedding(max_rank=150).fit(X, Y)
        return np.r_[
            model.predict(X).ravel(), model.posterior(mm.Embedding(X[:99]), Y[0]).points.ravel()
        ]

    check_thread_invariance(fit_and_predict)


@pytest.mark.parametrize("trend", [False, True])
def test_tuning_minimizes_leave_one_out_error(trend, rng):
    X, Y = sample_regression_data(rng, 40, 2)
    n, x_sigma, y_scales = 40, oracles.compute_median_distance(X), oracles.compute_robust_scales(Y)
    y_sigma = y_scales * oracles.compute_median_distance(Y / y_scales)

    def compute_leave_one_out_loss(kernel, ridge):
        K, residual_operator = oracles.compute_gram(kernel, X), np.eye(n)
        for i in range(n):
            is_training = np.arange(n) != i
            residual_operator[i, is_training] = -(
                oracles.compute_kriging_weights(kernel, ridge, X[is_training], X[[i]])
                if trend
                else shift_to_unit_sum(
                    oracles.solve_ridge(K[is_training][:, is_training], ridge, K[is_training, i])
                )
            )
        return np.log(np.mean((residual_operator @ Y) ** 2, axis=0)).mean()

    grid = [(mm.RBF(x_sigma * 2.0**a), 10.0**b) for a in range(-4, 4) for b in range(-5, 4)]
    kernel, ridge = min(grid, key=lambda point: compute_leave_one_out_loss(*point))
    model = mm.ConditionalEmbedding(mm.RBF(), trend=trend).fit(X, Y)
    assert_allclose(model.kernel_x_.sigma, kernel.sigma)
    assert_allclose(model.kernel_y_.sigma, y_sigma)
    assert model.regularization_param_ == pytest.approx(ridge / n)


def test_refit_with_tuned_parameters_and_sparse_input(rng):
    X, Y = sample_regression_data(rng, 700, 2)
    tuned = mm.ConditionalEmbedding().fit(X, Y)
    refitted = mm.ConditionalEmbedding(tuned.kernel_x_, None, tuned.regularization_param_)
    assert_allclose(refitted.fit(csr_array(X), Y).predict(csr_array(X)), tuned.predict(X))
    with pytest.raises(MemoryError, match="a dense X"):
        refitted.fit(csr_array((10**6, 10**6)), np.zeros(10**6))


def test_only_unspecified_parameters_are_tuned(rng):
    X, Y = sample_regression_data(rng, 80, 2)
    assert mm.ConditionalEmbedding(UNIT_RBF).fit(X, Y).kernel_x_ == UNIT_RBF
    model = mm.ConditionalEmbedding(mm.Matern(nu=2.5), regularization_param=0.003).fit(X, Y)
    assert model.regularization_param_ == 0.003
    log2_ratio = np.log2(model.kernel_x_.sigma / oracles.compute_median_distance(X))
    assert (model.kernel_x_.nu, log2_ratio) == (2.5, pytest.approx(round(log2_ratio)))


@pytest.mark.once
def test_unscaled_diabetes_error_matches_grid_search():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    meanmap_error = grid_search_error = 0
    for seed in range(3):
        X_fit, X_new, y_fit, y_new = train_test_split(X, y, random_state=seed)
        meanmap_error += np.mean(
            (mm.ConditionalEmbedding().fit(X_fit, y_fit).predict(X_new) - y_new) ** 2
        )
        robust_scales = oracles.compute_robust_scales(X_fit)
        sigmas = oracles.compute_median_distance(X_fit / robust_scales) * 2.0 ** np.arange(-3, 4)
        grid = {"gamma": 0.5 / sigmas**2, "alpha": 10.0 ** np.arange(-5, 2)}
        search = GridSearchCV(KernelRidge(kernel="rbf"), grid).fit(X_fit / robust_scales, y_fit)
        grid_search_error += np.mean((search.predict(X_new / robust_scales) - y_new) ** 2)
    assert meanmap_error < 1.02 * grid_search_error


def test_gaussian_errors_decrease_with_sample_size():
    """Y = X + noise with X ~ N(0, 1), and the prior moved to N(0.7, 0.5²)."""
    grid = np.linspace(-2, 3.4, 200)
    prior = mm.Embedding(grid, np.exp(-((grid - 0.7) ** 2) / 0.5))

    def compute_errors(n, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, 1))
        model = mm.ConditionalEmbedding().fit(X, X[:, 0] + 0.5 * rng.normal(size=n))
        marginal, posterior = model.marginalize(prior), model.posterior(prior, 0.1)
        return marginal.mean() - 0.7, marginal.expect(np.square) - 0.99, posterior.mean()[0] - 0.4

    small, large = (
        np.abs([compute_errors(n, seed) for seed in range(6)]).mean(0) for n in (60, 4000)
    )
    assert (large < small / 2).all()
    assert (large < 0.03).all()


def test_prediction_far_from_training_data_follows_trend(rng):
    X, Y = sample_regression_data(rng, 300, 1)
    Y -= 5  # so that no column is bounded by zero
    for kernel in (None, mm.RBF()):
        model = mm.ConditionalEmbedding(kernel, trend=False).fit(X, Y)
        assert_allclose(model.predict([[1e4]])[0], Y.mean(0))
    far_prediction = mm.ConditionalEmbedding().fit(X, Y[:, 1]).predict([[1e4]])
    assert far_prediction == pytest.approx(1e4, rel=0.05)


def test_fit_with_duplicate_rows_and_constant_data(rng):
    X = np.repeat([[0.0], [1.0], [2.0]], 400, axis=0)
    y = X[:, 0] ** 2 + rng.normal(size=1200)
    model = mm.ConditionalEmbedding(UNIT_RBF, UNIT_RBF, 1e-13).fit(X, y)
    assert model.rank_ == 3
    assert_allclose(model.predict([[0], [1], [2]]), y.reshape(3, -1).mean(1), atol=1e-9)
    assert_allclose(mm.ConditionalEmbedding().fit(X, np.full(1200, 7)).predict([[0.5]]), 7)
    assert_allclose(mm.ConditionalEmbedding().fit(0 * X, y).predict([[0]]), y.mean())
    assert_allclose(mm.ConditionalEmbedding(mm.Linear()).fit(0 * X, y).predict([[1]]), y.mean())


def test_fit_with_categorical_features_and_targets():
    X = np.array([["sun"]] * 300 + [["rain"]] * 100)
    Y = ["dry"] * 270 + ["wet"] * 110 + ["dry"] * 20
    model = mm.ConditionalEmbedding(mm.Delta(), mm.Delta(), 1e-10).fit(X, Y)
    assert_allclose(model.condition("rain")(["wet", "dry"]), [0.8, 0.2], atol=1e-6)
    prior = mm.Embedding(["sun", "rain"], kernel_fn=mm.Delta())
    assert_allclose(model.posterior(prior, "wet")(["rain"]), 8 / 9, atol=0.01)
    with pytest.raises(ValueError, match="no training row has the labels"):
        model.posterior(prior, "snow")
    with pytest.raises(ValueError, match="no mean"):
        model.predict(X)


def test_frame_columns_are_matched_by_name(rng):
    X, Y = sample_regression_data(rng, 60, 2)
    frame = pd.DataFrame(X * [1, 50], columns=["a", "b"])
    model = mm.ConditionalEmbedding().fit(frame, Y)
    assert_array_equal(model.predict(frame[["b", "a"]]), model.predict(frame))
    assert_allclose(model.condition(frame[["b", "a"]].iloc[3]).mean(), model.predict(frame)[3])
    with pytest.raises(ValueError, match="X has no column 'b'; it has 'a', 'c'"):
        model.predict(frame.rename(columns={"b": "c"}))


def test_model_is_unchanged_by_input_mutation_failed_fit_and_pickling(rng):
    X, Y = sample_regression_data(rng, 60, 2)
    X_new = X.copy()
    model = mm.ConditionalEmbedding().fit(X, Y=Y)
    expected = model.predict(X_new)
    X[:] = Y[:] = np.inf
    with pytest.raises(ValueError, match="Y has infinity"):
        model.fit(X[:, :1], Y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_new), expected)


@pytest.mark.parametrize(
    "scorer", [mm.joint_probs_euclidean_scorer, mm.joint_probs_hilbert_schmidt_scorer]
)
def test_works_in_pipeline_and_grid_search(scorer, rng):
    X, Y = sample_regression_data(rng, 200, 2)
    pipeline = make_pipeline(StandardScaler(), mm.ConditionalEmbedding())
    grid = {"conditionalembedding__kernel_x": [mm.RBF(1e-4), UNIT_RBF]}
    search = GridSearchCV(pipeline, grid, scoring=scorer, cv=3).fit(X, Y - 5)
    assert search.best_index_ == 1


def test_invalid_arguments_raise(rng):
    X, Y = sample_regression_data(rng, 30, 2)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        mm.ConditionalEmbedding(lambda A, B: 1 - UNIT_RBF(A, B) + 0.1, UNIT_RBF, 1e-3).fit(X, Y)
    with pytest.raises(MemoryError, match="lower max_rank"):
        mm.ConditionalEmbedding(UNIT_RBF, max_rank=10**6).fit(np.zeros((10**6, 1)), np.zeros(10**6))
    model = mm.ConditionalEmbedding().fit(X, Y)
    with pytest.raises(ValueError, match="single observation"):
        model.condition(X)
    with pytest.raises(TypeError, match="prior must be an Embedding"):
        model.marginalize(X)
    with pytest.raises(ValueError, match=r"a prior needs a distribution.*herd"):
        model.marginalize(mm.Embedding(X[:2], [2, -1]))
    with pytest.raises(ValueError, match="q must be one or more numbers between 0 and 1"):
        model.predict_quantiles(X, [5, 95])


def test_extreme_regularization_values(rng):
    X, Y = sample_regression_data(rng, 300, 1)
    with pytest.raises(ValueError, match="n times regularization_param"):
        mm.ConditionalEmbedding(UNIT_RBF, None, 1e308).fit(X, Y)
    far_prediction = [
        mm.ConditionalEmbedding(UNIT_RBF, None, regularization, trend=False)
        .fit(X, Y)
        .predict([[10.0]])
        for regularization in (1e-30, 1e-320)
    ]
    assert_allclose(*far_prediction, rtol=1e-3)


def test_delta_kernel_fit_with_mixed_dtype_frames():
    X = pd.DataFrame({"c": pd.Categorical(["u", "v"] * 5), "d": True, "t": pd.Timestamp(0)})
    Y = pd.DataFrame({"a": [0, 1] * 5, "b": 1}, dtype="Int64")
    model = mm.ConditionalEmbedding(mm.Delta(), mm.Delta(), 1e-9).fit(X, Y)
    assert_allclose(model.predict(X), Y.to_numpy(float), atol=1e-6)


def test_series_with_integer_labels_is_matched_by_label(rng):
    X, Y = sample_regression_data(rng, 60, 2)
    frame = pd.DataFrame(X, columns=[1, 0])
    model = mm.ConditionalEmbedding().fit(frame, Y)
    assert_allclose(model.condition(frame[[0, 1]].iloc[0]).mean(), model.predict(X[:1])[0])


def test_explicit_tabular_kernel_uses_timestamps_and_keeps_sigma(rng):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=200), "a": rng.normal(size=200)})
    y = np.arange(200) + X.a
    assert mm.ConditionalEmbedding(mm.Tabular()).fit(X, y).score(X, y) > 0.99
    assert mm.ConditionalEmbedding(mm.Tabular(8.0)).fit(X, np.sin(3 * X.a)).kernel_x_.sigma == 8
    rows = list(zip(X.day.dt.date, X.a, strict=True))
    assert mm.ConditionalEmbedding().fit(rows, y).score(rows, y) > 0.99


def test_reused_kernel_handles_new_missing_values(rng):
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")).assign(d=["u", "v"] * 150)
    kernel = mm.ConditionalEmbedding().fit(X, X.a).kernel_x_
    X.loc[::3, "c"] = np.nan
    model = mm.ConditionalEmbedding(kernel).fit(X, 10.0 * X.c.isna())
    X_new = pd.DataFrame({"a": [0, 0, np.nan], "b": 0, "c": [0, np.nan, 0], "d": "u"})
    assert_allclose(model.predict(X_new)[:2], [0, 10], atol=0.1)
    assert model.predict(X_new)[2] < 7
