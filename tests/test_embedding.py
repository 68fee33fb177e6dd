import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import meanmap as mm
from support import oracles

UNIT_RBF = mm.RBF(1.0)


def test_distance_known_value():
    a, b = mm.Embedding([0, 1], [3, 1], UNIT_RBF), mm.Embedding([1], kernel_fn=UNIT_RBF)
    assert a.distance(b) ** 2 == pytest.approx(0.4426530078, abs=1e-10)
    assert a.distance(a) == 0


def test_evaluation_and_expectations_match_oracle(rng):
    X, t, weights = rng.normal(size=(300, 2)), rng.normal(size=(9, 2)), rng.normal(1, size=300)
    embedding = pickle.loads(pickle.dumps(mm.Embedding(X, weights)))
    weights = weights / weights.sum()
    assert_allclose(
        embedding(t),
        oracles.compute_gram(mm.RBF(oracles.compute_median_distance(X)), t, X) @ weights,
    )
    assert_allclose(embedding.mean(), weights @ X)
    calls = []
    second_moment = embedding.expect(
        lambda points: calls.append(1) or points[:, :, None] * points[:, None]
    )
    assert_allclose(second_moment, (X.T * weights) @ X)
    assert calls == [1]


def test_points_are_copied_and_read_only():
    points = np.array([0.0, 2.0])
    embedding = mm.Embedding(points)
    points[:] = 9
    assert embedding.mean() == 1
    with pytest.raises(ValueError, match="read-only"):
        embedding.expect(lambda p: np.add(p, 1, out=p))


@pytest.mark.parametrize("kernel", [None, mm.Laplacian(), mm.Linear()], ids=repr)
def test_distance_is_symmetric_and_equals_biased_mmd(kernel, rng):
    X, Y = rng.normal(1e6, size=(300, 2)), rng.normal(1e6 + 1, size=(70, 2))
    a, b = mm.Embedding(X, None, kernel), mm.Embedding(Y, None, kernel)
    a(X)  # Resolving the kernel for evaluation must not fix it for distances.
    assert a.distance(b) == b.distance(a)
    assert a.distance(b) == pytest.approx(
        mm.maximum_mean_discrepancy(X, Y, kernel, biased=True), rel=1e-11
    )


def test_distance_requires_compatible_kernels():
    resolved = mm.Embedding([0, 1], [3, 1], UNIT_RBF)
    for unresolved in (mm.Embedding([1]), mm.Embedding([1], None, mm.RBF())):
        assert (
            unresolved.distance(resolved)
            == resolved.distance(unresolved)
            == pytest.approx(0.4426530078**0.5)
        )
    for other in (mm.RBF(2), mm.Laplacian()):
        with pytest.raises(ValueError, match="different kernels"):
            resolved.distance(mm.Embedding([1], None, other))


@pytest.mark.parametrize("kernel", [UNIT_RBF, mm.Polynomial(2)], ids=repr)
def test_herding_greedily_minimizes_distance(kernel, rng):
    X, candidates = rng.normal(size=(2, 25, 2))
    embedding = mm.Embedding(X, rng.normal(1, size=25), kernel)
    herded = embedding.herd(6, candidates)
    for t in range(6):
        distances = [
            embedding.distance(mm.Embedding(np.vstack([herded[:t], c]))) for c in candidates
        ]
        assert_array_equal(herded[t], candidates[np.argmin(distances)])


def test_herding_recovers_quantiles():
    grid = np.linspace(-5, 5, 1001)
    herded = mm.Embedding(grid, np.exp(-(grid**2) / 2), mm.RBF(0.5)).herd(300)
    assert_allclose(np.quantile(herded, [0.16, 0.5, 0.84]), [-1, 0, 1], atol=0.06)


def test_accepts_labels_and_frames():
    weather = mm.Embedding(["sun", "rain"], [3, 1], mm.Delta())
    assert_allclose(weather(["rain", "snow"]), [0.25, 0])
    assert sorted(weather.herd(4)) == ["rain", "sun", "sun", "sun"]
    frame = pd.DataFrame({"a": [0.0, 1.0], "b": [5.0, 9.0]})
    embedding = mm.Embedding(frame, [1, 0])
    assert embedding.distance(mm.Embedding(frame[["b", "a"]], [1, 0])) == 0
    assert_array_equal(embedding.herd(1, frame[["b", "a"]]), [[0, 5]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mm.Embedding([0, 1], [1, -1]), ValueError, "sum to zero"),
        (lambda: mm.Embedding([0, 1, 2], [0.1, 0.2, -0.3]), ValueError, "sum to zero"),
        (lambda: mm.Embedding([0, 1], [1]), ValueError, "weights has shape"),
        (lambda: mm.Embedding([0, np.nan]), ValueError, "points has a missing value"),
        (lambda: mm.Embedding([0, 1]).expect(np.sum), ValueError, "one value per point"),
        (lambda: mm.Embedding([0, 1]).herd(0), ValueError, "n must be at least 1"),
        (lambda: mm.Embedding([0, 1]).distance([0, 1]), TypeError, "must be an Embedding"),
    ],
)
def test_invalid_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_linear_herding_is_invariant_to_offset(rng):
    X = rng.normal(size=500)
    herded = mm.Embedding(X + 1e9, None, mm.Linear()).herd(50) - 1e9
    assert herded.mean() == pytest.approx(X.mean(), abs=0.01)


@pytest.mark.parametrize("feature_count", [3, 24, 301])
def test_herding_is_equal_with_and_without_cached_gram(feature_count, rng):
    embedding = mm.Embedding(rng.normal(size=(250, feature_count)), rng.random(250))
    assert (embedding.herd(5) == embedding.herd(50)[:5]).all()


def test_weighted_summaries_match_repeated_points(rng):
    X, counts = rng.normal(size=(30, 2)), rng.integers(4, size=30)
    embedding, repeated, quantile_levels = (
        mm.Embedding(X, counts),
        X.repeat(counts, axis=0),
        [0, 0.3, 0.5, 1],
    )
    assert_array_equal(
        embedding.quantile(quantile_levels),
        np.quantile(repeated, quantile_levels, 0, method="inverted_cdf"),
    )
    assert_allclose(embedding.std(), repeated.std(axis=0))
    assert embedding.probability(lambda x: x[:, 0] > 0) == pytest.approx(
        np.mean(repeated[:, 0] > 0)
    )
    assert_allclose(embedding.sample(50_000, rng=0).mean(axis=0), repeated.mean(axis=0), atol=0.02)
    assert_array_equal(embedding.sample(5, rng=1), embedding.sample(5, rng=1))
    with pytest.raises(ValueError, match="one boolean per point"):
        embedding.probability(lambda x: x > 0)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("std", ()), ("quantile", (0.5,)), ("probability", (np.isnan,)), ("sample", (1,))],
)
def test_distribution_methods_reject_negative_weights(name, arguments):
    with pytest.raises(ValueError, match=f"{name} needs a distribution.*herd"):
        getattr(mm.Embedding([0, 1], [2, -1]), name)(*arguments)
