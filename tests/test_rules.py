from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import meanmap as mm
from support import oracles


def assert_close_in_norm(result, expected, tolerance=1e-6):
    assert result.shape == expected.shape
    assert np.linalg.norm(result - expected) <= tolerance * np.linalg.norm(expected)


def make_rule_inputs(rng, n, d):
    X = rng.normal(size=(n, d))
    Y = np.sin(X) + 0.3 * rng.normal(size=(n, d))
    k = mm.RBF(1.5 * d**0.5)
    return k(Y), k(X), k(X, X[:3] + 0.1), rng.dirichlet(np.ones(n))


# Samples of 700 rows or more in few dimensions take the low-rank path.
@pytest.mark.parametrize(
    ("n", "d"), [(1, 1), (2, 1), (21, 2), (105, 3), (257, 8), (1001, 1), (1300, 2), (901, 20)]
)
@pytest.mark.parametrize("lam", [None, 1e-3, 1e6])
def test_rules_match_dense_solve(n, d, lam, rng):
    G, K, Kx, alpha = make_rule_inputs(rng, n, d)
    ridge = n * lam if lam else 1 / n
    chain = oracles.solve_ridge(K, ridge, K) * alpha
    assert_close_in_norm(mm.kernel_chain_rule(G, K, alpha, lam), chain)
    assert_close_in_norm(mm.kernel_sum_rule(G, K, alpha, lam), chain.sum(axis=1))
    prior_weights = oracles.solve_ridge(G, ridge, G @ alpha)
    posterior = oracles.compute_bayes_weights(K, prior_weights, Kx, lam or 1 / n)
    assert_close_in_norm(mm.kernel_bayes_rule(G, K, Kx, alpha, lam), posterior)
    assert_close_in_norm(mm.kernel_bayes_rule(G, K, Kx[:, 0], alpha, lam), posterior[:, 0])


@pytest.mark.parametrize("d", [1, 20])
def test_rules_are_independent_of_thread_count(d, rng, check_thread_invariance):
    G, K, Kx, alpha = make_rule_inputs(rng, 1000, d)
    check_thread_invariance(lambda: mm.kernel_sum_rule(G, K, alpha))
    check_thread_invariance(lambda: mm.kernel_chain_rule(G, K, alpha))
    check_thread_invariance(lambda: mm.kernel_bayes_rule(G, K, Kx, alpha))


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda K: np.kron(K, np.ones((1, 2)))[:, ::2], np.float32]
)
def test_rules_accept_any_layout_and_sparse_or_signed_weights(convert, rng):
    _, K, _, _ = make_rule_inputs(rng, 800, 1)
    K = convert(K)
    smoother = oracles.solve_ridge(K.astype(float), 1 / 800, K.astype(float))
    for alpha in (np.eye(800)[3], rng.normal(size=800)):
        assert_close_in_norm(mm.kernel_sum_rule(K, K, alpha), smoother @ alpha)
        assert_close_in_norm(mm.kernel_chain_rule(K, K, alpha), smoother * alpha)


@pytest.mark.parametrize("n", [60, 900])
def test_delta_kernels_reduce_to_discrete_probability_rules(n, rng):
    x = rng.integers(3, size=n)
    y = (x + rng.integers(3, size=n)) % 4
    is_x, is_y = np.eye(3)[x], np.eye(4)[y]
    table = is_y.T @ is_x
    K, G = mm.Delta()(x), mm.Delta()(y)

    prior_x = np.array([0.6, 0.1, 0.3])
    alpha = (prior_x / is_x.sum(0))[x]
    joint = table / table.sum(0) * prior_x
    assert_allclose(mm.kernel_sum_rule(G, K, alpha, 1e-9) @ is_y, joint.sum(1), atol=1e-6)
    assert_allclose(is_y.T @ mm.kernel_chain_rule(G, K, alpha, 1e-9) @ is_x, joint, atol=1e-6)

    prior_y = np.array([0.1, 0.2, 0.3, 0.4])
    joint = table / table.sum(1, keepdims=True) * prior_y[:, None]
    weights = mm.kernel_bayes_rule(G, K, is_x, (prior_y / is_y.sum(0))[y], 1e-9)
    assert_allclose(is_y.T @ weights, joint / joint.sum(0), atol=1e-6)


def test_sum_rule_with_duplicate_rows():
    K = [[1, 1], [1, 1]]
    assert_allclose(mm.kernel_sum_rule(K, K, [1, 0], 0.5), [1 / 3, 1 / 3])


def test_zero_prior_gives_zero_weights(rng):
    G, K, Kx, alpha = make_rule_inputs(rng, 30, 2)
    assert not mm.kernel_bayes_rule(G, K, Kx, 0 * alpha).any()


def test_gaussian_errors_decrease_with_sample_size():
    """Y = X + noise with X ~ N(0, 1), and the prior moved to N(0.7, 0.5²)."""

    def compute_errors(n, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=n)
        y = x + 0.5 * rng.normal(size=n)
        k = mm.RBF(1.0)
        alpha = np.exp(x**2 / 2 - (x - 0.7) ** 2 / 0.5)
        alpha /= alpha.sum()
        marginal = mm.kernel_sum_rule(k(y), k(x), alpha) @ y
        posterior = mm.kernel_bayes_rule(k(x), k(y), k(y, [0.1])[:, 0], alpha) @ x
        return marginal - 0.7, posterior - 0.4

    small, large = (
        np.abs([compute_errors(n, seed) for seed in range(8)]).mean(0) for n in (30, 1500)
    )
    assert (large < small / 2).all()
    assert (large < 0.04).all()


@pytest.mark.parametrize("n", [30, 900])
@pytest.mark.parametrize("rule", [mm.kernel_sum_rule, mm.kernel_chain_rule])
def test_invalid_gram_raises_on_dense_and_low_rank_paths(n, rule, rng):
    _, K, _, alpha = make_rule_inputs(rng, n, 1)
    corrupted = K.copy()  # The corrupted entry is off the diagonal, in rows that are not pivots.
    corrupted[7, 20] = corrupted[20, 7] = K[7, 20] + 0.5
    for indefinite in (corrupted, -K, K - np.eye(n)):
        with pytest.raises(
            np.linalg.LinAlgError, match=r"K plus its ridge .* not positive definite"
        ):
            rule(K, indefinite, alpha)
    corrupted[7, 20] = K[20, 7] + 1e-7
    corrupted[20, 7] = K[20, 7]
    with pytest.raises(ValueError, match="K is not symmetric"):
        rule(K, corrupted, alpha)
    corrupted[20, 7] = np.nan
    with pytest.raises(ValueError, match=r"K has a missing value .* row 20, column 7"):
        rule(K, corrupted, alpha)


def test_unused_matrices_are_not_validated():
    eye, nan_matrix = np.eye(2), np.full((2, 2), np.nan)
    assert_allclose(mm.kernel_sum_rule(nan_matrix, eye, [1, 0]), [2 / 3, 0])
    with pytest.raises(ValueError, match="G has a missing value"):
        mm.kernel_bayes_rule(nan_matrix, eye, [1, 0], [1, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(3), np.eye(2), [1, 0], [1, 0]), r"G has shape \(3, 3\)"),
        ((np.eye(2), np.ones((2, 3)), [1, 0], [1, 0]), r"K has shape \(2, 3\)"),
        ((np.eye(2), np.eye(2), [[1, 0]], [1, 0]), r"Kx has shape \(1, 2\)"),
        ((np.eye(2), np.eye(2), [1, 0], [1]), r"alpha has shape \(1,\)"),
        (
            (np.eye(2), np.eye(2), [1, 0], [1, 0], 0),
            "regularization_param must be finite and positive",
        ),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        mm.kernel_bayes_rule(*arguments)


class TestFloat32Factor:
    """From 1,000 rows on, a matrix of full rank is factored in float32 first."""

    @pytest.mark.parametrize("ridge", [1e-9, 1e-3, 50])
    @pytest.mark.parametrize(
        ("n", "feature_count", "scale"), [(1000, 8, 1), (1237, 40, 1e60), (1153, 9, 1e-60)]
    )
    def test_solution_has_float64_accuracy(self, n, feature_count, scale, ridge, rng):
        K, alpha = (
            mm.RBF(feature_count**0.5)(rng.normal(size=(n, feature_count))),
            rng.normal(size=n),
        )
        expected = alpha - ridge * np.linalg.solve(K + ridge * np.eye(n), alpha)
        result = mm.kernel_sum_rule(K, scale * K, alpha, scale * ridge / n)
        assert np.linalg.norm(result - expected) < 1e-10 * np.linalg.norm(expected)

    @pytest.mark.parametrize("min_eigenvalue", [-1e-6, -1e-9, 1e-6])
    def test_definiteness_check_has_float64_accuracy(self, min_eigenvalue, rng):
        basis = np.linalg.qr(rng.normal(size=(1000, 1000)))[0]
        K = basis * np.r_[min_eigenvalue - 0.01, rng.uniform(0.5, 1.5, 999)] @ basis.T
        solve = partial(mm.kernel_sum_rule, K, K, basis[:, 0], 1e-5)
        if min_eigenvalue < 0:
            with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
                solve()
        else:
            assert solve() @ basis[:, 0] == pytest.approx(1 - 0.01 / min_eigenvalue)

    def test_solution_is_independent_of_thread_count(self, rng, check_thread_invariance):
        K, alpha = mm.RBF(4)(rng.normal(size=(1100, 16))), 1 + rng.random(1100)
        single_rhs = check_thread_invariance(lambda: mm.kernel_bayes_rule(K, K, K[0], alpha))
        # Multiple right-hand sides use the float64 factor, which rounds differently.
        multiple_rhs = mm.kernel_bayes_rule(K, K, K[:, :3], alpha)[:, 0]
        assert 0 < np.linalg.norm(single_rhs - multiple_rhs) < 1e-10 * np.linalg.norm(single_rhs)
