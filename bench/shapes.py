"""Every function and kernel at input shapes not used for tuning. The target is NumPy's speed."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.kernel_ridge import KernelRidge

import meanmap as mm
from bench import baselines
from bench.data import compute_mmd_squared, sample_gaussian_pair
from bench.harness import Baseline, Call, Case
from support import hmm_families as families


def make_numpy_case(
    name: str, meanmap_call: Call, baseline_call: Call, tolerance: float | None = 1e-5
) -> Case:
    return Case(name, meanmap_call, [Baseline("NumPy", baseline_call, 1, tolerance)])


def generate_kernel_cases() -> Iterator[Case]:
    for m, n, d in [(23, 17, 5), (1500, 1100, 1), (333, 410, 2000)]:
        X, Y, sigma = sample_gaussian_pair(m, n, d)
        for k in [
            mm.RBF(sigma),
            mm.Laplacian(d),
            mm.Matern(sigma, 0.5),
            mm.Matern(sigma, 2.5),
            mm.InverseMultiquadric(sigma),
            mm.Polynomial(),
            mm.Linear(),
            mm.Delta(),
        ]:
            label = f"{type(k).__name__}{getattr(k, 'nu', '')} {m:,} + {n:,}, d={d:,}"
            gram = partial(baselines.compute_gram, k)
            yield make_numpy_case(
                f"MMD {label}",
                partial(compute_mmd_squared, X, Y, k),
                partial(baselines.compute_mmd_from_grams, gram, X, Y),
            )
            yield make_numpy_case(f"Gram {label}", partial(k, X, Y), partial(gram, X, Y))


def generate_imbalanced_cases() -> Iterator[Case]:
    for n, d in [(100_000, 1), (100_000, 40), (20_000, 2000)]:
        X, Y, sigma = sample_gaussian_pair(10, n, d)
        k = mm.RBF(sigma)
        yield make_numpy_case(
            f"Gram 10 × {n:,}, d={d:,}", partial(k, X, Y), partial(baselines.compute_gram, k, X, Y)
        )
        yield make_numpy_case(
            f"Gram {n:,} × 1, d={d:,}",
            partial(k, Y, X[:1]),
            partial(baselines.compute_gram, k, Y, X[:1]),
        )
        witness = partial(baselines.compute_witness, k, X, Y, X)
        yield make_numpy_case(
            f"witness 10 + {n:,} at 10, d={d:,}", partial(mm.witness_function, X, Y, X, k), witness
        )
    X, Y, sigma = sample_gaussian_pair(10, 20_000, 5)
    yield make_numpy_case(
        "MMD 10 + 20,000, d=5",
        partial(compute_mmd_squared, X, Y, mm.RBF(sigma)),
        partial(baselines.compute_blocked_mmd, X, Y, sigma, 256),
    )


def generate_input_cases() -> Iterator[Case]:
    rng = np.random.default_rng(1)
    for d in (6, 300):
        X, Y, sigma = sample_gaussian_pair(2100, 1900, d)
        for label, convert in {
            "Fortran order": np.asfortranarray,
            "integers": lambda Z: Z.round().astype(np.int32),
            "heavy tails": lambda Z: Z / np.abs(rng.normal(size=(len(Z), 1))),
            "repeated rows": lambda Z: Z[rng.integers(5, size=len(Z))],
            "far clusters": lambda Z: Z + 1e3 * rng.integers(2, size=(len(Z), 1)),
        }.items():
            A, B = convert(X), convert(Y)
            yield make_numpy_case(
                f"MMD {label}, d={d}",
                partial(compute_mmd_squared, A, B, mm.RBF(sigma)),
                partial(baselines.compute_blocked_mmd, A, B, sigma, 512),
            )
            k = mm.Matern(sigma, 0.5)
            yield make_numpy_case(
                f"MMD Matern0.5 {label}, d={d}",
                partial(compute_mmd_squared, A, B, k),
                partial(baselines.compute_mmd_from_grams, partial(baselines.compute_gram, k), A, B),
                1e-2,
            )


def generate_statistic_cases() -> Iterator[Case]:
    for n, d in [(15, 2), (1000, 1), (300, 2000)]:
        X, Y, sigma = sample_gaussian_pair(n, n, d)
        k, size = mm.RBF(sigma), f"n={n:,}, d={d:,}"
        yield make_numpy_case(
            f"median rule {size}",
            lambda X=X: mm.RBF().resolve(X).sigma,
            partial(baselines.compute_median_distance, X),
        )
        yield make_numpy_case(
            f"hsic {size}",
            partial(mm.hsic, X, Y, k, k),
            partial(baselines.run_hsic_test, X, Y, sigma, 0),
        )
        yield make_numpy_case(
            f"mmd_test {size}",
            lambda X=X, Y=Y, k=k: mm.mmd_test(X, Y, k).mmd_squared,
            partial(baselines.run_mmd_test, X, Y, sigma, 256),
        )
        yield make_numpy_case(
            f"herd 200 from {size}",
            lambda X=X, k=k: mm.Embedding(X, None, k).herd(200),
            partial(baselines.herd_points, X, sigma, 200),
            2,
        )
        yield make_numpy_case(
            f"kid {size}",
            lambda X=X, Y=Y, n=n: mm.kid(X, Y, 10, n // 2)[0],
            partial(baselines.compute_kid, X, Y, 10, n // 2),
            None,
        )
        yield make_numpy_case(
            f"cmmd {size}", partial(mm.cmmd, X, Y), partial(baselines.compute_cmmd, X, Y)
        )
    samples = list(np.random.default_rng(0).normal(size=(400, 5, 3)))
    yield make_numpy_case(
        "mmd_matrix 400 × 5, d=3",
        partial(mm.mmd_matrix, samples, None, mm.RBF(2), squared=True),
        partial(baselines.compute_mmd_matrix, samples, 2, 256),
    )


def generate_inference_cases() -> Iterator[Case]:
    for n, d in [(10, 2), (333, 3), (800, 30), (1700, 4)]:
        X, Y, sigma = sample_gaussian_pair(n, n, d)
        k, alpha, size = mm.RBF(sigma), np.full(n, 1 / n), f"n={n:,}, d={d}"
        K, G = k(X), k(Y)
        yield make_numpy_case(
            f"sum rule {size}",
            partial(mm.kernel_sum_rule, G, K, alpha),
            partial(baselines.apply_sum_rule, K, alpha),
        )
        yield make_numpy_case(
            f"chain rule {size}",
            partial(mm.kernel_chain_rule, G, K, alpha),
            partial(baselines.apply_chain_rule, K, alpha),
        )
        yield make_numpy_case(
            f"Bayes rule {size}",
            partial(mm.kernel_bayes_rule, G, K, K[0], alpha),
            partial(baselines.apply_bayes_rule, G, K, K[0], alpha),
        )
        Y -= Y.mean(axis=0)
        model, baseline_model = (
            mm.ConditionalEmbedding(k, k, 1 / n, trend=False),
            KernelRidge(kernel="rbf", gamma=0.5 / sigma**2),
        )
        for name, call in [
            ("fit", lambda m, X=X, Y=Y: m.fit(X, Y).predict(X[:1])),
            ("predict", lambda m, Y=Y: m.predict(Y)),
        ]:
            yield Case(
                f"{name} {size}",
                partial(call, model),
                [Baseline("KernelRidge", partial(call, baseline_model), 1)],
            )


def generate_markov_cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for n, step_count in [(3, 50), (3, 10**7), (3000, 10**6)]:
        x, y = rng.integers(n, size=(2, step_count))
        yield make_numpy_case(
            f"probability_matrix {n:,} states, {step_count:,} steps",
            partial(mm.probability_matrix, np.arange(n), x, y),
            partial(baselines.compute_probability_matrix, n, x, y),
        )
    for n, symbol_count in [(2, 2), (5, 500), (100, 3)]:
        P, Q = (families.make_classical(rng, n, symbol_count) for _ in "PQ")
        start, size = np.full(n, 1 / n), f"{n} states, {symbol_count} symbols"
        compute_radius = baselines.compute_dense_radius if n < 8 else baselines.compute_eigs_radius
        yield make_numpy_case(
            f"ghmm_score {size}",
            partial(mm.ghmm_score, P, Q),
            partial(baselines.compute_ghmm_score, compute_radius, P, Q),
        )
        yield make_numpy_case(
            f"ghmm_word_score {size}",
            partial(mm.ghmm_word_score, P, Q, 50, start, start),
            partial(baselines.compute_word_score, P, Q, 50, start),
        )


def generate_cases() -> Iterator[Case]:
    for group in (
        generate_kernel_cases,
        generate_imbalanced_cases,
        generate_input_cases,
        generate_statistic_cases,
        generate_inference_cases,
        generate_markov_cases,
    ):
        yield from group()
