"""Expectations, weights, draws and joint distributions from a fitted conditional embedding."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags

import meanmap as mm

SCORERS = [mm.joint_probs_euclidean_scorer, mm.joint_probs_hilbert_schmidt_scorer]
GRID = np.linspace(-0.9, 0.9, 19)[:, None]


@pytest.fixture(scope="module")
def linear_fit():
    """y = x + 0.1 noise, and its model."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 1))
    y = rng.normal(X[:, 0], 0.1)
    return y, mm.ConditionalEmbedding().fit(X, y)


@pytest.fixture(scope="module")
def frame_fit():
    """Frames X and Y, and their model."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=600), "kind": rng.choice(["u", "v"], 600)})
    Y = pd.DataFrame({"p": rng.normal(X.a, 0.2), "q": rng.normal(9.0 * (X.kind == "u"), 0.5)})
    return X, Y, mm.ConditionalEmbedding().fit(X, Y)


def test_weights_estimate_expectations_of_nonlinear_functions(linear_fit):
    y, model = linear_fit
    assert_allclose(model.weights([[0], [0.9]]) @ (abs(y) < 0.5), [1, 0], atol=0.005)
    weights, thresholds = model.weights(GRID), np.linspace(-1, 1, 21)
    expected = stats.norm.sf(thresholds, GRID, 0.1)
    assert np.abs(weights @ (y[:, None] > thresholds) - expected).max() < 0.04
    assert_allclose(weights @ y, model.predict(GRID), atol=1e-9)
    assert_allclose(weights.sum(axis=1), 1)


def test_expect_matches_closed_form_and_condition(linear_fit):
    _, model = linear_fit
    result = model.expect(lambda y: np.column_stack([np.cos(10 * y), y]), GRID)
    assert_allclose(result[:, 0], np.cos(10 * GRID[:, 0]) * np.exp(-0.5), atol=0.05)
    assert_allclose(result[:, 1], model.predict(GRID))
    assert_allclose(model.expect(np.exp, GRID), [model.condition(x).expect(np.exp) for x in GRID])


def test_expect_calls_the_function_on_batches_of_bounded_size(linear_fit):
    sizes = []
    linear_fit[1].expect(lambda y: sizes.append(len(y)) or y, np.zeros((3000, 1)))
    assert 10_000 < max(sizes) <= 2**18


def test_sample_follows_the_true_distribution_and_the_seed(linear_fit, frame_fit):
    _, model = linear_fit
    draws = model.sample([[0.5], [0.5]], 5000, rng=1)
    assert stats.kstest(draws[0], stats.norm(0.5, 0.1).cdf).statistic < 0.04
    assert abs(np.corrcoef(draws)[0, 1]) < 0.05
    assert_array_equal(draws, model.sample([[0.5], [0.5]], 5000, rng=1))
    X, _, model = frame_fit
    assert model.sample(X[:3], 7).shape == (3, 7, 2)
    with pytest.raises(MemoryError, match="a result of shape"):
        model.sample(X, 10**9)


def test_joint_has_the_moments_of_the_chain_rule(linear_fit, rng):
    _, model = linear_fit
    prior = mm.Embedding(rng.normal(0.2, 0.15, 5000))
    joint = model.joint(prior)
    assert_allclose(joint.mean(), 0.2, atol=0.015)
    covariance = np.cov(joint.points.T, aweights=joint.weights)
    assert_allclose(covariance, 0.15**2 + np.diag([0.1**2, 0]), rtol=0.1)
    assert_array_equal(joint.points[:, 0], model.marginalize(prior).points)


def test_joint_keeps_labels(frame_fit):
    X, _, model = frame_fit
    joint = model.joint(mm.Embedding(X, kernel_fn=mm.Tabular()))
    assert joint.probability(lambda rows: (rows[:, 1] > 4.5) == (rows[:, 3] == "u")) == 1


def test_distance_compares_results_of_two_models(linear_fit, rng):
    X = rng.uniform(-1, 1, (2000, 1))
    other = mm.ConditionalEmbedding().fit(X, rng.normal(X[:, 0] + 0.5, 0.1))
    result = linear_fit[1].condition(0.0)
    assert result.distance(other.condition(-0.5)) < 0.05 * result.distance(other.condition(0.0))
    # The MMD between N(0, s²) and N(0.5, s²) under a Gaussian kernel of width 1.
    expected = np.sqrt(2 * (1 - np.exp(-0.25 / 2.04)) / np.sqrt(1.02))
    assert result.distance(other.condition(0.0), mm.RBF(1)) == pytest.approx(expected, rel=0.03)


def test_herd_reproduces_a_narrow_conditional_distribution(rng):
    X = rng.normal(size=(2000, 1))
    result = mm.ConditionalEmbedding().fit(X, rng.normal(X[:, 0], 0.003)).condition(0.0)
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    assert_allclose(np.quantile(result.herd(1000), levels), result.quantile(levels), atol=3e-4)


@pytest.mark.parametrize("scorer", SCORERS)
def test_grid_search_with_scorer_selects_an_accurate_model(scorer, rng):
    X = rng.normal(size=(1600, 1))
    y = rng.normal(X[:, 0] + X[:, 0] ** 2, 0.3)
    grid = {"regularization_param": [1e3, 1.0, 1e-5]}
    search = GridSearchCV(mm.ConditionalEmbedding(), grid, scoring=scorer).fit(X[:600], y[:600])
    assert search.best_estimator_.score(X[600:], y[600:]) > 0.95


def test_scorers_match_their_definition_on_gram_matrices(linear_fit, rng):
    _, model = linear_fit
    X = rng.uniform(-1, 1, (60, 1))
    y = rng.normal(-1.2 * X[:, 0], 0.1)
    kernel_x, kernel_y = (mm.Tabular().resolve(sample) for sample in (X, y))
    outcomes = model.predict_quantiles(X, (np.arange(64) + 0.5) / 64).ravel()
    observed, cross, predicted = (
        np.mean(kernel_x(X) * kernel_y(a, b).reshape(60, -1, 60, len(b) // 60).mean(axis=(1, 3)))
        for a, b in [(y, y), (y, outcomes), (outcomes, outcomes)]
    )
    expected = [-np.sqrt(observed - 2 * cross + predicted), cross / np.sqrt(observed * predicted)]
    assert_allclose([scorer(model, X, y) for scorer in SCORERS], expected, rtol=0.01)


def test_cosine_scorer_penalizes_mass_far_from_the_scored_data(linear_fit, rng):
    y, _ = linear_fit
    model = mm.ConditionalEmbedding().fit(y[:, None], y + 100 * rng.integers(2, size=len(y)))
    assert mm.joint_probs_hilbert_schmidt_scorer(model, y[:, None], y) < 0.8


@pytest.mark.parametrize("scorer", [mm.ConditionalEmbedding.score, *SCORERS])
def test_scores_match_columns_of_y_by_name(scorer, frame_fit):
    X, Y, model = frame_fit
    assert scorer(model, X, Y[["q", "p"]]) == scorer(model, X, Y)


def test_grid_search_over_a_field_of_the_kernel(linear_fit):
    y = linear_fit[0][:200]
    grid = {"kernel_x__sigma": [1e-5, 0.3]}
    model = mm.ConditionalEmbedding(mm.RBF(), trend=False)
    assert GridSearchCV(model, grid).fit(y[:, None], np.sin(4 * y)).best_index_ == 1
    with pytest.raises(ValueError, match="Invalid parameter 'kernel_x__width'"):
        model.set_params(kernel_x__width=1)


def test_allow_nan_tag_follows_the_kernel():
    models = [mm.ConditionalEmbedding(kernel) for kernel in (None, mm.Tabular(), mm.RBF())]
    assert [get_tags(model).input_tags.allow_nan for model in models] == [True, True, False]


def test_pickle_after_set_params_predicts_as_the_original(rng):
    X = rng.normal(size=(300, 2))
    model = mm.ConditionalEmbedding().fit(X, rng.normal(np.sin(2 * X[:, 0]), np.exp(X[:, 1]) / 9))
    copy = pickle.loads(pickle.dumps(model.set_params(kernel_x=mm.RBF(1))))
    X[::2, 0] = np.nan
    assert_array_equal(
        copy.predict_quantiles(X, [0.1, 0.9]), model.predict_quantiles(X, [0.1, 0.9])
    )


def test_pickled_classifier_predicts_as_the_original(frame_fit):
    X, Y, _ = frame_fit
    model = mm.ConditionalEmbeddingClassifier().fit(X, np.digitize(Y.p, [-1, 1]))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_error_messages_name_a_remedy_that_applies(frame_fit, rng):
    X = rng.uniform(-3, 3, (300, 1))
    with pytest.raises(ValueError, match=r"or check x$"):
        mm.ConditionalEmbedding().fit(X, np.sin(2 * X[:, 0])).condition(50.0)
    with pytest.raises(ValueError, match="only numbers have a mean, so use probability"):
        mm.ConditionalEmbedding().fit(X, np.where(X[:, 0] > 0, "a", "b")).condition(0.0).mean()
    with pytest.raises(ValueError, match="pass the one to use as kernel_fn"):
        mm.Embedding(X, None, mm.RBF(1)).distance(mm.Embedding(X, None, mm.RBF(2)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": [1, -1, 1]}, r"sample_weight is -1\.0 at row 1"),
        ({"sample_weight": [0, 0, 0]}, "sample_weight is zero in all rows"),
        ({"groups": ["a"] * 3}, "groups has only one group"),
    ],
)
def test_invalid_fit_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        mm.ConditionalEmbedding().fit(GRID[:3], [1, 2, 3], **arguments)
