import itertools

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose, assert_array_equal

import meanmap as mm
from support import hmm_families as families
from support import oracles

FAIR, BIASED = [[[0.5]], [[0.5]]], [[[0.9]], [[0.1]]]
ZEROS, ONES = [[[1]], [[0]]], [[[0]], [[1]]]
ALTERNATING = [[[0, 1], [0, 0]], [[0, 0], [1, 0]]]


def test_ghmm_score_known_values():
    assert mm.ghmm_score(FAIR, BIASED) == pytest.approx(0.7808688094, abs=1e-10)
    assert mm.ghmm_score(ALTERNATING, ALTERNATING) == 1
    assert mm.ghmm_score(ZEROS, ONES) == 0
    assert mm.ghmm_score(ZEROS, ALTERNATING) == 0


@pytest.mark.parametrize("family", families.NON_NEGATIVE)
def test_ghmm_score_matches_dense_eigenvalues(family, rng):
    for other in [family, family, *families.NON_NEGATIVE]:
        n, m, symbol_count = rng.integers(1, 13), rng.integers(1, 10), rng.integers(2, 5)
        P, Q = (
            families.permute_states(rng, family(rng, n, symbol_count)),
            other(rng, m, symbol_count),
        )
        assert mm.ghmm_score(P, Q) == pytest.approx(oracles.compute_ghmm_score(P, Q), abs=1e-9), (
            other
        )


@pytest.mark.parametrize("family", families.NON_NEGATIVE)
def test_ghmm_score_is_invariant_to_transposition(family, rng):
    """Transposition preserves the eigenvalues but changes the leading eigenvector."""
    for other in [family, *rng.choice(families.NON_NEGATIVE, 3)]:
        P, Q = families.permute_states(rng, family(rng, 48, 3)), other(rng, rng.integers(30, 49), 3)
        transposed_score = mm.ghmm_score(Q.transpose(0, 2, 1), P.transpose(0, 2, 1))
        assert mm.ghmm_score(P, Q) == pytest.approx(transposed_score, abs=1e-9), other


def test_ghmm_score_of_large_left_to_right_models(rng):
    P, Q = (
        families.permute_states(rng, families.make_left_to_right(rng, n, 4)) for n in (200, 187)
    )
    p, q = (model.diagonal(axis1=1, axis2=2) for model in (P, Q))
    expected = (p.T @ q).max() / np.sqrt((p.T @ p).max() * (q.T @ q).max())
    assert mm.ghmm_score(P, Q) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("m", [200, 199, 150])
def test_ghmm_score_of_long_cycles(m, rng):
    def compute_paired_radius(P, Q):
        logs = np.log(P.sum(axis=2).T @ Q.sum(axis=2))
        steps = np.arange(np.lcm(*logs.shape))
        cycles = range(np.gcd(*logs.shape))
        return max(
            np.exp(logs[steps % len(logs), (steps + k) % logs.shape[1]].mean()) for k in cycles
        )

    P, Q = families.make_cyclic(rng, 200, 3), families.make_cyclic(rng, m, 3)
    expected = compute_paired_radius(P, Q) / np.sqrt(
        compute_paired_radius(P, P) * compute_paired_radius(Q, Q)
    )
    assert mm.ghmm_score(families.permute_states(rng, P), Q) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "family",
    [
        families.make_dense,
        families.make_one_successor,
        families.make_sticky,
        families.make_block_cyclic,
    ],
)
def test_ghmm_score_of_large_models_with_identical_emissions(family, rng, check_thread_invariance):
    """If all states have one emission distribution, the output is i.i.d. for any transitions."""
    transition = family(rng, 150, 2).sum(axis=0)
    P = np.multiply(BIASED, transition)
    Q = np.multiply(FAIR, family(rng, 131, 2).sum(axis=0))
    assert check_thread_invariance(lambda: mm.ghmm_score(P, Q)) == pytest.approx(
        0.7808688094, abs=1e-9
    )


def test_ghmm_score_of_signed_dense_models(rng):
    complex_leading_count = 0
    for n, m in [(1, 2), (2, 2), (3, 5), (8, 7), (11, 12), (20, 9)] * 3:
        P, Q = families.make_signed(rng, n, 2), families.make_signed(rng, m, 2)
        assert mm.ghmm_score(P, Q) == pytest.approx(oracles.compute_ghmm_score(P, Q), abs=1e-9)
        values = np.linalg.eigvals(np.kron(P[0], Q[0]) + np.kron(P[1], Q[1]))
        complex_leading_count += values[np.abs(values).argmax()].imag != 0
    assert complex_leading_count > 3


@pytest.mark.parametrize(
    "family",
    [
        families.make_cyclic,
        families.make_block_cyclic,
        families.make_one_successor,
        families.make_left_to_right,
    ],
)
def test_ghmm_score_of_signed_structured_models(family, rng):
    P, Q = (family(rng, n, 3) * rng.choice([-1, 1], size=(3, n, n)) for n in (14, 11))
    assert mm.ghmm_score(P, Q) == pytest.approx(oracles.compute_ghmm_score(P, Q), abs=1e-9)


def rotate_basis(rng, model):
    basis = np.linalg.qr(rng.normal(size=model.shape[1:]))[0]
    return basis.T @ model @ basis


@pytest.mark.parametrize("family", [families.make_leaky_cycle, *families.NON_NEGATIVE])
def test_ghmm_score_is_invariant_to_orthogonal_basis_change(family):
    for rng in map(np.random.default_rng, range(8 if family is families.make_leaky_cycle else 2)):
        P, Q = (family(rng, n, 3) for n in rng.integers(6, 17, 2))
        R = rotate_basis(rng, P)
        assert mm.ghmm_score(R, Q) == pytest.approx(oracles.compute_ghmm_score(R, Q), abs=2e-8)
        assert mm.ghmm_score(R, Q) == pytest.approx(mm.ghmm_score(P, Q), abs=2e-8)


def test_ghmm_score_raises_on_ill_conditioned_eigenvalue(rng):
    """A rounding error ε perturbs the eigenvalue of a Jordan block of size 12 by ε^(1/12)."""
    jordan_block = rotate_basis(rng, (np.eye(12) + np.eye(12, k=1))[np.newaxis] / 2)
    with pytest.raises(np.linalg.LinAlgError, match="rounding moves it too far"):
        mm.ghmm_score(jordan_block, jordan_block)


@pytest.mark.parametrize("n", [3, 40])
def test_ghmm_score_of_similar_models_is_one(n, rng):
    P, basis = families.make_dense(rng, n, 3), rng.normal(size=(n, n)) + 3 * n**0.5 * np.eye(n)
    assert mm.ghmm_score(P, np.linalg.inv(basis) @ P @ basis) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("family", [*families.NON_NEGATIVE, families.make_signed])
def test_ghmm_score_is_invariant_to_scaling(family, rng):
    P, Q = family(rng, 9, 3), family(rng, 6, 3)
    expected = mm.ghmm_score(P, Q)
    for a, b in [(1e100, 1e-100), (1e200, 1e200), (1e-200, 1e-200)]:
        assert mm.ghmm_score(P * a, Q * b) == pytest.approx(expected, abs=1e-9)
    state_scales = 10.0 ** rng.uniform(-100, 100, size=9)
    assert mm.ghmm_score(P * state_scales / state_scales[:, None], Q) == pytest.approx(
        expected, abs=1e-9
    )


def test_classical_fast_path_detects_small_perturbation(rng):
    """Classical models are paired at the cost of one symbol. A perturbed model must not be."""
    P, Q = families.make_classical(rng, 5, 40), families.make_classical(rng, 7, 40)
    for perturbation in (0, 1e-5):
        P[3, 4, 4] += perturbation
        assert mm.ghmm_score(P, Q) == pytest.approx(oracles.compute_ghmm_score(P, Q), abs=1e-9)


def test_ghmm_score_of_classical_models_with_sparse_emissions(rng):
    for _ in range(50):
        P, Q = (
            mm.symbol_matrices(
                rng.random((n, n)) * (rng.random((n, n)) < 0.5) + np.eye(n),
                np.eye(4)[rng.integers(4, size=n)],
            )
            for n in (6, 9)
        )
        assert mm.ghmm_score(P, Q) == pytest.approx(oracles.compute_ghmm_score(P, Q), abs=1e-9)


def test_ghmm_score_is_zero_without_common_long_words(rng):
    P, Q = (np.multiply(pattern, rng.random((90, 90))) for pattern in (ZEROS, FAIR))
    Q[0] = np.triu(Q[0], 88)
    assert mm.ghmm_score(P, Q) == 0


@pytest.mark.once
def test_ghmm_score_with_clustered_leading_eigenvalues(rng):
    """Many restarts converge to a nearby eigenvalue (0.5067). A dense solver gave the value."""
    P, Q = (families.make_signed(rng, 80, 4) for _ in "PQ")
    assert mm.ghmm_score(P, Q) == pytest.approx(0.5080654078, abs=1e-9)


def make_rotated_cycles(rng, *sizes):
    """The rotated pair's matrix has eigenvalues of equal modulus and no sparsity pattern."""
    cycles = [families.make_cyclic(rng, n, 2) for n in sizes]
    bases = [np.linalg.qr(rng.normal(size=(n, n)))[0] for n in sizes]
    return cycles, [basis.T @ cycle @ basis for basis, cycle in zip(bases, cycles, strict=True)]


def test_ghmm_score_of_cycles_in_random_basis(rng):
    cycles, rotated_cycles = make_rotated_cycles(rng, 16, 17)
    assert mm.ghmm_score(*rotated_cycles) == pytest.approx(mm.ghmm_score(*cycles), abs=1e-9)


@pytest.mark.once
def test_ghmm_score_raises_on_nonconvergence(rng):
    _, rotated_cycles = make_rotated_cycles(rng, 49, 50)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        mm.ghmm_score(*rotated_cycles)


def test_ghmm_score_matrix_matches_pairwise_scores(rng, check_thread_invariance):
    models = [family(rng, rng.integers(1, 9), 3) for family in families.NON_NEGATIVE]
    scores = check_thread_invariance(lambda: mm.ghmm_score_matrix(models))
    assert_array_equal(scores, scores.T)
    assert_array_equal(np.diag(scores), 1)
    assert_allclose(scores, [[mm.ghmm_score(P, Q) for Q in models] for P in models], atol=1e-9)
    assert_array_equal(mm.ghmm_score_matrix(models[:4], models[4:]), scores[:4, 4:])


@pytest.mark.parametrize(
    ("P", "message"),
    [
        ([[[1]]], "same symbols"),
        (np.eye(2), r"P has shape \(2, 2\)"),
        (np.ones((2, 2, 3)), r"P has shape \(2, 2, 3\)"),
        ([[[1]], [[np.nan]]], r"P\[1\] has a missing value"),
        ([[[0, 1], [0, 0]]] * 2, "P gives every long word probability zero"),
        ([[[1, 1], [-1, -1]]] * 2, "P gives every long word probability zero"),
    ],
)
def test_invalid_models_raise(P, message):
    with pytest.raises(ValueError, match=message):
        mm.ghmm_score(P, FAIR)


class TestWordScore:
    def test_matches_hmmlearn_likelihoods(self, rng):
        models, likelihoods = [], []
        for n in (2, 4):
            hmm = CategoricalHMM(n, n_features=3)
            hmm.startprob_ = rng.dirichlet(np.ones(n))
            hmm.transmat_, hmm.emissionprob_ = (rng.dirichlet(np.ones(k), size=n) for k in (n, 3))
            words = itertools.product(range(3), repeat=4)
            likelihoods.append(np.exp([hmm.score(np.reshape(word, (-1, 1))) for word in words]))
            models.append((mm.symbol_matrices(hmm.transmat_, hmm.emissionprob_), hmm.startprob_))
        (P, start_p), (Q, start_q) = models
        p, q = likelihoods
        expected = p @ q / np.linalg.norm(p) / np.linalg.norm(q)
        assert mm.ghmm_word_score(P, Q, 4, start_p, start_q) == pytest.approx(expected, abs=1e-13)

    def test_long_words_do_not_underflow(self):
        assert mm.ghmm_word_score(FAIR, BIASED, 2000) == pytest.approx(
            (0.5 / 0.41**0.5) ** 2000, rel=1e-9
        )
        assert mm.ghmm_word_score(ALTERNATING, ALTERNATING, 100_000) == pytest.approx(1)
        assert mm.ghmm_word_score(ZEROS, ONES, 3) == 0
        assert mm.ghmm_word_score(ZEROS, ONES, 0) == 1

    @pytest.mark.parametrize("exit_probability", [0.1, 1e-15, 1e-300, 1e-308, 1e-310])
    def test_default_start_is_stationary(self, exit_probability):
        P = mm.symbol_matrices(
            [
                [1 - exit_probability, exit_probability],
                [3 * exit_probability, 1 - 3 * exit_probability],
            ],
            np.eye(2),
        )
        assert mm.ghmm_word_score(P, ZEROS, 1) == pytest.approx(3 / 10**0.5, abs=1e-13)

    def test_transient_states_require_start_distribution(self):
        P, Q = (mm.symbol_matrices([[p, 1 - p], [0, 1]], np.eye(2)) for p in (0.9, 0.2))
        with pytest.raises(ValueError, match=r"P has the transient state 0.*pass start_p"):
            mm.ghmm_word_score(P, Q, 5)
        assert mm.ghmm_word_score(P, Q, 2, [1, 0], [1, 0]) == pytest.approx(
            0.26 / (0.82 * 0.68) ** 0.5
        )

    def test_signed_models_have_stationary_default_start(self, rng):
        P, basis = families.make_dense(rng, 3, 2), rng.normal(size=(3, 3))
        basis /= basis.sum(axis=1, keepdims=True)
        assert mm.ghmm_word_score(P, np.linalg.inv(basis) @ P @ basis, 6) == pytest.approx(1)

    def test_distinguishes_models_with_equal_leading_eigenvalue(self):
        reducible = mm.symbol_matrices(np.eye(2), [[1, 0], [0.5, 0.5]])
        assert mm.ghmm_score(reducible, ZEROS) == 1
        assert mm.ghmm_word_score(reducible, ZEROS, 10, start_p=[0, 1]) == pytest.approx(2**-5)
        with pytest.raises(ValueError, match="more than one stationary distribution; pass start_p"):
            mm.ghmm_word_score(reducible, ZEROS, 10)

    def test_invalid_arguments_raise(self):
        with pytest.raises(ValueError, match="Q is not normalized"):
            mm.ghmm_word_score(FAIR, np.multiply(FAIR, 1.001), 3)
        with pytest.raises(ValueError, match="start_p must be a distribution"):
            mm.ghmm_word_score(ALTERNATING, FAIR, 3, [2, -1])
        with pytest.raises(ValueError, match=r"emission has shape \(3, 2\)"):
            mm.symbol_matrices(np.eye(2), np.ones((3, 2)))
