"""Calibration of the distributions that condition, marginalize and posterior return."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import meanmap as mm
from support import stochastic_systems as systems
from support.synthetic_data import sample_sales


@pytest.fixture(scope="module")
def low_noise_model():
    X, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
    return mm.ConditionalEmbedding().fit(X, (X + 0.03 * noise)[:, 0])


def test_conditional_distribution_with_low_noise(low_noise_model):
    result = low_noise_model.condition([1.0])
    assert_allclose(result.quantile([0.05, 0.95]), [0.95, 1.05], atol=0.005)
    assert result.probability(lambda y: y > 1.049) == pytest.approx(0.05, abs=0.02)
    assert low_noise_model.marginalize(mm.Embedding([1.0])).std() == pytest.approx(0.03, rel=0.1)


@pytest.mark.once
@pytest.mark.parametrize("name", systems.REGRESSION_MODELS)
def test_prediction_intervals_have_nominal_coverage(name, rng):
    coverage, width_ratio = systems.evaluate_intervals(name, rng)
    assert 0.86 <= coverage <= 0.94
    assert width_ratio <= 1.5


@pytest.mark.once
@pytest.mark.parametrize("feature_count", [2, 4, 6])
def test_five_step_probability_of_rare_event(feature_count, rng):
    assert 0.03 <= systems.estimate_rare_event(feature_count, rng) <= 0.08


@pytest.mark.parametrize(
    ("feature_count", "noise"), [(1, 0.05), (1, 0.5), (2, 0.2), (4, 0.05), (4, 0.5)]
)
def test_gaussian_posterior_across_prior_widths(feature_count, noise, rng):
    for error, std_ratio in systems.evaluate_gaussian_posteriors(feature_count, noise, rng):
        assert error <= 0.25
        assert 0.8 <= std_ratio <= 1.2


def test_posterior_with_concentrated_prior(rng):
    X = rng.normal(size=(2000, 4))
    model = mm.ConditionalEmbedding().fit(X, X + rng.normal(size=X.shape))
    result = model.posterior(mm.Embedding(rng.normal(1, 0.02, size=X.shape)), np.zeros(4))
    assert_allclose([result.mean(), result.std()], [[1] * 4, [0.02] * 4], atol=0.003)
    assert_array_equal(np.unique(model.posterior(mm.Embedding([[1] * 4]), np.zeros(4)).points), 1)
    model = mm.ConditionalEmbedding().fit(X[:, :1], X[:, 0] + rng.normal(0, 0.5, 2000))
    result = model.posterior(mm.Embedding(rng.normal(1, 0.1, size=(2000, 1))), 0.0)
    assert result.mean()[0] == pytest.approx(0.96, abs=0.015)


def test_bimodal_posterior_keeps_both_modes(rng):
    positive_mass, mass_near_modes = systems.evaluate_bimodal_posterior(rng)
    assert positive_mass == pytest.approx(0.65, abs=0.1)
    assert mass_near_modes > 0.9


def test_posterior_with_discrete_prior(rng):
    X = rng.normal(size=(2000, 2))
    model = mm.ConditionalEmbedding().fit(X, X.sum(axis=1) + rng.normal(0, 0.5, 2000))
    points, prior = np.array([[0, 0.1], [0.3, 0.6], [-1.2, 0.5]]), np.array([0.5, 0.2, 0.3])
    expected = prior * stats.norm.pdf(0.6, points.sum(axis=1), 0.5)
    result = model.posterior(mm.Embedding(points, prior), 0.6)
    probabilities = [
        result.probability(lambda x, p=point: (x == p).all(axis=1)) for point in points
    ]
    assert sum(probabilities) == pytest.approx(1)
    assert_allclose(probabilities, expected / expected.sum(), atol=0.1)


@pytest.mark.once
@pytest.mark.parametrize("feature_count", [1, 3, 6])
def test_learned_filter_error_matches_kalman_filter(feature_count, rng):
    assert systems.compare_with_kalman_filter(feature_count, 0.05, rng, step_count=40) <= 1.05


@pytest.mark.once
@pytest.mark.parametrize("name", systems.NONLINEAR_SYSTEMS)
def test_learned_filter_error_matches_particle_filter(name, rng):
    assert systems.compare_with_particle_filter(name, rng, step_count=60) <= 1.1


@pytest.mark.once
def test_sunspot_forecast_error():
    assert systems.compute_sunspot_rmse() <= 20.5


def test_repeated_marginalize_adds_independent_noise_and_bounds_point_count(low_noise_model):
    belief = mm.Embedding([0.0])
    for _ in range(25):
        belief = low_noise_model.marginalize(belief)
    assert belief.std() == pytest.approx(0.15, rel=0.1)
    assert len(belief.weights) == 2048


TARGET_TYPES = {
    "counts": (lambda x, rng: rng.poisson(np.exp(1.5 + x)), lambda y: (y >= 0) & (y == y // 1)),
    "booleans": (lambda x, rng: rng.logistic(2 * x) > 0, lambda y: y == y.astype(bool)),
    "discrete values": (
        lambda x, rng: np.array([0.1, 0.35, 1.99])[np.digitize(rng.normal(x), [-1, 1])],
        lambda y: np.isin(y, [0.1, 0.35, 1.99]),
    ),
    "censored at zero": (lambda x, rng: np.maximum(rng.normal(x), 0), lambda y: y >= 0),
    "fractions": (lambda x, rng: rng.beta(np.exp(x), 1), lambda y: (y >= 0) & (y <= 1)),
}


@pytest.mark.parametrize("target_type", TARGET_TYPES)
def test_conditional_distribution_stays_within_target_support(target_type, rng):
    sample_targets, is_in_support = TARGET_TYPES[target_type]
    X = rng.normal(size=(2000, 1))
    model = mm.ConditionalEmbedding().fit(X, sample_targets(X[:, 0], rng))
    assert is_in_support(model.predict_quantiles(X[:50], [0, 0.5, 1])).all()
    for x in (-1.0, 0.0, 1.0):
        true_sample = sample_targets(np.full(20_000, x), rng).astype(float)
        for result in (model.condition(x), model.marginalize(mm.Embedding([x]))):
            assert is_in_support(result.points).all()
            assert result.weights.min() > 0
            distance = stats.wasserstein_distance(
                result.points.astype(float), true_sample, result.weights
            )
            assert distance < 0.3 * true_sample.std()
        assert model.condition(x).mean() == pytest.approx(model.predict([[x]])[0], rel=1e-6)


def test_condition_agrees_with_predict_and_predict_quantiles(rng):
    X = rng.normal(size=(900, 2))
    Y = pd.DataFrame(
        {
            "a": systems.REGRESSION_MODELS["heteroscedastic noise"][1](X, rng),
            "b": rng.poisson(9, 900),
        }
    )
    model, quantile_levels = mm.ConditionalEmbedding().fit(X, Y), [0, 0.1, 0.5, 0.99]
    quantiles = model.predict_quantiles(X[:5], quantile_levels)
    assert (quantiles.shape, model.predict_quantiles(X[:5], 0.5).shape) == ((5, 4, 2), (5, 2))
    for x, expected, mean in zip(X, quantiles, model.predict(X[:5]), strict=False):
        assert_allclose(model.condition(x).quantile(quantile_levels), expected, rtol=0, atol=1e-9)
        assert_allclose(model.condition(x).mean(), mean, rtol=0, atol=1e-6)


def test_fit_is_robust_to_sentinel_values(rng):
    X = rng.normal(size=(2000, 3))
    y, is_valid = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=2000), rng.random(2000) > 0.03
    X[~is_valid, 0] = -9999
    assert mm.ConditionalEmbedding().fit(X, y).score(X[is_valid], y[is_valid]) > 0.9


def test_out_of_range_input_extrapolates_or_raises(low_noise_model, rng):
    assert_allclose(low_noise_model.condition(8.0).quantile([0.05, 0.95]), [7.95, 8.05], atol=0.03)
    with pytest.raises(ValueError, match=r"y lies \d+ robust scales outside the observations"):
        low_noise_model.posterior(mm.Embedding(rng.normal(0, 0.01, 500)), 5.0)
    X = rng.uniform(-3, 3, size=(1000, 1))
    model = mm.ConditionalEmbedding().fit(X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 1000))
    with pytest.raises(
        ValueError, match=r"x lies 9\.\d+ robust scales outside the training X, in column 0"
    ):
        model.condition(20.0)
    with pytest.raises(ValueError, match="50% of prior lies up to"):
        model.marginalize(mm.Embedding([0, 20]))
    inside, outside = model.predict_quantiles([[0.0], [4.0]], [0.05, 0.95])
    assert np.diff(outside) > 2 * np.diff(inside)


@pytest.mark.parametrize("prior_probability", [0.3, 0.05, 0.01, 1e-4])
def test_posterior_odds_of_rare_state(prior_probability, rng):
    x = rng.integers(2, size=(4000, 1))
    prior = mm.Embedding([0, 1], [1 - prior_probability, prior_probability])
    for y, observation, likelihood_ratio in [
        (x[:, 0] ^ (rng.random(4000) < 0.05), 1, 19),
        (rng.normal(3 * x[:, 0]), 2.5, np.exp(3)),
        (np.where(rng.random(4000) < 0.1 + 0.6 * x[:, 0], "ill", "well"), "ill", 7),
    ]:
        result = mm.ConditionalEmbedding().fit(x, y).posterior(prior, observation)
        posterior_probability = result.probability(lambda states: states == 1)
        assert posterior_probability / (1 - posterior_probability) == pytest.approx(
            likelihood_ratio * prior_probability / (1 - prior_probability), rel=0.35
        )


def test_discrete_prior_with_multivariate_and_out_of_range_observations(low_noise_model, rng):
    X = rng.normal(size=(2000, 1))
    model = mm.ConditionalEmbedding().fit(X, X + rng.normal(0, 1.5, size=(2000, 6)))
    prior = mm.Embedding(np.repeat([0.0, 1.0], [900, 100]))
    for mean in (0, 1, 2):
        odds = np.exp(6 * (mean - 0.5) / 1.5**2) / 9
        result = model.posterior(prior, np.full(6, mean)).mean()[0]
        assert result == pytest.approx(odds / (1 + odds), abs=0.1)
    with pytest.raises(
        ValueError, match=r"y lies \d+ standard deviations outside the observations"
    ):
        low_noise_model.posterior(prior, 5.0)


@pytest.mark.parametrize("slope", [0, 0.4])
def test_boundary_atom_keeps_its_probability(slope, rng):
    X = rng.uniform(size=(2000, 1))
    y = np.where(rng.random(2000) < 0.1 + slope * X[:, 0], rng.exponential(100, 2000), 0)
    model = mm.ConditionalEmbedding().fit(X, y)
    # The estimate at one point may use only 66 neighbors, so its standard error is 0.05.
    for result, tolerance in (
        (model.condition(0.5), 0.1),
        (model.marginalize(mm.Embedding(X)), 0.03),
    ):
        assert result.probability(lambda y: y > 0) == pytest.approx(0.1 + slope / 2, abs=tolerance)


def test_interval_coverage_when_bias_exceeds_noise(rng):
    grades = rng.integers(12, size=3000)
    X, y = grades[:, None], grades + 0.2 * np.sin(5 * grades) + rng.normal(0, 0.01, 3000)
    model = mm.ConditionalEmbedding(mm.Linear()).fit(X[:2000], y[:2000])
    low, high = model.predict_quantiles(X[2000:], [0.05, 0.95]).T
    assert np.mean((low <= y[2000:]) & (y[2000:] <= high)) > 0.85


@pytest.mark.parametrize(
    "unseen_values", [{"size": np.nan}, {"grade": "new"}, {"grade": None}, "numbers"]
)
def test_unseen_category_or_missing_value_is_imputed(unseen_values, rng):
    X = pd.DataFrame({"size": rng.normal(size=900), "grade": rng.choice(list("uvw"), 900)})
    X["weight"] = X["size"] + rng.normal(size=900)
    y = 10 * X["size"] + 10 * (X.grade == "u") + rng.normal(0, 0.1, 900)
    if unseen_values == "numbers":
        X, unseen_values = X.assign(grade=X.grade == "u"), {"size": np.nan}
    model, X_new = mm.ConditionalEmbedding().fit(X[:700], y[:700]), X[700:].assign(**unseen_values)
    low, high = model.predict_quantiles(X_new, [0.05, 0.95]).T
    assert np.mean((low <= y[700:]) & (y[700:] <= high)) > 0.8
    assert np.median(high - low) < 28
    assert_allclose(model.weights(X_new[:3]) @ y[:700], model.predict(X_new[:3]), atol=1e-5)
    assert model.condition(X_new[:1]).mean() == pytest.approx(model.predict(X_new[:1])[0], abs=1e-5)


def test_posterior_with_missing_values_in_prior(rng):
    X = sample_sales(rng, 1000, missing_fraction=0.1)
    y = rng.normal(2 * (X.payment == "cash"))
    result = mm.ConditionalEmbedding().fit(X, y).posterior(mm.Embedding(X, None, mm.Tabular()), 2.0)
    odds = np.exp(2) * (X.payment == "cash").mean() / (X.payment == "card").mean()
    assert result.probability(lambda x: x[:, 1] == "cash") == pytest.approx(
        odds / (1 + odds), abs=0.07
    )


def test_fit_with_high_cardinality_categorical_column(rng):
    codes = rng.integers(60, size=3000)
    X, y = pd.DataFrame({"shop": codes.astype(str)}), rng.normal(rng.normal(size=60)[codes], 0.2)
    assert mm.ConditionalEmbedding().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.9


def test_posterior_with_unseen_integer_observations(rng):
    X = rng.uniform(0, 10, (200, 1))
    model = mm.ConditionalEmbedding().fit(X, rng.normal(3 * X, 2, (200, 3)).round().astype(int))
    states, errors = np.array([4.0, 5, 6]), []
    for observation in rng.normal(15, 2, (40, 3)).round():
        expected = stats.norm.pdf(observation, 3 * states[:, None], 2).prod(axis=1)
        result = model.posterior(mm.Embedding(states), observation)
        errors.append(result.probability(lambda x: x == 5) - expected[1] / expected.sum())
    assert np.abs(errors).mean() < 0.1


def test_posterior_of_rare_state_with_duplicated_prior_points_and_float32_observation(rng):
    X = rng.uniform(0, 4, (500, 1))
    prior = mm.Embedding(np.r_[np.ones(20_000), 2])
    result = mm.ConditionalEmbedding().fit(X, 2 * X[:, 0] / 3).posterior(prior, np.float32(4 / 3))
    assert result.mean()[0] == pytest.approx(2)


def test_atom_probability_vanishes_far_from_boundary(rng):
    X = rng.uniform(-3, 3, (200, 1))
    model = mm.ConditionalEmbedding().fit(X, np.maximum(rng.normal(X[:, 0], 0.3), 0))
    zero_probabilities = [
        model.condition(x).probability(lambda y: y == 0) for x in (-1.5, 0.5, 1.0)
    ]
    assert_allclose(zero_probabilities, [1, 0.05, 0], atol=0.08)
