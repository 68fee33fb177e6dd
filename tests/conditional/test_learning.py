"""What the default fit learns: bandwidths, the scale, probabilities, and honest residuals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss

import meanmap as mm
from support import oracles
from support import stochastic_systems as systems


def sample_linear(rng, row_count, feature_count=1, noise=1.0):
    X = rng.normal(size=(row_count, feature_count))
    return X, rng.normal(X[:, 0], noise)


def test_irrelevant_columns_are_ignored(rng):
    X = rng.normal(size=(4000, 10))
    y = rng.normal(np.sin(3 * X[:, 0]), 0.1)
    model = mm.ConditionalEmbedding().fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.95
    assert model.feature_importances_[0] > 0.99


@pytest.mark.once
def test_friedman_error_is_below_that_of_gradient_boosting():
    X, y = make_friedman1(4000, 30, noise=1, random_state=0)
    error, boosted_error = (
        np.linalg.norm(model.fit(X[:2000], y[:2000]).predict(X[2000:]) - y[2000:])
        for model in (mm.ConditionalEmbedding(), HistGradientBoostingRegressor())
    )
    assert error < 0.8 * boosted_error


def test_feature_importances_are_the_fractions_of_explained_variance(rng):
    X = pd.DataFrame({"a": rng.normal(size=1500), "b": rng.choice(list("uvw"), 1500), "c": 1.0})
    X["d"] = 1000 * rng.normal(size=1500)
    terms = [2 * X.a, 3.0 * (X.b == "u"), 0 * X.c, 0 * X.d]
    model = mm.ConditionalEmbedding().fit(X, rng.normal(sum(terms), 0.2))
    variances = np.var(terms, axis=1)
    assert_allclose(model.feature_importances_, variances / variances.sum(), atol=0.05)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_learned_kernel_gives_the_ridge_regression_under_it(rng):
    X = rng.normal(size=(200, 3))
    y = rng.normal(np.sin(3 * X[:, 0]) * X[:, 1], 0.1)
    model = mm.ConditionalEmbedding(trend=False).fit(X, y)
    gram, ridge = model.kernel_x_(X), 200 * model.regularization_param_
    expected = y.mean() + gram @ oracles.solve_ridge(gram, ridge, y - y.mean())
    # `predict` adds the mean of a cell's residuals.
    assert np.abs(model.predict(X) - expected).mean() < 0.02


def test_learned_kernel_is_reused_without_tuning(rng):
    X, y = sample_linear(rng, 300, 3, 0.1)
    kernel = mm.ConditionalEmbedding().fit(X, np.sin(3 * y)).kernel_x_
    assert_array_equal(mm.ConditionalEmbedding(kernel).fit(X, X[:, 2]).kernel_x_(X), kernel(X))


@pytest.mark.parametrize("feature_count", [10, 30])
def test_coverage_in_noisy_subgroup(feature_count, rng):
    coverages = [systems.evaluate_noisy_subgroup(feature_count, rng) for _ in range(3)]
    assert_allclose(np.mean(coverages, axis=0), 0.895, atol=0.045)


def test_scale_is_learned_under_a_constant_mean():
    for seed in (1, 19):
        rng = np.random.default_rng(seed)
        X, X_new = rng.normal(size=(2, 2000, 1))
        sample_targets = systems.REGRESSION_MODELS["two branches"][1]
        model = mm.ConditionalEmbedding(trend=False).fit(X, sample_targets(X, rng))
        assert systems.compute_coverage(model, X_new, sample_targets(X_new, rng))[0].mean() > 0.87


@pytest.mark.parametrize("is_bootstrap", [False, True])
def test_duplicated_rows_do_not_narrow_intervals(is_bootstrap, rng):
    results = []
    for _ in range(10):
        X, y = sample_linear(rng, 200, 3)
        rows = rng.integers(200, size=200) if is_bootstrap else np.tile(np.arange(200), 2)
        model = mm.ConditionalEmbedding().fit(X[rows], y[rows])
        is_covered, width = systems.compute_coverage(model, *sample_linear(rng, 1000, 3))
        results.append((is_covered.mean(), width))
    assert_allclose(np.mean(results, axis=0), [0.9, 3.3], rtol=0.05)


@pytest.mark.parametrize("row_count", [6, 10, 20])
def test_small_sample_intervals_have_the_coverage_of_a_t_interval(row_count, rng):
    models = (mm.ConditionalEmbedding().fit(*sample_linear(rng, row_count)) for _ in range(200))
    coverages = [systems.compute_coverage(m, *sample_linear(rng, 50))[0] for m in models]
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.03)


def test_groups_give_intervals_for_new_groups(rng):
    subjects = np.arange(400).repeat(10)
    X = rng.normal(rng.normal(size=(400, 3))[subjects], 0.05)
    y = rng.normal(X[:, 0] + rng.normal(size=400)[subjects], 0.2)
    model = mm.ConditionalEmbedding().fit(X[:1000], y[:1000], groups=subjects[:1000].astype(str))
    assert 0.84 < systems.compute_coverage(model, X[1000:], y[1000:])[0].mean() < 0.95


@pytest.mark.parametrize("trend", [False, True])
def test_cross_validation_residuals_match_refitting_without_each_group(trend, rng):
    X, y = sample_linear(rng, 60, 2)
    groups, kernel = rng.integers(20, size=60), mm.RBF(1.0)
    model = mm.ConditionalEmbedding(kernel, None, 0.5 / 60, trend=trend).fit(X, y, groups=groups)
    expected = np.empty(60)
    for group in np.unique(groups):
        held_out, kept = groups == group, groups != group
        if trend:
            predicted = oracles.compute_kriging_weights(kernel, 0.5, X[kept], X[held_out]) @ y[kept]
        else:
            coefficients = oracles.solve_ridge(kernel(X[kept]), 0.5, y[kept] - y[kept].mean())
            predicted = y[kept].mean() + kernel(X[held_out], X[kept]) @ coefficients
        expected[held_out] = y[held_out] - predicted
    fit = model.__getstate__()["fit"]
    residuals = fit["model"]["mean"]["regression"]["validation"]["residuals"]
    assert_allclose(residuals[:, 0], expected[fit["rows"]["indices"]], atol=1e-7)


def test_sample_weight_matches_weighted_ridge_regression(rng):
    X, y = sample_linear(rng, 80, 2)
    weights, kernel = rng.exponential(size=80), mm.RBF(1.0)
    model = mm.ConditionalEmbedding(kernel, None, 0.01, trend=False).fit(X, y, 7 * weights)
    mean, ridges = np.average(y, weights=weights), 0.01 * weights.sum() / weights
    expected = mean + kernel(X / 2, X) @ np.linalg.solve(kernel(X) + np.diag(ridges), y - mean)
    assert_allclose(model.predict(X / 2), expected, atol=1e-7)


def test_sample_weight_reweights_the_distribution(rng):
    X, y = sample_linear(rng, 4000)
    model = mm.ConditionalEmbedding().fit(X, y, sample_weight=np.exp((y - X[:, 0]) / 2))
    expected = stats.norm.ppf([0.1, 0.5, 0.9], 0.5)
    assert_allclose(model.predict_quantiles([[0.0]], [0.1, 0.5, 0.9])[0], expected, atol=0.12)


def test_fit_is_independent_of_row_order(rng):
    X, y = sample_linear(rng, 500, 3)
    first, second = (
        mm.ConditionalEmbedding().fit(X[rows], np.sin(y[rows])).predict_quantiles(X[:9], [0.1, 0.9])
        for rows in (np.arange(500), rng.permutation(500))
    )
    assert_allclose(first, second)


def test_one_outlier_in_y_does_not_move_quantiles(rng):
    X, y = sample_linear(rng, 1000, noise=0.1)
    y[0] = -999
    quantiles = mm.ConditionalEmbedding().fit(X, y).predict_quantiles([[1.0]], [0.05, 0.5, 0.95])
    assert_allclose(quantiles[0], [0.835, 1, 1.165], atol=0.03)


def test_one_outlier_in_x_does_not_move_the_posterior(rng):
    X, y = sample_linear(rng, 1000, noise=0.1)
    X[0] = 99999
    posterior = mm.ConditionalEmbedding().fit(X, y).posterior(mm.Embedding(X), 1.0)
    assert posterior.quantile(0.5)[0] == pytest.approx(1, abs=0.05)


def test_wrapped_heading_has_no_mass_between_its_two_ends(rng):
    X = rng.uniform(-np.pi, np.pi, (2000, 1))
    y = (rng.normal(X[:, 0] + 0.25, 0.04) + np.pi) % (2 * np.pi) - np.pi
    assert (
        mm.ConditionalEmbedding().fit(X, y).condition(2.9).probability(lambda y: abs(y) < 2.5) == 0
    )


def test_many_labels_are_learned_whatever_their_spelling(rng):
    codes, means = rng.integers(60, size=1300), rng.normal(size=60)
    y = rng.normal(means[codes], 0.1)
    for prefix in ("a", "shop "):
        X = pd.DataFrame({"shop": [f"{prefix}{code}" for code in codes]})
        assert mm.ConditionalEmbedding().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_rare_class_probability_is_positive_and_calibrated(rng):
    X = rng.normal(size=(6000, 5))
    expected = special.expit(2 * X[:, 0] - 3)
    y = np.where(rng.random(6000) < expected, "yes", "no")
    classifier = mm.ConditionalEmbeddingClassifier().fit(X[:3000], y[:3000])
    probabilities = classifier.predict_proba(X[3000:])
    assert classifier.classes_.tolist() == ["no", "yes"]
    assert probabilities.min() > 0
    assert np.abs(probabilities[:, 1] - expected[3000:]).mean() < 0.02
    model = mm.ConditionalEmbedding().fit(X[:3000], y[:3000])
    assert_allclose(model.expect(lambda y: y == "yes", X[3000:]), probabilities[:, 1], atol=0.05)


def test_multiclass_log_loss_is_near_that_of_the_true_probabilities(rng):
    X = rng.normal(size=(6000, 4))
    logits = 2 * np.column_stack([X[:, 0], np.sin(2 * X[:, 1]), X[:, 0] * X[:, 1] / 2])
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    probabilities = mm.ConditionalEmbeddingClassifier().fit(X[:3000], y[:3000]).predict_proba(X)
    optimal_loss = log_loss(y[3000:], special.softmax(logits[3000:], axis=1))
    assert log_loss(y[3000:], probabilities[3000:]) < 1.04 * optimal_loss


@pytest.mark.once
def test_more_rows_lower_the_error(rng):
    X = rng.uniform(-2, 2, (42_000, 4))
    mean = np.sin(3 * X[:, 0]) * X[:, 1] + np.abs(X[:, 2])
    y = rng.normal(mean, 0.5)
    errors = [
        np.std(mm.ConditionalEmbedding().fit(X[:n], y[:n]).predict(X[-2000:]) - mean[-2000:])
        for n in (1000, 6000, 40_000)
    ]
    assert errors[0] > 1.3 * errors[1] > 1.3**2 * errors[2]
