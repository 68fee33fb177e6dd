"""Timing cases. Each group is a generator, so only one case's data is in memory at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.sparse.linalg import ArpackNoConvergence
from scipy.stats import ks_2samp
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import meanmap as mm
from bench import baselines, interfaces, real_tables, shapes, third_party
from bench.data import compute_mmd_squared, sample_gaussian_pair
from bench.harness import Baseline, Call, Case
from support import hmm_families as families
from support.synthetic_data import sample_sales

Cases = Iterator[Case]
BLOCK_SIZES = (128, 256, 512, 1024)


def generate_mmd_cases() -> Cases:
    for d, (sklearn_target, blocked_target) in {
        3: (30, 4),
        16: (20, 4),
        64: (10, 2.5),
        768: (1.8, 1.3),
    }.items():
        X, Y, sigma = sample_gaussian_pair(5000, 5000, d)
        float64_call = partial(compute_mmd_squared, X, Y, mm.RBF(sigma))
        yield Case(
            f"MMD 5,000 + 5,000, d={d}",
            float64_call,
            [
                Baseline(
                    "scikit-learn",
                    partial(baselines.compute_sklearn_mmd, X, Y, sigma),
                    sklearn_target,
                ),
                Baseline(
                    "blocked NumPy",
                    partial(baselines.compute_blocked_mmd, X, Y, sigma),
                    blocked_target,
                    block_sizes=BLOCK_SIZES,
                ),
            ],
        )
        float32_call = partial(compute_mmd_squared, X.astype("f4"), Y.astype("f4"), mm.RBF(sigma))
        yield Case(
            f"MMD float32, d={d}",
            float32_call,
            [Baseline("meanmap float64", float64_call, 1.6, 1e-3)],
        )
    X, Y, sigma = sample_gaussian_pair(5000, 5000, 16)
    fixed_sigma_call = partial(compute_mmd_squared, X, Y, mm.RBF(sigma))
    yield Case(
        "MMD σ/100, d=16",
        partial(compute_mmd_squared, X, Y, mm.RBF(sigma / 100)),
        [Baseline("meanmap at σ", fixed_sigma_call, 0.5, None)],
    )
    yield Case(
        "MMD default σ, d=16",
        partial(compute_mmd_squared, X, Y, None),
        [Baseline("meanmap, σ given", fixed_sigma_call, 0.67, 0.05)],
    )
    X, Y, sigma = sample_gaussian_pair(100, 100, 8)
    numpy_call = partial(
        baselines.compute_mmd_from_grams, partial(baselines.compute_gram, mm.RBF(sigma)), X, Y
    )
    yield Case(
        "MMD 100 + 100, d=8",
        partial(compute_mmd_squared, X, Y, mm.RBF(sigma)),
        [Baseline("NumPy", numpy_call, 4)],
    )


def generate_expansion_cases() -> Cases:
    unit_baseline = make_unit_baseline()
    for d in (1, 2, 3):
        X, Y, _ = sample_gaussian_pair(40_000, 40_000, d)
        yield Case(
            f"MMD 40,000 + 40,000, d={d}", partial(compute_mmd_squared, X, Y, None), [unit_baseline]
        )
    witness = partial(mm.witness_function, X, Y, X[:10_000])
    yield Case("witness of those at 10,000 points", witness, [unit_baseline])
    matrix = partial(mm.mmd_matrix, [*np.split(X, 10), *np.split(Y, 10)])
    yield Case("mmd_matrix of those in 20 parts", matrix, [unit_baseline])
    yield Case(
        "MMD of those, lognormal",
        partial(compute_mmd_squared, np.exp(X), np.exp(Y), None),
        [unit_baseline],
    )
    X, Y, _ = sample_gaussian_pair(400_000, 400_000, 3)
    yield Case(
        "MMD 400,000 + 400,000, d=3", partial(compute_mmd_squared, X, Y, None), [unit_baseline]
    )


def generate_gram_cases() -> Cases:
    X, _, sigma = sample_gaussian_pair(8000, 2, 16)
    baseline = Baseline("scikit-learn", partial(rbf_kernel, X, gamma=0.5 / sigma**2), 5)
    yield Case("Gram 8,000, d=16", partial(mm.RBF(sigma), X), [baseline])


def generate_matrix_cases() -> Cases:
    rng = np.random.default_rng(0)
    for sample_count, row_count, target in [(300, 100, 10), (4, 4000, None)]:
        samples = [
            rng.normal(size=(rng.integers(row_count * 0.9, row_count * 1.1), 8))
            for _ in range(sample_count)
        ]
        block_sizes = () if target else BLOCK_SIZES
        loop = Baseline(
            "NumPy loop",
            partial(baselines.compute_mmd_matrix, samples, 4.0),
            target,
            block_sizes=block_sizes,
        )
        meanmap_call = partial(mm.mmd_matrix, samples, None, mm.RBF(4), squared=True)
        yield Case(f"mmd_matrix {sample_count} × {row_count:,}, d=8", meanmap_call, [loop])


def compute_statistic(test: Call, *arguments: object) -> float:
    return test(*arguments, rng=0).statistic


def generate_test_cases() -> Cases:
    for m, n, target in [(500, 500, 3), (4000, 4000, 3), (7800, 200, None)]:
        X, Y, sigma = sample_gaussian_pair(m, n, 16)
        baseline = Baseline(
            "NumPy",
            partial(baselines.run_mmd_test, X, Y, sigma),
            target,
            block_sizes=BLOCK_SIZES[1:],
        )
        yield Case(
            f"mmd_test {m:,} + {n:,}, d=16",
            partial(compute_statistic, mm.mmd_test, X, Y, mm.RBF(sigma)),
            [baseline],
        )

    X, Y, sigma = sample_gaussian_pair(5000, 10_000, 16)
    split_indices = np.arange(200, 10_000, 200) + np.random.default_rng(0).integers(
        -25, 25, size=49
    )
    batches, k = np.split(Y, split_indices), mm.RBF(sigma)
    loop = Baseline(
        "meanmap mmd_test loop",
        lambda: [mm.mmd_test(X, b, k, n_resamples=1999).mmd_squared for b in batches],
        6,
    )
    yield Case(
        "mmd_test_batches 5,000, 50 × 200",
        lambda: [r.mmd_squared for r in mm.mmd_test_batches(X, batches, k)],
        [loop],
    )

    X, Y, sigma = sample_gaussian_pair(500, 500, 4)
    meanmap_call = partial(compute_statistic, mm.hsic_test, X, Y, mm.RBF(sigma), mm.RBF(sigma))
    yield Case(
        "hsic_test 500",
        meanmap_call,
        [Baseline("NumPy loop", partial(baselines.run_hsic_test, X, Y, sigma), 8)],
    )


def generate_default_test_cases() -> Cases:
    X, Y, sigma = sample_gaussian_pair(5000, 5000, 16)
    unit_baseline, test = make_unit_baseline(), partial(mm.mmd_test, rng=0)
    yield Case(
        "mmd_test 5,000 + 5,000, one kernel", partial(test, X, Y, mm.RBF(sigma)), [unit_baseline]
    )
    yield Case("default mmd_test 5,000 + 5,000", partial(test, X, Y), [unit_baseline])
    batches = partial(mm.mmd_test_batches, X, np.split(np.vstack([Y, -Y]), 50))
    yield Case("default mmd_test_batches 5,000, 50 × 200", batches, [unit_baseline])
    pair = X[:4000], Y[:4000]
    baseline = Baseline("meanmap hsic", partial(mm.hsic, *pair), None, None)
    yield Case("default hsic_test 4,000", partial(mm.hsic_test, *pair), [baseline])
    for row_count, d in [(15, 2), (200, 16), (300, 2000)]:
        yield Case(
            f"default mmd_test {row_count} + {row_count}, d={d:,}",
            partial(test, *sample_gaussian_pair(row_count, row_count, d)[:2]),
        )
    rng = np.random.default_rng(0)
    X, Y = (
        sample_sales(rng, 100_000, missing_fraction=0.1).assign(
            word=rng.zipf(1.1, 100_000).astype(str)
        )
        for _ in "XY"
    )
    yield Case("default mmd_test, mixed tables of 100,000 rows", partial(test, X, Y))
    X, Y, _ = sample_gaussian_pair(10**6, 10**6, 20)
    ks_baseline = Baseline(
        "ks_2samp on each column", lambda: list(map(ks_2samp, X.T, Y.T, strict=True)), 3, None
    )
    yield Case("default mmd_test 10⁶ + 10⁶, d=20", partial(test, X, Y), [ks_baseline])


def generate_metric_cases() -> Cases:
    for row_count, subset_count in [(5000, 100), (50_000, 20)]:
        X, Y, _ = sample_gaussian_pair(row_count, row_count, 2048, np.float32)
        baseline = Baseline(
            "NumPy", partial(baselines.compute_kid, X, Y, subset_count, 1000), 1, 0.05
        )
        yield Case(
            f"kid {row_count:,}, {subset_count} subsets, d=2,048",
            lambda X=X, Y=Y, s=subset_count: mm.kid(X, Y, s, rng=0)[0],
            [baseline],
        )
    X, Y, _ = sample_gaussian_pair(5000, 5000, 768, np.float32)
    yield Case(
        "cmmd 5,000, d=768",
        partial(mm.cmmd, X, Y),
        [Baseline("NumPy", partial(baselines.compute_cmmd, X, Y), 1, 1e-3)],
    )


def generate_rule_cases() -> Cases:
    table = [
        ("sum", 4000, 2, 3),
        ("sum", 4000, 8, 1.6),
        ("sum", 4000, 64, 1.6),
        ("Bayes", 4000, 8, 1.5),
        ("Bayes", 4000, 64, 1.5),
        ("chain", 3000, 64, 1.8),
        ("chain", 3000, 2, None),
        ("sum", 100, 8, 2),
    ]
    for rule, n, d, target in table:
        X, Y, sigma = sample_gaussian_pair(n, n, d)
        k, alpha = mm.RBF(sigma), np.random.default_rng(0).dirichlet(np.full(n, 50.0))
        K, G, Kx = k(X), k(Y), k(X, Y[:1])[:, 0]
        meanmap_call, baseline = {
            "sum": (partial(mm.kernel_sum_rule, G, K), partial(baselines.apply_sum_rule, K)),
            "chain": (partial(mm.kernel_chain_rule, G, K), partial(baselines.apply_chain_rule, K)),
            "Bayes": (
                partial(mm.kernel_bayes_rule, G, K, Kx),
                partial(baselines.apply_bayes_rule, G, K, Kx),
            ),
        }[rule]
        yield Case(
            f"{rule} rule n={n:,}, d={d}",
            partial(meanmap_call, alpha),
            [Baseline("SciPy", partial(baseline, alpha), target)],
        )


def fit_and_predict(model: object, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return model.fit(X, y - y.mean()).predict(X[:50])


def generate_conditional_cases() -> Cases:
    for n, d in [(8000, 3), (2000, 3), (2000, 10)]:
        X, noise, sigma = sample_gaussian_pair(n, n, d)
        y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.3 * noise[:, 0]
        if n == 8000:
            name, target, tolerance = "fit, σ and λ given", 10, 1e-6
            model = mm.ConditionalEmbedding(mm.RBF(sigma), mm.RBF(1), 0.1 / n, trend=False)
            baseline_model = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5 / sigma**2)
        else:
            name, target, tolerance = "self-tuning fit", 5, 0.3
            grid = {
                "alpha": 10.0 ** np.arange(-5, 2),
                "gamma": 0.5 / (sigma * 2.0 ** np.arange(-3, 4)) ** 2,
            }
            model, baseline_model = (
                mm.ConditionalEmbedding(),
                GridSearchCV(KernelRidge(kernel="rbf"), grid),
            )
        baseline = Baseline(
            type(baseline_model).__name__,
            partial(fit_and_predict, baseline_model, X, y),
            target,
            tolerance,
        )
        yield Case(f"{name}, n={n:,}, d={d}", partial(fit_and_predict, model, X, y), [baseline])


def generate_filter_cases() -> Cases:
    X, noise, _ = sample_gaussian_pair(1000, 1000, 3)
    transition_model = mm.ConditionalEmbedding().fit(X, 0.9 * X + 0.4 * noise)
    observation_model, belief = mm.ConditionalEmbedding().fit(X, X + 0.2 * noise), mm.Embedding(X)
    yield Case(
        "one filter step, 1,000 points in 3-D",
        lambda: transition_model.marginalize(observation_model.posterior(belief, X[0])),
        [make_unit_baseline()],
    )


def make_unit_baseline() -> Baseline:
    """Return a fixed MMD call, as the unit of time for cases with no external baseline."""
    X, Y, sigma = sample_gaussian_pair(5000, 5000, 16)
    return Baseline(
        "meanmap MMD, 5,000 + 5,000", partial(compute_mmd_squared, X, Y, mm.RBF(sigma)), None, None
    )


def generate_scorer_cases() -> Cases:
    X, Y, _ = sample_gaussian_pair(5000, 5000, 512)
    predictions = Y + X
    regressor, norm = SimpleNamespace(predict=lambda _: predictions), np.linalg.norm

    def compute_cosine() -> float:
        C, C_predicted = X.T @ Y / len(X), X.T @ predictions / len(X)
        return np.vdot(C, C_predicted) / norm(C) / norm(C_predicted)

    euclidean = Baseline(
        "two products", lambda: -norm(X.T @ Y / len(X) - X.T @ predictions / len(X)), 1.4
    )
    yield Case(
        "Euclidean scorer 5,000 × 512",
        partial(mm.joint_probs_euclidean_scorer, regressor, X, Y),
        [euclidean],
    )
    yield Case(
        "Hilbert–Schmidt scorer",
        partial(mm.joint_probs_hilbert_schmidt_scorer, regressor, X, Y),
        [Baseline("two products", compute_cosine, 0.9)],
    )


def make_ghmm_case(family: Call, n: int, target: float | None) -> Case:
    rng = np.random.default_rng(0)
    P, Q = (np.ascontiguousarray(family(rng, n, 4)) for _ in "PQ")
    baseline = Baseline(
        "SciPy eigs",
        partial(baselines.compute_ghmm_score, baselines.compute_eigs_radius, P, Q),
        target,
    )
    return Case(
        f"ghmm_score {family.__name__.removeprefix('make_')}, {n} states",
        partial(mm.ghmm_score, P, Q),
        [baseline],
    )


def generate_hmm_cases() -> Cases:
    for n, target in {8: 3, 16: 3, 32: 3, 64: 3, 256: 2}.items():
        case = make_ghmm_case(families.make_dense, n, target)
        if n == 32:
            case.baselines.append(
                Baseline(
                    "dense eigenvalues",
                    partial(
                        baselines.compute_ghmm_score,
                        baselines.compute_dense_radius,
                        *case.call.args,
                    ),
                    1000,
                )
            )
        yield case
    yield make_ghmm_case(families.make_one_successor, 256, 20)
    rng = np.random.default_rng(0)
    for family, target in [(families.make_dense, 100), (families.make_classical, None)]:
        models = [family(rng, 8, 4) for _ in range(200)]
        baseline = Baseline(
            "dense loop", partial(baselines.compute_ghmm_score_matrix, models), target
        )
        yield Case(
            f"ghmm_score_matrix 200 {family.__name__.removeprefix('make_')}, 8 states",
            partial(mm.ghmm_score_matrix, models),
            [baseline],
        )


def generate_family_cases() -> Cases:
    """Time every model family. SciPy is a baseline only where it converges to the correct value."""
    for n in (48, 128):
        for family in [*families.NON_NEGATIVE, families.make_signed]:
            case = make_ghmm_case(family, n, None)
            try:
                is_correct = np.isclose(case.baselines[0].call(), case.call(), rtol=1e-7, atol=0)
            except ArpackNoConvergence:
                is_correct = False
            yield case if is_correct else Case(f"{case.name} (eigs fails)", case.call)


def generate_markov_cases() -> Cases:
    x, y = np.random.default_rng(0).integers(100, size=(2, 10**6))
    baseline = Baseline("np.bincount", partial(baselines.compute_probability_matrix, 100, x, y), 2)
    yield Case(
        "probability_matrix 10⁶ integer steps",
        partial(mm.probability_matrix, np.arange(100), x, y),
        [baseline],
    )
    names = np.array([f"state {k:02}" for k in range(100)])
    for library, convert in [("NumPy", np.asarray), ("pandas", pd.Series)]:
        X, Y = convert(names[x]), convert(names[y])
        baseline = Baseline("pandas.crosstab", partial(pd.crosstab, X, Y, normalize="index"), 1)
        yield Case(
            f"probability_matrix 10⁶ {library} strings",
            partial(mm.probability_matrix, names, X, Y),
            [baseline],
        )


def run_on_one_thread(call: Call) -> object:
    previous_count = mm.get_num_threads()
    mm.set_num_threads(1)
    try:
        return call()
    finally:
        mm.set_num_threads(previous_count)


def generate_thread_cases() -> Cases:
    X, Y, sigma = sample_gaussian_pair(10_000, 10_000, 16)
    k = mm.RBF(sigma)
    K, models = (
        k(X[:4000]),
        [families.make_dense(np.random.default_rng(s), 8, 4) for s in range(300)],
    )
    for name, call in {
        "MMD 10,000 + 10,000": partial(compute_mmd_squared, X, Y, k),
        "Gram 10,000": partial(k, X),
        "mmd_test 4,000 + 4,000": partial(compute_statistic, mm.mmd_test, X[:4000], Y[:4000], k),
        "sum rule n=4,000": partial(mm.kernel_sum_rule, K, K, K[0]),
        "chain rule n=4,000": partial(mm.kernel_chain_rule, K, K, K[0]),
        "ghmm_score_matrix 300": partial(mm.ghmm_score_matrix, models),
    }.items():
        yield Case(name, call, [Baseline("one thread", partial(run_on_one_thread, call), 1.8, 0)])


def generate_peak_cases() -> Cases:
    """Compare with a square matrix product of equal FLOP count, which runs at peak throughput."""
    X, Y, sigma = sample_gaussian_pair(5000, 5000, 768)
    K = mm.RBF(sigma)(X[:4000])
    for name, call, flop_count in [
        (
            "MMD 5,000 + 5,000, d=768",
            partial(compute_mmd_squared, X, Y, mm.RBF(sigma)),
            10_000**2 * 768,
        ),
        (
            "MMD 5,000 + 5,000, d=64",
            partial(compute_mmd_squared, X[:, :64], Y[:, :64], mm.RBF(11)),
            10_000**2 * 64,
        ),
        ("sum rule n=4,000", partial(mm.kernel_sum_rule, K, K, K[0]), 4000**3 / 3),
        ("chain rule n=4,000", partial(mm.kernel_chain_rule, K, K, K[0]), 4000**3),
    ]:
        square = np.ones((round((flop_count / 2) ** (1 / 3)),) * 2)
        product = partial(np.matmul, square, square.copy(), out=square.copy())
        yield Case(
            name, call, [Baseline(f"{flop_count / 1e9:.1f} GFLOP product", product, None, None)]
        )


def generate_large_cases() -> Cases:
    """Measure time and memory at ten times the usual sizes."""
    X, Y, sigma = sample_gaussian_pair(50_000, 50_000, 16)
    k = mm.RBF(sigma)
    yield Case("MMD 50,000 + 50,000, d=16", partial(compute_mmd_squared, X, Y, k))
    yield Case("mmd_test 50,000 + 50,000, d=16", partial(mm.mmd_test, X, Y, k))
    yield Case(
        "mmd_test_batches 50,000, 50 × 200",
        partial(mm.mmd_test_batches, X, np.split(Y[:10_000], 50), k),
    )
    yield Case("hsic_test 5,000", partial(mm.hsic_test, X[:5000], Y[:5000], k, k))
    X, Y, sigma = sample_gaussian_pair(200_000, 200_000, 3)
    model = mm.ConditionalEmbedding(mm.RBF(sigma), mm.RBF(1), 1e-6)
    yield Case("fit, σ and λ given, n=200,000, d=3", partial(model.fit, X, Y))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.3 * Y[:, 0]
    yield Case("self-tuning fit, n=200,000, d=3", partial(mm.ConditionalEmbedding().fit, X, y))
    P, Q = (families.make_dense(np.random.default_rng(seed), 1000, 4) for seed in (0, 1))
    yield Case("ghmm_score dense, 1,000 states", partial(mm.ghmm_score, P, Q))


GROUPS: dict[str, Callable[[], Cases]] = {
    "mmd": generate_mmd_cases,
    "expansion": generate_expansion_cases,
    "gram": generate_gram_cases,
    "matrix": generate_matrix_cases,
    "tests": generate_test_cases,
    "defaults": generate_default_test_cases,
    "metrics": generate_metric_cases,
    "rules": generate_rule_cases,
    "conditional": generate_conditional_cases,
    "quantiles": real_tables.generate_cases,
    "filter": generate_filter_cases,
    "scorers": generate_scorer_cases,
    "hmm": generate_hmm_cases,
    "markov": generate_markov_cases,
    "threads": generate_thread_cases,
    "peak": generate_peak_cases,
}
SLOW_GROUPS: dict[str, Callable[[], Cases]] = {
    "families": generate_family_cases,
    "width": shapes.generate_cases,
    "large": generate_large_cases,
    "interfaces": interfaces.generate_cases,
    "outside": third_party.generate_cases,
}
